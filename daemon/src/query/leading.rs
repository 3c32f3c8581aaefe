//! Which preamble is likely to fit a unit. Whether it does is checked beside the compile.

use super::Db;
use super::file::{File, read};
use super::include::{Search, follow, header};
use crate::digest::{Digest, KeyBuilder};
use crate::graph::FileId;
use crate::graph::paths::split;
use crate::hash;
use crate::reuse::preamble::prefix;
use crate::source::scan::{Include, Role};

/// For each directive before the file's first token, a hash of it and those before it, with the files
/// to which they lead.
#[salsa::tracked]
pub fn lead(db: &dyn Db, search: Search, file: File) -> Box<[u64]> {
    directives(db, search, file, usize::MAX)
}

/// Enough of it to tell a shared start. A cold build asks this of every unit, so it must stay small.
#[salsa::tracked]
pub fn short_lead(db: &dyn Db, search: Search, file: File) -> Box<[u64]> {
    directives(db, search, file, 16)
}

fn directives(db: &dyn Db, search: Search, file: File, most: usize) -> Box<[u64]> {
    let (path, lexed) =
        (db.this().paths.get(file.id(db)), prefix::leading_text(&read(db, file).unwrap_or_default()));
    let hashes = prefix::lines(&lexed).take(most).scan(0, |so_far, line| {
        let mut found = Vec::new();
        if let Some((name, angled)) = prefix::included(&lexed, line) {
            follow(
                db,
                search,
                split(&path).0,
                Include { name, angled, next: false, role: Role::Include },
                &mut found,
            );
        }
        *so_far = hash::combine([
            *so_far,
            line.hash,
            found.first().map_or(0, |file| u128::from(file.number()) + 1),
        ]);
        Some(*so_far as u64)
    });
    hashes.collect()
}

pub fn files_digest(db: &dyn Db, search: Search, files: &[FileId]) -> Digest {
    let mut key = KeyBuilder::new("preamble");
    files.iter().for_each(|&file| _ = key.digest(header(db, search, file).digest));
    key.finish()
}
