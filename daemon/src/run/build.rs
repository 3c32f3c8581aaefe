//! One request to build: first the manifest, if it is an output, then the targets.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::BString;
use rbuild_protocol::{BuildOptions, Context, JobId, Level, Reply, Summary};
use rustc_hash::FxHashMap;
use tokio::task::AbortHandle;

use super::canaries::Canaries;
use super::channel::{Client, ClientId, Mailbox};
use super::flight::Flight;
use super::offloading::Away;
use super::plan::{Effect, Plan, PlanError};
use super::queue::Queue;
use super::sharing::Sharing;
use crate::files::now;
use crate::graph::paths::canonical;
use crate::graph::{ActionId, FileId};
use crate::project::Project;

const MOST_REGENERATIONS: u32 = 100;
/// After deciding for this long, start what can be started and look at the mail.
const DECIDING_TIME: Duration = Duration::from_millis(20);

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
    /// Their flights are queued, but out of the queue until other checkouts' offers have been looked for.
    pub(super) unsought: VecDeque<ActionId>,
    /// Those that wait for the remote cache.
    pub(super) inquiries: FxHashMap<ActionId, AbortHandle>,
    pub(super) away: FxHashMap<ActionId, Away>,
    pub(super) has_raced: bool,
    pub(super) has_run_jobs: bool,
    pub canaries: Canaries,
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
    /// The wanted actions that had warnings when the build began.
    warned: Vec<ActionId>,
    /// With the manifest, if that is an output.
    targets: Vec<FileId>,
    stage: Stage,
    pub(super) has_waited_for_writes: bool,
}

impl Build {
    pub fn new(client: Client, context: Arc<Context>, options: BuildOptions, mailbox: Mailbox) -> Self {
        Self {
            client,
            context,
            options,
            mailbox,
            plan: Plan::default(),
            queue: Queue::default(),
            flights: FxHashMap::default(),
            jobs: FxHashMap::default(),
            parked: Vec::new(),
            unsought: VecDeque::new(),
            inquiries: FxHashMap::default(),
            away: FxHashMap::default(),
            has_raced: false,
            has_run_jobs: false,
            canaries: Canaries::default(),
            sharing: Sharing::default(),
            is_ahead: false,
            call: None,
            summary: Summary::default(),
            number: 0,
            since: Instant::now(),
            memory: None,
            has_kept_outputs: false,
            warned: Vec::new(),
            targets: Vec::new(),
            stage: Stage::Waiting,
            has_waited_for_writes: false,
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
        self.summary.edits = project.edits;
        if !self.is_ahead {
            project.services().remotes.renew(project.is_launcher);
        }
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
        if project.load(&self.context)? {
            project.sync();
        }
        project.resume(&self.context);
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
        self.targets = vec![file];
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
        let targets = match &self.options.targets[..] {
            names @ [_, ..] if self.options.takes_any_file => {
                names.iter().map(|name| project.target(&self.context, name)).collect()
            }
            names => project.graph.targets(&project.db.paths, names),
        };
        let targets = targets.inspect_err(|_| self.summary.wrong_call = true)?;
        if self.options.recalls_warnings && !project.journal.warned.is_empty() {
            self.warned = project
                .graph
                .needed_by(&targets)
                .into_iter()
                .filter(|id| project.journal.warned.contains(id))
                .collect();
        }
        self.summary.edits = project.edits;
        self.summary.worked = false;
        self.plan.progress = Default::default();
        self.plan.want(project, &targets)?;
        self.targets.extend(targets);
        if self.number == 1 && !project.is_throwaway() {
            project.identify_linkers(self.plan.steps());
        }
        Ok(())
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
        // A cold build begins with a flight for every unit.
        self.flights.shrink_to(2 * self.flights.len());
        let deadline = Instant::now() + DECIDING_TIME;
        while !self.has_given_up()
            && Instant::now() < deadline
            && let Some(next) = self.plan.ready.pop()
        {
            self.decide(project, claims, next.action)?;
        }
        self.start_analysing(project);
        self.choose_canaries(project)?;
        self.seek(project, claims);
        self.launch_jobs(project, claims)?;
        self.offload(project);
        if !self.has_given_up() && !self.plan.ready.is_empty() {
            return Ok(true);
        }
        let is_waiting = !self.jobs.is_empty()
            || !self.away.is_empty()
            || self.awaits_uploads(project)
            || claims.values().any(|(owner, _)| *owner == self.client.id);
        let has_more = !self.queue.is_empty() || !self.parked.is_empty() || self.canaries.are_awaited();
        if is_waiting || has_more && !self.has_given_up() {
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
            Stage::Manifest { action, .. }
                if self.options.dry_run && self.plan.effect(action) != Effect::None => {}
            Stage::Manifest { action, regenerations } => {
                if self.summary.worked {
                    project.refresh_manifests();
                }
                if !project.is_manifest_outdated() && self.plan.effect(action) != Effect::Forces {
                    return self.plan_targets(project).map(|()| true);
                }
                project.attend(&self.context, false);
                return self.plan_manifest(project, regenerations + 1).map(|()| true);
            }
            Stage::Targets if !self.is_ahead && self.call.is_none() => {
                project.note_success(&self.context, &self.options, std::mem::take(&mut self.targets))
            }
            _ => {}
        }
        self.flights.clear();
        self.conclude(project);
        Ok(false)
    }

    /// A daemon that stays tells of a failed upload after the next build.
    fn awaits_uploads(&self, project: &Project) -> bool {
        let is_last_chance = self.context.settings.remote.uploads && !project.services().is_resident;
        is_last_chance
            && project.services().remotes.cache(&self.context).is_some_and(|cache| cache.is_uploading())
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
        for id in self.warned.drain(..) {
            if let Some(record) =
                project.journal.get(id).filter(|record| record.build != self.number && !record.failed)
            {
                self.client.send(Reply::Recalled {
                    output: project.db.paths.get(id.0)[..].into(),
                    text: record.warnings.clone(),
                });
            }
        }
        if self.has_raced && self.summary.remote == 0 && self.summary.code == 0 {
            let cluster = project.services().remotes.cluster(&self.context);
            cluster.inspect(|cluster| cluster.health.complain("finished no compile before this machine did"));
        }
        if self.has_run_jobs && !project.is_launcher && self.context.environment.get("SUDO_UID").is_some() {
            let staged = self.context.environment.get("DESTDIR").map(|folder| project.db.locate(folder));
            project.owner.take_back(
                &project.db.locate(b""),
                now() - self.since.elapsed().as_nanos() as i64,
                staged.as_deref(),
            );
        }
        let remote_faults = (!self.is_ahead).then(|| project.services().remotes.take_warnings());
        let faults = project
            .flush()
            .err()
            .map(|error| error.to_string())
            .into_iter()
            .chain(project.services().store.take_fault())
            .chain((!self.is_ahead).then(|| project.take_watch_warning()).flatten())
            .chain(remote_faults.into_iter().flatten());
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
        self.summary.edits =
            self.summary.edits.max(if self.plan.progress.started == 0 { project.edits } else { 0 });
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
}
