//! Finds headers for the preprocessor, and remembers which have been found under which names.

use std::sync::Arc;

use bstr::ByteSlice;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Unit;
use crate::digest::Digest;
use crate::hash::{self, Hash, Hasher};
use crate::source::lexed::Lexed;
use crate::source::search::{folder_of, spell};

/// Device and inode.
pub type Identity = (u64, u64);

pub struct Source {
    pub identity: Identity,
    pub digest: Digest,
    pub lexed: Arc<Lexed>,
}

impl Source {
    pub const NO_FILE: Identity = (0, 0);

    /// For text that is in no file.
    pub fn of_text(text: &[u8]) -> Arc<Self> {
        Arc::new(Self {
            identity: Self::NO_FILE,
            digest: Digest::of(text),
            lexed: Arc::new(Lexed::new(text)),
        })
    }
}

/// The file system, from the compiler's working directory.
pub trait Files {
    /// None if there is no such header.
    fn open(&self, path: &[u8]) -> Option<Arc<Source>>;
    /// Absolute, and with no link in it.
    fn real_path(&self, path: &[u8]) -> Option<Arc<[u8]>>;
}

pub(super) struct Header {
    pub path: Vec<u8>,
    pub source: Arc<Source>,
    pub is_system: bool,
    pub is_beside: bool,
    pub next_folder: Option<usize>,
}

impl Header {
    /// For one that was not searched for.
    pub fn alone(path: &[u8], source: Arc<Source>, is_system: bool) -> Self {
        Self { path: path.to_vec(), source, is_system, is_beside: false, next_folder: None }
    }
}

pub(super) struct Includer<'a> {
    pub path: &'a [u8],
    pub identity: Identity,
    pub is_system: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Beside,
    Folder(usize),
}

#[derive(Default)]
pub struct Includes {
    /// Each file that was included or tested for, with the first name under which it was found.
    found: FxHashMap<Identity, Vec<u8>>,
    once: FxHashSet<Identity>,
    once_texts: FxHashSet<Digest>,
    once_state: Hash,
    /// Of each name under which a file was found, in order, as a depfile would list them.
    listing: Hasher,
    listed: FxHashSet<Hash>,
    spellings: Spellings,
}

/// Clang keeps one name for each file and each folder, and its versions differ on which of several.
#[derive(Default)]
struct Spellings {
    /// For each spelling of a folder, the first spelling of that folder if it is another.
    folders: FxHashMap<Vec<u8>, Option<Arc<[u8]>>>,
    first_by_real_path: FxHashMap<Arc<[u8]>, Arc<[u8]>>,
    uncertain: FxHashSet<Identity>,
    /// Of all that decides the names of those files.
    history: Hash,
}

impl Spellings {
    fn note_folder(&mut self, unit: &Unit, folder: &[u8]) -> Option<Arc<[u8]>> {
        let folder = folder.strip_suffix(b"/").filter(|rest| !rest.is_empty()).unwrap_or(folder);
        if let Some(first) = self.folders.get(folder) {
            return first.clone();
        }
        let real = unit.files.real_path(folder);
        let first =
            real.map(|real| self.first_by_real_path.entry(real).or_insert_with(|| folder.into()).clone());
        let first = first.filter(|first| **first != *folder);
        self.folders.insert(folder.to_vec(), first.clone());
        first
    }

    fn doubt(&mut self, header: &Header, other_name: &[u8]) {
        self.uncertain.insert(header.source.identity);
        self.history = hash::combine([self.history, hash::of(&header.path), hash::of(other_name)]);
    }
}

impl Includes {
    pub(super) fn begin(&mut self, unit: &Unit) {
        if unit.dialect.is_clang {
            for folder in unit
                .options
                .search
                .folders
                .iter()
                .map(|folder| &folder[..])
                .chain([folder_of(unit.path, true)])
            {
                self.spellings.note_folder(unit, folder);
            }
        }
        self.note(unit, &Header::alone(unit.path, unit.source.clone(), false));
    }

    /// Clang reads a precompiled header back with absolute names, after it has met the unit's own folders.
    pub(super) fn leave_precompiled_header(&mut self, unit: &Unit) {
        if unit.dialect.is_clang {
            let folders = std::mem::take(&mut self.spellings).first_by_real_path;
            self.begin(unit);
            for (real, name) in folders {
                let name = if is_kept_by_precompiling(&name) { name } else { real.clone() };
                self.spellings.first_by_real_path.entry(real).or_insert(name);
            }
            let respelled = self
                .found
                .iter_mut()
                .filter(|(file, name)| **file != unit.source.identity && !is_kept_by_precompiling(name));
            respelled.for_each(|(_, name)| name.clear());
        }
    }

    pub(super) fn find(
        &mut self,
        unit: &Unit,
        includer: &Includer,
        name: &[u8],
        start: Start,
    ) -> Option<Header> {
        let (search, is_clang) = (&unit.options.search, unit.dialect.is_clang);
        let (beside, first) = match start {
            Start::Folder(first) if !name.starts_with(b"/") => (None, first),
            _ => (Some((None, folder_of(includer.path, is_clang))), 0),
        };
        let searched = search.folders_from(first).map(|(index, folder)| (Some(index), folder));
        let (index, folder, mut path, source) =
            beside.into_iter().chain(searched).find_map(|(index, folder)| {
                let path = spell(folder, name);
                if is_clang && name.contains(&b'/') {
                    self.spellings.note_folder(unit, folder_of(&path, true));
                }
                unit.files.open(&path).map(|source| (index, folder, path, source))
            })?;
        let is_beside = index.is_none() && !name.starts_with(b"/");
        let in_system_folder = index.map_or(is_beside && includer.is_system, |index| search.is_system(index));
        if in_system_folder
            && unit.options.shortens_system_headers
            && let Some(real) = unit.files.real_path(&path).filter(|real| real.len() < path.len())
        {
            path = real.to_vec();
        }
        // Versions of Clang differ on where `#include_next` goes on from a file that was beside its includer.
        let next_folder = index.map(|index| index + 1).or((is_beside && !is_clang).then_some(0));
        let header = Header {
            path,
            source,
            is_system: includer.is_system || in_system_folder,
            is_beside,
            next_folder,
        };
        if is_clang {
            let inherits_doubt = is_beside && self.has_uncertain_name(includer.identity);
            match self.spellings.note_folder(unit, folder) {
                Some(first) => self.spellings.doubt(&header, &first),
                None if inherits_doubt || header.path.contains_str("//") => {
                    self.spellings.doubt(&header, b"")
                }
                None => {}
            }
        }
        self.note(unit, &header);
        Some(header)
    }

    fn note(&mut self, unit: &Unit, header: &Header) {
        if header.source.identity == Source::NO_FILE {
            return;
        }
        let first = self.found.entry(header.source.identity).or_insert_with(|| header.path.clone());
        if unit.dialect.is_clang
            && (*first != header.path || self.spellings.uncertain.contains(&header.source.identity))
        {
            self.spellings.doubt(header, first);
        }
    }

    /// `how` tells apart the uses of a header that a depfile may list differently.
    pub(super) fn list(&mut self, header: &Header, how: u8) {
        let entry = hash::of(&header.path) ^ Hash::from(how << 1 | u8::from(header.is_system));
        if self.listed.insert(entry) {
            self.listing.hash(entry);
        }
    }

    pub(super) fn read_once(&mut self, source: &Source) {
        if self.once.insert(source.identity) {
            self.once_texts.insert(source.digest);
            self.once_state ^= hash::combine([source.identity.0.into(), source.identity.1.into()]);
        }
    }

    pub(super) fn was_read_once(&self, source: &Source) -> bool {
        self.once.contains(&source.identity)
    }

    /// GCC goes by the text and the time of a `#pragma once` file, so it may take this one for another.
    pub(super) fn has_twin(&self, source: &Source) -> bool {
        self.once_texts.contains(&source.digest)
    }

    pub(super) fn has_uncertain_name(&self, file: Identity) -> bool {
        self.spellings.uncertain.contains(&file)
    }

    pub(super) fn state(&self) -> Hash {
        self.once_state
    }

    pub fn has_found(&self, file: Identity) -> bool {
        self.found.contains_key(&file)
    }

    /// Two runs with the same one give the same depfile.
    pub fn listing(&mut self) -> Hash {
        self.listing.finish()
    }

    /// Two runs with the same one give the same names to the files whose names are uncertain.
    pub fn name_history(&self) -> Hash {
        self.spellings.history
    }
}

/// Whether a file has the same name after Clang has written it to a precompiled header and read it back.
pub fn is_kept_by_precompiling(path: &[u8]) -> bool {
    path.starts_with(b"/") && !path.contains_str("/./") && !path.contains_str("//") && !path.ends_with(b"/.")
}
