//! Which preambles to make, and whether one that has been made can be trusted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rbuild_protocol::{Context, cores};

use super::{Preamble, Preambles};
use crate::cc::binary::comparable;
use crate::digest::{Digest, KeyBuilder};
use crate::files::now;
use crate::frontend::depfile;
use crate::graph::{ActionId, FileId};
use crate::project::{Project, tool_job};
use crate::query::{self, Shape, Task};
use crate::reuse::preamble::prefix::Head;
use crate::reuse::preamble::{LEAST_TOKENS, NoPreamble, Precompiled, Request};
use crate::services::Slot;

const MOST_BYTES: u64 = 2 << 30;
/// Of the units that one build compiled because of an edit, the slowest so many get preambles.
const MOST_CANDIDATES: usize = 16;
const REMEMBERED_EDITS: usize = 8;

pub(super) struct Making {
    action: ActionId,
    since: i64,
    setup: Digest,
    /// For a preamble that units of a running build share: the directives that they begin with.
    shared: Option<(usize, u64)>,
    is_equivalent: bool,
    is_cancelled: Arc<AtomicBool>,
    result: Arc<Mutex<Option<Result<Precompiled, String>>>>,
}

impl Drop for Making {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

impl Project {
    /// For as much of the unit's start as can be precompiled.
    pub fn preamble_request(&self, task: Task, context: &Context) -> Result<Request, NoPreamble> {
        let ((unit, _), db) = (self.tolerates_preamble(task, context)?, &self.db);
        Ok(Request {
            candidate: self.preamble_candidate(unit),
            command: tool_job(unit.setup.setup(db).command(), unit.tool(db), context),
            environment: context.environment.clone(),
            edited: Vec::new(),
            most_directives: usize::MAX,
            least_tokens: LEAST_TOKENS,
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
        let Preambles { candidates, edited_headers, .. } = &mut self.preambles;
        // A branch switch says nothing of what is being worked on.
        if edited.len() <= REMEMBERED_EDITS / 2 {
            for &header in edited.iter().filter(|&&file| file != unit.source) {
                edited_headers.retain(|&known| known != header);
                edited_headers.push(header);
            }
            edited_headers.drain(..edited_headers.len().saturating_sub(REMEMBERED_EDITS));
            candidates.push(id);
        }
    }

    /// For idle time: starts on the preambles of the units that are being worked on.
    pub fn prepare_preambles(&mut self, context: &Context) {
        self.collect_preambles();
        let candidates = &mut self.preambles.candidates;
        candidates.sort_by_key(|&id| (self.journal.get(id).map(|record| record.milliseconds), id));
        candidates.dedup();
        candidates.drain(..candidates.len().saturating_sub(MOST_CANDIDATES));
        while self.preambles.making.len() < (cores::count() / 2).max(1)
            && let Some(id) = self.preambles.candidates.pop()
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
                self.request_preamble(id, task, context, None);
            }
        }
    }

    /// `shared` is the number of leading directives that other waiting units have too, and the slot that
    /// the work takes. Says whether the work was started.
    pub fn request_preamble(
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
        let name = KeyBuilder::new("request")
            .digest(setup)
            .number(hash)
            .value(&(slot.is_none().then_some(steady), edited_leads, slot.is_some().then_some(self.builds)))
            .finish();
        if self.preambles.requested.contains(&name) {
            return false;
        }
        let Ok(request) = self.preamble_request(task, context) else { return false };
        let edited = edited.iter().filter_map(|&file| Some(db.stamp(file)?.identity())).collect();
        let request = Request { edited, most_directives: length, ..request };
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
        if self.preambles.requested.len() > 10_000 {
            self.preambles.requested.clear();
        }
        self.preambles.requested.insert(name);
        let (wake, busy) = (self.wake.clone(), self.services().workers.busy());
        std::thread::spawn(move || {
            let made = request.fulfil(&is_cancelled);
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
                    // An edit came between, so the same request may yet succeed.
                    Err(true) => self.preambles.requested.clear(),
                    Err(false) => {}
                },
                Some(Err(_)) => {}
            }
        }
    }

    /// The preamble is trusted if it gave the unit's own object. Err says whether its files changed meanwhile.
    fn prove(&mut self, making: &Making, made: Precompiled) -> Result<Preamble, bool> {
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
        // A warning at the end of a plain compile may be one that the preamble would lose in every unit.
        let has_warned = self.journal.get(making.action).is_none_or(|record| record.warned());
        if has_warned || made.trial.is_some_and(|digest| object().ok() != Some(digest)) {
            return Err(false);
        }
        let head = |(index, Head { path, directives }): (usize, &Head)| {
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
            folder: rbuild_protocol::path_bytes(made.folder.path()),
            is_equivalent: making.is_equivalent,
            setup: making.setup,
            heads: made.prefix.heads.iter().enumerate().map(head).collect::<Option<_>>().ok_or(false)?,
            digest: query::files_digest(db, query::search_path(db, unit.setup), &files),
            files,
            precompiled: made,
        })
    }

    fn admit(&mut self, preamble: Preamble) {
        let limit =
            self.context.as_ref().map_or(0, |context| context.settings.cache_size / 5).min(MOST_BYTES);
        let Preambles { ready, requested, .. } = &mut self.preambles;
        ready.retain(|old| old.setup != preamble.setup || old.heads != preamble.heads);
        ready.push(Arc::new(preamble));
        while ready.len() > 1 && ready.iter().map(|preamble| preamble.precompiled.size).sum::<u64>() > limit {
            ready.remove(0);
            requested.clear();
        }
        ready.retain(|preamble| preamble.precompiled.size <= limit);
    }
}
