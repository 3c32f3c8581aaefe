//! Leaves out the compiles that an edit cannot affect. What is new must still be compiled once in each
//! context, or an error in it would be hidden: one unit is the witness for the others.

use std::fs::File;
use std::time::Duration;

use rbuild_protocol::Outcome;
use rustc_hash::FxHashSet;

use super::build::{Build, Claims};
use super::channel::Done;
use super::flight::{Flight, Phase, Product};
use super::plan::PlanError;
use crate::cc::outline::{Index, RULES_VERSION};
use crate::files::Opened;
use crate::graph::{ActionId, FileId};
use crate::project::{Origin, Project, Skip};
use crate::query;
use crate::services::{Case, Verdict};
use crate::store::journal::Record;
use crate::store::{ActionResult, Provenance};

const FEW_TO_JUDGE: usize = 16;
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Witnesses {
    pub judging: usize,
    unjudged: Vec<(ActionId, Box<Case>)>,
    awaiting: Vec<ActionId>,
    /// The contexts that other calls of `rbuild cc` are compiling.
    pub promised_elsewhere: Vec<u64>,
}

impl Witnesses {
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
                let index = flight.record.as_ref().and_then(|record| project.indices.get(id, record.key));
                return self.skip(
                    project,
                    id,
                    flight,
                    (origin, Some(files), index),
                    "only comments and blank space changed, and no token moved",
                );
            }
            Skip::Judge(case) => {
                flight.proves.1 = query::key(&project.db, flight.task).digest;
                let phase = Phase::Judging(project.origin(flight.task));
                self.witnesses.unjudged.push((id, case));
                self.hand_over(claims, id, flight, phase);
                return Ok(());
            }
        }
        self.enqueue(project, id, flight);
        Ok(())
    }

    pub(super) fn judged(
        &mut self,
        project: &mut Project,
        id: ActionId,
        mut flight: Flight,
        origin: Origin,
        verdict: Result<Verdict, String>,
    ) {
        match verdict {
            Err(doubt) => flight.remarks.push(format!("it was not skipped because {doubt}")),
            Ok(Verdict { difference: Some(difference), contexts, .. }) => {
                flight.remarks.push(format!("it was not skipped because {difference}"));
                flight.proves.0 = contexts;
            }
            Ok(_) if self.client.is_finished() => {}
            Ok(verdict) => {
                self.witnesses.awaiting.push(id);
                self.flights
                    .insert(id, Flight { phase: Phase::AwaitingWitness(origin, verdict.into()), ..flight });
                return;
            }
        }
        self.enqueue_unless_over(project, id, flight);
    }

    /// The quickest to compile are judged first, and so become the witnesses.
    pub(super) fn start_judging(&mut self, project: &Project) {
        self.witnesses
            .unjudged
            .sort_by_key(|(id, _)| project.journal.get(*id).map(|record| record.milliseconds));
        self.witnesses.judging += self.witnesses.unjudged.len();
        for (id, case) in self.witnesses.unjudged.drain(..) {
            self.mailbox.delegate(project.services(), self.client.id, id, move |services| {
                Done::Judged(case.judge(services))
            });
        }
    }

    /// The contexts that this build's compiles will vouch for.
    pub fn promises(&self) -> impl Iterator<Item = u64> {
        self.flights.values().flat_map(|flight| &flight.proves.0).copied()
    }

    pub(super) fn call_witnesses(&mut self, project: &mut Project) -> Result<(), PlanError> {
        // A unit that must be compiled anyway may yet turn up, and be the witness for nothing.
        let is_worth_waiting = (1..=FEW_TO_JUDGE).contains(&self.witnesses.judging);
        if self.witnesses.awaiting.is_empty() || is_worth_waiting || self.has_given_up() {
            return Ok(());
        }
        let mut awaiting = std::mem::take(&mut self.witnesses.awaiting);
        awaiting.sort_by_key(|&id| project.journal.get(id).map(|record| record.milliseconds));
        let is_open = |id| matches!(&self.flights.get(id), Some(Flight { phase: Phase::AwaitingWitness(_, verdict), .. }) if !verdict.contexts.is_empty());
        let own = awaiting.iter().any(is_open).then(|| self.promises()).into_iter().flatten();
        let mut promised: FxHashSet<u64> = own.collect();
        // Another client may have been suspended.
        let own_time = project.journal.get(awaiting[0]).map_or(0, |record| record.milliseconds);
        if self.since.elapsed() < LEAST_PATIENCE + 2 * Duration::from_millis(own_time.into()) {
            promised.extend(&self.witnesses.promised_elsewhere);
        }
        for id in awaiting {
            let Some(Flight { phase: Phase::AwaitingWitness(_, verdict), .. }) = self.flights.get_mut(&id)
            else {
                continue;
            };
            verdict.contexts = project.witnessed.unseen(std::mem::take(&mut verdict.contexts));
            let will_be_seen = |context| promised.contains(context) && !project.doubted.contains(context);
            if !verdict.contexts.is_empty() && verdict.contexts.iter().all(will_be_seen) {
                self.witnesses.awaiting.push(id);
                continue;
            }
            let mut flight = self.flights.remove(&id).expect("it has just been looked at");
            let Phase::AwaitingWitness(origin, verdict) = std::mem::replace(&mut flight.phase, Phase::Queued)
            else {
                continue;
            };
            if verdict.contexts.is_empty() {
                let files = project.files_after(flight.task, &verdict);
                self.skip(
                    project,
                    id,
                    flight,
                    (origin, files, Some(verdict.index)),
                    "nothing that it uses changed, and no position that reaches its object",
                )?;
            } else {
                promised.extend(&verdict.contexts);
                flight.remarks.push(
                    "nothing that it uses changed, but it had to show whether the edit compiles in silence"
                        .into(),
                );
                flight.proves.0 = verdict.contexts;
                self.enqueue(project, id, flight);
            }
        }
        Ok(())
    }

    /// The unit has been compiled, and is not yet recorded.
    pub(super) fn testify(&mut self, project: &mut Project, flight: &Flight, was_silent: bool) {
        let (contexts, key) = &flight.proves;
        match was_silent && !contexts.is_empty() && query::key(&project.db, flight.task).digest == *key {
            true => project.witnessed.add(contexts.iter().copied()),
            false => project.doubted.extend(contexts),
        }
    }

    fn skip(
        &mut self,
        project: &mut Project,
        id: ActionId,
        flight: Flight,
        (origin, files, index): (Origin, Option<Vec<FileId>>, Option<Index>),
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
        index
            .into_iter()
            .filter(|_| !self.is_ahead)
            .for_each(|index| project.indices.put(id, key.digest, index));
        let provenance = Provenance { skipped: Some(RULES_VERSION), ..last.provenance };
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
