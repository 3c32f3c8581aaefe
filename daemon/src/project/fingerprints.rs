//! The fingerprint of each unit, which spares preprocessing it as it was. Idle time fills them in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Project;
use crate::digest::Digest;
use crate::graph::ActionId;
use crate::query::{self, Shape};
use crate::reuse::unused::Fingerprint;

/// So few that a request never waits long for the worker.
const BATCH: usize = 16;

#[derive(Default)]
pub struct Fingerprints {
    /// Each with the key of the version that it is of.
    known: Arc<Mutex<FxHashMap<ActionId, (Digest, Fingerprint)>>>,
    /// None until the first idle time, when all units are.
    wanted: Option<Vec<ActionId>>,
    is_working: Arc<AtomicBool>,
}

impl Fingerprints {
    pub fn get(&self, id: ActionId, key: Digest) -> Option<Fingerprint> {
        self.known
            .lock()
            .get(&id)
            .filter(|(known, _)| *known == key)
            .map(|(_, fingerprint)| fingerprint.clone())
    }

    pub fn put(&self, id: ActionId, key: Digest, fingerprint: Fingerprint) {
        self.known.lock().insert(id, (key, fingerprint));
    }

    pub(super) fn want(&mut self, id: ActionId) {
        self.wanted.iter_mut().for_each(|wanted| wanted.push(id));
    }
}

impl Project {
    /// Starts on some of the units that have no fingerprint, and wakes the workspace when they are done.
    pub fn fingerprint_some_units(&mut self) {
        if self.fingerprints.is_working.load(Ordering::Acquire) {
            return;
        }
        let mut wanted = self
            .fingerprints
            .wanted
            .take()
            .unwrap_or_else(|| self.journal.records().map(|(id, _)| id).collect());
        let case = |id: ActionId| {
            let task = (self.graph.get(id).is_some() && self.is_settled(id)).then(|| self.prepare(id))??;
            let (Shape::Unit(unit), Some(record)) = (query::shape(&self.db, task), self.journal.get(id))
            else {
                return None;
            };
            let is_wanted = !record.warned()
                && self.fingerprints.get(id, record.key).is_none()
                && self.obstacle(task, unit).is_none();
            Some((id, record.key, is_wanted.then(|| self.case(id, unit))??))
        };
        let cases: Vec<_> = std::iter::from_fn(|| wanted.pop()).filter_map(case).take(BATCH).collect();
        self.services().sources.make_room_for(wanted.len());
        self.fingerprints.wanted = Some(wanted);
        if cases.is_empty() {
            return;
        }
        let (wake, known, is_working) =
            (self.wake.clone(), self.fingerprints.known.clone(), self.fingerprints.is_working.clone());
        is_working.store(true, Ordering::Release);
        self.services().workers.run(move || {
            for (id, key, case) in cases {
                if let Ok(verdict) = case.analyse() {
                    known.lock().insert(id, (key, verdict.fingerprint));
                }
            }
            is_working.store(false, Ordering::Release);
            wake();
        });
    }
}
