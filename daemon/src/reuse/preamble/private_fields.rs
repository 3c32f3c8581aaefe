//! Clang warns of an unused private field once a unit has defined all of its class's members and friends,
//! but never for a precompiled class. So a class that could draw that warning stays out of preambles.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::source::declarations::{
    Declaration, Entity, Extent, Form, Keyword, Role, Sort, Specifiers, Window,
};
use crate::source::dialect::Dialect;
use crate::source::lexer::Kind;
use crate::source::preprocess::Output;

#[derive(Default)]
struct Class {
    /// None if nothing that comes after it can complete it. It then warns in every unit or in none.
    inclusion: Option<u32>,
    fields: Vec<u64>,
    has_unparsed_member: bool,
    /// The functions that it declares and does not define.
    declared: Vec<u64>,
    /// The names that its member functions surely use as members.
    used: FxHashSet<u64>,
}

#[derive(Default)]
pub struct PrivateFields {
    classes: FxHashMap<Vec<String>, Class>,
    /// The names of the members, of any class, that may be defined outside it.
    defined: FxHashSet<u64>,
}

fn can_be_completed_later(members: &[Declaration]) -> bool {
    members.iter().any(|member| {
        member.form == Form::Unknown
            || member.specifiers.contains(Specifiers::FRIEND)
            || member.names.iter().any(|name| {
                matches!(name.sort, Sort::Function | Sort::Class) && name.extent != Extent::Definition
            })
            || member.class.as_ref().is_some_and(|class| can_be_completed_later(&class.members))
    })
}

/// Whether the nearest bracket that is open at `index` is surely that of a call.
fn is_argument(tokens: &[Output], index: usize) -> bool {
    let mut depth = 0;
    let open = tokens[..index].iter().rposition(|token| {
        depth += i32::from(matches!(token.text, b")" | b"]")) - i32::from(matches!(token.text, b"(" | b"["));
        depth < 0 || matches!(token.text, b";" | b"{" | b"}")
    });
    open.is_some_and(|open| {
        open > 0
            && tokens[open].text == b"("
            && !matches!(tokens[open - 1].text, b"for" | b"if" | b"switch" | b"constexpr")
    })
}

/// The names in a function's body that no parameter or local variable can hide.
fn members_used<'w>(entity: &'w Entity, dialect: &'w Dialect) -> impl Iterator<Item = u64> + 'w {
    let (Window { tokens, roles }, declaration) = (entity.window, entity.declaration);
    let names =
        || declaration.body.clone().unwrap_or_default().filter(|&index| tokens[index].kind == Kind::Name);
    let ends_type = |token: &Output| match dialect.keywords.of(token) {
        Some(keyword) => {
            matches!(keyword, Keyword::Type | Keyword::Auto | Keyword::Const | Keyword::Qualifier)
        }
        None => token.kind == Kind::Name || matches!(token.text, b"*" | b"&" | b"&&" | b">" | b">>"),
    };
    // After a comma it may be one more declarator, and in square brackets a binding or a capture.
    let is_in_list = |index: usize| match tokens[index - 1].text {
        b"," => !is_argument(tokens, index),
        text => {
            text == b"[" && !matches!(tokens[index - 2].kind, Kind::Name if tokens[index - 2].text != b"auto")
        }
    };
    let is_local = |&index: &usize| {
        (ends_type(&tokens[index - 1]) || is_in_list(index))
            && matches!(tokens[index + 1].text, b"=" | b";" | b"(" | b"{" | b":" | b"," | b"[" | b"]" | b")")
    };
    let parameters = declaration.tokens.clone().filter(|&index| roles[index] == Role::Local);
    let hidden: FxHashSet<u64> =
        parameters.chain(names().filter(is_local)).map(|index| tokens[index].hash).collect();
    let is_member = move |&index: &usize| match tokens[index - 1].text {
        b"->" => tokens[index - 2].text == b"this",
        b"." | b"::" => false,
        _ => !hidden.contains(&tokens[index].hash),
    };
    names().filter(is_member).map(|index| tokens[index].hash)
}

impl PrivateFields {
    pub fn note_unparsed(&mut self, tokens: &[Output]) {
        self.defined.extend(tokens.iter().map(|token| token.hash));
    }

    pub fn note(&mut self, entity: &Entity, dialect: &Dialect) {
        let token = entity.window.tokens[entity.name.last];
        if let Some(class) = entity
            .declaration
            .class
            .as_ref()
            .filter(|_| entity.sort == Sort::Class && !entity.has(Specifiers::TEMPLATE))
        {
            let known = self.classes.entry(entity.path.clone()).or_default();
            known.inclusion =
                known.inclusion.or(can_be_completed_later(&class.members).then_some(token.inclusion));
            known.has_unparsed_member |= class.members.iter().any(|member| member.form == Form::Unknown);
            return;
        }
        if entity.name.is_qualified() {
            self.defined.insert(token.hash);
        }
        let Some(class) = self.classes.get_mut(&entity.path[..entity.path.len() - 1]) else { return };
        match entity.sort {
            Sort::Variable if entity.is_private && !entity.has(Specifiers::STATIC) => {
                class.fields.push(token.hash)
            }
            Sort::Function if entity.has_body() => class.used.extend(members_used(entity, dialect)),
            Sort::Function if entity.name.is_plain() && !entity.has(Specifiers::NO_BODY) => {
                class.declared.push(token.hash)
            }
            _ => {}
        }
    }

    /// The inclusions that have a class of whose fields the unit may warn.
    pub fn suspects(&self) -> impl Iterator<Item = u32> {
        let may_warn = |class: &&Class| {
            (class.has_unparsed_member || class.fields.iter().any(|field| !class.used.contains(field)))
                && class.declared.iter().all(|function| self.defined.contains(function))
        };
        self.classes.values().filter(may_warn).filter_map(|class| class.inclusion)
    }
}
