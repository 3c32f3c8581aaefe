//! A workspace's database. Files become inputs when a query first asks for them.

use std::cell::{OnceCell, RefCell};
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use rbuild_protocol::{AsPath, Environment};
use rustc_hash::FxHashMap;
use salsa::{Durability, Setter};
use serde::{Deserialize, Serialize};

use super::file::File;
use super::include::{Lookup, Mode, Reading, Search, SearchPath};
use super::tool::{Tool, ToolName};
use super::unit::SetupInput;
use crate::cc::flags::is_native;
use crate::cc::setup::Setup;
use crate::cc::toolchain::{COMPILE_VARIABLES, LINK_VARIABLES, OVERRIDING_VARIABLES, TOOL_VARIABLES};
use crate::digest::Digest;
use crate::files::{Change, Checkout, Kind, Stamp, Tracker};
use crate::graph::paths::{join, tidy};
use crate::graph::{FileId, FileMap, Paths};
use crate::services::Services;
use crate::source::scan::Scan;
use crate::store::journal::{Notebook, Notes};

/// Which changes to a file can affect actions that do not list it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub enum Interest {
    #[default]
    None,
    Presence,
    Stamp,
}

#[salsa::input]
struct Variables {
    environment: Environment,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    input: Option<File>,
    interest: Interest,
    /// Outputs change all through a build; what depends on none of them need not be checked each time.
    is_output: bool,
}

/// One input for each distinct value. A query of one input costs its readers half the memory of a query
/// of several arguments, which salsa interns as a dependency of their own.
pub struct Interner<Key, Input>(RefCell<FxHashMap<Key, Input>>);

impl<Key, Input> Default for Interner<Key, Input> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<Key: Hash + Eq + Clone, Input: Copy> Interner<Key, Input> {
    pub(super) fn intern(&self, key: Key, create: impl FnOnce(Key) -> Input) -> Input {
        *self.0.borrow_mut().entry(key).or_insert_with_key(|key| create(key.clone()))
    }
}

#[salsa::db]
pub struct Database {
    storage: salsa::Storage<Self>,
    /// The build directory.
    pub root: BString,
    pub checkout: Arc<Checkout>,
    pub paths: Paths,
    pub services: Arc<Services>,
    pub tracker: RefCell<Tracker>,
    slots: RefCell<FileMap<Slot>>,
    variables: OnceCell<Variables>,
    pub(super) setups: Interner<Arc<Setup>, SetupInput>,
    pub(super) searches: Interner<(Arc<SearchPath>, bool), Search>,
    pub(super) tools: Interner<Arc<ToolName>, Tool>,
    pub(super) lookups: Interner<(Search, FileId, Mode), Lookup>,
    pub(super) readings: Interner<(Search, FileId), Reading>,
}

#[salsa::db]
pub trait Db: salsa::Database {
    fn this(&self) -> &Database;
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn this(&self) -> &Database {
        self
    }
}

/// Those that can change an output.
pub fn variables_that_matter() -> Vec<&'static str> {
    let others = &["PWD", "SOURCE_DATE_EPOCH"];
    [TOOL_VARIABLES, COMPILE_VARIABLES, LINK_VARIABLES, OVERRIDING_VARIABLES, others].concat()
}

impl Database {
    pub fn new(root: BString, services: Arc<Services>) -> Self {
        let (storage, paths, slots, variables) = Default::default();
        let (setups, searches, tools, lookups, readings) = Default::default();
        let tracker = RefCell::new(Tracker::new(&root));
        Self {
            storage,
            checkout: Arc::new(Checkout::around(&root)),
            root,
            paths,
            services,
            tracker,
            slots,
            variables,
            setups,
            searches,
            tools,
            lookups,
            readings,
        }
    }

    pub fn locate(&self, path: &[u8]) -> PathBuf {
        join(&self.root, path).as_path().to_owned()
    }

    pub fn absolute(&self, file: FileId) -> PathBuf {
        self.locate(&self.paths.get(file))
    }

    /// For a path that a command names or reports.
    pub fn id(&self, path: &[u8]) -> FileId {
        self.paths.intern(&tidy(path))
    }

    pub fn mark_output(&self, file: FileId) {
        self.slots.borrow_mut()[file].is_output = true;
    }

    pub fn is_output(&self, file: FileId) -> bool {
        self.slots.borrow()[file].is_output
    }

    pub fn interest(&self, file: FileId) -> Interest {
        self.slots.borrow()[file].interest
    }

    pub fn file(&self, id: FileId) -> File {
        let slot = self.slots.borrow()[id];
        slot.input.unwrap_or_else(|| {
            let stamp = self.stamp(id);
            let durability = if slot.is_output { Durability::LOW } else { Durability::HIGH };
            let file = File::builder(id, stamp.map(|stamp| stamp.kind), stamp)
                .durability(durability)
                .id_durability(Durability::NEVER_CHANGE)
                .new(self);
            *self.slots.borrow_mut()[id].input.insert(file)
        })
    }

    /// For a file that a query reads and no action lists.
    pub(super) fn file_of_interest(&self, id: FileId, interest: Interest) -> File {
        self.take_interest(id, interest);
        self.file(id)
    }

    pub fn take_interest(&self, file: FileId, interest: Interest) {
        let slot = &mut self.slots.borrow_mut()[file];
        slot.interest = slot.interest.max(interest);
    }

    pub fn has_native_tool(&self) -> bool {
        self.tools.0.borrow().keys().any(|name| is_native(&name.flags))
    }

    /// Outside of queries only: it records no dependency.
    pub fn stamp(&self, file: FileId) -> Option<Stamp> {
        self.tracker.borrow_mut().stamp(file, &self.paths)
    }

    /// The file has been as it is since this time, if not longer.
    pub fn steady_since(&self, file: FileId) -> i64 {
        self.tracker.borrow().steady_since(file)
    }

    pub fn digest(&self, file: FileId) -> Digest {
        super::digest(self, self.file(file))
    }

    /// Makes queries see the change.
    pub fn apply(&mut self, change: &Change) {
        if let Some(stamp) = change.stamp.filter(|stamp| Some(*stamp) == change.before) {
            self.services.contents.forget(&stamp);
        }
        let Some(file) = self.slots.borrow()[change.file].input else { return };
        file.set_stamp(self).to(change.stamp);
        let kind: Option<Kind> = change.stamp.map(|stamp| stamp.kind);
        if file.kind(self) != kind {
            file.set_kind(self).to(kind);
        }
    }

    pub fn environment(&self) -> &Environment {
        self.variables.get().expect("each request sets the environment first").environment(self)
    }

    /// Keeps the variables that matter, and says whether they have changed.
    pub fn set_environment(&mut self, all: &Environment) -> bool {
        let environment = all.only(&variables_that_matter());
        let variables = *self
            .variables
            .get_or_init(|| Variables::builder(environment.clone()).durability(Durability::HIGH).new(self));
        let has_changed = *variables.environment(self) != environment;
        if has_changed {
            variables.set_environment(self).to(environment);
        }
        has_changed
    }
}

impl Notebook for Database {
    fn notes(&self, file: FileId, digest: Digest) -> Notes {
        let stamp = self.stamp(file).filter(|stamp| self.services.contents.known(stamp) == Some(digest));
        // A file that is little else than includes is as quickly read again.
        let saves_work = |scan: &Arc<Scan>| stamp.is_none_or(|stamp| scan.size() as u64 <= stamp.size / 4);
        Notes { stamp, scan: self.services.sources.known_scan(digest).filter(saves_work) }
    }

    fn recall(&self, digest: Digest, notes: Notes) {
        notes.stamp.into_iter().for_each(|stamp| self.services.contents.remember(stamp, digest));
        notes.scan.into_iter().for_each(|scan| self.services.sources.remember_scan(digest, scan));
    }
}
