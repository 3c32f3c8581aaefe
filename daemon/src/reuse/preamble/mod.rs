//! Preambles: precompiled headers of a unit's leading includes, which give the plain compile's result.

mod equality;
pub mod prefix;
mod private_fields;

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{fmt, io};

use bstr::{BString, ByteSlice};
use equality::{Concerns, Plain, Precompiling};
use prefix::Prefix;
use rbuild_protocol::{AsPath, Environment, Job, path_bytes};
use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3Default;

use super::NotSkipped;
use super::flags::{Sensitivity, enables_any};
use crate::cc::binary::comparable;
use crate::cc::language::Language;
use crate::cc::setup::Setup;
use crate::digest::Digest;
use crate::frontend::depfile;
use crate::hash::Hash;
use crate::services::Preprocessing;
use crate::source::preprocess::{Identity, Result, Storage};

/// Loading a preamble takes about as long as parsing this many tokens.
pub const LEAST_TOKENS: usize = 15_000;

const PRECOMPILED: &str = "preamble.h.gch";
const PRAGMAS: &str = "pragmas.h";

pub enum NoPreamble {
    Disabled,
    NotSkipped(NotSkipped),
    Depfile,
    Flags,
    TagWarnings,
    DebugInfo,
}

impl fmt::Display for NoPreamble {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Disabled => "RBUILD_DISABLE has `preamble`",
            Self::NotSkipped(reason) => return reason.fmt(formatter),
            Self::Depfile => "its depfile is kept, and lists no system headers, as with -MMD",
            Self::Flags => "it has -include, or flags for modules",
            Self::TagWarnings => {
                "GCC's precompiled headers forget what -Wmismatched-tags and -Wredundant-tags need"
            }
            Self::DebugInfo => "a preamble would change its debug information",
        })
    }
}

/// Whether a preamble would change debug information under these flags, if they allow one at all.
pub fn changes_debug_info(setup: &Setup, sensitivity: Sensitivity) -> std::result::Result<bool, NoPreamble> {
    if setup.forced_includes().next().is_some() || setup.has_flag(|flag| flag.starts_with(b"-fmodule")) {
        return Err(NoPreamble::Flags);
    }
    if !sensitivity.is_clang && enables_any(setup, &["mismatched-tags", "redundant-tags"]) {
        return Err(NoPreamble::TagWarnings);
    }
    Ok(setup.has_debug_info() && (sensitivity.is_clang || sensitivity.tracks_variables))
}

/// A unit that may get a preamble, or use one.
pub struct Candidate {
    preprocessing: Preprocessing,
    source: Arc<[u8]>,
    language: Language,
    is_clang: bool,
    is_equivalent: bool,
    concerns: Concerns,
}

pub struct Request {
    pub candidate: Candidate,
    /// The compiler with the unit's flags.
    pub command: Job,
    pub environment: Environment,
    /// The headers that must stay outside, since they are being worked on.
    pub edited: Vec<Identity>,
    pub most_directives: usize,
    pub least_tokens: usize,
    /// The object names its own path, so a plain compile to the trial's path is needed to compare with.
    pub needs_own_reference: bool,
}

pub struct Precompiled {
    pub folder: TempDir,
    /// The arguments with which a compile uses it.
    pub flags: Vec<BString>,
    pub prefix: Prefix,
    pub files: Vec<BString>,
    pub size: u64,
    /// Of the unit compiled with it, to compare with the plain object. None if that has been done.
    pub trial: Option<Digest>,
    precompiling: Precompiling,
    checksum: Hash,
}

fn checksum(folder: &TempDir) -> io::Result<Hash> {
    let mut hasher = Xxh3Default::new();
    for name in [PRECOMPILED, PRAGMAS] {
        io::copy(
            &mut io::BufReader::with_capacity(256 << 10, File::open(folder.path().join(name))?),
            &mut hasher,
        )?;
    }
    Ok(hasher.digest128())
}

impl Precompiled {
    pub fn tokens(&self) -> usize {
        self.precompiling.tokens
    }

    /// Fails unless a silent compile of the unit with this preamble has the plain compile's result.
    pub fn check(&self, candidate: &Candidate) -> Result<()> {
        if checksum(&self.folder).ok() != Some(self.checksum) {
            return Err("the preamble has been damaged".into());
        }
        let now = candidate.with_plain(|plain, questions| {
            plain.compare(&self.prefix, &candidate.preprocessing, questions)
        })?;
        if now == self.precompiling { Ok(()) } else { Err("its leading includes have changed".into()) }
    }
}

impl Candidate {
    pub fn new(
        preprocessing: Preprocessing,
        source: Arc<[u8]>,
        setup: &Setup,
        sensitivity: Sensitivity,
    ) -> Self {
        let is_equivalent = changes_debug_info(setup, sensitivity).is_ok_and(|changes| changes);
        let concerns = Concerns {
            file_names: sensitivity.has_debug_info && !is_equivalent,
            unused_fields: sensitivity.is_clang
                && enables_any(setup, &["all", "most", "unused", "unused-private-field"]),
        };
        Self {
            preprocessing,
            source,
            language: setup.language,
            is_clang: sensitivity.is_clang,
            is_equivalent,
            concerns,
        }
    }

    fn with_plain<T>(&self, look: impl Fn(&Plain, &mut Vec<BString>) -> Result<T>) -> Result<T> {
        let source = self.preprocessing.read_source(&self.source)?;
        self.preprocessing.until_answered(|dialect, questions| {
            let (storage, unit) =
                (Storage::default(), self.preprocessing.unit(dialect, &self.source, source.clone()));
            look(&Plain::read(unit, &storage, self.concerns, questions)?, questions)
        })
    }
}

impl Request {
    /// Why no preamble is worth making, if none is.
    pub fn doubt(&self) -> Option<String> {
        self.choose_prefix().err()
    }

    /// The longest prefix that is safe. If one is not, those after it seldom are.
    fn choose_prefix(&self) -> Result<(Prefix, Precompiling)> {
        self.candidate.with_plain(|plain, questions| {
            let findings = &plain.preprocessor.findings;
            let is_outside = |file| self.edited.contains(&file) || plain.suspects.contains(&file);
            let mut ends = prefix::ends(findings, self.most_directives, is_outside);
            let too_light = if ends.is_empty() {
                "it has no leading includes"
            } else {
                "its leading includes are too light to repay one"
            };
            ends.retain(|&end| findings.leading[end].tokens >= self.least_tokens);
            let mut weigh = |&end: &usize| {
                let prefix = Prefix::up_to(findings, end, self.candidate.is_clang);
                plain
                    .compare(&prefix, &self.candidate.preprocessing, questions)
                    .map(|precompiling| (prefix, precompiling))
            };
            let (last, earlier) = ends.split_last().ok_or(too_light)?;
            weigh(last).or_else(|doubt| {
                let safe = &earlier[..earlier.partition_point(|end| weigh(end).is_ok())];
                safe.last().map_or(Err(doubt), weigh)
            })
        })
    }

    fn compile(&self, more: &[&[BString]], is_cancelled: &AtomicBool) -> Result<()> {
        let Preprocessing { services, directory, .. } = &self.candidate.preprocessing;
        let job = Job {
            arguments: [self.command.arguments.clone(), more.concat()].concat(),
            ..self.command.clone()
        };
        let exit = services.workers.ask_unless(is_cancelled, &job, directory.as_path(), &self.environment);
        if exit.code == 0 && exit.output.is_empty() {
            Ok(())
        } else {
            Err("the compiler did not take it in silence".into())
        }
    }

    /// Makes the preamble and tries it. This takes seconds.
    pub fn fulfil(&self, is_cancelled: &AtomicBool) -> Result<Precompiled> {
        let (Candidate { preprocessing, language, is_clang, .. }, show) =
            (&self.candidate, |error: io::Error| error.to_string());
        let (prefix, precompiling) = self.choose_prefix()?;
        let folder = preprocessing.services.store.workshop().map_err(show)?;
        let [header, precompiled, pragmas, listing] =
            ["preamble.h", PRECOMPILED, PRAGMAS, "files.d"].map(|name| folder.path().join(name));
        fs::write(&header, &prefix.text)
            .and_then(|()| fs::write(&pragmas, &precompiling.silencing))
            .map_err(show)?;
        let mut searching: Vec<BString> =
            prefix.folders.iter().flat_map(|folder| ["-iquote".into(), folder.clone()]).collect();
        if *is_clang && *language == Language::Cxx {
            self.check_numbering(&prefix, &searching, &folder, is_cancelled)?;
        }
        if *is_clang {
            searching.extend(["-Xclang".into(), "-fno-pch-timestamp".into()]);
        }
        let kind =
            ["-x".into(), format!("{}-header", language.name()).into(), "-c".into(), path_bytes(&header)];
        let outputs =
            ["-o".into(), path_bytes(&precompiled), "-MD".into(), "-MF".into(), path_bytes(&listing)];
        self.compile(&[&searching, &kind, &outputs], is_cancelled)?;
        let checksum = checksum(&folder).map_err(show)?;
        let mut files = depfile::parse(&fs::read(&listing).map_err(show)?)?.inputs;
        files.retain(|file| !file.starts_with(&path_bytes(folder.path())));

        let mut flags: Vec<BString> = if *is_clang {
            vec!["-include-pch".into(), path_bytes(&precompiled)]
        } else {
            // GCC reads the text if it refuses the precompiled header, and that has not been checked.
            fs::write(&header, "#error the preamble was refused\n").map_err(show)?;
            vec!["-include".into(), path_bytes(&header)]
        };
        if !precompiling.silencing.is_empty() {
            flags.extend(["-include".into(), path_bytes(pragmas)]);
        }
        let mut trial = Some(self.try_unit(&flags, &folder, is_cancelled)?);
        if self.needs_own_reference && trial.take() != Some(self.try_unit(&[], &folder, is_cancelled)?) {
            return Err("it changes the object".into());
        }
        let size = precompiled.metadata().map_err(show)?.len();
        Ok(Precompiled { folder, flags, prefix, files, size, trial, precompiling, checksum })
    }

    /// Clang numbers unnamed types as it names their symbols, and a precompiled header forgets the count. So
    /// a plain compile of the prefix must leave it at zero.
    fn check_numbering(
        &self,
        prefix: &Prefix,
        searching: &[BString],
        folder: &TempDir,
        is_cancelled: &AtomicBool,
    ) -> Result<()> {
        const PROBE: &[u8] =
            b"static struct { __attribute__((used)) void rbuild_probe() {} } rbuild_object;\n";
        let [source, object]: [PathBuf; 2] = ["probe.cc", "probe.o"].map(|name| folder.path().join(name));
        fs::write(&source, [&prefix.text, PROBE].concat()).map_err(|error| error.to_string())?;
        self.compile(
            &[searching, &["-w".into(), "-c".into(), path_bytes(source), "-o".into(), path_bytes(&object)]],
            is_cancelled,
        )?;
        let is_first = fs::read(object).is_ok_and(|bytes| bytes.contains_str("$_012rbuild_probe"));
        if is_first {
            Ok(())
        } else {
            Err("it would change the numbers that Clang gives unnamed types".into())
        }
    }

    fn try_unit(&self, flags: &[BString], folder: &TempDir, is_cancelled: &AtomicBool) -> Result<Digest> {
        let (Candidate { source, is_equivalent, .. }, object) =
            (&self.candidate, folder.path().join("trial.o"));
        self.compile(
            &[flags, &["-c".into(), source[..].into(), "-o".into(), path_bytes(&object)]],
            is_cancelled,
        )?;
        let [object, split] = [object.clone(), object.with_extension("dwo")]
            .map(|path| fs::read(&path).inspect(|_| drop(fs::remove_file(&path))).unwrap_or_default());
        Ok(comparable(&if *is_equivalent { object } else { [object, split].concat() }, *is_equivalent))
    }
}
