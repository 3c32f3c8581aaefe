//! Sends each action whose prerequisites are done on its way: to nothing, to the cache, or to a job.

use bstr::BString;
use rbuild_protocol::Outcome;

use super::build::{Build, Claims};
use super::flight::{Flight, Phase};
use super::plan::{Effect, PlanError};
use crate::graph::{ActionId, FileId};
use crate::project::{Cause, Decision, Project};
use crate::query::Task;

impl Build {
    /// The first dirtying input whose producer has had at least this effect.
    pub(super) fn input_with(
        &self,
        project: &Project,
        id: ActionId,
        wanted: impl Fn(Effect) -> bool,
    ) -> Option<FileId> {
        let recorded = project.journal.discovered(id);
        let mut inputs = project.graph[id].dirtying_inputs().iter().copied().chain(recorded);
        inputs.find(|&input| {
            project.graph.producer(input).is_some_and(|producer| wanted(self.plan.effect(producer.id())))
        })
    }

    /// The flight stays claimed until its worker reports.
    pub(super) fn hand_over(&mut self, claims: &mut Claims, id: ActionId, flight: Flight, phase: Phase) {
        claims.insert(id, (self.client.id, None));
        self.flights.insert(id, Flight { phase, ..flight });
    }

    /// Whether another build is working on the action. One that waits for this build is not waited for.
    pub(super) fn must_wait_for(&self, claims: &Claims, id: ActionId) -> bool {
        claims.get(&id).is_some_and(|(owner, job)| {
            *owner != self.client.id && !job.is_some_and(|job| self.context.parents.contains(&job))
        })
    }

    pub(super) fn decide(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
    ) -> Result<(), PlanError> {
        // A nested build may have loaded a manifest without it.
        let Some(action) = project.graph.get(id) else {
            self.plan.finish(id, Effect::None, false);
            return Ok(());
        };
        if self.is_ahead {
            return self.decide_ahead(project, claims, id);
        }
        if action.dyndep.is_some() && self.plan.want_dynamic_inputs(project, id)? {
            return Ok(());
        }
        if self.must_wait_for(claims, id) {
            self.parked.push(id);
            return Ok(());
        }
        let forced = self.input_with(project, id, |effect| effect == Effect::Forces);
        let Some(task) = project.prepare(id) else {
            let action = &project.graph[id];
            let is_always_dirty = action.inputs.is_empty()
                && action.outputs.iter().any(|&output| project.db.stamp(output).is_none());
            let effect = if is_always_dirty || forced.is_some() { Effect::Forces } else { Effect::None };
            return self.complete(project, id, effect, !is_always_dirty, false);
        };
        if self.options.dry_run {
            return match forced.map(Cause::Prerequisite).or_else(|| project.cause(id, task)) {
                Some(cause) => {
                    self.pretend(project, id, task, &cause);
                    Ok(())
                }
                None => self.complete(project, id, Effect::None, true, false),
            };
        }
        // The last build's results may still be on their way to the cache.
        if !self.has_waited_for_writes && project.cause(id, task).is_some() {
            project.services().workers.wait_for_writes();
            self.has_waited_for_writes = true;
        }
        match project.decide(id, task, forced, &self.context) {
            Decision::Current => self.complete(project, id, Effect::None, true, false),
            Decision::Restore(cause, found) => {
                self.restore(project, claims, id, Flight::new(project, id, task, cause), found)
            }
            Decision::Run(cause) => {
                self.skip_or_enqueue(project, claims, id, Flight::new(project, id, task, cause))
            }
        }
    }

    fn pretend(&mut self, project: &Project, id: ActionId, task: Task, cause: &Cause) {
        self.begin(project, id, task, cause);
        self.end(project, id, task, Outcome::Ran, BString::default());
        self.plan.finish(id, Effect::Forces, true);
    }

    pub(super) fn complete(
        &mut self,
        project: &mut Project,
        id: ActionId,
        effect: Effect,
        is_current: bool,
        was_a_step: bool,
    ) -> Result<(), PlanError> {
        project.conclude(id, is_current);
        self.plan.finish(id, effect, was_a_step);
        project.graph[id].outputs.clone().into_iter().try_for_each(|output| Ok(project.load_dyndep(output)?))
    }
}
