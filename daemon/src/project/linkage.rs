//! The project as a linker sees it: which unit made each object, and which objects a link takes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Project;
use crate::cc::command::file_name;
use crate::cc::symbols::{Binding, Symbol};
use crate::graph::{ActionId, FileId};
use crate::query::{self, LinkShape, Shape, Task, UnitShape};

/// An object or a shared library that a link is given.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    /// As the command line has it, and its place there.
    pub input: FileId,
    pub position: usize,
    /// For an archive's member, the object that it was made from, if that is known.
    pub object: Option<FileId>,
    pub member: &'a [u8],
    pub symbols: &'a [Symbol],
    /// A member is taken only if something needs it.
    pub is_taken: bool,
}

impl Project {
    /// Every action that has a command, in the manifest's order.
    pub fn tasks(&mut self) -> Vec<(ActionId, Task)> {
        let actions: Vec<ActionId> = self.graph.actions.iter().map(|action| action.id()).collect();
        actions.into_iter().filter_map(|id| Some((id, self.prepare(id)?))).collect()
    }

    /// Of the action that makes the file, once [`Self::tasks`] has been called.
    pub fn shape_of(&self, file: FileId) -> Option<&Shape> {
        Some(query::shape(&self.db, self.task(self.graph.producer(file)?.id())?))
    }

    pub fn unit_of(&self, object: FileId) -> Option<&UnitShape> {
        self.shape_of(object)?.unit()
    }

    pub fn symbols(&self, object: FileId) -> &[Symbol] {
        query::members(&self.db, self.db.file(object)).first().map_or(&[], |member| &member.symbols)
    }

    /// The files that the unit last read, but for the system's. Its source is first.
    pub fn own_files(&self, object: FileId) -> Vec<FileId> {
        let files =
            self.graph.producer(object).into_iter().flat_map(|action| self.journal.discovered(action.id()));
        files.filter(|&file| !crate::services::is_system_file(&self.db.paths.get(file))).collect()
    }

    /// The project's own spelling of a file that may be reached through a symbolic link, as libraries are.
    fn built_as(&self, file: FileId) -> FileId {
        let real = || self.db.absolute(file).canonicalize().ok().map(rbuild_protocol::path_bytes);
        let relative = || self.db.paths.find(real()?.strip_prefix(&self.db.root[..])?.strip_prefix(b"/")?);
        if self.shape_of(file).is_some_and(|shape| *shape != Shape::Opaque) {
            file
        } else {
            relative().unwrap_or(file)
        }
    }

    /// The parts of a link, as if their order did not matter.
    pub fn parts(&self, link: &LinkShape) -> Vec<Part<'_>> {
        let (db, mut parts) = (&self.db, Vec::new());
        let searched = link
            .possible_libraries(db)
            .into_iter()
            .filter(|&file| !crate::services::is_system_file(&db.paths.get(file)));
        for (position, input) in
            link.inputs.iter().copied().chain(searched).map(|file| self.built_as(file)).enumerate()
        {
            let members = query::members(db, db.file(input));
            let objects = if let Some(Shape::Archive(archive)) = self.shape_of(input) {
                &archive.members[..]
            } else {
                &[]
            };
            for (index, member) in members.iter().enumerate() {
                let object = match member.name.is_empty() {
                    true => Some(input),
                    false => objects
                        .get(index)
                        .copied()
                        .filter(|&object| file_name(&db.paths.get(object)) == file_name(&member.name)),
                };
                parts.push(Part {
                    input,
                    position,
                    object,
                    member: &member.name,
                    symbols: &member.symbols,
                    is_taken: member.name.is_empty(),
                });
            }
        }
        let mut providers = FxHashMap::default();
        for (index, part) in parts.iter().enumerate().rev() {
            for symbol in part.symbols.iter().filter(|symbol| symbol.is_offered()) {
                let provider = providers.entry(&*symbol.name).or_insert(index);
                *provider = if parts[*provider].is_taken { *provider } else { index };
            }
        }
        let mut taken: FxHashSet<usize> = (0..parts.len()).filter(|&index| parts[index].is_taken).collect();
        let needs = |index: usize| {
            parts[index]
                .symbols
                .iter()
                .filter(|symbol| symbol.binding == Binding::Undefined)
                .map(|symbol| &*symbol.name)
        };
        let mut needed: Vec<&str> = taken.iter().flat_map(|&index| needs(index)).chain(["main"]).collect();
        while let Some(name) = needed.pop() {
            needed.extend(
                providers
                    .get(name)
                    .filter(|&&index| taken.insert(index))
                    .into_iter()
                    .flat_map(|&index| needs(index)),
            );
        }
        taken.into_iter().for_each(|index| parts[index].is_taken = true);
        parts
    }
}
