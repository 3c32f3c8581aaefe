//! Replays units in this process, with what the compiler has said of itself and the files on disk.

use std::io::Write;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use parking_lot::{Mutex, RwLock};
use rbuild_protocol::{AsPath, Environment, Job, path_bytes};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Services;
use crate::cc::outline::{Outline, Traits, compare};
use crate::cc::preprocess::{
    Dialect, Preprocessor, Result, Source, Storage, Unit, mix, question_script, read_answers,
};
use crate::cc::search::SearchPath;
use crate::digest::Digest;
use crate::files::{HASH_LIMIT, Kind, Stamp};
use crate::graph::paths::join;
use crate::store::Shelf;

type Identity = (u64, u64);
const MOST_DIALECTS: usize = 256;

/// Headers as they were when first asked for. It is dropped when one changes.
#[derive(Default)]
pub struct Disk(RwLock<FxHashMap<Vec<u8>, Option<Arc<Source>>>>);

/// Each is locked while its compiler is being asked, so that it is asked once.
#[derive(Default)]
pub struct Dialects(Mutex<FxHashMap<Digest, Arc<Mutex<Option<Asked>>>>>);

struct Asked {
    dialect: Arc<Dialect>,
    predefined: BString,
}

/// All that is needed to replay the units of one setup, away from the database.
#[derive(Clone)]
pub struct Replay {
    pub root: BString,
    pub environment: Environment,
    /// The compiler and those of its flags that can change what it predefines, and their digest.
    pub probe: (Vec<BString>, Digest),
    /// Of the compiler and all flags that can change a diagnostic.
    pub strictness: u64,
    pub search: Arc<SearchPath>,
    pub command_line: Arc<Source>,
    pub traits: Traits,
    pub disk: Arc<Disk>,
}

/// A file that a unit read when it was last compiled.
pub struct Earlier {
    pub path: Arc<[u8]>,
    pub identity: Identity,
    pub was: Digest,
    pub is: Digest,
}

pub struct Verdict {
    pub difference: Option<String>,
    pub contexts: Vec<u64>,
    /// The files that the unit now reads and did not, and the reverse.
    pub added: Vec<(BString, Digest)>,
    pub removed: Vec<Identity>,
}

impl Replay {
    pub fn read_file(&self, services: &Services, path: &[u8]) -> Option<Arc<Source>> {
        let path = join(&self.root, path);
        let stamp =
            Stamp::of(path.as_path()).filter(|stamp| stamp.kind == Kind::File && stamp.size <= HASH_LIMIT)?;
        let digest = services.contents.digest(path.as_path(), &stamp);
        // A file that cannot be read is there all the same, and stops the replay.
        let lexed = services
            .lexed(digest, Some(path.as_path()))
            .unwrap_or_else(|| Source::of_text(b"#error\n").lexed.clone());
        Some(Arc::new(Source { identity: stamp.identity(), digest, lexed }))
    }

    pub fn open(&self, services: &Services, path: &[u8]) -> Option<Arc<Source>> {
        let known = self.disk.0.read().get(path).cloned();
        known.unwrap_or_else(|| {
            let source = self.read_file(services, path);
            self.disk.0.write().entry(path.to_vec()).or_insert(source).clone()
        })
    }

    fn run_probe(&self, services: &Services, flag: &str, script: &[u8]) -> Result<BString> {
        let failed = |error: &dyn std::fmt::Display| {
            format!("the compiler could not be asked what it predefines: {error}")
        };
        let mut file = tempfile::NamedTempFile::new_in(&services.scratch).map_err(|error| failed(&error))?;
        file.write_all(script).map_err(|error| failed(&error))?;
        let arguments = self
            .probe
            .0
            .iter()
            .cloned()
            .chain(["-w".into(), "-E".into(), flag.into(), path_bytes(file.path())])
            .collect();
        let exit = services.workers.ask(
            &Job { arguments, ..Job::default() },
            self.root.as_path(),
            &self.environment,
        );
        if exit.code == 0 { Ok(exit.output) } else { Err(failed(&exit.output)) }
    }

    /// The dialect, with answers to `questions`.
    pub fn dialect(&self, services: &Services, mut questions: Vec<BString>) -> Result<Arc<Dialect>> {
        let key = self.probe.1;
        let slot = {
            let mut dialects = services.dialects.0.lock();
            if dialects.len() > MOST_DIALECTS {
                dialects.clear();
            }
            dialects.entry(key).or_default().clone()
        };
        let mut slot = slot.lock();
        let Asked { dialect, predefined } = match &mut *slot {
            Some(asked) => asked,
            None => {
                let stored: Option<(BString, Vec<(BString, i64)>)> =
                    services.store.record(Shelf::Toolchains, key);
                let (predefined, answers) = stored.map_or_else(
                    || self.run_probe(services, "-dM", b"").map(|text| (text, Vec::new())),
                    Ok,
                )?;
                slot.insert(Asked {
                    dialect: Arc::new(Dialect::new(&predefined, answers.into_iter().collect())),
                    predefined,
                })
            }
        };
        questions.sort();
        questions.dedup();
        questions.retain(|question| dialect.answer(question).is_none());
        if !questions.is_empty() {
            let answers = read_answers(&self.run_probe(services, "-P", &question_script(&questions))?);
            let answers = answers
                .filter(|answers| answers.len() == questions.len())
                .ok_or("the compiler gave no clear answer to a feature test")?;
            dialect.answers.write().extend(questions.into_iter().zip(answers));
            services.store.put_record(
                Shelf::Toolchains,
                key,
                &(&*predefined, Vec::from_iter(dialect.answers.read().iter())),
            );
        }
        Ok(dialect.clone())
    }

    /// Repeats `attempt` until it leaves no question for the compiler.
    pub fn settle<T>(
        &self,
        services: &Services,
        mut attempt: impl FnMut(&Dialect, &mut Vec<BString>) -> Result<T>,
    ) -> Result<T> {
        let mut questions = Vec::new();
        loop {
            let dialect = self.dialect(services, std::mem::take(&mut questions))?;
            let result = attempt(&dialect, &mut questions);
            if questions.is_empty() {
                return result;
            }
        }
    }

    pub fn unit<'a>(
        &'a self,
        dialect: &'a Dialect,
        path: &'a [u8],
        source: Arc<Source>,
        open: &'a dyn Fn(&[u8]) -> Option<Arc<Source>>,
    ) -> Unit<'a> {
        Unit {
            dialect,
            search: &self.search,
            command_line: &self.command_line,
            path,
            source,
            open,
            checksums_files: self.traits.checksums_files,
        }
    }

    /// Judges the edits to a unit's files. `files` is what the compiler read, and has no more than that if
    /// `is_exact`.
    pub fn judge(
        &self,
        services: &Services,
        path: &[u8],
        files: &[Earlier],
        is_exact: bool,
    ) -> Result<Verdict> {
        let mut edited = FxHashMap::default();
        for file in files.iter().filter(|file| file.was != file.is) {
            let lexed = services
                .lexed(file.was, None)
                .ok_or_else(|| format!("the earlier text of {} is not in the cache", file.path.as_bstr()))?;
            edited
                .insert(file.identity, Arc::new(Source { identity: file.identity, digest: file.was, lexed }));
        }
        let as_it_was = |source: Arc<Source>| edited.get(&source.identity).cloned().unwrap_or(source);
        let (open_new, open_old) =
            (|path: &[u8]| self.open(services, path), |path: &[u8]| self.open(services, path).map(as_it_was));
        let source = self.read_file(services, path).ok_or("its source has gone")?;
        self.settle(services, |dialect, questions| {
            let storage = Storage::default();
            let units = [
                self.unit(dialect, path, as_it_was(source.clone()), &open_old),
                self.unit(dialect, path, source.clone(), &open_new),
            ];
            let (old_outline, old) = outline(&units[0], &storage, questions)?;
            if !questions.is_empty() {
                return Err(String::new());
            }
            let (new_outline, new) = outline(&units[1], &storage, questions)?;
            let (old, new) = (old.findings, new.findings);

            // The replay is trusted only if it read just what the compiler read.
            let listed: FxHashMap<Identity, &Earlier> =
                files.iter().map(|file| (file.identity, file)).collect();
            let replayed: FxHashSet<Identity> = old
                .read
                .iter()
                .map(|(_, source)| source.identity)
                .chain(old.tested.iter().copied())
                .collect();
            let is_listed = old.read.iter().all(|(_, source)| {
                listed.get(&source.identity).is_some_and(|file| file.was == source.digest)
            });
            let is_replayed = |file: &Earlier| {
                replayed.contains(&file.identity)
                    || file.was == file.is && file.path.ends_with(b"/stdc-predef.h")
            };
            let is_current = new
                .read
                .iter()
                .all(|(_, source)| listed.get(&source.identity).is_none_or(|file| file.is == source.digest));
            if !is_listed || !is_current || is_exact && !files.iter().all(is_replayed) {
                return Err("rbuild's reading of its includes is not the compiler's".into());
            }

            let mut comparison = compare((&old_outline, &old), (&new_outline, &new), self.traits);
            if comparison.difference.is_none() && !self.traits.is_clang {
                let question = |name: &BString| BString::from([b"__has_builtin(", &name[..], b")"].concat());
                questions.extend(
                    comparison
                        .functions
                        .iter()
                        .map(question)
                        .filter(|question| dialect.answer(question).is_none()),
                );
                let known =
                    comparison.functions.iter().find(|name| dialect.answer(&question(name)) != Some(0));
                comparison.difference =
                    known.map(|name| format!("the compiler knows `{name}`, and may call it unasked"));
            }
            let still_read: FxHashSet<Identity> =
                new.read.iter().map(|(_, source)| source.identity).collect();
            let added = new.read.iter().filter(|(_, source)| !listed.contains_key(&source.identity));
            Ok(Verdict {
                difference: comparison.difference,
                contexts: comparison
                    .contexts
                    .into_iter()
                    .map(|context| mix(self.strictness, context))
                    .collect(),
                added: added.map(|(path, source)| ((*path).into(), source.digest)).collect(),
                removed: old
                    .read
                    .iter()
                    .map(|(_, source)| source.identity)
                    .filter(|identity| !still_read.contains(identity))
                    .collect(),
            })
        })
    }
}

pub fn outline<'a>(
    unit: &'a Unit<'a>,
    storage: &'a Storage,
    questions: &mut Vec<BString>,
) -> Result<(Outline<'a>, Preprocessor<'a>)> {
    let mut preprocessor = Preprocessor::new(unit, storage)?;
    let outline = Outline::of(&mut preprocessor, unit.dialect.is_cxx, unit.dialect.is_clang);
    questions.append(&mut preprocessor.findings.questions);
    Ok((outline?, preprocessor))
}
