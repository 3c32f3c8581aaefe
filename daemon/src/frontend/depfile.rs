//! The Makefile fragments in which commands list the files that they read.

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashSet;

#[derive(Default, Debug, PartialEq)]
pub struct Depfile {
    pub targets: Vec<BString>,
    /// In order, each once.
    pub inputs: Vec<BString>,
}

fn without_repeats(mut paths: Vec<BString>) -> Vec<BString> {
    let mut seen = FxHashSet::default();
    let firsts: Vec<bool> = paths.iter().map(|path| seen.insert(path)).collect();
    let mut firsts = firsts.into_iter();
    paths.retain(|_| firsts.next() == Some(true));
    paths
}

/// Compilers escape a space and `#` with a backslash and double `$`, but leave `:` and other
/// backslashes alone.
pub fn parse(text: &[u8]) -> Result<Depfile, &'static str> {
    let (mut depfile, mut word) = (Depfile::default(), Vec::new());
    let (mut rest, mut in_targets, mut has_colon) = (text, true, false);
    loop {
        let plain =
            rest.iter().position(|byte| matches!(byte, b'\\' | b'$' | b':' | b' ' | b'\t' | b'\r' | b'\n'));
        let (start, special) = rest.split_at(plain.unwrap_or(rest.len()));
        word.extend_from_slice(start);
        let backslashes = special.iter().take_while(|&&byte| byte == b'\\').count();
        let (literal, length): (Option<&[u8]>, usize) = match &special[backslashes..] {
            [b' ', ..] if backslashes % 2 == 1 => {
                word.extend_from_slice(&special[..backslashes / 2]);
                (Some(b" "), backslashes + 1)
            }
            [b'#', ..] | [b':', b'!'..=255, ..] if backslashes > 0 => {
                (Some(&special[1..=backslashes]), backslashes + 1)
            }
            [b'\n', ..] if backslashes == 1 => (None, 2),
            [b'\r', b'\n', ..] if backslashes == 1 => (None, 3),
            _ if backslashes > 0 => (Some(&special[..backslashes]), backslashes),
            [b'$', b'$', ..] => (Some(b"$"), 2),
            [b'$', ..] => (Some(b"$"), 1),
            [b':', next @ b'!'..=255, ..] if *next != b'\\' => (Some(b":"), 1),
            [b':', ..] if !in_targets => (Some(b":"), 1),
            _ => (None, 1),
        };
        match literal {
            Some(literal) => word.extend_from_slice(literal),
            None => {
                if !word.is_empty() {
                    let list = if in_targets { &mut depfile.targets } else { &mut depfile.inputs };
                    list.push(std::mem::take(&mut word).into());
                }
                match special.first() {
                    Some(b':') => (in_targets, has_colon) = (false, true),
                    Some(b'\n') => in_targets = true,
                    Some(_) => {}
                    None => break,
                }
            }
        }
        rest = &special[length..];
    }
    if !has_colon && !depfile.targets.is_empty() {
        return Err("expected ':' in depfile");
    }
    Ok(Depfile { inputs: without_repeats(depfile.inputs), ..depfile })
}

/// Linkers disagree on escapes in the first rule, but each then names every input on a line of its own.
pub fn parse_linker(text: &[u8]) -> Vec<BString> {
    let rules = text.split_once_str("\n\n").unwrap_or_default().1;
    let names = rules.lines().filter_map(|line| line.strip_suffix(b":"));
    without_repeats(
        names.map(|name| name.replace(r"\ ", " ").replace(r"\#", "#").replace("$$", "$").into()).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_read_as_compilers_write_them() {
        let depfile = parse(b"a\\ b.o: c\\ d.h \\\r\n e\\#f$$.h g:h\\i.h c\\ d.h\n\nc\\ d.h:\n").unwrap();
        assert_eq!(depfile.targets, ["a b.o", "c d.h"]);
        assert_eq!(depfile.inputs, ["c d.h", "e#f$.h", r"g:h\i.h"]);
        assert_eq!(parse(b""), Ok(Depfile::default()));
        assert!(parse(b"no colon").is_err());
    }
}
