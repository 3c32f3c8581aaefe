//! What follows a job: learn its inputs, store it, record it, and let its dependents go.

use std::fs;
use std::time::Instant;

use bstr::{BString, ByteSlice};
use rbuild_protocol::{Exit, JobId, Level, Outcome, Summary};

use super::build::{Build, Claims};
use super::channel::Done;
use super::flight::{Flight, Phase, Product, Provider, Running};
use super::plan::{Effect, PlanError};
use crate::files::Stamp;
use crate::graph::{ActionId, FileId};
use crate::project::{Cause, Origin, Produced, Project};
use crate::query::{self, Shape};
use crate::reuse::PREAMBLE_RULES;
use crate::store::journal::Record;
use crate::store::{ActionResult, Miss, Provenance};

impl Build {
    /// Frees the job's slot. After a compile that succeeded, the next job starts before it is looked at.
    pub fn vacate(
        &mut self,
        job: JobId,
        exit: &Exit,
        project: &mut Project,
        claims: &mut Claims,
    ) -> Option<ActionId> {
        let id = self.jobs.remove(&job)?;
        project.serve(&self.context);
        let Some(Flight { phase: Phase::Running(running), task, .. }) = self.flights.get_mut(&id) else {
            return None;
        };
        self.queue.leave(running.pool);
        (running.slot, running.kill_target) = (None, None);
        if exit.code == 0
            && !project.may_write_anything(*task)
            && let Err(error) = self.launch_jobs(project, claims)
        {
            self.abandon(project, claims, Level::Stopped, error);
        }
        Some(id)
    }

    /// The project has been disturbed since the job ended.
    pub fn job_exited(&mut self, project: &mut Project, claims: &mut Claims, id: ActionId, exit: Exit) {
        if exit.code == Summary::INTERRUPTED && !self.is_ahead {
            return self.interrupt(project, claims);
        }
        let winner = self.away.remove(&id).filter(|away| away.result.is_some() && exit.code != 0);
        let Some((flight, Phase::Running(running))) = self.land(project, claims, id) else { return };
        if let Some(away) = winner {
            return self.bring_home(project, claims, id, flight, away);
        }
        if let Err(error) = self.assess(project, claims, id, flight, *running, exit) {
            self.abandon(project, claims, Level::Stopped, error);
        }
    }

    pub fn worker_done(&mut self, project: &mut Project, claims: &mut Claims, id: ActionId, done: Done) {
        if let Done::Executed(result) = done {
            return self.executed(project, claims, id, result);
        }
        self.canaries.analysing -= usize::from(matches!(done, Done::Analysed(_)));
        let result = match (self.land(project, claims, id), done) {
            (
                Some((flight, Phase::Collecting(origin, record, output))),
                Done::Collected(produced) | Done::Written(Some(produced)),
            ) => self.collected(project, id, flight, (origin, *record, output), produced),
            (Some((flight, Phase::Restoring(found))), Done::Restored(stamps)) => {
                self.restored(project, claims, id, flight, *found, stamps.ok())
            }
            (Some((flight, Phase::Analysing(origin))), Done::Analysed(verdict)) => {
                self.analysed(project, id, flight, origin, verdict);
                Ok(())
            }
            (Some(_), Done::Offered(_) | Done::Chosen(_)) if self.client.is_finished() => Ok(()),
            (Some((flight, _)), Done::Offered(offers)) => {
                match offers {
                    Some(offers) => self.weigh_offers(project, claims, id, flight, Provider::Remote, offers),
                    None => self.missed(project, claims, id, flight, Provider::Remote, Miss::RemoteFault),
                }
                Ok(())
            }
            (Some((flight, Phase::Choosing(provider, found))), Done::Chosen(Ok(offer))) => self.take_offer(
                project,
                claims,
                id,
                Flight { provider: Some(provider), ..flight },
                (*offer, *found),
            ),
            (Some((flight, Phase::Choosing(provider, _))), Done::Chosen(Err(miss))) => {
                self.missed(project, claims, id, flight, provider, miss);
                Ok(())
            }
            (Some((flight, _)), Done::Written(None)) => {
                self.enqueue_unless_over(project, id, Flight { must_be_plain: true, ..flight });
                Ok(())
            }
            _ => Ok(()),
        };
        if let Err(error) = result {
            self.abandon(project, claims, Level::Stopped, error);
        }
    }

    fn land(&mut self, project: &mut Project, claims: &mut Claims, id: ActionId) -> Option<(Flight, Phase)> {
        let mut flight = self.flights.remove(&id)?;
        project.serve(&self.context);
        claims.remove(&id);
        self.inquiries.remove(&id);
        // A nested build may have loaded another manifest meanwhile.
        if project.prepare(id).is_none() {
            self.plan.requeue(id);
            return None;
        }
        let phase = std::mem::replace(&mut flight.phase, Phase::Queued);
        Some((flight, phase))
    }

    pub(super) fn story(&self, project: &Project, flight: &Flight, deed: &str) -> String {
        let remarks = flight.remarks.iter().map(|remark| format!("\n  {remark}"));
        format!("{deed} because {}{}", project.explain(&flight.cause), remarks.collect::<String>())
    }

    fn fail(&mut self, project: &mut Project, id: ActionId, flight: &Flight, code: i32, output: BString) {
        project.refresh_outputs(id);
        project.record_failure(id, self.story(project, flight, "failed; it was run"), self.number);
        // So that mending one of its headers counts as an edit, though it may never have compiled.
        project.possible_headers(id);
        self.summary.code = code;
        project.unconfirmed.extend(&flight.holds.0);
        self.end(project, id, flight.task, Outcome::Failed(code), output);
    }

    fn assess(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
        mut flight: Flight,
        running: Running,
        exit: Exit,
    ) -> Result<(), PlanError> {
        let Running { origin, snapshot, mut harvest, since, .. } = running;
        let (task, mut output) = (flight.task, exit.output);
        if let Some(linked) = &flight.linked {
            output.splice(0..0, linked.output.iter().copied());
        }
        // What the user reads is always the plain command's.
        let doubt = harvest
            .check
            .take()
            .and_then(|check| check.join().unwrap_or_else(|_| Err("its check failed".into())).err());
        let keeps_depfile = query::shape(&project.db, task).unit().is_some_and(|unit| unit.keeps_depfile);
        if harvest.preamble.is_some()
            && (exit.code != 0
                || !output.is_empty()
                || doubt.is_some()
                || keeps_depfile && harvest.mend_depfile(&project.db.root).is_none())
            && !(self.is_ahead && exit.code != 0)
        {
            flight.remarks.extend(doubt.map(|doubt| format!("it could not use its preamble, since {doubt}")));
            self.enqueue(
                project,
                id,
                Flight { must_be_plain: true, suspect: harvest.preamble.clone(), ..flight },
            );
            return Ok(());
        }
        if let Some(preamble) = flight.suspect.take().filter(|_| exit.code == 0 && output.is_empty()) {
            project.discard_preamble(&preamble);
        }
        if exit.code != 0 && self.is_ahead {
            project.unconfirmed.extend(&flight.holds.0);
            self.plan.finish(id, Effect::None, false);
            return Ok(());
        }
        if exit.code != 0 {
            if flight.linked.is_none() {
                let advice = crate::advice::on_link(project, task, &output);
                output.extend(advice.bytes());
            }
            self.fail(project, id, &flight, exit.code, output);
            return Ok(());
        }
        if let Some((path, _)) = task
            .fields(&project.db)
            .response
            .as_ref()
            .filter(|_| !self.options.keep_response_files && !self.is_ahead)
        {
            let _ = fs::remove_file(project.db.locate(path));
        }
        if let Some(linked) = flight.linked.take() {
            project.refresh_outputs(id);
            self.summary.ran += 1;
            return self.deliver(project, id, &flight, Product { output, ..*linked });
        }
        let milliseconds = (since.elapsed().as_millis() as u32).max(1);
        let record = Record {
            milliseconds,
            peak_memory: exit.peak_memory,
            warnings: if project.is_opaque(task) { BString::default() } else { kept_warnings(&output) },
            provenance: Provenance {
                preamble: if harvest.preamble.is_some() { PREAMBLE_RULES } else { 0 },
                is_equivalent: harvest.preamble.as_ref().is_some_and(|preamble| preamble.is_equivalent),
                ..Provenance::default()
            },
            build: self.number,
            ..Record::default()
        };
        if !project.is_opaque(task) {
            self.mailbox.delegate(project.services(), self.client.id, id, move |services| {
                Done::Collected(harvest.collect(services))
            });
            self.hand_over(claims, id, flight, Phase::Collecting(origin, record.into(), output));
            return Ok(());
        }

        let mut listed = match harvest.listed() {
            Ok(listed) => listed.unwrap_or_default(),
            Err(message) => {
                self.fail(project, id, &flight, 1, [&output[..], message.as_bytes()].concat().into());
                return Ok(());
            }
        };
        take_shown_includes(project, id, &mut output, &mut listed);
        let discovered: Vec<FileId> = listed.iter().map(|path| project.db.id(path)).collect();
        let story = self.story(project, &flight, "was run").into();
        project.record_opaque(id, task, &snapshot, &discovered, origin.time, Record { story, ..record });
        let effect = if project.graph.is_restat(&project.db.paths, &project.graph[id]) {
            Effect::Worked
        } else {
            Effect::Forces
        };
        self.close(project, id, &flight, (Outcome::Ran, output), effect, origin.time)
    }

    fn collected(
        &mut self,
        project: &mut Project,
        id: ActionId,
        mut flight: Flight,
        run: (Origin, Record, BString),
        produced: Produced,
    ) -> Result<(), PlanError> {
        let ((origin, record, output), task) = (run, flight.task);
        if !self.is_ahead {
            own_outputs(
                project,
                &flight,
                produced.outputs.iter().map(|output| output.as_ref().map(|output| output.stamp)),
            );
        }
        let discovered = project.discover(task, &produced);
        let key = project.steady_key(task, origin, &discovered);
        self.confirm_contexts(project, &flight, key.is_some() && output.is_empty());
        let result = ActionResult {
            diagnostics: output.clone(),
            milliseconds: record.milliseconds,
            peak_memory: record.peak_memory,
            provenance: record.provenance,
            ..ActionResult::default()
        };
        let count = |kind, name| project.count_compile(task, kind, name);
        flight.remarks.push(
            match key
                .as_ref()
                .map(|key| project.store(task, key, &discovered, produced.outputs, result, &self.context))
            {
                None => "an input changed while it ran, so it will run again".into(),
                Some(Some(refusal)) => {
                    count(|tally| &mut tally.not_cacheable, (&refusal).into());
                    format!("it is not cached because {refusal}")
                }
                Some(None) => {
                    count(|tally| &mut tally.misses, flight.miss.unwrap_or_default().into());
                    project.explain_miss(task, flight.miss.unwrap_or_default())
                }
            },
        );
        if self.is_ahead {
            project.compiled_ahead.insert(id);
        } else if let Cause::Inputs(edited) = &flight.cause {
            project.note_work(id, task, edited);
        }
        let deed = match query::shape(&project.db, task) {
            Shape::Unit(_) if record.provenance.preamble != 0 => "was compiled with a preamble",
            Shape::Unit(_) => "was compiled",
            Shape::Archive(_) => "was archived",
            _ => "was linked",
        };
        let record = Record { story: self.story(project, &flight, deed).into(), ..record };
        let product = Product {
            key: key.map(|key| key.digest),
            discovered,
            record,
            outcome: Outcome::Ran,
            output,
            read_at: origin.time,
        };
        self.post_build_or_deliver(project, id, flight, product)
    }

    pub(super) fn enqueue_unless_over(&mut self, project: &Project, id: ActionId, flight: Flight) {
        if !self.client.is_finished() {
            self.enqueue(project, id, flight);
        }
    }

    pub(super) fn post_build_or_deliver(
        &mut self,
        project: &mut Project,
        id: ActionId,
        flight: Flight,
        product: Product,
    ) -> Result<(), PlanError> {
        if matches!(query::shape(&project.db, flight.task), Shape::Link(link) if link.has_post_build) {
            // The steps may change the program, which must be in the cache by then.
            project.services().workers.wait_for_writes();
            self.enqueue_unless_over(project, id, Flight { linked: Some(product.into()), ..flight });
            return Ok(());
        }
        self.deliver(project, id, &flight, product)
    }

    pub(super) fn deliver(
        &mut self,
        project: &mut Project,
        id: ActionId,
        flight: &Flight,
        product: Product,
    ) -> Result<(), PlanError> {
        if self.is_ahead {
            // Whoever waits for this unit looks in the cache next.
            project.services().workers.wait_for_writes();
            self.plan.finish(id, Effect::None, false);
            return Ok(());
        }
        project.record_understood(id, flight.task, product.key, &product.discovered, product.record);
        self.close(project, id, flight, (product.outcome, product.output), Effect::Worked, product.read_at)
    }

    fn close(
        &mut self,
        project: &mut Project,
        id: ActionId,
        flight: &Flight,
        (outcome, output): (Outcome, BString),
        effect: Effect,
        read_at: i64,
    ) -> Result<(), PlanError> {
        let since_start = |time: Instant| (time - self.since).as_millis() as u64;
        project.log_for_ninja(
            id,
            read_at,
            (since_start(flight.began.unwrap_or_else(Instant::now)), since_start(Instant::now())),
        );
        self.end(project, id, flight.task, outcome, output);
        let is_current = project.cause(id, flight.task).is_none();
        self.complete(project, id, effect, is_current, true)
    }
}

/// The journal is read at every start, and no editor needs more than this.
pub(super) fn kept_warnings(output: &[u8]) -> BString {
    output[..output.len().min(64 << 10)].into()
}

pub(super) fn own_outputs(
    project: &mut Project,
    flight: &Flight,
    stamps: impl Iterator<Item = Option<Stamp>>,
) {
    let outputs = query::shape(&project.db, flight.task).outputs().to_vec();
    outputs.into_iter().zip(stamps).for_each(|(output, stamp)| project.refresh(output, stamp));
}

/// `deps = msvc`: the command prints the headers that it reads.
fn take_shown_includes(project: &Project, id: ActionId, output: &mut BString, listed: &mut Vec<BString>) {
    let variable = |name| project.graph.path(&project.db.paths, &project.graph[id], name);
    if variable("deps").is_some_and(|kind| kind == "msvc") {
        let prefix = variable("msvc_deps_prefix").unwrap_or_else(|| "Note: including file: ".into());
        let (shown, rest): (Vec<&[u8]>, Vec<&[u8]>) =
            output.lines_with_terminator().partition(|line| line.starts_with(&prefix));
        listed.extend(shown.iter().map(|line| line[prefix.len()..].trim_ascii().into()));
        *output = rest.concat().into();
    }
}
