//! Sends to a cluster the compiles for which this machine has no slot. Once it has a slot and nothing else
//! to do, it runs them too and the first result counts, so no cluster can hold a build up.

use std::time::{Duration, Instant};

use rbuild_protocol::{Process, cores};
use rustix::process::Signal;
use tokio::task::AbortHandle;

use super::build::{Build, Claims};
use super::channel::Done;
use super::finish::kept_warnings;
use super::flight::{Flight, Phase};
use crate::graph::ActionId;
use crate::project::{Origin, Produced, Project, can_travel};
use crate::query::{self, Shape};
use crate::services::Compiled;
use crate::store::journal::Record;

const HEAD_START: Duration = Duration::from_secs(2);
/// So many actions that must run here end the search for one that need not.
const MOST_PASSED_OVER: usize = 32;

/// A compile that is on the cluster. Its flight stays queued, out of the queue, and has no claim.
pub(super) struct Away {
    task: AbortHandle,
    origin: Origin,
    since: Instant,
    is_raced: bool,
    /// It has come back, and the job here is being stopped.
    pub result: Option<Compiled>,
}

impl Drop for Away {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Build {
    pub(super) fn offload(&mut self, project: &Project) {
        if self.has_given_up() {
            return self.away.clear();
        }
        let is_wanted = !self.is_ahead && !self.queue.is_empty();
        let Some(cluster) = is_wanted
            .then(|| project.services().remotes.cluster(&self.context))
            .flatten()
            .filter(|cluster| !cluster.is_down())
        else {
            return;
        };
        let mut passed_over = Vec::new();
        while self.away.len() < self.context.settings.remote.jobs
            && passed_over.len() < MOST_PASSED_OVER
            && let Some(rank) = self.queue.pop(&project.graph)
        {
            let (id, mut flight) =
                (rank.action, self.flights.remove(&rank.action).expect("a queued action has a flight"));
            let may_go = !std::mem::replace(&mut flight.must_stay, true)
                && project.graph.get(id).is_some_and(|action| action.pool.is_none());
            match may_go.then(|| project.errand(flight.task, &self.context)).flatten() {
                None => passed_over.push(rank),
                Some(errand) => {
                    if flight.began.replace(Instant::now()).is_none() {
                        self.begin(project, id, flight.task, &flight.cause);
                    }
                    let (origin, services, cluster) =
                        (project.origin(flight.task), project.services().clone(), cluster.clone());
                    let run = async move { Done::Executed(errand.run(&services, &cluster).await) };
                    let task = self.mailbox.delegate_remotely(project.services(), self.client.id, id, run);
                    self.away.insert(
                        id,
                        Away { task, origin, since: Instant::now(), is_raced: false, result: None },
                    );
                }
            }
            self.flights.insert(id, flight);
        }
        passed_over.into_iter().for_each(|rank| self.queue.push(rank));
    }

    /// Queues the compile that has been away longest, if there is a core with nothing to do.
    pub(super) fn race(&mut self) {
        let is_idle = self.queue.is_empty() && self.jobs.len() < self.options.jobs.min(cores::count());
        let late = self
            .away
            .iter_mut()
            .filter(|(_, away)| is_idle && !away.is_raced && away.since.elapsed() > HEAD_START);
        if let Some((&id, away)) = late.min_by_key(|(_, away)| away.since) {
            away.is_raced = true;
            self.queue.push(self.plan.rank(id));
            self.has_raced = true;
        }
    }

    pub(super) fn executed(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
        result: Option<Compiled>,
    ) {
        let (Some(mut away), Some(flight)) = (self.away.remove(&id), self.flights.get(&id)) else { return };
        project.serve(&self.context);
        let is_unclaimed = project.graph.get(id).is_some() && !claims.contains_key(&id);
        away.result = result;
        match &flight.phase {
            Phase::Running(running) if away.result.is_some() => {
                running
                    .kill_target
                    .into_iter()
                    .for_each(|target| Process::signal_target(target, Signal::TERM));
                self.away.insert(id, away);
            }
            Phase::Queued if away.is_raced => {}
            Phase::Queued if away.result.is_some() && is_unclaimed => {
                let flight = self.flights.remove(&id).expect("it has just been looked at");
                self.bring_home(project, claims, id, flight, away);
            }
            Phase::Queued => self.queue.push(self.plan.rank(id)),
            _ => {}
        }
    }

    /// Writes the object, which is then treated as any that a job has left.
    pub(super) fn bring_home(
        &mut self,
        project: &Project,
        claims: &mut Claims,
        id: ActionId,
        mut flight: Flight,
        mut away: Away,
    ) {
        let (db, owner) = (&project.db, project.owner);
        let (Some(Compiled { object, listed, printed }), Shape::Unit(unit)) =
            (away.result.take(), query::shape(db, flight.task))
        else {
            return self.enqueue(project, id, flight);
        };
        let read: Vec<_> = listed.iter().map(|path| db.id(path)).collect();
        if !can_travel(&query::key_with(db, flight.task, &read)) {
            return self.enqueue(project, id, flight);
        }
        let path = db.absolute(unit.outputs[0]);
        self.mailbox.delegate(project.services(), self.client.id, id, move |services| {
            let written = owner.write(&path, &object).and_then(|()| services.contents.output(&path));
            Done::Written(written.ok().map(|output| Produced {
                outputs: vec![Some(output)],
                listed: Some(listed),
                ..Produced::default()
            }))
        });
        let record = Record {
            milliseconds: (away.since.elapsed().as_millis() as u32).max(1),
            peak_memory: flight.record.as_ref().map_or(0, |record| record.peak_memory),
            warnings: kept_warnings(&printed),
            build: self.number,
            ..Record::default()
        };
        self.summary.remote += 1;
        flight.remarks.push("it ran on another machine".into());
        self.hand_over(claims, id, flight, Phase::Collecting(away.origin, record.into(), printed));
    }
}
