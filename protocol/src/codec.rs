//! The one place that names bincode, for messages and for stored records alike.

use std::io;

use bincode::config::{self, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Counts decoded bytes, so a forged length cannot make the decoder allocate more.
const DECODE_LIMIT: usize = 256 << 20;

const CHECKSUM: usize = 16;

fn config() -> impl Config {
    config::standard().with_limit::<DECODE_LIMIT>()
}

pub fn encode_into(value: &impl Serialize, buffer: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, buffer, config()).expect("encoding to memory cannot fail");
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut buffer = Vec::new();
    encode_into(value, &mut buffer);
    buffer
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match bincode::serde::borrow_decode_from_slice(bytes, config()) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok(_) => Err(io::Error::new(io::ErrorKind::InvalidData, "bytes follow the end of a record")),
        Err(error) => Err(io::Error::new(io::ErrorKind::InvalidData, error.to_string())),
    }
}

/// For storing: the start of the encoding's digest, then the encoding.
pub fn seal(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![0; CHECKSUM];
    encode_into(value, &mut bytes);
    let checksum = blake3::hash(&bytes[CHECKSUM..]);
    bytes[..CHECKSUM].copy_from_slice(&checksum.as_bytes()[..CHECKSUM]);
    bytes
}

pub fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (checksum, body) = bytes.split_at_checked(CHECKSUM)?;
    blake3::hash(body).as_bytes().starts_with(checksum).then(|| decode(body).ok())?
}
