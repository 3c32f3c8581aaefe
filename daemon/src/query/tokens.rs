//! The token rule: one look at an edited file answers for every unit that reads it.

use super::Db;
use super::file::{File, digest};
use crate::digest::Digest;
use crate::hash::Hash;
use crate::reuse::tokens;

#[salsa::tracked(returns(copy))]
fn placement(db: &dyn Db, file: File) -> Option<Hash> {
    let this = db.this();
    tokens::placement(&*this.services.lexed(digest(db, file), Some(&this.absolute(file.id(db))))?)
}

/// Whether the file has the tokens of an earlier version, each in its old place, and differs in nothing
/// that a compiler could warn of. Not memoized, since that would keep something of every version.
pub fn has_same_tokens(db: &dyn Db, file: File, earlier: Digest) -> bool {
    let earlier = db.this().services.lexed(earlier, None).and_then(|lexed| tokens::placement(&lexed));
    earlier.is_some() && earlier == placement(db, file)
}
