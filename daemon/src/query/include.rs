//! Where each `#include` leads. The places searched in vain are inputs too: a new header there would
//! shadow the old.

use std::sync::Arc;

use bstr::ByteSlice;
use salsa::Durability;

use super::Db;
use super::file::{digest, probe, scan, unlisted, unlisted_digest};
use super::tool::identify;
use super::unit::SetupInput;
use crate::digest::{Digest, KeyBuilder};
use crate::files::Kind;
use crate::graph::FileId;
use crate::graph::paths::split;
use crate::source::scan::{Include, Role, Scan, Traits};
pub use crate::source::search::SearchPath;
use crate::source::search::spell;

#[salsa::input]
pub struct Search {
    pub path: Arc<SearchPath>,
    /// False while a precompiled header is being made, which would otherwise find itself.
    #[returns(copy)]
    finds_precompiled: bool,
}

#[salsa::tracked(returns(copy))]
pub fn search_path(db: &dyn Db, input: SetupInput) -> Search {
    let (this, setup) = (db.this(), input.setup(db));
    let tool = identify(db, input.tool(db));
    let named = setup.search_folders(this.environment(), &tool.toolchain.folders);
    let real =
        |folder: &[u8]| probe(db, this.id(folder)).and_then(|_| this.locate(folder).canonicalize().ok());
    let path = SearchPath::new(named, tool.is_clang(), real);
    let key = (Arc::new(path), !setup.makes_precompiled_header());
    this.searches
        .intern(key, |key| Search::builder(key.0, key.1).durability(Durability::NEVER_CHANGE).new(db))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mode {
    angled: bool,
    /// Which match `#include_next` takes depends on the includer, so all of them count.
    every_match: bool,
    precompiled: bool,
}

fn is_precompiled(path: &[u8]) -> bool {
    path.ends_with(b".gch") || path.ends_with(b".pch")
}

/// Whether the header is in the folder. A precompiled one beside it is added too.
fn look_in(db: &dyn Db, folder: &[u8], name: &[u8], precompiled: bool, found: &mut Vec<FileId>) -> bool {
    let this = db.this();
    // Most folders have no `bits` or `sys`, which answers for hundreds of names.
    if let Some((first @ [_, ..], _)) = name.find_byte(b'/').map(|slash| name.split_at(slash))
        && probe(db, this.id(&spell(folder, first))) != Some(Kind::Folder)
    {
        return false;
    }
    let path = spell(folder, name);
    if precompiled {
        found.extend(Some(this.id(&[&path[..], b".gch"].concat())).filter(|&id| probe(db, id).is_some()));
    }
    let header = Some(this.id(&path)).filter(|&id| probe(db, id).is_some_and(|kind| kind != Kind::Folder));
    found.extend(header);
    header.is_some()
}

/// A name to look for along a search path.
#[salsa::input]
pub struct Lookup {
    #[returns(copy)]
    parts: (Search, FileId, Mode),
}

#[salsa::tracked]
fn resolve(db: &dyn Db, lookup: Lookup) -> Box<[FileId]> {
    let (search, name, mode) = lookup.parts(db);
    let (name, mut found) = (db.this().paths.get(name), Vec::new());
    let path = search.path(db);
    for (_, folder) in path.folders_from(path.start(mode.angled)) {
        if look_in(db, folder, &name, mode.precompiled, &mut found) && !mode.every_match {
            break;
        }
    }
    found.into()
}

/// Adds the files to which an include can lead from a file in `folder`.
pub fn follow(db: &dyn Db, search: Search, folder: &[u8], include: Include, found: &mut Vec<FileId>) {
    let mode = Mode {
        angled: include.angled && !include.next,
        every_match: include.next,
        precompiled: include.role == Role::Leading && search.finds_precompiled(db),
    };
    let is_beside = !include.angled && look_in(db, folder, include.name, mode.precompiled, found);
    if !is_beside || include.next {
        let parts = (search, db.this().paths.intern(include.name), mode);
        let create = |parts| Lookup::builder(parts).durability(Durability::NEVER_CHANGE).new(db);
        found.extend(resolve(db, db.this().lookups.intern(parts, create)));
    }
}

#[derive(PartialEq, Eq)]
pub struct Header {
    /// Of its path, its contents and where its includes lead.
    pub digest: Digest,
    pub traits: Traits,
    pub found: Box<[FileId]>,
}

/// Adds to `key` where the includes lead, and gives the files.
pub fn follow_all<'a>(
    db: &dyn Db,
    search: Search,
    folder: &[u8],
    includes: impl IntoIterator<Item = Include<'a>>,
    key: &mut KeyBuilder,
    traits: &mut Traits,
) -> Vec<FileId> {
    let (this, mut found) = (db.this(), Vec::new());
    for include in includes {
        let before = found.len();
        follow(db, search, folder, include, &mut found);
        key.number((found.len() - before) as u64);
        for &file in &found[before..] {
            let path = this.paths.get(file);
            key.bytes(this.checkout.portable(&path));
            if is_precompiled(&path) {
                *traits |= Traits::PRECOMPILED;
                key.digest(precompiled_digest(db, file));
            }
        }
    }
    found
}

/// GCC also takes a folder of precompiled headers.
fn precompiled_digest(db: &dyn Db, id: FileId) -> Digest {
    let this = db.this();
    if probe(db, id) != Some(Kind::Folder) {
        return unlisted_digest(db, id);
    }
    this.tracker.borrow_mut().always_poll(id);
    unlisted(db, id).stamp(db);
    let entries = std::fs::read_dir(this.absolute(id)).into_iter().flatten().flatten();
    let mut digests: Vec<Digest> = entries
        .map(|entry| unlisted_digest(db, this.id(&rbuild_protocol::path_bytes(entry.path()))))
        .collect();
    digests.sort_unstable();
    KeyBuilder::new("folder").value(&digests).finish()
}

/// As [`header`], for any version of the file.
pub fn header_version(db: &dyn Db, search: Search, id: FileId, digest: Digest, scan: &Scan) -> Header {
    let path = db.this().paths.get(id);
    let (mut key, mut traits) = (KeyBuilder::new("header"), scan.traits);
    key.bytes(db.this().checkout.portable(&path)).digest(digest);
    let includes = scan.includes().filter(|include| include.role != Role::Value);
    let found = follow_all(db, search, split(&path).0, includes, &mut key, &mut traits).into();
    Header { digest: key.finish(), traits, found }
}

pub fn traits(db: &dyn Db, file: FileId) -> Traits {
    scan(db, db.this().file(file)).traits
}

/// The operands of `__has_include` in the file.
pub fn tested_names(db: &dyn Db, file: FileId) -> impl Iterator<Item = &[u8]> {
    scan(db, db.this().file(file))
        .includes()
        .filter(|include| include.role == Role::Test)
        .map(|include| include.name)
}

/// A file as it is read under a search path.
#[salsa::input]
pub struct Reading {
    #[returns(copy)]
    parts: (Search, FileId),
}

pub fn header(db: &dyn Db, search: Search, file: FileId) -> &Header {
    let create = |parts| Reading::builder(parts).durability(Durability::NEVER_CHANGE).new(db);
    read_header(db, db.this().readings.intern((search, file), create))
}

#[salsa::tracked]
fn read_header(db: &dyn Db, reading: Reading) -> Header {
    let (search, id) = reading.parts(db);
    let file = db.this().file(id);
    let scan = if is_precompiled(&db.this().paths.get(id)) { &Scan::default() } else { &**scan(db, file) };
    header_version(db, search, id, digest(db, file), scan)
}
