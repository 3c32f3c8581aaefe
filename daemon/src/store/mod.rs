//! What outlives the daemon: the cache, which any number of daemons may share, and each build
//! directory's journal. A fault in either is a miss.
//!
//! The cache is `v1/SHELF/XX/DIGEST`. A blob is a file's bytes, named by their digest. Every other
//! entry is a record: 16 bytes of its body's digest, then the body in the protocol's codec.
//! An entry's modification time is when it was last used. Beside the shelves are the records `ledger` and
//! `tally`, and `drafts`, where entries are written. `journals/DIGEST` is a folder for `rbuild cc`.

pub mod journal;
mod offers;
mod pack;
mod results;
mod space;
mod tally;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

pub use offers::{Miss, Offer};
pub use pack::Item;
use parking_lot::Mutex;
use rbuild_protocol::codec::{seal, unseal};
pub use results::{ActionResult, Blob, Provenance};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use space::Usage;
pub use tally::Column;

use crate::digest::Digest;

const VERSION: &str = "v1";

#[derive(Clone, Copy, PartialEq, Eq, Debug, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Shelf {
    /// Blobs that compiles wrote.
    Objects,
    /// Blobs that archivers and linkers wrote.
    Links,
    /// Blobs of source text, against which a later edit is judged.
    Sources,
    Results,
    /// For each recipe, the lists of files that it has been seen to read.
    Lists,
    Offers,
    Toolchains,
    Journals,
}

impl Shelf {
    /// Below the top of a cache, local or remote.
    pub fn entry_name(self, digest: Digest) -> String {
        let name = digest.to_string();
        format!("{VERSION}/{}/{}/{}", self.name(), &name[..2], &name[2..])
    }

    fn name(self) -> &'static str {
        self.into()
    }
}

pub struct Store {
    root: PathBuf,
    drafts: AtomicU64,
    /// Written since the ledger was last brought up to date.
    unaccounted: Mutex<space::Turnover>,
    counted: Mutex<tally::Tally>,
    /// The last failure to write, until a build has told the user.
    fault: Mutex<Option<String>>,
}

fn create_private_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Tries again once the folder is there, which saves asking first.
fn in_folder<T>(path: &Path, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    attempt().or_else(|_| {
        create_private_folders(path.parent().unwrap_or(path))?;
        attempt()
    })
}

/// Copies, and fails unless the bytes have the digest.
fn copy_checked(mut from: impl Read, mut to: impl Write, digest: Digest) -> io::Result<()> {
    let (mut hasher, mut chunk) = (blake3::Hasher::new(), [0; 64 << 10]);
    loop {
        let length = from.read(&mut chunk)?;
        if length == 0 {
            let is_whole = Digest::from(hasher.finalize()) == digest;
            return if is_whole { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) };
        }
        hasher.update(&chunk[..length]);
        to.write_all(&chunk[..length])?;
    }
}

impl Store {
    pub fn open(cache: &Path) -> Self {
        // Daemons in different containers can have one process id.
        let (drafts, (unaccounted, counted, fault)) =
            (AtomicU64::new(crate::files::now() as u64), Default::default());
        Self { root: cache.join(VERSION), drafts, unaccounted, counted, fault }
    }

    /// For a directory in which `rbuild cc` is called, where rbuild leaves nothing of its own.
    pub fn journal_folder(&self, directory: &[u8]) -> PathBuf {
        self.root.join(Shelf::Journals.name()).join(Digest::of(directory).to_string())
    }

    pub fn take_fault(&self) -> Option<String> {
        self.fault.lock().take()
    }

    fn path(&self, shelf: Shelf, digest: Digest) -> PathBuf {
        self.root.with_file_name(shelf.entry_name(digest))
    }

    /// Opens an entry, and counts that as a use.
    fn entry(&self, shelf: Shelf, digest: Digest) -> Option<File> {
        File::open(self.path(shelf, digest)).ok().inspect(|file| drop(file.set_modified(SystemTime::now())))
    }

    pub fn has(&self, shelf: Shelf, digest: Digest) -> bool {
        self.entry(shelf, digest).is_some()
    }

    pub fn remove(&self, shelf: Shelf, digest: Digest) {
        let _ = fs::remove_file(self.path(shelf, digest));
    }

    fn read(&self, shelf: Shelf, digest: Digest) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.entry(shelf, digest)?.read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// An entry appears whole or not at all.
    fn publish(&self, shelf: Shelf, digest: Digest, write: impl FnOnce(&mut File) -> io::Result<()>) -> bool {
        let name = format!("drafts/{}-{}", std::process::id(), self.drafts.fetch_add(1, Ordering::Relaxed));
        let (draft, path) = (self.root.join(name), self.path(shelf, digest));
        let published = in_folder(&draft, || File::create_new(&draft)).and_then(|mut file| {
            write(&mut file)?;
            self.unaccounted.lock().added.add(shelf, file.stream_position()?);
            in_folder(&path, || fs::rename(&draft, &path))
        });
        if let Err(error) = &published {
            let _ = fs::remove_file(&draft);
            if error.kind() != io::ErrorKind::InvalidData {
                *self.fault.lock() =
                    Some(format!("cannot write to the cache in {}: {error}", self.root.display()));
            }
        }
        published.is_ok()
    }

    pub fn record<T: DeserializeOwned>(&self, shelf: Shelf, key: Digest) -> Option<T> {
        unseal(&self.read(shelf, key)?)
    }

    pub fn put_record(&self, shelf: Shelf, key: Digest, value: &impl Serialize) {
        let before = self.path(shelf, key).metadata();
        if self.publish(shelf, key, |file| file.write_all(&seal(value)))
            && let Ok(before) = before
        {
            self.unaccounted.lock().replaced.add(shelf, before.len());
        }
    }

    /// For a record that all daemons change, each in its turn. None if it cannot be opened.
    fn update<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        change: impl FnOnce(Option<T>) -> T,
    ) -> Option<T> {
        let path = self.root.join(name);
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path).ok()?;
        let mut bytes = Vec::new();
        let _ = file.lock().and_then(|()| file.read_to_end(&mut bytes));
        let changed = change(unseal(&bytes));
        let bytes = seal(&changed);
        let _ = file.write_all_at(&bytes, 0).and_then(|()| file.set_len(bytes.len() as u64));
        Some(changed)
    }

    pub fn blob(&self, shelf: Shelf, digest: Digest) -> Option<Vec<u8>> {
        let bytes = self.read(shelf, digest)?;
        if Digest::of(&bytes) != digest {
            self.remove(shelf, digest);
            return None;
        }
        Some(bytes)
    }

    /// False if the bytes do not have the digest, or cannot be written.
    pub fn put_blob(&self, shelf: Shelf, digest: Digest, bytes: impl Read) -> bool {
        self.has(shelf, digest) || self.publish(shelf, digest, |file| copy_checked(bytes, file, digest))
    }
}
