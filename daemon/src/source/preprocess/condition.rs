//! The expression of an `#if`, once its macros have been expanded.

use bstr::ByteSlice;

use crate::source::dialect::Dialect;

#[derive(Clone, Copy)]
pub struct Value {
    pub bits: i64,
    pub is_unsigned: bool,
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self { bits: truth.into(), is_unsigned: false }
    }
}

#[derive(Clone, Copy)]
pub enum Term<'a> {
    Value(Value),
    Operator(&'a [u8]),
}

pub fn spelled_operator(word: &[u8]) -> Option<&'static [u8]> {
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

pub fn integer(text: &[u8]) -> Option<Value> {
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

/// None for one whose value is the compiler's to choose.
pub fn character(text: &[u8], dialect: &Dialect) -> Option<Value> {
    let (prefix, body) = text.strip_suffix(b"'")?.split_once_str("'")?;
    let bits = match body {
        [letter @ b' '..=b'~'] | [b'\\', letter @ (b'\\' | b'\'' | b'"')] => (*letter).into(),
        b"\\n" => 10,
        b"\\t" => 9,
        b"\\r" => 13,
        [b'\\', b'x', digits @ ..] => i64::from_str_radix(digits.to_str().ok()?, 16).ok()?,
        [b'\\', digits @ ..] if digits.len() <= 3 => i64::from_str_radix(digits.to_str().ok()?, 8).ok()?,
        _ => return None,
    };
    match prefix {
        b"" if bits < 256 && !dialect.has_unsigned_char => {
            Some(Value { bits: (bits as i8).into(), is_unsigned: false })
        }
        b"" if bits < 128 => Some(Value { bits, is_unsigned: true }),
        b"L" if bits < 128 => Some(Value { bits, is_unsigned: dialect.has_unsigned_wchar }),
        _ => None,
    }
}

/// None if a compiler would complain.
pub fn evaluate(terms: &[Term]) -> Option<bool> {
    let mut parser = Parser { terms, depth: 0 };
    let value = parser.expression(0, true)?;
    parser.terms.is_empty().then_some(value.bits != 0)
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
