//! BLAKE3 digests, and the one way in which keys are put together.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Stands for a file that is not there.
    pub const ABSENT: Self = Self([0; 32]);

    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.to_string()[..12])
    }
}

/// Gives each field its length, so that no two lists of fields share a digest. Fields are gathered
/// first because BLAKE3 is several times faster on one long input than on many short ones.
pub struct KeyBuilder(Vec<u8>);

impl KeyBuilder {
    pub fn new(purpose: &str) -> Self {
        let mut key = Self(Vec::with_capacity(256));
        key.bytes(purpose);
        key
    }

    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.number(bytes.as_ref().len() as u64).0.extend_from_slice(bytes.as_ref());
        self
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        for item in items {
            self.bytes(item);
        }
        self.number(u64::MAX)
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.0.extend_from_slice(&number.to_le_bytes());
        self
    }

    pub fn digest(&mut self, digest: Digest) -> &mut Self {
        self.0.extend_from_slice(&digest.0);
        self
    }

    pub fn value(&mut self, value: &impl Serialize) -> &mut Self {
        rbuild_protocol::codec::encode_into(value, &mut self.0);
        self
    }

    pub fn finish(&self) -> Digest {
        Digest::of(&self.0)
    }
}
