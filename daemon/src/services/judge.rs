//! Judges the edits to a unit by replaying it.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use parking_lot::RwLock;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Services;
use super::replay::{Replay, outline};
use crate::cc::imprint::{Inlets, Reach};
use crate::cc::outline::{Index, contexts, explain};
use crate::cc::preprocess::{Findings, Result, Source, Storage, mix};
use crate::digest::Digest;

type Identity = (u64, u64);
const MOST_WITNESSED: usize = 2_000_000;

/// The contexts that some unit has compiled in silence.
#[derive(Default)]
pub struct Witnessed(RwLock<FxHashSet<u64>>);

impl Witnessed {
    pub fn unseen(&self, contexts: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let seen = self.0.read();
        contexts.into_iter().filter(|context| !seen.contains(context)).collect()
    }

    pub fn add(&self, contexts: impl IntoIterator<Item = u64>) {
        let new = self.unseen(contexts);
        let mut seen = self.0.write();
        if seen.len() > MOST_WITNESSED {
            seen.clear();
        }
        seen.extend(new);
    }
}

/// A file that a unit read when it was last compiled.
pub struct Earlier {
    pub path: Arc<[u8]>,
    pub identity: Identity,
    pub was: Digest,
    pub is: Digest,
}

/// A unit that compiled in silence, for a worker to judge.
pub struct Case {
    pub replay: Replay,
    pub source: Arc<[u8]>,
    pub files: Vec<Earlier>,
    /// The compiler read all of `files`.
    pub is_exact: bool,
    /// Of the unit as it was, which then need not be replayed.
    pub index: Option<Index>,
    pub witnessed: Arc<Witnessed>,
}

pub struct Verdict {
    /// What makes the objects differ, if anything may.
    pub difference: Option<String>,
    /// Those of its contexts that no unit has yet compiled.
    pub contexts: Vec<u64>,
    pub index: Index,
    /// The files that the unit now reads and did not, and the reverse.
    pub added: Vec<(BString, Digest)>,
    pub removed: Vec<Identity>,
}

const MISREAD: &str = "rbuild's reading of its includes is not the compiler's";

impl Case {
    /// Of the files that the compiler read, those that a replay has not.
    fn unread(&self, findings: &Findings) -> Vec<Identity> {
        let read: FxHashSet<Identity> = findings
            .read
            .iter()
            .map(|(_, source)| source.identity)
            .chain(findings.tested.iter().copied())
            .collect();
        let is_implied = |file: &Earlier| file.was == file.is && file.path.ends_with(b"/stdc-predef.h");
        self.files
            .iter()
            .filter(|file| self.is_exact && !read.contains(&file.identity) && !is_implied(file))
            .map(|file| file.identity)
            .collect()
    }

    /// Whether the replay has read just what the compiler did.
    fn agrees_with(&self, findings: &Findings) -> bool {
        let versions: FxHashSet<(Identity, Digest)> =
            self.files.iter().map(|file| (file.identity, file.was)).collect();
        findings.read.iter().all(|(_, source)| versions.contains(&(source.identity, source.digest)))
            && self.unread(findings).is_empty()
    }

    /// Of a unit whose files have not been edited.
    pub fn reach(&self, services: &Services, inlets: &Inlets) -> Result<Reach> {
        self.replay.run(services, &self.source, |preprocessor| {
            let reach = inlets.reach(preprocessor)?;
            if self.agrees_with(&preprocessor.findings) { Ok(reach) } else { Err(MISREAD.into()) }
        })
    }

    pub fn judge(&self, services: &Services) -> Result<Verdict> {
        let (replay, mut edited) = (&self.replay, FxHashMap::default());
        for file in self.files.iter().filter(|file| file.was != file.is) {
            let lexed = services
                .lexed(file.was, None)
                .ok_or_else(|| format!("the earlier text of {} is not in the cache", file.path.as_bstr()))?;
            edited
                .insert(file.identity, Arc::new(Source { identity: file.identity, digest: file.was, lexed }));
        }
        let listed: FxHashMap<Identity, &Earlier> =
            self.files.iter().map(|file| (file.identity, file)).collect();
        let as_it_was = |source: Arc<Source>| edited.get(&source.identity).cloned().unwrap_or(source);
        let (open_new, open_old) = (
            |path: &[u8]| replay.open(services, path),
            |path: &[u8]| replay.open(services, path).map(as_it_was),
        );
        let source = replay.read_file(services, &self.source).ok_or("its source has gone")?;
        let salted = |context| mix(replay.strictness, context);
        replay.settle(services, |dialect, questions| {
            let storage = Storage::default();
            let old_unit = replay.unit(dialect, &self.source, as_it_was(source.clone()), &open_old);
            let new_unit = replay.unit(dialect, &self.source, source.clone(), &open_new);
            let (new_outline, new) = outline(&new_unit, &storage, questions)?;
            let (new, index) = ((&new_outline, &new.findings), Index::of(&new_outline, replay.traits));
            if !questions.is_empty()
                || new.1.read.iter().any(|(_, source)| {
                    listed.get(&source.identity).is_some_and(|file| file.is != source.digest)
                })
            {
                return Err(MISREAD.into());
            }
            let mut difference = None;
            if !self.index.as_ref().is_some_and(|known| known.stands_for(&index)) {
                let replayed =
                    (!edited.is_empty()).then(|| outline(&old_unit, &storage, questions)).transpose()?;
                let old = replayed
                    .as_ref()
                    .map_or(new, |(outline, preprocessor)| (outline, &preprocessor.findings));
                if !questions.is_empty() || !self.agrees_with(old.1) {
                    return Err(MISREAD.into());
                }
                self.witnessed.add(contexts(old).map(salted));
                difference = (!Index::of(old.0, replay.traits).stands_for(&index))
                    .then(|| explain(old, new, replay.traits));
            }
            let added = new.1.read.iter().filter(|(_, source)| !listed.contains_key(&source.identity));
            Ok(Verdict {
                difference,
                contexts: self.witnessed.unseen(contexts(new).map(salted)),
                index,
                added: added.map(|(path, source)| ((*path).into(), source.digest)).collect(),
                removed: self.unread(new.1),
            })
        })
    }
}
