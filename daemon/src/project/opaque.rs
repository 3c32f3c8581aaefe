//! Ninja's rules, for the commands that rbuild does not understand. They go by stamps, since generators
//! signal by touching files.

use rustc_hash::FxHashMap;

use super::{Cause, Project};
use crate::digest::{Digest, KeyBuilder};
use crate::files::Kind;
use crate::frontend::depfile;
use crate::frontend::ninja::log::hash_command;
use crate::graph::{ActionId, FileId};
use crate::query::{self, Shape, Task};
use crate::store::journal::Record;

/// Larger inputs and outputs of opaque commands are not read.
const SMALL: u64 = 4 << 20;

/// An opaque command's inputs just before it starts.
#[derive(Default)]
pub struct Snapshot {
    identities: Vec<(FileId, Digest)>,
    /// Of the small sources, to tell one that the command touched from one that the user edited.
    contents: FxHashMap<FileId, Digest>,
}

impl Project {
    /// What an opaque command sees of a file.
    pub fn identity(&self, file: FileId) -> Digest {
        let producer =
            self.graph.producer(file).filter(|producer| producer.is_phony() || producer.outputs[0] == file);
        if let Some(signal) = producer.and_then(|producer| self.index.states[producer.id().0].signal) {
            return signal;
        }
        let stamp = self.db.stamp(file);
        if stamp.is_some_and(|stamp| stamp.kind == Kind::Folder) {
            self.db.tracker.borrow_mut().always_poll(file);
        }
        self.stamp_version(file)
    }

    /// Not the change time, which a command moves by linking to a file or setting its mode.
    fn stamp_version(&self, file: FileId) -> Digest {
        let Some(stamp) = self.db.stamp(file) else { return Digest::ABSENT };
        let mut key = KeyBuilder::new("version");
        match stamp.kind == Kind::File && stamp.size <= SMALL {
            true => key.digest(self.db.digest(file)),
            false => key.number(stamp.inode).number(stamp.size),
        };
        key.value(&stamp.modified).finish()
    }

    /// A program that is linked to the same bytes can still behave differently, through its libraries.
    pub(super) fn signal(&mut self, id: ActionId) -> Option<Digest> {
        let task = self.prepare(id);
        let (db, action, mut key) = (&self.db, &self.graph[id], KeyBuilder::new("signal"));
        match task.map(|task| (task, query::shape(db, task))) {
            None if action.inputs.is_empty() => return None,
            None => {
                key.digest(
                    self.db
                        .stamp(id.0)
                        .filter(|stamp| stamp.kind == Kind::File)
                        .map_or(Digest::ABSENT, |_| self.stamp_version(id.0)),
                );
                action.dirtying_inputs().iter().for_each(|&input| _ = key.digest(self.identity(input)));
            }
            Some((_, Shape::Opaque)) => return None,
            Some((_, shape)) if shape.outputs()[0] != id.0 => return None,
            Some((_, Shape::Unit(_))) => return Some(db.digest(id.0)),
            Some((_, Shape::Archive(_))) => return Some(query::link_input(db, db.file(id.0))),
            Some((task, Shape::Link(link))) => {
                key.digest(db.digest(id.0));
                let others: Vec<FileId> =
                    task.discovered(db).iter().chain(&task.fields(db).inputs).copied().collect();
                for library in link.libraries(db, &others) {
                    key.digest(self.index.states[library].signal.unwrap_or_else(|| db.digest(library)));
                }
            }
        }
        Some(key.finish())
    }

    /// A folder that is an output changes whenever something is put in it.
    fn output_version(&self, file: FileId) -> Digest {
        match self.db.stamp(file) {
            None => Digest::ABSENT,
            Some(_) if let Ok(target) = self.db.absolute(file).read_link() => {
                Digest::of(&rbuild_protocol::path_bytes(target))
            }
            Some(stamp) if stamp.kind == Kind::File => self.stamp_version(file),
            Some(_) => Digest([1; 32]),
        }
    }

    /// A depfile that stays is needed as much as an output is.
    fn opaque_outputs(&self, id: ActionId) -> Vec<FileId> {
        let (graph, paths, action) = (&self.graph, &self.db.paths, &self.graph[id]);
        let kept = graph.path(paths, action, "depfile").filter(|_| !graph.flag(paths, action, "deps"));
        action.outputs.iter().copied().chain(kept.map(|path| self.db.id(&path))).collect()
    }

    fn command_digest(&self, id: ActionId) -> Digest {
        KeyBuilder::new("opaque").bytes(self.graph.full_command(&self.db.paths, &self.graph[id])).finish()
    }

    pub fn is_generator(&self, id: ActionId) -> bool {
        self.graph.flag(&self.db.paths, &self.graph[id], "generator")
    }

    pub(super) fn opaque_cause(&mut self, id: ActionId, task: Task) -> Option<Cause> {
        let outputs = self.opaque_outputs(id);
        if let Some(&missing) = outputs.iter().find(|&&output| self.db.stamp(output).is_none()) {
            return Some(Cause::MissingOutput(missing));
        }
        let Some(record) = self.journal.get(id).cloned() else { return self.cause_by_times(id, task) };
        let altered = self
            .journal
            .versions(&record.outputs)
            .find(|&(file, version)| outputs.contains(&file) && self.output_version(file) != version);
        match (altered, self.is_generator(id)) {
            // The user has run the generator.
            (Some(_), true) if !record.failed => return self.cause_by_times(id, task),
            _ if record.failed => return Some(Cause::Failed),
            (Some((file, _)), _) => return Some(Cause::AlteredOutput(file)),
            (None, false) if record.recipe != self.command_digest(id) => return Some(Cause::Command),
            _ => {}
        }
        let declared: FxHashMap<FileId, Digest> = self.journal.versions(&record.declared).collect();
        let inputs = self.graph[id].dirtying_inputs();
        let edited = inputs
            .iter()
            .copied()
            .filter(|file| declared.get(file).is_some_and(|&version| version != self.identity(*file)));
        let discovered = self.journal.versions(&record.discovered);
        let rediscovered =
            discovered.filter(|&(file, version)| version == Digest::ABSENT || version != self.identity(file));
        let changed: Vec<FileId> = edited.chain(rediscovered.map(|(file, _)| file)).collect();
        if !changed.is_empty() {
            return Some(Cause::Inputs(changed));
        }
        if inputs.iter().any(|file| !declared.contains_key(file)) {
            return self.cause_by_times(id, task);
        }
        None
    }

    /// Ninja's own test, for what rbuild has no record of. What passes it is recorded as it stands.
    fn cause_by_times(&mut self, id: ActionId, task: Task) -> Option<Cause> {
        let is_generator = self.is_generator(id);
        self.read_ninja_log();
        let (graph, paths, action) = (&self.graph, &self.db.paths, &self.graph[id]);
        let record = self.journal.get(id);
        let discovered: Vec<FileId> = match graph.path(paths, action, "depfile") {
            _ if graph.flag(paths, action, "deps") && record.is_none() => return Some(Cause::NeverBuilt),
            _ if graph.flag(paths, action, "deps") => task.discovered(&self.db).to_vec(),
            None => Vec::new(),
            Some(path) => {
                match std::fs::read(self.db.locate(&path)).ok().and_then(|text| depfile::parse(&text).ok()) {
                    Some(depfile) => depfile.inputs.iter().map(|path| self.db.id(path)).collect(),
                    None => return Some(Cause::NeverBuilt),
                }
            }
        };
        if let Some(&missing) = discovered.iter().find(|&&file| self.db.stamp(file).is_none()) {
            return Some(Cause::Inputs(vec![missing]));
        }
        let inputs = self.real_inputs(action).into_iter().chain(discovered.iter().copied());
        let newest = inputs.filter_map(|file| Some((self.db.stamp(file)?.modified, file))).max();
        let (command, is_restat) =
            (hash_command(&graph.full_command(paths, action)), graph.is_restat(paths, action));
        for &output in &action.outputs {
            let (entry, modified) =
                (self.logged(output), self.db.stamp(output).map_or(0, |stamp| stamp.modified));
            let time = match entry {
                None if is_generator => modified,
                None => return Some(Cause::NeverBuilt),
                Some(entry) if entry.command != command && !is_generator => return Some(Cause::Command),
                Some(entry) if is_restat => entry.time,
                Some(entry) => entry.time.min(modified),
            };
            if let Some((_, file)) = newest.filter(|&(modified, _)| modified > time) {
                return Some(Cause::OlderThan(file));
            }
        }
        let story =
            record.map_or("was up to date when rbuild first saw it".into(), |record| record.story.clone());
        let snapshot = self.snapshot(id, false);
        self.record_opaque(id, task, &snapshot, &discovered, i64::MAX, Record { story, ..Record::default() });
        None
    }

    pub fn snapshot(&self, id: ActionId, will_run: bool) -> Snapshot {
        let action = &self.graph[id];
        let may_touch = will_run && (self.graph.is_restat(&self.db.paths, action) || self.is_generator(id));
        let is_small =
            |file: &&FileId| may_touch && self.db.stamp(**file).is_some_and(|stamp| stamp.size <= SMALL);
        Snapshot {
            identities: action.dirtying_inputs().iter().map(|&file| (file, self.identity(file))).collect(),
            contents: action
                .dirtying_inputs()
                .iter()
                .filter(is_small)
                .map(|&file| (file, self.db.digest(file)))
                .collect(),
        }
    }

    /// An input that changed after `started` keeps its old identity, so that the command runs again,
    /// unless the command itself is the likely cause.
    pub fn record_opaque(
        &mut self,
        id: ActionId,
        task: Task,
        before: &Snapshot,
        discovered: &[FileId],
        started: i64,
        record: Record,
    ) {
        let outputs = self.opaque_outputs(id);
        outputs.iter().for_each(|&output| self.refresh(output, None));
        self.poll(before.identities.iter().map(|&(file, _)| file).chain(discovered.iter().copied()));
        let is_generator = self.is_generator(id);
        let is_restat = self.graph.is_restat(&self.db.paths, &self.graph[id]);
        let mut declared = before.identities.clone();
        for (file, version) in &mut declared {
            let is_inside = self.is_in_build_directory(*file);
            let is_only_touched =
                || before.contents.get(file).is_some_and(|&digest| digest == self.db.digest(*file));
            let is_own_doing = started != i64::MAX
                && self.db.steady_since(*file) >= started
                && (is_generator && is_inside || is_only_touched());
            if started != i64::MAX && self.adopt_alteration(*file, started) || is_own_doing {
                *version = self.identity(*file);
            }
        }
        let version = |&file: &FileId| {
            let identity = self.identity(file);
            let is_steady = self.db.steady_since(file) < started
                || is_generator
                || is_restat && self.is_in_build_directory(file);
            (file, if is_steady { identity } else { Digest::ABSENT })
        };
        let read: Vec<(FileId, Digest)> =
            discovered.iter().filter(|file| !outputs.contains(file)).map(version).collect();
        let written: Vec<(FileId, Digest)> =
            outputs.iter().map(|&file| (file, self.output_version(file))).collect();
        self.remember(
            id,
            task,
            Record { recipe: self.command_digest(id), ..record },
            [declared, read, written],
        );
    }

    /// A command may finish another's output, by stripping or signing it. Were that taken for damage,
    /// both would run in every build.
    fn adopt_alteration(&mut self, file: FileId, started: i64) -> bool {
        let was_altered = self.db.stamp(file).is_some() && self.db.steady_since(file) >= started;
        let Some(id) = self.graph.producer(file).map(|producer| producer.id()).filter(|_| was_altered) else {
            return false;
        };
        let (Some(record), Some(task)) = (self.journal.get(id).cloned(), self.prepare(id)) else {
            return false;
        };
        // CMake declares each output under two spellings.
        self.refresh_outputs(id);
        let identity = |file| self.db.stamp(file).map(|stamp| stamp.identity());
        let version = if *query::shape(&self.db, task) == Shape::Opaque {
            self.output_version(file)
        } else {
            self.db.digest(file)
        };
        let outputs: Vec<_> = self
            .journal
            .versions(&record.outputs)
            .map(|old| if identity(old.0) == identity(file) { (old.0, version) } else { old })
            .collect();
        let outputs = self.journal.intern(outputs, &self.db.paths, &self.db);
        self.journal.put(id, Some(Record { outputs, ..Record::clone(&record) }), &self.db.paths);
        self.conclude(id, false);
        true
    }
}
