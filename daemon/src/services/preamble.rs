//! Makes a preamble and tries it, on a thread of its own.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bstr::BString;
use rbuild_protocol::{AsPath, Environment, Job, path_bytes};
use tempfile::TempDir;

use super::Services;
use super::replay::{Replay, outline};
use crate::cc::binary::comparable;
use crate::cc::language::Language;
use crate::cc::preamble::{Cut, Cutter, is_own_file};
use crate::cc::preprocess::{Source, Storage};
use crate::cc::private_fields::completed_late;
use crate::cc::search::SearchPath;
use crate::digest::Digest;
use crate::frontend::depfile;

/// Loading a preamble takes about as long as parsing this many tokens.
const LEAST_TOKENS: usize = 15_000;

pub struct Order {
    pub replay: Replay,
    pub source: Arc<[u8]>,
    pub language: Language,
    /// The compiler with the unit's flags.
    pub command: Job,
    pub environment: Environment,
    pub edited: Vec<(u64, u64)>,
    pub most_directives: usize,
    pub ignores_debug_info: bool,
    /// Clang does not warn of an unused private field of a precompiled class.
    pub keeps_classes_out: bool,
    /// The object names its own path, so a plain compile to the trial's path is needed to compare with.
    pub needs_own_reference: bool,
}

pub struct Made {
    pub folder: TempDir,
    /// The arguments with which a compile uses it.
    pub flags: Vec<BString>,
    /// The open files, with how many directives of each the preamble stands for.
    pub heads: Vec<(BString, usize)>,
    pub files: Vec<BString>,
    pub tokens: usize,
    pub size: u64,
    pub trial: Trial,
}

pub enum Trial {
    Passed,
    /// Of the unit compiled with the preamble, to compare with its plain object.
    Gave(Digest),
}

/// What a safe cut saves, and the pragmas that must be said again after it.
struct Saving {
    tokens: usize,
    silencing: Vec<u8>,
}

impl Order {
    pub fn fill(&self, services: &Services, is_cancelled: &AtomicBool) -> Result<Made, String> {
        let (cut, Saving { tokens, silencing }) = self.choose_cut(services)?;
        let folder = services.store.workshop().map_err(|error| error.to_string())?;
        let [header, precompiled, listing, object] =
            ["preamble.h", "preamble.h.gch", "files.d", "trial.o"].map(|name| folder.path().join(name));
        fs::write(&header, &cut.text).map_err(|error| error.to_string())?;
        let compile = |more: Vec<BString>| {
            let job =
                Job { arguments: [self.command.arguments.clone(), more].concat(), ..self.command.clone() };
            let exit = services.workers.ask_unless(
                is_cancelled,
                &job,
                self.replay.root.as_path(),
                &self.environment,
            );
            if exit.code == 0 && exit.output.is_empty() {
                Ok(())
            } else {
                Err("the compiler did not take it in silence".to_owned())
            }
        };
        let is_clang = self.replay.traits.is_clang;
        let mut making: Vec<BString> =
            cut.folders.iter().flat_map(|folder| ["-iquote".into(), folder.clone()]).collect();
        making.extend(["-Xclang", "-fno-pch-timestamp"].into_iter().filter(|_| is_clang).map(BString::from));
        making.extend([
            "-x".into(),
            format!("{}-header", self.language.name()).into(),
            "-c".into(),
            path_bytes(&header),
        ]);
        making.extend([
            "-o".into(),
            path_bytes(&precompiled),
            "-MD".into(),
            "-MF".into(),
            path_bytes(&listing),
        ]);
        compile(making)?;
        let mut files = depfile::parse(&fs::read(&listing).unwrap_or_default())?.inputs;
        files.retain(|file| !is_own_file(file, &path_bytes(folder.path())));

        let mut flags = match is_clang {
            true => vec!["-include-pch".into(), path_bytes(&precompiled)],
            false => vec!["-include".into(), path_bytes(&header)],
        };
        if !silencing.is_empty() {
            let pragmas = folder.path().join("pragmas.h");
            fs::write(&pragmas, silencing).map_err(|error| error.to_string())?;
            flags.extend(["-include".into(), path_bytes(pragmas)]);
        }
        let try_unit = |flags: &[BString]| -> Result<Digest, String> {
            compile(
                [flags, &["-c".into(), self.source[..].into(), "-o".into(), path_bytes(&object)]].concat(),
            )?;
            let bytes = [object.clone(), object.with_extension("dwo")]
                .map(|path| fs::read(&path).inspect(|_| drop(fs::remove_file(&path))).unwrap_or_default());
            Ok(comparable(
                &if self.ignores_debug_info { bytes[0].clone() } else { bytes.concat() },
                self.ignores_debug_info,
            ))
        };
        let trial = match try_unit(&flags)? {
            digest if !self.needs_own_reference => Trial::Gave(digest),
            digest if digest == try_unit(&[])? => Trial::Passed,
            _ => return Err("it changes the object".into()),
        };
        let size = precompiled.metadata().map_or(0, |file| file.len());
        Ok(Made {
            folder,
            flags,
            heads: cut.heads.into_iter().map(|head| (head.path, head.directives)).collect(),
            files,
            tokens,
            size,
            trial,
        })
    }

    /// Why no cut is worth making, if none is.
    pub fn doubt(&self, services: &Services) -> Option<String> {
        self.choose_cut(services).err()
    }

    /// The latest cut that is safe. If one is not, those after it seldom are.
    fn choose_cut(&self, services: &Services) -> Result<(Cut, Saving), String> {
        let open = |path: &[u8]| self.replay.open(services, path);
        let source = self.replay.read_file(services, &self.source).ok_or("its source has gone")?;
        let mut outside = self.edited.clone();
        // A header that is kept out can itself complete a class.
        let mut has_more = self.keeps_classes_out;
        while has_more {
            let is_late = |file| file == source.identity || outside.contains(&file);
            let more = self
                .replay
                .run(services, &self.source, |preprocessor| completed_late(preprocessor, is_late))?;
            has_more = !more.is_empty();
            outside.extend(more);
        }
        let mut cuts = Cutter { search: &self.replay.search, open: &open, edited: &outside }.cuts(
            &self.source,
            source,
            self.most_directives,
        );
        let mut doubt = "it has no leading includes".to_owned();
        let mut weigh = |cut: &Cut| self.weigh(services, cut).map_err(|reason| doubt = reason).ok();
        let mut saving = cuts.last().and_then(&mut weigh);
        if saving.is_none() {
            cuts.truncate(cuts.partition_point(|cut| weigh(cut).is_some()));
            saving = cuts.last().and_then(&mut weigh);
        }
        match (cuts.pop(), saving) {
            (Some(cut), Some(saving)) if saving.tokens >= LEAST_TOKENS => Ok((cut, saving)),
            (_, Some(_)) => Err("its leading includes are too light to repay one".into()),
            _ => Err(doubt),
        }
    }

    /// A cut is safe if the unit reaches it in the same state, and with the
    /// same tokens from the same places, whether or not the preamble is read first.
    fn weigh(&self, services: &Services, cut: &Cut) -> Result<Saving, String> {
        let replay = &self.replay;
        let heads: Vec<Arc<Source>> = cut.heads.iter().map(|head| head.truncated()).collect();
        let open = |path: &[u8]| {
            replay.open(services, path).map(|source| {
                heads.iter().find(|head| head.identity == source.identity).cloned().unwrap_or(source)
            })
        };
        let open_whole = |path: &[u8]| replay.open(services, path);
        let folders = cut.folders.len();
        let search = SearchPath {
            folders: [
                &replay.search.folders[..replay.search.first_angled],
                &cut.folders,
                &replay.search.folders[replay.search.first_angled..],
            ]
            .concat(),
            first_angled: replay.search.first_angled + folders,
            first_system: replay.search.first_system + folders,
        };
        replay.settle(services, |dialect, questions| {
            let storage = Storage::default();
            let plain = replay.unit(dialect, &self.source, heads[0].clone(), &open);
            let preamble = crate::cc::preprocess::Unit { search: &search, ..replay.unit(dialect, b"/preamble/preamble.h", Source::of_text(&cut.text), &open_whole) };
            let (plain_outline, plain_end) = outline(&plain, &storage, questions)?;
            let (saved_outline, mut end) = outline(&preamble, &storage, questions)?;
            if !saved_outline.ends_cleanly || !end.can_be_saved() {
                return Err("its leading includes leave a pragma or a declaration open, or count or name the main file".into());
            }
            end.go_on_with(&plain)?;
            let adds_nothing = end.output()?.is_none();
            questions.append(&mut end.findings.questions);
            match adds_nothing && saved_outline.whole_hash() == plain_outline.whole_hash() && end.state() == plain_end.state() {
                true => Ok(Saving { tokens: saved_outline.token_count, silencing: end.pragmas.silencing.clone() }),
                false => Err("a leading include has no guard, or reads otherwise from a preamble".into()),
            }
        })
    }
}
