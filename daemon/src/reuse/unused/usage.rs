//! Finds which of a unit's inert items it uses.

use std::ops::Range;

use bstr::ByteSlice;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inert::without_underscores;
use super::names::{Names, Sorts};
use super::outline::Item;
use crate::hash;
use crate::reuse::positions::{self, Seen};
use crate::source::declarations::{Role, Window};
use crate::source::dialect::Dialect;
use crate::source::lexer::Kind;
use crate::source::preprocess::{Findings, Output, Preprocessor};

pub struct InertItem<'a> {
    /// Its place among all the items.
    pub item: usize,
    pub declares: Vec<u64>,
    pub mentions: Vec<u64>,
    pub calls: Vec<u64>,
    /// The names that it declares for the linker, of which the compiler may know some.
    pub symbols: Vec<&'a [u8]>,
}

#[derive(Default)]
pub struct Usage<'a> {
    inert: Vec<InertItem<'a>>,
    /// What the items that are always used mention.
    roots: FxHashSet<u64>,
    /// Clang warns of each plain pointer in a file that says of any whether it can be null.
    with_nullability: FxHashSet<&'a [u8]>,
    /// The compiler puts what it makes itself at the unit's last token, and may warn if there is none.
    pub last_declaration: Option<usize>,
    pub positions_seen: Seen,
    pub follows_numbers: bool,
}

/// The words in a string or a pragma, any of which may name a symbol.
pub fn words(text: &[u8]) -> impl Iterator<Item = u64> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"_$".contains(byte));
    words.filter(|word| !word.is_empty()).map(hash::of_name)
}

/// The names among some tokens that can refer to, hide or redeclare something outside them. `has_own_locals` if
/// those of parameters, and of members in C, surely cannot.
pub fn mentions<'w, 'a>(
    window: &'w Window<'a>,
    range: Range<usize>,
    dialect: &Dialect,
    has_own_locals: bool,
) -> impl Iterator<Item = &'w Output<'a>> + use<'w, 'a> {
    let is_cxx = dialect.is_cxx;
    let is_mention = move |&index: &usize| {
        window.tokens[index].kind == Kind::Name
            && !(has_own_locals && window.roles[index] == Role::Local)
            && (is_cxx || index == 0 || !matches!(window.tokens[index - 1].text, b"." | b"->"))
    };
    range.filter(is_mention).map(|index| &window.tokens[index])
}

impl<'a> Usage<'a> {
    pub fn add_inert(&mut self, item: InertItem<'a>) {
        self.inert.push(item);
    }

    pub fn add_words(&mut self, text: &[u8]) {
        self.roots.extend(words(text));
    }

    /// For an item that is always used.
    pub fn add_used<'w>(
        &mut self,
        findings: &Findings<'a>,
        tokens: &[Output],
        mentions: impl Iterator<Item = &'w Output<'w>>,
        dialect: &Dialect,
    ) {
        let mut has_symbol_strings = false;
        for token in mentions {
            if self.roots.insert(token.hash) {
                self.positions_seen = self.positions_seen.max(positions::seen_by(token.text, dialect));
                // An attribute can have a function optimised, and GCC 12 names the fields of a coroutine's frame by number.
                self.follows_numbers |= matches!(
                    without_underscores(token.text),
                    b"optimize" | b"co_await" | b"co_yield" | b"co_return"
                );
            }
            has_symbol_strings |=
                matches!(without_underscores(token.text), b"asm" | b"alias" | b"ifunc" | b"weakref");
            if dialect.is_clang
                && !token.in_system_header
                && (token.text.starts_with(b"_Null") || token.text == b"_Nonnull")
            {
                self.with_nullability.insert(findings.inclusions[token.inclusion as usize].path);
            }
        }
        if has_symbol_strings {
            for literals in
                tokens.split(|token| token.kind != Kind::String).filter(|literals| !literals.is_empty())
            {
                let joined =
                    bstr::concat(literals.iter().map(|literal| &literal.text[1..literal.text.len() - 1]));
                self.add_words(&joined.replace("\\n", " ").replace("\\t", " "));
            }
        }
    }

    /// Marks each inert item that used code names, directly or through others.
    pub fn mark(self, items: &mut [Item], names: &Names, preprocessor: &mut Preprocessor) {
        let mut declarers = FxHashMap::<u64, Vec<&InertItem>>::default();
        for inert in &self.inert {
            inert.declares.iter().for_each(|&name| declarers.entry(name).or_default().push(inert));
        }
        let is_fragile =
            |&name: &u64| names.sorts_of(name).contains(Sorts::FRAGILE) || names.is_in_unparsed_text(name);
        let is_root = |inert: &&InertItem| {
            self.last_declaration == Some(inert.item)
                || self.with_nullability.contains(items[inert.item].file)
                || inert.declares.iter().any(|name| self.roots.contains(name))
                || inert.calls.iter().any(is_fragile)
        };
        let roots = self.inert.iter().filter(is_root).collect();
        spread(items, roots, &mut declarers);

        // Declaring one of GCC's built-in functions lets it call that function unasked.
        let is_gcc = !preprocessor.dialect().is_clang;
        let mut is_built_in =
            |name: &&&[u8]| preprocessor.ask(&[b"__has_builtin(__builtin_", **name, b")"].concat()) != 0;
        let unused = self.inert.iter().filter(|inert| is_gcc && !items[inert.item].is_used);
        // All are asked about at once, so none is passed over.
        let built_in =
            unused.filter(|inert| inert.symbols.iter().filter(&mut is_built_in).count() > 0).collect();
        spread(items, built_in, &mut declarers);
    }
}

fn spread<'u, 'a>(
    items: &mut [Item],
    mut ahead: Vec<&'u InertItem<'a>>,
    declarers: &mut FxHashMap<u64, Vec<&'u InertItem<'a>>>,
) {
    while let Some(inert) = ahead.pop() {
        if !std::mem::replace(&mut items[inert.item].is_used, true) {
            ahead.extend(inert.mentions.iter().filter_map(|name| declarers.remove(name)).flatten());
        }
    }
}
