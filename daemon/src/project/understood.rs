//! Compiles, archives and links, which go by the contents of their true inputs.

use bstr::BString;
use rbuild_protocol::{Context, DebugInfo};
use rustc_hash::FxHashSet;

use super::{Cause, Project};
use crate::cc::command::NotCached;
use crate::cc::toolchain::MESSAGE_VARIABLES;
use crate::digest::{Digest, KeyBuilder};
use crate::files::{HASH_LIMIT, Opened};
use crate::graph::{ActionId, FileId};
use crate::query::{self, Key, Shape, Task};
use crate::reuse::{PREAMBLE_RULES, SKIP_RULES};
use crate::source::scan::Traits;
use crate::store::journal::Record;
use crate::store::{ActionResult, Column, Provenance, Shelf};

/// What a command found when it started, to check afterwards that its inputs held still.
#[derive(Clone, Copy)]
pub struct Origin {
    pub time: i64,
    known_inputs: Digest,
}

/// What a command left.
#[derive(Default)]
pub struct Produced {
    /// In the order of [`Shape::outputs`].
    pub outputs: Vec<Option<Opened>>,
    /// What its depfile lists, if it wrote one.
    pub listed: Option<Vec<BString>>,
    /// The files in the preamble that it used.
    pub precompiled: Vec<FileId>,
    pub read_by_assembler: Vec<BString>,
    /// The shared libraries with which a program shares a definition, so that all their bytes count.
    pub merged_with: Vec<BString>,
}

pub fn locale(context: &Context) -> Digest {
    KeyBuilder::new("locale").value(&context.environment.only(MESSAGE_VARIABLES)).finish()
}

/// Such a result is never found by a build that wants exact debug information.
pub fn equivalent_key(key: Digest) -> Digest {
    KeyBuilder::new("equivalent").digest(key).finish()
}

impl Project {
    pub(super) fn trusts(&self, provenance: Provenance) -> bool {
        let Some(settings) = self.context.as_ref().map(|context| &context.settings) else { return true };
        provenance.skipped.is_none_or(|version| version == SKIP_RULES && !settings.disabled.skip)
            && (provenance.preamble == 0
                || provenance.preamble == PREAMBLE_RULES && !settings.disabled.preamble)
            && !(provenance.is_equivalent && settings.debug_info == DebugInfo::Exact)
    }

    /// Post-build steps are opaque: they run again whenever the program could behave differently.
    fn recorded_key(&self, id: ActionId, task: Task, key: Digest) -> Digest {
        if !matches!(query::shape(&self.db, task), Shape::Link(link) if link.has_post_build) {
            return key;
        }
        let identities: Vec<Digest> =
            self.graph[id].dirtying_inputs().iter().map(|&file| self.identity(file)).collect();
        KeyBuilder::new("post-build")
            .digest(key)
            .bytes(&task.fields(&self.db).command)
            .value(&identities)
            .finish()
    }

    fn discovered_versions(&self, task: Task, discovered: &[FileId]) -> Vec<(FileId, Digest)> {
        match query::shape(&self.db, task) {
            Shape::Link(link) => link.discovered_versions(&self.db, discovered),
            _ => discovered.iter().map(|&file| (file, self.db.digest(file))).collect(),
        }
    }

    pub fn output_cause(&self, id: ActionId, record: &Record) -> Option<Cause> {
        if let Some(&missing) = self.graph[id].outputs.iter().find(|&&output| self.db.stamp(output).is_none())
        {
            return Some(Cause::MissingOutput(missing));
        }
        let altered = self
            .journal
            .versions(&record.outputs)
            .find(|&(file, version)| self.db.digest(file) != version)?
            .0;
        Some(if self.db.stamp(altered).is_some() {
            Cause::AlteredOutput(altered)
        } else {
            Cause::MissingOutput(altered)
        })
    }

    pub(super) fn understood_cause(&self, id: ActionId, task: Task) -> Option<Cause> {
        let db = &self.db;
        let Some(record) = self.journal.get(id) else { return Some(Cause::NeverBuilt) };
        let key = query::key(db, task);
        if record.key == self.recorded_key(id, task, key.digest) {
            let is_vouched_for = key.not_cached.is_none()
                && !matches!(query::shape(db, task), Shape::Link(link) if link.has_post_build);
            return self.output_cause(id, record).or(match () {
                _ if record.failed && !is_vouched_for => Some(Cause::Failed),
                _ if !self.trusts(record.provenance) => Some(Cause::Distrusted),
                _ if key.traits.has(Traits::UNKNOWABLE) => Some(Cause::Unknowable),
                _ => None,
            });
        }
        if record.key == Digest::ABSENT {
            return Some(if record.failed { Cause::Failed } else { Cause::EditedMeanwhile });
        }
        if record.recipe != query::recipe(db, task) {
            return Some(Cause::Recipe);
        }
        let before: FxHashSet<(FileId, Digest)> = self
            .journal
            .versions(&record.declared)
            .chain(self.journal.versions(&record.discovered))
            .collect();
        let now = query::known_inputs(db, task)
            .into_iter()
            .chain(self.discovered_versions(task, task.discovered(db)));
        let changed: Vec<FileId> =
            now.filter(|version| !before.contains(version)).map(|(file, _)| file).collect();
        Some(if changed.is_empty() { Cause::Lookup } else { Cause::Inputs(changed) })
    }

    /// What the same command last wrote, for a unit whose depfile stays.
    pub fn earlier_depfile(&self, id: ActionId, task: Task) -> Option<Vec<u8>> {
        let unit = query::shape(&self.db, task).unit().filter(|unit| unit.keeps_depfile)?;
        let record = self.journal.get(id).filter(|record| record.recipe == query::recipe(&self.db, task))?;
        let mut outputs = self.journal.versions(&record.outputs);
        let (_, digest) = outputs.find(|(file, _)| Some(file) == unit.outputs.last())?;
        self.services().store.blob(Shelf::Objects, digest)
    }

    pub(super) fn is_in_build_directory(&self, file: FileId) -> bool {
        let path = self.db.paths.get(file);
        path.starts_with(&self.db.root) || !path.starts_with(b"/") && !path.starts_with(b"../")
    }

    /// The known inputs, with a digest of them and the recipe, but for those that the command may be writing.
    fn certain_inputs(&self, task: Task) -> (Digest, Vec<FileId>) {
        let (guessed, mut key) = (query::shape(&self.db, task).guessed_inputs(), KeyBuilder::new("origin"));
        let is_tracked = !guessed.is_empty() && query::key(&self.db, task).not_cached.is_some();
        let mut inputs = query::known_inputs(&self.db, task);
        inputs
            .retain(|(file, _)| !(is_tracked && guessed.contains(file) && self.is_in_build_directory(*file)));
        inputs.iter().for_each(|&(_, digest)| _ = key.digest(digest));
        (
            key.digest(query::recipe(&self.db, task)).finish(),
            inputs.into_iter().map(|(file, _)| file).collect(),
        )
    }

    pub fn origin(&self, task: Task) -> Origin {
        Origin { known_inputs: self.certain_inputs(task).0, time: crate::files::now() }
    }

    /// Every file that the command has read, besides its known inputs.
    pub fn discover(&mut self, task: Task, produced: &Produced) -> Vec<FileId> {
        let listed: Vec<FileId> = produced.listed.iter().flatten().map(|path| self.db.id(path)).collect();
        self.poll(listed.iter().copied());
        let db = &self.db;
        match query::shape(db, task) {
            Shape::Unit(unit) => {
                // The assembler also lists the source's bare name, and its own temporary input.
                let assembled = produced
                    .read_by_assembler
                    .iter()
                    .filter(|path| db.locate(path).is_file())
                    .map(|path| db.id(path));
                let lists_all = unit.lists_all && !listed.is_empty();
                query::complete_headers(
                    db,
                    unit,
                    produced.precompiled.iter().copied().chain(listed).chain(assembled).collect(),
                    lists_all,
                )
            }
            Shape::Link(link) => {
                let mut found = if listed.is_empty() {
                    link.possible_libraries(db)
                } else {
                    link.searched_for(db, listed.into_iter())
                };
                found.extend(produced.merged_with.iter().map(|path| db.id(path)));
                found
            }
            Shape::Archive(_) | Shape::Opaque => Vec::new(),
        }
    }

    /// The key of what the command has read. None if it may have read other bytes than are there now.
    pub fn steady_key(&mut self, task: Task, origin: Origin, discovered: &[FileId]) -> Option<Key> {
        let known: Vec<FileId> = self.certain_inputs(task).1;
        let found = match query::shape(&self.db, task) {
            Shape::Unit(unit) => query::found_headers(&self.db, unit, discovered),
            _ => FxHashSet::default(),
        };
        self.poll(known.iter().chain(discovered).copied());
        self.poll(query::shape(&self.db, task).named_inputs());
        let db = &self.db;
        let is_steady = |file: &FileId| db.steady_since(*file) < origin.time;
        let all_exist = discovered.iter().all(|&file| db.stamp(file).is_some());
        let held = all_exist
            && known.iter().chain(discovered).chain(&found).all(is_steady)
            && self.certain_inputs(task).0 == origin.known_inputs;
        held.then(|| query::key_with(db, task, discovered))
    }

    pub fn count_compile(&self, task: Task, column: Column, name: &str) {
        if let Shape::Unit(_) = query::shape(&self.db, task) {
            self.services().store.count(column, name);
        }
    }

    /// Undoes [`Self::portable_list`], and looks at the files.
    pub(super) fn local_files(&mut self, list: &[BString]) -> Vec<FileId> {
        let files: Vec<FileId> = list.iter().map(|path| self.db.id(&self.db.checkout.local(path))).collect();
        self.poll(files.iter().copied());
        files
    }

    pub(super) fn portable_list(&self, files: &[FileId]) -> Vec<BString> {
        files
            .iter()
            .map(|&file| self.db.checkout.portable(&self.db.paths.get(file)).into_owned().into())
            .collect()
    }

    /// Why the result stays out of the cache, if it does.
    pub fn store(
        &self,
        task: Task,
        key: &Key,
        discovered: &[FileId],
        outputs: Vec<Option<Opened>>,
        mut result: ActionResult,
        context: &Context,
    ) -> Option<NotCached> {
        let refusal = key.not_cached.clone().or(match () {
            _ if context.settings.disabled.cache => Some(NotCached::Disabled),
            _ if outputs.iter().flatten().any(|output| output.stamp.size > HASH_LIMIT) => {
                Some(NotCached::TooLarge)
            }
            _ if outputs[0].is_none() => Some(NotCached::OtherOutputs),
            _ => None,
        });
        if refusal.is_none() {
            let offer = self.offer_later(task, key, discovered, result.provenance, context);
            let (key, recipe, shelf) =
                (key.digest, query::recipe(&self.db, task), query::shape(&self.db, task).shelf());
            let list = self.portable_list(discovered);
            let key = if result.provenance.is_equivalent { equivalent_key(key) } else { key };
            result.locale = locale(context);
            self.services().store_later(move |store| {
                let Some(result) = store.put_result(shelf, key, result, &outputs) else { return };
                store.put_list(recipe, list);
                if let Some(offer) = offer {
                    offer(result);
                }
            });
        }
        refusal
    }

    /// With no key, the action stays out of date.
    pub fn record_understood(
        &mut self,
        id: ActionId,
        task: Task,
        key: Option<Digest>,
        discovered: &[FileId],
        record: Record,
    ) {
        let db = &self.db;
        let written = query::shape(db, task).outputs();
        let others = self.graph[id].outputs.iter().filter(|output| !written.contains(output));
        let outputs = written.iter().chain(others).map(|&file| (file, db.digest(file))).collect();
        let key = key.map_or(Digest::ABSENT, |key| self.recorded_key(id, task, key));
        if !self.is_launcher {
            self.fingerprints.want(id);
        }
        let versions = [query::known_inputs(db, task), self.discovered_versions(task, discovered), outputs];
        self.remember(id, task, Record { key, recipe: query::recipe(db, task), ..record }, versions);
    }
}
