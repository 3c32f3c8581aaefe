//! The graph's actions as the queries see them.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Project;
use crate::graph::{Action, ActionId, FileId};
use crate::query::{self, Task, TaskFields};

impl Project {
    /// The dirtying inputs, with each phony target replaced by the files that it stands for.
    pub fn real_inputs(&self, action: &Action) -> Vec<FileId> {
        let alias = |file| {
            self.graph.producer(file).filter(|producer| producer.is_phony() && !producer.inputs.is_empty())
        };
        if action.dirtying_inputs().iter().all(|&file| alias(file).is_none()) {
            return action.dirtying_inputs().to_vec();
        }
        let (mut files, mut seen) = (Vec::new(), FxHashSet::default());
        let mut ahead: Vec<FileId> = action.dirtying_inputs().iter().rev().copied().collect();
        while let Some(file) = ahead.pop() {
            match alias(file) {
                _ if !seen.insert(file) => {}
                Some(phony) => ahead.extend(phony.dirtying_inputs().iter().rev()),
                None => files.push(file),
            }
        }
        files
    }

    /// Starts to identify the archivers and linkers behind some of these, while the compiles are at work.
    pub fn identify_linkers(&mut self, actions: impl Iterator<Item = ActionId>) {
        const ENOUGH: usize = 8;
        let takes_objects = |&id: &ActionId| {
            self.graph[id].inputs.first().is_some_and(|&input| self.db.paths.get(input).ends_with(b".o"))
        };
        let (links, mut seen): (Vec<ActionId>, _) =
            (actions.filter(takes_objects).take(ENOUGH).collect(), FxHashSet::default());
        for id in links {
            let tools = self.prepare(id).map_or(&[][..], |task| query::shape(&self.db, task).linking_tools());
            tools
                .iter()
                .filter(|&&tool| seen.insert(tool))
                .for_each(|&tool| query::identify_early(&self.db, tool));
        }
    }

    /// Makes the action's task, or brings the one that it has up to date.
    pub(super) fn prepare_task(&mut self, id: ActionId, known: Option<Task>) -> Task {
        let (graph, paths, action) = (&self.graph, &self.db.paths, &self.graph[id]);
        let fields = TaskFields {
            command: graph.text(paths, action, "command"),
            response: graph
                .path(paths, action, "rspfile")
                .map(|path| (path, graph.text(paths, action, "rspfile_content"))),
            outputs: action.outputs[..].into(),
            inputs: self.real_inputs(action).into(),
            keeps_depfile: !graph.flag(paths, action, "deps"),
        };
        let discovered: Arc<[FileId]> = self.journal.discovered(id).collect();
        match known {
            Some(task) => {
                task.update(&mut self.db, fields);
                task.discover(&mut self.db, discovered);
                task
            }
            None => Task::new(&self.db, fields, discovered),
        }
    }

    /// Whether the unit's object is of its inputs as they are now.
    pub(super) fn is_current_unit(&self, id: ActionId) -> bool {
        let task = self.task(id).zip(self.journal.get(id));
        task.is_some_and(|(task, record)| {
            let object = self.journal.versions(&record.outputs).next();
            record.key == query::key(&self.db, task).digest
                && object.is_some_and(|(file, digest)| self.db.digest(file) == digest)
        })
    }
}
