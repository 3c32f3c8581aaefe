//! Which files the watcher speaks for. A folder, as it is spelled, is covered when every real folder on
//! the way to it is watched: its ancestors, and those that its symbolic links pass through.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;

use bstr::ByteSlice;
use rbuild_protocol::{AsPath, path_bytes};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Watcher;
use crate::graph::paths::{join, split};
use crate::graph::{FileId, Paths};

type FolderId = usize;

struct Folder {
    spelled: Box<[u8]>,
    covered: bool,
    files: Vec<FileId>,
    /// The folder itself, if its entries matter.
    itself: Option<FileId>,
}

pub struct Coverage {
    root: Vec<u8>,
    pub watcher: Watcher,
    folders: Vec<Folder>,
    by_spelling: FxHashMap<Box<[u8]>, FolderId>,
    /// Real paths, with the folders that resolve to each, and with those that pass through each.
    by_destination: FxHashMap<Vec<u8>, FxHashSet<FolderId>>,
    by_hop: FxHashMap<Vec<u8>, FxHashSet<FolderId>>,
    /// Real folders, and whether their watch holds.
    watched: BTreeMap<Vec<u8>, bool>,
}

/// The files to look at again.
#[derive(Default)]
pub struct Suspects {
    pub written: Vec<FileId>,
    /// Something happened to a folder on the way to these.
    pub displaced: Vec<FileId>,
}

impl Coverage {
    pub fn new(root: &[u8], watcher: Watcher) -> Self {
        Self {
            root: root.to_vec(),
            watcher,
            folders: Vec::new(),
            by_spelling: FxHashMap::default(),
            by_destination: FxHashMap::default(),
            by_hop: FxHashMap::default(),
            watched: BTreeMap::new(),
        }
    }

    /// Call once for a file, before its first `stat`.
    pub fn add(&mut self, file: FileId, path: &[u8], is_listed: bool) {
        let spelled = if is_listed { path } else { split(path).0 };
        let folder = self.by_spelling.get(spelled).copied().unwrap_or_else(|| {
            let id = self.folders.len();
            self.folders.push(Folder {
                spelled: spelled.into(),
                covered: false,
                files: Vec::new(),
                itself: None,
            });
            self.by_spelling.insert(spelled.into(), id);
            self.resolve(id);
            id
        });
        self.folders[folder].files.push(file);
        if is_listed {
            self.folders[folder].itself = Some(file);
        }
    }

    pub fn covers(&self, path: &[u8], is_listed: bool) -> bool {
        let (folder, name) = if is_listed { (path, &b"*"[..]) } else { split(path) };
        !matches!(name, b"" | b"." | b"..")
            && self.by_spelling.get(folder).is_some_and(|&id| self.folders[id].covered)
    }

    fn watch(&mut self, real: &[u8]) -> bool {
        self.watched.get(real).copied().unwrap_or_else(|| {
            let holds = self.watcher.watch(real.as_path());
            self.watched.insert(real.to_vec(), holds);
            holds
        })
    }

    fn resolve(&mut self, id: FolderId) {
        self.folders[id].covered = self.walk(id).is_some();
    }

    /// Watches each folder before looking into it. None if a step of the way cannot be watched.
    fn walk(&mut self, id: FolderId) -> Option<()> {
        const MOST_LINKS: usize = 40;
        let names = |path: &[u8]| path.rsplit_str("/").map(<[u8]>::to_vec).collect::<Vec<_>>();
        let mut ahead = names(&join(&self.root, &self.folders[id].spelled));
        let (mut real, mut links) = (b"/".to_vec(), 0);
        while let Some(name) = ahead.pop() {
            match &name[..] {
                b"" | b"." => continue,
                b".." => {
                    real = split(&real).0.to_vec();
                    continue;
                }
                _ => {}
            }
            let hop = join(&real, &name);
            self.by_hop.entry(hop.clone()).or_default().insert(id);
            self.watch(&real).then_some(())?;
            match fs::symlink_metadata(hop.as_path()) {
                Ok(entry) if entry.is_dir() => real = hop,
                Ok(entry) if entry.is_symlink() => {
                    links += 1;
                    let target =
                        path_bytes(fs::read_link(hop.as_path()).ok().filter(|_| links <= MOST_LINKS)?);
                    if target.starts_with(b"/") {
                        real = b"/".to_vec();
                    }
                    ahead.extend(names(&target));
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return None,
                // There is no such folder, and an event will say when there is.
                _ => return Some(()),
            }
        }
        self.by_destination.entry(real.clone()).or_default().insert(id);
        self.watch(&real).then_some(())
    }

    /// Passes the barrier. None if events were lost, after which this coverage is worthless.
    pub fn suspects(&mut self, paths: &Paths) -> Option<Suspects> {
        let (mut suspects, mut moved) = (Suspects::default(), FxHashSet::default());
        for real in self.watcher.barrier()? {
            if let Some(folders) = self.by_hop.remove(&real) {
                moved.extend(folders);
                self.unwatch_tree(&real);
            }
            let (parent, name) = split(&real);
            let spellings = self.by_destination.get(parent).into_iter().flatten();
            suspects.written.extend(spellings.clone().filter_map(|&id| self.folders[id].itself));
            suspects
                .written
                .extend(spellings.filter_map(|&id| paths.find(&join(&self.folders[id].spelled, name))));
        }
        for id in moved {
            self.resolve(id);
            suspects.displaced.extend(&self.folders[id].files);
        }
        Some(suspects)
    }

    fn unwatch_tree(&mut self, top: &[u8]) {
        let below = self.watched.range([top, b"/"].concat()..[top, b"0"].concat());
        let tree: Vec<Vec<u8>> = below.map(|(real, _)| real.clone()).chain([top.to_vec()]).collect();
        for real in tree {
            if self.watched.remove(&real) == Some(true) {
                self.watcher.unwatch(real.as_path());
            }
        }
    }
}
