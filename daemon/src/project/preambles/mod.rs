//! A workspace's preambles, and which fits a unit. They are files of the running daemon, made again in idle
//! time after a restart.

mod orders;

use std::sync::Arc;
use std::thread::JoinHandle;

use bstr::BString;
use orders::Making;
use rbuild_protocol::{Context, DebugInfo};
use rustc_hash::FxHashSet;

use super::Project;
use super::skip::{NotSkipped, traits};
use crate::cc::private_fields::completed_late;
use crate::digest::Digest;
use crate::graph::{ActionId, FileId};
use crate::query::{self, Task, UnitShape};
use crate::services::{Made, is_system_file};

pub struct Preamble {
    pub flags: Vec<BString>,
    pub files: Vec<FileId>,
    /// What a plain compile's depfile lists between the source and the cut, where depfiles stay.
    pub listed: Vec<BString>,
    pub folder: BString,
    pub is_equivalent: bool,
    setup: Digest,
    /// Each open file, None for the unit's source, with the number and hash of its directives before the cut.
    heads: Vec<(Option<FileId>, usize, u64)>,
    digest: Digest,
    made: Made,
}

pub enum NoPreamble {
    Disabled,
    NotSkipped(NotSkipped),
    Depfile,
    Flags,
    DebugInfo,
}

impl std::fmt::Display for NoPreamble {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Disabled => "RBUILD_DISABLE has `preamble`",
            Self::NotSkipped(reason) => return reason.fmt(formatter),
            Self::Depfile => "its depfile is kept, and lists no system headers, as with -MMD",
            Self::Flags => "it has -include, or flags for modules",
            Self::DebugInfo => "a preamble would change its debug information",
        })
    }
}

#[derive(Default)]
pub struct Preambles {
    /// The most recently used last.
    ready: Vec<Arc<Preamble>>,
    making: Vec<Making>,
    /// Units that are being worked on.
    wishes: Vec<ActionId>,
    edited_headers: Vec<FileId>,
    /// Each order is placed once, whatever comes of it.
    ordered: FxHashSet<Digest>,
}

impl Project {
    /// The unit, and whether a preamble would change its debug information.
    fn tolerates_preamble(&self, task: Task, context: &Context) -> Result<(&UnitShape, bool), NoPreamble> {
        let unit =
            query::shape(&self.db, task).unit().ok_or(NoPreamble::NotSkipped(NotSkipped::NotPlainSource))?;
        let setup = unit.setup.setup(&self.db);
        let traits = traits(setup, unit.tool(&self.db).is_clang());
        let is_equivalent = setup.has_debug_info() && (traits.is_clang || traits.optimises);
        Err(match self.obstacle(task, unit) {
            _ if context.settings.disabled.preamble => NoPreamble::Disabled,
            Some(obstacle) => NoPreamble::NotSkipped(obstacle),
            _ if !unit.lists_all => NoPreamble::Depfile,
            _ if setup.forced_includes().next().is_some()
                || setup.has_flag(|flag| flag.starts_with(b"-fmodule")) =>
            {
                NoPreamble::Flags
            }
            _ if is_equivalent && context.settings.debug_info == DebugInfo::Exact => NoPreamble::DebugInfo,
            _ => return Ok((unit, is_equivalent)),
        })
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
        let (index, _) = fitting.max_by_key(|(_, preamble)| preamble.made.tokens)?;
        self.preambles.ready[index..].rotate_left(1);
        self.preambles.ready.last().cloned()
    }

    /// Starts to check, beside the compile, that the preamble hides no warning of an unused field.
    pub fn vet_preamble(&self, task: Task, preamble: &Preamble) -> Option<JoinHandle<bool>> {
        let db = &self.db;
        let unit = query::shape(db, task).unit().filter(|unit| self.warns_of_unused_fields(unit))?;
        let own = preamble.files.iter().filter(|&&file| !is_system_file(&db.paths.get(file)));
        let own: FxHashSet<(u64, u64)> = own.filter_map(|&file| Some(db.stamp(file)?.identity())).collect();
        let (replay, source, services) =
            (self.replay(unit), db.paths.get(unit.source), self.services().clone());
        (!own.is_empty()).then(|| {
            std::thread::spawn(move || {
                let open = replay.run(&services, &source, |preprocessor| {
                    completed_late(preprocessor, |file| !own.contains(&file))
                });
                open.is_ok_and(|files| files.is_empty())
            })
        })
    }

    fn warns_of_unused_fields(&self, unit: &UnitShape) -> bool {
        let groups = ["all", "most", "everything", "unused", "unused-private-field"].map(str::as_bytes);
        let enables = |flag: &[u8]| {
            flag.strip_prefix(b"-Werror=")
                .or(flag.strip_prefix(b"-W"))
                .is_some_and(|group| groups.contains(&group))
        };
        unit.tool(&self.db).is_clang() && unit.setup.setup(&self.db).has_flag(enables)
    }

    pub fn discard_preamble(&mut self, preamble: &Arc<Preamble>) {
        self.preambles.ready.retain(|ready| !Arc::ptr_eq(ready, preamble));
    }

    /// Only the workspace that was built last keeps its preambles, so that their limit holds for the daemon.
    pub fn drop_preambles(&mut self) {
        self.preambles = Preambles::default();
    }
}
