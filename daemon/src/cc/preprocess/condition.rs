//! The expression of an `#if`.

use bstr::{BString, ByteSlice};

use super::expand::is_built_in;
use super::{Preprocessor, Result, Token, mix};
use crate::cc::lexer::Kind;

#[derive(Clone, Copy)]
struct Value {
    bits: i64,
    is_unsigned: bool,
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self { bits: truth.into(), is_unsigned: false }
    }
}

#[derive(Clone, Copy)]
enum Term<'a> {
    Value(Value),
    Operator(&'a [u8]),
}

/// Names that may be operators which only the compiler can answer.
fn may_be_question(name: &[u8]) -> bool {
    ["__has_", "__is_identifier", "__is_target_", "__building_module"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()))
}

impl<'a> Preprocessor<'a> {
    /// Until the compiler has been asked, the answer is a guess, and the run is only good for finding
    /// more questions.
    pub fn ask(&mut self, question: BString) -> i64 {
        self.unit.dialect.answer(&question).unwrap_or_else(|| {
            self.findings.questions.push(question);
            1
        })
    }

    pub(super) fn is_defined(&mut self, name: Token) -> bool {
        self.macros.contains_key(&name.hash)
            || match name.text {
                text if may_be_question(text) || text == b"__FILE_NAME__" => self.ask(text.into()) != 0,
                text => is_built_in(text),
            }
    }

    pub(super) fn condition(&mut self, tokens: Vec<Token<'a>>) -> Result<bool> {
        let terms: Vec<Term> =
            self.within(tokens, |this| std::iter::from_fn(|| this.term().transpose()).collect())?;
        if self.trace.reads_line {
            return self.doubt("__LINE__ in an #if");
        }
        let mut parser = Parser { terms: &terms, depth: 0 };
        match parser.expression(0, true) {
            Some(value) if parser.terms.is_empty() => Ok(value.bits != 0),
            _ => self.doubt("an #if that cannot be evaluated"),
        }
    }

    fn term(&mut self) -> Result<Option<Term<'a>>> {
        let Some(token) = self.expanded()? else { return Ok(None) };
        let is_cxx = self.unit.dialect.is_cxx;
        let value = match (token.kind, token.text) {
            (Kind::Punctuator, operator) => return Ok(Some(Term::Operator(operator))),
            (Kind::Name, word) if is_cxx && spelled_operator(word).is_some() => {
                return Ok(spelled_operator(word).map(Term::Operator));
            }
            (Kind::Number, text) => integer(text),
            (Kind::Character, [b'\'', letter @ b' '..=b'~', b'\'']) => {
                Some(Value { bits: (*letter).into(), is_unsigned: false })
            }
            (Kind::Character, b"'\\0'") => Some(false.into()),
            (Kind::Character, b"L'\\0'") => {
                Some(Value { bits: 0, is_unsigned: self.unit.dialect.has_unsigned_wchar })
            }
            (Kind::Name, b"defined") => match self.operand(true)?[..] {
                [name] if name.kind == Kind::Name => Some(self.is_defined(name).into()),
                _ => None,
            },
            (Kind::Name, b"true") if self.unit.dialect.has_true => Some(true.into()),
            (Kind::Name, name)
                if may_be_question(name) && self.next_is_parenthesis() && self.is_defined(token) =>
            {
                self.question(name)?
            }
            (Kind::Name, _) => {
                // `-Wundef` warns of it.
                self.trace.spelling = mix(self.trace.spelling, token.hash);
                Some(false.into())
            }
            _ => None,
        };
        value.map_or_else(
            || self.doubt(format_args!("{} in an #if", token.text.as_bstr())),
            |value| Ok(Some(Term::Value(value))),
        )
    }

    /// What follows in parentheses, unexpanded.
    fn operand(&mut self, may_be_bare: bool) -> Result<Vec<Token<'a>>> {
        if may_be_bare && !self.next_is_parenthesis() {
            return Ok(Vec::from_iter(self.raw()?));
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
        if name.starts_with(b"__has_include") {
            let is_literal =
                operand.first().is_some_and(|first| first.text == b"<" || first.kind == Kind::String);
            let operand = if is_literal { operand } else { self.expand_all(operand)? };
            let found = self.find(&operand, name.ends_with(b"_next"))?;
            self.findings.tested.extend(found.as_ref().map(|header| header.source.identity));
            return Ok(Some(found.is_some().into()));
        }
        // Whether the operand is expanded depends on the operator and on the compiler.
        let is_plain =
            name != b"__has_embed" && operand.iter().all(|token| !self.macros.contains_key(&token.hash));
        let question = [name, b"(", &bstr::concat(operand.iter().map(|token| token.text)), b")"].concat();
        Ok(is_plain.then(|| Value { bits: self.ask(question.into()), is_unsigned: false }))
    }
}

fn spelled_operator(word: &[u8]) -> Option<&'static [u8]> {
    const SPELLINGS: [(&str, &str); 8] = [
        ("and", "&&"),
        ("or", "||"),
        ("not", "!"),
        ("not_eq", "!="),
        ("bitand", "&"),
        ("bitor", "|"),
        ("xor", "^"),
        ("compl", "~"),
    ];
    SPELLINGS.iter().find(|(name, _)| name.as_bytes() == word).map(|(_, operator)| operator.as_bytes())
}

fn integer(text: &[u8]) -> Option<Value> {
    let text = text.to_str().ok()?.to_ascii_lowercase().replace('\'', "");
    let digits = text.trim_end_matches(['u', 'l']);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    let bits = u64::from_str_radix(digits, radix).ok()? as i64;
    Some(Value { bits, is_unsigned: bits < 0 || text.contains('u') })
}

struct Parser<'a> {
    terms: &'a [Term<'a>],
    depth: usize,
}

const PRECEDENCE: [&[&str]; 11] = [
    &["?"],
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

impl Parser<'_> {
    fn expect(&mut self, wanted: &[u8]) -> Option<()> {
        matches!(self.terms.split_off_first()?, Term::Operator(found) if *found == wanted).then_some(())
    }

    /// Dividing by zero is no fault where `counts` is false.
    fn expression(&mut self, least: usize, counts: bool) -> Option<Value> {
        const DEEPEST: usize = 200;
        self.depth = Some(self.depth + 1).filter(|&depth| depth < DEEPEST)?;
        let mut left = match *self.terms.split_off_first()? {
            Term::Value(value) => value,
            Term::Operator(b"(") => self.expression(0, counts).filter(|_| self.expect(b")").is_some())?,
            Term::Operator(operator) => {
                let value = self.expression(PRECEDENCE.len(), counts)?;
                match operator {
                    b"+" => value,
                    b"-" => Value { bits: value.bits.wrapping_neg(), ..value },
                    b"~" => Value { bits: !value.bits, ..value },
                    b"!" => (value.bits == 0).into(),
                    _ => return None,
                }
            }
        };
        while let Some(&Term::Operator(operator)) = self.terms.first()
            && let Some(level) =
                PRECEDENCE.iter().position(|level| level.iter().any(|known| known.as_bytes() == operator))
            && level >= least
        {
            self.terms.split_off_first();
            let is_true = left.bits != 0;
            left = match operator {
                b"?" => {
                    let (yes, (), no) = (
                        self.expression(0, counts && is_true)?,
                        self.expect(b":")?,
                        self.expression(0, counts && !is_true)?,
                    );
                    Value {
                        bits: if is_true { yes.bits } else { no.bits },
                        is_unsigned: yes.is_unsigned || no.is_unsigned,
                    }
                }
                b"&&" => (self.expression(level + 1, counts && is_true)?.bits != 0 && is_true).into(),
                b"||" => (self.expression(level + 1, counts && !is_true)?.bits != 0 || is_true).into(),
                _ => calculate(left, operator, self.expression(level + 1, counts)?)
                    .or((!counts).then_some(left))?,
            };
        }
        self.depth -= 1;
        Some(left)
    }
}

/// None where a compiler would complain.
fn calculate(left: Value, operator: &[u8], right: Value) -> Option<Value> {
    let is_shift = matches!(operator, b"<<" | b">>");
    let is_unsigned = left.is_unsigned || right.is_unsigned && !is_shift;
    let wide =
        |value: Value| if is_unsigned { i128::from(value.bits as u64) } else { i128::from(value.bits) };
    let (a, b) = (wide(left), wide(right));
    let result = match operator {
        b"==" => return Some((a == b).into()),
        b"!=" => return Some((a != b).into()),
        b"<" => return Some((a < b).into()),
        b">" => return Some((a > b).into()),
        b"<=" => return Some((a <= b).into()),
        b">=" => return Some((a >= b).into()),
        b"<<" | b">>" if !(0..64).contains(&b) => return None,
        b"<<" => a << b,
        b">>" => a >> b,
        b"|" => a | b,
        b"^" => a ^ b,
        b"&" => a & b,
        b"+" => a + b,
        b"-" => a - b,
        b"*" => a.wrapping_mul(b),
        b"/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    };
    (is_unsigned || i64::try_from(result).is_ok()).then_some(Value { bits: result as i64, is_unsigned })
}
