//! Directives and pragmas.

use std::sync::Arc;

use bstr::ByteSlice;

use super::lexed::{Directive, Lexed, Line, Segment};
use super::{Macro, Preprocessor, Result, Source, Token, Trace, mix, name_hash};
use crate::cc::lexer::{Kind, Lexer};
use crate::graph::paths::{join, split};

/// The pragmas in force.
#[derive(Default)]
pub struct Pragmas {
    /// 0 when there are none.
    pub state: u64,
    /// For diagnostics, visibility and packing: the current setting, and those that were pushed.
    families: [(u64, Vec<u64>); 3],
    lasting: u64,
    /// GCC's precompiled headers forget where a warning was on.
    has_enabled_warning: bool,
    /// The `diagnostic ignored` pragmas in force, as lines, and their length at each `push`.
    pub silencing: Vec<u8>,
    silencing_marks: Vec<usize>,
    /// One has been seen that may give later declarations an effect.
    pub is_unknown: bool,
}

impl Pragmas {
    /// Whether a precompiled header, and `silencing` after it, would leave them as they are.
    pub fn can_be_saved(&self) -> bool {
        self.lasting == 0
            && !self.has_enabled_warning
            && self.families[1..].iter().all(|(current, _)| *current == 0)
            && self.families.iter().all(|(_, pushed)| pushed.is_empty())
    }

    fn diagnose(&mut self, words: &[&[u8]]) {
        match words[2..] {
            [b"push"] => self.silencing_marks.push(self.silencing.len()),
            [b"pop"] if let Some(mark) = self.silencing_marks.pop() => self.silencing.truncate(mark),
            [b"ignored", ..] => self.silencing.extend([b"#pragma ", &words.join(&b' ')[..], b"\n"].concat()),
            _ => self.has_enabled_warning = true,
        }
    }

    fn apply(&mut self, family: Option<usize>, words: &[&[u8]], hash: u64) {
        let has = |word: &[u8]| words.contains(&word);
        match family.map(|family| &mut self.families[family]) {
            Some((current, pushed)) if has(b"pop") => *current = pushed.pop().unwrap_or(hash),
            Some((current, pushed)) => {
                pushed.extend(has(b"push").then_some(*current));
                *current = mix(*current, hash);
            }
            None => self.lasting = mix(self.lasting, hash),
        }
        let parts = self.families.iter().map(|(current, _)| *current).chain([self.lasting]);
        self.state = parts.filter(|&part| part != 0).fold(0, mix);
    }
}

pub(super) struct Header {
    path: Vec<u8>,
    pub source: Arc<Source>,
    is_system: bool,
    next_folder: Option<usize>,
}

impl<'a> Preprocessor<'a> {
    pub(super) fn directive(&mut self, lexed: &'a Lexed, line: &'a Line) -> Result<()> {
        let words = &lexed.lexemes[line.lexemes.clone()];
        let operands = || words.iter().skip(1).map(|word| Token::of(lexed, word)).collect::<Vec<_>>();
        let Some(name) = words.first() else { return Ok(()) };
        (self.trace, self.line) = (Trace::default(), name.line);
        let is_system = self.frame().is_system;
        match (line.directive, words.get(1)) {
            (Directive::If, _) => return self.choose_branch(lexed, line),
            (Directive::Else, _) => {
                let mut branch = line;
                while branch.directive != Directive::Endif {
                    self.frame().segment = branch.jump + 1;
                    let Segment::Line(next) = &lexed.segments[branch.jump] else { break };
                    if lexed.words(branch).next() == Some(b"else") && next.directive != Directive::Endif {
                        return self.doubt("a branch after #else");
                    }
                    branch = next;
                }
            }
            (Directive::Endif, _) => {}
            (Directive::Define, Some(name)) if line.definition.is_some() => {
                let replaced =
                    self.macros.insert(name.hash, Macro { lexed, line }).map(|replaced| replaced.line.hash);
                if !is_system || replaced.is_some() {
                    self.note(mix(line.hash, replaced.unwrap_or(0)));
                }
            }
            (Directive::Undef, Some(name)) => drop(self.macros.remove(&name.hash)),
            (Directive::Include, _) => {
                let operands = operands();
                let operands = if operands.first().is_some_and(|first| first.kind == Kind::HeaderName) {
                    operands
                } else {
                    self.expand_all(operands)?
                };
                let Some(header) = self.find(&operands, lexed.text(name) == b"include_next")? else {
                    return self.doubt("an #include that is not found");
                };
                self.note(line.hash);
                if !self.once.contains(&header.source.identity) {
                    self.enter(&header.path, header.source, header.is_system, header.next_folder)?;
                }
            }
            (Directive::Pragma, _) => self.pragma(operands())?,
            (Directive::Other, _)
                if lexed.text(name) == b"line" || name.kind == Kind::Number && words.len() <= 2 =>
            {
                let operands = self.expand_all(operands())?;
                let place = operands
                    .iter()
                    .map(|token| token.hash)
                    .chain([line.hash, name.line.into()])
                    .fold(self.frame().place, mix);
                self.frame().place = place;
                // It changes `__FILE__` too.
                self.pragma = Some(Token { hash: place, ..self.make(Kind::Name, b"line") });
            }
            _ => return self.doubt(format_args!("#{}", lexed.text(name).as_bstr())),
        }
        Ok(())
    }

    /// Notes a directive with what was expanded in it, and where it stands.
    fn note(&mut self, hash: u64) {
        let is_system = self.frame().is_system;
        self.findings
            .contexts
            .push([self.trace.spelling, self.pragmas.state, is_system.into()].into_iter().fold(hash, mix));
    }

    fn choose_branch(&mut self, lexed: &'a Lexed, mut branch: &'a Line) -> Result<()> {
        loop {
            let mut tokens = lexed.lexemes[branch.lexemes.clone()].iter().map(|word| Token::of(lexed, word));
            let is_taken =
                match (tokens.next().map(|name| name.text).unwrap_or_default(), tokens.clone().next()) {
                    (b"else" | b"endif", _) => true,
                    (b"if" | b"elif", _) => self.condition(tokens.collect())?,
                    (name @ (b"ifdef" | b"ifndef"), Some(operand)) if operand.kind == Kind::Name => {
                        self.is_defined(operand) == (name == b"ifdef")
                    }
                    (name, _) => {
                        return self.doubt(format_args!(
                            "a #{} that compilers may read differently",
                            name.as_bstr()
                        ));
                    }
                };
            if !self.frame().is_system {
                self.note(mix(branch.hash, is_taken.into()));
            }
            let (false, Segment::Line(next)) = (is_taken, &lexed.segments[branch.jump]) else {
                return Ok(());
            };
            self.frame().segment = branch.jump + 1;
            branch = next;
        }
    }

    /// `tokens` are the name of a header, in quotes or angle brackets.
    pub(super) fn find(&mut self, tokens: &[Token], is_next: bool) -> Result<Option<Header>> {
        let spelled = match tokens {
            [open, inner @ .., close]
                if open.text == b"<"
                    && close.text == b">"
                    && inner.iter().all(|token| !token.follows_space) =>
            {
                bstr::concat(tokens.iter().map(|token| token.text))
            }
            [name]
                if name.kind == Kind::HeaderName
                    || name.text.starts_with(b"\"") && name.kind == Kind::String =>
            {
                name.text.to_vec()
            }
            _ => return self.doubt("an odd header name"),
        };
        let (name, is_angled, unit) = (&spelled[1..spelled.len() - 1], spelled[0] == b'<', self.unit);
        let frame = self.frame();
        let first = match frame.next_folder {
            Some(next) if is_next => next,
            _ if is_next => return self.doubt("an #include_next that compilers resolve differently"),
            _ if is_angled => unit.search.first_angled,
            _ => {
                let path = join(split(frame.path).0, name);
                if let Some(source) = (unit.open)(&path) {
                    // Versions of Clang differ on where `#include_next` goes on from here.
                    let next_folder = (!unit.dialect.is_clang).then_some(0);
                    return Ok(Some(Header { path, source, is_system: frame.is_system, next_folder }));
                }
                0
            }
        };
        Ok(unit.search.folders.iter().enumerate().skip(first).find_map(|(index, folder)| {
            let (path, is_system) =
                (join(folder, name), frame.is_system || index >= unit.search.first_system);
            Some(Header { source: (unit.open)(&path)?, path, is_system, next_folder: Some(index + 1) })
        }))
    }

    pub(super) fn pragma_operator(&mut self) -> Result<()> {
        let tokens = [self.expanded()?, self.expanded()?, self.expanded()?]
            .map(|token| token.map(|token| token.text).unwrap_or_default());
        let [b"(", [b'"', inner @ .., b'"'], b")"] = tokens else { return self.doubt("an odd _Pragma") };
        let text = self.keep(&inner.replace("\\\"", "\"").replace("\\\\", "\\"));
        self.pragma(Lexer::new(text).map(|token| self.make(token.kind, token.text)).collect())
    }

    fn pragma(&mut self, tokens: Vec<Token<'a>>) -> Result<()> {
        let words: Vec<&[u8]> = tokens.iter().map(|token| token.text).collect();
        let family = match words[..] {
            [b"once"] if self.frames.len() > 1 => {
                let identity = self.frame().source.identity;
                self.once.insert(identity);
                return Ok(());
            }
            [b"GCC" | b"clang", b"system_header"] if self.frames.len() > 1 => {
                self.frame().is_system = true;
                return Ok(());
            }
            [verb @ (b"push_macro" | b"pop_macro"), b"(", [b'"', name @ .., b'"'], b")"] => {
                self.shelve_macro(name_hash(name), verb == b"push_macro");
                return Ok(());
            }
            // These change the predefined macros, or speak.
            [b"GCC", word @ (b"target" | b"optimize" | b"warning" | b"error" | b"dependency"), ..]
            | [word @ (b"message" | b"once"), ..] => {
                return self.doubt(format_args!("a `{}` pragma", word.as_bstr()));
            }
            [b"GCC" | b"clang", b"diagnostic", ..] => {
                self.pragmas.diagnose(&words);
                Some(Some(0))
            }
            [b"GCC", b"visibility", ..] => Some(Some(1)),
            [b"pack", ..] => Some(Some(2)),
            [b"GCC", b"poison", ..] | [b"weak" | b"STDC" | b"redefine_extname", ..] => Some(None),
            []
            | [b"region" | b"endregion" | b"mark" | b"unroll" | b"nounroll", ..]
            | [b"GCC" | b"clang", b"unroll" | b"ivdep" | b"loop", ..] => None,
            _ => {
                self.pragmas.is_unknown = true;
                Some(None)
            }
        };
        // Some pragmas have their macros expanded.
        let expanded = self.expand_all(tokens.clone())?;
        let spelled: Vec<&[u8]> =
            words.iter().copied().chain(expanded.iter().map(|token| token.text)).collect();
        let token = self.make(Kind::Name, &spelled.join(&b' '));
        family.into_iter().for_each(|family| self.pragmas.apply(family, &words, token.hash));
        self.pragma = Some(token);
        Ok(())
    }

    fn shelve_macro(&mut self, name: u64, is_push: bool) {
        if is_push {
            return self.pushed_macros.push((name, self.macros.get(&name).copied()));
        }
        let Some(index) = self.pushed_macros.iter().rposition(|&(pushed, _)| pushed == name) else {
            return self.note(name);
        };
        match self.pushed_macros.remove(index).1 {
            Some(definition) => self.macros.insert(name, definition),
            None => self.macros.remove(&name),
        };
    }
}
