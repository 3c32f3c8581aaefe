//! Puts a result from the cache in the place of an action's outputs.

use super::build::{Build, Claims};
use super::channel::Done;
use super::finish::{kept_warnings, own_outputs};
use super::flight::{Flight, Phase, Product, Provider};
use super::plan::PlanError;
use crate::digest::Digest;
use crate::files::{Stamp, now};
use crate::graph::ActionId;
use crate::project::{Cause, Found, Project};
use crate::query::{self};
use crate::store::Miss;
use crate::store::journal::Record;
use rbuild_protocol::Outcome;

impl Build {
    pub(super) fn restore(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
        flight: Flight,
        found: Found,
    ) -> Result<(), PlanError> {
        let shape = query::shape(&project.db, flight.task);
        let stored = found.result.outputs.iter().map(|blob| blob.map_or(Digest::ABSENT, |blob| blob.digest));
        if stored.eq(shape.outputs().iter().map(|&output| project.db.digest(output))) {
            return self.adopt(project, id, flight, found, true);
        }
        let paths: Vec<_> = shape.outputs().iter().map(|&output| project.db.absolute(output)).collect();
        let (shelf, result, owner) = (shape.shelf(), found.result.clone(), project.owner);
        self.mailbox.delegate(project.services(), self.client.id, id, move |services| {
            Done::Restored(
                services.workers.without_spawning(|| services.store.restore(shelf, &result, &paths, owner)),
            )
        });
        self.hand_over(claims, id, flight, Phase::Restoring(found.into()));
        Ok(())
    }

    pub(super) fn restored(
        &mut self,
        project: &mut Project,
        claims: &mut Claims,
        id: ActionId,
        mut flight: Flight,
        found: Found,
        stamps: Option<Vec<Option<Stamp>>>,
    ) -> Result<(), PlanError> {
        let Some(stamps) = stamps else {
            flight.remarks = vec!["its result in the cache could not be restored".into()];
            if let Some(Provider::OtherCheckout) = flight.provider.take() {
                self.missed(project, claims, id, flight, Provider::OtherCheckout, Miss::NewSourceOrCommand);
                return Ok(());
            }
            self.enqueue_unless_over(project, id, flight);
            return Ok(());
        };
        for (stamp, blob) in
            stamps.iter().zip(&found.result.outputs).filter_map(|(stamp, blob)| stamp.zip(*blob))
        {
            project.services().contents.remember(stamp, blob.digest);
        }
        own_outputs(project, &flight, stamps.into_iter());
        if query::key_with(&project.db, flight.task, &found.discovered).digest != found.key {
            self.plan.requeue(id);
            return Ok(());
        }
        self.adopt(project, id, flight, found, false)
    }

    /// The outputs are those of a result in the cache. `were_there` if nothing had to be written.
    fn adopt(
        &mut self,
        project: &mut Project,
        id: ActionId,
        flight: Flight,
        found: Found,
        were_there: bool,
    ) -> Result<(), PlanError> {
        let Found { key, discovered, result } = found;
        self.has_kept_outputs |= were_there;
        let (outcome, deed) = match were_there && result.provenance.skipped.is_some() {
            true => (Outcome::Unaffected, "was judged again, and needed no compile,"),
            false => (Outcome::Restored, "was restored from the cache"),
        };
        project.count_compile(
            flight.task,
            |tally| &mut tally.hits,
            flight.provider.map_or("local", Into::into),
        );
        if let Cause::Inputs(edited) = &flight.cause
            && project.compiled_ahead.remove(&id)
        {
            project.note_work(id, flight.task, edited);
        }
        let record = Record {
            milliseconds: result.milliseconds,
            peak_memory: result.peak_memory,
            warnings: kept_warnings(&result.diagnostics),
            provenance: result.provenance,
            story: self.story(project, &flight, deed).into(),
            build: self.number,
            ..Record::default()
        };
        let product = Product {
            key: Some(key),
            discovered,
            record,
            outcome,
            output: result.diagnostics,
            read_at: now(),
        };
        self.post_build_or_deliver(project, id, flight, product)
    }
}
