//! Advice on a multiple definition.

use super::{Failure, is_called, readable};
use crate::cc::demangle::Name;
use crate::cc::language::Language;
use crate::cc::symbols::Binding;
use crate::source::declarations::Entity;

impl Failure<'_> {
    pub(super) fn on_duplicate(&self, reported: &str) -> Option<String> {
        let definers = self.having(reported, Binding::Strong);
        let &(first, symbol) = definers.first()?;
        let (second, _) =
            definers.iter().find(|(other, _)| (other.input, other.member) != (first.input, first.member))?;
        let (name, text) = (Name::of_symbol(&symbol.name), readable(symbol));
        let [ours, theirs] = [first, second]
            .map(|part| part.object.map(|object| self.project.own_files(object)).unwrap_or_default());
        let [one, other] = [first, second].map(|part| self.part_origin(part));
        if one == other {
            return Some(format!(
                "`{text}` is defined twice because {one} is linked twice: take it out of one target"
            ));
        }
        let shared: Vec<_> = ours.iter().copied().filter(|file| theirs.contains(file)).collect();
        let defines =
            |entity: &Entity, place| (entity.is_definition() && is_called(entity, &name)).then_some(place);
        let Some(header) = self.search(&shared, name.stem(), defines) else {
            let [one, other] = [first, second].map(|part| {
                part.object.map_or_else(|| self.part_origin(part), |object| self.place(object, &name))
            });
            return Some(format!("`{text}` is defined both in {one} and in {other}: remove or rename one"));
        };
        let is_c = first
            .object
            .and_then(|object| self.project.unit_of(object))
            .is_some_and(|unit| unit.setup.setup(&self.project.db).language == Language::C);
        if [&one, &other].iter().any(|source| header.starts_with(&format!("{source}:"))) {
            return Some(format!(
                "`{text}` is defined in {header}, a source that is both compiled and included: include a header with its declaration instead"
            ));
        }
        let remedy = match (symbol.is_function, is_c) {
            (false, _) if !name.scope().is_empty() => {
                "make it `inline`, or move its definition to one source file and leave an `extern` or member declaration"
            }
            (true, true) => "make it `static inline`, or move its body to one source file",
            (true, false) => "make it `inline`, or move its body to one source file",
            (false, true) => "declare it `extern` there, and move its definition to one source file",
            (false, false) => {
                "make it `inline`, or declare it `extern` there and move its definition to one source file"
            }
        };
        Some(format!("`{text}` is defined in {header}, which both {one} and {other} include: {remedy}"))
    }
}
