//! Build on save: compiles the units that an edit affects into the cache before anyone asks. It never
//! writes an output, runs no opaque command and records nothing. A request finds the results in the
//! cache, and waits for those that are on their way.

use std::sync::Arc;

use rbuild_protocol::{
    AsPath, BuildOptions, Context, Exit, Job, JobId, Process, Reply, Report, cores, path_bytes,
};
use rustix::process::Signal;

use super::build::{Build, Claims};
use super::channel::{Client, ClientId, Mailbox};
use super::flight::{Flight, Phase};
use super::harvest::Harvest;
use super::job;
use super::plan::{Effect, PlanError};
use crate::cc::command::Recognised;
use crate::graph::ActionId;
use crate::project::{Decision, Project, tool_job};
use crate::query::{self, Shape, Task};
use crate::services::Services;

/// Does for the daemon what a client does: starts the jobs, and reports on them.
fn serve(services: Arc<Services>, context: Arc<Context>, mailbox: Mailbox) -> Client {
    let (sender, mut replies) = tokio::sync::mpsc::unbounded_channel();
    let client = Client::new(ClientId::DAEMON, sender, services.workers.busy());
    std::thread::spawn(move || {
        while let Some(reply) = replies.blocking_recv() {
            let Reply::Run { id, job } = reply else { continue };
            let report = mailbox.report.clone();
            match services.workers.spawn(&job, context.directory.as_path(), &context.environment) {
                Err(error) => report(
                    ClientId::DAEMON,
                    Report::Exited { job: id, exit: Exit::could_not_start(&job, &error) },
                ),
                Ok(mut process) => {
                    report(ClientId::DAEMON, Report::Started { job: id, kill_target: process.kill_target() });
                    std::thread::spawn(move || {
                        report(ClientId::DAEMON, Report::Exited { job: id, exit: process.wait(|| false) })
                    });
                }
            }
        }
    });
    client
}

/// The same compile, with its object and depfile in a folder of the cache.
pub(super) fn job(project: &Project, task: Task, id: JobId, context: &Context) -> Option<(Job, Harvest)> {
    let (Shape::Unit(unit), Some(Recognised::Compile(compile))) =
        (query::shape(&project.db, task), query::recognise(&project.db, task))
    else {
        return None;
    };
    let (folder, mut harvest) = (project.services().store.workshop().ok()?, Harvest::default());
    let (object, depfile) = (folder.path().join("unit.o"), folder.path().join("unit.d"));
    let mut words = compile.redirected(&path_bytes(&object));
    words.extend(["-MD".into(), "-MF".into(), path_bytes(&depfile)]);
    job::add_compile_flags(&mut words, project, unit, id, &mut harvest);
    (harvest.outputs, harvest.depfile, harvest.folder) = (vec![object], Some(depfile), Some(folder));
    Some((tool_job(words, unit.tool(&project.db), context), harvest))
}

impl Build {
    pub fn ahead(project: &Project, context: Arc<Context>, last: &BuildOptions, mailbox: Mailbox) -> Self {
        let options = BuildOptions {
            targets: last.targets.clone(),
            takes_any_file: last.takes_any_file,
            jobs: (cores::count() / 2).max(1),
            ..BuildOptions::default()
        };
        let mut build = Self::new(
            serve(project.services().clone(), context.clone(), mailbox.clone()),
            context,
            options,
            mailbox,
        );
        build.is_ahead = true;
        build
    }

    /// A header that is about to be generated anew only makes a result that nobody asks for.
    pub(super) fn decide_ahead(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
    ) -> Result<(), PlanError> {
        let can_go_elsewhere = |project: &Project, task| {
            let is_portable = matches!(query::shape(&project.db, task), Shape::Unit(unit) if unit.outputs.len() == 1 && !unit.names_its_output && unit.lists_all);
            is_portable && query::key(&project.db, task).not_cached.is_none()
        };
        if let Some(task) = project.prepare(id).filter(|&task| can_go_elsewhere(project, task))
            && let Decision::Run(cause) = project.decide(id, task, None, &self.context)
        {
            return self.skip_or_enqueue(project, claims, id, Flight::new(project, id, task, cause));
        }
        self.plan.finish(id, Effect::None, false);
        Ok(())
    }

    /// Starts nothing more.
    pub fn give_way(&mut self) {
        self.options.failures = 1;
        self.summary.failed = 1;
    }

    /// Stops the compiles that a later save has outdated, and those for which `is_wanted` is false.
    pub fn cancel_ahead(&self, project: &Project, is_wanted: impl Fn(ActionId) -> bool) {
        for (&id, flight) in self.jobs.values().filter_map(|id| self.flights.get_key_value(id)) {
            if let Phase::Running(running) = &flight.phase
                && let Some(target) = running.kill_target
                && (!is_wanted(id) || query::key(&project.db, flight.task).digest != running.key)
            {
                Process::signal_target(target, Signal::TERM);
            }
        }
    }

    pub fn wants(&self, id: ActionId) -> bool {
        self.plan.may_want(id)
    }
}
