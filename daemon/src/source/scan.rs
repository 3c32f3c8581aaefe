//! What a source file or header could make the compiler read, whichever of its branches are taken.

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::lexer::{Kind, Lexer, Token, is_include, splice};
use super::words::sees_unused_text;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    Include,
    /// An include that can be its file's first, for which GCC looks for a precompiled header.
    Leading,
    /// The operand of `__has_include`, or of a macro that may stand for it.
    Test,
    /// The value of a macro, which matters if something tests a name that a macro gives.
    Value,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Include<'a> {
    pub name: &'a [u8],
    pub angled: bool,
    /// The search starts after the folder in which this file was found, or has folders of its own as `#embed` does.
    pub next: bool,
    pub role: Role,
}

#[derive(Clone, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Scan {
    /// For each, a byte of flags, the name and a NUL: a large project has millions.
    includes: BString,
    pub traits: Traits,
}

impl Scan {
    pub fn includes(&self) -> impl Iterator<Item = Include<'_>> {
        self.includes.split(|&byte| byte == 0).filter_map(|entry| {
            let (flags, name) = entry.split_first()?;
            let role = [Role::Include, Role::Leading, Role::Test, Role::Value][usize::from(flags & 3)];
            Some(Include { name, angled: flags & 4 != 0, next: flags & 8 != 0, role })
        })
    }

    pub fn size(&self) -> usize {
        self.includes.len()
    }

    fn push(&mut self, Include { name, angled, next, role }: Include) {
        self.includes.push(16 | u8::from(next) << 3 | u8::from(angled) << 2 | role as u8);
        self.includes.extend(name.iter().chain(&[0]));
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Traits(u16);

impl Traits {
    /// `#include MACRO`
    pub const COMPUTED_INCLUDE: Self = Self(1);
    /// `__has_include(MACRO)`
    pub const COMPUTED_TEST: Self = Self(2);
    /// `__has_include` of a name that is put together, so that no list of files can stand for it.
    pub const UNKNOWABLE: Self = Self(4);
    pub const PRAGMA_ONCE: Self = Self(8);
    /// `__DATE__` or `__TIME__`
    pub const READS_CLOCK: Self = Self(16);
    /// `__TIMESTAMP__`
    pub const READS_STAMP: Self = Self(32);
    /// The assembler's `.incbin` or `.include`
    pub const ASSEMBLER_READS: Self = Self(64);
    /// An include leads to a precompiled header.
    pub const PRECOMPILED: Self = Self(128);
    /// `#embed`, whose files are not source text.
    pub const EMBEDS: Self = Self(256);
    /// A pragma may turn on a warning that reads comments or blank space.
    pub const WARNS_OF_COMMENTS: Self = Self(512);

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl std::ops::BitOrAssign for Traits {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

pub fn scan(text: &[u8]) -> Scan {
    let spliced = splice(text);
    let mut scanner = Scanner::default();
    let (mut directive, mut literal, mut previous): (_, _, [&[u8]; 2]) = (Vec::new(), Vec::new(), [b""; 2]);
    for token in Lexer::new(&spliced.text).filter(|token| token.kind != Kind::Comment) {
        if token.starts_line && !directive.is_empty() {
            scanner.directive(&directive);
            directive.clear();
        }
        if token.starts_directive() || !directive.is_empty() {
            directive.push(token);
        }
        let before = std::mem::replace(&mut previous, [&b""[..]; 2]);
        if token.kind == Kind::String && before == [&b"."[..], b"include"] {
            scanner.scan.traits |= Traits::ASSEMBLER_READS;
        }
        if matches!(token.kind, Kind::String | Kind::RawString) {
            if before[1] != b"ignored" && enables_warning_of_comments(token.text) {
                scanner.scan.traits |= Traits::WARNS_OF_COMMENTS;
            }
            literal.extend(token.text.iter().filter(|&&byte| byte != b'"'));
            continue;
        }
        if !literal.is_empty() {
            scanner.literal(&literal);
            literal.clear();
        }
        match token.text {
            b"__DATE__" | b"__TIME__" => scanner.scan.traits |= Traits::READS_CLOCK,
            b"__TIMESTAMP__" => scanner.scan.traits |= Traits::READS_STAMP,
            b"incbin" if before[1] == b"." => scanner.scan.traits |= Traits::ASSEMBLER_READS,
            _ => {}
        }
        previous = [before[1], token.text];
    }
    scanner.directive(&directive);
    scanner.literal(&literal);
    scanner.scan.includes.shrink_to_fit();
    scanner.scan
}

/// The literal may be a pragma's last word, or the whole operand of `_Pragma`.
fn enables_warning_of_comments(literal: &[u8]) -> bool {
    literal.split_once_str("-W").is_some_and(|(before, warning)| {
        !before.contains_str("ignored")
            && sees_unused_text(warning.trim_end_with(|letter| "\\\"".contains(letter)))
    })
}

/// Every string literal that could name a file, for when the assembler will not say what it read.
pub fn file_names(text: &[u8]) -> Vec<BString> {
    let pieces = text.lines().flat_map(|line| line.split_str("\"").skip(1));
    let names = pieces.map(|piece| piece.strip_suffix(b"\\").unwrap_or(piece));
    names.filter(|name| (1..256).contains(&name.len()) && !name.contains(&0)).map(BString::from).collect()
}

#[derive(Default)]
struct Scanner {
    scan: Scan,
    depth: usize,
    /// The depth of the includes so far, of which the shallowest surely comes before later ones as deep.
    shallowest_include: Option<usize>,
}

/// The name in `"name"` or `<name>` at the start of `tokens`.
fn header_name(tokens: &[Token]) -> Option<(BString, bool)> {
    let (first, rest) = tokens.split_first()?;
    match (first.kind, first.text) {
        (Kind::HeaderName | Kind::String, [open @ (b'<' | b'"'), name @ .., _]) => {
            Some((name.into(), *open == b'<'))
        }
        (_, b"<") => {
            const MOST_TOKENS: usize = 64;
            let end = rest.iter().take(MOST_TOKENS).position(|token| token.text == b">")?;
            Some((bstr::concat(rest[..end].iter().map(|token| token.text)).into(), true))
        }
        _ => None,
    }
}

impl Scanner {
    fn literal(&mut self, text: &[u8]) {
        if text.contains_str(".incbin") || text.contains_str(".include \\") {
            self.scan.traits |= Traits::ASSEMBLER_READS;
        }
    }

    fn add(&mut self, tokens: &[Token], next: bool, role: Role) -> bool {
        let found = header_name(tokens)
            .filter(|(name, _)| !name.is_empty() && name.len() < 4096 && !name.contains(&0));
        found.map(|(name, angled)| self.scan.push(Include { name: &name, angled, next, role })).is_some()
    }

    fn directive(&mut self, tokens: &[Token]) {
        let [_, name, operands @ ..] = tokens else { return };
        match name.text {
            b"endif" => {
                self.depth = self.depth.saturating_sub(1);
                self.shallowest_include.take_if(|depth| *depth > self.depth);
            }
            b"ifdef" | b"ifndef" => self.depth += 1,
            b"if" => {
                self.depth += 1;
                self.tests(operands, true);
            }
            b"else" | b"elif" | b"elifdef" | b"elifndef" => {
                self.shallowest_include.take_if(|depth| *depth >= self.depth);
                self.tests(operands, true);
            }
            b"define" if !operands.is_empty() => {
                self.add(&operands[1..], false, Role::Value);
                self.tests(&operands[1..], false);
            }
            b"pragma" if operands.first().is_some_and(|word| word.text == b"once") => {
                self.scan.traits |= Traits::PRAGMA_ONCE;
            }
            name if is_include(name) => {
                if name == b"embed" {
                    self.scan.traits |= Traits::EMBEDS;
                }
                let role = if self.shallowest_include.is_none() { Role::Leading } else { Role::Include };
                self.shallowest_include.get_or_insert(self.depth);
                if !self.add(operands, matches!(name, b"include_next" | b"embed"), role) {
                    self.scan.traits |= Traits::COMPUTED_INCLUDE;
                }
            }
            _ => {}
        }
    }

    fn tests(&mut self, tokens: &[Token], in_condition: bool) {
        for (index, pair) in tokens.windows(2).enumerate() {
            let (name, operand) = (pair[0].text, &tokens[index + 2..]);
            let is_test = matches!(name, b"__has_include" | b"__has_include_next" | b"__has_embed");
            if pair[1].text != b"(" || !(is_test || in_condition && pair[0].kind == Kind::Name) {
                continue;
            }
            if name == b"__has_embed" {
                self.scan.traits |= Traits::EMBEDS;
            }
            if !self.add(operand, matches!(name, b"__has_include_next" | b"__has_embed"), Role::Test)
                && is_test
            {
                let is_one_name = operand.get(1).is_some_and(|token| token.text == b")");
                self.scan.traits |= if is_one_name { Traits::COMPUTED_TEST } else { Traits::UNKNOWABLE };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_and_tests_are_found_in_every_branch() {
        let text = b"#if HAS(<a/b.h>)\n#include \"c.h\"\n#else\n# include <d.h>\n#endif\n#include <e>\n#include <f>\n// #include <no>";
        let found: Vec<_> =
            scan(text).includes().map(|include| (include.name.as_bstr().to_string(), include.role)).collect();
        let expected = [
            ("a/b.h", Role::Test),
            ("c.h", Role::Leading),
            ("d.h", Role::Leading),
            ("e", Role::Leading),
            ("f", Role::Include),
        ];
        assert_eq!(found, expected.map(|(name, role)| (name.to_owned(), role)));
    }

    #[test]
    fn a_split_literal_does_not_hide_incbin() {
        assert!(scan(br#"asm(".inc" "bin \"x\"");"#).traits.has(Traits::ASSEMBLER_READS));
        assert_eq!(scan(b"/* __DATE__ .incbin */").traits, Traits::default());
    }
}
