//! Which actions a change may touch. An action is settled while it and all before it are known to be up
//! to date, and a build never looks past a settled action. So a no-op costs nothing per file.

use rustc_hash::FxHashSet;

use super::Project;
use crate::digest::Digest;
use crate::files::Change;
use crate::graph::{ActionId, FileId, FileMap, Graph};
use crate::query::{Interest, Task};

#[derive(Default)]
pub struct State {
    task: Option<Task>,
    /// It is in the lists of users, as the current graph has it.
    entered: bool,
    /// So is its task.
    prepared: bool,
    settled: bool,
    /// What an opaque command sees of this action's output, if not its stamp.
    pub signal: Option<Digest>,
}

#[derive(Default)]
pub struct Index {
    /// By the action's first output.
    pub states: FileMap<State>,
    /// The actions that read or write each file.
    users: FileMap<Vec<ActionId>>,
    /// Those for which it is an order-only input.
    waiters: FileMap<Vec<ActionId>>,
    /// A file has changed that any action may depend on.
    doubts_all: bool,
}

impl Index {
    pub fn unsettle_all(&mut self) {
        self.states.values_mut().for_each(|state| state.settled = false);
    }

    /// For a new graph or journal. Tasks stay, and with them the memos of the actions that are unchanged.
    pub fn reset(&mut self) {
        self.states.values_mut().for_each(|state| *state = State { task: state.task, ..State::default() });
        (self.users, self.waiters) = Default::default();
    }

    pub fn unprepare(&mut self, graph: &Graph, action: ActionId) {
        let state = &mut self.states[action.0];
        (state.entered, state.prepared) = (false, false);
        self.unsettle(graph, vec![action]);
    }

    /// Each with its signal.
    pub fn settled(&self) -> impl Iterator<Item = (ActionId, Option<Digest>)> {
        let settled = self.states.iter().filter(|(_, state)| state.settled);
        settled.map(|(output, state)| (ActionId(output), state.signal))
    }

    fn unsettle_users(&mut self, graph: &Graph, file: FileId, came_or_went: bool) {
        let Self { users, waiters, states, .. } = &*self;
        let waiters = if came_or_went { &waiters[file][..] } else { &[] };
        let settled =
            users[file].iter().chain(waiters).copied().filter(|action| states[action.0].settled).collect();
        self.unsettle(graph, settled);
    }

    fn unsettle(&mut self, graph: &Graph, mut actions: Vec<ActionId>) {
        while let Some(action) = actions.pop() {
            if std::mem::take(&mut self.states[action.0].settled) {
                for &output in &graph[action].outputs {
                    actions.extend(self.users[output].iter().chain(&self.waiters[output]));
                }
            }
        }
    }
}

impl Project {
    pub fn is_settled(&self, action: ActionId) -> bool {
        self.index.states[action.0].settled
    }

    /// For an action that another daemon found to be up to date.
    pub(super) fn settle(&mut self, id: ActionId, signal: Option<Digest>) {
        if self.graph.get(id).is_some() {
            self.enter(id);
            let state = &mut self.index.states[id.0];
            (state.signal, state.settled) = (signal, true);
        }
    }

    pub(super) fn unsettle_for(&mut self, change: &Change) {
        self.index.doubts_all |= match self.db.interest(change.file) {
            Interest::None => false,
            Interest::Presence => change.came_or_went(),
            Interest::Stamp => true,
        };
        self.index.unsettle_users(&self.graph, change.file, change.came_or_went());
    }

    pub(super) fn heed_doubts(&mut self) {
        if std::mem::take(&mut self.index.doubts_all) {
            self.index.unsettle_all();
        }
    }

    /// As [`Self::heed_doubts`], but asks salsa at once of each action that it knows.
    pub(super) fn dispel_doubts(&mut self) {
        if std::mem::take(&mut self.index.doubts_all) {
            for (id, signal) in Vec::from_iter(self.index.settled()) {
                let holds = self.graph[id].is_phony()
                    || self.index.states[id.0].prepared
                        && self.task(id).is_some_and(|task| self.cause(id, task).is_none())
                        && self.signal(id) == signal;
                if !holds {
                    self.index.unsettle(&self.graph, vec![id]);
                }
            }
            self.heed_doubts();
        }
    }

    fn enter(&mut self, id: ActionId) {
        let Index { states, users, waiters, .. } = &mut self.index;
        if std::mem::replace(&mut states[id.0].entered, true) {
            return;
        }
        let (action, journal) = (&self.graph[id], &self.journal);
        let (dirtying, order_only) = action.inputs.split_at(action.dirtying_inputs().len());
        dirtying.iter().chain(&action.outputs).for_each(|&file| users[file].push(id));
        order_only.iter().for_each(|&file| waiters[file].push(id));
        if !action.is_phony() {
            action.outputs.iter().for_each(|&output| self.db.mark_output(output));
            let recorded_outputs =
                journal.get(id).into_iter().flat_map(|record| journal.files(&record.outputs));
            let side_outputs = recorded_outputs.filter(|file| !action.outputs.contains(file));
            journal.discovered(id).chain(side_outputs).for_each(|file| users[file].push(id));
        }
    }

    /// Enters the action in the index and the database. None for a phony one, or one that a reload has removed.
    pub fn prepare(&mut self, id: ActionId) -> Option<Task> {
        self.graph.get(id)?;
        self.enter(id);
        if !std::mem::replace(&mut self.index.states[id.0].prepared, true) && !self.graph[id].is_phony() {
            self.index.states[id.0].task = Some(self.prepare_task(id, self.index.states[id.0].task));
        }
        self.task(id)
    }

    /// Of an action that has been prepared.
    pub fn task(&self, id: ActionId) -> Option<Task> {
        self.index.states[id.0].task.filter(|_| !self.graph[id].is_phony())
    }

    /// Notes what the action has read and written. A file that it no longer reads stays in the index,
    /// which costs a needless look at most.
    pub(super) fn rediscover(&mut self, id: ActionId, task: Task, discovered: &[FileId], outputs: &[FileId]) {
        for &output in outputs {
            if !self.index.users[output].contains(&id) {
                self.index.users[output].push(id);
            }
        }
        let before = task.discovered(&self.db);
        if **before != *discovered {
            let before: FxHashSet<FileId> = before.iter().copied().collect();
            discovered
                .iter()
                .filter(|file| !before.contains(file))
                .for_each(|&file| self.index.users[file].push(id));
            task.discover(&mut self.db, discovered.into());
        }
    }

    /// The producers of an action's inputs, and whether each is known only from an earlier run.
    pub fn prerequisites(&self, id: ActionId) -> impl Iterator<Item = (ActionId, bool)> {
        let declared = self.graph[id].inputs.iter().map(|&file| (file, false));
        let discovered = self.journal.discovered(id);
        let producer = |(file, is_discovered)| Some((self.graph.producer(file)?.id(), is_discovered));
        declared
            .chain(discovered.map(|file| (file, true)))
            .filter_map(producer)
            .filter(move |&found| found != (id, true))
    }

    /// The action has been dealt with; it settles if it is up to date and all before it have settled.
    pub fn conclude(&mut self, id: ActionId, is_current: bool) {
        let signal = self.signal(id);
        // A validation must be found by each build.
        let settled = is_current
            && self.graph[id].validations.is_empty()
            && self.prerequisites(id).all(|(other, _)| self.is_settled(other));
        if !settled {
            self.index.unsettle(&self.graph, vec![id]);
        }
        let state = &mut self.index.states[id.0];
        (state.signal, state.settled) = (signal, settled);
    }
}
