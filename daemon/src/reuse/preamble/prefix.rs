//! A unit's include prefix: the leading directives that a preamble stands for.

use bstr::BString;

use crate::source::lexed::{Directive, Lexed, Line, MOST_BYTES, Segment};
use crate::source::lexer::{Kind, Lexer, splice};
use crate::source::preprocess::{Findings, Identity, Leading};
use crate::source::search::{folder_of, spell};

/// The directives before a file's first token.
pub fn leading_text(text: &[u8]) -> Lexed {
    let spliced = splice(&text[..text.len().min(MOST_BYTES)]);
    let mut tokens = Lexer::new(&spliced.text).filter(|token| token.kind != Kind::Comment);
    let end = tokens
        .find(|token| token.starts_line && !token.starts_directive())
        .map_or(spliced.text.len(), |token| token.offset);
    Lexed::new(&spliced.text[..end])
}

pub fn lines(lexed: &Lexed) -> impl Iterator<Item = &Line> {
    lexed
        .segments
        .iter()
        .map_while(|segment| if let Segment::Line(line) = segment { Some(line) } else { None })
}

/// The name in a literal `#include`, and whether it is in angle brackets.
pub fn included<'a>(lexed: &'a Lexed, line: &Line) -> Option<(&'a [u8], bool)> {
    match lexed.words(line).collect::<Vec<_>>()[..] {
        [b"include", [open @ (b'<' | b'"'), name @ .., _]] => Some((name, *open == b'<')),
        _ => None,
    }
}

/// A file that is still open at the end of a prefix, and how many of its directives come before.
#[derive(Clone)]
pub struct Head {
    pub path: BString,
    pub directives: usize,
}

#[derive(Clone, Default)]
pub struct Prefix {
    /// The header to precompile: the macros and includes that the unit meets, with its conditions decided.
    pub text: Vec<u8>,
    /// `-iquote` folders with which it finds the headers that are beside their includers.
    pub folders: Vec<BString>,
    /// The unit's source first.
    pub heads: Vec<Head>,
}

/// The inclusion, and those that led to it, with the segment that each is at.
fn open_files(findings: &Findings, leading: &Leading) -> Vec<(u32, usize)> {
    let includer = |&(inclusion, _): &(u32, usize)| {
        findings.inclusions[inclusion as usize].from.map(|from| (from.inclusion, from.segment))
    };
    std::iter::successors(Some((leading.inclusion, leading.segment)), includer).collect()
}

/// Where a prefix can end, as indices into [`Findings::leading`]. It must stay within the source's first `most`
/// directives, and hold none of the files `outside`, though it can end inside them.
pub fn ends(findings: &Findings, most: usize, is_outside: impl Fn(Identity) -> bool) -> Vec<usize> {
    let outside: Vec<u32> = (0..)
        .zip(&findings.inclusions)
        .filter(|(_, file)| is_outside(file.source.identity))
        .map(|(index, _)| index)
        .collect();
    let is_allowed = |(_, leading): &(usize, &Leading)| {
        let open = open_files(findings, leading);
        let mut entered = outside.iter().take_while(|&&inclusion| (inclusion as usize) < leading.inclusions);
        open[open.len() - 1].1 < most
            && entered.all(|&inclusion| open.iter().any(|&(other, _)| other == inclusion))
    };
    let allowed = findings.leading.iter().enumerate().take_while(is_allowed);
    allowed
        .filter(|(_, leading)| leading.include.is_some() && leading.can_be_saved)
        .map(|(index, _)| index)
        .collect()
}

impl Prefix {
    pub fn up_to(findings: &Findings, end: usize, is_clang: bool) -> Self {
        let (open, mut prefix) = (open_files(findings, &findings.leading[end]), Self::default());
        for leading in findings.leading[..=end]
            .iter()
            .filter(|leading| open.iter().any(|&(file, _)| file == leading.inclusion))
        {
            let file = &findings.inclusions[leading.inclusion as usize];
            let (lexed, folder) = (&file.source.lexed, folder_of(file.path, is_clang));
            let Segment::Line(line) = &lexed.segments[leading.segment] else { continue };
            match leading.include {
                Some(include) if include.is_beside && folder.starts_with(b"/") => {
                    let path = spell(folder, &include.name[1..include.name.len() - 1]);
                    prefix.text.extend([b"#include \"", &path[..], b"\"\n"].concat());
                }
                Some(include) => {
                    let folder = folder.strip_suffix(b"/").unwrap_or(b".");
                    if include.is_beside && !prefix.folders.iter().any(|known| known == folder) {
                        prefix.folders.push(folder.into());
                    }
                    prefix.text.extend([b"#include ", include.name, b"\n"].concat());
                }
                // The unit reads the open files again, so their guards must stay undefined.
                None if leading.segment == 1 && lexed.guard().is_some() => {}
                None if matches!(line.directive, Directive::Define | Directive::Undef) => {
                    prefix.text.extend(lexed.spell(line))
                }
                None => {}
            }
        }
        let head = |&(file, segment): &(u32, usize)| Head {
            path: findings.inclusions[file as usize].path.into(),
            directives: segment + 1,
        };
        prefix.heads = open.iter().rev().map(head).collect();
        prefix
    }
}
