//! What each name means at the current place in a unit, as a hash. If the names of a declaration have the
//! same hashes in two units, the compiler treats it alike in both.

use std::ops::Range;

use bitflags::bitflags;
use rustc_hash::FxHashMap;

use crate::hash::{self, Hash};
use crate::source::declarations::{Role, Window};
use crate::source::lexer::Kind;

/// A unit whose completed types are reached in more ways than this is simply compiled.
const MOST_UPDATES: usize = 50_000_000;
const GLOBAL: NamespaceId = 0;

pub type EntityId = u32;
type NamespaceId = u32;

bitflags! {
    /// What a name has been declared as.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Sorts: u16 {
        const NAMESPACE = 1;
        const TAG = 1 << 1;
        const ALIAS = 1 << 2;
        const FUNCTION_ALIAS = 1 << 3;
        const ENUMERATOR = 1 << 4;
        const FUNCTION = 1 << 5;
        const VARIABLE = 1 << 6;
        /// A function for which being called by unused code has an effect: it silences a warning, say.
        const FRAGILE = 1 << 7;
        /// An alias of a template's instance, which one unit may have instantiated and another not.
        const INSTANCE = 1 << 8;
        /// A class that may have virtual functions, or an alias that names one.
        const VIRTUAL = 1 << 9;
        const TYPE = Self::TAG.bits() | Self::ALIAS.bits() | Self::FUNCTION_ALIAS.bits();
    }
}

/// Sums of hashes, so that the order of unrelated declarations does not count.
#[derive(Clone, Copy, Default)]
pub struct Meaning {
    /// Which type or function it is, whether or not that is complete.
    pub identity: Hash,
    /// All that can be reached from it, with the types that were completed later.
    pub full: Hash,
}

impl std::ops::AddAssign for Meaning {
    fn add_assign(&mut self, other: Self) {
        self.identity = self.identity.wrapping_add(other.identity);
        self.full = self.full.wrapping_add(other.full);
    }
}

/// A name in one namespace. In C, a tag shares it with the ordinary name of the same spelling.
#[derive(Default)]
struct Entity {
    namespace: NamespaceId,
    /// The next with the same name.
    homonym: Option<EntityId>,
    sorts: Sorts,
    meaning: Meaning,
    /// The namespace that it is, or is an alias of.
    contents: Option<NamespaceId>,
    /// Those whose declarations name it.
    dependents: Vec<EntityId>,
    last_update: usize,
}

#[derive(Default)]
struct Namespace {
    parent: NamespaceId,
    hash: Hash,
    /// Those whose names are found here too: inline, unnamed, or named by a using-directive.
    nominated: Vec<NamespaceId>,
    directives: Hash,
}

pub struct Names {
    entities: Vec<Entity>,
    by_name: FxHashMap<u64, EntityId>,
    namespaces: Vec<Namespace>,
    pub current: NamespaceId,
    /// Those in which an unqualified name is sought.
    visible: Vec<NamespaceId>,
    /// For each name, the text that may declare it in any namespace, since it could not be parsed.
    unparsed: FxHashMap<u64, Hash>,
    updates: usize,
}

/// A name that has been looked up.
pub struct Use<'n> {
    pub index: usize,
    /// None if it is qualified by something that is no namespace.
    pub found: Option<&'n [EntityId]>,
    pub sorts: Sorts,
    pub meaning: Meaning,
}

impl Default for Names {
    fn default() -> Self {
        let (entities, by_name, unparsed) = Default::default();
        Self {
            entities,
            by_name,
            namespaces: vec![Namespace::default()],
            current: GLOBAL,
            visible: vec![GLOBAL],
            unparsed,
            updates: 0,
        }
    }
}

impl Names {
    fn homonyms(&self, name: u64) -> impl Iterator<Item = (EntityId, &Entity)> {
        let next = |&id: &EntityId| self.entities[id as usize].homonym;
        std::iter::successors(self.by_name.get(&name).copied(), next)
            .map(|id| (id, &self.entities[id as usize]))
    }

    /// The name in the current namespace.
    pub fn entity(&mut self, name: u64) -> EntityId {
        let known =
            self.homonyms(name).find(|(_, entity)| entity.namespace == self.current).map(|(id, _)| id);
        known.unwrap_or_else(|| {
            let id = self.entities.len() as EntityId;
            self.entities.push(Entity {
                namespace: self.current,
                homonym: self.by_name.insert(name, id),
                ..Entity::default()
            });
            id
        })
    }

    /// The name in every namespace.
    pub fn entities_called(&self, name: u64) -> Vec<EntityId> {
        self.homonyms(name).map(|(id, _)| id).collect()
    }

    pub fn sorts(&self, entity: EntityId) -> Sorts {
        self.entities[entity as usize].sorts
    }

    /// For C, which has no namespaces.
    pub fn sorts_of(&self, name: u64) -> Sorts {
        self.homonyms(name).fold(Sorts::empty(), |sorts, (_, entity)| sorts | entity.sorts)
    }

    /// A function with C linkage is the same one in every namespace.
    pub fn meaning_anywhere(&self, name: u64) -> Hash {
        self.homonyms(name).fold(0, |sum: Hash, (_, entity)| sum.wrapping_add(entity.meaning.identity))
    }

    pub fn is_in_unparsed_text(&self, name: u64) -> bool {
        self.unparsed.contains_key(&name)
    }

    pub fn add_unparsed(&mut self, name: u64, text: Hash) {
        let sum = self.unparsed.entry(name).or_default();
        *sum = sum.wrapping_add(text);
    }

    /// Adds a declaration of the entity, which names `referred`. Whatever names the entity, however
    /// indirectly, can now reach that declaration too.
    pub fn declare(&mut self, entity: EntityId, sorts: Sorts, meaning: Meaning, referred: &[EntityId]) {
        let scope = self.namespaces[self.current as usize].hash;
        let place = |part: Hash| if part == 0 || scope == 0 { part } else { hash::combine([scope, part]) };
        let meaning = Meaning { identity: place(meaning.identity), full: place(meaning.full) };
        let own = &mut self.entities[entity as usize];
        // An attribute on a later declaration of a tag reaches its aliases too.
        let is_tag_again = sorts.contains(Sorts::TAG) && own.sorts.contains(Sorts::TAG);
        let identity = if is_tag_again || own.sorts.is_empty() { meaning.identity } else { 0 };
        own.sorts |= sorts;
        own.meaning += meaning;
        if meaning.full != 0 && !own.dependents.is_empty() && self.updates < MOST_UPDATES {
            self.updates += 1;
            let (update, mut ahead) = (self.updates, own.dependents.clone());
            own.last_update = update;
            while let Some(next) = ahead.pop() {
                let dependent = &mut self.entities[next as usize];
                self.updates += 1;
                if std::mem::replace(&mut dependent.last_update, update) != update {
                    dependent.sorts |= sorts & Sorts::VIRTUAL;
                    dependent.meaning += Meaning { identity, ..meaning };
                    ahead.extend(&dependent.dependents);
                }
            }
        }
        for &other in referred.iter().filter(|&&other| other != entity) {
            let dependents = &mut self.entities[other as usize].dependents;
            if dependents.last() != Some(&entity) {
                dependents.push(entity);
            }
        }
    }

    /// Whether the meanings have stopped following completed types.
    pub fn has_given_up(&self) -> bool {
        self.updates >= MOST_UPDATES
    }

    /// Goes into a namespace of the current one. `name` is 0 for the unnamed one.
    pub fn open(&mut self, name: u64, is_inline: bool) {
        let (entity, parent) = (self.entity(name), self.current);
        let namespace = self.entities[entity as usize].contents.unwrap_or_else(|| {
            let (id, own) =
                (self.namespaces.len() as NamespaceId, hash::combine([name.into(), is_inline.into()]));
            let hash = hash::combine([self.namespaces[parent as usize].hash, own]);
            self.namespaces.push(Namespace { parent, hash, ..Namespace::default() });
            if is_inline || name == 0 {
                self.namespaces[parent as usize].nominated.push(id);
            }
            self.entities[entity as usize].contents = Some(id);
            self.declare(entity, Sorts::NAMESPACE, Meaning { identity: own, full: own }, &[]);
            id
        });
        self.go_to(namespace);
    }

    pub fn go_to(&mut self, namespace: NamespaceId) {
        let outer = |&inner: &NamespaceId| (inner != GLOBAL).then(|| self.namespaces[inner as usize].parent);
        self.visible = self.with_nominated(std::iter::successors(Some(namespace), outer).collect());
        self.current = namespace;
    }

    fn with_nominated(&self, mut namespaces: Vec<NamespaceId>) -> Vec<NamespaceId> {
        let mut next = 0;
        while let Some(&namespace) = namespaces.get(next) {
            next += 1;
            for &other in &self.namespaces[namespace as usize].nominated {
                if !namespaces.contains(&other) {
                    namespaces.push(other);
                }
            }
        }
        namespaces
    }

    /// The namespaces that the last name of the tokens may stand for.
    fn last_namespaces(&self, window: &Window, tokens: Range<usize>) -> Vec<NamespaceId> {
        let mut named = Vec::new();
        self.look_up(window, tokens, |used| {
            named = used
                .found
                .unwrap_or_default()
                .iter()
                .filter_map(|&id| self.entities[id as usize].contents)
                .collect();
        });
        named
    }

    pub fn add_using_directive(&mut self, window: &Window, tokens: Range<usize>, text: Hash) {
        let (named, current) = (self.last_namespaces(window, tokens), self.current);
        let here = &mut self.namespaces[current as usize];
        if named.is_empty() || named.iter().any(|other| !here.nominated.contains(other)) {
            here.directives = here.directives.wrapping_add(hash::combine([here.hash, text]));
            here.nominated.extend(named);
            self.go_to(current);
        }
    }

    pub fn add_namespace_alias(&mut self, name: u64, window: &Window, tokens: Range<usize>) {
        let (named, entity) = (self.last_namespaces(window, tokens), self.entity(name));
        self.entities[entity as usize].contents = if let [only] = named[..] { Some(only) } else { None };
    }

    /// Of the current namespace, and of the using-directives that are in force there.
    pub fn scope(&self) -> Hash {
        self.directives(&self.visible).wrapping_add(self.namespaces[self.current as usize].hash)
    }

    fn directives(&self, namespaces: &[NamespaceId]) -> Hash {
        namespaces.iter().fold(0, |sum: Hash, &id| sum.wrapping_add(self.namespaces[id as usize].directives))
    }

    /// Visits each name among the tokens. It finds all that the name could mean, and perhaps more: which
    /// declaration hides which is left to the compiler.
    pub fn look_up(&self, window: &Window, tokens: Range<usize>, mut visit: impl FnMut(Use)) {
        let (mut found, start) = (Vec::<EntityId>::new(), tokens.start);
        for index in tokens {
            let token = &window.tokens[index];
            if token.kind != Kind::Name || matches!(window.roles[index], Role::AttributeName | Role::Local) {
                continue;
            }
            let before = |back: usize| {
                index.checked_sub(back).filter(|&before| before >= start).map(|before| &window.tokens[before])
            };
            let qualifier = before(1).filter(|colons| colons.text == b"::").map(|_| {
                let is_global = before(2).is_none_or(|qualifier| match qualifier.kind {
                    // A keyword has no role.
                    Kind::Name => window.roles[index - 2] == Role::None,
                    _ => !matches!(qualifier.text, b">" | b">>" | b")"),
                });
                let named = found.iter().filter_map(|&id| self.entities[id as usize].contents);
                match before(2) {
                    _ if is_global => self.with_nominated(vec![GLOBAL]),
                    Some(qualifier) if qualifier.kind == Kind::Name => self.with_nominated(named.collect()),
                    _ => Vec::new(),
                }
            });
            let (mut sorts, mut meaning) = (Sorts::empty(), Meaning::default());
            found.clear();
            for (id, entity) in self.homonyms(token.hash) {
                if qualifier.as_ref().unwrap_or(&self.visible).contains(&entity.namespace) {
                    found.push(id);
                    sorts |= entity.sorts;
                    meaning += entity.meaning;
                }
            }
            let other = qualifier.as_ref().map_or(0, |namespaces| self.directives(namespaces));
            let other = other.wrapping_add(self.unparsed.get(&token.hash).copied().unwrap_or(0));
            meaning += Meaning { identity: other, full: other };
            let is_through_class = qualifier.is_some_and(|namespaces| namespaces.is_empty());
            visit(Use { index, found: (!is_through_class).then_some(&found), sorts, meaning });
        }
    }
}
