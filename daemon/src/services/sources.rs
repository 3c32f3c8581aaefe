//! What has been learnt from source text, by its digest.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Services;
use crate::digest::Digest;
use crate::files::unless_short;
use crate::source::lexed::{Lexed, MOST_BYTES};
use crate::source::scan::{Scan, scan};
use crate::store::Shelf;

/// Each edit adds a version, so a table is swept after this many, or after half as many as it holds.
const ADDITIONS_BEFORE_A_SWEEP: usize = 256;
const MOST_LEXED_BYTES: usize = 96 << 20;
/// Most files are sources, which one unit reads once.
const MOST_UNSHARED_BYTES: usize = 12 << 20;

#[derive(Default)]
pub struct Sources {
    scans: Mutex<FxHashMap<Digest, Arc<Scan>>>,
    added_scans: AtomicUsize,
    lexed: Mutex<LexedFiles>,
}

#[derive(Default)]
struct LexedFiles {
    /// Each with whether it has been asked for since the last sweep.
    table: FxHashMap<Digest, (Arc<Lexed>, bool)>,
    added: usize,
    added_bytes: usize,
}

fn is_sweep_due(added: usize, held: usize) -> bool {
    added > ADDITIONS_BEFORE_A_SWEEP.max(held / 2)
}

impl LexedFiles {
    fn get(&mut self, digest: Digest) -> Option<Arc<Lexed>> {
        let (lexed, is_shared) = self.table.get_mut(&digest)?;
        *is_shared = true;
        Some(lexed.clone())
    }

    fn insert(&mut self, digest: Digest, lexed: Arc<Lexed>) {
        (self.added, self.added_bytes) = (self.added + 1, self.added_bytes + lexed.size());
        if self.added_bytes > MOST_UNSHARED_BYTES || is_sweep_due(self.added, self.table.len()) {
            (self.added, self.added_bytes) = (0, 0);
            self.table
                .retain(|_, (lexed, is_shared)| std::mem::take(is_shared) || Arc::strong_count(lexed) > 1);
            if self.table.values().map(|(lexed, _)| lexed.size()).sum::<usize>() > MOST_LEXED_BYTES {
                self.table.clear();
            }
        }
        self.table.insert(digest, (lexed, false));
    }
}

/// Nobody edits these, so their text is not kept and their changes are not analysed.
pub fn is_system_file(path: &[u8]) -> bool {
    let folders = [
        "/usr/include/",
        "/usr/lib/",
        "/usr/lib64/",
        "/usr/local/include/",
        "/usr/bin/../",
        "/lib/",
        "/lib64/",
    ];
    folders.iter().any(|folder| path.starts_with(folder.as_bytes()))
}

impl Sources {
    pub fn known_scan(&self, digest: Digest) -> Option<Arc<Scan>> {
        self.scans.lock().get(&digest).cloned()
    }

    /// What only one unit has read would be swept unused if this many more are to be preprocessed.
    pub fn make_room_for(&self, units: usize) {
        if units > ADDITIONS_BEFORE_A_SWEEP {
            self.lexed.lock().table.retain(|_, (_, is_shared)| *is_shared);
        }
    }

    pub fn remember_scan(&self, digest: Digest, scan: Arc<Scan>) {
        self.scans.lock().insert(digest, scan);
    }

    /// Those that a journal has recalled do not count, since no query holds them yet.
    fn add_scan(&self, digest: Digest, scan: Arc<Scan>) {
        let mut scans = self.scans.lock();
        if is_sweep_due(self.added_scans.fetch_add(1, Ordering::Relaxed), scans.len()) {
            self.added_scans.store(0, Ordering::Relaxed);
            scans.retain(|_, scan| Arc::strong_count(scan) > 1);
        }
        scans.insert(digest, scan);
    }
}

impl Services {
    /// The tokens of the text with this digest, which is at `path` or else in the cache.
    pub fn lexed(&self, digest: Digest, path: Option<&Path>) -> Option<Arc<Lexed>> {
        if let Some(lexed) = self.sources.lexed.lock().get(digest) {
            return Some(lexed);
        }
        let current =
            path.and_then(|path| std::fs::read(path).ok()).filter(|text| Digest::of(text) == digest);
        let lexed = Arc::new(Lexed::new(&current.or_else(|| self.store.blob(Shelf::Sources, digest))?));
        self.sources.lexed.lock().insert(digest, lexed.clone());
        Some(lexed)
    }

    /// Of a version that is no longer on disk.
    pub fn earlier_scan(&self, digest: Digest) -> Option<Arc<Scan>> {
        self.sources
            .known_scan(digest)
            .or_else(|| Some(Arc::new(scan(&self.store.blob(Shelf::Sources, digest)?))))
    }

    /// Scans the file, and keeps its text for analysing later edits.
    pub fn scan(self: &Arc<Self>, path: &Path) -> Arc<Scan> {
        let text = unless_short(path, std::fs::read(path)).unwrap_or_default();
        let (digest, scan) = (Digest::of(&text), Arc::new(scan(&text)));
        self.sources.add_scan(digest, scan.clone());
        if text.len() <= MOST_BYTES && !is_system_file(&rbuild_protocol::path_bytes(path)) {
            self.store_later(move |store| _ = store.put_blob(Shelf::Sources, digest, &text[..]));
        }
        scan
    }
}
