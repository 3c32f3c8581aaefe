//! Compares the outlines of two versions of a unit.

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::form::Form;
use super::{Item, Outline};
use crate::cc::preprocess::{Findings, mix, name_hash};

/// How much of a unit the compiler and its flags let through to the object.
#[derive(Clone, Copy)]
pub struct Traits {
    pub is_clang: bool,
    pub has_debug_info: bool,
    pub optimises: bool,
    pub checksums_files: bool,
}

/// All that need be remembered of a unit to tell whether a later version gives the same object.
#[derive(Clone)]
pub struct Index {
    fingerprint: u64,
    members: Box<[u64]>,
}

impl Traits {
    /// None if the item leaves no trace.
    fn effect(self, outline: &Outline, item: &Item) -> Option<(u64, u64)> {
        let is_felt = item.is_felt
            || self.has_debug_info && (item.form != Form::Prototype)
            // GCC's tracking of variables follows the numbers of all declarations.
            || self.has_debug_info && self.optimises && !self.is_clang;
        let is_placed = match item.is_used {
            true => self.has_debug_info || outline.reads_positions,
            // A class is described with all its members, and where they are.
            false => self.has_debug_info && (item.form == Form::Member || self.checksums_files && is_felt),
        };
        (item.is_used || is_felt).then_some((item.tokens, if is_placed { item.place } else { 0 }))
    }
}

fn name(item: &Item) -> String {
    match item.label {
        b"" => format!("code in {}", item.file.as_bstr()),
        label => format!("`{}` in {}", label.as_bstr(), item.file.as_bstr()),
    }
}

type Version<'v, 'a> = (&'v Outline<'a>, &'v Findings<'a>);

fn effects<'v, 'a>(
    outline: &'v Outline<'a>,
    traits: Traits,
) -> impl Iterator<Item = (&'v Item<'a>, (u64, u64))> {
    outline.items.iter().filter_map(move |item| Some((item, traits.effect(outline, item)?)))
}

fn difference(old: Version, new: Version, traits: Traits) -> Option<String> {
    let (mut before, mut after) = (effects(old.0, traits), effects(new.0, traits));
    let (was, is) = std::iter::repeat_with(|| (before.next(), after.next()))
        .take_while(|pair| !matches!(pair, (None, None)))
        .find(|(was, is)| was.map(|(_, effect)| effect) != is.map(|(_, effect)| effect))?;
    let tokens = |outline| effects(outline, traits).map(|(item, _)| item.tokens).collect::<FxHashSet<u64>>();
    let (old_tokens, new_tokens) = (tokens(old.0), tokens(new.0));
    let fresh = effects(new.0, traits).map(|(item, _)| item).find(|item| !old_tokens.contains(&item.tokens));
    let gone = effects(old.0, traits).map(|(item, _)| item).find(|item| !new_tokens.contains(&item.tokens));
    let redefined = |one: &Findings, other: &Findings| {
        let differs =
            |(hash, definition): &(&u64, &(&[u8], u64))| other.expanded.get(hash) != Some(definition);
        one.expanded
            .iter()
            .filter(differs)
            .map(|(hash, (name, _))| (!other.expanded.contains_key(hash), name.to_vec()))
            .min()
    };
    let why = |item: &Item| {
        if item.is_used { "which the unit may use" } else { "which can reach the object even unused" }
    };
    Some(match (gone, fresh) {
        (Some(gone), Some(fresh)) if gone.label == fresh.label => {
            match redefined(new.1, old.1).into_iter().chain(redefined(old.1, new.1)).min() {
                Some((_, macro_name)) => {
                    format!("the macro `{}` is not as it was in {}", macro_name.as_bstr(), name(fresh))
                }
                None => format!("{} changed, {}", name(fresh), why(fresh)),
            }
        }
        (_, Some(fresh)) => format!("{} is new, {}", name(fresh), why(fresh)),
        (Some(gone), None) => format!("{} has gone, {}", name(gone), why(gone)),
        (None, None) => {
            let item = is.or(was)?.0;
            let is_reordered = was.map(|(item, _)| item.tokens) != is.map(|(item, _)| item.tokens);
            match () {
                _ if is_reordered => format!("{} is now in another order", name(item)),
                _ if traits.checksums_files => {
                    format!("Clang's debug information has a checksum of {}", item.file.as_bstr())
                }
                _ => format!("{} moved, and its position reaches the object", name(item)),
            }
        }
    })
}

fn unused_members<'v, 'a>(outline: &'v Outline<'a>, traits: Traits) -> impl Iterator<Item = &'v Item<'a>> {
    // Clang warns of an unused field only in a unit that defines all the members of its class.
    outline.items.iter().filter(move |item| traits.is_clang && !item.is_used && item.form == Form::Member)
}

fn member_key(item: &Item) -> u64 {
    mix(item.owner, name_hash(item.label))
}

impl Index {
    pub fn of(outline: &Outline, traits: Traits) -> Self {
        let fingerprint =
            effects(outline, traits).fold(0, |hash, (_, (tokens, place))| mix(mix(hash, tokens), place));
        let mut members: Vec<u64> = unused_members(outline, traits).map(member_key).collect();
        members.sort_unstable();
        members.dedup();
        Self { fingerprint, members: members.into() }
    }

    /// Whether a later version of the unit gives the same object.
    pub fn stands_for(&self, later: &Self) -> bool {
        self.fingerprint == later.fingerprint
            && self.members.iter().all(|member| later.members.binary_search(member).is_ok())
    }
}

/// Each must be seen to compile in silence, in this unit or another.
pub fn contexts<'v>((outline, findings): Version<'v, '_>) -> impl Iterator<Item = u64> + 'v {
    let items = outline.items.iter().filter(|item| !item.in_system_header);
    items
        .map(|item| if item.is_used { item.setting } else { item.context })
        .chain(findings.contexts.iter().copied())
}

/// What makes the objects of two versions differ, given that their indices do.
pub fn explain(old: Version, new: Version, traits: Traits) -> String {
    let kept: FxHashSet<u64> = unused_members(new.0, traits).map(member_key).collect();
    let dropped = || unused_members(old.0, traits).find(|member| !kept.contains(&member_key(member)));
    let dropped = || dropped().map(|member| format!("{} has gone, which can make Clang warn", name(member)));
    difference(old, new, traits).or_else(dropped).unwrap_or_else(|| "what it uses has changed".into())
}
