//! The cheapest way to bring an action up to date.

use rbuild_protocol::{Context, DebugInfo};

use super::understood::{equivalent_key, locale};
use super::{Cause, Project};
use crate::digest::Digest;
use crate::graph::{ActionId, FileId};
use crate::query::{self, Shape, Task};
use crate::store::ActionResult;

pub enum Decision {
    Current,
    Restore(Cause, Found),
    Run(Cause),
}

/// A result in the cache for the inputs as they are now.
pub struct Found {
    pub key: Digest,
    pub discovered: Vec<FileId>,
    pub result: ActionResult,
}

impl Project {
    pub fn is_opaque(&self, task: Task) -> bool {
        *query::shape(&self.db, task) == Shape::Opaque
    }

    pub fn may_write_anything(&self, task: Task) -> bool {
        matches!(
            query::shape(&self.db, task),
            Shape::Opaque | Shape::Link(query::LinkShape { has_post_build: true, .. })
        )
    }

    /// None if the action is up to date. Its prerequisites are.
    pub fn cause(&mut self, id: ActionId, task: Task) -> Option<Cause> {
        let (fields, discovered) = (task.fields(&self.db), task.discovered(&self.db));
        let files: Vec<FileId> =
            fields.inputs.iter().chain(&fields.outputs).chain(&**discovered).copied().collect();
        self.poll(files);
        self.poll(query::shape(&self.db, task).named_inputs());
        if self.is_opaque(task) { self.opaque_cause(id, task) } else { self.understood_cause(id, task) }
    }

    /// `forced` is an input whose opaque command has run without `restat`, or that is always dirty.
    pub fn decide(
        &mut self,
        id: ActionId,
        task: Task,
        forced: Option<FileId>,
        context: &Context,
    ) -> Decision {
        let heeds_force =
            forced.is_some() && (self.is_opaque(task) || query::key(&self.db, task).not_cached.is_some());
        let Some(cause) =
            forced.filter(|_| heeds_force).map(Cause::Prerequisite).or_else(|| self.cause(id, task))
        else {
            return Decision::Current;
        };
        if self.is_opaque(task) {
            return Decision::Run(cause);
        }
        match self.look_up(task, context) {
            Some(found) => Decision::Restore(cause, found),
            None => Decision::Run(cause),
        }
    }

    fn look_up(&mut self, task: Task, context: &Context) -> Option<Found> {
        if context.settings.disabled.cache || query::key(&self.db, task).not_cached.is_some() {
            return None;
        }
        let services = self.services().clone();
        let last = task.discovered(&self.db).to_vec();
        let lists_nothing = matches!(query::shape(&self.db, task), Shape::Archive(_));
        if (lists_nothing || !last.is_empty())
            && let Some(found) = self.find(task, last.clone(), context)
        {
            return Some(found);
        }
        let lists =
            if lists_nothing { Vec::new() } else { services.store.lists(query::recipe(&self.db, task)) };
        lists.into_iter().find_map(|list| {
            let discovered = self.local_files(&list);
            (discovered != last).then(|| self.find(task, discovered, context))?
        })
    }

    fn find(&self, task: Task, discovered: Vec<FileId>, context: &Context) -> Option<Found> {
        let key = query::key_with(&self.db, task, &discovered);
        let equivalent =
            (context.settings.debug_info == DebugInfo::Equivalent).then(|| equivalent_key(key.digest));
        let mut results =
            [key.digest].into_iter().chain(equivalent).filter_map(|key| self.services().store.result(key));
        let result =
            results.find(|result| self.trusts(result.provenance)).filter(|_| key.not_cached.is_none())?;
        let reads_the_same = result.diagnostics.is_empty() || result.locale == locale(context);
        reads_the_same.then_some(Found { key: key.digest, discovered, result })
    }
}
