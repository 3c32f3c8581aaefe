//! How the place of a checkout can reach an object.

use serde::{Deserialize, Serialize};

use super::flags::{self, Effect};
use super::setup::Setup;
use crate::digest::{Digest, KeyBuilder};
use crate::files::{Checkout, PerRoot};

/// What a compile in one checkout could write of its paths, after the user's prefix maps.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct Imprint {
    pub debug_info: Digest,
    /// The values that `__FILE__` can have.
    pub file_names: Digest,
    pub roots: PerRoot<Digest>,
}

/// What of an imprint a unit lets into its code and data. Code can compute with a path, so a search of
/// the object does not tell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub enum Reach {
    Nothing,
    FileNames,
    Roots,
}

/// Compilers differ on which map wins, so all that match count.
fn mapped<'a>(setup: &Setup, own_flag: &'static str, paths: impl Iterator<Item = &'a [u8]>) -> Digest {
    let maps: Vec<_> = setup.prefix_maps(own_flag).collect();
    let mut key = KeyBuilder::new("mapped");
    for path in paths {
        let mut is_mapped = false;
        for (number, (old, new)) in maps.iter().enumerate() {
            if let Some(rest) = path.strip_prefix(*old) {
                key.number(number as u64).bytes(new).bytes(rest);
                is_mapped = true;
            }
        }
        key.list((!is_mapped).then_some(path));
    }
    key.finish()
}

impl Imprint {
    /// `directory` is the working one as `PWD` spells it, and `files` are all that the unit reads.
    pub fn of(setup: &Setup, checkout: &Checkout, directory: &[u8], files: &[impl AsRef<[u8]>]) -> Self {
        let files = || files.iter().map(AsRef::as_ref);
        let named = setup.flags.iter().rev().find_map(|flag| {
            flag.strip_prefix(b"-fdebug-compilation-dir=").or(flag.strip_prefix(b"-ffile-compilation-dir="))
        });
        Self {
            debug_info: match setup.has_debug_info() {
                true => mapped(setup, "-fdebug-prefix-map=", files().chain([named.unwrap_or(directory)])),
                false => Digest::ABSENT,
            },
            file_names: mapped(setup, "-fmacro-prefix-map=", files()),
            roots: checkout.roots.each_ref().map(|root| Digest::of(root)),
        }
    }
}

/// The first flag under which paths reach an object past the maps, or past a search for them.
pub fn leaking_flag(setup: &Setup) -> Option<&[u8]> {
    setup.arguments().map(|argument| argument.flag).find(|flag| {
        flag.starts_with(b"-gz") || !flag.starts_with(b"-W") && flags::effect(flag) == Effect::Instruments
    })
}
