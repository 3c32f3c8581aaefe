//! Replays units in this process, with what the compiler has said of itself and the files on disk.

use std::io::Write;
use std::sync::Arc;

use bstr::BString;
use parking_lot::{Mutex, RwLock};
use rbuild_protocol::{AsPath, Environment, Job, path_bytes};
use rustc_hash::FxHashMap;

use super::Services;
use crate::cc::outline::{Outline, Traits};
use crate::cc::preprocess::{
    Dialect, Preprocessor, Result, Source, Storage, Unit, question_script, read_answers,
};
use crate::cc::search::SearchPath;
use crate::digest::Digest;
use crate::files::{HASH_LIMIT, Kind, Stamp};
use crate::graph::paths::join;
use crate::store::Shelf;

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

    /// Replays the unit as its files are now.
    pub fn run<T>(
        &self,
        services: &Services,
        path: &[u8],
        read: impl Fn(&mut Preprocessor) -> Result<T>,
    ) -> Result<T> {
        let (open, source) = (
            |path: &[u8]| self.open(services, path),
            self.read_file(services, path).ok_or("its source has gone")?,
        );
        self.settle(services, |dialect, questions| {
            let (storage, unit) = (Storage::default(), self.unit(dialect, path, source.clone(), &open));
            let mut preprocessor = Preprocessor::new(&unit, &storage)?;
            let result = read(&mut preprocessor);
            questions.append(&mut preprocessor.findings.questions);
            result
        })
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
}

pub fn outline<'a>(
    unit: &'a Unit<'a>,
    storage: &'a Storage,
    questions: &mut Vec<BString>,
) -> Result<(Outline<'a>, Preprocessor<'a>)> {
    let mut preprocessor = Preprocessor::new(unit, storage)?;
    let outline = Outline::of(&mut preprocessor);
    questions.append(&mut preprocessor.findings.questions);
    Ok((outline?, preprocessor))
}
