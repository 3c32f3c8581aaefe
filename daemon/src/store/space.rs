//! Keeps the cache within its size. A ledger holds a running total, so that only trimming lists the cache.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Shelf, Store};

#[derive(Clone, Copy, Default, PartialEq, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub bytes: u64,
    /// The part of `bytes` in archives and link results.
    pub link_bytes: u64,
    pub entries: u64,
}

fn on_disk(size: u64) -> u64 {
    size.next_multiple_of(4096)
}

impl Usage {
    pub(super) fn add(&mut self, shelf: Shelf, size: u64) {
        self.bytes += on_disk(size);
        self.link_bytes += if shelf == Shelf::Links { on_disk(size) } else { 0 };
        self.entries += 1;
    }

    fn fits(&self, limit: u64) -> bool {
        self.bytes <= limit && self.link_bytes <= limit / 4
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Turnover {
    pub added: Usage,
    pub replaced: Usage,
}

impl Turnover {
    fn after(&self, before: Usage) -> Usage {
        let sum = |part: fn(&Usage) -> u64| {
            (part(&before) + part(&self.added)).saturating_sub(part(&self.replaced))
        };
        Usage {
            bytes: sum(|usage| usage.bytes),
            link_bytes: sum(|usage| usage.link_bytes),
            entries: sum(|usage| usage.entries),
        }
    }
}

struct Entry {
    shelf: Shelf,
    path: PathBuf,
    size: u64,
    used: (i64, i64),
}

fn children(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

impl Store {
    fn entries(&self) -> impl Iterator<Item = Entry> {
        Shelf::VARIANTS.iter().copied().flat_map(|shelf| {
            children(&self.root.join(shelf.name())).flat_map(|shard| children(&shard.path())).filter_map(
                move |entry| {
                    let file = entry.metadata().ok()?;
                    Some(Entry {
                        shelf,
                        path: entry.path(),
                        size: file.size(),
                        used: (file.mtime(), file.mtime_nsec()),
                    })
                },
            )
        })
    }

    pub fn usage(&self) -> Usage {
        let ledger = self.update("ledger", |known| known.unwrap_or_else(|| self.evict(u64::MAX)));
        self.unaccounted.lock().after(ledger.unwrap_or_default())
    }

    pub fn has_unaccounted(&self) -> bool {
        *self.unaccounted.lock() != Turnover::default() || *self.counted.lock() != Default::default()
    }

    /// Accounts for new entries, and trims if they have taken the cache over `limit`.
    pub fn keep_within(&self, limit: u64) {
        let turnover = std::mem::take(&mut *self.unaccounted.lock());
        self.tally();
        self.update("ledger", |known: Option<Usage>| {
            known
                .map(|known| turnover.after(known))
                .filter(|usage| usage.fits(limit))
                .unwrap_or_else(|| self.evict(limit))
        });
    }

    pub fn trim(&self, limit: u64) {
        self.update("ledger", |_| self.evict(limit));
    }

    /// Removes the least recently used entries, link results first, and leaves a tenth free so that the
    /// next build need not list the cache again.
    fn evict(&self, limit: u64) -> Usage {
        *self.unaccounted.lock() = Turnover::default();
        let mut entries: Vec<Entry> = self.entries().collect();
        let mut usage = Usage::default();
        entries.iter().for_each(|entry| usage.add(entry.shelf, entry.size));
        if usage.fits(limit) {
            return usage;
        }
        let goal = limit / 10 * 9;
        entries.sort_unstable_by_key(|entry| entry.used);
        // The newest link results stay, or a full cache would never hold one.
        let link_goal = if usage.bytes > limit { goal / 8 } else { goal / 4 };
        for links_only in [true, false] {
            entries.retain(|entry| {
                let is_link = entry.shelf == Shelf::Links;
                let goes =
                    if links_only { is_link && usage.link_bytes > link_goal } else { usage.bytes > goal };
                if goes && fs::remove_file(&entry.path).is_ok() {
                    usage.bytes -= on_disk(entry.size);
                    usage.link_bytes -= if is_link { on_disk(entry.size) } else { 0 };
                    usage.entries -= 1;
                }
                !goes
            });
        }
        usage
    }

    /// A folder for files that are too large for the runtime directory, and last no longer than this daemon.
    pub fn workshop(&self) -> std::io::Result<tempfile::TempDir> {
        let drafts = self.root.join("drafts");
        super::create_private_folders(&drafts)?;
        tempfile::TempDir::with_prefix_in(format!("{}-", std::process::id()), drafts)
    }

    /// Removes what a killed daemon was writing.
    pub fn sweep_drafts(&self) {
        for draft in children(&self.root.join("drafts")) {
            let writer = draft.file_name().to_str().and_then(|name| name.split('-').next()?.parse().ok());
            if writer.and_then(Pid::from_raw).is_none_or(|writer| test_kill_process(writer).is_err()) {
                let _ = fs::remove_file(draft.path()).or_else(|_| fs::remove_dir_all(draft.path()));
            }
        }
    }
}
