//! Queues a build's jobs, starts them in the client, and stops them.

use std::fs;
use std::time::{Duration, Instant};

use rbuild_protocol::{JobId, Level, Process, Reply, Summary, cores, system};
use rustix::process::{Pid, Signal};

use super::ahead;
use super::build::{Build, Claims};
use super::flight::{Flight, Phase, Running};
use super::harvest::Harvest;
use super::job;
use super::plan::PlanError;
use crate::graph::ActionId;
use crate::project::{Cause, Project, Snapshot};
use crate::query::{self, Shape};
use crate::services::Slot;

/// Puts the units that the user is waiting to hear about before all others.
const URGENT: u64 = 1 << 40;

impl Build {
    pub(super) fn enqueue(&mut self, project: &Project, id: ActionId, mut flight: Flight) {
        if flight.miss.is_none() && !self.context.settings.disabled.cache {
            flight.miss = Some(Default::default());
            self.unsought.push_back(id);
            self.flights.insert(id, Flight { phase: Phase::Queued, ..flight });
            return;
        }
        let mut rank = self.plan.rank(id);
        let is_edited = matches!((&flight.cause, query::shape(&project.db, flight.task)), (Cause::Inputs(files), Shape::Unit(unit)) if files.contains(&unit.source));
        if is_edited || flight.linked.is_some() || flight.record.as_ref().is_some_and(|record| record.failed)
        {
            rank.priority += URGENT;
        }
        self.sharing.add(id, flight.task);
        self.queue.push(rank);
        self.flights.insert(id, Flight { phase: Phase::Queued, ..flight });
    }

    /// A build with no job running may always start one: it may be nested in a job that holds the last slot.
    fn take_slot(&mut self, project: &Project, id: ActionId) -> Option<Slot> {
        let memory = project.journal.get(id).map_or(0, |record| record.peak_memory);
        let (mut most_jobs, mut most_memory) = (usize::MAX, u64::MAX);
        if !self.jobs.is_empty() {
            if self.options.load.is_some_and(|limit| system::load_average() >= limit) {
                return None;
            }
            if self.options.share_jobs {
                // A compile never waits for anything but a core, and one too many slows the longest.
                let is_compile = |id| matches!(query::shape(&project.db, self.flights[id].task), Shape::Unit(unit) if unit.tracked_only(&project.db).is_none());
                if is_compile(&id) && self.jobs.values().filter(|id| is_compile(id)).count() >= cores::count()
                {
                    return None;
                }
                most_jobs = self.options.jobs + self.context.parents.len();
            }
            most_memory = *self.memory.get_or_insert_with(|| system::available_memory().unwrap_or(u64::MAX));
        }
        project.services().slots.take(memory, most_jobs, most_memory, &self.mailbox.wake)
    }

    pub(super) fn launch_jobs(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
    ) -> Result<(), PlanError> {
        while !self.has_given_up() && self.jobs.len() < self.options.jobs {
            self.race();
            self.queue.release_idle_pools();
            let Some(rank) = self.queue.pop(&project.graph) else { break };
            let (id, flight) = (rank.action, &self.flights[&rank.action]);
            let same_record = flight.record.as_ref().map(std::sync::Arc::as_ptr)
                == project.journal.get(id).map(std::sync::Arc::as_ptr);
            let is_overtaken = flight.linked.is_none() && (!same_record || self.must_wait_for(claims, id));
            if is_overtaken || project.graph.get(id).is_none() {
                self.flights.remove(&id);
                self.away.remove(&id);
                self.plan.requeue(id);
                continue;
            }
            if !flight.has_waited
                && !flight.must_be_plain
                && project.awaits_preamble(flight.task, &self.context)
            {
                self.flights.entry(id).and_modify(|flight| flight.has_waited = true);
                self.queue.push(rank.last());
                continue;
            }
            if self.archive_in_process(project, claims, id) {
                continue;
            }
            match self.take_slot(project, id) {
                Some(slot) => self.launch(project, claims, id, slot)?,
                None => {
                    self.queue.push(rank);
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn launch(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
        slot: Slot,
    ) -> Result<(), PlanError> {
        let mut flight = self.flights.remove(&id).expect("a queued action has a flight");
        let task = flight.task;
        if !self.is_ahead {
            job::set_stage(project, id, task)?;
        }
        if project.is_generator(id) {
            // Generators call back to rewrite the log.
            let _ = project.flush();
        }
        let (mut job, mut harvest) = match flight.linked.as_ref().and_then(|_| job::post_build(project, task))
        {
            Some(job) => (
                rbuild_protocol::Job { console: project.graph[id].uses_console(), ..job },
                Harvest::default(),
            ),
            None if self.is_ahead => ahead::job(project, task, slot.job, &self.context)
                .ok_or_else(|| "the cache cannot be written".to_owned())?,
            None => job::prepare(project, id, task, slot.job, &self.context, self.options.keep_depfiles),
        };
        if !flight.must_be_plain {
            harvest.preamble = project.preamble_for(id, task, &self.context);
            harvest.check =
                harvest.preamble.as_ref().and_then(|preamble| project.check_preamble(task, preamble));
            harvest.earlier_depfile =
                harvest.preamble.as_ref().and_then(|_| project.earlier_depfile(id, task));
            job.arguments
                .extend(harvest.preamble.iter().flat_map(|preamble| preamble.precompiled.flags.clone()));
            // What a preamble gives is not uploaded.
            if !self.is_ahead && !self.context.settings.remote.uploads {
                self.consider_sharing(project, id, task, harvest.preamble.is_some());
            }
        }
        if flight.began.is_none() {
            flight.began = Some(Instant::now());
            self.begin(project, id, task, &flight.cause);
        }
        // Another build may be running it by then, and only a compile or link can do without its depfile.
        if !project.is_opaque(task) {
            job.temporaries = harvest.temporaries.iter().map(rbuild_protocol::path_bytes).collect();
        }
        let snapshot = if project.is_opaque(task) { project.snapshot(id, true) } else { Snapshot::default() };
        let (origin, pool) = (project.origin(task), project.graph[id].pool);
        let key = query::key(&project.db, task).digest;
        self.queue.enter(pool);
        self.jobs.insert(slot.job, id);
        self.has_run_jobs = true;
        claims.insert(id, (self.client.id, Some(slot.job)));
        self.client.send(Reply::Run { id: slot.job, job });
        let running = Running {
            slot: Some(slot),
            pool,
            kill_target: None,
            origin,
            key,
            since: Instant::now(),
            snapshot,
            harvest,
        };
        self.flights.insert(id, Flight { phase: Phase::Running(running.into()), ..flight });
        Ok(())
    }

    pub fn job_started(&mut self, job: JobId, kill_target: i32) {
        if let Some(Flight { phase: Phase::Running(running), .. }) =
            self.jobs.get(&job).and_then(|id| self.flights.get_mut(id))
        {
            running.kill_target = Some(kill_target);
        }
    }

    /// For an interrupt, and for a client that has gone.
    pub fn interrupt(&mut self, project: &mut Project, claims: &mut Claims) {
        if !self.client.is_finished() {
            self.stop_jobs(project, claims);
            self.client.note(Level::Stopped, "interrupted by user");
            self.summary.code = Summary::INTERRUPTED;
            self.conclude(project);
        }
    }

    /// Ends the running jobs and removes what they half wrote. Flights that a worker holds stay until
    /// it reports, so that the next build does not race it.
    pub(super) fn stop_jobs(&mut self, project: &mut Project, claims: &mut Claims) {
        self.start_analysing(project);
        self.away.clear();
        self.stop_seeking(claims);
        let stopped: Vec<_> = self
            .flights
            .extract_if(|_, flight| {
                matches!(flight.phase, Phase::Queued | Phase::Running(_) | Phase::AwaitingCanary(..))
            })
            .collect();
        let running = stopped.iter().filter_map(|(id, flight)| {
            if let Phase::Running(running) = &flight.phase { Some((*id, running)) } else { None }
        });
        terminate(&running.clone().filter_map(|(_, running)| running.kill_target).collect::<Vec<_>>());
        for (id, running) in running {
            self.discard(project, id, running);
        }
        self.jobs.clear();
        claims.retain(|id, (owner, _)| *owner != self.client.id || self.flights.contains_key(id));
    }

    pub(super) fn discard(&self, project: &mut Project, id: ActionId, running: &Running) {
        let Some(action) = project.graph.get(id).filter(|_| !self.is_ahead) else { return };
        // Without its manifest, a build directory could not mend itself.
        for output in action.outputs.clone().into_iter().filter(|_| !project.is_generator(id)) {
            let path = project.db.absolute(output);
            if crate::files::Stamp::of(&path).is_some_and(|stamp| stamp.is_racy(running.origin.time)) {
                let _ = fs::remove_file(path);
            }
        }
        project.record_failure(id, "was interrupted".into(), self.number);
    }
}

/// Gives compilers a moment to remove their temporary files.
pub(super) fn terminate(targets: &[i32]) {
    let is_alive = |&target: &i32| {
        let id = Pid::from_raw(target.saturating_abs());
        id.is_some_and(|id| {
            if target < 0 {
                rustix::process::test_kill_process_group(id)
            } else {
                rustix::process::test_kill_process(id)
            }
            .is_ok()
        })
    };
    for (signal, patience) in [(Signal::TERM, 200), (Signal::KILL, 50)] {
        targets
            .iter()
            .filter(|target| is_alive(target))
            .for_each(|&target| Process::signal_target(target, signal));
        let deadline = Instant::now() + Duration::from_millis(patience);
        while targets.iter().any(is_alive) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
