//! The declaration rule. A unit's outline says what in it can reach the object, and lists each piece that
//! a compiler could complain of, with all that the complaint could depend on.
//!
//! An item is inert if it has a recognised form and nothing that is used names it. Two versions of a unit
//! give the same object if they differ only in inert items, and in positions that nothing records.

mod form;
mod split;
mod verdict;
mod words;

use std::ops::Range;

use bstr::ByteSlice;
use form::{Form, Known};
use rustc_hash::{FxHashMap, FxHashSet};
use split::{Piece, Splitter};
pub use verdict::{Index, Traits, contexts, explain};

use super::lexer::Kind;
use super::preprocess::{Dialect, Output, Preprocessor, Result, mix, name_hash};

/// Results that the rules vouch for carry this number. Raise it when a fault in them is mended.
pub const RULES_VERSION: u32 = 2;

struct Item<'a> {
    form: Form,
    /// The first name that it declares, for messages.
    label: &'a [u8],
    file: &'a [u8],
    /// For a member, its class.
    owner: u64,
    /// Ranges of [`Outline::names`].
    declares: Range<usize>,
    mentions: Range<usize>,
    tokens: u64,
    place: u64,
    /// Its tokens matter even if nothing names it.
    is_felt: bool,
    is_used: bool,
    is_function: bool,
    in_system_header: bool,
    /// All that a complaint about its layout could depend on, and all that any complaint could.
    setting: u64,
    context: u64,
}

struct Scope {
    hash: u64,
    is_unnamed: bool,
}

#[derive(Clone, Copy, Default)]
struct Class {
    name: u64,
    /// The access labels so far.
    access: u64,
    /// All of its tokens, and its bases.
    context: u64,
}

#[derive(Default)]
pub struct Outline<'a> {
    items: Vec<Item<'a>>,
    names: Vec<u64>,
    /// Any position in used code can reach the object.
    reads_positions: bool,
    /// The unit ends between items, outside any namespace.
    pub ends_cleanly: bool,
    pub token_count: usize,
}

#[derive(Default)]
struct Builder<'a> {
    outline: Outline<'a>,
    is_cxx: bool,
    is_clang: bool,
    known: Known,
    scopes: Vec<Scope>,
    /// For each name, the items so far that may declare it.
    declarers: FxHashMap<u64, u64>,
    using_directives: u64,
    /// A mention of these has an effect: it silences a warning, or emits a symbol.
    fragile: FxHashSet<u64>,
    circumstances: split::Circumstances,
    core: Vec<Output<'a>>,
    declared: Vec<Output<'a>>,
}

impl<'a> Outline<'a> {
    pub fn of(preprocessor: &mut Preprocessor<'a>) -> Result<Self> {
        let Dialect { is_cxx, is_clang, .. } = *preprocessor.dialect();
        let (mut builder, mut splitter, mut item) =
            (Builder { is_cxx, is_clang, ..Builder::default() }, Splitter::new(preprocessor), Vec::new());
        let mut is_whole = true;
        while let Some(piece) = splitter.next(&mut item, is_cxx)? {
            builder.circumstances = splitter.circumstances;
            builder.outline.token_count += item.len();
            is_whole = piece != Piece::Declaration
                || item.last().is_some_and(|last| matches!(last.token.text, b";" | b"}"));
            builder.piece(piece, &item);
        }
        let mut outline = builder.outline;
        outline.ends_cleanly = is_whole && builder.scopes.is_empty();
        outline.mark_used();
        // Declaring one of GCC's built-in functions lets it call that function unasked.
        let functions =
            outline.items.iter_mut().filter(|item| !is_clang && !item.is_used && item.is_function);
        let built_in = functions
            .filter(|item| preprocessor.ask([b"__has_builtin(", item.label, b")"].concat().into()) != 0);
        if built_in.map(|item| item.is_used = true).count() > 0 {
            outline.mark_used();
        }
        Ok(outline)
    }

    /// Of every token and its position.
    pub fn whole_hash(&self) -> u64 {
        self.items.iter().fold(0, |hash, item| mix(mix(hash, item.tokens), item.place))
    }

    fn mark_used(&mut self) {
        let mut inert: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (index, item) in self.items.iter().enumerate().filter(|(_, item)| !item.is_used) {
            self.names[item.declares.clone()]
                .iter()
                .for_each(|&name| inert.entry(name).or_default().push(index));
        }
        let mut ahead: Vec<usize> =
            (0..self.items.len()).filter(|&index| self.items[index].is_used).collect();
        while let Some(index) = ahead.pop().filter(|_| !inert.is_empty()) {
            for name in &self.names[self.items[index].mentions.clone()] {
                let named = inert.remove(name).into_iter().flatten();
                ahead.extend(named.filter(|&other| !std::mem::replace(&mut self.items[other].is_used, true)));
            }
        }
    }
}

impl<'a> Builder<'a> {
    fn piece(&mut self, piece: Piece, item: &[Output<'a>]) {
        let word = |index: usize| item.get(index).map_or(&b""[..], |output| output.token.text);
        match piece {
            Piece::Declaration if self.is_cxx && !item[0].in_system_header => self.class_or_item(item),
            Piece::Declaration => _ = self.item(item, true, None),
            _ => _ = self.item(item, false, None),
        }
        let hash = self.outline.items.last().map_or(0, |item| item.tokens);
        match piece {
            Piece::Opening => {
                self.known.namespaces.extend(
                    item.iter()
                        .filter(|output| output.token.kind == Kind::Name)
                        .map(|output| output.token.hash),
                );
                let outer = self.scopes.last();
                let is_unnamed = outer.is_some_and(|outer| outer.is_unnamed)
                    || word(0) != b"extern" && (item.len() < 3 || word(item.len() - 2) == b"namespace");
                self.scopes.push(Scope { hash: mix(outer.map_or(0, |outer| outer.hash), hash), is_unnamed });
            }
            Piece::Closing => drop(self.scopes.pop()),
            // Those of the standard library stay inside it.
            _ if word(0) == b"using"
                && word(1) == b"namespace"
                && (!item[0].in_system_header || self.scopes.is_empty()) =>
            {
                self.using_directives =
                    mix(self.using_directives, mix(hash, self.scopes.last().map_or(0, |scope| scope.hash)));
            }
            _ => {}
        }
    }

    /// The plain member declarations of a class are items of their own, and the rest of it is one.
    fn class_or_item(&mut self, item: &[Output<'a>]) {
        let Some(body) = split::class_body(item) else {
            self.item(item, true, None);
            return;
        };
        let names = item[..body.start].iter().filter(|output| output.token.kind == Kind::Name);
        let head =
            names.fold(0, |hash, name| mix(hash, self.declarers.get(&name.token.hash).copied().unwrap_or(0)));
        let add = |hash, output: &Output| mix(hash, output.token.hash);
        let scope = self.scopes.last().map_or(0, |scope| scope.hash);
        let mut class = Class {
            name: item[..body.start].iter().fold(scope, add),
            access: 0,
            context: item.iter().fold(head, add),
        };
        let mut rest = item[..body.start].to_vec();
        for member in split::members(&item[body.clone()]) {
            class.access = member.iter().filter(|output| split::is_access(output)).fold(class.access, add);
            if !self.item(member, true, Some(class)) {
                rest.extend(member);
            }
        }
        rest.extend(&item[body.end..]);
        self.item(&rest, false, None);
    }

    /// Adds the item, unless it is a member of no inert form. Says whether it did.
    fn item(&mut self, item: &[Output<'a>], may_be_inert: bool, class: Option<Class>) -> bool {
        let (mut core, mut declared) = (std::mem::take(&mut self.core), std::mem::take(&mut self.declared));
        let is_harmless = form::strip_attributes(item, &mut core);
        let (first, last) = (item[0], item[item.len() - 1]);
        let is_exposed =
            self.circumstances.has_unknown_pragma || self.scopes.last().is_some_and(|scope| scope.is_unnamed);
        let form = match self.is_cxx {
            _ if !may_be_inert
                || !is_harmless
                || is_exposed
                || first.in_system_header
                || last.in_system_header =>
            {
                Form::Other
            }
            true => form::of_cxx(&core, &self.known, class.is_some(), first.in_main_file),
            false => form::of_c(&core, first.in_main_file),
        };
        let is_added = class.is_none() || form != Form::Other;
        if is_added {
            declared.clear();
            form::declared_names(&core, &mut self.known, self.is_cxx, &mut declared);
            if !self.is_cxx {
                form::inner_names(&core, &mut self.known, &mut declared);
            }
            self.add(item, &core, &declared, form, class);
            let is_static = core.iter().take(4).any(|output| output.token.text == b"static");
            if form == Form::Other && (is_static || !is_harmless) && !first.in_system_header {
                self.fragile.extend(declared.iter().map(|name| name.token.hash));
            }
        }
        (self.core, self.declared) = (core, declared);
        is_added
    }

    fn add(
        &mut self,
        item: &[Output<'a>],
        core: &[Output<'a>],
        declared: &[Output<'a>],
        form: Form,
        class: Option<Class>,
    ) {
        let (first, names) = (item[0], &mut self.outline.names);
        let start = names.len();
        names.extend(declared.iter().map(|name| name.token.hash));
        let declares = start..names.len();
        let is_prototype = matches!(form, Form::Prototype | Form::Member);
        let own_names: Vec<u64> = (0..core.len())
            .filter(|&index| is_prototype && form::is_parameter_name(core, index))
            .map(|index| core[index].token.hash)
            .collect();
        let is_mention = |hash: u64| {
            !own_names.contains(&hash) || item.iter().filter(|output| output.token.hash == hash).count() > 1
        };

        let class = class.unwrap_or_default();
        let (mut tokens, mut layout, mut place) = (class.access, 0, 0);
        let (mut reads_line, mut reads_layout, mut has_symbol_strings) = (false, false, false);
        for (index, Output { token, trace, is_pragma, .. }) in item.iter().enumerate() {
            tokens = mix(tokens, token.hash.wrapping_add(trace.spelling));
            layout = mix(layout, trace.layout ^ u64::from(index > 0 && trace.follows_directive));
            place = mix(place, trace.place);
            reads_line |= trace.reads_line;
            // A template's body is checked again for each use, where no other unit can vouch for it.
            reads_layout |= trace.stringifies || token.text == b"template";
            if *is_pragma || has_symbol_strings && token.kind == Kind::String {
                names.extend(
                    token.text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').map(name_hash),
                );
                names.extend(
                    token
                        .text
                        .split_str("\\")
                        .skip(1)
                        .filter_map(|escaped| {
                            escaped
                                .get(1..)?
                                .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
                                .next()
                        })
                        .map(name_hash),
                );
            } else if token.kind == Kind::Name && is_mention(token.hash) {
                names.push(token.hash);
                if token.text.starts_with(b"__") || token.text == b"asm" {
                    has_symbol_strings |= token.text.starts_with(b"__a") || token.text == b"asm";
                    // Clang prints where a lambda or an unnamed type is.
                    self.outline.reads_positions |= words::POSITIONS.has(token)
                        || self.is_clang && self.is_cxx && token.text == b"__PRETTY_FUNCTION__";
                }
            }
            has_symbol_strings |= token.text == b"gnu";
        }
        tokens = [(reads_line, place), (reads_layout, layout)]
            .into_iter()
            .filter(|&(counts, _)| counts)
            .fold(tokens, |hash, (_, part)| mix(hash, part));
        let mentions = declares.end..names.len();

        let scope = self.scopes.last().map_or(0, |scope| scope.hash);
        let setting =
            [layout, self.circumstances.pragmas, first.in_main_file.into()].into_iter().fold(tokens, mix);
        let (mut context, mut is_felt) = (mix(mix(setting, scope), class.context), false);
        if form != Form::Other {
            context =
                names[mentions.clone()].iter().fold(mix(context, self.using_directives), |hash, name| {
                    mix(hash, self.declarers.get(name).copied().unwrap_or(0))
                });
            is_felt = names[mentions.clone()].iter().any(|name| self.fragile.contains(name));
        }
        for name in declared {
            let chain = self.declarers.entry(name.token.hash).or_default();
            *chain = mix(*chain, if form == Form::Other { mix(tokens, scope) } else { context });
        }
        let is_unspelled = |name: &Output| {
            name.token.text.starts_with(b"_") && form == Form::Prototype || words::UNSPELLED.has(&name.token)
        };
        self.outline.items.push(Item {
            form,
            label: declared.first().map_or(b"", |name| name.token.text),
            file: first.file,
            owner: class.name,
            is_used: form == Form::Other || declared.is_empty() || declared.iter().any(is_unspelled),
            is_function: matches!(form, Form::Prototype | Form::Described)
                && core.iter().any(|output| output.token.text == b"(")
                && !matches!(core[0].token.text, b"typedef" | b"struct"),
            in_system_header: first.in_system_header,
            declares,
            mentions,
            tokens,
            place,
            is_felt,
            setting,
            context,
        });
    }
}
