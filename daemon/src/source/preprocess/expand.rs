//! Macro expansion.

use std::ops::Range;

use bstr::ByteSlice;

use super::{Context, LONGEST_RUN, Macro, Preprocessor, Result, Step, Token};
use crate::graph::paths::tidy;
use crate::source::lexed::{Lexeme, Marks, NOT_A_PARAMETER, is_built_in_macro, is_paste};
use crate::source::lexer::{Kind, measure};

/// Arguments are expanded by recursion.
const DEEPEST: usize = 400;
const LONGEST_SPARE: usize = 256;

#[derive(Default)]
struct Arguments<'a> {
    /// Those of each argument as it is written, and then as it is expanded.
    tokens: Vec<Token<'a>>,
    list: Vec<Argument>,
    /// No argument, not even an empty one, was given for `...`.
    lacks_variadic: bool,
}

struct Argument {
    raw: Range<usize>,
    expanded: Option<Range<usize>>,
}

impl<'a> Arguments<'a> {
    fn raw(&self, index: usize) -> Option<&[Token<'a>]> {
        Some(&self.tokens[self.list.get(index)?.raw.clone()])
    }
}

/// A macro's body with its arguments in it.
struct Replacement<'a> {
    tokens: Vec<Token<'a>>,
    /// What came last gave no token, and followed a space.
    leaves_space: bool,
}

impl<'a> Preprocessor<'a> {
    /// None at the end of the unit or of a list.
    #[inline(always)]
    pub(super) fn raw(&mut self) -> Result<Option<Token<'a>>> {
        let token = loop {
            let Some(context) = self.contexts.last_mut() else { break self.read_file()? };
            let token = context.tokens.get(context.next).copied();
            context.next += usize::from(token.is_some());
            match token {
                Some(token) if token.kind == Kind::Name && !token.is_painted => {
                    let is_painted =
                        self.contexts.iter().any(|context| context.name == Some((token.hash, token.text)));
                    break Some(Token { is_painted, ..token });
                }
                None if context.name.is_some() => {
                    self.has_pending_space |= context.leaves_space;
                    self.close_context();
                }
                token => break token,
            }
        };
        let has_space = std::mem::take(&mut self.has_pending_space);
        Ok(token.map(|token| if has_space { token.with_space(true) } else { token }))
    }

    fn new_list(&mut self) -> Vec<Token<'a>> {
        self.spare.pop().unwrap_or_default()
    }

    fn recycle(&mut self, mut list: Vec<Token<'a>>) {
        if (1..=LONGEST_SPARE).contains(&list.capacity()) {
            list.clear();
            self.spare.push(list);
        }
    }

    fn close_context(&mut self) {
        if let Some(context) = self.contexts.pop() {
            self.recycle(context.tokens);
        }
    }

    /// A directive, or the end of a file, stands between a macro's name and its arguments.
    pub(super) fn next_is_parenthesis(&self) -> bool {
        for context in self.contexts.iter().rev() {
            match context.tokens.get(context.next) {
                None if context.name.is_some() => {}
                token => return token.is_some_and(|token| token.text == b"("),
            }
        }
        self.frames.last().is_some_and(|frame| {
            !frame.lexemes.is_empty() && frame.lexed.text(&frame.lexed.lexemes[frame.lexemes.start]) == b"("
        })
    }

    fn step(&mut self, step: Step<'a>) {
        match step {
            _ if !self.in_directive => self.trace.push(step),
            Step::Expand { definition, .. } => self.note(definition.hash),
            _ => {}
        }
    }

    pub(super) fn expanded(&mut self) -> Result<Option<Token<'a>>> {
        loop {
            let token = match self.raw()? {
                Some(token) if token.kind == Kind::Name && !token.is_painted => token,
                other => return Ok(other),
            };
            let is_outermost = self.contexts.is_empty();
            let Some(&called) = self.find_macro(token.hash, token.text) else {
                self.object_line.take_if(|_| is_outermost);
                return self.built_in(token).map(Some);
            };
            let definition = called.definition;
            if is_outermost {
                self.object_line = definition.parameters.is_none().then_some(token.line);
            }
            if token.marks.contains(Marks::SUFFIX) && self.unit.dialect.has_literal_suffixes {
                return self.doubt(format_args!("the macro {} as a literal's suffix", token.text.as_bstr()));
            }
            let (mut arguments, mut last_line) = (Arguments::default(), token.line);
            match definition.parameters {
                Some(_) if !self.next_is_parenthesis() => return Ok(Some(token)),
                Some(count) => last_line = self.collect(&mut arguments, count, definition.is_variadic)?,
                None => {}
            }
            self.step(Step::Expand { definition: called.line, is_system: called.is_system });
            self.findings.expanded.insert(token.hash, (token.text, called.line.hash));
            let Replacement { mut tokens, mut leaves_space } =
                self.substitute(called, &called.lexed.lexemes[definition.body.clone()], &mut arguments)?;
            self.recycle(arguments.tokens);
            self.spend(tokens.len() + 1)?;
            let line = if self.unit.dialect.is_clang { last_line } else { token.line };
            tokens.iter_mut().for_each(|token| token.line = line);
            match tokens.first_mut() {
                Some(first) => *first = first.with_space(token.follows_space() || first.follows_space()),
                None => leaves_space |= token.follows_space(),
            }
            self.contexts.push(Context {
                tokens,
                next: 0,
                name: Some((called.hash, called.name)),
                leaves_space,
            });
        }
    }

    fn built_in(&mut self, token: Token<'a>) -> Result<Token<'a>> {
        if !token.marks.contains(Marks::SPECIAL) || token.text == b"_Pragma" || !is_built_in_macro(token.text)
        {
            return Ok(token);
        }
        let number = |value: u64| (Kind::Number, value.to_string().into_bytes());
        let (kind, text) = match token.text {
            b"__LINE__" if !self.in_directive => {
                self.step(Step::Line);
                let line = self.object_line.filter(|_| !self.unit.dialect.is_clang).unwrap_or(token.line);
                number(line.wrapping_add(self.frame().presumed.1).into())
            }
            b"__COUNTER__" => {
                self.counter += 1;
                number(self.counter - 1)
            }
            b"__INCLUDE_LEVEL__" => number(self.frames.len() as u64 - 1),
            b"__FILE__" | b"__FILE_NAME__" | b"__BASE_FILE__" => (Kind::String, self.file_name(token.text)?),
            other => return self.doubt(other.as_bstr()),
        };
        let made = self.make(kind, &text).with_space(token.follows_space());
        Ok(Token { is_file_name: kind == Kind::String, ..made })
    }

    fn file_name(&mut self, name: &[u8]) -> Result<Vec<u8>> {
        let (presumed, file) = (self.frame().presumed.0, self.inclusion());
        let (path, identity) = match name {
            b"__BASE_FILE__" if self.findings.has_line_directive => {
                return self.doubt("__BASE_FILE__ after #line");
            }
            b"__BASE_FILE__" => (self.unit.path, self.unit.source.identity),
            _ => (presumed.unwrap_or(file.path), file.source.identity),
        };
        if presumed.is_none() && self.includes.has_uncertain_name(identity) {
            return self.doubt("__FILE__, and is reached under more than one name");
        }
        let maps = self.unit.options.file_maps.iter();
        let mut names = maps.filter_map(|(old, new)| Some([new, path.strip_prefix(&old[..])?].concat()));
        let path = match names.next() {
            _ if name == b"__FILE_NAME__" => path.rsplit_str("/").next().unwrap_or(path).to_vec(),
            Some(first) if names.any(|other| other != first) => {
                return self.doubt("__FILE__, and compilers differ on which prefix map to apply");
            }
            mapped => mapped.unwrap_or_else(|| path.to_vec()),
        };
        let is_tidied = self.unit.dialect.tidies_mapped_names && !self.unit.options.file_maps.is_empty();
        let path = if is_tidied { tidy(&path).into_owned() } else { path };
        self.findings.names_a_file |= name != b"__FILE_NAME__";
        Ok([b"\"", &path.replace("\\", "\\\\").replace("\"", "\\\"")[..], b"\""].concat())
    }

    /// Gives the line of the closing parenthesis.
    fn collect(&mut self, arguments: &mut Arguments<'a>, count: usize, is_variadic: bool) -> Result<u32> {
        self.raw()?;
        *arguments =
            Arguments { tokens: self.new_list(), list: Vec::with_capacity(count), lacks_variadic: false };
        let (Arguments { tokens, list: lists, .. }, mut start, mut depth) = (&mut *arguments, 0, 0usize);
        let surroundings =
            |this: &Self| (this.frames.len(), this.findings.inclusions.len(), this.trace.pragmas.len());
        let (before, mut length) = ((surroundings(self), self.macro_state), 0);
        let last_line = loop {
            length += 1;
            let token = self.raw()?.filter(|_| length < LONGEST_RUN);
            let Some(token) = token else { return self.doubt("a macro call that is not closed") };
            match token.text {
                b")" if depth == 0 => break token.line,
                b"," if depth == 0 && !(is_variadic && lists.len() + 1 == count) => {
                    lists.push(Argument {
                        raw: std::mem::replace(&mut start, tokens.len())..tokens.len(),
                        expanded: None,
                    });
                    continue;
                }
                b"(" => depth += 1,
                b")" => depth -= 1,
                _ => {}
            }
            tokens.push(token);
        };
        if before != (surroundings(self), self.macro_state) {
            return self.doubt("a directive other than #if inside a macro call");
        }
        let is_empty_call = lists.is_empty() && tokens.is_empty();
        if count > 0 || !is_empty_call {
            lists.push(Argument { raw: start..tokens.len(), expanded: None });
        }
        let lacks_variadic = is_variadic
            && (lists.len() + 1 == count
                || count == 1 && is_empty_call && !self.unit.dialect.keeps_lone_comma);
        if is_variadic && lists.len() + 1 == count {
            lists.push(Argument { raw: 0..0, expanded: None });
        }
        arguments.lacks_variadic = lacks_variadic;
        if arguments.list.len() == count {
            Ok(last_line)
        } else {
            self.doubt("a macro call with the wrong number of arguments")
        }
    }

    /// Reads from `tokens` alone while `read` runs.
    pub(super) fn within<T>(
        &mut self,
        tokens: Vec<Token<'a>>,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let depth = self.contexts.len();
        if depth > DEEPEST {
            return self.doubt("macros that nest too deeply");
        }
        self.spend(tokens.len())?;
        self.contexts.push(Context { tokens, next: 0, name: None, leaves_space: false });
        let result = read(self);
        while self.contexts.len() > depth {
            self.close_context();
        }
        result
    }

    pub(super) fn expand_all(&mut self, tokens: Vec<Token<'a>>) -> Result<Vec<Token<'a>>> {
        self.within(tokens, |this| {
            let mut expanded = this.new_list();
            while let Some(token) = this.expanded()? {
                if expanded.len() == LONGEST_RUN {
                    return this.doubt("too many tokens");
                }
                expanded.push(token);
            }
            Ok(expanded)
        })
    }

    fn expanded_argument<'b>(
        &mut self,
        arguments: &'b mut Arguments<'a>,
        index: usize,
    ) -> Result<&'b [Token<'a>]> {
        let Arguments { tokens, list, .. } = arguments;
        let Argument { raw, expanded } = &mut list[index];
        let may_expand = |token: &Token| {
            token.kind == Kind::Name
                && (token.marks.contains(Marks::SPECIAL) || self.find_macro(token.hash, token.text).is_some())
        };
        if expanded.is_none() && tokens[raw.clone()].iter().any(may_expand) {
            let mut list = self.new_list();
            list.extend_from_slice(&tokens[raw.clone()]);
            let (start, list) = (tokens.len(), self.expand_all(list)?);
            tokens.extend_from_slice(&list);
            self.recycle(list);
            *expanded = Some(start..tokens.len());
        }
        Ok(&tokens[expanded.get_or_insert(raw.clone()).clone()])
    }

    fn substitute(
        &mut self,
        called: Macro<'a>,
        mut body: &[Lexeme],
        arguments: &mut Arguments<'a>,
    ) -> Result<Replacement<'a>> {
        let (text, definition) = (|lexeme: &Lexeme| called.lexed.text(lexeme), called.definition);
        let variadic = definition.parameters.filter(|_| definition.is_variadic).map(|count| count - 1);
        let mut out = self.new_list();
        // Whether `##` precedes, and whether what is to its left has given any token.
        let (mut pastes, mut has_left) = (false, false);
        let (mut leaves_space, mut is_first) = (false, true);
        while let [lexeme, rest @ ..] = body {
            body = rest;
            let (start, index) = (out.len(), usize::from(lexeme.parameter));
            let is_spaced =
                !std::mem::take(&mut is_first) && !pastes && lexeme.marks.contains(Marks::FOLLOWS_SPACE);
            match text(lexeme) {
                word if is_paste(word) => {
                    pastes = true;
                    continue;
                }
                b"#" | b"%:" if definition.parameters.is_some() => {
                    let operand = body
                        .split_off_first()
                        .and_then(|operand| arguments.raw(usize::from(operand.parameter)));
                    let Some(operand) = operand else {
                        return self.doubt("a # that is not before a parameter");
                    };
                    out.push(self.stringify(operand)?);
                }
                b"__VA_OPT__" if let Some(variadic) = variadic.filter(|_| self.unit.dialect.has_va_opt) => {
                    let mut depth = 0;
                    let close = body.iter().position(|word| {
                        depth += i32::from(text(word) == b"(") - i32::from(text(word) == b")");
                        depth <= 0
                    });
                    let inner = close
                        .and_then(|close| body.get(1..close))
                        .filter(|inner| inner.iter().all(|word| text(word) != b"__VA_OPT__"));
                    let Some(inner) = inner else { return self.doubt("a malformed __VA_OPT__") };
                    body = &body[inner.len() + 2..];
                    if !self.expanded_argument(arguments, variadic)?.is_empty() {
                        out.extend(self.substitute(called, inner, arguments)?.tokens);
                    }
                }
                _ if lexeme.parameter == NOT_A_PARAMETER => out.push(Token::of(called.lexed, lexeme)),
                _ if lexeme.marks.contains(Marks::SUFFIX) && self.unit.dialect.has_literal_suffixes => {
                    return self.doubt("a macro's parameter as a literal's suffix");
                }
                // GNU's `, ## __VA_ARGS__` pastes nothing.
                _ if pastes
                    && has_left
                    && Some(index) == variadic
                    && out.last().is_some_and(|last| last.text == b",") =>
                {
                    out.truncate(start - usize::from(arguments.lacks_variadic));
                    out.extend_from_slice(arguments.raw(index).unwrap_or_default());
                    (pastes, has_left) = (false, !arguments.lacks_variadic);
                    continue;
                }
                _ if pastes || body.first().is_some_and(|next| is_paste(text(next))) => {
                    out.extend_from_slice(arguments.raw(index).unwrap_or_default())
                }
                _ => out.extend_from_slice(self.expanded_argument(arguments, index)?),
            }
            if out.len() > LONGEST_RUN {
                return self.doubt("too many tokens");
            }
            let has_right = out.len() > start;
            if has_right && pastes && has_left {
                self.paste(&mut out, start)?;
            } else if has_right {
                out[start] = out[start].with_space(is_spaced | std::mem::take(&mut leaves_space));
            } else {
                leaves_space |= is_spaced;
            }
            (has_left, pastes) = (has_right || pastes && has_left, false);
        }
        Ok(Replacement { tokens: out, leaves_space })
    }

    /// Joins the token at `right` to the one before it.
    fn paste(&mut self, tokens: &mut Vec<Token<'a>>, right: usize) -> Result<()> {
        let left = tokens[right - 1];
        if left.kind.is_literal()
            && tokens[right].kind == Kind::Name
            && self.unit.dialect.has_literal_suffixes
        {
            // The lexer too keeps a literal's suffix apart, so that its name counts as used.
            tokens[right] = Token { marks: Marks::SUFFIX, is_painted: true, ..tokens[right] };
            return Ok(());
        }
        let text = [left.text, tokens.remove(right).text].concat();
        self.spend(text.len())?;
        let (kind, length) = measure(&text);
        if length < text.len() || kind == Kind::Comment {
            return self.doubt(format_args!("a paste that gives {}", text.as_bstr()));
        }
        tokens[right - 1] = self.make(kind, &text);
        tokens[right - 1].marks |= left.marks & (Marks::FOLLOWS_SPACE | Marks::SUFFIX);
        Ok(())
    }

    fn stringify(&mut self, tokens: &[Token]) -> Result<Token<'a>> {
        self.step(Step::Stringify);
        let mut text = vec![b'"'];
        for (index, token) in tokens.iter().enumerate() {
            if index > 0 && token.follows_space() {
                text.push(b' ');
            }
            for &byte in token.text {
                match byte {
                    b'"' | b'\\' if token.kind.is_literal() => text.extend([b'\\', byte]),
                    b'\n' => return self.doubt("a raw string of several lines that is made a string"),
                    _ => text.push(byte),
                }
            }
        }
        text.push(b'"');
        self.spend(text.len())?;
        Ok(self.make(Kind::String, &text))
    }
}
