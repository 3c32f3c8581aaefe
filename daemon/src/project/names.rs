//! From the names that users type to files and actions.

use bstr::{BString, ByteSlice};
use rbuild_protocol::{AsPath, Context};

use super::Project;
use crate::cc::language::Language;
use crate::files::Stamp;
use crate::graph::paths::{canonical, join, split};
use crate::graph::{Action, ActionId, FileId};
use crate::query::{self, Shape};

impl Project {
    /// Every spelling by which the project knows a file. The name is taken from where the user stands,
    /// then from the build directory, and last as the end of a path.
    pub fn spellings(&self, context: &Context, name: &BString) -> Result<Vec<FileId>, String> {
        let db = &self.db;
        let identity = |path: &std::path::Path| Stamp::of(path).map(|stamp| stamp.identity());
        let wanted = [&context.started_in, &db.root].map(|folder| identity(join(folder, name).as_path()));
        let name = canonical(name);
        let mut known: Vec<FileId> = self
            .graph
            .files()
            .chain(self.journal.known_files())
            .filter(|&file| split(&db.paths.get(file)).1 == split(&name).1)
            .collect();
        known.sort_unstable();
        known.dedup();
        let is_file =
            |wanted: Option<(u64, u64)>, file| wanted.is_some() && identity(&db.absolute(file)) == wanted;
        let ends_with = |file| {
            db.paths
                .get(file)
                .strip_suffix(&*name)
                .is_some_and(|start| start.is_empty() || start.ends_with(b"/"))
        };
        let tests: [&dyn Fn(FileId) -> bool; 3] =
            [&|file| is_file(wanted[0], file), &|file| is_file(wanted[1], file), &ends_with];
        let found = tests
            .into_iter()
            .map(|test| known.iter().copied().filter(|&file| test(file)).collect::<Vec<_>>())
            .find(|found| !found.is_empty());
        found.ok_or_else(|| format!("nothing in this build reads or writes {}; headers are known once their units have been built", name.as_bstr()))
    }

    pub fn reads(&self, action: &Action, files: &[FileId]) -> bool {
        let discovered = self.journal.discovered(action.id());
        action.dirtying_inputs().iter().copied().chain(discovered).any(|input| files.contains(&input))
    }

    pub(super) fn units(&self) -> impl Iterator<Item = &Action> {
        let has_source = |action: &&Action| {
            action
                .inputs
                .first()
                .is_some_and(|&source| Language::of_file(&self.db.paths.get(source)).is_some())
        };
        self.graph.actions.iter().filter(|action| !action.is_phony()).filter(has_source)
    }

    /// Every file that the unit could include, whether or not it has ever compiled.
    pub fn possible_headers(&mut self, id: ActionId) -> Vec<FileId> {
        match self.prepare(id).map(|task| query::shape(&self.db, task)) {
            Some(Shape::Unit(unit)) => query::complete_headers(&self.db, unit, Vec::new(), false),
            _ => Vec::new(),
        }
    }

    /// The unit of a source, or the quickest one that includes a header.
    fn unit_for(&mut self, context: &Context, name: &BString) -> Option<ActionId> {
        let files = self.spellings(context, name).unwrap_or_default();
        let mut readers: Vec<ActionId> =
            self.units().filter(|unit| self.reads(unit, &files)).map(Action::id).collect();
        readers.sort_by_key(|&id| {
            (
                !files.contains(&self.graph[id].inputs[0]),
                self.journal.get(id).map(|record| record.milliseconds),
            )
        });
        let is_compile = |project: &mut Self, id| {
            project.prepare(id).is_some_and(|task| matches!(query::shape(&project.db, task), Shape::Unit(_)))
        };
        readers.into_iter().find(|&id| is_compile(self, id)).or_else(|| {
            let wanted = Stamp::of(join(&context.started_in, name).as_path())
                .filter(|stamp| stamp.kind == crate::files::Kind::File)?
                .identity();
            let units: Vec<ActionId> = self.units().map(Action::id).collect();
            units.into_iter().find(|&id| {
                self.possible_headers(id)
                    .into_iter()
                    .any(|file| self.db.stamp(file).is_some_and(|stamp| stamp.identity() == wanted))
            })
        })
    }

    /// As a target of Ninja's, or else as an output, a source or a header.
    pub fn target(&mut self, context: &Context, name: &BString) -> Result<FileId, String> {
        let plain = self.graph.target(&self.db.paths, name);
        let is_built = |project: &Self, file: FileId| {
            project.graph.producer(file).is_some_and(|action| !action.is_phony() || !action.inputs.is_empty())
        };
        if plain.as_ref().is_ok_and(|&file| is_built(self, file)) {
            return plain;
        }
        let output =
            self.spellings(context, name).unwrap_or_default().into_iter().find(|&file| is_built(self, file));
        output.or_else(|| Some(self.unit_for(context, name)?.0)).map_or(plain, Ok)
    }
}
