//! A workspace's preambles: which to make, and which fits a unit. They are files of the running daemon,
//! made again in idle time after a restart.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use std::thread::JoinHandle;

use bstr::BString;
use parking_lot::Mutex;
use rbuild_protocol::{Context, DebugInfo, cores};
use rustc_hash::FxHashSet;

use super::skip::{NotSkipped, traits};
use super::{Project, tool_job};
use crate::cc::binary::comparable;
use crate::cc::private_fields::completed_late;
use crate::digest::{Digest, KeyBuilder};
use crate::files::now;
use crate::graph::{ActionId, FileId};
use crate::query::{self, Shape, Task, UnitShape};
use crate::services::{Made, Order, Slot, Trial, is_system_file};

const MOST_BYTES: u64 = 2 << 30;
/// Of the units that one build compiled because of an edit, the slowest so many get preambles.
const MOST_WISHES: usize = 16;
const REMEMBERED_EDITS: usize = 8;

pub struct Preamble {
    pub flags: Vec<BString>,
    pub files: Vec<FileId>,
    pub folder: BString,
    pub is_equivalent: bool,
    setup: Digest,
    /// Each open file, None for the unit's source, with the number and hash of its directives before the cut.
    heads: Vec<(Option<FileId>, usize, u64)>,
    digest: Digest,
    made: Made,
}

impl Preamble {
    /// Its files, as the compiler spells them.
    pub fn paths(&self) -> &[BString] {
        &self.made.files
    }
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

struct Making {
    action: ActionId,
    since: i64,
    setup: Digest,
    /// For a preamble that units of a running build share: the directives that they begin with.
    shared: Option<(usize, u64)>,
    is_equivalent: bool,
    is_cancelled: Arc<AtomicBool>,
    result: Arc<Mutex<Option<Result<Made, String>>>>,
}

impl Drop for Making {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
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

    /// For as much of the unit's start as can be precompiled.
    pub fn preamble_order(&self, task: Task, context: &Context) -> Result<Order, NoPreamble> {
        let ((unit, is_equivalent), db) = (self.tolerates_preamble(task, context)?, &self.db);
        Ok(Order {
            replay: self.replay(unit),
            source: db.paths.get(unit.source),
            language: unit.setup.setup(db).language,
            command: tool_job(unit.setup.setup(db).command(), unit.tool(db), context),
            environment: context.environment.clone(),
            edited: Vec::new(),
            most_directives: usize::MAX,
            ignores_debug_info: is_equivalent,
            keeps_classes_out: self.warns_of_unused_fields(unit),
            needs_own_reference: unit.names_its_output,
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

    pub fn awaits_preamble(&self, task: Task, context: &Context) -> bool {
        self.preambles.making.iter().any(|making| {
            let shares = |(setup, lead): (Digest, &[u64])| {
                making.shared.is_some_and(|(length, hash)| {
                    setup == making.setup && lead.get(length - 1) == Some(&hash)
                })
            };
            making.shared.is_some() && self.shareable_lead(task, context).is_some_and(shares)
        })
    }

    pub fn discard_preamble(&mut self, preamble: &Arc<Preamble>) {
        self.preambles.ready.retain(|ready| !Arc::ptr_eq(ready, preamble));
    }

    /// The unit has been compiled because these files were edited.
    pub fn note_work(&mut self, id: ActionId, task: Task, edited: &[FileId]) {
        let Shape::Unit(unit) = query::shape(&self.db, task) else { return };
        let Preambles { wishes, edited_headers, .. } = &mut self.preambles;
        // A branch switch says nothing of what is being worked on.
        if edited.len() <= REMEMBERED_EDITS / 2 {
            for &header in edited.iter().filter(|&&file| file != unit.source) {
                edited_headers.retain(|&known| known != header);
                edited_headers.push(header);
            }
            edited_headers.drain(..edited_headers.len().saturating_sub(REMEMBERED_EDITS));
            wishes.push(id);
        }
    }

    /// For idle time: starts on the preambles of the units that are being worked on.
    pub fn prepare_preambles(&mut self, context: &Context) {
        self.collect_preambles();
        let wishes = &mut self.preambles.wishes;
        wishes.sort_by_key(|&id| (self.journal.get(id).map(|record| record.milliseconds), id));
        wishes.dedup();
        wishes.drain(..wishes.len().saturating_sub(MOST_WISHES));
        while self.preambles.making.len() < (cores::count() / 2).max(1)
            && let Some(id) = self.preambles.wishes.pop()
        {
            let Some(task) = self.prepare(id) else {
                continue;
            };
            let is_worthwhile =
                self.journal.get(id).is_some_and(|record| !record.warned()) && self.is_current_unit(id);
            let edited = self.preambles.edited_headers.clone();
            let has_one = self
                .preamble_for(id, task, context)
                .is_some_and(|preamble| !preamble.files.iter().any(|file| edited.contains(file)));
            if is_worthwhile && !has_one {
                self.order_preamble(id, task, context, None);
            }
        }
    }

    /// `shared` is the number of leading directives that other waiting units have too, and the slot that
    /// the work takes. Says whether the work was started.
    pub fn order_preamble(
        &mut self,
        id: ActionId,
        task: Task,
        context: &Context,
        shared: Option<(usize, Slot)>,
    ) -> bool {
        let Ok((unit, is_equivalent)) = self.tolerates_preamble(task, context) else { return false };
        let (db, lead) = (&self.db, self.lead(unit, unit.source));
        let (length, slot) = shared.map_or((lead.len(), None), |(length, slot)| (length, Some(slot)));
        let Some(&hash) = lead.get(length.wrapping_sub(1)) else { return false };
        let headers = task.discovered(db).iter().copied().filter(|&file| file != unit.source);
        let (edited, steady): (Vec<FileId>, Vec<FileId>) =
            headers.partition(|file| slot.is_none() && self.preambles.edited_headers.contains(file));
        let (setup, steady) =
            (unit.setup_digest(db), query::files_digest(db, query::search_path(db, unit.setup), &steady));
        let edited_leads: Vec<Option<&u64>> =
            edited.iter().map(|&file| self.lead(unit, file).last()).collect();
        let name = KeyBuilder::new("order")
            .digest(setup)
            .number(hash)
            .value(&(slot.is_none().then_some(steady), edited_leads, slot.is_some().then_some(self.builds)))
            .finish();
        if self.preambles.ordered.contains(&name) {
            return false;
        }
        let Ok(order) = self.preamble_order(task, context) else { return false };
        let edited = edited.iter().filter_map(|&file| Some(db.stamp(file)?.identity())).collect();
        let order = Order { edited, most_directives: length, ..order };
        let (is_cancelled, result) = <(Arc<AtomicBool>, Arc<Mutex<_>>)>::default();
        let shared = slot.as_ref().map(|_| (length, hash));
        self.preambles.making.push(Making {
            action: id,
            since: now(),
            setup,
            shared,
            is_equivalent,
            is_cancelled: is_cancelled.clone(),
            result: result.clone(),
        });
        if self.preambles.ordered.len() > 10_000 {
            self.preambles.ordered.clear();
        }
        self.preambles.ordered.insert(name);
        let (services, wake, busy) =
            (self.services().clone(), self.wake.clone(), self.services().workers.busy());
        std::thread::spawn(move || {
            let made = order.fill(&services, &is_cancelled);
            *result.lock() = Some(made);
            drop((result, slot));
            wake();
            drop(busy);
        });
        true
    }

    /// A build has ended, and with it the use for the preambles that its units were to share.
    pub fn cancel_shared_preambles(&mut self) {
        self.collect_preambles();
        self.preambles.making.retain(|making| making.shared.is_none());
    }

    fn collect_preambles(&mut self) {
        for making in std::mem::take(&mut self.preambles.making) {
            let is_compiled = |project: &Self| {
                project.graph.get(making.action).is_none() || project.is_current_unit(making.action)
            };
            let result = making
                .result
                .lock()
                .take_if(|made| made.is_err() || making.shared.is_none() || is_compiled(self));
            match result {
                None => self.preambles.making.push(making),
                Some(Ok(made)) => match self.prove(&making, made) {
                    Ok(preamble) => self.admit(preamble),
                    // An edit came between, so the same order may yet succeed.
                    Err(true) => self.preambles.ordered.clear(),
                    Err(false) => {}
                },
                Some(Err(_)) => {}
            }
        }
    }

    /// The preamble is trusted if it gave the unit's own object. Err says whether its files changed meanwhile.
    fn prove(&mut self, making: &Making, made: Made) -> Result<Preamble, bool> {
        self.disturb();
        let task = self.prepare(making.action).ok_or(false)?;
        let files: Vec<FileId> = made.files.iter().map(|path| self.db.id(path)).collect();
        self.poll(files.iter().copied());
        let db = &self.db;
        let Shape::Unit(unit) = query::shape(db, task) else { return Err(false) };
        let watched =
            files.iter().chain(&**task.discovered(db)).copied().chain(query::found_headers(db, unit, &files));
        let is_steady =
            watched.into_iter().all(|file| db.stamp(file).is_some() && db.steady_since(file) < making.since);
        if !is_steady || !self.is_current_unit(making.action) || unit.setup_digest(db) != making.setup {
            return Err(true);
        }
        let object = || {
            std::fs::read(db.absolute(unit.outputs[0])).map(|bytes| comparable(&bytes, making.is_equivalent))
        };
        if matches!(made.trial, Trial::Gave(digest) if object().ok() != Some(digest)) {
            return Err(false);
        }
        let head = |(index, (path, directives)): (usize, &(BString, usize))| {
            let file = db.id(path);
            Some((
                (index > 0).then_some(file),
                *directives,
                *self.lead(unit, file).get(directives.checked_sub(1)?)?,
            ))
        };
        Ok(Preamble {
            flags: made.flags.clone(),
            folder: rbuild_protocol::path_bytes(made.folder.path()),
            is_equivalent: making.is_equivalent,
            setup: making.setup,
            heads: made.heads.iter().enumerate().map(head).collect::<Option<_>>().ok_or(false)?,
            digest: query::files_digest(db, query::search_path(db, unit.setup), &files),
            files,
            made,
        })
    }

    fn admit(&mut self, preamble: Preamble) {
        let limit =
            self.context.as_ref().map_or(0, |context| context.settings.cache_size / 5).min(MOST_BYTES);
        let Preambles { ready, ordered, .. } = &mut self.preambles;
        ready.retain(|old| old.setup != preamble.setup || old.heads != preamble.heads);
        ready.push(Arc::new(preamble));
        while ready.len() > 1 && ready.iter().map(|preamble| preamble.made.size).sum::<u64>() > limit {
            ready.remove(0);
            ordered.clear();
        }
        ready.retain(|preamble| preamble.made.size <= limit);
    }

    /// Only the workspace that was built last keeps its preambles, so that their limit holds for the daemon.
    pub fn drop_preambles(&mut self) {
        self.preambles = Preambles::default();
    }
}
