//! Preprocessing tokens of C and C++. It accepts any bytes, and judges nothing.

use std::borrow::Cow;

use bstr::ByteSlice;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Name,
    Number,
    Character,
    String,
    RawString,
    /// `<stdio.h>` or `"x.h"`, after `#include`.
    HeaderName,
    Punctuator,
    Comment,
    /// A stray byte, or a literal or comment that is not closed.
    Broken,
}

impl Kind {
    pub fn is_literal(self) -> bool {
        matches!(self, Self::Character | Self::String | Self::RawString)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    /// Into the spliced text.
    pub offset: usize,
    pub starts_line: bool,
    pub follows_space: bool,
}

impl Token<'_> {
    pub fn starts_directive(&self) -> bool {
        self.starts_line && matches!(self.text, b"#" | b"%:")
    }
}

/// A file's text without its byte-order mark and backslash-newline pairs.
pub struct Spliced<'a> {
    pub text: Cow<'a, [u8]>,
    /// Where in `text` a line was joined to the next.
    pub splices: Vec<usize>,
    /// Compilers accept blanks after the backslash, with a warning.
    pub has_loose_splice: bool,
}

pub fn splice(text: &[u8]) -> Spliced<'_> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let (mut joined, mut splices, mut copied, mut has_loose_splice) = (Vec::new(), Vec::new(), 0, false);
    for backslash in memchr::memchr_iter(b'\\', text) {
        let blanks = text[backslash + 1..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        let newline = match text[backslash + 1 + blanks..] {
            [b'\r', b'\n', ..] => 2,
            [b'\n' | b'\r', ..] => 1,
            _ => continue,
        };
        has_loose_splice |= blanks > 0;
        joined.extend_from_slice(&text[copied..backslash]);
        splices.push(joined.len());
        copied = backslash + 1 + blanks + newline;
    }
    if splices.is_empty() {
        return Spliced { text: Cow::Borrowed(text), splices, has_loose_splice };
    }
    joined.extend_from_slice(&text[copied..]);
    Spliced { text: Cow::Owned(joined), splices, has_loose_splice }
}

const IN_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([true; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

#[derive(Clone, Copy, PartialEq)]
enum Expecting {
    Anything,
    DirectiveName,
    HeaderName,
}

pub struct Lexer<'a> {
    text: &'a [u8],
    offset: usize,
    starts_line: bool,
    follows_space: bool,
    expecting: Expecting,
}

impl<'a> Lexer<'a> {
    /// `text` is spliced.
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, offset: 0, starts_line: true, follows_space: false, expecting: Expecting::Anything }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            match self.text.get(self.offset)? {
                b'\n' | b'\r' => (self.starts_line, self.expecting) = (true, Expecting::Anything),
                b' ' | b'\t' | 0x0b | 0x0c => {}
                _ => break,
            }
            self.follows_space = true;
            self.offset += 1;
        }
        let rest = &self.text[self.offset..];
        let header_name = (self.expecting == Expecting::HeaderName).then(|| header_name(rest)).flatten();
        let (kind, length) = header_name.unwrap_or_else(|| measure(rest));
        let Self { offset, starts_line, follows_space, .. } = *self;
        let token = Token { kind, text: &rest[..length], offset, starts_line, follows_space };
        self.offset += length;
        self.follows_space = kind == Kind::Comment;
        if kind != Kind::Comment {
            self.starts_line = false;
            self.expecting = match self.expecting {
                _ if token.starts_directive() => Expecting::DirectiveName,
                Expecting::DirectiveName if is_include(token.text) => Expecting::HeaderName,
                _ => Expecting::Anything,
            };
        }
        Some(token)
    }
}

pub fn is_include(directive: &[u8]) -> bool {
    matches!(directive, b"include" | b"include_next" | b"import" | b"embed")
}

fn line_length(text: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}

fn header_name(text: &[u8]) -> Option<(Kind, usize)> {
    let close = match text[0] {
        b'<' => b'>',
        b'"' => b'"',
        _ => return None,
    };
    text[1..line_length(text)].find_byte(close).map(|end| (Kind::HeaderName, end + 2))
}

/// The kind and length of the token at the start of `text`.
pub fn measure(text: &[u8]) -> (Kind, usize) {
    match text {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number(text)),
        [first, ..] if IN_NAME[*first as usize] => {
            let length = text.iter().position(|&byte| !IN_NAME[byte as usize]).unwrap_or(text.len());
            match (text.get(length), &text[..length]) {
                (Some(b'"'), b"R" | b"LR" | b"uR" | b"UR" | b"u8R") => raw_string(text, length),
                (Some(b'"' | b'\''), b"L" | b"u" | b"U" | b"u8") => quoted(text, length),
                _ => (Kind::Name, length),
            }
        }
        [b'"' | b'\'', ..] => quoted(text, 0),
        [b'/', b'/', ..] => (Kind::Comment, line_length(text)),
        [b'/', b'*', rest @ ..] => {
            let end = memchr::memchr_iter(b'/', rest).find(|&slash| slash > 0 && rest[slash - 1] == b'*');
            end.map_or((Kind::Broken, text.len()), |slash| (Kind::Comment, slash + 3))
        }
        [b'%', b':', b'%', b':', ..] => (Kind::Punctuator, 4),
        [b'.', b'.', b'.', ..] | [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => (Kind::Punctuator, 3),
        [b'<', b'=', b'>', ..] | [b'-', b'>', b'*', ..] => (Kind::Punctuator, 3),
        [b'<', b':', b':', next, ..] if !matches!(next, b':' | b'>') => (Kind::Punctuator, 1),
        [b'+' | b'-' | b'*' | b'/' | b'%' | b'^' | b'&' | b'|' | b'<' | b'>' | b'=' | b'!', b'=', ..]
        | [b'-' | b':' | b'%', b'>', ..]
        | [b'<', b':' | b'%', ..]
        | [b'%', b':', ..]
        | [b'.', b'*', ..] => (Kind::Punctuator, 2),
        [first @ (b'+' | b'-' | b'&' | b'|' | b'<' | b'>' | b':' | b'#'), second, ..] if first == second => {
            (Kind::Punctuator, 2)
        }
        [b'\\' | b'@' | b'`' | 0..=0x1f | 0x7f, ..] => (Kind::Broken, 1),
        _ => (Kind::Punctuator, 1),
    }
}

fn number(text: &[u8]) -> usize {
    let mut length = 1;
    loop {
        length += match text[length..] {
            [b'e' | b'E' | b'p' | b'P', b'+' | b'-', ..] => 2,
            [b'\'', next, ..] if next.is_ascii_alphanumeric() => 2,
            [byte, ..] if IN_NAME[byte as usize] || byte == b'.' => 1,
            _ => return length,
        };
    }
}

fn quoted(text: &[u8], prefix: usize) -> (Kind, usize) {
    let (quote, mut length) = (text[prefix], prefix + 1);
    loop {
        length += match text[length..] {
            [] | [b'\n' | b'\r', ..] => return (Kind::Broken, length),
            [b'\\', next, ..] if next != b'\n' && next != b'\r' => 2,
            [byte, ..] if byte == quote => {
                return (if quote == b'"' { Kind::String } else { Kind::Character }, length + 1);
            }
            _ => 1,
        };
    }
}

fn raw_string(text: &[u8], prefix: usize) -> (Kind, usize) {
    const LONGEST_DELIMITER: usize = 16;
    let body = &text[prefix + 1..];
    let Some(open) = body.iter().take(LONGEST_DELIMITER + 1).position(|&byte| byte == b'(') else {
        return (Kind::Broken, prefix);
    };
    let close = [b")", &body[..open], b"\""].concat();
    let end = body[open..].find(&close);
    end.map_or((Kind::Broken, text.len()), |end| (Kind::RawString, prefix + 1 + open + end + close.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spellings(text: &str) -> Vec<String> {
        Lexer::new(&splice(text.as_bytes()).text).map(|token| token.text.as_bstr().to_string()).collect()
    }

    #[test]
    fn comment_marks_inside_other_tokens_are_text() {
        assert_eq!(spellings("#include <a//b.h> // c"), ["#", "include", "<a//b.h>", "// c"]);
        assert_eq!(spellings("R\"x(\n// )\" )x\" '\"' \"/*\""), ["R\"x(\n// )\" )x\"", "'\"'", "\"/*\""]);
        assert_eq!(spellings("/*/ */1'000e+3-->x"), ["/*/ */", "1'000e+3", "--", ">", "x"]);
    }

    #[test]
    fn a_splice_can_fall_anywhere() {
        assert_eq!(spellings("\u{feff}in\\\r\nt // a \\\nb\nc"), ["int", "// a b", "c"]);
    }
}
