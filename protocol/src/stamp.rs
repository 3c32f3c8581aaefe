//! What `stat` says of a file. Stamps are compared for equality, so an older file is a change too.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Special,
}

/// Times are nanoseconds since the epoch.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: Kind,
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let kind = match file.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Folder,
            _ => Kind::Special,
        };
        let nanoseconds = |seconds: i64, fraction| seconds.saturating_mul(SECOND).saturating_add(fraction);
        Self {
            kind,
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed: nanoseconds(file.ctime(), file.ctime_nsec()),
        }
    }
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::from)
    }

    /// The latest moment at which the write behind this stamp can have happened, on a file system
    /// that keeps only seconds.
    pub fn written_by(&self) -> i64 {
        self.changed + if self.changed % SECOND == 0 { 2 * SECOND } else { 0 }
    }

    /// Whether a write at `time` could leave this stamp as it is, because the kernel's clock moves in ticks.
    pub fn is_racy(&self, time: i64) -> bool {
        const TWO_TICKS: i64 = SECOND / 50;
        time < self.written_by() + TWO_TICKS
    }

    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

/// What a daemon last saw of a file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Observation {
    pub stamp: Option<Stamp>,
    /// It cannot have changed and kept this stamp.
    pub is_certain: bool,
    /// With either of these, a folder's own stamp matters.
    pub always_polled: bool,
    pub is_listed: bool,
}

impl Observation {
    pub fn holds(&self, now: Option<Stamp>) -> bool {
        match self.stamp.zip(now) {
            Some((then, now)) if then.kind == Kind::Folder && !self.is_listed && !self.always_polled => {
                (then.kind, then.identity()) == (now.kind, now.identity())
            }
            _ => self.is_certain && self.stamp == now,
        }
    }
}
