//! Says why a link has failed, and what would mend it.

mod complaints;
mod duplicate;
mod undefined;

use bstr::ByteSlice;

use self::complaints::complaints;
use crate::cc::demangle::{Name, demangle};
use crate::cc::symbols::{Binding, Symbol};
use crate::graph::FileId;
use crate::project::{Part, Project};
use crate::query::{self, Shape, Task};
use crate::source::declarations::{Entity, for_each_entity};

/// A missing library gives hundreds, and the first few say it all.
const MOST_NAMES: usize = 8;

struct Failure<'a> {
    project: &'a Project,
    output: FileId,
    parts: Vec<Part<'a>>,
    /// Of all the project's units.
    objects: Vec<FileId>,
}

fn readable(symbol: &Symbol) -> String {
    demangle(&symbol.name).unwrap_or_else(|| symbol.name.to_string())
}

/// Lines to follow the linker's own.
pub fn on_link(project: &mut Project, task: Task, printed: &[u8]) -> String {
    let [undefined, duplicates] = complaints(printed);
    if !matches!(query::shape(&project.db, task), Shape::Link(_))
        || undefined.is_empty() && duplicates.is_empty()
    {
        return String::new();
    }
    let (tasks, project) = (project.tasks(), &*project);
    let Shape::Link(link) = query::shape(&project.db, task) else { return String::new() };
    let objects = tasks
        .iter()
        .filter_map(|&(_, task)| Some(query::shape(&project.db, task).unit()?.outputs[0]))
        .collect();
    let failure = Failure { project, output: link.outputs[0], parts: project.parts(link), objects };
    let mut lines: Vec<String> =
        undefined.iter().take(MOST_NAMES).filter_map(|name| failure.on_undefined(name)).collect();
    lines.extend(duplicates.iter().take(MOST_NAMES).filter_map(|name| failure.on_duplicate(name)));
    let mut said = rustc_hash::FxHashSet::default();
    lines.iter().filter(|&line| said.insert(line)).map(|line| format!("[rbuild] {line}\n")).collect()
}

impl<'a> Failure<'a> {
    /// The parts that have the symbol which the linker calls `reported`, each with it.
    fn having(&self, reported: &str, binding: Binding) -> Vec<(&Part<'a>, &'a Symbol)> {
        let name = Name::parse(reported);
        let all = self.parts.iter().flat_map(|part| part.symbols.iter().map(move |symbol| (part, symbol)));
        let candidates =
            all.filter(|(_, symbol)| symbol.binding == binding && symbol.name.contains(name.stem()));
        let mut found: Vec<_> = candidates
            .filter(|(_, symbol)| {
                *symbol.name == *reported || Name::of_symbol(&symbol.name).path == name.path
            })
            .collect();
        // Demanglers spell some types differently, so the whole text decides only between overloads.
        let letters =
            |text: &str| text.replace(|letter: char| !letter.is_alphanumeric() && !"*&".contains(letter), "");
        let is_exact = |(_, symbol): &(&Part, &Symbol)| letters(&readable(symbol)) == letters(reported);
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
        found.sort_by_key(|(part, _)| !part.is_taken);
        let first = found.first().map(|&(_, symbol)| &symbol.name);
        found.retain(|(_, symbol)| Some(&symbol.name) == first);
        found
    }

    /// The source of an object, or else its own name.
    fn origin(&self, object: FileId) -> String {
        self.project.show(self.project.unit_of(object).map_or(object, |unit| unit.source))
    }

    fn part_origin(&self, part: &Part) -> String {
        part.object.map_or_else(
            || format!("{}({})", self.project.show(part.input), part.member.as_bstr()),
            |object| self.origin(object),
        )
    }

    /// What `pick` makes of the first entity that it takes, in the files that spell `stem`. It is given the
    /// entity's place.
    fn search<T>(
        &self,
        files: &[FileId],
        stem: &str,
        pick: impl Fn(&Entity, String) -> Option<T>,
    ) -> Option<T> {
        let db = &self.project.db;
        let spells_stem =
            |&&file: &&FileId| std::fs::read(db.absolute(file)).is_ok_and(|text| text.contains_str(stem));
        files.iter().filter(spells_stem).find_map(|&file| {
            let objects =
                self.parts.iter().filter_map(|part| part.object).chain(self.objects.iter().copied());
            let reads_file = |&object: &FileId| self.project.own_files(object).contains(&file);
            let mut units = objects.filter_map(|object| Some((object, self.project.unit_of(object)?)));
            let (_, unit) = units.find(|(object, unit)| unit.source == file || reads_file(object))?;
            let picked = self.project.preprocessing(unit).run(&db.paths.get(unit.source), |preprocessor| {
                let mut picked = None;
                // What came before a construct that the preprocessor gives up on is still good for advice.
                let _ = for_each_entity(preprocessor, |entity| {
                    if picked.is_none() && db.id(entity.file) == file {
                        picked = pick(entity, format!("{}:{}", self.project.show(file), entity.line));
                    }
                });
                Ok(picked)
            });
            picked.ok()?
        })
    }

    /// Where in its unit's files the object's definition of `name` stands.
    fn place(&self, object: FileId, name: &Name) -> String {
        let defines =
            |entity: &Entity, place| (entity.is_definition() && is_called(entity, name)).then_some(place);
        self.search(&self.project.own_files(object), name.stem(), defines)
            .unwrap_or_else(|| self.origin(object))
    }
}

/// A using-directive or a macro can hide the outer part of a scope.
fn is_called(entity: &Entity, name: &Name) -> bool {
    name.path.ends_with(&entity.path)
}
