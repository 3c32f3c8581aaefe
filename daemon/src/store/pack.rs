//! Cache entries in one file.
//!
//! A pack is a line that names its version, then a zstd stream of items up to `End`. Each is a 32-bit
//! little-endian length and a sealed [`Item`], and a blob's bytes follow it. No item names a place: all go
//! into the cache under their digests.

use std::io::{self, Read, Write};

use bstr::BString;
use rbuild_protocol::codec::{seal, unseal};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{ActionResult, Offer, Shelf, Store};
use crate::digest::Digest;
use crate::files::HASH_LIMIT;

const NAME: &[u8] = b"rbuild pack ";
const HEADER: &[u8; 14] = b"rbuild pack 1\n";
const LONGEST_ITEM: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub enum Item {
    End,
    Blob {
        is_link: bool,
        digest: Digest,
        size: u64,
    },
    Compile {
        name: Digest,
        offer: Box<Offer>,
    },
    /// An archive or a link.
    Link {
        key: Digest,
        result: ActionResult,
        recipe: Digest,
        list: Vec<BString>,
    },
}

fn shelf(is_link: bool) -> Shelf {
    if is_link { Shelf::Links } else { Shelf::Objects }
}

fn write_item(pack: &mut impl Write, item: &Item) -> io::Result<()> {
    let sealed = seal(item);
    pack.write_all(&(sealed.len() as u32).to_le_bytes())?;
    pack.write_all(&sealed)
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged or cut short; the entries before the damage were taken")
}

fn read_bytes(pack: &mut impl Read, length: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let is_whole =
        length <= limit && pack.take(length).read_to_end(&mut bytes).is_ok_and(|read| read as u64 == length);
    if is_whole { Ok(bytes) } else { Err(damaged()) }
}

impl Store {
    /// Gives the number of results written. One whose blobs have been evicted is left out.
    pub fn export(&self, items: impl Iterator<Item = Item>, mut file: impl Write) -> io::Result<usize> {
        file.write_all(HEADER)?;
        let (mut pack, mut written, mut results) = (zstd::Encoder::new(file, 0)?, FxHashSet::default(), 0);
        for item in items {
            let (is_link, result) = match &item {
                Item::Compile { offer, .. } => (false, &offer.result),
                Item::Link { result, .. } => (true, result),
                Item::End | Item::Blob { .. } => continue,
            };
            let new =
                result.outputs.iter().flatten().filter(|blob| !written.contains(&(is_link, blob.digest)));
            let blobs: Option<Vec<_>> =
                new.map(|blob| Some((blob.digest, self.blob(shelf(is_link), blob.digest)?))).collect();
            let Some(blobs) = blobs else { continue };
            for (digest, bytes) in blobs {
                write_item(&mut pack, &Item::Blob { is_link, digest, size: bytes.len() as u64 })?;
                pack.write_all(&bytes)?;
                written.insert((is_link, digest));
            }
            write_item(&mut pack, &item)?;
            results += 1;
        }
        write_item(&mut pack, &Item::End)?;
        pack.finish()?.flush().map(|()| results)
    }

    /// Gives the number of results read.
    pub fn import(&self, mut file: impl Read) -> io::Result<usize> {
        let mut header = Vec::new();
        (&mut file).take(HEADER.len() as u64).read_to_end(&mut header)?;
        if header != HEADER {
            let is_newer = header.starts_with(NAME) && header.len() == HEADER.len();
            return Err(io::Error::other(if is_newer {
                "it is of a newer rbuild"
            } else {
                "it is no pack from `rbuild cache export`"
            }));
        }
        let (mut pack, mut results) = (zstd::Decoder::new(file)?, 0);
        loop {
            let mut length = [0; 4];
            pack.read_exact(&mut length).map_err(|_| damaged())?;
            match unseal(&read_bytes(&mut pack, u32::from_le_bytes(length).into(), LONGEST_ITEM)?)
                .ok_or_else(damaged)?
            {
                Item::End => {
                    return self.take_fault().map_or(Ok(results), |fault| Err(io::Error::other(fault)));
                }
                Item::Blob { is_link, digest, size } => {
                    if !self.put_blob(shelf(is_link), digest, &read_bytes(&mut pack, size, HASH_LIMIT)?[..]) {
                        return Err(self.take_fault().map_or_else(damaged, io::Error::other));
                    }
                    continue;
                }
                Item::Compile { name, offer } => self.put_offer(name, *offer),
                Item::Link { key, result, recipe, list } => {
                    self.put_record(Shelf::Results, key, &result);
                    self.put_list(recipe, list);
                }
            }
            results += 1;
        }
    }
}
