//! Classes and inline functions that units of one program define differently.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Findings;
use super::survey::Definition;
use crate::cc::layouts::Layout;
use crate::graph::{ActionId, FileId};
use crate::hash::Hash;
use crate::project::Project;
use crate::query::{self, LinkShape, Shape, Task};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Aspect {
    Layout,
    ClassTokens,
    /// Of the overload with this hash.
    FunctionTokens(Hash),
}

/// The objects that have each form of a thing. A form is a hash, with a place or a size.
type Forms = BTreeMap<(Hash, String), Vec<FileId>>;

#[derive(Default)]
pub struct Definitions(FxHashMap<(String, Aspect), Forms>);

/// The objects that a link takes, and those of the project's shared libraries that it names.
fn contents(project: &Project, link: &LinkShape) -> [FxHashSet<FileId>; 2] {
    let taken =
        |link| project.parts(link).into_iter().filter(|part| part.is_taken).filter_map(|part| part.object);
    let own: FxHashSet<FileId> = taken(link).collect();
    let libraries = own.iter().filter_map(|&file| {
        if let Shape::Link(library) = project.shape_of(file)? { Some(library) } else { None }
    });
    let with_libraries = own.iter().copied().chain(libraries.flat_map(taken)).collect();
    [own, with_libraries]
}

impl Definitions {
    pub fn add(&mut self, object: FileId, definitions: Vec<Definition>) {
        for Definition { name, is_class, overload, tokens, place } in definitions {
            let aspect = if is_class { Aspect::ClassTokens } else { Aspect::FunctionTokens(overload) };
            self.0.entry((name, aspect)).or_default().entry((tokens, place)).or_default().push(object);
        }
    }

    pub fn add_layouts(&mut self, object: FileId, layouts: &[Layout]) {
        for Layout { name, size, members } in layouts {
            let form = (members.wrapping_add((*size).into()), size.to_string());
            self.0.entry((name.clone(), Aspect::Layout)).or_default().entry(form).or_default().push(object);
        }
    }

    fn class_place(&self, name: &str, object: FileId) -> Option<&str> {
        let forms = self.0.get(&(name.to_owned(), Aspect::ClassTokens));
        let own = forms.and_then(|forms| forms.iter().find(|(_, objects)| objects.contains(&object)));
        own.map(|((_, place), _)| &**place).or_else(|| self.class_place(name.rsplit_once("::")?.0, object))
    }

    pub fn compare(
        &self,
        project: &Project,
        tasks: &[(ActionId, Task)],
        objects: &[FileId],
        findings: &mut Findings,
    ) {
        let mut suspects: Vec<_> = self
            .0
            .iter()
            .filter(|(_, forms)| {
                forms.keys().next().map(|form| form.0) != forms.keys().last().map(|form| form.0)
            })
            .collect();
        suspects.sort_by_key(|&(subject, _)| subject);
        let source = |object| project.unit_of(object).map_or(object, |unit| unit.source);
        let mut unlinked: FxHashSet<FileId> = objects.iter().copied().collect();
        for &(id, task) in tasks.iter().filter(|_| !objects.is_empty()) {
            let Shape::Link(link) = query::shape(&project.db, task) else { continue };
            let [own, with_libraries] = contents(project, link);
            own.iter().for_each(|object| _ = unlinked.remove(object));
            for ((name, aspect), forms) in &suspects {
                // One unit for each form, and one of the program's own if there is any.
                let present = forms.iter().filter_map(|((hash, detail), objects)| {
                    let object = *objects
                        .iter()
                        .filter(|object| with_libraries.contains(object))
                        .min_by_key(|&object| (!own.contains(object), object))?;
                    let place =
                        if *aspect == Aspect::Layout { self.class_place(name, object)? } else { detail };
                    Some((hash, detail, place, object))
                });
                let present: Vec<_> = present.collect();
                // A shared library may keep a class to itself, so only one header is compared across its edge.
                let pair = present
                    .iter()
                    .enumerate()
                    .flat_map(|(at, one)| present[at + 1..].iter().map(move |other| (one, other)))
                    .find(|(one, other)| {
                        one.0 != other.0
                            && one.3 != other.3
                            && (one.2 == other.2 || own.contains(&one.3) && own.contains(&other.3))
                    });
                let Some((one, other)) = pair else { continue };
                let (fault, sizes) = match aspect {
                    Aspect::Layout if one.1 == other.1 => {
                        (format!("class `{name}` has two layouts, whose members differ,"), Default::default())
                    }
                    Aspect::Layout => (
                        format!("class `{name}` has two layouts"),
                        [one.1, other.1].map(|size| format!(", of {size} bytes")),
                    ),
                    Aspect::ClassTokens => {
                        (format!("class `{name}` has two different definitions"), Default::default())
                    }
                    Aspect::FunctionTokens(_) => (
                        format!("inline function `{name}` has two different definitions"),
                        Default::default(),
                    ),
                };
                let remedy = match one.2 == other.2 {
                    true => "compile both with the same macros, pragmas and flags",
                    false => "rename one, or put it in an unnamed namespace",
                };
                let [program, first, second] =
                    [id.0, source(one.3), source(other.3)].map(|file| project.show(file));
                let fault = format!("{fault} in {program}; {first} has this one{}", sizes[0]);
                findings.report(
                    format!("definition {name} {:?}", BTreeSet::from([one.2, other.2])),
                    [(one.2, fault), (other.2, format!("{second} has this one{}: {remedy}", sizes[1]))],
                );
            }
        }
        for &object in objects.iter().filter(|object| unlinked.contains(object)) {
            findings
                .pass_over(source(object), "definitions in units that no program or shared library takes");
        }
    }
}
