//! Framing. A connection opens with a [`Greeting`] from the client and one [`Answer`] byte from the
//! daemon; those two never change. Then each message is a 32-bit little-endian length and a body.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;

const FRAME_LIMIT: usize = 128 << 20;
const MAGIC: &[u8; 8] = b"rbuild\0\x01";

/// Names one build of `rbuildd`, so that a client never talks to a daemon that an upgrade left behind.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Greeting(pub [u8; 24]);

impl Greeting {
    pub fn of_daemon(program: &Path) -> io::Result<Self> {
        let file = program.metadata()?;
        let mut bytes = [0; 24];
        bytes[..8].copy_from_slice(MAGIC);
        bytes[8..16].copy_from_slice(&file.size().to_le_bytes());
        bytes[16..].copy_from_slice(&(file.mtime() * 1_000_000_000 + file.mtime_nsec()).to_le_bytes());
        Ok(Self(bytes))
    }

    /// For the daemon itself, whose file may have been replaced since it started.
    pub fn own() -> io::Result<Self> {
        Self::of_daemon("/proc/self/exe".as_ref())
    }

    pub fn is_from_rbuild(&self) -> bool {
        self.0.starts_with(MAGIC)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Answer {
    Welcome = b'W',
    /// Another version, or one that is stopping: it closes the connection once it is gone.
    Leaving = b'L',
    /// Another version, with a build in progress. It leaves when that ends.
    Occupied = b'O',
}

pub fn append(message: &impl Serialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; 4]);
    codec::encode_into(message, buffer);
    let length = (buffer.len() - start - 4) as u32;
    buffer[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Cuts a stream of bytes into messages.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.consumed);
        self.consumed = 0;
        self.buffer.extend_from_slice(bytes);
    }

    pub fn message<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.buffer[self.consumed..].split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > FRAME_LIMIT {
            let message = format!("a message of {length} bytes is over the limit of {FRAME_LIMIT}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        self.consumed += 4 + length;
        codec::decode(body).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_any_split() {
        let mut bytes = Vec::new();
        append(&"one", &mut bytes);
        append(&"two", &mut bytes);
        let mut decoder = Decoder::default();
        let mut seen: Vec<String> = Vec::new();
        for byte in bytes {
            decoder.feed(&[byte]);
            seen.extend(decoder.message::<String>().unwrap());
        }
        assert_eq!(seen, ["one", "two"]);
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_length() {
        let mut decoder = Decoder::default();
        decoder.feed(&u32::MAX.to_le_bytes());
        assert!(decoder.message::<String>().unwrap_err().to_string().contains("over the limit"));
    }
}
