//! What is in built files. Only advice and reports ask, so a build that succeeds reads none of it.

use super::Db;
use super::file::{File, read};
use crate::cc::layouts::Layout;
use crate::cc::symbols::Member;
use crate::graph::paths::{join, split};

#[salsa::tracked(lru = 4096)]
pub fn members(db: &dyn Db, file: File) -> Vec<Member> {
    let (this, path) = (db.this(), db.this().paths.get(file.id(db)));
    let beside = |name: &[u8]| read(db, this.file(this.id(&join(split(&path).0, name))));
    read(db, file).map(|bytes| crate::cc::symbols::members(&bytes, beside)).unwrap_or_default()
}

#[salsa::tracked(lru = 4096)]
pub fn layouts(db: &dyn Db, object: File) -> Option<Vec<Layout>> {
    crate::cc::layouts::layouts(&read(db, object)?)
}
