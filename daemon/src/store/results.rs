//! The results of actions, by key.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{Shelf, Store, copy_checked};
use crate::digest::Digest;
use crate::files::{Opened, Owner, Stamp};

const LISTS_FOR_A_RECIPE: usize = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub executable: bool,
}

/// What besides a plain command an output rests on. Such results are for this machine alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The version of the rules by which a compile was skipped.
    pub skipped: Option<u32>,
    /// The version of the rules by which a preamble was used, or 0.
    pub preamble: u8,
    /// Its debug information may differ from a plain compile's.
    pub is_equivalent: bool,
}

/// It names no path: where an output goes is for the action to say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ActionResult {
    /// None for a side output that was not written.
    pub outputs: Vec<Option<Blob>>,
    /// With colours.
    pub diagnostics: BString,
    /// The variables that shaped the diagnostics.
    pub locale: Digest,
    pub provenance: Provenance,
    pub milliseconds: u32,
    pub peak_memory: u64,
}

impl Store {
    pub fn result(&self, key: Digest) -> Option<ActionResult> {
        self.record(Shelf::Results, key)
    }

    /// Fills in `result.outputs`. Stores nothing if an output has changed since it was hashed.
    pub fn put_result(
        &self,
        shelf: Shelf,
        key: Digest,
        mut result: ActionResult,
        outputs: &[Option<Opened>],
    ) -> Option<ActionResult> {
        for output in outputs {
            result.outputs.push(match output {
                None => None,
                Some(Opened { file, digest, .. }) => {
                    if (&*file).rewind().is_err() || !self.put_blob(shelf, *digest, file) {
                        return None;
                    }
                    let executable = file.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
                    Some(Blob { digest: *digest, executable })
                }
            });
        }
        self.put_record(Shelf::Results, key, &result);
        Some(result)
    }

    /// The newest first. Their paths have marks in the place of the checkout's roots.
    pub fn lists(&self, recipe: Digest) -> Vec<Vec<BString>> {
        self.record(Shelf::Lists, recipe).unwrap_or_default()
    }

    pub fn put_list(&self, recipe: Digest, list: Vec<BString>) {
        let mut lists = self.lists(recipe);
        if !list.is_empty() && !lists.contains(&list) {
            lists.insert(0, list);
            lists.truncate(LISTS_FOR_A_RECIPE);
            self.put_record(Shelf::Lists, recipe, &lists);
        }
    }

    /// Writes the outputs as new files, and gives their stamps. A failure leaves no damaged output.
    pub fn restore(
        &self,
        shelf: Shelf,
        result: &ActionResult,
        paths: &[PathBuf],
        owner: Owner,
    ) -> io::Result<Vec<Option<Stamp>>> {
        if result.outputs.len() != paths.len() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // An entry that is open cannot be lost to eviction.
        let open = |blob: Blob| {
            self.entry(shelf, blob.digest).map(|file| (blob, file)).ok_or(io::ErrorKind::NotFound)
        };
        let blobs: Vec<Option<(Blob, File)>> =
            result.outputs.iter().map(|blob| blob.map(open).transpose()).collect::<Result<_, _>>()?;
        let restore = |(blob, path): (Option<(Blob, File)>, &PathBuf)| {
            let Some((blob, stored)) = blob else {
                let _ = fs::remove_file(path);
                return Ok(None);
            };
            let output = owner.create(path, blob.executable)?;
            copy_checked(stored, &output, blob.digest).inspect_err(|error| {
                let _ = fs::remove_file(path);
                if error.kind() == io::ErrorKind::InvalidData {
                    self.remove(shelf, blob.digest);
                }
            })?;
            Ok(Some(Stamp::from(&output.metadata()?)))
        };
        blobs.into_iter().zip(paths).map(restore).collect()
    }
}
