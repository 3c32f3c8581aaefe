//! The digests of files, remembered by stamp for all workspaces.

use std::fs::File;
use std::io;
use std::path::Path;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::{Kind, Stamp, now};
use crate::digest::{Digest, KeyBuilder};

/// A larger file is known by its stamp.
pub const HASH_LIMIT: u64 = 256 << 20;
const MOST_REMEMBERED: usize = 2_000_000;

#[derive(Default)]
pub struct Contents(Mutex<FxHashMap<(u64, u64), (Stamp, Digest)>>);

/// A file that stays readable even if it is deleted.
pub struct Opened {
    pub file: File,
    pub stamp: Stamp,
    pub digest: Digest,
}

/// A query would remember a file as unreadable though only the machine was short of something. So that ends
/// the workspace, with a panic whose message the client gets.
pub fn unless_short<T>(path: &Path, result: io::Result<T>) -> Option<T> {
    let is_shortage = |error: &io::Error| {
        matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
    };
    result.inspect_err(|error| assert!(!is_shortage(error), "cannot read {}: {error}", path.display())).ok()
}

/// For what is not read. It leaves out the device, whose number can change with a reboot.
fn stand_in(stamp: &Stamp) -> Digest {
    KeyBuilder::new("stamp").value(&(stamp.inode, stamp.size, stamp.modified, stamp.changed)).finish()
}

impl Contents {
    pub fn known(&self, stamp: &Stamp) -> Option<Digest> {
        self.0.lock().get(&stamp.identity()).filter(|(known, _)| known == stamp).map(|&(_, digest)| digest)
    }

    pub fn remember(&self, stamp: Stamp, digest: Digest) {
        let mut table = self.0.lock();
        if table.len() >= MOST_REMEMBERED {
            table.clear();
        }
        table.insert(stamp.identity(), (stamp, digest));
    }

    pub fn forget(&self, stamp: &Stamp) {
        self.0.lock().remove(&stamp.identity());
    }

    /// The digest of the file that had `stamp`. What cannot be read is known by its stamp.
    pub fn digest(&self, path: &Path, stamp: &Stamp) -> Digest {
        if let Some(digest) = self.known(stamp) {
            return digest;
        }
        if stamp.kind != Kind::File {
            return stand_in(stamp);
        }
        let started = now();
        let Some(opened) = unless_short(path, Self::read(path)) else { return stand_in(stamp) };
        if !opened.stamp.is_racy(started) {
            self.remember(opened.stamp, opened.digest);
        }
        opened.digest
    }

    /// Hashes what a command has just written. Its stamp is trusted at once: the writer has gone.
    pub fn output(&self, path: &Path) -> io::Result<Opened> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Self::read(path).inspect(|opened| self.remember(opened.stamp, opened.digest))
    }

    fn read(path: &Path) -> io::Result<Opened> {
        let file = File::open(path)?;
        let stamp = Stamp::from(&file.metadata()?);
        let digest = match stamp.size > HASH_LIMIT {
            true => stand_in(&stamp),
            false => blake3::Hasher::new().update_reader(&file)?.finalize().into(),
        };
        Ok(Opened { file, stamp, digest })
    }
}
