//! All that is known of one build directory, and the decisions that follow: whether an action is up to
//! date, and what would make it so. Runs no action's command and knows no client.

mod calls;
mod cause;
mod decide;
mod errands;
mod export;
mod fingerprints;
mod history;
mod index;
mod linkage;
mod manifest;
mod names;
mod offers;
mod opaque;
mod preambles;
mod resume;
mod skip;
mod tasks;
mod toml;
mod tools;
mod understood;

use std::sync::Arc;

use bstr::BString;
pub use cause::Cause;
pub use decide::{Decision, Found};
pub use errands::can_travel;
pub use linkage::Part;
pub use manifest::reason;
pub use opaque::Snapshot;
pub use preambles::Preamble;
use rbuild_protocol::{AsPath, Context};
pub use skip::Skip;
pub use tools::tool_job;
pub use understood::{Origin, Produced, equivalent_key};

use crate::files::{Change, Kind, Owner, Stamp, Wake, Watcher};
use crate::graph::{ActionId, FileId, Graph};
use crate::hash::Hash;
use crate::query::{Database, Interest};
use crate::reuse::unused::Silent;
use crate::services::{Disk, Services};
use crate::store::journal::Journal;

/// A directory with one unit and no more actions than this is not watched until it is built again: CMake
/// makes hundreds that never are.
const FEW_ACTIONS: usize = 32;

pub struct Project {
    pub db: Database,
    pub graph: Graph,
    pub journal: Journal,
    /// Of the latest request.
    pub owner: Owner,
    context: Option<Arc<Context>>,
    /// It has no manifest, and serves `rbuild cc`.
    pub is_launcher: bool,
    pub silent: Arc<Silent>,
    /// Contexts whose canary failed or warned in the builds now running, so that no unit waits for another.
    pub unconfirmed: rustc_hash::FxHashSet<Hash>,
    pub fingerprints: fingerprints::Fingerprints,
    /// Counts the changes to files that the build does not write.
    pub edits: u64,
    pub compiled_ahead: rustc_hash::FxHashSet<ActionId>,
    disk: Arc<Disk>,
    preambles: preambles::Preambles,
    manifests: manifest::Manifests,
    index: index::Index,
    log: history::NinjaLog,
    resumption: resume::Resumption,
    lacks_watcher: bool,
    has_warned_of_watches: bool,
    builds: u32,
    was_built_before: bool,
    wake: Wake,
}

impl Project {
    pub fn new(root: BString, is_launcher: bool, services: Arc<Services>, wake: Wake) -> Self {
        let home =
            if is_launcher { services.store.journal_folder(&root) } else { root.as_path().join(".rbuild") };
        let owner = Owner::of(root.as_path(), 0o022);
        Self {
            builds: 0,
            was_built_before: false,
            db: Database::new(root, services),
            journal: Journal::unread(&home),
            owner,
            is_launcher,
            wake,
            graph: Graph::default(),
            context: None,
            silent: Arc::default(),
            unconfirmed: Default::default(),
            fingerprints: Default::default(),
            edits: 0,
            compiled_ahead: Default::default(),
            disk: Arc::default(),
            preambles: Default::default(),
            manifests: Default::default(),
            index: Default::default(),
            log: Default::default(),
            resumption: Default::default(),
            lacks_watcher: false,
            has_warned_of_watches: false,
        }
    }

    pub fn services(&self) -> &Arc<Services> {
        &self.db.services
    }

    pub fn show(&self, file: FileId) -> String {
        self.db.paths.show(file)
    }

    /// Builds that run together can have different environments and settings, so each says whose turn it is.
    pub fn serve(&mut self, context: &Arc<Context>) {
        if self.context.as_ref().is_some_and(|current| Arc::ptr_eq(current, context)) {
            return;
        }
        self.owner = Owner::of(self.db.root.as_path(), context.umask);
        let has_other_settings =
            self.context.replace(context.clone()).is_some_and(|before| before.settings != context.settings);
        if self.db.set_environment(&context.environment) || has_other_settings {
            self.resumption.last_success = None;
            self.index.unsettle_all();
        }
    }

    /// Brings all knowledge up to date for a request. `is_alone` if no other is being served.
    pub fn attend(&mut self, context: &Arc<Context>, is_alone: bool) {
        if is_alone && self.journal.is_outdated() {
            self.journal.load(&self.db.paths, &self.db);
            self.was_built_before = self.journal.last_build > 0;
            self.index.reset();
        }
        self.attend_without_journal(context);
    }

    pub fn attend_without_journal(&mut self, context: &Arc<Context>) {
        self.serve(context);
        self.disk = Arc::default();
        self.log.expire();
        self.sync();
    }

    /// Learns of every change so far.
    pub fn sync(&mut self) {
        self.watch_if_worthwhile();
        let changes = self.db.tracker.get_mut().sync(&self.db.paths);
        self.apply(changes);
        self.heed_doubts();
    }

    pub fn count_build(&mut self) {
        self.builds += 1;
    }

    pub fn is_throwaway(&self) -> bool {
        self.builds + u32::from(self.was_built_before) <= 1
            && self.graph.actions.len() <= FEW_ACTIONS
            && self.units().nth(1).is_none()
    }

    fn watch_if_worthwhile(&mut self) {
        let is_wanted =
            self.services().is_resident && !self.is_throwaway() && !self.db.tracker.borrow().is_watching();
        // Without a watcher every file is polled, which is slower and as right.
        match is_wanted.then(|| Watcher::start(&self.services().scratch, self.wake.clone())) {
            Some(Ok(watcher)) => self.db.tracker.get_mut().watch_with(watcher, &self.db.paths),
            Some(Err(_)) => self.lacks_watcher = true,
            None => {}
        }
    }

    /// Once for a workspace.
    pub fn take_watch_warning(&mut self) -> Option<String> {
        let is_short = self.lacks_watcher || self.db.tracker.borrow().is_short_of_watches();
        (is_short && !std::mem::replace(&mut self.has_warned_of_watches, true)).then(|| {
            "not every folder can be watched, so builds look at each file; raise fs.inotify.max_user_watches, max_user_instances or `ulimit -n`".into()
        })
    }

    /// Call after commands have run: they may have written anything, and the user may have too.
    pub fn disturb(&mut self) {
        let changes = self.db.tracker.get_mut().disturb(&self.db.paths);
        self.apply(changes);
    }

    /// Looks again at those of `files` that the watcher does not cover, if a command has run since.
    pub fn poll(&mut self, files: impl IntoIterator<Item = FileId>) {
        let tracker = self.db.tracker.get_mut();
        let changes: Vec<Change> =
            files.into_iter().filter_map(|file| tracker.poll(file, &self.db.paths)).collect();
        self.apply(changes);
    }

    pub fn refresh(&mut self, file: FileId, own: Option<Stamp>) {
        let change = self.db.tracker.get_mut().refresh(file, own, &self.db.paths);
        self.apply(change);
    }

    pub fn refresh_outputs(&mut self, id: ActionId) {
        self.graph[id].outputs.clone().into_iter().for_each(|output| self.refresh(output, None));
    }

    fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.db.apply(&change);
            if self.db.interest(change.file) != Interest::None {
                self.disk = Arc::default();
            }
            let is_folder = [change.before, change.stamp]
                .iter()
                .all(|stamp| stamp.is_some_and(|stamp| stamp.kind == Kind::Folder));
            let is_written = self.db.is_output(change.file)
                || self.graph.producer(change.file).is_some_and(|action| !action.is_phony());
            self.edits += u64::from(change.before != change.stamp && !is_written && !is_folder);
            self.manifests.notice(change.file);
            self.unsettle_for(&change);
        }
    }
}
