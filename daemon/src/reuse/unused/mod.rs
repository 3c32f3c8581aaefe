//! The rule for unused code. Two versions of a unit give the same object if they differ only in inert
//! declarations that nothing used names, and in positions that nothing records. What is new must still be
//! compiled once in each context, by a canary, or an error in it would be hidden.

mod canary;
mod declare;
mod inert;
mod names;
mod outline;
mod qualifiers;
mod usage;
mod version;

use std::sync::Arc;

use bstr::{BString, ByteSlice};
pub use canary::Silent;
use rustc_hash::{FxHashMap, FxHashSet};
pub use version::{Fingerprint, Version};

use super::flags::Sensitivity;
use crate::digest::Digest;
use crate::hash::Hash;
use crate::services::Preprocessing;
use crate::source::preprocess::{Files, Identity, Preprocessor, Result, Source, Storage, Unit};

/// A file that a unit read when it was last compiled.
pub struct Listed {
    pub path: Arc<[u8]>,
    pub identity: Identity,
    pub was: Digest,
    pub is: Digest,
}

/// A unit that compiled in silence, for a worker to analyse.
pub struct Case {
    pub preprocessing: Preprocessing,
    pub sensitivity: Sensitivity,
    pub source: Arc<[u8]>,
    pub files: Vec<Listed>,
    /// The compiler read all of `files`.
    pub is_exact: bool,
    /// Of the unit as it was, which then need not be preprocessed.
    pub fingerprint: Option<Fingerprint>,
    pub silent: Arc<Silent>,
}

pub struct Verdict {
    /// What makes the outputs differ, if anything may.
    pub difference: Option<String>,
    /// The contexts that no unit has yet compiled, and that one must before this unit is skipped.
    pub needed: Vec<Hash>,
    /// The new contexts that a silent compile of this unit vouches for.
    pub held: Vec<Hash>,
    pub fingerprint: Fingerprint,
    /// The files that the unit now reads and did not, and the reverse.
    pub added: Vec<(BString, Digest)>,
    pub removed: Vec<Identity>,
}

const MISREAD: &str = "rbuild's reading of its includes is not the compiler's";

/// The files on disk, with some as they were.
struct EarlierFiles<'a> {
    now: &'a Preprocessing,
    edited: FxHashMap<Identity, Arc<Source>>,
}

impl EarlierFiles<'_> {
    fn as_it_was(&self, source: Arc<Source>) -> Arc<Source> {
        self.edited.get(&source.identity).cloned().unwrap_or(source)
    }
}

impl Files for EarlierFiles<'_> {
    fn open(&self, path: &[u8]) -> Option<Arc<Source>> {
        self.now.open(path).map(|source| self.as_it_was(source))
    }

    fn real_path(&self, path: &[u8]) -> Option<Arc<[u8]>> {
        self.now.real_path(path)
    }
}

/// Each file that a run has read, once, under its first name.
fn files_read<'p, 'a>(
    preprocessor: &'p Preprocessor<'a>,
) -> impl Iterator<Item = (&'a [u8], &'a Source)> + 'p {
    let mut seen = FxHashSet::from_iter([Source::NO_FILE]);
    let inclusions = preprocessor.findings.inclusions.iter();
    inclusions.filter(move |file| seen.insert(file.source.identity)).map(|file| (file.path, file.source))
}

impl Case {
    /// Of the files that the compiler read, those that a run has not found.
    fn unread(&self, preprocessor: &Preprocessor) -> Vec<Identity> {
        let is_implied = |file: &Listed| file.was == file.is && file.path.ends_with(b"/stdc-predef.h");
        let unread = self.files.iter().filter(|file| {
            self.is_exact && !preprocessor.includes.has_found(file.identity) && !is_implied(file)
        });
        unread.map(|file| file.identity).collect()
    }

    /// Fails unless the run has read just what the compiler did.
    pub fn check_agreement(&self, preprocessor: &Preprocessor) -> Result<()> {
        let versions: FxHashSet<(Identity, Digest)> =
            self.files.iter().map(|file| (file.identity, file.was)).collect();
        let agrees = files_read(preprocessor)
            .all(|(_, source)| versions.contains(&(source.identity, source.digest)))
            && self.unread(preprocessor).is_empty();
        if agrees { Ok(()) } else { Err(MISREAD.into()) }
    }

    fn earlier_files(&self) -> Result<EarlierFiles<'_>> {
        let read = |file: &Listed| {
            let lexed = self.preprocessing.services.lexed(file.was, None);
            let lexed = lexed
                .ok_or_else(|| format!("the earlier text of {} is not in the cache", file.path.as_bstr()))?;
            Ok((file.identity, Arc::new(Source { identity: file.identity, digest: file.was, lexed })))
        };
        let edited = self.files.iter().filter(|file| file.was != file.is).map(read).collect::<Result<_>>()?;
        Ok(EarlierFiles { now: &self.preprocessing, edited })
    }

    pub fn analyse(&self) -> Result<Verdict> {
        let (earlier, source) = (self.earlier_files()?, self.preprocessing.read_source(&self.source)?);
        let listed: FxHashMap<Identity, Digest> =
            self.files.iter().map(|file| (file.identity, file.is)).collect();
        self.preprocessing.until_answered(|dialect, questions| {
            let (storage, unit) =
                (Storage::default(), self.preprocessing.unit(dialect, &self.source, source.clone()));
            let new = Version::read(unit.clone(), &storage, self.sensitivity, questions)?;
            let has_changed_again = |(_, source): (_, &Source)| {
                listed.get(&source.identity).is_some_and(|&is| is != source.digest)
            };
            if !questions.is_empty() || files_read(&new.preprocessor).any(has_changed_again) {
                return Err(MISREAD.into());
            }
            let fingerprint = new.fingerprint();
            let changed = self.fingerprint.as_ref().filter(|known| known.hash != fingerprint.hash);
            let is_edited = |path: &[u8]| {
                self.preprocessing.open(path).is_some_and(|file| earlier.edited.contains_key(&file.identity))
            };
            let mut difference = changed.and_then(|known| new.explain_edit(known, is_edited));
            if self.fingerprint.is_none() || changed.is_some() && difference.is_none() {
                let unit = Unit { files: &earlier, source: earlier.as_it_was(source.clone()), ..unit };
                let reread = (!earlier.edited.is_empty())
                    .then(|| Version::read(unit, &storage, self.sensitivity, questions))
                    .transpose()?;
                let old = reread.as_ref().unwrap_or(&new);
                if !questions.is_empty() {
                    return Err(MISREAD.into());
                }
                self.check_agreement(&old.preprocessor)?;
                self.silent.add(&old.held_contexts());
                difference = (old.fingerprint().hash != fingerprint.hash).then(|| old.explain_change(&new));
            }
            let added =
                files_read(&new.preprocessor).filter(|(_, source)| !listed.contains_key(&source.identity));
            Ok(Verdict {
                needed: if difference.is_none() {
                    self.silent.unseen(new.needed_contexts())
                } else {
                    Vec::new()
                },
                held: self.silent.unseen(new.held_contexts()),
                difference,
                fingerprint,
                added: added.map(|(path, source)| (path.into(), source.digest)).collect(),
                removed: self.unread(&new.preprocessor),
            })
        })
    }
}
