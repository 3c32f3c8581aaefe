//! A file as tokens and directives, lexed once for all the units that read it.

use std::ops::Range;

use bitflags::bitflags;
use bstr::ByteSlice;

use super::comments::{Comments, is_odd, speaks_of_falling_through};
use super::cursor::Cursor;
use super::lexer::{Kind, Lexer, Token, splice};
use crate::hash::{self, Hash, Hasher};

/// A file past either limit is not analysed, so that memory stays bounded.
pub const MOST_BYTES: usize = 4 << 20;
const MOST_TOKENS: usize = 500_000;
const TOO_LARGE: &str = "more than 4 MiB or 500,000 tokens";

pub const NOT_A_PARAMETER: u8 = u8::MAX;

bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Marks: u8 {
        const FOLLOWS_SPACE = 1;
        const STARTS_LINE = 2;
        /// The token before it is on an earlier line of the file, if only by a comment or a splice.
        const ON_NEW_LINE = 4;
        /// It is a name that touches the literal before it, and so is that literal's suffix in C++.
        const SUFFIX = 8;
        /// The preprocessor must look at it even if it names no macro.
        const SPECIAL = 16;
        /// A comment before it can matter to a compiler.
        const REMARKED = 32;
    }
}

#[derive(Clone, Copy)]
pub struct Lexeme {
    pub hash: u64,
    start: u32,
    end: u32,
    pub line: u32,
    pub column: u32,
    /// With tabs expanded.
    visual_column: u16,
    /// The least of the lines since the token before it, its own among them.
    indentation: u16,
    pub kind: Kind,
    pub marks: Marks,
    /// In a macro's body, the index of the parameter that it names.
    pub parameter: u8,
}

impl Lexeme {
    /// Adds all that warnings about indentation and spacing can see of it.
    #[inline]
    pub fn add_layout(&self, hasher: &mut Hasher) {
        hasher
            .number(u32::from(self.visual_column) << 16 | u32::from(self.indentation))
            .number(self.marks.bits());
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Directive {
    /// `#if`, `#ifdef` and `#ifndef`
    If,
    /// `#else`, and `#elif` in all its forms
    Else,
    Endif,
    Define,
    Undef,
    Include,
    Pragma,
    Other,
}

pub struct Line {
    pub directive: Directive,
    /// From the directive's name on.
    pub lexemes: Range<usize>,
    /// Of its tokens and the spaces between them.
    pub hash: Hash,
    /// For a branch, the segment at which the next branch or the `#endif` is.
    pub jump: usize,
    /// For a `#define` that is well formed.
    pub definition: Option<Box<Definition>>,
}

pub struct Definition {
    pub body: Range<usize>,
    /// None for an object-like macro.
    pub parameters: Option<usize>,
    pub is_variadic: bool,
    /// How the statements in its body are indented.
    pub layout: Hash,
}

pub enum Segment {
    Text(Range<usize>),
    Line(Line),
}

#[derive(Default)]
pub struct Lexed {
    text: Vec<u8>,
    pub lexemes: Vec<Lexeme>,
    pub segments: Vec<Segment>,
    /// For each lexeme that is [`Marks::REMARKED`], by its start, a hash of those comments.
    remarks: Vec<(u32, Hash)>,
    /// Of the tokens, and of whatever else a compiler could warn of in any unit.
    pub spelling: Hash,
    /// The same, and where each token is.
    pub placement: Hash,
    /// Why no edit to this file is analysed.
    pub flaw: Option<&'static str>,
    /// Clang counts it in the columns of the first line.
    pub has_byte_order_mark: bool,
    pub has_raw_string: bool,
    pub has_digit_separator: bool,
}

/// Such a token has no place in what a compiler is given, or is a digraph, which the parser does not know.
pub fn is_stray(kind: Kind, text: &[u8]) -> bool {
    kind == Kind::Broken || matches!(text, b"<%" | b"%>" | b"<:" | b":>" | b"#" | b"##" | b"%:" | b"%:%:")
}

pub fn is_built_in_macro(name: &[u8]) -> bool {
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

/// Whether the name may be an operator that only the compiler can answer.
pub fn may_be_question(name: &[u8]) -> bool {
    name.starts_with(b"__")
        && ["has_", "is_identifier", "is_target_", "building_module"]
            .iter()
            .any(|start| name[2..].starts_with(start.as_bytes()))
}

pub fn is_paste(text: &[u8]) -> bool {
    text == b"##" || text == b"%:%:"
}

fn has_trigraph(text: &[u8]) -> bool {
    memchr::memchr_iter(b'?', text)
        .any(|mark| matches!(text[mark..], [_, b'?', last, ..] if b"=/'()!<>-".contains(&last)))
}

impl Lexed {
    /// Stands for a file that is not read at all.
    pub fn too_large() -> Self {
        Self { flaw: Some(TOO_LARGE), ..Self::default() }
    }

    pub fn new(text: &[u8]) -> Self {
        if text.len() > MOST_BYTES {
            return Self::too_large();
        }
        let spliced = splice(text);
        let mut lexed =
            Self { has_byte_order_mark: text.starts_with("\u{feff}".as_bytes()), ..Self::default() };
        let mut cursor = Cursor::new(&spliced);
        let (mut spelling, mut placement) = (Hasher::default(), Hasher::default());
        let ends_in_splice = spliced.splices.last().is_some_and(|&last| last + 1 >= spliced.text.len());
        for oddity in
            [spliced.has_loose_splice, ends_in_splice, spliced.text.ends_with(b"\n"), text.contains(&0x0c)]
        {
            spelling.number(oddity);
        }
        let (mut starts, mut comments, mut in_directive) = (Vec::new(), Comments::default(), false);
        for token in Lexer::new(&spliced.text) {
            cursor.advance(token.offset);
            let end = token.offset + token.text.len();
            let is_spliced = spliced.splices.get(cursor.splices).is_some_and(|&splice| splice <= end);
            lexed.inspect(&token, &spliced.text[end..], is_spliced);
            if token.kind == Kind::Comment {
                // In a macro's body, only a splice that cuts a comment's end in two draws a warning.
                let is_cut = !in_directive
                    || token.text.starts_with(b"//")
                    || spliced.splices.binary_search(&(end - 1)).is_ok();
                if is_odd(token.text) || is_spliced && is_cut {
                    spelling.bytes(token.text);
                }
                if speaks_of_falling_through(token.text) {
                    comments.falling_through.push((token.text, in_directive && !token.starts_line));
                }
                if !token.text.is_ascii() {
                    cursor.advance(end);
                    comments.not_ascii.push((token.text, cursor.line));
                }
                continue;
            }
            if lexed.lexemes.len() == MOST_TOKENS {
                return Self::too_large();
            }
            if token.starts_line && (in_directive || token.starts_directive() || starts.is_empty()) {
                in_directive = token.starts_directive();
                starts.push((lexed.lexemes.len(), in_directive));
                spelling.number(u32::MAX);
            }
            let mut lexeme = lexed.lexeme(&token, &mut cursor);
            let text_start = cursor
                .line_indentation
                .filter(|&start| lexeme.marks.contains(Marks::ON_NEW_LINE) && start < cursor.visual_column);
            if let Some(remark) = comments.remark(cursor.line, text_start) {
                lexeme.marks |= Marks::REMARKED;
                lexed.remarks.push((lexeme.start, remark));
                spelling.hash(remark);
            }
            let is_spaced = in_directive && token.follows_space && !token.starts_line;
            spelling.bytes(token.text).number(u8::from(is_spaced) | (lexeme.marks & Marks::SUFFIX).bits());
            lexeme.add_layout(placement.number(lexeme.line).number(lexeme.column));
            lexed.lexemes.push(lexeme);
        }
        if memchr::memchr_iter(b'\r', text).any(|place| text.get(place + 1) != Some(&b'\n')) {
            lexed.flaw = Some("a lone carriage return");
        }
        lexed.spelling = spelling.finish();
        lexed.placement = placement.hash(lexed.spelling).number(lexed.has_byte_order_mark).finish();
        lexed.text = spliced.text.into_owned();
        lexed.divide(&starts);
        if lexed.segments.iter().any(|segment| lexed.is_long_line_directive(segment, &spliced.splices)) {
            lexed.flaw = Some("a #line that goes on past its line");
        }
        lexed.lexemes.shrink_to_fit();
        lexed
    }

    fn lexeme(&self, token: &Token, cursor: &mut Cursor) -> Lexeme {
        let previous = self.lexemes.last();
        let follows_literal = previous.is_some_and(|previous| previous.kind.is_literal());
        let is_name = token.kind == Kind::Name;
        let mut marks = Marks::empty();
        marks.set(Marks::FOLLOWS_SPACE, token.follows_space);
        marks.set(Marks::STARTS_LINE, token.starts_line);
        marks.set(Marks::ON_NEW_LINE, previous.is_none_or(|previous| previous.line < cursor.line));
        marks.set(Marks::SUFFIX, is_name && follows_literal && !token.follows_space);
        marks.set(
            Marks::SPECIAL,
            is_stray(token.kind, token.text)
                || is_name && (is_built_in_macro(token.text) || may_be_question(token.text)),
        );
        cursor.meet_text();
        let narrow = |column: u32| u16::try_from(column).unwrap_or(u16::MAX);
        Lexeme {
            hash: if is_name { hash::of_name(token.text) } else { 0 },
            start: token.offset as u32,
            end: (token.offset + token.text.len()) as u32,
            line: cursor.line,
            column: cursor.column,
            visual_column: narrow(cursor.visual_column),
            indentation: narrow(std::mem::replace(&mut cursor.least_indentation, u32::MAX)),
            kind: token.kind,
            marks,
            parameter: NOT_A_PARAMETER,
        }
    }

    fn inspect(&mut self, token: &Token, rest: &[u8], is_spliced: bool) {
        self.has_raw_string |= token.kind == Kind::RawString;
        self.has_digit_separator |= token.kind == Kind::Number && token.text.contains(&b'\'');
        self.flaw = self.flaw.or(match token.kind {
            Kind::RawString if is_spliced => Some("a backslash at the end of a line in a raw string"),
            Kind::Comment if token.text.contains_str("??/") => Some("a trigraph"),
            Kind::String | Kind::Character | Kind::HeaderName if has_trigraph(token.text) => {
                Some("a trigraph")
            }
            Kind::Broken if token.text.starts_with(b"/*") || token.text.contains_str("R\"") => {
                Some("a comment or string that is not closed")
            }
            Kind::Punctuator if token.text == b"?" && rest.starts_with(b"?") => Some("a trigraph"),
            _ => None,
        });
    }

    /// Lines are counted from where a `#line` ends, which its tokens do not show.
    fn is_long_line_directive(&self, segment: &Segment, splices: &[usize]) -> bool {
        let Segment::Line(Line { directive: Directive::Other, lexemes, .. }) = segment else { return false };
        let [name, .., last] = &self.lexemes[lexemes.clone()] else { return false };
        let rest = self.text[last.end as usize..].lines().next().unwrap_or_default();
        let next_splice = splices.get(splices.partition_point(|&splice| splice <= last.start as usize));
        (self.text(name) == b"line" || name.kind == Kind::Number)
            && (rest.contains_str("/*")
                || next_splice.is_some_and(|&splice| splice <= last.end as usize + rest.len()))
    }

    fn divide(&mut self, starts: &[(usize, bool)]) {
        let (mut open, mut hasher): (Vec<usize>, _) = Default::default();
        self.segments.reserve_exact(starts.len());
        for (index, &(start, is_directive)) in starts.iter().enumerate() {
            let end = starts.get(index + 1).map_or(self.lexemes.len(), |&(next, _)| next);
            if !is_directive {
                self.segments.push(Segment::Text(start..end));
                continue;
            }
            let line = self.line(start + 1..end, &mut hasher);
            if matches!(line.directive, Directive::Else | Directive::Endif) {
                let is_past_else = |branch: usize| match &self.segments[branch] {
                    Segment::Line(branch) => self.words(branch).next() == Some(b"else"),
                    Segment::Text(_) => false,
                };
                if line.directive == Directive::Else
                    && open.last().is_some_and(|&branch| is_past_else(branch))
                {
                    self.flaw = Some("a branch after #else");
                }
                match open.pop().map(|branch| &mut self.segments[branch]) {
                    Some(Segment::Line(branch)) => branch.jump = index,
                    _ => self.flaw = Some("an #else or #endif with no #if"),
                }
            }
            if matches!(line.directive, Directive::If | Directive::Else) {
                open.push(index);
            }
            self.segments.push(Segment::Line(line));
        }
        if !open.is_empty() {
            self.flaw = Some("an #if with no #endif");
        }
    }

    fn line(&mut self, lexemes: Range<usize>, hasher: &mut Hasher) -> Line {
        let words = &self.lexemes[lexemes.clone()];
        let directive = match words.first().map(|name| self.text(name)).unwrap_or_default() {
            b"if" | b"ifdef" | b"ifndef" => Directive::If,
            b"else" | b"elif" | b"elifdef" | b"elifndef" => Directive::Else,
            b"endif" => Directive::Endif,
            b"define" => Directive::Define,
            b"undef" => Directive::Undef,
            b"include" | b"include_next" => Directive::Include,
            b"pragma" => Directive::Pragma,
            _ => Directive::Other,
        };
        for (index, word) in words.iter().enumerate() {
            hasher.bytes(self.text(word)).number(index > 1 && word.marks.contains(Marks::FOLLOWS_SPACE));
            if let Some(remark) = self.remark(word) {
                hasher.hash(remark);
            }
        }
        let hash = hasher.finish();
        let definition = match directive {
            Directive::Define => self.definition(lexemes.start + 1..lexemes.end, hasher).map(Box::new),
            _ => None,
        };
        Line { directive, lexemes, hash, jump: 0, definition }
    }

    /// None if a compiler would refuse it.
    fn definition(&mut self, range: Range<usize>, hasher: &mut Hasher) -> Option<Definition> {
        let words = &self.lexemes[range.clone()];
        let name = words.first()?;
        if name.kind != Kind::Name || self.text(name) == b"defined" {
            return None;
        }
        let (mut parameters, mut is_variadic, mut body) = (Vec::<&[u8]>::new(), false, 1);
        let is_function = words
            .get(1)
            .is_some_and(|open| self.text(open) == b"(" && !open.marks.contains(Marks::FOLLOWS_SPACE));
        if is_function {
            body = words.iter().position(|word| self.text(word) == b")")? + 1;
            for parameter in words[2..body - 1].split(|word| self.text(word) == b",").filter(|_| body > 3) {
                let (name, has_dots) = match parameter {
                    [name] if name.kind == Kind::Name => (self.text(name), false),
                    [dots] if self.text(dots) == b"..." => (&b"__VA_ARGS__"[..], true),
                    [name, dots] if name.kind == Kind::Name && self.text(dots) == b"..." => {
                        (self.text(name), true)
                    }
                    _ => return None,
                };
                if is_variadic
                    || parameters.len() == usize::from(NOT_A_PARAMETER)
                    || parameters.contains(&name)
                {
                    return None;
                }
                parameters.push(name);
                is_variadic = has_dots;
            }
        }
        let body = range.start + body..range.end;
        let index = |word: &Lexeme| parameters.iter().position(|&name| name == self.text(word));
        let words = &self.lexemes[body.clone()];
        let is_misplaced = |(place, word): (usize, &Lexeme)| match self.text(word) {
            b"#" | b"%:" if is_function => !words
                .get(place + 1)
                .is_some_and(|next| index(next).is_some() || self.text(next) == b"__VA_OPT__"),
            text => is_paste(text) && (place == 0 || place + 1 == words.len()),
        };
        if words.iter().enumerate().any(is_misplaced) {
            return None;
        }
        if words.iter().any(|word| matches!(self.text(word), b";" | b"if" | b"else" | b"for" | b"while")) {
            words.iter().for_each(|word| word.add_layout(hasher));
        }
        let (count, layout) = (parameters.len(), hasher.finish());
        if count > 0 {
            let indices: Vec<Option<usize>> = words.iter().map(index).collect();
            for (word, index) in self.lexemes[body.clone()].iter_mut().zip(indices) {
                word.parameter = index.map_or(NOT_A_PARAMETER, |index| index as u8);
            }
        }
        Some(Definition { body, parameters: is_function.then_some(count), is_variadic, layout })
    }

    #[inline]
    pub fn text(&self, lexeme: &Lexeme) -> &[u8] {
        &self.text[lexeme.start as usize..lexeme.end as usize]
    }

    /// What is written between two tokens, comments included.
    pub fn text_between(&self, first: &Lexeme, second: &Lexeme) -> &[u8] {
        &self.text[first.end as usize..second.start as usize]
    }

    /// Of the comments before the token that count as a part of it.
    #[inline]
    pub fn remark(&self, lexeme: &Lexeme) -> Option<Hash> {
        let index = || self.remarks.partition_point(|&(start, _)| start < lexeme.start);
        lexeme.marks.contains(Marks::REMARKED).then(|| self.remarks[index()].1)
    }

    /// The words of a directive, from its name on.
    pub fn words<'a>(&'a self, line: &Line) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.lexemes[line.lexemes.clone()].iter().map(|lexeme| self.text(lexeme))
    }

    /// The macro that guards all of the file, and the line that tests it.
    pub fn guard(&self) -> Option<(&[u8], u32)> {
        let [Segment::Line(test), Segment::Line(definition), ..] = &self.segments[..] else { return None };
        let words: Vec<&[u8]> = self.words(test).filter(|word| !matches!(*word, b"(" | b")")).collect();
        let ([b"ifndef", name] | [b"if", b"!", b"defined", name]) = words[..] else { return None };
        let is_pair =
            definition.directive == Directive::Define && self.words(definition).nth(1) == Some(name);
        (is_pair && test.jump + 1 == self.segments.len())
            .then(|| (name, self.lexemes[test.lexemes.start].line))
    }

    /// A directive as one line of text.
    pub fn spell(&self, line: &Line) -> Vec<u8> {
        let mut text = vec![b'#'];
        for word in &self.lexemes[line.lexemes.clone()] {
            if word.marks.contains(Marks::FOLLOWS_SPACE) {
                text.push(b' ');
            }
            text.extend_from_slice(self.text(word));
        }
        text.push(b'\n');
        text
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(&self.lexemes[..]) + size_of_val(&self.segments[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same_places(one: &str, other: &str) -> bool {
        Lexed::new(one.as_bytes()).placement == Lexed::new(other.as_bytes()).placement
    }

    #[test]
    fn a_comment_counts_only_where_a_compiler_can_see_it() {
        assert!(same_places("/* one */\nint a; // one\n", "/* other */\nint a; // other\n"));
        assert!(!same_places("a; // then\ncase 1:\n", "a; // fall through\ncase 1:\n"));
        assert!(!same_places("/* a */\n", "/* a/*b */\n"));
        assert!(!same_places("  a;\n  /* one\ntwo */\n  b;\n", "  a;\n  /* one\n  two */\n  b;\n"));
        assert!(!same_places("/* ab */ a;\n", "/* \u{e9} */ a;\n"));
        assert!(!same_places("a;\n", "\u{feff}a;\n"));
    }

    #[test]
    fn a_definition_that_a_compiler_refuses_is_none() {
        for (text, is_valid) in [
            ("#define A(x, y) #x x ## y", true),
            ("#define A # x", true),
            ("#define A(x, x)", false),
            ("#define A(x) # y", false),
            ("#define A ## x", false),
            ("#define A(..., x)", false),
            ("#define defined", false),
        ] {
            let lexed = Lexed::new(text.as_bytes());
            assert!(
                matches!(&lexed.segments[0], Segment::Line(line) if line.definition.is_some() == is_valid),
                "{text}"
            );
        }
    }
}
