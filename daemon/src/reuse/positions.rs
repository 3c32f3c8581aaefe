//! The constructs by which a position reaches the object without the preprocessor or debug information.

use bstr::ByteSlice;

use crate::source::declarations::Keyword;
use crate::source::dialect::Dialect;
use crate::source::lexer::Kind;
use crate::source::preprocess::Output;

/// Which positions a unit's code can see.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seen {
    #[default]
    None,
    /// Clang's name for a lambda or an unnamed class says where it is.
    OfUnnamedTypes,
    /// A default argument takes the position of whatever calls the function.
    All,
}

#[inline]
pub fn seen_by(name: &[u8], dialect: &Dialect) -> Seen {
    match name.strip_prefix(b"__builtin_") {
        // Compilers spell the built-ins for positions in capitals.
        Some(rest) if rest.first().is_some_and(u8::is_ascii_uppercase) => Seen::All,
        Some(rest) if rest.contains_str("location") || rest.starts_with(b"dump") => Seen::All,
        None if dialect.is_clang && name == b"__PRETTY_FUNCTION__" => Seen::OfUnnamedTypes,
        // The name of a conversion function has its type in it.
        None if dialect.is_clang && dialect.is_cxx && matches!(name, b"__func__" | b"__FUNCTION__") => {
            Seen::OfUnnamedTypes
        }
        _ => Seen::None,
    }
}

/// Whether the tokens may have a lambda, or a class or enumeration with no name.
pub fn may_have_unnamed_type(tokens: &[Output], dialect: &Dialect) -> bool {
    // In C, only a function's own definition can show one in its name.
    if !dialect.is_cxx && tokens.last().is_none_or(|last| last.text != b"}") {
        return false;
    }
    let is_identifier = |token: &Output| token.kind == Kind::Name && dialect.keywords.of(token).is_none();
    let opens_lambda = |before: &Output, next: &Output| {
        next.text != b"["
            && !is_identifier(before)
            && !matches!(before.text, b"[" | b"operator" | b"new" | b"delete")
    };
    tokens.first().is_some_and(|first| first.text == b"[")
        || tokens.windows(2).enumerate().any(|(index, pair)| match pair[0].text {
            b"struct" | b"class" | b"union" | b"enum" => {
                !is_identifier(&pair[1]) && dialect.keywords.of(&pair[1]) != Some(Keyword::ClassKey)
            }
            b"[" => dialect.is_cxx && index > 0 && opens_lambda(&tokens[index - 1], &pair[1]),
            _ => false,
        })
}
