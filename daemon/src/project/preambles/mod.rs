//! A workspace's preambles, and which fits a unit. They are files of the running daemon, made again in idle
//! time after a restart.

mod requests;

use std::sync::Arc;
use std::thread::JoinHandle;

use bstr::BString;
use rbuild_protocol::{Context, DebugInfo};
use requests::Making;
use rustc_hash::FxHashSet;

use super::Project;
use crate::digest::Digest;
use crate::graph::{ActionId, FileId};
use crate::query::{self, Task, UnitShape};
use crate::reuse::NotSkipped;
use crate::reuse::preamble::{Candidate, NoPreamble, Precompiled, changes_debug_info};

pub struct Preamble {
    pub files: Vec<FileId>,
    /// What a plain compile's depfile lists between the source and the cut, where depfiles stay.
    pub listed: Vec<BString>,
    pub folder: BString,
    pub is_equivalent: bool,
    setup: Digest,
    /// Each open file, None for the unit's source, with the number and hash of its directives before the cut.
    heads: Vec<(Option<FileId>, usize, u64)>,
    digest: Digest,
    pub precompiled: Precompiled,
}

#[derive(Default)]
pub struct Preambles {
    /// The most recently used last.
    ready: Vec<Arc<Preamble>>,
    making: Vec<Making>,
    /// Units that are being worked on.
    candidates: Vec<ActionId>,
    edited_headers: Vec<FileId>,
    /// Each request is made once, whatever comes of it.
    requested: FxHashSet<Digest>,
}

impl Project {
    /// The unit, and whether a preamble would change its debug information.
    fn tolerates_preamble(&self, task: Task, context: &Context) -> Result<(&UnitShape, bool), NoPreamble> {
        let unit =
            query::shape(&self.db, task).unit().ok_or(NoPreamble::NotSkipped(NotSkipped::NotPlainSource))?;
        if context.settings.disabled.preamble {
            return Err(NoPreamble::Disabled);
        }
        if let Some(obstacle) = self.obstacle(task, unit) {
            return Err(NoPreamble::NotSkipped(obstacle));
        }
        if !unit.lists_all {
            return Err(NoPreamble::Depfile);
        }
        let is_equivalent = changes_debug_info(unit.setup.setup(&self.db), self.sensitivity(unit))?;
        if is_equivalent && context.settings.debug_info == DebugInfo::Exact {
            return Err(NoPreamble::DebugInfo);
        }
        Ok((unit, is_equivalent))
    }

    fn lead(&self, unit: &UnitShape, file: FileId) -> &[u64] {
        query::lead(&self.db, query::search_path(&self.db, unit.setup), self.db.file(file))
    }

    /// What a unit has in common with others that could share its preamble: its setup, and each stretch
    /// of its leading directives.
    pub fn shareable_lead(&self, task: Task, context: &Context) -> Option<(Digest, &[u64])> {
        let (unit, _) = self
            .tolerates_preamble(task, context)
            .ok()
            .filter(|(unit, _)| !unit.names_its_output && !unit.keeps_depfile)?;
        let (db, search) = (&self.db, query::search_path(&self.db, unit.setup));
        Some((unit.setup_digest(db), query::short_lead(db, search, db.file(unit.source))))
    }

    fn fits(&self, preamble: &Preamble, unit: &UnitShape) -> bool {
        let has_head = |&(file, directives, hash): &(Option<FileId>, usize, u64)| {
            self.lead(unit, file.unwrap_or(unit.source)).get(directives - 1) == Some(&hash)
        };
        preamble.setup == unit.setup_digest(&self.db)
            && preamble.heads.iter().all(has_head)
            && query::files_digest(&self.db, query::search_path(&self.db, unit.setup), &preamble.files)
                == preamble.digest
    }

    /// A unit that warned is compiled plainly, since any diagnostic sends it back to the plain command.
    pub fn preamble_for(&mut self, id: ActionId, task: Task, context: &Context) -> Option<Arc<Preamble>> {
        self.collect_preambles();
        if self.preambles.ready.is_empty() || self.journal.get(id).is_some_and(|record| record.warned()) {
            return None;
        }
        let (unit, _) = self.tolerates_preamble(task, context).ok()?;
        (!unit.keeps_depfile || self.earlier_depfile(id, task).is_some()).then_some(())?;
        let fitting =
            self.preambles.ready.iter().enumerate().filter(|(_, preamble)| self.fits(preamble, unit));
        let (index, _) = fitting.max_by_key(|(_, preamble)| preamble.precompiled.tokens())?;
        self.preambles.ready[index..].rotate_left(1);
        self.preambles.ready.last().cloned()
    }

    fn preamble_candidate(&self, unit: &UnitShape) -> Candidate {
        let (source, setup) = (unit.source_name(&self.db), unit.setup.setup(&self.db));
        Candidate::new(self.preprocessing(unit), source, setup, self.sensitivity(unit))
    }

    /// Starts to check, beside the compile, that the unit reads the same with the preamble.
    pub fn check_preamble(
        &self,
        task: Task,
        preamble: &Arc<Preamble>,
    ) -> Option<JoinHandle<Result<(), String>>> {
        let (candidate, preamble) =
            (self.preamble_candidate(query::shape(&self.db, task).unit()?), preamble.clone());
        Some(std::thread::spawn(move || preamble.precompiled.check(&candidate)))
    }

    pub fn discard_preamble(&mut self, preamble: &Arc<Preamble>) {
        self.preambles.ready.retain(|ready| !Arc::ptr_eq(ready, preamble));
    }

    /// Only the workspace that was built last keeps its preambles, so that their limit holds for the daemon.
    pub fn drop_preambles(&mut self) {
        self.preambles = Preambles::default();
    }
}
