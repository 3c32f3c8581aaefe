//! The little of the shell's language that generators use: words, quotes and `&&`.

use bstr::{BString, ByteSlice};

/// The words of the first command, and what follows its `&&`. None if the shell would do more with it
/// than remove quotes.
pub fn first_command(script: &[u8]) -> Option<(Vec<BString>, Option<&[u8]>)> {
    let (mut words, mut word) = (Vec::new(), None::<Vec<u8>>);
    let mut rest = script;
    loop {
        let plain = rest.iter().take_while(|&&byte| is_plain(byte)).count();
        if plain > 0 {
            word.get_or_insert_default().extend_from_slice(&rest[..plain]);
        }
        rest = match &rest[plain..] {
            [] => return Some((words.into_iter().chain(word.map(Into::into)).collect(), None)),
            [b'&', b'&', rest @ ..] => {
                return Some((words.into_iter().chain(word.map(Into::into)).collect(), Some(rest)));
            }
            [b' ' | b'\t', rest @ ..] => {
                words.extend(word.take().map(BString::from));
                rest
            }
            [b'\\', byte, rest @ ..] if *byte != b'\n' => {
                word.get_or_insert_default().push(*byte);
                rest
            }
            [byte @ (b'#' | b'~'), rest @ ..] => {
                word.as_mut()?.push(*byte);
                rest
            }
            [b'\'', rest @ ..] => {
                let end = memchr::memchr(b'\'', rest)?;
                word.get_or_insert_default().extend_from_slice(&rest[..end]);
                &rest[end + 1..]
            }
            [b'"', rest @ ..] => double_quoted(rest, word.get_or_insert_default())?,
            _ => return None,
        };
    }
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
        || byte >= 128
        || matches!(byte, b'-' | b'_' | b'/' | b'.' | b'=' | b',' | b'+' | b':' | b'@' | b'%')
}

fn double_quoted<'a>(mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        text = match text {
            [b'"', rest @ ..] => return Some(rest),
            [] | [b'$' | b'`', ..] | [b'\\', b'\n', ..] => return None,
            [b'\\', byte @ (b'"' | b'\\' | b'$' | b'`'), rest @ ..] | [byte, rest @ ..] => {
                word.push(*byte);
                rest
            }
        };
    }
}

/// Whether all of `script` is left out when a command before its `&&` fails.
pub fn is_one_chain(script: &[u8]) -> bool {
    let (mut rest, mut quote) = (script, None);
    loop {
        rest = match (rest, quote) {
            ([], _) => return quote.is_none(),
            ([b'\\', _, rest @ ..], None | Some(b'"'))
            | ([b'&', b'&', rest @ ..] | [b'>', b'&', rest @ ..], None) => rest,
            ([b';' | b'&' | b'\n', ..] | [b'|', b'|', ..], None) => return false,
            ([byte @ (b'"' | b'\''), rest @ ..], None) => {
                quote = Some(*byte);
                rest
            }
            ([byte, rest @ ..], _) => {
                quote.take_if(|open| open == byte);
                rest
            }
        };
    }
}

/// The arguments in a compiler's `@file`. None where GCC and Clang would read it differently.
pub fn response_words(text: &[u8]) -> Option<Vec<BString>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (0, _) => return None,
            (b'\\', _) => word.get_or_insert_default().push(bytes.next()?),
            (b'"' | b'\'', None) => quote = Some(byte),
            _ if quote == Some(byte) => {
                word.as_ref()?;
                quote = None;
            }
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take().map(BString::from)),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word.map(BString::from));
    quote.is_none().then_some(words)
}

/// As [`join`], but leading words such as `NAME=value` stay assignments.
pub fn join_call(words: &[BString]) -> BString {
    let assignment = |word: &BString| {
        let (name, value) = word
            .split_once_str("=")
            .filter(|(name, _)| name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_'))?;
        Some([name, b"=", &join(&[value.into()]), b" "].concat())
    };
    let assignments: Vec<Vec<u8>> = words.iter().map_while(assignment).collect();
    [assignments.concat(), join(&words[assignments.len()..]).into()].concat().into()
}

pub fn join(words: &[BString]) -> BString {
    let mut script = Vec::new();
    for word in words {
        crate::graph::quote_for_shell(word, &mut script);
        script.push(b' ');
    }
    script.pop();
    script.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_removed_and_anything_more_is_refused() {
        let (words, rest) = first_command(br#"cc -DA="\"x y\"" '' -Wl,"\$ORIGIN" a\ b#c&& :"#).unwrap();
        assert_eq!(words, ["cc", "-DA=\"x y\"", "", "-Wl,$ORIGIN", "a b#c"]);
        assert_eq!(rest, Some(&b" :"[..]));
        for script in ["cc $X", "cc *.c", "cc > x", "cc \"`x`\"", "cc ~/x", "a; b", "cc {a,b}"] {
            assert!(first_command(script.as_bytes()).is_none(), "{script}");
        }
    }

    #[test]
    fn a_chain_ends_at_an_unquoted_separator() {
        assert!(is_one_chain(b"cd x && run -D 'a;b' \"c||d\" 2>&1 | tee log"));
        assert!(!is_one_chain(b"run || true"));
    }
}
