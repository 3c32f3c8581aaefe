//! Preprocesses units in this process, with what the compiler has said of itself and the files on disk.

use std::io::Write;
use std::sync::Arc;

use bstr::BString;
use parking_lot::{Mutex, RwLock};
use rbuild_protocol::{AsPath, Environment, Job, path_bytes};
use rustc_hash::FxHashMap;

use super::Services;
use crate::cc::setup::Setup;
use crate::digest::{Digest, KeyBuilder};
use crate::files::{Kind, Stamp};
use crate::graph::paths::join;
use crate::source::dialect::{Dialect, PROBE, question_script, read_answers};
use crate::source::lexed::{Lexed, MOST_BYTES};
use crate::source::preprocess::{Files, Options, Preprocessor, Result, Source, Storage, Unit};
use crate::source::search::SearchPath;
use crate::store::Shelf;

const MOST_DIALECTS: usize = 256;

type ByPath<T> = RwLock<FxHashMap<Vec<u8>, Option<Arc<T>>>>;

/// Headers as they were when first asked for. It is dropped when one changes.
#[derive(Default)]
pub struct Disk {
    sources: ByPath<Source>,
    real_paths: ByPath<[u8]>,
}

/// Each is locked while its compiler is being asked, so that it is asked once.
#[derive(Default)]
pub struct Dialects(Mutex<FxHashMap<Digest, Arc<Mutex<Option<Asked>>>>>);

struct Asked {
    dialect: Arc<Dialect>,
    macros: BString,
}

/// A compiler, and where it runs.
pub struct Compiler<'a> {
    pub path: &'a [u8],
    pub identity: Digest,
    pub is_clang: bool,
    pub directory: &'a BString,
    pub environment: &'a Environment,
}

/// All that is needed to preprocess the units that have one set of compile flags, away from the database.
#[derive(Clone)]
pub struct Preprocessing {
    pub services: Arc<Services>,
    pub directory: BString,
    environment: Environment,
    /// The compiler and those of its flags that can change what it predefines, and their digest.
    probe: (Vec<BString>, Digest),
    pub options: Arc<Options>,
    disk: Arc<Disk>,
}

fn remembered<T: ?Sized>(
    table: &ByPath<T>,
    path: &[u8],
    find: impl FnOnce() -> Option<Arc<T>>,
) -> Option<Arc<T>> {
    let known = table.read().get(path).cloned();
    known.unwrap_or_else(|| {
        let found = find();
        table.write().entry(path.to_vec()).or_insert(found).clone()
    })
}

impl Files for Preprocessing {
    fn open(&self, path: &[u8]) -> Option<Arc<Source>> {
        remembered(&self.disk.sources, path, || self.read_file(path))
    }

    fn real_path(&self, path: &[u8]) -> Option<Arc<[u8]>> {
        let find = || {
            join(&self.directory, path).as_path().canonicalize().ok().map(|real| path_bytes(real)[..].into())
        };
        remembered(&self.disk.real_paths, path, find)
    }
}

impl Preprocessing {
    pub fn new(
        services: Arc<Services>,
        compiler: &Compiler,
        setup: &Setup,
        search: Arc<SearchPath>,
        disk: Arc<Disk>,
    ) -> Self {
        let mut words = vec![compiler.path.into(), "-x".into(), setup.language.name().into()];
        let flags = setup
            .general_flags()
            .filter(|argument| !argument.flag.starts_with(b"-W") || argument.flag.ends_with(b"deprecated"));
        words.extend(flags.flat_map(|argument| argument.words()).map(BString::from));
        let digest = KeyBuilder::new("dialect").bytes(PROBE).digest(compiler.identity).list(&words).finish();
        let options = Options {
            search,
            command_line: Source::of_text(&setup.directives()),
            file_maps: setup
                .prefix_maps("-fmacro-prefix-map=")
                .map(|(old, new)| (old.into(), new.into()))
                .collect(),
            shortens_system_headers: !compiler.is_clang
                && !setup.has_flag(|flag| flag.ends_with(b"no-canonical-system-headers")),
        };
        Self {
            services,
            directory: compiler.directory.clone(),
            environment: compiler.environment.clone(),
            probe: (words, digest),
            options: Arc::new(options),
            disk,
        }
    }

    /// For a file that no other unit reads.
    pub fn read_file(&self, path: &[u8]) -> Option<Arc<Source>> {
        let path = join(&self.directory, path);
        let stamp = Stamp::of(path.as_path()).filter(|stamp| stamp.kind != Kind::Folder)?;
        let digest = self.services.contents.digest(path.as_path(), &stamp);
        // A file that cannot be read is there all the same, and makes the preprocessor give up.
        let lexed = match stamp.kind {
            _ if stamp.size > MOST_BYTES as u64 => Some(Arc::new(Lexed::too_large())),
            Kind::File => self.services.lexed(digest, Some(path.as_path())),
            _ => None,
        };
        let lexed = lexed.unwrap_or_else(|| Source::of_text(b"#error\n").lexed.clone());
        Some(Arc::new(Source { identity: stamp.identity(), digest, lexed }))
    }

    pub fn read_source(&self, path: &[u8]) -> Result<Arc<Source>> {
        self.read_file(path).ok_or_else(|| "its source is missing, or has not been generated yet".into())
    }

    fn run_probe(&self, flag: &str, script: &[u8]) -> Result<BString> {
        let failed = |error: &dyn std::fmt::Display| {
            format!("the compiler could not be asked what it predefines: {error}")
        };
        let mut file =
            tempfile::NamedTempFile::new_in(&self.services.scratch).map_err(|error| failed(&error))?;
        file.write_all(script).map_err(|error| failed(&error))?;
        let arguments =
            [self.probe.0.clone(), vec!["-w".into(), "-E".into(), flag.into(), path_bytes(file.path())]]
                .concat();
        let job = Job { arguments, ..Job::default() };
        let exit = self.services.workers.ask(&job, self.directory.as_path(), &self.environment);
        if exit.code == 0 { Ok(exit.output) } else { Err(failed(&exit.output)) }
    }

    /// The dialect, with answers to `questions`.
    fn dialect(&self, mut questions: Vec<BString>) -> Result<Arc<Dialect>> {
        let (services, key) = (&self.services, self.probe.1);
        let slot = {
            let mut dialects = services.dialects.0.lock();
            if dialects.len() > MOST_DIALECTS {
                dialects.clear();
            }
            dialects.entry(key).or_default().clone()
        };
        let mut slot = slot.lock();
        let Asked { dialect, macros } = match &mut *slot {
            Some(asked) => asked,
            None => {
                let (macros, answers): (BString, Vec<(BString, i64)>) =
                    match services.store.record(Shelf::Toolchains, key) {
                        Some(stored) => stored,
                        None => (self.run_probe("-dM", PROBE.as_bytes())?, Vec::new()),
                    };
                slot.insert(Asked {
                    dialect: Arc::new(Dialect::new(&macros, answers.into_iter().collect())),
                    macros,
                })
            }
        };
        questions.sort();
        questions.dedup();
        questions.retain(|question| dialect.answer(question).is_none());
        if !questions.is_empty() {
            let answers = read_answers(&self.run_probe("-P", &question_script(&questions))?);
            let answers = answers
                .filter(|answers| answers.len() == questions.len())
                .ok_or("the compiler gave no clear answer to a feature test")?;
            dialect.answers.write().extend(questions.into_iter().zip(answers));
            services.store.put_record(
                Shelf::Toolchains,
                key,
                &(&*macros, Vec::from_iter(dialect.answers.read().iter())),
            );
        }
        Ok(dialect.clone())
    }

    /// Repeats `attempt` until it leaves no question for the compiler.
    pub fn until_answered<T>(
        &self,
        mut attempt: impl FnMut(&Dialect, &mut Vec<BString>) -> Result<T>,
    ) -> Result<T> {
        let mut questions = Vec::new();
        loop {
            let dialect = self.dialect(std::mem::take(&mut questions))?;
            let result = attempt(&dialect, &mut questions);
            if questions.is_empty() {
                return result;
            }
        }
    }

    /// Preprocesses the unit as its files are now. `read` may be called more than once.
    pub fn run<T>(&self, path: &[u8], mut read: impl FnMut(&mut Preprocessor) -> Result<T>) -> Result<T> {
        let source = self.read_source(path)?;
        self.until_answered(|dialect, questions| {
            let storage = Storage::default();
            let mut preprocessor = Preprocessor::new(self.unit(dialect, path, source.clone()), &storage)?;
            let result = read(&mut preprocessor);
            questions.append(&mut preprocessor.findings.questions);
            result
        })
    }

    pub fn unit<'a>(&'a self, dialect: &'a Dialect, path: &'a [u8], source: Arc<Source>) -> Unit<'a> {
        Unit { dialect, options: &self.options, files: self, path, source }
    }
}
