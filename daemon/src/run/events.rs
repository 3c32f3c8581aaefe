//! What the client is told of each step.

use bstr::BString;
use rbuild_protocol::{Level, Outcome, Reply, Step, StepKind};

use super::build::Build;
use super::plan::Effect;
use crate::graph::ActionId;
use crate::project::{Cause, Project};
use crate::query::{self, Shape, Task};

impl Build {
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
