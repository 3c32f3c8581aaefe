//! Advice on an undefined reference.

use std::cell::RefCell;

use rustc_hash::FxHashSet;

use super::{Failure, is_called, readable};
use crate::cc::demangle::Name;
use crate::cc::link::is_shared_library;
use crate::cc::symbols::{Binding, Symbol};
use crate::graph::FileId;
use crate::project::Part;
use crate::query::Shape;
use crate::source::declarations::{Entity, Sort, Specifiers};

struct Reference<'a> {
    user: &'a Part<'a>,
    symbol: &'a Symbol,
    name: Name,
    /// The user's source and headers.
    files: Vec<FileId>,
}

/// A symbol of the project that has the same last name.
struct Namesake<'a> {
    object: FileId,
    symbol: &'a Symbol,
    name: Name,
}

fn is_cxx(symbol: &Symbol) -> bool {
    symbol.name.starts_with("_Z")
}

/// Operators of unrelated types share a name.
fn could_be_meant(wanted: &Name, other: &Name) -> bool {
    let types =
        |name: &Name| name.parameters.as_ref().map(|text| text.replace("const", "").replace(['&', '*'], ""));
    !wanted.last().starts_with("operator") || types(wanted) == types(other)
}

impl Failure<'_> {
    pub(super) fn on_undefined(&self, reported: &str) -> Option<String> {
        if reported == "main" {
            return Some(format!(
                "no source of {} defines `main` outside a namespace: add the one that does",
                self.project.show(self.output)
            ));
        }
        let &(user, symbol) = self.having(reported, Binding::Undefined).first()?;
        let files = user.object.map(|object| self.project.own_files(object)).unwrap_or_default();
        let reference = Reference { user, symbol, name: Name::of_symbol(&symbol.name), files };
        let namesakes = self.namesakes(&reference.name);
        let advice = (self.out_of_reach(&reference, &namesakes))
            .or_else(|| self.mismatch(&reference, &namesakes))
            .or_else(|| self.left_out_of_its_object(&reference))
            .or_else(|| self.never_defined(&reference))?;
        Some(format!("`{}` {advice}", readable(symbol)))
    }

    fn namesakes(&self, wanted: &Name) -> Vec<Namesake<'_>> {
        let foreign = self
            .parts
            .iter()
            .filter(|part| part.object.is_none_or(|object| self.project.unit_of(object).is_none()));
        let built = self.objects.iter().map(|&object| (object, self.project.symbols(object)));
        let all = built
            .chain(foreign.map(|part| (part.input, part.symbols)))
            .flat_map(|(object, symbols)| symbols.iter().map(move |symbol| (object, symbol)));
        all.filter(|(_, symbol)| symbol.binding != Binding::Undefined && symbol.name.contains(wanted.stem()))
            .map(|(object, symbol)| Namesake { object, symbol, name: Name::of_symbol(&symbol.name) })
            .filter(|other| other.name.last() == wanted.last() && other.name.is_table == wanted.is_table)
            .collect()
    }

    /// The archives and shared libraries that are made of the object.
    fn libraries(&self, object: FileId) -> impl Iterator<Item = FileId> {
        let is_library = |&file: &FileId| {
            matches!(self.project.shape_of(file), Some(Shape::Archive(_)))
                || is_shared_library(&self.project.db.paths.get(file))
        };
        self.project.graph.consumers(object).map(|action| action.outputs[0]).filter(is_library)
    }

    /// The very symbol is defined, where this link cannot get at it.
    fn out_of_reach(&self, reference: &Reference, namesakes: &[Namesake]) -> Option<String> {
        let (project, user) = (self.project, reference.user);
        let is_it = |symbol: &Symbol| symbol.name == reference.symbol.name && symbol.is_offered();
        if let Some(provider) = self.parts.iter().find(|part| part.symbols.iter().any(is_it)) {
            let [early, late] = [provider.input, user.input].map(|file| project.show(file));
            return (provider.position < user.position)
                .then(|| format!("is defined in {early}, which is linked before {late} that needs it: put {early} after {late}, or make the one depend on the other"));
        }
        let mut definers: Vec<&Namesake> = namesakes.iter().filter(|other| is_it(other.symbol)).collect();
        let is_linked = |library: &FileId| self.parts.iter().any(|part| part.input == *library);
        definers.sort_by_key(|other| {
            (
                !self.libraries(other.object).any(|library| is_linked(&library)),
                self.libraries(other.object).next().is_none(),
            )
        });
        let definer = definers.first()?;
        let (place, program) = (self.place(definer.object, &definer.name), project.show(self.output));
        let library =
            self.libraries(definer.object).find(is_linked).or_else(|| self.libraries(definer.object).next());
        Some(match library.map(|library| (project.show(library), is_linked(&library))) {
            Some((library, true)) => {
                format!("is defined in {place}, but {library} does not export it: give it default visibility")
            }
            Some((library, false)) => format!(
                "is defined in {place}, in {library}, which is not linked: add that library to {program}"
            ),
            None => format!("is defined in {place}, which is not linked: add that source to {program}"),
        })
    }

    /// Something of that name is defined, but not as it is declared.
    fn mismatch(&self, reference: &Reference, namesakes: &[Namesake]) -> Option<String> {
        let (wanted, is_cxx_user) = (&reference.name, is_cxx(reference.symbol));
        let is_member = self.declaration(reference, |entity, _| entity.is_in_class.then_some(())).is_some();
        let find = |test: &dyn Fn(&Namesake) -> bool| {
            let other = namesakes
                .iter()
                .find(|other| !other.name.is_template && !other.name.is_table && test(other))?;
            Some((self.place(other.object, &other.name), readable(other.symbol)))
        };
        let takes_the_same = |other: &Namesake| {
            other.name.parameters == wanted.parameters || is_cxx(other.symbol) != is_cxx_user
        };
        if let Some((place, _)) = find(&|other| {
            other.symbol.binding == Binding::Local && other.name.path == wanted.path && takes_the_same(other)
        }) {
            return self.left_out_of_its_object(reference).or(Some(hidden_by_static(&place)));
        }
        let find = |test: &dyn Fn(&Namesake) -> bool| find(&|other| other.symbol.is_offered() && test(other));
        let user = self.part_origin(reference.user);
        if is_cxx_user
            && !is_member
            && let Some((place, _)) = find(&|other| !is_cxx(other.symbol) && other.symbol.is_function)
        {
            let declared = self.declaration(reference, |_, place| Some(place)).unwrap_or(user);
            return Some(format!(
                "is defined with C linkage in {place}, but is declared without `extern \"C\"` in {declared}: add it there, under `#ifdef __cplusplus` if C reads that too"
            ));
        }
        if !is_cxx_user
            && let Some((place, text)) = find(&|other| is_cxx(other.symbol) && other.name.scope().is_empty())
        {
            return Some(format!(
                "has C linkage in {user}, but is defined with C++ linkage, as `{text}`, in {place}: add `extern \"C\"` there, or include the header that has it"
            ));
        }
        let is_other_abi =
            |other: &Namesake| other.symbol.name.contains("cxx11") != reference.symbol.name.contains("cxx11");
        let has_old_string = |symbol: &Symbol| symbol.name.contains("Ss");
        if let Some((place, _)) = find(&|other| {
            other.name.path == wanted.path
                && is_other_abi(other)
                && (has_old_string(other.symbol) || has_old_string(reference.symbol))
        }) {
            return Some(format!(
                "is defined in {place} for the other ABI of std::string: compile both with the same _GLIBCXX_USE_CXX11_ABI"
            ));
        }
        // What has a declaration of its own, beside this one, is no slip.
        let find = |test: &dyn Fn(&Namesake) -> bool| {
            find(&|other| test(other) && !self.are_declared_apart(reference, other))
        };
        if let Some((place, text)) = find(&|other| {
            other.name.path == wanted.path
                && other.symbol.binding == Binding::Strong
                && could_be_meant(wanted, &other.name)
        }) {
            return Some(format!(
                "is defined with another signature, as `{text}`, in {place}: make the declaration and the definition agree"
            ));
        }
        let class = wanted.scope().last().filter(|_| is_member);
        let is_strayed = |other: &Namesake| {
            let has_lost_its_class =
                other.name.scope() == &wanted.scope()[..wanted.scope().len().saturating_sub(1)];
            class.is_none() || other.name.scope().last() == class || has_lost_its_class
        };
        let (place, text) = find(&|other| {
            other.name.path != wanted.path && other.name.parameters == wanted.parameters && is_strayed(other)
        })?;
        Some(format!(
            "is defined in another namespace or scope, as `{text}`, in {place}: put the declaration and the definition in the same one"
        ))
    }

    fn are_declared_apart(&self, reference: &Reference, other: &Namesake) -> bool {
        let headers = reference
            .files
            .iter()
            .copied()
            .skip(1)
            .chain(self.project.own_files(other.object).into_iter().skip(1));
        let declared = RefCell::new(FxHashSet::default());
        self.search(&headers.collect::<Vec<_>>(), reference.name.stem(), |entity, _| {
            let is_either = entity.sort != Sort::Class
                && [&reference.name, &other.name].iter().any(|name| name.path == entity.path);
            declared
                .borrow_mut()
                .extend((is_either && !entity.has_body()).then(|| (entity.path.clone(), entity.overload())));
            None::<()>
        });
        declared.into_inner().len() > 1
    }

    /// A source defines it, and the compiler had no reason to keep it.
    fn left_out_of_its_object(&self, reference: &Reference) -> Option<String> {
        let sources: Vec<FileId> =
            self.objects.iter().filter_map(|&object| Some(self.project.unit_of(object)?.source)).collect();
        self.search(&sources, reference.name.stem(), |entity, place| match () {
            _ if !entity.is_definition() || !is_called(entity, &reference.name) || entity.is_in_class => None,
            _ if entity.has(Specifiers::TEMPLATE) && reference.name.is_template => Some(format!(
                "is a template that is defined in {place} and is not instantiated there for these arguments: move its definition to the header, or instantiate it explicitly"
            )),
            _ if entity.has(Specifiers::STATIC) || entity.is_in_unnamed_namespace => Some(hidden_by_static(&place)),
            _ if entity.sort == Sort::Variable && !entity.has(Specifiers::EXTERN) && entity.has(Specifiers::CONST | Specifiers::CONSTEXPR) => {
                Some(format!("is defined `const` in {place}, which keeps it to that unit in C++: add `extern`, or include its declaration there"))
            }
            _ if entity.has(Specifiers::INLINE) => Some(format!("is defined `inline` in {place}, so no other unit gets it: remove `inline`, or move it to the header")),
            _ => None,
        })
    }

    fn declaration<T>(
        &self,
        reference: &Reference,
        pick: impl Fn(&Entity, String) -> Option<T>,
    ) -> Option<T> {
        let name = &reference.name;
        self.search(&reference.files, name.stem(), |entity, place| {
            (entity.sort != Sort::Class && is_called(entity, name)).then(|| pick(entity, place))?
        })
    }

    fn never_defined(&self, reference: &Reference) -> Option<String> {
        let name = &reference.name;
        if name.is_table {
            return self.search(&reference.files, name.stem(), |entity, place| {
                let is_of_class = entity.path.split_last().is_some_and(|(_, class)| !class.is_empty() && name.path.ends_with(class));
                let is_bare = !entity.has_body() && !entity.has(Specifiers::NO_BODY);
                let member = entity.path.join("::");
                (is_of_class && entity.has(Specifiers::VIRTUAL) && is_bare).then(|| {
                    format!("comes with the class's first virtual member, `{member}`, which is declared in {place} and never defined: define it")
                })
            });
        }
        let unbuilt = self.objects.iter().filter(|&&object| self.project.db.stamp(object).is_none()).count();
        let caveat = if unbuilt > 0 {
            format!(" (units that are not built yet may have it: {unbuilt})")
        } else {
            String::new()
        };
        self.declaration(reference, |entity, place| {
            let advice = match entity.sort {
                _ if entity.has_body() => return None,
                Sort::Variable if entity.is_in_class => format!("is a static member that is declared in {place} and never defined: define it in one source file, or make it `inline`"),
                _ if entity.has(Specifiers::VIRTUAL) => format!("is a virtual member that is declared in {place} and never defined: define it"),
                _ => format!("is declared in {place}, and no object of this project defines it: define it, or add the source or library that does to the target"),
            };
            Some(advice + &caveat)
        })
    }
}

fn hidden_by_static(place: &str) -> String {
    format!(
        "is defined `static`, or in an unnamed namespace, in {place}, where no other unit can reach it: remove that"
    )
}
