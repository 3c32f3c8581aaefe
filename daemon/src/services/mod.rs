//! What all workspaces of a daemon share.

mod errand;
mod preprocessing;
mod slots;
mod sources;
mod toolchains;
mod workers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use errand::{Compiled, Errand, Word};
pub use preprocessing::{Compiler, Disk, Preprocessing};
pub use slots::{Slot, Slots};
pub use sources::{Sources, is_system_file};
pub use toolchains::Toolchains;
pub use workers::{Busy, Workers};

use crate::files::Contents;
use crate::remote::Remotes;
use crate::store::Store;

pub struct Services {
    pub store: Store,
    pub(crate) remotes: Remotes,
    checksums: errand::Checksums,
    pub contents: Contents,
    pub sources: Sources,
    pub toolchains: Toolchains,
    dialects: preprocessing::Dialects,
    pub workers: Workers,
    pub slots: Arc<Slots>,
    /// A private folder for short-lived files, which goes when the daemon does.
    pub scratch: PathBuf,
    /// The directory of the latest requested build, which alone is built on save.
    pub last_built: parking_lot::Mutex<bstr::BString>,
    /// False for the daemon of a single build, which neither watches nor works ahead.
    pub is_resident: bool,
}

impl Services {
    pub fn new(
        cache: &Path,
        scratch: PathBuf,
        is_resident: bool,
        runtime: tokio::runtime::Handle,
    ) -> Arc<Self> {
        let (remotes, checksums, contents, sources, toolchains, dialects, slots, last_built) =
            Default::default();
        let (store, workers) = (Store::open(cache), Workers::new(runtime));
        Arc::new(Self {
            store,
            remotes,
            checksums,
            contents,
            sources,
            toolchains,
            dialects,
            workers,
            slots,
            scratch,
            last_built,
            is_resident,
        })
    }

    pub fn keep_cache_within(self: &Arc<Self>, limit: u64) {
        if self.store.has_unaccounted() || self.workers.is_writing() {
            let (services, busy) = (self.clone(), self.workers.busy());
            // Not on a worker, since it waits for them.
            std::thread::spawn(move || {
                services.workers.wait_for_writes();
                services.store.keep_within(limit);
                drop(busy);
            });
        }
    }

    /// Runs a write to the cache off the critical path.
    pub fn store_later(self: &Arc<Self>, write: impl FnOnce(&Store) + Send + 'static) {
        let services = self.clone();
        self.workers.write(move || write(&services.store));
    }
}
