//! A file as tokens and directives, lexed once for all the units that read it.

use std::ops::Range;

use bstr::ByteSlice;

use crate::cc::lexer::{Kind, Lexer, Spliced, Token, splice};

pub fn name_hash(text: &[u8]) -> u64 {
    rapidhash::v3::rapidhash_v3(text)
}

/// Adds a value to a running hash. These hashes compare two versions of one unit, so 64 bits are plenty.
#[inline]
pub fn mix(state: u64, value: u64) -> u64 {
    let spread = (state.rotate_left(23) ^ 0x2d35_8dcc_aa6c_78a5)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .wrapping_add(value);
    let folded = (spread ^ (spread >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    folded ^ (folded >> 29)
}

pub(super) const NOT_A_PARAMETER: u16 = u16::MAX;
const FALLS_THROUGH: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub struct Lexeme {
    pub hash: u64,
    start: u32,
    end: u32,
    pub line: u32,
    pub column: u32,
    /// What warnings about indentation can see, and a fall-through comment before it.
    pub layout: u32,
    pub kind: Kind,
    pub follows_space: bool,
    /// It is a built-in macro, or has no place in what a compiler is given.
    pub is_special: bool,
    /// In a macro's body, the index of the parameter that it names.
    pub parameter: u16,
}

impl Lexeme {
    /// GCC reads such a comment, and only in code that is used, so it counts as a token.
    pub fn fall_through(&self) -> u64 {
        if self.layout & FALLS_THROUGH == 0 { 0 } else { u64::from(self.layout) }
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
    pub hash: u64,
    /// For a branch, the segment at which the next branch or the `#endif` is.
    pub jump: usize,
    /// For a `#define` that is well formed.
    pub definition: Option<Definition>,
}

pub struct Definition {
    pub body: Range<usize>,
    /// None for an object-like macro.
    pub parameters: Option<usize>,
    pub is_variadic: bool,
    /// How the statements in its body are indented.
    pub layout: u64,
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
    /// Of the tokens, and of whatever else a compiler could warn of in any unit.
    pub spelling: u64,
    /// The same, and where each token is.
    pub placement: u64,
    /// Why no edit to this file is judged.
    pub flaw: Option<&'static str>,
    pub has_raw_string: bool,
    pub has_digit_separator: bool,
}

/// Turns offsets into the spliced text into the lines and columns of the file.
struct Cursor<'a> {
    spliced: &'a Spliced<'a>,
    offset: usize,
    splices: usize,
    line: u32,
    column: u32,
    visual_column: u32,
}

impl Cursor<'_> {
    fn advance(&mut self, to: usize) {
        loop {
            let splice = self.spliced.splices.get(self.splices).copied().filter(|&splice| splice <= to);
            let mut passed = &self.spliced.text[self.offset..splice.unwrap_or(to)];
            self.offset += passed.len();
            if let Some(last) = passed.iter().rposition(|&byte| byte == b'\n') {
                self.line += passed.iter().filter(|&&byte| byte == b'\n').count() as u32;
                (self.column, self.visual_column, passed) = (0, 0, &passed[last + 1..]);
            }
            self.column += passed.len() as u32;
            self.visual_column = passed.iter().fold(self.visual_column, |column, &byte| match byte {
                b'\t' => column / 8 * 8 + 8,
                // How wide a character is depends on the compiler, so each byte of it counts differently.
                byte => column.wrapping_add(if byte < 128 { 1 } else { u32::from(byte) * 8 }) % (1 << 24),
            });
            if splice.is_none() {
                return;
            }
            (self.splices, self.line, self.column, self.visual_column) =
                (self.splices + 1, self.line + 1, 0, 0);
        }
    }
}

pub(super) fn is_stray(kind: Kind, text: &[u8]) -> bool {
    kind == Kind::Broken || matches!(text, b"<%" | b"%>" | b"<:" | b":>" | b"#")
}

fn has_trigraph(text: &[u8]) -> bool {
    memchr::memchr_iter(b'?', text)
        .any(|mark| matches!(text[mark..], [_, b'?', last, ..] if b"=/'()!<>-".contains(&last)))
}

/// Whether some compiler could warn of the comment.
fn is_odd(comment: &[u8]) -> bool {
    let is_bidirectional = |letter| matches!(letter, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    comment.starts_with(b"/*") && comment[2..].contains_str("/*")
        || comment.contains(&0)
        || !comment.is_ascii() && comment.to_str().map_or(true, |text| text.contains(is_bidirectional))
}

fn speaks_of_falling_through(comment: &[u8]) -> bool {
    let begins = |text: &[u8], word: &[u8]| {
        text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    memchr::memchr2_iter(b'f', b'F', comment)
        .filter(|&start| begins(&comment[start..], b"fall"))
        .any(|start| begins(comment[start + 4..].trim_start_with(|letter| "sS \t-".contains(letter)), b"thr"))
}

impl Lexed {
    pub fn new(text: &[u8]) -> Self {
        let (spliced, mut lexed) = (splice(text), Self::default());
        if text.len() > u32::MAX as usize / 2 {
            return Self { flaw: Some("too many bytes"), ..lexed };
        }
        let mut cursor =
            Cursor { spliced: &spliced, offset: 0, splices: 0, line: 1, column: 0, visual_column: 0 };
        let (mut starts, mut comment_column, mut fall_through) = (Vec::new(), u32::MAX, None);
        let mut oddities = [spliced.has_loose_splice, spliced.text.ends_with(b"\n"), text.contains(&0x0c)]
            .into_iter()
            .map(u64::from)
            .fold(0, mix);
        let mut in_directive = false;
        for token in Lexer::new(&spliced.text) {
            cursor.advance(token.offset);
            let is_spliced = spliced
                .splices
                .get(cursor.splices)
                .is_some_and(|&splice| splice <= token.offset + token.text.len());
            lexed.inspect(&token, is_spliced);
            if token.kind == Kind::Comment {
                if is_odd(token.text) || is_spliced && (!in_directive || token.text.starts_with(b"//")) {
                    oddities = mix(oddities, name_hash(token.text));
                }
                comment_column =
                    comment_column.min(if token.starts_line { cursor.visual_column } else { u32::MAX });
                if speaks_of_falling_through(token.text) {
                    fall_through = Some(mix(fall_through.unwrap_or(0), name_hash(token.text)));
                }
                continue;
            }
            if token.starts_line && (in_directive || token.starts_directive() || starts.is_empty()) {
                in_directive = token.starts_directive();
                starts.push((lexed.lexemes.len(), in_directive));
            }
            let is_unindented = std::mem::replace(&mut comment_column, u32::MAX) < cursor.visual_column;
            let bits = [token.starts_line, token.follows_space, is_unindented];
            let layout =
                bits.into_iter().fold(cursor.visual_column, |layout, bit| layout << 1 | u32::from(bit));
            let lexeme = Lexeme {
                hash: name_hash(token.text),
                start: token.offset as u32,
                end: (token.offset + token.text.len()) as u32,
                line: cursor.line,
                column: cursor.column,
                layout: fall_through
                    .take()
                    .map_or(layout, |comment| mix(comment, layout.into()) as u32 | FALLS_THROUGH),
                kind: token.kind,
                follows_space: token.follows_space,
                is_special: is_stray(token.kind, token.text) || super::expand::is_built_in(token.text),
                parameter: NOT_A_PARAMETER,
            };
            lexed.spelling = mix(
                lexed.spelling,
                lexeme.hash ^ u64::from(in_directive && token.follows_space && !token.starts_line),
            );
            lexed.placement = [lexeme.line, lexeme.column, lexeme.layout]
                .into_iter()
                .map(u64::from)
                .fold(lexed.placement, mix);
            lexed.lexemes.push(lexeme);
        }
        if memchr::memchr_iter(b'\r', text).any(|place| text.get(place + 1) != Some(&b'\n')) {
            lexed.flaw = Some("a lone carriage return");
        }
        lexed.spelling =
            starts.iter().fold(mix(lexed.spelling, oddities), |hash, &(start, _)| mix(hash, start as u64));
        lexed.placement = mix(lexed.placement, lexed.spelling);
        lexed.text = spliced.text.into_owned();
        lexed.divide(&starts);
        lexed.lexemes.shrink_to_fit();
        lexed
    }

    fn inspect(&mut self, token: &Token, is_spliced: bool) {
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
            Kind::Punctuator
                if token.text == b"?"
                    && self.lexemes.last().is_some_and(|last| last.hash == name_hash(b"?")) =>
            {
                Some("a trigraph")
            }
            _ => None,
        });
    }

    fn divide(&mut self, starts: &[(usize, bool)]) {
        let mut open: Vec<usize> = Vec::new();
        for (index, &(start, is_directive)) in starts.iter().enumerate() {
            let end = starts.get(index + 1).map_or(self.lexemes.len(), |&(next, _)| next);
            if !is_directive {
                self.segments.push(Segment::Text(start..end));
                continue;
            }
            let line = self.line(start + 1..end);
            if matches!(line.directive, Directive::Else | Directive::Endif) {
                match open.pop().map(|branch| &mut self.segments[branch]) {
                    Some(Segment::Line(branch)) => branch.jump = index,
                    _ => self.flaw = Some("an #else or #endif with no #if"),
                }
            }
            open.extend(matches!(line.directive, Directive::If | Directive::Else).then_some(index));
            self.segments.push(Segment::Line(line));
        }
        if !open.is_empty() {
            self.flaw = Some("an #if with no #endif");
        }
    }

    fn line(&mut self, lexemes: Range<usize>) -> Line {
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
        let hash = words.iter().enumerate().fold(0, |hash, (index, word)| {
            mix(hash, word.hash ^ word.fall_through() ^ u64::from(index > 1 && word.follows_space))
        });
        let definition = (directive == Directive::Define)
            .then(|| self.definition(lexemes.start + 1..lexemes.end))
            .flatten();
        Line { directive, lexemes, hash, jump: 0, definition }
    }

    fn definition(&mut self, range: Range<usize>) -> Option<Definition> {
        let words = &self.lexemes[range.clone()];
        words.first().filter(|name| name.kind == Kind::Name)?;
        let has_statement = words.iter().any(|word| self.text(word) == b";");
        let layout = words.iter().filter(|_| has_statement).fold(0, |hash, word| {
            mix(hash, u64::from(word.line - words[0].line) << 32 | u64::from(word.layout))
        });
        if !words.get(1).is_some_and(|open| self.text(open) == b"(" && !open.follows_space) {
            return Some(Definition {
                body: range.start + 1..range.end,
                parameters: None,
                is_variadic: false,
                layout,
            });
        }
        let close = words.iter().position(|word| self.text(word) == b")")?;
        let (mut parameters, mut is_variadic) = (Vec::new(), false);
        for parameter in words[2..close].split(|word| self.text(word) == b",").filter(|_| close > 2) {
            let (name, dots) = match parameter {
                _ if is_variadic || parameters.len() > 255 => return None,
                [name] if name.kind == Kind::Name => (name.hash, false),
                [dots] if self.text(dots) == b"..." => (name_hash(b"__VA_ARGS__"), true),
                [name, dots] if name.kind == Kind::Name && self.text(dots) == b"..." => (name.hash, true),
                _ => return None,
            };
            parameters.push(name);
            is_variadic = dots;
        }
        let body = range.start + close + 1..range.end;
        for word in &mut self.lexemes[body.clone()] {
            word.parameter = parameters
                .iter()
                .position(|&name| name == word.hash)
                .map_or(NOT_A_PARAMETER, |index| index as u16);
        }
        Some(Definition { body, parameters: Some(parameters.len()), is_variadic, layout })
    }

    #[inline]
    pub fn text(&self, lexeme: &Lexeme) -> &[u8] {
        &self.text[lexeme.start as usize..lexeme.end as usize]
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
        let words = self.lexemes[line.lexemes.clone()]
            .iter()
            .map(|word| [if word.follows_space { &b" "[..] } else { b"" }, self.text(word)].concat());
        [b"#", &bstr::concat(words)[..], b"\n"].concat()
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(&self.lexemes[..]) + size_of_val(&self.segments[..])
    }
}
