//! Where a unit's leading includes can be cut off, to be precompiled. They keep their real order.

use std::sync::Arc;

use bstr::{BString, ByteSlice};

use super::lexer::{Kind, Lexer, splice};
use super::preprocess::{Directive, Lexed, Line, Segment, Source};
use super::search::SearchPath;
use crate::graph::paths::{join, split};

const DEEPEST: usize = 16;

/// The directives before a file's first token.
pub fn lead(text: &[u8]) -> Lexed {
    let spliced = splice(text);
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

/// A file that is still open at a cut, and how many of its directives come before.
#[derive(Clone)]
pub struct Head {
    pub path: BString,
    pub source: Arc<Source>,
    pub directives: usize,
    is_guarded: bool,
}

impl Head {
    /// The file as if it ended at the cut.
    pub fn truncated(&self) -> Arc<Source> {
        let lexed = &self.source.lexed;
        let mut text = bstr::concat(lines(lexed).take(self.directives).map(|line| lexed.spell(line)));
        text.extend_from_slice(if self.is_guarded { b"#endif\n" } else { b"" });
        Arc::new(Source {
            identity: self.source.identity,
            digest: self.source.digest,
            lexed: Arc::new(Lexed::new(&text)),
        })
    }
}

#[derive(Clone, Default)]
pub struct Cut {
    /// The header to precompile.
    pub text: Vec<u8>,
    /// `-iquote` folders with which it finds each header under the path that the unit would.
    pub folders: Vec<BString>,
    /// The unit's source first.
    pub heads: Vec<Head>,
}

pub struct Cutter<'a> {
    pub search: &'a SearchPath,
    pub open: &'a dyn Fn(&[u8]) -> Option<Arc<Source>>,
    /// The headers that must stay outside, as those that are being edited do.
    pub edited: &'a [(u64, u64)],
}

struct Found {
    path: Vec<u8>,
    source: Arc<Source>,
    is_beside: bool,
    is_system: bool,
}

impl Cutter<'_> {
    /// Every place to cut within the source's first `most` directives, the earliest first.
    pub fn cuts(&self, path: &[u8], source: Arc<Source>, most: usize) -> Vec<Cut> {
        let mut cuts = Vec::new();
        self.walk(
            &mut Cut {
                heads: vec![Head { path: path.into(), source, directives: 0, is_guarded: false }],
                ..Cut::default()
            },
            most,
            &mut cuts,
        );
        cuts
    }

    fn find(&self, includer: &[u8], (name, is_angled): (&[u8], bool)) -> Option<Found> {
        let beside = (!is_angled).then(|| (split(includer).0, true, false));
        let first = if is_angled { self.search.first_angled } else { 0 };
        let searched = self
            .search
            .folders
            .iter()
            .enumerate()
            .skip(first)
            .map(|(index, folder)| (&folder[..], false, index >= self.search.first_system));
        beside.into_iter().chain(searched).find_map(|(folder, is_beside, is_system)| {
            let path = join(folder, name);
            Some(Found { source: (self.open)(&path)?, path, is_beside, is_system })
        })
    }

    fn leads_to_edited(&self, header: &Found) -> bool {
        let (mut ahead, mut seen) =
            (vec![(header.path.clone(), header.source.clone())], vec![header.source.identity]);
        while let Some((path, source)) = ahead.pop().filter(|_| !self.edited.is_empty() && !header.is_system)
        {
            if self.edited.contains(&source.identity) {
                return true;
            }
            let directives = source.lexed.segments.iter().filter_map(|segment| {
                if let Segment::Line(line) = segment { included(&source.lexed, line) } else { None }
            });
            for found in
                directives.filter_map(|include| self.find(&path, include)).filter(|found| !found.is_system)
            {
                if !seen.contains(&found.source.identity) {
                    seen.push(found.source.identity);
                    ahead.push((found.path, found.source));
                }
            }
        }
        false
    }

    /// Goes through the leading directives of the innermost open file.
    fn walk(&self, cut: &mut Cut, most: usize, cuts: &mut Vec<Cut>) {
        let innermost = cut.heads.len() - 1;
        let Head { path, source, directives: start, .. } = cut.heads[innermost].clone();
        let (lexed, mut depth, mut has_new_include) = (&source.lexed, 0usize, false);
        for (index, line) in lines(lexed).enumerate().take(most).skip(start) {
            cut.heads[innermost].directives = index + 1;
            let mut text = lexed.spell(line);
            match line.directive {
                Directive::If => depth += 1,
                Directive::Endif | Directive::Else if depth == 0 => return,
                Directive::Endif => depth -= 1,
                Directive::Else | Directive::Define | Directive::Undef => {}
                Directive::Pragma if lexed.words(line).nth(1) == Some(b"once") => text.clear(),
                Directive::Pragma | Directive::Other => return,
                Directive::Include => {
                    let Some(include) = included(lexed, line) else { return };
                    match self.find(&path, include) {
                        Some(found) if self.leads_to_edited(&found) => {
                            if depth == 0
                                && cut.heads.len() < DEEPEST
                                && cut.heads.iter().all(|head| head.source.identity != found.source.identity)
                            {
                                let is_guarded = found.source.lexed.guard().is_some();
                                cut.heads.push(Head {
                                    path: found.path.into(),
                                    source: found.source,
                                    directives: if is_guarded { 2 } else { 0 },
                                    is_guarded,
                                });
                                self.walk(cut, usize::MAX, cuts);
                            }
                            return;
                        }
                        Some(found) if found.is_beside && found.path.starts_with(b"/") => {
                            text = [b"#include \"", &found.path[..], b"\"\n"].concat()
                        }
                        Some(found) if found.is_beside => cut.folders.push(split(&path).0.into()),
                        _ => {}
                    }
                    has_new_include = true;
                }
            }
            cut.text.extend(text);
            if depth == 0 && std::mem::take(&mut has_new_include) {
                cut.folders.dedup();
                cuts.push(cut.clone());
            }
        }
    }
}

/// Whether a line of a depfile names the precompiled header's own text.
pub fn is_own_file(listed: &[u8], folder: &[u8]) -> bool {
    listed.starts_with_str(folder)
}
