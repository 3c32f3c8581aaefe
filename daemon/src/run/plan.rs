//! The unsettled actions that a build's targets need, and which of them can be looked at now.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rbuild_protocol::Progress;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{ActionId, FileId};
use crate::project::Project;

/// A short source can be the slowest of all. Until it has been timed, each action that waits for it counts
/// as so many milliseconds.
const UNTIMED_BONUS: u64 = 1000;

/// The longest path to a target first, then the manifest's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranked {
    pub priority: u64,
    position: Reverse<u32>,
    pub action: ActionId,
}

impl Ranked {
    pub fn last(self) -> Self {
        Self { priority: 0, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Effect {
    #[default]
    None,
    /// Its command has run, or its outputs were restored.
    Worked,
    /// Opaque commands after it run whatever its outputs are.
    Forces,
}

struct Node {
    rank: Ranked,
    /// In milliseconds; None for a phony action, which is not a step.
    work: Option<u64>,
    waiting_for: usize,
    dependents: Vec<ActionId>,
    outcome: Option<Effect>,
}

#[derive(Default)]
pub struct Plan {
    nodes: FxHashMap<ActionId, Node>,
    pub ready: BinaryHeap<Ranked>,
    unfinished: usize,
    pub progress: Progress,
}

pub struct PlanError {
    pub message: String,
    pub action: Option<ActionId>,
}

impl From<String> for PlanError {
    fn from(message: String) -> Self {
        Self { message, action: None }
    }
}

struct Visit {
    action: ActionId,
    /// Each with whether it is known only from an earlier run.
    prerequisites: Vec<(ActionId, bool)>,
    next: usize,
}

enum Obstacle {
    Error(PlanError),
    /// What this action read when it last ran would close a cycle.
    StaleInputs(ActionId),
}

impl<T: Into<PlanError>> From<T> for Obstacle {
    fn from(error: T) -> Self {
        Self::Error(error.into())
    }
}

fn missing(project: &Project, file: FileId, needed_by: Option<ActionId>) -> Result<(), PlanError> {
    if project.graph.producer(file).is_some() || project.db.stamp(file).is_some() {
        return Ok(());
    }
    let user =
        needed_by.map(|action| format!(", needed by '{}',", project.show(action.0))).unwrap_or_default();
    Err(PlanError {
        message: format!("'{}'{user} missing and no known rule to make it", project.show(file)),
        action: needed_by,
    })
}

/// A unit that has never been compiled is judged by the length of its source.
fn expected_work(project: &Project, id: ActionId) -> Option<u64> {
    let action = Some(&project.graph[id]).filter(|action| !action.is_phony())?;
    let recorded =
        project.journal.get(id).map(|record| u64::from(record.milliseconds)).filter(|&time| time > 0);
    let source = action
        .inputs
        .first()
        .filter(|&&source| crate::cc::language::Language::of_file(&project.db.paths.get(source)).is_some());
    Some(recorded.or_else(|| Some(100 + project.db.stamp(*source?)?.size / 50)).unwrap_or(1))
}

impl Plan {
    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }

    pub fn effect(&self, action: ActionId) -> Effect {
        self.nodes.get(&action).and_then(|node| node.outcome).unwrap_or_default()
    }

    /// Errs towards yes while the targets are not yet planned.
    pub fn may_want(&self, action: ActionId) -> bool {
        self.progress.started == 0 || self.nodes.contains_key(&action)
    }

    pub fn steps(&self) -> impl Iterator<Item = ActionId> {
        self.nodes.iter().filter(|(_, node)| node.work.is_some()).map(|(&id, _)| id)
    }

    pub fn rank(&self, action: ActionId) -> Ranked {
        self.nodes[&action].rank
    }

    pub fn requeue(&mut self, action: ActionId) {
        self.ready.push(self.rank(action));
    }

    pub fn want(&mut self, project: &mut Project, targets: &[FileId]) -> Result<(), PlanError> {
        targets.iter().try_for_each(|&target| missing(project, target, None))?;
        let order = loop {
            let roots =
                targets.iter().filter_map(|&target| Some(project.graph.producer(target)?.id())).collect();
            match self.explore(project, roots) {
                Ok(order) => break order,
                Err(Obstacle::Error(error)) => return Err(error),
                Err(Obstacle::StaleInputs(action)) => project.forget(action),
            }
        };
        for Visit { action, prerequisites, .. } in &order {
            let (action, work) = (*action, expected_work(project, *action));
            let rank = Ranked { priority: 0, position: Reverse(project.graph.position(action)), action };
            self.nodes
                .insert(action, Node { rank, work, waiting_for: 0, dependents: Vec::new(), outcome: None });
            self.wait_for(action, prerequisites.iter().map(|&(other, _)| other));
            self.unfinished += 1;
            self.progress.total += u32::from(work.is_some());
            self.progress.work_total += work.unwrap_or(0);
        }
        for Visit { action, .. } in order.iter().rev() {
            let node = &self.nodes[action];
            let is_guess = node.work.is_some() && project.journal.get(*action).is_none();
            let priority = node.work.unwrap_or(0)
                + if is_guess { UNTIMED_BONUS * node.dependents.len() as u64 } else { 0 }
                + node.dependents.iter().map(|other| self.rank(*other).priority).max().unwrap_or(0);
            let node = self.node(*action);
            node.rank.priority = priority;
            if node.waiting_for == 0 {
                self.requeue(*action);
            }
        }
        Ok(())
    }

    fn node(&mut self, action: ActionId) -> &mut Node {
        self.nodes.get_mut(&action).expect("the action is in the plan")
    }

    fn wait_for(&mut self, action: ActionId, prerequisites: impl Iterator<Item = ActionId>) -> usize {
        let mut unfinished = 0;
        for other in prerequisites {
            if let Some(node) = self.nodes.get_mut(&other).filter(|node| node.outcome.is_none()) {
                node.dependents.push(action);
                unfinished += 1;
            }
        }
        self.node(action).waiting_for = unfinished;
        unfinished
    }

    /// Adds what a dyndep file has said of a ready action, and says whether it must now wait.
    pub fn want_dynamic_inputs(
        &mut self,
        project: &mut Project,
        action: ActionId,
    ) -> Result<bool, PlanError> {
        let inputs = project.graph[action].inputs.clone();
        inputs.iter().try_for_each(|&input| missing(project, input, Some(action)))?;
        self.want(project, &inputs)?;
        Ok(self
            .wait_for(action, inputs.iter().filter_map(|&input| Some(project.graph.producer(input)?.id())))
            > 0)
    }

    /// The new actions, each after its prerequisites. The graph can be too deep for recursion.
    fn explore(&self, project: &mut Project, mut roots: Vec<ActionId>) -> Result<Vec<Visit>, Obstacle> {
        let (mut order, mut stack, mut seen, mut open) =
            (Vec::new(), Vec::<Visit>::new(), FxHashSet::default(), FxHashSet::default());
        roots.reverse();
        loop {
            let action = match stack.last_mut() {
                None => match roots.pop() {
                    Some(root) => root,
                    None => return Ok(order),
                },
                Some(visit) if visit.next == visit.prerequisites.len() => {
                    open.remove(&visit.action);
                    order.extend(stack.pop());
                    continue;
                }
                Some(visit) => {
                    visit.next += 1;
                    visit.prerequisites[visit.next - 1].0
                }
            };
            if open.contains(&action) {
                return Err(cycle(project, &stack, action));
            }
            if !project.is_settled(action) && !self.nodes.contains_key(&action) && seen.insert(action) {
                open.insert(action);
                stack.push(self.visit(project, action, &mut roots)?);
            }
        }
    }

    fn visit(
        &self,
        project: &mut Project,
        id: ActionId,
        roots: &mut Vec<ActionId>,
    ) -> Result<Visit, PlanError> {
        if let Some(file) = project.graph[id].dyndep {
            let is_done = |maker: ActionId| {
                project.is_settled(maker) || self.nodes.get(&maker).is_some_and(|node| node.outcome.is_some())
            };
            match project.graph.producer(file).is_none_or(|maker| is_done(maker.id())) {
                true => project.load_dyndep(file)?,
                false => project.unload_dyndep(file),
            }
        }
        let action = &project.graph[id];
        // A dynamic input may be the dynamic output of an action that has not been seen yet.
        let dynamic =
            action.dirtying_inputs().len() - action.dynamic.inputs as usize..action.dirtying_inputs().len();
        let declared = action.inputs[..dynamic.start].iter().chain(&action.inputs[dynamic.end..]);
        declared.chain(&action.validations).try_for_each(|&input| missing(project, input, Some(id)))?;
        roots.extend(action.validations.iter().filter_map(|&file| Some(project.graph.producer(file)?.id())));
        let prerequisites =
            project.prerequisites(id).filter(|&(other, _)| !project.is_settled(other)).collect();
        Ok(Visit { action: id, prerequisites, next: 0 })
    }

    /// An action that needed no work is no longer counted as a step.
    pub fn finish(&mut self, action: ActionId, effect: Effect, was_a_step: bool) {
        let node = self.node(action);
        node.outcome = Some(effect);
        let (work, dependents) = (node.work, std::mem::take(&mut node.dependents));
        if let Some(work) = work.filter(|_| !was_a_step) {
            self.progress.total -= 1;
            self.progress.work_total -= work;
        }
        self.unfinished -= 1;
        for dependent in dependents {
            let node = self.node(dependent);
            node.waiting_for -= 1;
            if node.waiting_for == 0 {
                self.requeue(dependent);
            }
        }
    }

    pub fn count_step(&mut self, action: ActionId) -> Progress {
        self.progress.finished += 1;
        self.progress.work_done += self.nodes[&action].work.unwrap_or(0);
        self.progress
    }

    /// Why nothing can start though nothing has failed: dyndep files have closed a cycle.
    pub fn stall(&self, project: &mut Project) -> PlanError {
        let stuck =
            self.nodes.iter().filter(|(_, node)| node.outcome.is_none()).map(|(&action, _)| action).collect();
        match Self::default().explore(project, stuck) {
            Err(Obstacle::Error(error)) => error,
            _ => "dependency cycle through a dyndep file".to_owned().into(),
        }
    }
}

fn cycle(project: &Project, stack: &[Visit], closing: ActionId) -> Obstacle {
    let chain = &stack[stack.iter().position(|visit| visit.action == closing).unwrap_or(0)..];
    if let Some(stale) = chain.iter().find(|visit| visit.prerequisites[visit.next - 1].1) {
        return Obstacle::StaleInputs(stale.action);
    }
    let names: Vec<String> = chain
        .iter()
        .map(|visit| visit.action)
        .chain([closing])
        .map(|action| project.show(action.0))
        .collect();
    PlanError { message: format!("dependency cycle: {}", names.join(" -> ")), action: Some(closing) }.into()
}
