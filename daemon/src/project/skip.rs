//! Whether an edit to a unit's files can leave its object as it is.

use rbuild_protocol::Context;
use rustc_hash::FxHashSet;

use super::{Cause, Project};
use crate::cc::language::Language;
use crate::digest::Digest;
use crate::graph::{ActionId, FileId};
use crate::query::{self, Shape, Task, UnitShape};
use crate::reuse::flags::{self, Sensitivity};
use crate::reuse::unused::{Case, Listed, Verdict};
use crate::reuse::{NotSkipped, tokens};
use crate::services::{Compiler, Preprocessing, is_system_file};
use crate::source::lexed::MOST_BYTES;
use crate::source::scan::Traits;

pub enum Skip {
    /// The change is no edit to a unit's files.
    NotApplicable,
    Refused(NotSkipped),
    SameTokens,
    Analyse(Box<Case>),
}

impl Project {
    /// What keeps rbuild from reasoning about the unit's text at all.
    pub(super) fn obstacle(&self, task: Task, unit: &UnitShape) -> Option<NotSkipped> {
        let (key, setup) = (query::key(&self.db, task), unit.setup.setup(&self.db));
        let is_plain = key.not_cached.is_none()
            && setup.language != Language::Assembly
            && !unit.makes_precompiled_header
            && !unit.reads_other_files()
            && !key.traits.has(Traits::PRECOMPILED)
            && !key.traits.has(Traits::ASSEMBLER_READS);
        match flags::obstacle(setup, &unit.tool(&self.db).toolchain) {
            Some(NotSkipped::OldCompiler) | None if !is_plain => Some(NotSkipped::NotPlainSource),
            obstacle => obstacle,
        }
    }

    /// What keeps most edits to the unit from being skipped, whatever they are.
    pub fn standing_obstacle(&self, task: Task, unit: &UnitShape, context: &Context) -> Option<NotSkipped> {
        let disabled = context.settings.disabled.skip.then_some(NotSkipped::Disabled);
        disabled
            .or(self.obstacle(task, unit))
            .or(self.sensitivity(unit).checksums_files.then_some(NotSkipped::Checksums))
    }

    pub(super) fn sensitivity(&self, unit: &UnitShape) -> Sensitivity {
        Sensitivity { lists_files: unit.keeps_depfile, ..query::sensitivity(&self.db, unit.setup) }
    }

    pub fn preprocessing(&self, unit: &UnitShape) -> Preprocessing {
        let (db, tool) = (&self.db, unit.tool(&self.db));
        let compiler = Compiler {
            path: tool.path.as_ref().map_or(&b""[..], |path| path),
            identity: tool.identity,
            is_clang: tool.is_clang(),
            directory: &db.root,
            environment: db.environment(),
        };
        let search = query::search_path(db, unit.setup).path(db).clone();
        Preprocessing::new(
            self.services().clone(),
            &compiler,
            unit.setup.setup(db),
            search,
            self.disk.clone(),
        )
    }

    pub fn consider_skipping(&self, id: ActionId, task: Task, cause: &Cause, context: &Context) -> Skip {
        let (Cause::Inputs(edited), Shape::Unit(unit), Some(record)) =
            (cause, query::shape(&self.db, task), self.journal.get(id))
        else {
            return Skip::NotApplicable;
        };
        let is_too_large =
            |&file: &FileId| self.db.stamp(file).is_some_and(|stamp| stamp.size > MOST_BYTES as u64);
        let refusal = self.obstacle(task, unit).or(match () {
            _ if context.settings.disabled.skip => Some(NotSkipped::Disabled),
            _ if record.warned() => Some(NotSkipped::Warned),
            _ if edited.iter().any(|&file| is_system_file(&self.db.paths.get(file))) => {
                Some(NotSkipped::SystemHeader)
            }
            _ if edited.iter().any(is_too_large) => Some(NotSkipped::TooLarge),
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
        let sensitivity = self.sensitivity(unit);
        if tokens::applies(sensitivity, query::key(db, task).traits)
            && earlier.iter().all(|&(file, digest, _)| query::has_same_tokens(db, db.file(file), digest))
        {
            return Ok(Skip::SameTokens);
        }
        if let Some(&(source, was, _)) = earlier.iter().find(|(file, ..)| *file == unit.source) {
            if sensitivity.checksums_files {
                return Err(NotSkipped::OwnChecksum);
            }
            let spelling =
                |digest| services.lexed(digest, Some(&db.absolute(source))).map(|lexed| lexed.spelling);
            if spelling(was) != spelling(db.digest(source)) {
                return Err(NotSkipped::OwnTokens);
            }
        }
        self.case(id, unit).map(|case| Skip::Analyse(Box::new(case))).ok_or(NotSkipped::OtherChange)
    }

    /// None if one of the unit's files has gone, so that its place cannot be told.
    pub(super) fn case(&self, id: ActionId, unit: &UnitShape) -> Option<Case> {
        let record = self.journal.get(id)?;
        let case = self.case_of(unit, self.journal.versions(&record.discovered), unit.lists_all)?;
        Some(Case { fingerprint: self.fingerprints.get(id, record.key), ..case })
    }

    pub(super) fn case_of(
        &self,
        unit: &UnitShape,
        versions: impl Iterator<Item = (FileId, Digest)>,
        is_exact: bool,
    ) -> Option<Case> {
        let db = &self.db;
        let file = |(file, was)| {
            Some(Listed {
                path: db.paths.get(file),
                identity: db.stamp(file)?.identity(),
                was,
                is: db.digest(file),
            })
        };
        Some(Case {
            files: versions.map(file).collect::<Option<_>>()?,
            preprocessing: self.preprocessing(unit),
            sensitivity: self.sensitivity(unit),
            source: unit.source_name(db),
            is_exact,
            fingerprint: None,
            silent: self.silent.clone(),
        })
    }

    /// The files that the unit reads after a harmless edit. None if they have changed again.
    pub fn files_after(&self, task: Task, verdict: &Verdict) -> Option<Vec<FileId>> {
        let (db, mut files) = (&self.db, task.discovered(&self.db).to_vec());
        let Shape::Unit(unit) = query::shape(db, task) else { return None };
        if verdict.added.is_empty() && verdict.removed.is_empty() {
            return Some(files);
        }
        let removed = FxHashSet::from_iter(&verdict.removed);
        files.retain(|&file| db.stamp(file).is_none_or(|stamp| !removed.contains(&stamp.identity())));
        for (path, digest) in &verdict.added {
            files.push(Some(db.id(path)).filter(|&file| db.digest(file) == *digest)?);
        }
        Some(query::complete_headers(db, unit, files, unit.lists_all))
    }
}
