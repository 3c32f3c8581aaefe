//! The token rule: one look at an edited file answers for every unit that reads it.

use super::Db;
use super::file::{File, digest};
use crate::cc::preprocess::Lexed;
use crate::digest::Digest;

/// None if where its tokens end depends on the language standard.
fn clear_placement(lexed: &Lexed) -> Option<u64> {
    (lexed.flaw.is_none() && !lexed.has_raw_string && !lexed.has_digit_separator).then_some(lexed.placement)
}

#[salsa::tracked(returns(copy))]
fn placement(db: &dyn Db, file: File) -> Option<u64> {
    let this = db.this();
    clear_placement(&*this.services.lexed(digest(db, file), Some(&this.absolute(file.id(db))))?)
}

/// Whether the file has the tokens of an earlier version, each in its old place, and differs in nothing
/// that a compiler could warn of. Not memoized, since that would keep something of every version.
pub fn has_same_tokens(db: &dyn Db, file: File, earlier: Digest) -> bool {
    let earlier = db.this().services.lexed(earlier, None).and_then(|lexed| clear_placement(&lexed));
    earlier.is_some() && earlier == placement(db, file)
}
