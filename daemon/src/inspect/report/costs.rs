//! What makes a project slow or large: headers, repeated templates, and the sections of programs.

use std::cmp::Reverse;
use std::collections::VecDeque;

use object::{Object, ObjectSection, ReadCache};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shorten;
use crate::cc::demangle::{Name, demangle};
use crate::cc::symbols::Binding;
use crate::graph::{ActionId, FileId};
use crate::project::Project;
use crate::query::{self, Shape, Task};

const MOST_ROWS: usize = 40;
const STRING: &str = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";

pub struct Header {
    pub name: String,
    pub units: usize,
    /// The recorded milliseconds of all its units.
    pub cost: u64,
    /// From the source of its slowest unit.
    pub chain: Vec<String>,
}

pub struct Template {
    /// Of a class, with all its members, or of a function.
    pub name: String,
    pub units: usize,
    pub repeated_bytes: u64,
}

pub struct Program {
    pub name: String,
    pub size: u64,
    /// The largest first.
    pub sections: Vec<(String, u64)>,
}

/// The shortest, among the files that the unit read.
fn chain(project: &Project, object: FileId, header: FileId) -> Option<Vec<String>> {
    let (unit, read) = (project.unit_of(object)?, FxHashSet::from_iter(project.own_files(object)));
    let (mut includers, mut ahead) =
        (FxHashMap::from_iter([(unit.source, None)]), VecDeque::from([unit.source]));
    while let Some(file) = ahead.pop_front() {
        for &included in query::included(&project.db, unit, file).iter().filter(|file| read.contains(file)) {
            includers.entry(included).or_insert_with(|| {
                ahead.push_back(included);
                Some(file)
            });
        }
    }
    let upward: Vec<FileId> =
        std::iter::successors(Some(header), |file| includers.get(file).copied().unwrap_or(Some(unit.source)))
            .collect();
    Some(upward.into_iter().rev().map(|file| shorten(project, &project.show(file))).collect())
}

fn objects(project: &Project, tasks: &[(ActionId, Task)]) -> Vec<(FileId, u64)> {
    let object = |&(id, task): &(ActionId, Task)| {
        Some((
            query::shape(&project.db, task).unit()?.outputs[0],
            project.journal.get(id)?.milliseconds.into(),
        ))
    };
    tasks.iter().filter_map(object).collect()
}

pub fn headers(project: &Project, tasks: &[(ActionId, Task)]) -> Vec<Header> {
    let mut readers = FxHashMap::<FileId, (u64, usize, (u64, FileId))>::default();
    for (object, time) in objects(project, tasks) {
        for header in project.own_files(object).into_iter().skip(1) {
            let (cost, units, slowest) = readers.entry(header).or_insert((0, 0, (time, object)));
            (*cost, *units, *slowest) = (*cost + time, *units + 1, (*slowest).max((time, object)));
        }
    }
    let mut ranked: Vec<_> = readers.into_iter().collect();
    ranked.sort_by_key(|&(header, (cost, ..))| (Reverse(cost), header));
    let row = |(header, (cost, units, (_, object)))| Header {
        name: shorten(project, &project.show(header)),
        units,
        cost,
        chain: chain(project, object, header).unwrap_or_default(),
    };
    ranked.into_iter().take(MOST_ROWS).map(row).collect()
}

pub fn templates(project: &Project, tasks: &[(ActionId, Task)]) -> Vec<Template> {
    let mut copies = FxHashMap::<&str, (usize, u64)>::default();
    for (object, _) in objects(project, tasks) {
        for symbol in project
            .symbols(object)
            .iter()
            .filter(|symbol| symbol.binding == Binding::Weak && symbol.is_function)
        {
            copies.entry(&symbol.name).or_insert((0, symbol.size)).0 += 1;
        }
    }
    let mut instances = FxHashMap::<String, (usize, u64)>::default();
    // A base-object constructor or destructor is mostly an alias of the complete one.
    let is_alias = |symbol: &str| {
        [("C2", "C1"), ("D2", "D1")].iter().any(|(base, complete)| {
            symbol.contains(base) && copies.contains_key(&*symbol.replacen(base, complete, 1))
        })
    };
    for (symbol, &(units, size)) in
        copies.iter().filter(|(symbol, (units, _))| *units > 1 && !is_alias(symbol))
    {
        let Some(text) = demangle(symbol) else { continue };
        let name = Name::parse(&text);
        if name.is_template {
            let (most_units, bytes) =
                instances.entry(text[name.instance.unwrap_or(0..text.len())].to_owned()).or_default();
            (*most_units, *bytes) = (units.max(*most_units), *bytes + size * (units as u64 - 1));
        }
    }
    let mut ranked: Vec<Template> = instances
        .into_iter()
        .map(|(name, (units, repeated_bytes))| Template {
            name: name.replace(STRING, "std::string"),
            units,
            repeated_bytes,
        })
        .collect();
    ranked
        .sort_by(|one, other| other.repeated_bytes.cmp(&one.repeated_bytes).then(one.name.cmp(&other.name)));
    ranked.truncate(MOST_ROWS);
    ranked
}

pub fn programs(project: &Project, tasks: &[(ActionId, Task)]) -> Vec<Program> {
    let program = |&(_, task): &(ActionId, Task)| {
        let Shape::Link(link) = query::shape(&project.db, task) else { return None };
        let file = ReadCache::new(std::fs::File::open(project.db.absolute(link.outputs[0])).ok()?);
        let parsed = object::File::parse(&file).ok()?;
        let stored = parsed
            .sections()
            .filter_map(|section| Some((section.name().ok()?.to_owned(), section.file_range()?.1)));
        let mut sections: Vec<(String, u64)> = stored.filter(|&(_, size)| size > 0).collect();
        sections.sort_by_key(|&(_, size)| Reverse(size));
        Some(Program {
            name: project.show(link.outputs[0]),
            size: project.db.stamp(link.outputs[0])?.size,
            sections,
        })
    };
    let mut programs: Vec<Program> = tasks.iter().filter_map(program).collect();
    programs.sort_by_key(|program| Reverse(program.size));
    programs.truncate(MOST_ROWS);
    programs
}
