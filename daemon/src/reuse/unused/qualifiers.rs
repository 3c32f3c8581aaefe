//! GCC describes a type with two qualifiers through whichever variant with one it has met first, and an unused
//! prototype can be where it meets that.

use rustc_hash::FxHashSet;

use crate::source::declarations::{Declaration, Keyword, Sort, Window};
use crate::source::dialect::Dialect;
use crate::source::preprocess::Output;

#[derive(Default)]
pub struct Qualifiers {
    /// The aliases and classes that bring a qualifier other than `const` with them.
    names: FxHashSet<u64>,
    /// The unit's own code may have a type with two qualifiers.
    pub may_be_stacked: bool,
}

pub fn is_qualifier(token: &Output, dialect: &Dialect) -> bool {
    matches!(dialect.keywords.of(token), Some(Keyword::Const | Keyword::Qualifier | Keyword::Atomic))
}

impl Qualifiers {
    pub fn note(&mut self, window: &Window, declaration: &Declaration, dialect: &Dialect) {
        let tokens = &window.tokens[declaration.tokens.clone()];
        let types = || declaration.names.iter().filter(|name| matches!(name.sort, Sort::Alias | Sort::Class));
        let is_alias = declaration.class.is_none() && types().any(|name| name.sort == Sort::Alias);
        if self.may_be_stacked
            || types().next().is_none() && tokens.iter().all(|token| token.in_system_header)
        {
            return;
        }
        let is_beside_qualifier = |index: usize| {
            [index.wrapping_sub(1), index + 1]
                .iter()
                .any(|&other| tokens.get(other).is_some_and(|other| is_qualifier(other, dialect)))
        };
        let stacks = |&(index, token): &(usize, &Output)| match dialect.keywords.of(token) {
            // `restrict` is only ever on a pointer, so another qualifier is next to it or comes through an alias.
            Some(Keyword::Qualifier)
                if token.text.ends_with(b"restrict") || token.text.ends_with(b"restrict__") =>
            {
                is_alias || is_beside_qualifier(index) || index > 0 && tokens[index - 1].text != b"*"
            }
            Some(Keyword::Qualifier | Keyword::Atomic) => {
                !token.text.starts_with(b"_C")
                    && token.text != b"_Noreturn"
                    && (index == 0 || dialect.keywords.of(&tokens[index - 1]) != Some(Keyword::Asm))
            }
            _ => (is_alias || !token.in_system_header) && self.names.contains(&token.hash),
        };
        let (mut has_any, mut has_own) = (false, false);
        for (_, token) in tokens.iter().enumerate().filter(stacks) {
            (has_any, has_own) = (true, has_own || !token.in_system_header);
        }
        self.may_be_stacked = has_own;
        if has_any {
            self.names.extend(types().map(|name| window.tokens[name.last].hash));
        }
    }
}
