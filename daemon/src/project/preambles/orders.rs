//! Which preambles to make, and whether one that has been made can be trusted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::BString;
use parking_lot::Mutex;
use rbuild_protocol::{Context, cores};

use super::{NoPreamble, Preamble, Preambles};
use crate::cc::binary::comparable;
use crate::digest::{Digest, KeyBuilder};
use crate::files::now;
use crate::frontend::depfile;
use crate::graph::{ActionId, FileId};
use crate::project::{Project, tool_job};
use crate::query::{self, Shape, Task};
use crate::services::{Made, Order, Slot, Trial};

const MOST_BYTES: u64 = 2 << 30;
/// Of the units that one build compiled because of an edit, the slowest so many get preambles.
const MOST_WISHES: usize = 16;
const REMEMBERED_EDITS: usize = 8;

pub(super) struct Making {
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

impl Project {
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

    pub(super) fn collect_preambles(&mut self) {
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
        let depfile = self.earlier_depfile(making.action, task).and_then(|text| depfile::parse(&text).ok());
        let mut listed = depfile.unwrap_or_default().inputs;
        listed.truncate(
            listed.iter().rposition(|path| files.contains(&db.id(path))).map_or(0, |last| last + 1),
        );
        Ok(Preamble {
            listed: listed.into_iter().skip(1).collect(),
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
}
