//! The 128-bit hash by which versions of a unit are compared. It is XXH3: fast, and not for input that an
//! adversary chooses. What is stored or shared goes by [`crate::digest`].

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

pub type Hash = u128;

pub fn of(bytes: &[u8]) -> Hash {
    xxh3_128(bytes)
}

pub fn combine<const N: usize>(parts: [Hash; N]) -> Hash {
    of(parts.map(Hash::to_le_bytes).as_flattened())
}

/// For tables of names. Whoever uses it compares the text too, or loses only precision in a collision.
pub fn of_name(text: &[u8]) -> u64 {
    xxh3_64(text)
}

/// Gathers its input, since one long hash is much faster than many short ones.
#[derive(Default)]
pub struct Hasher(Vec<u8>);

impl Hasher {
    const LONGEST_INPUT: usize = 64 << 10;

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        match *bytes {
            // Half of all tokens are one byte long, and copying calls a function.
            [byte] => self.0.extend_from_slice(&[1, 0, 0, 0, byte]),
            _ => self.number(bytes.len() as u32).0.extend_from_slice(bytes),
        }
        if self.0.len() > Self::LONGEST_INPUT {
            let so_far = self.finish();
            self.hash(so_far);
        }
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl Into<u32>) -> &mut Self {
        self.0.extend_from_slice(&number.into().to_le_bytes());
        self
    }

    #[inline]
    pub fn hash(&mut self, hash: Hash) -> &mut Self {
        self.0.extend_from_slice(&hash.to_le_bytes());
        self
    }

    /// Leaves the hasher empty, to be used again.
    pub fn finish(&mut self) -> Hash {
        let hash = of(&self.0);
        self.0.clear();
        hash
    }
}
