//! The token rule: one look at an edited file answers for every unit that reads it.

use super::Db;
use super::file::{File, digest};
use crate::digest::Digest;

/// Whether the file has the tokens of an earlier version, each in its old place, and differs in nothing
/// that a compiler could warn of.
#[salsa::tracked(returns(copy))]
pub fn has_same_tokens(db: &dyn Db, file: File, earlier: Digest) -> bool {
    let (this, current) = (db.this(), digest(db, file));
    let versions =
        [this.services.lexed(earlier, None), this.services.lexed(current, Some(&this.absolute(file.id(db))))];
    let [Some(earlier), Some(current)] = versions else { return false };
    // Where such tokens end depends on the language standard.
    let is_clear = [&earlier, &current]
        .iter()
        .all(|lexed| lexed.flaw.is_none() && !lexed.has_raw_string && !lexed.has_digit_separator);
    is_clear && earlier.placement == current.placement
}
