//! Carries settled actions from one daemon to the next, which then works out keys only for what has changed.

use bstr::BString;
use rbuild_protocol::checkpoint::{Checkpoint, Targets};
use rbuild_protocol::frame::Greeting;
use rbuild_protocol::{BuildOptions, Context, codec};
use serde::{Deserialize, Serialize};

use super::Project;
use crate::digest::Digest;
use crate::files::{Change, now};
use crate::frontend::toml;
use crate::graph::{ActionId, FileId};
use crate::query::{Interest, variables_that_matter};

#[derive(Serialize, Deserialize)]
struct Knowledge {
    /// Of the variables that the graph's actions set.
    bindings: Digest,
    /// In the order of the checkpoint's files.
    interests: Vec<Interest>,
    /// Each action's first output and its signal.
    settled: Vec<(BString, Option<Digest>)>,
    /// The files that the finished targets stand for.
    targets: Vec<BString>,
}

#[derive(Default)]
pub struct Resumption {
    /// Only a workspace's first build resumes, and one that has had no build leaves the checkpoint as it is.
    has_built: bool,
    was_native: bool,
    /// The latest build, if it succeeded: its targets as named and as files, and the count of edits then.
    pub last_success: Option<(Targets, Vec<FileId>, u64)>,
}

impl Project {
    /// For a build that has loaded the manifest.
    pub fn resume(&mut self, context: &Context) -> Option<()> {
        (!std::mem::replace(&mut self.resumption.has_built, true)).then_some(())?;
        let checkpoint = Checkpoint::read(context, Greeting::own().ok()?)?;
        let knowledge: Knowledge = codec::decode(&checkpoint.knowledge).ok()?;
        let files =
            Vec::from_iter(checkpoint.files.iter().map(|(path, seen)| (self.db.paths.intern(path), *seen)));
        let mut manifests = files.iter().filter(|(file, _)| self.manifests.has_read(*file));
        let has_same_graph = manifests.all(|(file, seen)| seen.holds(self.db.stamp(*file)))
            && knowledge.bindings == self.graph.bindings_digest();
        (has_same_graph && self.journal.is_on_disk()).then_some(())?;

        let targets = knowledge.targets.iter().map(|path| self.db.paths.intern(path)).collect();
        self.resumption.last_success = checkpoint.finished.map(|named| (named, targets, self.edits));
        self.resumption.was_native = checkpoint.is_native;
        for (output, signal) in knowledge.settled {
            self.settle(ActionId(self.db.paths.intern(&output)), signal);
        }
        self.db.tracker.get_mut().observe_again(&files, &self.db.paths);
        for ((file, seen), interest) in files.into_iter().zip(knowledge.interests) {
            self.db.take_interest(file, interest);
            let stamp = self.db.stamp(file);
            if !seen.holds(stamp) {
                self.resumption.last_success = None;
                self.unsettle_for(&Change { file, before: seen.stamp, stamp });
            }
        }
        self.heed_doubts();
        Some(())
    }

    /// A build has brought these, and the manifest, up to date.
    pub fn note_success(&mut self, context: &Context, options: &BuildOptions, targets: Vec<FileId>) {
        self.resumption.last_success = Some((Targets::of(context, options), targets, self.edits));
    }

    fn finished_targets(&self) -> Option<Targets> {
        let (named, files, edits) = self.resumption.last_success.as_ref()?;
        // A phony target with no inputs never settles, and CMake makes one for each folder with nothing to build.
        let is_idle = |id: ActionId| {
            self.is_settled(id) || self.graph[id].is_phony() && self.graph[id].validations.is_empty()
        };
        let is_finished = *edits == self.edits
            && self.graph.self_references.is_empty()
            && self.graph.needed_by(files).into_iter().all(is_idle);
        is_finished.then(|| named.clone())
    }

    pub fn leave_checkpoint(&mut self) -> Option<()> {
        let context = self.context.clone().filter(|_| self.resumption.has_built && !self.is_throwaway())?;
        let barrier = now();
        self.disturb();
        self.dispel_doubts();
        (self.has_loaded(&context) && self.journal.is_on_disk()).then_some(())?;

        let path = |file| BString::from(&self.db.paths.get(file)[..]);
        let observations = Vec::from_iter(self.db.tracker.borrow().observations(barrier));
        // The next graph will lack what dyndep files have added to this one.
        let settled = self.index.settled().filter(|_| !self.manifests.has_dyndeps());
        let knowledge = Knowledge {
            bindings: self.graph.bindings_digest(),
            interests: observations.iter().map(|&(file, _)| self.db.interest(file)).collect(),
            settled: settled.map(|(id, signal)| (path(id.0), signal)).collect(),
            targets: self
                .resumption
                .last_success
                .iter()
                .flat_map(|(_, files, _)| files)
                .copied()
                .map(path)
                .collect(),
        };
        let mut checkpoint = Checkpoint {
            variables: variables_that_matter()
                .iter()
                .chain(toml::VARIABLES)
                .map(ToString::to_string)
                .collect(),
            is_native: self.resumption.was_native || self.db.has_native_tool(),
            conditions: Default::default(),
            finished: self.finished_targets(),
            has_warnings: !self.journal.warned.is_empty(),
            files: observations.into_iter().map(|(file, seen)| (path(file), seen)).collect(),
            knowledge: codec::encode(&knowledge).into(),
        };
        checkpoint.conditions = checkpoint.conditions(&context, Greeting::own().ok()?, self.journal.stamp());
        self.owner.replace(&Checkpoint::path(&context), &codec::seal(&checkpoint)).ok()
    }
}
