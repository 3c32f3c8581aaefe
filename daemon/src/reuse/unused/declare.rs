//! Enters each declaration of a unit in its table of names.

use std::ops::Range;

use super::inert::{is_harmless_attribute, without_underscores};
use super::names::{EntityId, Meaning, Names, Sorts};
use crate::hash::{self, Hash, Hasher};
use crate::source::declarations::{Declaration, Derivation, Extent, Name, Role, Sort, Specifiers, Window};
use crate::source::preprocess::Output;

/// What the names among some tokens mean.
#[derive(Default)]
pub struct Referred {
    pub meaning: Meaning,
    pub sorts: Sorts,
    entities: Vec<EntityId>,
}

impl Referred {
    pub fn of(names: &Names, window: &Window, ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut referred = Self::default();
        for tokens in ranges {
            names.look_up(window, tokens, |used| {
                referred.meaning += used.meaning;
                referred.sorts |= used.sorts;
                referred.entities.extend(used.found.unwrap_or_default());
            });
        }
        referred
    }
}

/// Visibility differs between the declarations of one class or namespace, and changes no diagnostic of a use.
pub fn has_attribute_but_visibility(window: &Window, mut tokens: Range<usize>) -> bool {
    tokens.any(|index| {
        window.roles[index] == Role::AttributeName
            && without_underscores(window.tokens[index].text) != b"visibility"
    })
}

pub struct Declarer<'d, 'a> {
    names: &'d mut Names,
    window: &'d Window<'a>,
    declaration: &'d Declaration,
    is_cxx: bool,
    /// All of the declaration but a function's body.
    head: Range<usize>,
    /// The tokens before the first brace of the head, and those after the last.
    outside_braces: [Range<usize>; 2],
}

impl<'d, 'a> Declarer<'d, 'a> {
    pub fn new(
        names: &'d mut Names,
        window: &'d Window<'a>,
        declaration: &'d Declaration,
        is_cxx: bool,
    ) -> Self {
        let Declaration { tokens, body, .. } = declaration;
        let head = tokens.start..body.as_ref().map_or(tokens.end, |body| body.start);
        let position = |brace: u8| move |token: &Output| *token.text == [brace];
        let open = window.tokens[head.clone()]
            .iter()
            .position(position(b'{'))
            .map_or(head.end, |open| head.start + open);
        let after = window.tokens[open..head.end]
            .iter()
            .rposition(position(b'}'))
            .map_or(head.end, |close| open + close + 1);
        Self { names, window, declaration, is_cxx, outside_braces: [head.start..open, after..head.end], head }
    }

    fn has_role_outside_braces(&self, role: Role) -> bool {
        self.outside_braces.iter().any(|tokens| self.window.roles[tokens.clone()].contains(&role))
    }

    /// What the class or alias that it declares has from its own text, and from the types that it names.
    pub fn type_traits(window: &Window, declaration: &Declaration, referred: &Referred) -> Sorts {
        let has =
            |text: &[u8]| window.tokens[declaration.tokens.clone()].iter().any(|token| token.text == text);
        let mut traits = referred.sorts & Sorts::VIRTUAL;
        match &declaration.class {
            // A base that is not found may be a template's parameter.
            Some(class) if has(b"virtual") || !class.bases.is_empty() && referred.sorts.is_empty() => {
                traits |= Sorts::VIRTUAL
            }
            None if has(b"<") || referred.sorts.contains(Sorts::INSTANCE) => traits |= Sorts::INSTANCE,
            _ => {}
        }
        traits
    }

    /// `text` is a hash of all that it says of what it declares, and `packing` of the pragmas that lay out structs.
    pub fn declare(&mut self, text: Hash, packing: Hash) {
        let (window, declaration) = (self.window, self.declaration);
        let names_types = declaration
            .names
            .iter()
            .any(|name| !matches!(name.sort, Sort::Function | Sort::Variable | Sort::Concept));
        // Only a prototype is ever inert in C++, and it can reach no further than a class's bases.
        let reaching = match &declaration.class {
            Some(class) => class.bases.clone(),
            None if self.is_cxx && !names_types => 0..0,
            None => self.head.clone(),
        };
        let referred = Referred::of(self.names, window, [reaching]);
        let has_braces = self.outside_braces[0].end < self.head.end;
        let full = hash::combine([text, referred.meaning.full, if has_braces { packing } else { 0 }]);
        let traits = if self.is_cxx && names_types {
            Self::type_traits(window, declaration, &referred)
        } else {
            Sorts::empty()
        };
        let has_attribute =
            self.outside_braces.iter().any(|tokens| has_attribute_but_visibility(window, tokens.clone()));
        let is_computed = self.has_role_outside_braces(Role::Expression);
        let has_enum = declaration.names.iter().any(|name| name.sort == Sort::Enumerator);
        let identity = match &declaration.body {
            _ if has_attribute || is_computed || has_enum => full,
            None if self.outside_braces[1].is_empty() => hash::combine([text, referred.meaning.identity]),
            _ => self.identity_without_braces(),
        };
        for name in &declaration.names {
            if name.is_qualified() && name.sort != Sort::Imported {
                if matches!(name.sort, Sort::Class | Sort::Enum) && name.extent == Extent::Definition {
                    self.define_elsewhere(
                        name,
                        Meaning { identity: if has_attribute { full } else { 0 }, full },
                        traits,
                    );
                }
                continue;
            }
            let entity = self.names.entity(window.tokens[name.last].hash);
            // In C++ it may well be found in an outer scope. If not, it gets its meaning when it is declared again.
            if self.is_cxx && name.extent == Extent::Mention {
                continue;
            }
            let known = self.names.sorts(entity);
            let mut meaning = Meaning { identity, full };
            if matches!(name.sort, Sort::Class | Sort::Enum) {
                // A class is the same one however often it is declared, and whether or not it is complete.
                let says_more = (has_attribute || name.sort == Sort::Enum) && name.extent != Extent::Mention;
                let first = if known.contains(Sorts::TAG) { 0 } else { self.identity_of_tag(name) };
                meaning.identity = first.wrapping_add(if says_more { full } else { 0 });
                meaning.full =
                    first.wrapping_add(if says_more || name.extent == Extent::Definition { full } else { 0 });
            }
            let is_defined =
                !matches!(name.sort, Sort::Class | Sort::Enum) || name.extent == Extent::Definition;
            self.names.declare(
                entity,
                self.sorts(name, known) | traits,
                meaning,
                if is_defined { &referred.entities } else { &[] },
            );
        }
        // The declaration may itself be the first to name a tag that it refers to.
        if declaration.names.len() > 1 && declaration.class.is_none() {
            let again = Referred::of(self.names, window, [self.head.clone()]);
            for name in
                declaration.names.iter().filter(|name| name.extent != Extent::Mention && !name.is_qualified())
            {
                let entity = self.names.entity(window.tokens[name.last].hash);
                self.names.declare(entity, Sorts::empty(), Meaning::default(), &again.entities);
            }
        }
    }

    /// A class that is defined under a qualified name counts for every class of that name.
    fn define_elsewhere(&mut self, name: &Name, meaning: Meaning, traits: Sorts) {
        let name = self.window.tokens[name.last].hash;
        self.names.add_unparsed(name, meaning.full);
        for entity in self.names.entities_called(name) {
            self.names.declare(entity, self.names.sorts(entity) & Sorts::TAG | traits, meaning, &[]);
        }
    }

    fn identity_without_braces(&self) -> Hash {
        let mut hasher = Hasher::default();
        for index in self.outside_braces.clone().into_iter().flatten() {
            hasher.bytes(self.window.tokens[index].text);
        }
        let referred = Referred::of(self.names, self.window, self.outside_braces.clone());
        hasher.number(self.declaration.body.is_some()).hash(referred.meaning.identity).finish()
    }

    fn identity_of_tag(&self, name: &Name) -> Hash {
        let tokens = &self.window.tokens[self.declaration.tokens.start..=name.last];
        let key =
            tokens.iter().rev().find(|token| matches!(token.text, b"struct" | b"class" | b"union" | b"enum"));
        let key = key.filter(|_| !self.is_cxx).map_or(0, |key| key.hash);
        let is_template = self.declaration.specifiers.contains(Specifiers::TEMPLATE);
        hash::combine([self.window.tokens[name.last].hash.into(), key.into(), is_template.into()])
    }

    fn sorts(&self, name: &Name, known: Sorts) -> Sorts {
        match name.sort {
            Sort::Class | Sort::Enum => Sorts::TAG,
            Sort::Alias if self.may_be_function_type(name) => Sorts::FUNCTION_ALIAS,
            Sort::Alias => Sorts::ALIAS,
            Sort::Imported | Sort::NamespaceAlias => {
                let mut sorts = Sorts::empty();
                self.names.look_up(self.window, self.head.clone(), |used| sorts = used.sorts);
                sorts
            }
            Sort::Enumerator => Sorts::ENUMERATOR,
            Sort::Function if self.is_fragile(known) => Sorts::FUNCTION | Sorts::FRAGILE,
            Sort::Function => Sorts::FUNCTION,
            Sort::Variable | Sort::Concept | Sort::Namespace => Sorts::VARIABLE,
        }
    }

    fn may_be_function_type(&self, name: &Name) -> bool {
        let is_suspect = |index: usize| match self.window.roles[index] {
            Role::Type => self.names.sorts_of(self.window.tokens[index].hash).contains(Sorts::FUNCTION_ALIAS),
            role => role == Role::Expression,
        };
        name.derivation == Derivation::Function
            || name.derivation == Derivation::None
                && self.outside_braces.clone().into_iter().flatten().any(is_suspect)
    }

    /// A call from unused code leaves no trace on an ordinary extern function, or on a static inline one that
    /// a header has defined.
    fn is_fragile(&self, known: Sorts) -> bool {
        let (Window { tokens, roles }, Declaration { specifiers, body, .. }) =
            (self.window, self.declaration);
        let linkage = *specifiers & (Specifiers::STATIC | Specifiers::INLINE);
        let is_inline = linkage == Specifiers::STATIC | Specifiers::INLINE
            && body.is_some()
            && !tokens[self.head.start].in_main_file();
        let is_redeclared = known.contains(Sorts::FUNCTION);
        self.is_cxx
            || !linkage.is_empty() && !is_inline
            || self.head.clone().any(|index| {
                is_harmless_attribute(&tokens[index], roles[index]) == Some(false)
                    || is_redeclared && tokens[index].text.ends_with(b"asm__")
                    || is_redeclared && matches!(tokens[index].text, b"asm" | b"__asm")
            })
    }
}
