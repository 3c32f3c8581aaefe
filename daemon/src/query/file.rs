//! Queries on one file. Its absence is a value like any other.

use std::sync::Arc;

use super::{Db, Interest};
use crate::digest::Digest;
use crate::files::{HASH_LIMIT, Kind, Stamp, unless_short};
use crate::graph::FileId;
use crate::source::scan::Scan;

#[salsa::input]
pub struct File {
    #[returns(copy)]
    pub id: FileId,
    /// Apart from the stamp, so that a search for a header does not depend on what the header says.
    #[returns(copy)]
    pub kind: Option<Kind>,
    #[returns(copy)]
    pub stamp: Option<Stamp>,
}

#[salsa::tracked(returns(copy))]
pub fn digest(db: &dyn Db, file: File) -> Digest {
    let this = db.this();
    file.stamp(db)
        .map_or(Digest::ABSENT, |stamp| this.services.contents.digest(&this.absolute(file.id(db)), &stamp))
}

/// Most are of sources, and are not asked for again until those change.
#[salsa::tracked(lru = 4096)]
pub fn scan(db: &dyn Db, file: File) -> Arc<Scan> {
    let (this, digest) = (db.this(), digest(db, file));
    // The file may be written between the two reads, and its next stamp must then undo this answer.
    let stamp = file.stamp(db);
    this.services.sources.known_scan(digest).unwrap_or_else(|| match stamp {
        Some(stamp) if stamp.kind == Kind::File && stamp.size <= HASH_LIMIT => {
            this.services.scan(&this.absolute(file.id(db)))
        }
        _ => Arc::default(),
    })
}

pub fn read(db: &dyn Db, file: File) -> Option<Vec<u8>> {
    let is_readable =
        file.stamp(db).is_some_and(|stamp| stamp.kind == Kind::File && stamp.size <= HASH_LIMIT);
    let path = db.this().absolute(file.id(db));
    is_readable.then(|| unless_short(&path, std::fs::read(&path)))?
}

/// What is at a place where a tool looks.
pub fn probe(db: &dyn Db, id: FileId) -> Option<Kind> {
    db.this().file_of_interest(id, Interest::Presence).kind(db)
}

/// A file that tools read and no action lists.
pub fn unlisted(db: &dyn Db, id: FileId) -> File {
    db.this().file_of_interest(id, Interest::Stamp)
}

/// The same, for a name that may well be a folder's, or nothing's.
pub fn unlisted_digest(db: &dyn Db, id: FileId) -> Digest {
    if probe(db, id) == Some(Kind::File) { digest(db, unlisted(db, id)) } else { Digest::ABSENT }
}
