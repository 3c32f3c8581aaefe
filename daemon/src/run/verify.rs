//! `rbuild verify`: runs each plain compile, archive and link with its output sent elsewhere, and compares.

use std::path::PathBuf;
use std::sync::Arc;

use rbuild_protocol::{BuildOptions, Context, Exit, JobId, Level, Reply, Summary, path_bytes};
use rustc_hash::FxHashMap;
use tempfile::TempDir;

use super::channel::{Client, Mailbox};
use super::job;
use crate::cc::command::{NotCached, Recognised};
use crate::cc::{binary, shell};
use crate::graph::ActionId;
use crate::project::{Project, equivalent_key};
use crate::query::{self, Key, Shape, Task};
use crate::services::Slot;
use crate::store::Shelf;

struct Check {
    action: ActionId,
    task: Task,
    plain: PathBuf,
    kill_target: Option<i32>,
    _folder: TempDir,
    _slot: Slot,
}

pub struct Verification {
    pub client: Client,
    pub context: Arc<Context>,
    options: BuildOptions,
    mailbox: Mailbox,
    waiting: Option<Vec<ActionId>>,
    running: FxHashMap<JobId, Check>,
    same: u32,
    different: u32,
    unchecked: u32,
}

impl Verification {
    pub fn new(client: Client, context: Arc<Context>, options: BuildOptions, mailbox: Mailbox) -> Self {
        Self {
            client,
            context,
            options,
            mailbox,
            waiting: None,
            running: FxHashMap::default(),
            same: 0,
            different: 0,
            unchecked: 0,
        }
    }

    pub fn has_started(&self) -> bool {
        self.waiting.is_some()
    }

    pub fn start(&mut self, project: &mut Project) {
        let targets = project.load(&self.context).and_then(|_| match &self.options.targets[..] {
            [] => project.graph.roots(),
            names => project.graph.targets(&project.db.paths, names),
        });
        let actions = project
            .graph
            .needed_by(&targets.map_err(|error| self.client.fail(Level::Error, error)).unwrap_or_default());
        self.waiting =
            Some(actions.into_iter().rev().filter(|&id| project.db.stamp(id.0).is_some()).collect());
    }

    pub fn advance(&mut self, project: &mut Project) {
        while !self.client.is_finished()
            && self.running.len() < self.options.jobs
            && let Some(id) = self.waiting.as_mut().and_then(Vec::pop)
        {
            if let Some(task) = project.prepare(id).filter(|&task| !project.is_opaque(task))
                && let Err(reason) = self.launch(project, id, task)
            {
                self.unchecked += 1;
                self.client.note(Level::Info, format!("{} is not checked: {reason}", project.show(id.0)));
            }
        }
        if self.running.is_empty() && !self.client.is_finished() {
            let Self { same, different, unchecked, .. } = *self;
            self.client.note(
                Level::Info,
                format!(
                    "{same} outputs are the plain commands', {different} differ, {unchecked} not checked"
                ),
            );
            let _ = project.flush();
            self.client.finish(Summary { failed: different, ..Summary::with_code(i32::from(different > 0)) });
        }
    }

    fn launch(&mut self, project: &Project, action: ActionId, task: Task) -> Result<(), String> {
        let db = &project.db;
        if let Some(reason @ (NotCached::ReadsClock | NotCached::Modules | NotCached::OtherOutputs)) =
            &query::key(db, task).not_cached
        {
            return Err(reason.to_string());
        }
        // Beside the build's files, where there is room for a large program.
        let state = db.locate(b".rbuild");
        let folder = project
            .owner
            .create_folders(&state)
            .and_then(|()| TempDir::with_prefix_in("verify", state))
            .map_err(|error| error.to_string())?;
        let plain = folder
            .path()
            .join(db.absolute(query::shape(db, task).outputs()[0]).file_name().unwrap_or_default());
        let script = match (query::recognise(db, task), query::shape(db, task)) {
            (_, Shape::Unit(unit)) if unit.names_its_output => {
                return Err("its bytes depend on where it is written".into());
            }
            (_, Shape::Archive(archive)) if archive.is_thin => {
                return Err("a thin archive holds only paths".into());
            }
            (_, Shape::Link(link)) if link.has_post_build => {
                return Err("its post-build steps may have changed it".into());
            }
            (Some(Recognised::Compile(compile)), _) => {
                shell::join_call(&compile.redirected(&path_bytes(&plain)))
            }
            (Some(Recognised::Link(link)), _) => shell::join_call(&link.redirected(&path_bytes(&plain))),
            (Some(Recognised::Archive(archive)), _) => {
                job::set_stage(project, action, task)?;
                archive.script(&path_bytes(&plain))
            }
            (None, _) => return Err("its response file has changed".into()),
        };
        let slot = project
            .services()
            .slots
            .take(0, usize::MAX, u64::MAX, &self.mailbox.wake)
            .expect("there is no limit");
        self.client.send(Reply::Run { id: slot.job, job: job::without_shell(&script) });
        self.running
            .insert(slot.job, Check { action, task, plain, kill_target: None, _folder: folder, _slot: slot });
        Ok(())
    }

    pub fn job_started(&mut self, job: JobId, kill_target: i32) {
        self.running.entry(job).and_modify(|check| check.kill_target = Some(kill_target));
    }

    pub fn job_exited(&mut self, project: &mut Project, job: JobId, exit: &Exit) {
        let Some(Check { action, task, plain, _folder, .. }) = self.running.remove(&job) else { return };
        let output = query::shape(&project.db, task).outputs()[0];
        let is_equivalent = project.journal.get(action).is_some_and(|record| record.provenance.is_equivalent);
        let read = |path| std::fs::read(path).ok().map(|bytes| binary::comparable(&bytes, is_equivalent));
        if exit.code == 0 && read(plain).is_some_and(|plain| Some(plain) == read(project.db.absolute(output)))
        {
            return self.same += 1;
        }
        self.different += 1;
        let name = project.show(output);
        if exit.code != 0 {
            return self
                .client
                .note(Level::Error, format!("the plain command for {name} fails:\n{}", exit.output));
        }
        let advice = match project.cause(action, task) {
            Some(cause) => format!("it is out of date, since {}", project.explain(&cause)),
            None => {
                project.services().workers.wait_for_writes();
                let Key { digest: key, portable, .. } = *query::key(&project.db, task);
                project.services().store.refuse(portable);
                [key, equivalent_key(key)]
                    .into_iter()
                    .for_each(|key| project.services().store.remove(Shelf::Results, key));
                project.forget(action);
                "it has been dropped from the cache, and the next build makes it again".into()
            }
        };
        self.client.note(Level::Error, format!("{name} differs from the plain command's output: {advice}"));
    }

    pub fn interrupt(&mut self) {
        super::launch::terminate(
            &self.running.values().filter_map(|check| check.kill_target).collect::<Vec<_>>(),
        );
        self.running.clear();
        self.client.finish(Summary::with_code(Summary::INTERRUPTED));
    }
}
