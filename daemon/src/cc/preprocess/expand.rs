//! Macro expansion.

use bstr::ByteSlice;

use super::lexed::{Definition, Lexeme, NOT_A_PARAMETER};
use super::{Context, Macro, Preprocessor, Result, Token, mix};
use crate::cc::lexer::{Kind, measure};

/// Arguments are expanded by recursion.
const DEEPEST: usize = 400;

struct Arguments<'a> {
    raw: Vec<Vec<Token<'a>>>,
    expanded: Vec<Option<Vec<Token<'a>>>>,
    /// No argument, not even an empty one, was given for `...`.
    lacks_variadic: bool,
}

pub(super) fn is_built_in(name: &[u8]) -> bool {
    matches!(
        name,
        b"__LINE__"
            | b"__FILE__"
            | b"__FILE_NAME__"
            | b"__BASE_FILE__"
            | b"__INCLUDE_LEVEL__"
            | b"__COUNTER__"
            | b"__DATE__"
            | b"__TIME__"
            | b"__TIMESTAMP__"
            | b"_Pragma"
    )
}

fn is_paste(text: &[u8]) -> bool {
    text == b"##" || text == b"%:%:"
}

impl<'a> Preprocessor<'a> {
    fn is_expanding(&self, name: u64) -> bool {
        self.contexts.iter().any(|context| context.name == Some(name))
    }

    /// None at the end of the unit or of a list, and before a pragma.
    #[inline(always)]
    pub(super) fn raw(&mut self) -> Result<Option<Token<'a>>> {
        loop {
            let Some(context) = self.contexts.last_mut() else { return self.read_file() };
            match context.tokens.next() {
                Some(token) if token.kind == Kind::Name => {
                    return Ok(Some(Token {
                        is_painted: token.is_painted || self.is_expanding(token.hash),
                        ..token
                    }));
                }
                None if context.name.is_some() => drop(self.contexts.pop()),
                token => return Ok(token),
            }
        }
    }

    /// A directive, or the end of a file, stands between a macro's name and its arguments.
    pub(super) fn next_is_parenthesis(&self) -> bool {
        for context in self.contexts.iter().rev() {
            match context.tokens.as_slice().first() {
                None if context.name.is_some() => {}
                token => return token.is_some_and(|token| token.text == b"("),
            }
        }
        self.frames.last().is_some_and(|frame| {
            frame.lexemes.first().is_some_and(|lexeme| frame.source.lexed.text(lexeme) == b"(")
        })
    }

    pub(super) fn expanded(&mut self) -> Result<Option<Token<'a>>> {
        loop {
            let token = match self.raw()? {
                Some(token) if token.kind == Kind::Name && !token.is_painted => token,
                other => return Ok(other),
            };
            if self.contexts.is_empty() {
                self.call_line = self.line;
            }
            let Some(&definition) = self.macros.get(&token.hash) else {
                return self.built_in(token).map(Some);
            };
            let Some(shape) = &definition.line.definition else { return self.doubt("a malformed #define") };
            let mut arguments = Arguments { raw: Vec::new(), expanded: Vec::new(), lacks_variadic: false };
            match shape.parameters {
                Some(_) if !self.next_is_parenthesis() => return Ok(Some(token)),
                Some(count) => self.collect(&mut arguments, count, shape.is_variadic)?,
                None => {}
            }
            self.trace.spelling = mix(self.trace.spelling, definition.line.hash);
            self.trace.layout = mix(self.trace.layout, shape.layout);
            self.findings.expanded.insert(token.hash, (token.text, definition.line.hash));
            let mut tokens = self.substitute(
                definition,
                shape,
                &definition.lexed.lexemes[shape.body.clone()],
                &mut arguments,
            )?;
            self.spend(tokens.len() + 1)?;
            if let Some(first) = tokens.first_mut() {
                first.follows_space = token.follows_space;
            }
            self.contexts.push(Context { tokens: tokens.into_iter(), name: Some(token.hash) });
        }
    }

    fn built_in(&mut self, token: Token<'a>) -> Result<Token<'a>> {
        if !token.text.starts_with(b"__") || !is_built_in(token.text) {
            return Ok(token);
        }
        let number = |value: u64| (Kind::Number, value.to_string().into_bytes());
        let string = |path: &[u8]| (Kind::String, [b"\"", path, b"\""].concat());
        self.findings.sees_main_file |= matches!(token.text, b"__BASE_FILE__" | b"__INCLUDE_LEVEL__");
        self.findings.names_a_file |= matches!(token.text, b"__FILE__" | b"__BASE_FILE__");
        let (kind, text) = match token.text {
            b"__LINE__" => {
                // Compilers disagree on which line of a long call it is, so all of them count.
                self.trace.reads_line = true;
                number(if self.unit.dialect.is_clang { self.line } else { self.call_line }.into())
            }
            b"__COUNTER__" => {
                self.counter += 1;
                number(self.counter - 1)
            }
            b"__INCLUDE_LEVEL__" => number(self.frames.len() as u64 - 1),
            b"__FILE__" | b"__FILE_NAME__" => string(self.frame().path),
            b"__BASE_FILE__" => string(self.unit.path),
            other => return self.doubt(other.as_bstr()),
        };
        Ok(Token { follows_space: token.follows_space, ..self.make(kind, &text) })
    }

    fn collect(&mut self, arguments: &mut Arguments<'a>, count: usize, is_variadic: bool) -> Result<()> {
        self.raw()?;
        let (lists, mut current, mut depth) = (&mut arguments.raw, Vec::new(), 0usize);
        loop {
            let Some(token) = self.raw()? else {
                return self.doubt("a macro call that is not closed, or holds a #pragma");
            };
            match token.text {
                b")" if depth == 0 => break,
                b"," if depth == 0 && !(is_variadic && lists.len() + 1 == count) => {
                    lists.push(std::mem::take(&mut current));
                    continue;
                }
                b"(" => depth += 1,
                b")" => depth -= 1,
                _ => {}
            }
            current.push(token);
        }
        let is_empty_call = lists.is_empty() && current.is_empty();
        lists.extend((count > 0 || !is_empty_call).then_some(current));
        arguments.lacks_variadic = is_variadic
            && (lists.len() + 1 == count
                || count == 1 && is_empty_call && !self.unit.dialect.keeps_lone_comma);
        if is_variadic && lists.len() + 1 == count {
            lists.push(Vec::new());
        }
        arguments.expanded = vec![None; count];
        if lists.len() == count {
            Ok(())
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
        self.contexts.push(Context { tokens: tokens.into_iter(), name: None });
        let result = read(self);
        self.contexts.truncate(depth);
        result
    }

    pub(super) fn expand_all(&mut self, tokens: Vec<Token<'a>>) -> Result<Vec<Token<'a>>> {
        self.within(tokens, |this| std::iter::from_fn(|| this.expanded().transpose()).collect())
    }

    fn expanded_argument<'b>(
        &mut self,
        arguments: &'b mut Arguments<'a>,
        index: usize,
    ) -> Result<&'b [Token<'a>]> {
        if arguments.expanded[index].is_none() {
            arguments.expanded[index] = Some(self.expand_all(arguments.raw[index].clone())?);
        }
        Ok(arguments.expanded[index].as_deref().unwrap_or_default())
    }

    fn substitute(
        &mut self,
        definition: Macro<'a>,
        shape: &Definition,
        mut body: &[Lexeme],
        arguments: &mut Arguments<'a>,
    ) -> Result<Vec<Token<'a>>> {
        let text = |lexeme: &Lexeme| definition.lexed.text(lexeme);
        let variadic = shape.parameters.filter(|_| shape.is_variadic).map(|count| count - 1);
        let mut out: Vec<Token<'a>> = Vec::with_capacity(body.len());
        // Whether `##` precedes, and whether what is to its left has given any token.
        let (mut pastes, mut has_left) = (false, false);
        while let [lexeme, rest @ ..] = body {
            body = rest;
            let (start, index) = (out.len(), usize::from(lexeme.parameter));
            match text(lexeme) {
                word if is_paste(word) => {
                    pastes = true;
                    continue;
                }
                b"#" | b"%:" if shape.parameters.is_some() => {
                    let operand = body
                        .split_off_first()
                        .and_then(|operand| arguments.raw.get(usize::from(operand.parameter)));
                    let Some(operand) = operand else {
                        return self.doubt("a # that is not before a parameter");
                    };
                    out.push(self.stringify(operand));
                }
                b"__VA_OPT__" if variadic.is_some() => {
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
                    if !self.expanded_argument(arguments, variadic.unwrap_or(0))?.is_empty() {
                        out.extend(self.substitute(definition, shape, inner, arguments)?);
                    }
                }
                _ if lexeme.parameter == NOT_A_PARAMETER => out.push(Token::of(definition.lexed, lexeme)),
                // GNU's `, ## __VA_ARGS__` pastes nothing.
                _ if pastes
                    && has_left
                    && Some(index) == variadic
                    && out.last().is_some_and(|last| last.text == b",") =>
                {
                    out.truncate(start - usize::from(arguments.lacks_variadic));
                    out.extend(&arguments.raw[index]);
                    (pastes, has_left) = (false, !arguments.lacks_variadic);
                    continue;
                }
                _ if pastes || body.first().is_some_and(|next| is_paste(text(next))) => {
                    out.extend(&arguments.raw[index])
                }
                _ => out.extend(self.expanded_argument(arguments, index)?),
            }
            if out.len() > self.budget {
                return self.doubt("too many tokens");
            }
            let has_right = out.len() > start;
            if has_right
                && pastes
                && has_left
                && (out[start - 1].kind, out[start].kind) == (Kind::String, Kind::Name)
            {
                // The lexer too keeps a literal's suffix apart, so that its name counts as used.
                out[start] = Token { follows_space: false, is_painted: true, ..out[start] };
            } else if has_right && pastes && has_left {
                let right = out.remove(start);
                out[start - 1] = self.paste(out[start - 1], right)?;
            } else if has_right {
                out[start].follows_space = lexeme.follows_space;
            }
            (has_left, pastes) = (has_right || pastes && has_left, false);
        }
        Ok(out)
    }

    fn paste(&mut self, left: Token<'a>, right: Token<'a>) -> Result<Token<'a>> {
        let text = [left.text, right.text].concat();
        self.spend(text.len())?;
        match measure(&text) {
            (kind, length) if length == text.len() && kind != Kind::Comment => {
                Ok(Token { follows_space: left.follows_space, ..self.make(kind, &text) })
            }
            _ => self.doubt(format_args!("a paste that gives {}", text.as_bstr())),
        }
    }

    fn stringify(&mut self, tokens: &[Token]) -> Token<'a> {
        // Compilers have rules of their own for the spaces, so all the spacing that was read counts.
        self.trace.stringifies = true;
        let mut text = vec![b'"'];
        for (index, token) in tokens.iter().enumerate() {
            text.extend((index > 0 && token.follows_space).then_some(b' '));
            let is_quoted = matches!(token.kind, Kind::String | Kind::Character | Kind::RawString);
            text.extend(token.text.iter().flat_map(|&byte| {
                (is_quoted && b"\"\\".contains(&byte)).then_some(b'\\').into_iter().chain([byte])
            }));
        }
        text.push(b'"');
        self.budget = self.budget.saturating_sub(text.len());
        self.make(Kind::String, &text)
    }
}
