//! One request to build: first the manifest, if it is an output, then the targets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::BString;
use rbuild_protocol::{BuildOptions, Context, JobId, Level, Outcome, Reply, Step, StepKind, Summary};
use rustc_hash::FxHashMap;

use super::channel::{Client, ClientId, Mailbox};
use super::finish::Product;
use super::job::Harvest;
use super::plan::{Effect, Plan, PlanError};
use super::queue::Queue;
use super::sharing::Sharing;
use super::skipping::Witnesses;
use crate::digest::Digest;
use crate::graph::paths::canonical;
use crate::graph::{ActionId, FileId};
use crate::project::{Cause, Decision, Found, Origin, Preamble, Project, Snapshot};
use crate::query::{self, Shape, Task};
use crate::services::{Slot, Verdict};
use crate::store::journal::Record;

const MOST_REGENERATIONS: u32 = 100;
/// After deciding for this long, start what can be started and look at the mail.
const DECIDING_TIME: Duration = Duration::from_millis(10);

/// The actions that some build of this workspace is working on, with the job if one is running.
pub type Claims = FxHashMap<ActionId, (ClientId, Option<JobId>)>;

enum Stage {
    Waiting,
    Manifest {
        regenerations: u32,
        action: ActionId,
    },
    Targets,
    /// The one compile of `rbuild cc`.
    Call(ActionId),
}

pub(super) enum Phase {
    Queued,
    Running(Running),
    Collecting(Origin, Record, BString),
    Restoring(Found),
    Archiving(Origin),
    Judging(Origin),
    /// Its object would be the same, but the edit must first be seen to compile in silence.
    AwaitingWitness(Origin, Verdict),
}

pub(super) struct Running {
    pub slot: Option<Slot>,
    pub pool: Option<u32>,
    pub kill_target: Option<i32>,
    pub origin: Origin,
    /// With the files that the action last read.
    pub key: Digest,
    pub since: Instant,
    pub snapshot: Snapshot,
    pub harvest: Harvest,
}

/// An action that is being brought up to date.
pub(super) struct Flight {
    pub task: Task,
    pub cause: Cause,
    /// More that `rbuild why` should say.
    pub remarks: Vec<String>,
    pub phase: Phase,
    /// The record on which the decision rested.
    pub record: Option<Arc<Record>>,
    /// The link is there, and its post-build steps are next.
    pub linked: Option<Product>,
    pub began: Option<Instant>,
    /// The contexts that a silent compile of this unit vouches for, while its key is this one.
    pub proves: (Vec<u64>, Digest),
    /// A shortcut has been tried, and only the plain command will do.
    pub must_be_plain: bool,
    /// With this preamble the compiler complained. If it does not without, the preamble is at fault.
    pub suspect: Option<Arc<Preamble>>,
    /// It has gone to the back of the queue once, to wait for a preamble.
    pub has_waited: bool,
}

impl Flight {
    pub fn new(project: &Project, id: ActionId, task: Task, cause: Cause) -> Self {
        let (remarks, linked, began, proves, must_be_plain, suspect, has_waited) = Default::default();
        let record = project.journal.get(id).cloned();
        Self {
            task,
            cause,
            remarks,
            phase: Phase::Queued,
            record,
            linked,
            began,
            proves,
            must_be_plain,
            suspect,
            has_waited,
        }
    }
}

pub struct Build {
    pub client: Client,
    pub context: Arc<Context>,
    pub options: BuildOptions,
    pub(super) mailbox: Mailbox,
    pub(super) plan: Plan,
    pub(super) queue: Queue,
    pub(super) flights: FxHashMap<ActionId, Flight>,
    pub(super) jobs: FxHashMap<JobId, ActionId>,
    /// Another build has claimed these.
    pub(super) parked: Vec<ActionId>,
    pub(super) witnesses: Witnesses,
    pub(super) sharing: Sharing,
    /// Nobody has asked for this build.
    pub is_ahead: bool,
    /// The words of a compiler call, in place of targets.
    pub call: Option<Vec<BString>>,
    pub(super) summary: Summary,
    /// Its place among the builds that did any work here.
    pub(super) number: u32,
    pub(super) since: Instant,
    pub(super) memory: Option<u64>,
    /// A result in the cache was found to be in place already.
    pub(super) has_kept_outputs: bool,
    stage: Stage,
    has_waited_for_writes: bool,
}

impl Build {
    pub fn new(client: Client, context: Arc<Context>, options: BuildOptions, mailbox: Mailbox) -> Self {
        let (
            plan,
            queue,
            flights,
            jobs,
            parked,
            witnesses,
            sharing,
            is_ahead,
            call,
            has_kept_outputs,
            summary,
        ) = Default::default();
        let (number, since, memory, stage, has_waited_for_writes) =
            (0, Instant::now(), None, Stage::Waiting, false);
        Self {
            client,
            context,
            options,
            mailbox,
            plan,
            queue,
            flights,
            jobs,
            parked,
            witnesses,
            sharing,
            is_ahead,
            call,
            has_kept_outputs,
            summary,
            number,
            since,
            memory,
            stage,
            has_waited_for_writes,
        }
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.stage, Stage::Waiting)
    }

    /// Has its answer, and no worker is still writing for it.
    pub fn is_over(&self) -> bool {
        self.client.is_finished() && self.flights.is_empty()
    }

    pub fn start(&mut self, project: &mut Project, claims: &mut Claims) {
        (self.number, self.since, self.stage) =
            (project.journal.last_build + 1, Instant::now(), Stage::Targets);
        let planned = match self.call.clone() {
            Some(words) => self.plan_call(project, words),
            None if self.is_ahead => self.plan_targets(project),
            None => self.plan_manifest(project, 0),
        };
        if let Err(error) = planned {
            self.abandon(project, claims, Level::Error, error);
        }
    }

    fn plan_manifest(&mut self, project: &mut Project, regenerations: u32) -> Result<(), PlanError> {
        let name = &self.context.manifest;
        if regenerations == MOST_REGENERATIONS {
            return Err(format!("manifest '{name}' still dirty after {MOST_REGENERATIONS} tries, perhaps system time is not set").into());
        }
        if project.load(name)? {
            project.sync();
        }
        for &target in &project.graph.self_references {
            let target = project.show(target);
            if self.options.phony_cycle_is_error {
                return Err(format!("dependency cycle: {target} -> {target} [-w phonycycle=err]").into());
            }
            self.client.note(
                Level::Warning,
                format!("phony target '{target}' names itself as an input; ignoring [-w phonycycle=warn]"),
            );
        }
        let manifest = project.db.paths.find(&canonical(name));
        let Some((file, action)) = manifest.and_then(|file| Some((file, project.graph.producer(file)?.id())))
        else {
            return self.plan_targets(project);
        };
        (self.stage, self.plan) = (Stage::Manifest { regenerations, action }, Plan::default());
        self.plan.want(project, &[file]).map_err(|error| PlanError {
            message: format!("rebuilding '{name}': {}", error.message),
            ..error
        })
    }

    fn plan_call(&mut self, project: &mut Project, words: Vec<BString>) -> Result<(), PlanError> {
        let Some(action) = project.admit_call(words) else {
            self.summary.is_declined = true;
            return Ok(());
        };
        self.stage = Stage::Call(action);
        self.plan.want(project, &[action.0])
    }

    fn plan_targets(&mut self, project: &mut Project) -> Result<(), PlanError> {
        self.stage = Stage::Targets;
        let targets = project
            .graph
            .targets(&project.db.paths, &self.options.targets)
            .inspect_err(|_| self.summary.wrong_call = true)?;
        self.summary.worked = false;
        self.plan.progress = Default::default();
        self.plan.want(project, &targets)
    }

    /// Does what can be done without waiting, and says whether more can be done at once.
    pub fn advance(&mut self, project: &mut Project, claims: &mut Claims) -> bool {
        if self.client.is_finished() {
            return false;
        }
        project.serve(&self.context);
        self.try_advance(project, claims).unwrap_or_else(|error| {
            let level = if self.plan.progress.started > 0 { Level::Stopped } else { Level::Error };
            self.abandon(project, claims, level, error);
            false
        })
    }

    pub(super) fn has_given_up(&self) -> bool {
        self.options.failures > 0 && self.summary.failed as usize >= self.options.failures
    }

    fn try_advance(&mut self, project: &mut Project, claims: &mut Claims) -> Result<bool, PlanError> {
        self.parked
            .extract_if(.., |action| !claims.contains_key(action))
            .for_each(|action| self.plan.requeue(action));
        let deadline = Instant::now() + DECIDING_TIME;
        while !self.has_given_up()
            && Instant::now() < deadline
            && let Some(next) = self.plan.ready.pop()
        {
            self.decide(project, claims, next.action)?;
        }
        self.call_witnesses(project)?;
        self.launch_jobs(project, claims)?;
        if !self.has_given_up() && !self.plan.ready.is_empty() {
            return Ok(true);
        }
        let is_waiting = !self.jobs.is_empty() || claims.values().any(|(owner, _)| *owner == self.client.id);
        if is_waiting || !self.has_given_up() && (!self.queue.is_empty() || !self.parked.is_empty()) {
            return Ok(false);
        }
        match self.stage {
            _ if self.summary.failed > 0 => self.report_failure(),
            _ if !self.plan.is_finished() => return Err(self.plan.stall(project)),
            Stage::Call(action)
                if self.summary.compiled == 0 && (self.summary.restored == 0 || self.has_kept_outputs) =>
            {
                project.renew_outputs(action)
            }
            Stage::Manifest { action, .. } if self.plan.effect(action) == Effect::None => {
                return self.plan_targets(project).map(|()| true);
            }
            Stage::Manifest { regenerations, .. } if !self.options.dry_run => {
                project.refresh_manifests();
                project.attend(&self.context, false);
                return self.plan_manifest(project, regenerations + 1).map(|()| true);
            }
            _ => {}
        }
        self.flights.clear();
        self.conclude(project);
        Ok(false)
    }

    fn report_failure(&mut self) {
        let text = match self.options.failures {
            _ if !self.has_given_up() => "cannot make progress due to previous errors",
            1 => "subcommand failed",
            _ => "subcommands failed",
        };
        if let Stage::Manifest { .. } = self.stage {
            self.summary.code = 1;
            self.client.note(Level::Error, format!("rebuilding '{}': {text}", self.context.manifest));
        } else {
            self.client.note(Level::Stopped, text);
        }
    }

    pub(super) fn conclude(&mut self, project: &mut Project) {
        project.cancel_shared_preambles();
        let faults = project
            .flush()
            .err()
            .map(|error| error.to_string())
            .into_iter()
            .chain(project.services().store.take_fault());
        faults.for_each(|fault| self.client.note(Level::Warning, fault));
        self.client.finish(self.summary);
    }

    pub(super) fn abandon(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        level: Level,
        error: PlanError,
    ) {
        self.client.note(level, error.message);
        if let Some(action) = error.action.and_then(|action| project.graph.get(action))
            && let Some(place) = project.place(action)
        {
            self.client.note(
                Level::Hint,
                format!("{place}: '{}' is declared here", project.show(action.outputs[0])),
            );
        }
        (self.summary.code, self.summary.is_declined) = (1, self.call.is_some());
        self.stop_jobs(project, claims);
        self.conclude(project);
    }

    /// The first dirtying input whose producer has had at least this effect.
    pub(super) fn input_with(
        &self,
        project: &Project,
        id: ActionId,
        wanted: impl Fn(Effect) -> bool,
    ) -> Option<FileId> {
        let recorded =
            project.journal.get(id).into_iter().flat_map(|record| project.journal.files(&record.discovered));
        let mut inputs = project.graph[id].dirtying_inputs().iter().copied().chain(recorded);
        inputs.find(|&input| {
            project.graph.producer(input).is_some_and(|producer| wanted(self.plan.effect(producer.id())))
        })
    }

    /// Whether another build is working on the action. One that waits for this build is not waited for.
    pub(super) fn must_wait_for(&self, claims: &Claims, id: ActionId) -> bool {
        claims.get(&id).is_some_and(|(owner, job)| {
            *owner != self.client.id && !job.is_some_and(|job| self.context.parents.contains(&job))
        })
    }

    fn decide(&mut self, project: &mut Project, claims: &mut Claims, id: ActionId) -> Result<(), PlanError> {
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

    fn step(&self, project: &Project, id: ActionId, task: Task, with_command: bool) -> Step {
        let (db, action) = (&project.db, &project.graph[id]);
        let description = project.graph.text(&db.paths, action, "description");
        let shows_command = with_command || self.options.verbose || description.is_empty();
        Step {
            id: id.0.number(),
            kind: match query::shape(db, task) {
                Shape::Unit(_) => StepKind::Compile,
                Shape::Archive(_) => StepKind::Archive,
                Shape::Link(_) => StepKind::Link,
                Shape::Opaque => StepKind::Command,
            },
            command: if shows_command { task.fields(db).command.clone() } else { BString::default() },
            outputs: action.outputs.iter().map(|&output| db.paths.get(output)[..].into()).collect(),
            console: action.uses_console(),
            description,
        }
    }

    pub(super) fn begin(&mut self, project: &Project, id: ActionId, task: Task, cause: &Cause) {
        if self.options.explain {
            let rebuilt =
                self.input_with(project, id, |effect| effect != Effect::None).map(Cause::Prerequisite);
            self.client.note(Level::Explain, project.explain(rebuilt.as_ref().unwrap_or(cause)));
        }
        self.plan.progress.started += 1;
        self.client
            .send(Reply::Began { step: self.step(project, id, task, false), progress: self.plan.progress });
    }

    pub(super) fn end(
        &mut self,
        project: &Project,
        id: ActionId,
        task: Task,
        outcome: Outcome,
        output: BString,
    ) {
        let step = self.step(project, id, task, matches!(outcome, Outcome::Failed(_)));
        let summary = &mut self.summary;
        summary.worked = true;
        *match (outcome, step.kind) {
            (Outcome::Failed(_), _) => &mut summary.failed,
            (Outcome::Restored, _) => &mut summary.restored,
            (Outcome::Unaffected, _) => &mut summary.unaffected,
            (Outcome::Ran, StepKind::Compile) => &mut summary.compiled,
            (Outcome::Ran, StepKind::Archive) => &mut summary.archived,
            (Outcome::Ran, StepKind::Link) => &mut summary.linked,
            (Outcome::Ran, StepKind::Command) => &mut summary.ran,
        } += 1;
        let mut progress = self.plan.count_step(id);
        progress.started = progress.started.max(progress.finished);
        self.plan.progress = progress;
        self.client.send(Reply::Ended { step, progress, outcome, output });
    }
}
