//! Carries out directives.

use bstr::ByteSlice;

use super::condition::{self, Term, Value};
use super::include::{Header, Includer, Start};
use super::{LeadingInclude, Macro, Origin, Pragma, Preprocessor, Result, Step, Token};
use crate::hash::{self, Hash};
use crate::source::lexed::{Directive, Lexed, Line, Marks, Segment, is_built_in_macro, may_be_question};
use crate::source::lexer::{Kind, Lexer};

impl<'a> Preprocessor<'a> {
    pub(super) fn directive(&mut self, lexed: &'a Lexed, line: &'a Line) -> Result<()> {
        let words = &lexed.lexemes[line.lexemes.clone()];
        let operands = || words.iter().skip(1).map(|word| Token::of(lexed, word)).collect::<Vec<_>>();
        let Some(name) = words.first() else { return Ok(()) };
        self.line = name.line;
        let operand = words.get(1).filter(|word| word.kind == Kind::Name).map(|word| Token::of(lexed, word));
        match (line.directive, operand, &line.definition) {
            (Directive::If, ..) => return self.choose_branch(lexed, line),
            (Directive::Else, ..) => return self.skip_branches(lexed, line),
            (Directive::Endif, ..) => return Ok(()),
            (_, Some(operand), _)
                if matches!(line.directive, Directive::Define | Directive::Undef)
                    && operand.marks.contains(Marks::SPECIAL)
                    && self.is_predefined_operator(operand.text) =>
            {
                return self.doubt(format_args!("a directive that changes {}", operand.text.as_bstr()));
            }
            (Directive::Define, Some(Token { text: name, hash, .. }), Some(definition)) => {
                let is_system = self.frame().is_system;
                let replaced =
                    self.set_macro(name, Some(Macro { name, hash, lexed, line, definition, is_system }));
                if let Some(replaced) = replaced.filter(|replaced| replaced.line.hash != line.hash) {
                    self.note(hash::combine([line.hash, replaced.line.hash, replaced.is_system.into()]));
                }
            }
            (Directive::Undef, Some(name), _) if name.text != b"defined" => {
                _ = self.set_macro(name.text, None)
            }
            (Directive::Include, ..) => return self.include(operands(), lexed.text(name) == b"include_next"),
            (Directive::Pragma, ..) => self.pragma(operands())?,
            (Directive::Other, ..) if lexed.text(name) == b"line" || name.kind == Kind::Number => {
                let marker = (name.kind == Kind::Number).then(|| Token::of(lexed, name));
                let operands = self.expand_all(marker.into_iter().chain(operands()).collect())?;
                self.renumber(&operands, words[words.len() - 1].line)?;
            }
            _ => return self.doubt(format_args!("#{}", lexed.text(name).as_bstr())),
        }
        if self.frame().is_leading || line.directive == Directive::Pragma {
            self.end_directive();
        }
        Ok(())
    }

    /// Adds to what decides whether the compiler complains of this file's directives.
    pub(super) fn note(&mut self, hash: Hash) {
        let frame = self.frame();
        if !frame.is_system {
            frame.context.hash(hash);
        }
    }

    /// Gives the definition that was in force.
    fn set_macro(&mut self, name: &[u8], new: Option<Macro<'a>>) -> Option<Macro<'a>> {
        let hash = new.map_or_else(|| hash::of_name(name), |new| new.hash);
        let old = self.macros.find_entry(hash, |known| known.name == name).ok().map(|entry| entry.remove().0);
        if let Some(new) = new {
            self.macros.insert_unique(hash, new, |known| known.hash);
        }
        let [old_hash, new_hash] = [old, new].map(|known| known.map_or(0, |known| known.line.hash));
        self.macro_state = self.macro_state.wrapping_sub(old_hash).wrapping_add(new_hash);
        old
    }

    fn is_predefined_operator(&mut self, name: &[u8]) -> bool {
        match name {
            _ if name == b"__FILE_NAME__" || may_be_question(name) => self.ask(name) != 0,
            _ => is_built_in_macro(name),
        }
    }

    /// Whether the token is one such as `__has_include`, which only an `#if` may have here.
    pub(super) fn is_operator(&mut self, token: Token) -> bool {
        token.marks.contains(Marks::SPECIAL) && may_be_question(token.text) && self.ask(token.text) != 0
    }

    fn is_defined(&mut self, name: Token) -> bool {
        self.find_macro(name.hash, name.text).is_some() || self.is_predefined_operator(name.text)
    }

    fn choose_branch(&mut self, lexed: &'a Lexed, mut branch: &'a Line) -> Result<()> {
        loop {
            let mut tokens = lexed.lexemes[branch.lexemes.clone()].iter().map(|word| Token::of(lexed, word));
            let name = tokens.next().map(|name| name.text).unwrap_or_default();
            let is_taken = match (name, tokens.clone().next()) {
                (b"else" | b"endif", _) => true,
                (b"if" | b"elif", _) => self.condition(tokens.collect())?,
                (_, Some(operand))
                    if operand.kind == Kind::Name
                        && (name.starts_with(b"if") || self.unit.dialect.has_elifdef) =>
                {
                    self.is_defined(operand) != name.ends_with(b"ndef")
                }
                _ => return self.doubt(format_args!("a #{} that cannot be evaluated", name.as_bstr())),
            };
            self.note(is_taken.into());
            let (false, Segment::Line(next)) = (is_taken, &lexed.segments[branch.jump]) else {
                return Ok(());
            };
            self.jump(branch);
            branch = next;
        }
    }

    /// Passes over the branch.
    fn jump(&mut self, branch: &Line) {
        let frame = self.frame();
        let skipped = &frame.lexed.segments[frame.segment..branch.jump];
        frame.is_leading =
            frame.is_leading && skipped.iter().all(|segment| matches!(segment, Segment::Line(_)));
        frame.segment = branch.jump + 1;
    }

    /// A branch has been taken, and `branch` is the next.
    fn skip_branches(&mut self, lexed: &'a Lexed, mut branch: &'a Line) -> Result<()> {
        if !self.unit.dialect.has_elifdef
            && lexed.words(branch).next().is_some_and(|name| name.ends_with(b"def"))
        {
            return self.doubt("an #elifdef, which this standard lacks");
        }
        while branch.directive != Directive::Endif
            && let Segment::Line(next) = &lexed.segments[branch.jump]
        {
            self.jump(branch);
            branch = next;
        }
        Ok(())
    }

    fn condition(&mut self, tokens: Vec<Token<'a>>) -> Result<bool> {
        let terms: Vec<Term> =
            self.within(tokens, |this| std::iter::from_fn(|| this.term().transpose()).collect())?;
        condition::evaluate(&terms).map_or_else(|| self.doubt("an #if that cannot be evaluated"), Ok)
    }

    fn term(&mut self) -> Result<Option<Term<'a>>> {
        let (Some(token), dialect) = (self.expanded()?, self.unit.dialect) else { return Ok(None) };
        let value = match (token.kind, token.text) {
            (Kind::Punctuator, operator) => return Ok(Some(Term::Operator(operator))),
            (Kind::Name, word)
                if dialect.is_cxx
                    && let Some(operator) = condition::spelled_operator(word) =>
            {
                return Ok(Some(Term::Operator(operator)));
            }
            (Kind::Number, text) => condition::integer(text),
            (Kind::Character, text) => condition::character(text, dialect),
            (Kind::Name, b"defined") => match self.operand(true)?[..] {
                [name] if name.kind == Kind::Name => Some(self.is_defined(name).into()),
                _ => None,
            },
            (Kind::Name, b"true") if dialect.has_true => Some(true.into()),
            (Kind::Name, name) if self.is_operator(token) => self.question(name)?,
            (Kind::Name, _) => Some(false.into()),
            _ => None,
        };
        let Some(value) = value else {
            return self.doubt(format_args!("{} in an #if", token.text.as_bstr()));
        };
        // A warning about the rest of the condition can depend on whether that is evaluated.
        self.note(value.bits as Hash);
        Ok(Some(Term::Value(value)))
    }

    /// What follows in parentheses, unexpanded.
    fn operand(&mut self, may_be_bare: bool) -> Result<Vec<Token<'a>>> {
        if !self.next_is_parenthesis() {
            return if may_be_bare {
                Ok(Vec::from_iter(self.raw()?))
            } else {
                self.doubt("a test with no operand")
            };
        }
        self.raw()?;
        let (mut tokens, mut depth) = (Vec::new(), 0);
        loop {
            let Some(token) = self.raw()? else {
                return self.doubt("a parenthesis that is not closed in an #if");
            };
            depth += i32::from(token.text == b"(") - i32::from(token.text == b")");
            if depth < 0 {
                return Ok(tokens);
            }
            tokens.push(token);
        }
    }

    fn question(&mut self, name: &[u8]) -> Result<Option<Value>> {
        let operand = self.operand(false)?;
        let has_macro = operand.iter().any(|token| self.find_macro(token.hash, token.text).is_some());
        if name.starts_with(b"__has_include") {
            let is_angled = operand.first().is_some_and(|first| first.text == b"<");
            // Between angle brackets, a macro is expanded only if the brackets came from another.
            if is_angled && has_macro && self.contexts.iter().any(|context| context.name.is_some()) {
                return Ok(None);
            }
            let operand = if is_angled { operand } else { self.expand_all(operand)? };
            let (_, found) = self.find(&operand, name.ends_with(b"_next"))?;
            found.iter().for_each(|header| self.includes.list(header, 0));
            return Ok(Some(found.is_some().into()));
        }
        let operand = bstr::concat(operand.iter().map(|token| token.text));
        // Whether the operand is expanded depends on the compiler, and a declaration can hide a built-in.
        let is_uncertain =
            has_macro || name == b"__has_embed" || name == b"__has_builtin" && !operand.starts_with(b"__");
        let question = [name, b"(", &operand, b")"].concat();
        Ok((!is_uncertain).then(|| Value { bits: self.ask(&question), is_unsigned: false }))
    }

    /// `tokens` are the name of a header, in quotes or angle brackets. Gives that name too.
    fn find(&mut self, tokens: &[Token<'a>], is_next: bool) -> Result<(&'a [u8], Option<Header>)> {
        let spelled = match tokens {
            [open, rest @ ..]
                if open.text == b"<"
                    && rest.last().is_some_and(|close| close.text == b">")
                    && !rest.iter().any(Token::follows_space) =>
            {
                self.keep(&bstr::concat(tokens.iter().map(|token| token.text)))
            }
            [name]
                if name.kind == Kind::HeaderName
                    || name.kind == Kind::String && name.text.starts_with(b"\"") =>
            {
                name.text
            }
            _ => return self.doubt("an odd header name"),
        };
        let (name, frame) = (&spelled[1..spelled.len() - 1], self.frame());
        let (is_system, next_folder) = (frame.is_system, frame.next_folder);
        let start = match next_folder {
            Some(next) if is_next => Start::Folder(next),
            None if is_next => return self.doubt("an #include_next that compilers resolve differently"),
            _ if spelled[0] == b'<' => Start::Folder(self.unit.options.search.start(true)),
            _ => Start::Beside,
        };
        let file = self.inclusion();
        let path = if file.path == b"<command line>" { b"./" } else { file.path };
        let includer = Includer { path, identity: file.source.identity, is_system };
        Ok((spelled, self.includes.find(&self.unit, &includer, name, start)))
    }

    fn include(&mut self, mut operands: Vec<Token<'a>>, is_next: bool) -> Result<()> {
        if operands.first().is_none_or(|first| first.kind != Kind::HeaderName) {
            operands = self.expand_all(operands)?;
        }
        let (name, Some(header)) = self.find(&operands, is_next)? else {
            return self.doubt("an #include that is not found");
        };
        let (line, frame) = (self.line, self.frame());
        frame.is_leading &= !is_next;
        frame.include = Some(LeadingInclude { name, is_beside: header.is_beside });
        let (from, was_read) = (
            Origin { inclusion: frame.inclusion, segment: frame.segment - 1, line },
            self.includes.was_read_once(&header.source),
        );
        self.includes.list(&header, 1 + u8::from(was_read));
        if was_read {
            self.end_directive();
            return Ok(());
        }
        if !self.unit.dialect.is_clang && self.includes.has_twin(&header.source) {
            return self.doubt(format_args!("{}, a copy of another `#pragma once` file", name.as_bstr()));
        }
        self.enter(header, Some(from))
    }

    /// `#line`, which ends on the line `last`.
    fn renumber(&mut self, operands: &[Token<'a>], last: u32) -> Result<()> {
        let number = operands.first().and_then(|number| number.text.to_str().ok()?.parse::<u32>().ok());
        let (number, name) = match (number, operands.get(1..).unwrap_or_default()) {
            (Some(number), []) => (number, self.frame().presumed.0),
            (Some(number), [Token { text: [b'"', name @ .., b'"'], .. }]) if !name.contains(&b'\\') => {
                (number, Some(name))
            }
            _ => return self.doubt("an odd #line"),
        };
        let offset = number.wrapping_sub(last + 1);
        (self.frame().presumed, self.findings.has_line_directive) = ((name, offset), true);
        // Positions are hashed as they are in the file, so this says what has been made of them.
        let text = self.keep(format!("line {offset} {}", name.unwrap_or_default().as_bstr()).as_bytes());
        let pragma = self.pragmas.apply(&[], text);
        self.pass_on(pragma, b"line")
    }

    pub(super) fn pragma_operator(&mut self) -> Result<()> {
        let tokens = [self.expanded()?, self.expanded()?, self.expanded()?]
            .map(|token| token.map(|token| token.text).unwrap_or_default());
        let [b"(", [b'"', inner @ .., b'"'], b")"] = tokens else { return self.doubt("an odd _Pragma") };
        let text = self.keep(&inner.replace("\\\"", "\"").replace("\\\\", "\\"));
        let words = Lexer::new(text).filter(|token| token.kind != Kind::Comment);
        self.pragma(words.map(|token| self.make(token.kind, token.text)).collect())?;
        let state = self.pragmas.state;
        self.note(state);
        Ok(())
    }

    fn pragma(&mut self, tokens: Vec<Token<'a>>) -> Result<()> {
        let (words, in_header) =
            (Vec::from_iter(tokens.iter().map(|token| token.text)), self.frames.len() > 1);
        match words[..] {
            [b"once"] if in_header => {
                let source = self.inclusion().source;
                self.includes.read_once(source);
                return Ok(());
            }
            [b"GCC" | b"clang", b"system_header"] if in_header && self.in_directive => {
                let frame = self.frame();
                (frame.is_system, frame.is_leading) = (true, false);
                return Ok(());
            }
            [verb @ (b"push_macro" | b"pop_macro"), b"(", [b'"', name @ .., b'"'], b")"]
                if !is_built_in_macro(name) =>
            {
                self.frame().is_leading = false;
                self.push_or_pop_macro(name, verb == b"push_macro");
                return Ok(());
            }
            [b"GCC", b"poison", ..]
                if tokens[2..].iter().any(|name| self.find_macro(name.hash, name.text).is_some()) =>
            {
                return self.doubt("a macro that is poisoned");
            }
            _ => {}
        }
        // Some pragmas have their macros expanded.
        let expanded = self.expand_all(tokens)?;
        let spelled: Vec<&[u8]> =
            words.iter().copied().chain(expanded.iter().map(|token| token.text)).collect();
        let text = self.keep(&spelled.join(&b' '));
        let pragma = self.pragmas.apply(&words, text);
        self.pass_on(pragma, &words[..words.len().min(2)].join(&b' '))
    }

    fn pass_on(&mut self, pragma: Option<Pragma<'a>>, name: &[u8]) -> Result<()> {
        let Some(pragma) = pragma else { return self.doubt(format_args!("a `{}` pragma", name.as_bstr())) };
        self.frame().is_leading = false;
        self.trace.push(Step::Pragma(self.trace.pragmas.len() as u32));
        self.trace.pragmas.push(pragma);
        Ok(())
    }

    fn push_or_pop_macro(&mut self, name: &'a [u8], is_push: bool) {
        if is_push {
            return self.pushed_macros.push((name, self.find_macro(hash::of_name(name), name).copied()));
        }
        match self.pushed_macros.iter().rposition(|&(pushed, _)| pushed == name) {
            Some(index) => {
                let (_, definition) = self.pushed_macros.remove(index);
                self.set_macro(name, definition);
            }
            None => self.note(hash::of(name)),
        }
    }
}
