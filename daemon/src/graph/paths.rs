//! Dense ids for paths as they are spelled: relative to the build directory, or absolute.

use std::borrow::Cow;
use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use bstr::ByteSlice;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct FileId(u32);

impl FileId {
    pub fn number(self) -> u32 {
        self.0
    }
}

#[derive(Default)]
pub struct Paths(RefCell<Table>);

#[derive(Default)]
struct Table {
    /// Each id beside half of its path's hash, so that growing and most misses touch no path.
    ids: HashTable<(FileId, u32)>,
    paths: Vec<Arc<[u8]>>,
}

fn short_hash(path: &[u8]) -> u32 {
    FxBuildHasher.hash_one(path) as u32
}

fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Table {
    fn find(&self, path: &[u8], hash: u32) -> Option<FileId> {
        let same = |&(id, known): &(FileId, u32)| known == hash && *self.paths[id.0 as usize] == *path;
        self.ids.find(widen(hash), same).map(|&(id, _)| id)
    }
}

impl Paths {
    pub fn intern(&self, path: &[u8]) -> FileId {
        let (mut table, hash) = (self.0.borrow_mut(), short_hash(path));
        table.find(path, hash).unwrap_or_else(|| {
            let id = FileId(table.paths.len() as u32);
            table.paths.push(path.into());
            table.ids.insert_unique(widen(hash), (id, hash), |&(_, hash)| widen(hash));
            id
        })
    }

    pub fn find(&self, path: &[u8]) -> Option<FileId> {
        self.0.borrow().find(path, short_hash(path))
    }

    pub fn get(&self, id: FileId) -> Arc<[u8]> {
        self.0.borrow().paths[id.0 as usize].clone()
    }

    pub fn append_to(&self, id: FileId, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(&self.0.borrow().paths[id.0 as usize]);
    }

    /// For messages.
    pub fn show(&self, id: FileId) -> String {
        self.get(id).to_str_lossy().into_owned()
    }
}

/// A value for every file; those never written hold the default.
#[derive(Default)]
pub struct FileMap<T> {
    values: Vec<T>,
    default: T,
}

impl<T> FileMap<T> {
    pub fn iter(&self) -> impl Iterator<Item = (FileId, &T)> {
        (0..).map(FileId).zip(&self.values)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.values.iter_mut()
    }
}

impl<T> Index<FileId> for FileMap<T> {
    type Output = T;

    fn index(&self, id: FileId) -> &T {
        self.values.get(id.0 as usize).unwrap_or(&self.default)
    }
}

impl<T: Default> IndexMut<FileId> for FileMap<T> {
    fn index_mut(&mut self, id: FileId) -> &mut T {
        if self.values.len() <= id.0 as usize {
            self.values.resize_with(id.0 as usize + 1, T::default);
        }
        &mut self.values[id.0 as usize]
    }
}

/// Ninja's spelling of a declared path: `.` and `..` are removed without asking the file system.
pub fn canonical(path: &[u8]) -> Cow<'_, [u8]> {
    simplify(path, true)
}

/// The spelling of a discovered path. It keeps `..`, whose meaning depends on symbolic links.
pub fn tidy(path: &[u8]) -> Cow<'_, [u8]> {
    simplify(path, false)
}

fn simplify(path: &[u8], fold_parents: bool) -> Cow<'_, [u8]> {
    let odd_pair =
        |found: bool, (&first, &second): (&u8, &u8)| found | (first == b'/') & (second | 1 == b'/');
    let suspect = path.iter().zip(path.get(1..).unwrap_or_default()).fold(false, odd_pair);
    if !suspect && !path.starts_with(b"./") && !path.ends_with(b"/") {
        return Cow::Borrowed(path);
    }
    let mut parts: Vec<&[u8]> = Vec::new();
    for part in path.split_str("/") {
        match part {
            b"" | b"." => {}
            b".." if fold_parents && parts.last().is_some_and(|last| *last != b"..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let root: &[u8] = if path.starts_with(b"/") { b"/" } else { b"" };
    let simple = [root, &parts.join(&b'/')].concat();
    Cow::Owned(if simple.is_empty() { b".".to_vec() } else { simple })
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    match folder {
        _ if name.starts_with(b"/") => name.to_vec(),
        b"" | b"." => name.to_vec(),
        [.., b'/'] => [folder, name].concat(),
        _ => [folder, b"/", name].concat(),
    }
}

/// The folder, `.` if none is spelled, and the last name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memrchr(b'/', path) {
        Some(slash) => (&path[..slash.max(1)], &path[slash + 1..]),
        None => (b".", path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_paths_fold_parents_and_discovered_ones_do_not() {
        for (path, declared, discovered) in [
            ("a/b", "a/b", "a/b"),
            ("./a//b/", "a/b", "a/b"),
            ("/bin/../lib/.x", "/lib/.x", "/bin/../lib/.x"),
            ("../../a/..", "../..", "../../a/.."),
            ("a/..", ".", "a/.."),
            ("/", "/", "/"),
        ] {
            assert_eq!(canonical(path.as_bytes()).as_bstr(), declared);
            assert_eq!(tidy(path.as_bytes()).as_bstr(), discovered);
        }
    }
}
