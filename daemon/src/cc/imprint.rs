//! How the place of a checkout can reach an object.

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::flags::{self, Effect};
use super::language::Language;
use super::preprocess::{Preprocessor, Result, name_hash};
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

/// The old and new prefix, if the flag is a map.
pub fn prefix_map(flag: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, map) = flag.split_once_str("=")?;
    // Compilers differ on which of several `=` divides it.
    map.split_once_str("=").filter(|(_, new)| name.ends_with(b"-prefix-map") && !new.contains(&b'='))
}

/// Compilers differ on which map wins, so all that match count.
fn mapped<'a>(setup: &Setup, own_flag: &str, paths: impl Iterator<Item = &'a [u8]>) -> Digest {
    let applies =
        |flag: &&BString| flag.starts_with(own_flag.as_bytes()) || flag.starts_with(b"-ffile-prefix-map=");
    let maps: Vec<_> = setup.flags.iter().filter(applies).filter_map(|flag| prefix_map(flag)).collect();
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

/// What in a unit's tokens would let a path in.
pub struct Inlets {
    /// The macros that the command line defines with a root in them.
    macros: Vec<u64>,
    /// Clang's name for a lambda or an unnamed class has the path of its file.
    names_types_by_path: bool,
    has_maps: bool,
}

impl Inlets {
    pub fn of(setup: &Setup, checkout: &Checkout, is_clang: bool) -> Self {
        let directives = setup.directives();
        let definitions = directives.lines().filter_map(|line| line.strip_prefix(b"#define "));
        Self {
            macros: definitions
                .filter(|definition| checkout.roots_in(definition).contains(&true))
                .filter_map(|definition| definition.split(|byte| b" (".contains(byte)).next().map(name_hash))
                .collect(),
            names_types_by_path: is_clang && setup.language == Language::Cxx,
            has_maps: setup.has_flag(|flag| prefix_map(flag).is_some()),
        }
    }

    /// For a unit that cannot be replayed.
    pub fn widest_reach(&self) -> Reach {
        if self.macros.is_empty() && !self.names_types_by_path { Reach::FileNames } else { Reach::Roots }
    }

    pub fn reach(&self, preprocessor: &mut Preprocessor) -> Result<Reach> {
        let (mut reach, mut previous) = (Reach::Nothing, &b""[..]);
        while let Some(output) = preprocessor.next_output()? {
            reach = reach.max(match output.token.text {
                b"__builtin_FILE" | b"__builtin_source_location" => Reach::FileNames,
                // `assert` only passes it on, and a search of the object finds that.
                b"__PRETTY_FUNCTION__" if self.names_types_by_path && previous != b"__extension__" => {
                    Reach::Roots
                }
                // A `#line` can spell out a path that a map matches in one checkout alone.
                b"line" if output.is_pragma && self.has_maps => Reach::Roots,
                _ => Reach::Nothing,
            });
            previous = output.token.text;
        }
        let findings = &preprocessor.findings;
        Ok(match () {
            _ if self.macros.iter().any(|name| findings.expanded.contains_key(name)) => Reach::Roots,
            _ if findings.names_a_file => reach.max(Reach::FileNames),
            _ => reach,
        })
    }
}
