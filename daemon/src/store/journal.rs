//! What was last done for each action of a build directory.
//!
//! `.rbuild/journal` is a line that names its version, then batches: a 32-bit little-endian length and
//! a sealed list of entries. Paths and versions are numbered in the order of their entries. Reading
//! stops at the first batch that is damaged, and what follows is built again.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use bstr::BString;
use rbuild_protocol::codec::{seal, unseal};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Provenance;
use crate::digest::Digest;
use crate::files::{Owner, Stamp};
use crate::graph::{ActionId, FileId, FileMap, Paths};
use crate::source::scan::Scan;

const HEADER: &[u8] = b"rbuild journal 2\n";
/// The same but for its scans, which lack some traits. They are dropped, and the file is written anew.
const FIRST_HEADER: &[u8] = b"rbuild journal 1\n";
const ENTRIES_IN_A_BATCH: usize = 4096;

/// A file with one content. Units share most of theirs.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct VersionId(u32);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The command, the tools and the variables.
    pub recipe: Digest,
    /// The recipe and all inputs.
    pub key: Digest,
    /// What is known before the command runs.
    pub declared: Box<[VersionId]>,
    pub discovered: Box<[VersionId]>,
    pub outputs: Box<[VersionId]>,
    pub milliseconds: u32,
    pub peak_memory: u64,
    /// What the command printed.
    pub warnings: BString,
    pub provenance: Provenance,
    /// A later attempt failed or was interrupted.
    pub failed: bool,
    /// What `rbuild why` says.
    pub story: Box<str>,
    /// Counts the builds that did any work.
    pub build: u32,
}

/// What saves reading a file again after a restart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notes {
    pub stamp: Option<Stamp>,
    pub scan: Option<Arc<Scan>>,
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Path(BString),
    Version { path: u32, digest: Digest, notes: Notes },
    Record { output: u32, record: Option<Arc<Record>> },
}

pub trait Notebook {
    fn notes(&self, file: FileId, digest: Digest) -> Notes;
    fn recall(&self, digest: Digest, notes: Notes);
}

#[derive(Default)]
pub struct Journal {
    path: PathBuf,
    records: FileMap<Option<Arc<Record>>>,
    versions: Vec<(FileId, Digest)>,
    version_ids: FxHashMap<(FileId, Digest), VersionId>,
    path_numbers: FileMap<Option<u32>>,
    path_count: u32,
    unwritten: Vec<Entry>,
    /// Of the file, as this daemon left it.
    stamp: Option<Stamp>,
    /// The file does not hold all that came before `unwritten`, or holds more.
    damaged: bool,
    /// The actions whose records have warnings.
    pub warned: BTreeSet<ActionId>,
    live_records: usize,
    written_records: usize,
    pub last_build: u32,
}

/// Gives each batch to `take` while that wants more. None unless the file is whole, and can be added to.
fn read_batches(path: &Path, mut take: impl FnMut(Vec<Entry>) -> Option<()>) -> Option<()> {
    let (mut file, mut bytes) = (BufReader::with_capacity(64 << 10, File::open(path).ok()?), Vec::new());
    let (mut header, mut length) = ([0; HEADER.len()], [0; 4]);
    file.read_exact(&mut header).ok().filter(|()| header == HEADER || header == FIRST_HEADER)?;
    while !file.fill_buf().ok()?.is_empty() {
        file.read_exact(&mut length).ok()?;
        bytes.clear();
        file.by_ref().take(u32::from_le_bytes(length).into()).read_to_end(&mut bytes).ok()?;
        let mut batch: Vec<Entry> = unseal(&bytes)?;
        for entry in batch.iter_mut().filter(|_| header == FIRST_HEADER) {
            if let Entry::Version { notes, .. } = entry {
                notes.scan = None;
            }
        }
        take(batch)?;
    }
    (header == HEADER).then_some(())
}

impl Journal {
    /// It is outdated until it has been loaded, if there is anything to load.
    pub fn unread(directory: &Path) -> Self {
        Self { path: directory.join("journal"), ..Self::default() }
    }

    pub fn load(&mut self, paths: &Paths, notebook: &impl Notebook) {
        const BYTES_THAT_REPAY_A_THREAD: u64 = 1 << 20;
        let (path, mut files) = (std::mem::take(&mut self.path), Vec::new());
        *self = Self { stamp: Stamp::of(&path), path: path.clone(), ..Self::default() };
        let is_large = self.stamp.is_some_and(|stamp| stamp.size > BYTES_THAT_REPAY_A_THREAD);
        let mut replay = |batch| self.replay(batch, &mut files, paths, notebook);
        let read = match is_large {
            false => read_batches(&path, replay),
            true => std::thread::scope(|scope| {
                let (sender, batches) = mpsc::sync_channel(4);
                let reader = scope.spawn(move || read_batches(&path, |batch| sender.send(batch).ok()));
                batches.into_iter().try_for_each(&mut replay).and(reader.join().ok()?)
            }),
        };
        self.damaged = read.is_none();
    }

    fn replay(
        &mut self,
        batch: Vec<Entry>,
        files: &mut Vec<FileId>,
        paths: &Paths,
        notebook: &impl Notebook,
    ) -> Option<()> {
        for entry in batch {
            match entry {
                Entry::Path(path) => {
                    let file = paths.intern(&path);
                    files.push(file);
                    self.number(file);
                }
                Entry::Version { path, digest, notes } => {
                    self.add_version(*files.get(path as usize)?, digest);
                    notebook.recall(digest, notes);
                }
                Entry::Record { output, record } => {
                    let mut versions = record.iter().flat_map(|record| record.versions());
                    versions.all(|id| (id.0 as usize) < self.versions.len()).then_some(())?;
                    drop(versions);
                    self.keep(*files.get(output as usize)?, record);
                }
            }
        }
        Some(())
    }

    /// Whether another daemon, or the user, has changed the file.
    pub fn is_outdated(&self) -> bool {
        Stamp::of(&self.path) != self.stamp
    }

    pub fn is_on_disk(&self) -> bool {
        self.stamp.is_some() && !self.damaged && !self.is_outdated() && !self.has_unwritten()
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    pub fn get(&self, action: ActionId) -> Option<&Arc<Record>> {
        self.records[action.0].as_ref()
    }

    pub fn records(&self) -> impl Iterator<Item = (ActionId, &Record)> {
        self.records.iter().filter_map(|(output, record)| Some((ActionId(output), &**record.as_ref()?)))
    }

    /// With repeats.
    pub fn known_files(&self) -> impl Iterator<Item = FileId> {
        self.versions.iter().map(|&(file, _)| file)
    }

    pub fn version(&self, id: VersionId) -> (FileId, Digest) {
        self.versions[id.0 as usize]
    }

    pub fn versions<'a>(&'a self, ids: &'a [VersionId]) -> impl Iterator<Item = (FileId, Digest)> + 'a {
        ids.iter().map(|&id| self.version(id))
    }

    pub fn files<'a>(&'a self, ids: &'a [VersionId]) -> impl Iterator<Item = FileId> + 'a {
        self.versions(ids).map(|(file, _)| file)
    }

    /// What the action read when it last ran, besides its declared inputs.
    pub fn discovered(&self, action: ActionId) -> impl Iterator<Item = FileId> {
        self.get(action).into_iter().flat_map(|record| self.files(&record.discovered))
    }

    fn number(&mut self, file: FileId) -> u32 {
        self.path_numbers[file] = Some(self.path_count);
        self.path_count += 1;
        self.path_count - 1
    }

    fn path_number(&mut self, file: FileId, paths: &Paths) -> u32 {
        self.path_numbers[file].unwrap_or_else(|| {
            self.unwritten.push(Entry::Path(paths.get(file)[..].into()));
            self.number(file)
        })
    }

    fn add_version(&mut self, file: FileId, digest: Digest) -> VersionId {
        let id = VersionId(self.versions.len() as u32);
        self.versions.push((file, digest));
        self.version_ids.insert((file, digest), id);
        id
    }

    pub fn intern(
        &mut self,
        versions: impl IntoIterator<Item = (FileId, Digest)>,
        paths: &Paths,
        notebook: &impl Notebook,
    ) -> Box<[VersionId]> {
        let intern = |(file, digest)| {
            self.version_ids.get(&(file, digest)).copied().unwrap_or_else(|| {
                let path = self.path_number(file, paths);
                self.unwritten.push(Entry::Version { path, digest, notes: notebook.notes(file, digest) });
                self.add_version(file, digest)
            })
        };
        versions.into_iter().map(intern).collect()
    }

    fn keep(&mut self, output: FileId, record: Option<Arc<Record>>) {
        self.last_build = self.last_build.max(record.as_ref().map_or(0, |record| record.build));
        match record.as_ref().is_some_and(|record| record.warned()) {
            true => self.warned.insert(ActionId(output)),
            false => self.warned.remove(&ActionId(output)),
        };
        self.live_records += usize::from(record.is_some());
        self.live_records -= usize::from(std::mem::replace(&mut self.records[output], record).is_some());
        self.written_records += 1;
    }

    pub fn put(&mut self, action: ActionId, record: Option<Record>, paths: &Paths) {
        let (output, record) = (self.path_number(action.0, paths), record.map(Arc::new));
        self.unwritten.push(Entry::Record { output, record: record.clone() });
        self.keep(action.0, record);
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub fn is_mostly_history(&self) -> bool {
        self.written_records > 3 * self.live_records + 200
    }

    /// The next flush writes the file anew. Every [`VersionId`] changes.
    pub fn compact(&mut self, paths: &Paths, notebook: &impl Notebook) {
        let old = std::mem::take(self);
        for (action, record) in old.records() {
            let mut renumber = |ids| self.intern(old.versions(ids), paths, notebook);
            let (declared, discovered, outputs) =
                (renumber(&record.declared), renumber(&record.discovered), renumber(&record.outputs));
            self.put(action, Some(Record { declared, discovered, outputs, ..record.clone() }), paths);
        }
        (self.path, self.stamp) = (old.path, None);
    }

    /// The caller holds the build directory's lock.
    pub fn flush(&mut self, owner: Owner, paths: &Paths, notebook: &impl Notebook) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        if self.damaged || self.stamp.is_some() && self.is_outdated() {
            self.compact(paths, notebook);
        }
        let mut bytes = if self.stamp.is_none() { HEADER.to_vec() } else { Vec::new() };
        for batch in std::mem::take(&mut self.unwritten).chunks(ENTRIES_IN_A_BATCH) {
            let sealed = seal(&batch);
            bytes.extend_from_slice(&(sealed.len() as u32).to_le_bytes());
            bytes.extend_from_slice(&sealed);
        }
        let written = match self.stamp {
            None => owner.replace(&self.path, &bytes),
            Some(_) => {
                File::options().append(true).open(&self.path).and_then(|mut file| file.write_all(&bytes))
            }
        };
        (self.stamp, self.damaged) = (Stamp::of(&self.path), written.is_err());
        written.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
        })
    }
}

impl Record {
    pub fn warned(&self) -> bool {
        !self.warnings.is_empty()
    }

    fn versions(&self) -> impl Iterator<Item = &VersionId> {
        self.declared.iter().chain(&self.discovered).chain(&self.outputs)
    }
}
