//! Leaves out the compiles that an edit cannot affect. What is new must still be compiled once in each
//! context, or an error in it would be hidden: one unit is the canary for the others.

use std::fs::File;
use std::time::Duration;

use rbuild_protocol::Outcome;
use rustc_hash::FxHashSet;

use super::build::{Build, Claims};
use super::channel::Done;
use super::flight::{Flight, Phase, Product};
use super::plan::PlanError;
use crate::files::Opened;
use crate::graph::{ActionId, FileId};
use crate::hash::Hash;
use crate::project::{Origin, Project, Skip};
use crate::query;
use crate::reuse::SKIP_RULES;
use crate::reuse::unused::{Case, Fingerprint, Verdict};
use crate::store::journal::Record;
use crate::store::{ActionResult, Provenance};

const FEW_TO_ANALYSE: usize = 16;
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Canaries {
    pub analysing: usize,
    unanalysed: Vec<(ActionId, Box<Case>)>,
    awaiting: Vec<ActionId>,
    /// The contexts that other calls of `rbuild cc` are compiling.
    pub held_elsewhere: Vec<Hash>,
}

impl Canaries {
    pub fn are_awaited(&self) -> bool {
        !self.awaiting.is_empty()
    }
}

impl Build {
    pub(super) fn skip_or_enqueue(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
        mut flight: Flight,
    ) -> Result<(), PlanError> {
        match project.consider_skipping(id, flight.task, &flight.cause, &self.context) {
            Skip::NotApplicable => {}
            Skip::Refused(reason) => flight.remarks.push(format!("it was not skipped because {reason}")),
            Skip::SameTokens => {
                let (origin, files) =
                    (project.origin(flight.task), flight.task.discovered(&project.db).to_vec());
                let fingerprint =
                    flight.record.as_ref().and_then(|record| project.fingerprints.get(id, record.key));
                return self.skip(
                    project,
                    id,
                    flight,
                    (origin, Some(files), fingerprint),
                    "only comments and blank space changed, and no token moved",
                );
            }
            Skip::Analyse(case) => {
                flight.holds.1 = query::key(&project.db, flight.task).digest;
                let phase = Phase::Analysing(project.origin(flight.task));
                self.canaries.unanalysed.push((id, case));
                self.hand_over(claims, id, flight, phase);
                return Ok(());
            }
        }
        self.enqueue(project, id, flight);
        Ok(())
    }

    pub(super) fn analysed(
        &mut self,
        project: &mut Project,
        id: ActionId,
        mut flight: Flight,
        origin: Origin,
        verdict: Result<Verdict, String>,
    ) {
        match verdict {
            Err(doubt) => flight.remarks.push(format!("it was not skipped because {doubt}")),
            Ok(Verdict { difference: Some(difference), held, .. }) => {
                flight.remarks.push(format!("it was not skipped because {difference}"));
                flight.holds.0 = held;
            }
            Ok(_) if self.client.is_finished() => {}
            Ok(verdict) => {
                self.canaries.awaiting.push(id);
                self.flights
                    .insert(id, Flight { phase: Phase::AwaitingCanary(origin, verdict.into()), ..flight });
                return;
            }
        }
        self.enqueue_unless_over(project, id, flight);
    }

    /// The quickest to compile are analysed first, and so become the canaries.
    pub(super) fn start_analysing(&mut self, project: &Project) {
        self.canaries
            .unanalysed
            .sort_by_key(|(id, _)| project.journal.get(*id).map(|record| record.milliseconds));
        self.canaries.analysing += self.canaries.unanalysed.len();
        for (id, case) in self.canaries.unanalysed.drain(..) {
            self.mailbox
                .delegate(project.services(), self.client.id, id, move |_| Done::Analysed(case.analyse()));
        }
    }

    /// The contexts that this build's compiles will vouch for.
    pub fn held_contexts(&self) -> impl Iterator<Item = Hash> {
        self.flights.values().flat_map(|flight| &flight.holds.0).copied()
    }

    pub(super) fn choose_canaries(&mut self, project: &mut Project) -> Result<(), PlanError> {
        // A unit that must be compiled anyway may yet turn up, and be the canary for nothing.
        let is_worth_waiting = (1..=FEW_TO_ANALYSE).contains(&self.canaries.analysing);
        if self.canaries.awaiting.is_empty() || is_worth_waiting || self.has_given_up() {
            return Ok(());
        }
        let mut awaiting = std::mem::take(&mut self.canaries.awaiting);
        awaiting.sort_by_key(|&id| project.journal.get(id).map(|record| record.milliseconds));
        let is_open = |id| matches!(&self.flights.get(id), Some(Flight { phase: Phase::AwaitingCanary(_, verdict), .. }) if !verdict.needed.is_empty());
        let own = awaiting.iter().any(is_open).then(|| self.held_contexts()).into_iter().flatten();
        let mut held: FxHashSet<Hash> = own.collect();
        // Another client may have been suspended.
        let own_time = project.journal.get(awaiting[0]).map_or(0, |record| record.milliseconds);
        if self.since.elapsed() < LEAST_PATIENCE + 2 * Duration::from_millis(own_time.into()) {
            held.extend(&self.canaries.held_elsewhere);
        }
        for id in awaiting {
            let Some(Flight { phase: Phase::AwaitingCanary(_, verdict), .. }) = self.flights.get_mut(&id)
            else {
                continue;
            };
            verdict.needed = project.silent.unseen(std::mem::take(&mut verdict.needed));
            let will_be_seen = |context| held.contains(context) && !project.unconfirmed.contains(context);
            if !verdict.needed.is_empty() && verdict.needed.iter().all(will_be_seen) {
                self.canaries.awaiting.push(id);
                continue;
            }
            let mut flight = self.flights.remove(&id).expect("it has just been looked at");
            let Phase::AwaitingCanary(origin, verdict) = std::mem::replace(&mut flight.phase, Phase::Queued)
            else {
                continue;
            };
            if verdict.needed.is_empty() {
                let files = project.files_after(flight.task, &verdict);
                self.skip(
                    project,
                    id,
                    flight,
                    (origin, files, Some(verdict.fingerprint)),
                    "nothing that it uses changed, and no position that reaches its object",
                )?;
            } else {
                held.extend(&verdict.held);
                flight.remarks.push(
                    "nothing that it uses changed: it was the canary, compiled to check the edit for errors and warnings"
                        .into(),
                );
                flight.holds.0 = verdict.held;
                self.enqueue(project, id, flight);
            }
        }
        Ok(())
    }

    /// The unit has been compiled, and is not yet recorded.
    pub(super) fn confirm_contexts(&mut self, project: &mut Project, flight: &Flight, was_silent: bool) {
        let (contexts, key) = &flight.holds;
        match was_silent && !contexts.is_empty() && query::key(&project.db, flight.task).digest == *key {
            true => project.silent.add(contexts),
            false => project.unconfirmed.extend(contexts),
        }
    }

    fn skip(
        &mut self,
        project: &mut Project,
        id: ActionId,
        flight: Flight,
        (origin, files, fingerprint): (Origin, Option<Vec<FileId>>, Option<Fingerprint>),
        reason: &str,
    ) -> Result<(), PlanError> {
        let task = flight.task;
        let key = files
            .as_ref()
            .and_then(|files| project.steady_key(task, origin, files))
            .filter(|key| key.not_cached.is_none());
        let last =
            project.journal.get(id).cloned().filter(|last| {
                flight.record.as_ref().is_some_and(|record| std::sync::Arc::ptr_eq(record, last))
            });
        let (Some(key), Some(discovered), Some(last)) =
            (key, files, last.filter(|last| project.output_cause(id, last).is_none()))
        else {
            self.enqueue(project, id, flight);
            return Ok(());
        };
        if let Some(fingerprint) = fingerprint.filter(|_| !self.is_ahead) {
            project.fingerprints.put(id, key.digest, fingerprint);
        }
        let provenance = Provenance { skipped: Some(SKIP_RULES), ..last.provenance };
        let (db, outputs) = (&project.db, query::shape(&project.db, task).outputs());
        // None if a file that is there cannot be opened.
        let open = |&file: &FileId| {
            db.stamp(file).map_or(Some(None), |stamp| {
                Some(Some(Opened {
                    file: File::open(db.absolute(file)).ok()?,
                    stamp,
                    digest: db.digest(file),
                }))
            })
        };
        if let Some(outputs) = outputs.iter().map(open).collect() {
            let result = ActionResult {
                provenance,
                milliseconds: last.milliseconds,
                peak_memory: last.peak_memory,
                ..ActionResult::default()
            };
            project.store(task, &key, &discovered, outputs, result, &self.context);
        }
        let story = format!("needed no compile though {}\n  {reason}", project.explain(&flight.cause)).into();
        let record = Record { provenance, story, build: self.number, failed: false, ..Record::clone(&last) };
        let product = Product {
            key: Some(key.digest),
            discovered,
            record,
            outcome: Outcome::Unaffected,
            output: Default::default(),
            read_at: origin.time,
        };
        self.deliver(project, id, &flight, product)
    }
}
