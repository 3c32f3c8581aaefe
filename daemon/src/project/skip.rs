//! Whether an edit to a unit's files can leave its object as it is.

use std::fmt;

use bstr::{BString, ByteSlice};
use rbuild_protocol::Context;

use super::{Cause, Project};
use crate::cc::language::Language;
use crate::cc::outline::Traits;
use crate::cc::preprocess::{Source, name_hash};
use crate::cc::scan;
use crate::cc::setup::Setup;
use crate::cc::toolchain::Family;
use crate::digest::{Digest, KeyBuilder};
use crate::graph::{ActionId, FileId};
use crate::query::{self, Shape, Task, UnitShape};
use crate::services::{Case, Earlier, Replay, Verdict, is_system_file};

/// Older ones number private symbols by all declarations, used or not, or cannot be asked for their built-ins.
const OLDEST_COMPILER: u32 = 10;

pub enum Skip {
    /// The change is no edit to a unit's files.
    NotApplicable,
    Refused(NotSkipped),
    SameTokens,
    Judge(Box<Case>),
}

#[derive(PartialEq, Debug)]
pub enum NotSkipped {
    Disabled,
    Flag(BString),
    OldCompiler,
    NotPlainSource,
    Warned,
    SystemHeader,
    NoEarlierText,
    OtherChange,
    /// It would have to be its own witness.
    OwnTokens,
    OwnChecksum,
    Checksums,
}

impl fmt::Display for NotSkipped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Disabled => formatter.write_str("RBUILD_DISABLE has `skip`"),
            Self::Flag(flag) => write!(formatter, "under {flag}, unused code or comments can matter"),
            Self::OldCompiler => write!(formatter, "the compiler is older than version {OLDEST_COMPILER}"),
            Self::NotPlainSource => formatter
                .write_str("it has assembly, a precompiled header or inputs that are not source text"),
            Self::Warned => formatter.write_str("it printed a warning, whose lines could go stale"),
            Self::SystemHeader => formatter.write_str("a system header changed"),
            Self::NoEarlierText => formatter.write_str("the earlier text is not in the cache"),
            Self::OtherChange => formatter.write_str("more changed than the text of its files"),
            Self::OwnChecksum => {
                formatter.write_str("Clang's debug information has a checksum of its source")
            }
            Self::Checksums => {
                formatter.write_str("Clang's DWARF 5 has a checksum of each file that it describes")
            }
            Self::OwnTokens => formatter.write_str("the tokens of its own source changed"),
        }
    }
}

pub(super) fn traits(setup: &Setup, is_clang: bool) -> Traits {
    let version = setup
        .arguments()
        .filter_map(|argument| argument.flag.strip_prefix(b"-gdwarf-"))
        .filter(|version| version.len() == 1)
        .last();
    Traits {
        is_clang,
        has_debug_info: setup.has_debug_info() || setup.has_flag(|flag| flag.starts_with(b"-fsanitize=")),
        optimises: setup.optimises(),
        checksums_files: is_clang
            && setup.has_debug_info()
            && version.is_none_or(|version| version >= &b"5"[..]),
    }
}

/// In C90, `//` starts no comment, or draws a warning.
fn objects_to_line_comments(setup: &Setup) -> Option<&[u8]> {
    let standard =
        setup.arguments().map(|argument| argument.flag).filter(|flag| flag.contains_str("-std=")).last()?;
    let is_c90 = ["89", "90", ":199409"].iter().any(|year| standard.ends_with(year.as_bytes()));
    let objects = !standard.contains_str("gnu") || setup.has_flag(|flag| flag.contains_str("pedantic"));
    (is_c90 && objects).then_some(standard)
}

impl Project {
    /// What keeps rbuild from reasoning about the unit's text at all.
    pub(super) fn obstacle(&self, task: Task, unit: &UnitShape) -> Option<NotSkipped> {
        let (key, setup, toolchain) =
            (query::key(&self.db, task), unit.setup.setup(&self.db), &unit.tool(&self.db).toolchain);
        let unread = setup
            .arguments()
            .map(|argument| argument.flag)
            .find(|&flag| flag == b"-imacros" || flag.ends_with(b"operator-names"));
        let is_plain = key.not_cached.is_none()
            && setup.language != Language::Assembly
            && !unit.makes_precompiled_header
            && !unit.reads_other_files();
        match setup
            .obstacle(toolchain.family == Some(Family::Gcc))
            .or(unread)
            .or(objects_to_line_comments(setup))
        {
            Some(flag) => Some(NotSkipped::Flag(flag.into())),
            None if !is_plain
                || key.traits.has(scan::Traits::PRECOMPILED)
                || key.traits.has(scan::Traits::ASSEMBLER_READS) =>
            {
                Some(NotSkipped::NotPlainSource)
            }
            None => (toolchain.major_version < OLDEST_COMPILER).then_some(NotSkipped::OldCompiler),
        }
    }

    /// What keeps most edits to the unit from being skipped, whatever they are.
    pub fn standing_obstacle(&self, task: Task, unit: &UnitShape, context: &Context) -> Option<NotSkipped> {
        let has_checksums =
            traits(unit.setup.setup(&self.db), unit.tool(&self.db).is_clang()).checksums_files;
        let disabled = context.settings.disabled.skip.then_some(NotSkipped::Disabled);
        disabled.or(self.obstacle(task, unit)).or(has_checksums.then_some(NotSkipped::Checksums))
    }

    pub fn replay(&self, unit: &UnitShape) -> Replay {
        let (db, setup, tool) = (&self.db, unit.setup.setup(&self.db), unit.tool(&self.db));
        let key = |words: &[BString]| KeyBuilder::new("dialect").digest(tool.identity).list(words).finish();
        let mut words =
            vec![tool.path.clone().unwrap_or_default(), "-x".into(), setup.language.name().into()];
        let (warnings, others): (Vec<_>, Vec<_>) = setup.general_flags().partition(|argument| {
            argument.flag.starts_with(b"-W") && !argument.flag.ends_with(b"deprecated")
        });
        words.extend(others.into_iter().flat_map(|argument| argument.words()).map(BString::from));
        let digest = key(&words);
        let warnings: Vec<BString> = warnings.iter().map(|argument| argument.flag.into()).collect();
        Replay {
            root: db.root.clone(),
            environment: db.environment().clone(),
            probe: (words, digest),
            strictness: name_hash(&[digest.0, key(&warnings).0].concat()),
            search: query::search_path(db, unit.setup).path(db).clone(),
            command_line: Source::of_text(&setup.directives()),
            traits: traits(setup, tool.is_clang()),
            disk: self.disk.clone(),
        }
    }

    pub fn consider_skipping(&self, id: ActionId, task: Task, cause: &Cause, context: &Context) -> Skip {
        let (Cause::Inputs(edited), Shape::Unit(unit), Some(record)) =
            (cause, query::shape(&self.db, task), self.journal.get(id))
        else {
            return Skip::NotApplicable;
        };
        let refusal = self.obstacle(task, unit).or(match () {
            _ if context.settings.disabled.skip => Some(NotSkipped::Disabled),
            _ if record.warned() => Some(NotSkipped::Warned),
            _ if edited.iter().any(|&file| is_system_file(&self.db.paths.get(file))) => {
                Some(NotSkipped::SystemHeader)
            }
            _ if !self.trusts(record.provenance) || self.output_cause(id, record).is_some() => {
                Some(NotSkipped::OtherChange)
            }
            _ => None,
        });
        refusal
            .map_or_else(|| self.compare_versions(id, task, unit, edited), Err)
            .unwrap_or_else(Skip::Refused)
    }

    fn compare_versions(
        &self,
        id: ActionId,
        task: Task,
        unit: &UnitShape,
        edited: &[FileId],
    ) -> Result<Skip, NotSkipped> {
        let (db, services) = (&self.db, self.services());
        let record = self.journal.get(id).ok_or(NotSkipped::OtherChange)?;
        let versions = || self.journal.versions(&record.discovered);
        let earlier = versions()
            .filter(|(file, _)| edited.contains(file))
            .map(|(file, digest)| Some((file, digest, services.earlier_scan(digest)?)));
        let earlier: Vec<query::Earlier> = earlier.collect::<Option<_>>().ok_or(NotSkipped::NoEarlierText)?;
        if unit.key(db, task, task.discovered(db), &earlier).digest != record.key {
            return Err(NotSkipped::OtherChange);
        }
        let is_clang = unit.tool(db).is_clang();
        let sees_bytes = traits(unit.setup.setup(db), is_clang).checksums_files;
        if !sees_bytes
            && earlier.iter().all(|&(file, digest, _)| query::has_same_tokens(db, db.file(file), digest))
        {
            return Ok(Skip::SameTokens);
        }
        if let Some(&(source, was, _)) = earlier.iter().find(|(file, ..)| *file == unit.source) {
            if sees_bytes {
                return Err(NotSkipped::OwnChecksum);
            }
            let spelling =
                |digest| services.lexed(digest, Some(&db.absolute(source))).map(|lexed| lexed.spelling);
            if spelling(was) != spelling(db.digest(source)) {
                return Err(NotSkipped::OwnTokens);
            }
        }
        self.case(id, unit).map(|case| Skip::Judge(Box::new(case))).ok_or(NotSkipped::OtherChange)
    }

    /// None if one of the unit's files has gone, so that its place cannot be told.
    pub(super) fn case(&self, id: ActionId, unit: &UnitShape) -> Option<Case> {
        let record = self.journal.get(id)?;
        let case = self.case_of(unit, self.journal.versions(&record.discovered), unit.lists_all)?;
        Some(Case { index: self.indices.get(id, record.key), ..case })
    }

    pub(super) fn case_of(
        &self,
        unit: &UnitShape,
        versions: impl Iterator<Item = (FileId, Digest)>,
        is_exact: bool,
    ) -> Option<Case> {
        let db = &self.db;
        let file = |(file, was)| {
            Some(Earlier {
                path: db.paths.get(file),
                identity: db.stamp(file)?.identity(),
                was,
                is: db.digest(file),
            })
        };
        Some(Case {
            files: versions.map(file).collect::<Option<_>>()?,
            replay: self.replay(unit),
            source: db.paths.get(unit.source),
            is_exact,
            index: None,
            witnessed: self.witnessed.clone(),
        })
    }

    /// The files that the unit reads after a harmless edit. None if they have changed again, or if a
    /// depfile that stays would have to say so.
    pub fn files_after(&self, task: Task, verdict: &Verdict) -> Option<Vec<FileId>> {
        let (db, mut files) = (&self.db, task.discovered(&self.db).to_vec());
        let Shape::Unit(unit) = query::shape(db, task) else { return None };
        if verdict.added.is_empty() && verdict.removed.is_empty() {
            return Some(files);
        }
        files.retain(|&file| db.stamp(file).is_none_or(|stamp| !verdict.removed.contains(&stamp.identity())));
        for (path, digest) in &verdict.added {
            files.push(Some(db.id(path)).filter(|&file| db.digest(file) == *digest)?);
        }
        let writes_depfile = unit.keeps_depfile;
        (!writes_depfile).then(|| query::complete_headers(db, unit, files, true))
    }
}
