//! The files that a unit reads, or could.

use super::Db;
use super::file::{probe, read};
use super::include::{header, search_path};
use super::unit::{UnitShape, command_line};
use crate::files::Kind;
use crate::graph::FileId;
use crate::graph::paths::join;
use crate::source::scan::{Traits, file_names};
use bstr::BString;
use rustc_hash::{FxHashMap, FxHashSet};

pub fn included<'db>(db: &'db dyn Db, unit: &UnitShape, file: FileId) -> &'db [FileId] {
    &header(db, search_path(db, unit.setup), file).found
}

/// Every file to which an include in `files` leads, whether or not its branch was taken.
pub fn found_headers(db: &dyn Db, unit: &UnitShape, files: &[FileId]) -> FxHashSet<FileId> {
    let search = search_path(db, unit.setup);
    let found = files.iter().flat_map(|&file| &header(db, search, file).found);
    found.chain(&command_line(db, unit.setup).found).copied().collect()
}

/// Adds what compilers leave out of a depfile.
pub fn complete_headers(db: &dyn Db, unit: &UnitShape, listed: Vec<FileId>, lists_all: bool) -> Vec<FileId> {
    let (this, search) = (db.this(), search_path(db, unit.setup));
    let mut seen = FxHashSet::default();
    let mut files: Vec<FileId> =
        [unit.source].into_iter().chain(listed).filter(|&file| seen.insert(file)).collect();
    if !lists_all {
        files.extend(command_line(db, unit.setup).found.iter().filter(|&&file| seen.insert(file)));
        let mut next = 0;
        while let Some(&file) = files.get(next) {
            next += 1;
            files.extend(header(db, search, file).found.iter().filter(|&&file| seen.insert(file)));
        }
    }
    // A header that was read under another name, through a link or as a `#pragma once` twin.
    let mut unlisted: Vec<FileId> =
        found_headers(db, unit, &files).into_iter().filter(|file| !seen.contains(file)).collect();
    let by_size: FxHashMap<u64, FileId> =
        files.iter().filter_map(|&file| Some((this.stamp(file)?.size, file))).collect();
    unlisted.retain(|&file| {
        let Some(stamp) = this.stamp(file).filter(|stamp| by_size.contains_key(&stamp.size)) else {
            return false;
        };
        files.iter().any(|&listed| {
            this.stamp(listed).is_some_and(|other| other.size == stamp.size)
                && this.digest(listed) == this.digest(file)
        })
    });
    unlisted.sort_by_key(|&file| this.paths.get(file));
    files.extend(unlisted);

    let mut traits = Traits::default();
    files.iter().for_each(|&file| traits |= header(db, search, file).traits);
    if traits.has(Traits::ASSEMBLER_READS) && !unit.asks_assembler(db) {
        add_quoted_files(db, unit, &mut files);
    }
    files
}

/// Adds each file that a string in the unit, or in such a file, could name to the assembler.
fn add_quoted_files(db: &dyn Db, unit: &UnitShape, files: &mut Vec<FileId>) {
    let (this, setup) = (db.this(), unit.setup.setup(db));
    let folders: Vec<BString> = [".".into()].into_iter().chain(setup.folders("-I")).collect();
    let (mut names, mut next) = (file_names(&bstr::join("\n", &setup.flags)), 0);
    loop {
        for name in names.drain(..) {
            let candidates = folders.iter().map(|folder| this.id(&join(folder, &name)));
            let new: Vec<FileId> =
                candidates.filter(|&id| probe(db, id) == Some(Kind::File) && !files.contains(&id)).collect();
            files.extend(new);
        }
        let Some(&file) = files.get(next) else { return };
        next += 1;
        if !crate::services::is_system_file(&this.paths.get(file)) {
            names = read(db, this.file(file))
                .filter(|text| !text.contains(&0))
                .map(|text| file_names(&text))
                .unwrap_or_default();
        }
    }
}
