//! The steps of the last build that did any work, in lanes, and the longest chain among them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use super::shorten;
use crate::graph::{ActionId, FileId};
use crate::inspect::why::last_build;
use crate::project::Project;

pub struct Step {
    id: ActionId,
    pub name: String,
    pub story: String,
    /// In milliseconds since the build began.
    pub start: u64,
    pub end: u64,
    pub lane: usize,
    pub is_critical: bool,
}

impl Step {
    pub fn time(&self) -> u64 {
        self.end - self.start
    }

    /// What was done, without the reason.
    pub fn deed(&self) -> &str {
        let end = [" because", " though", ";", ","].iter().filter_map(|word| self.story.find(word)).min();
        &self.story[..end.unwrap_or(self.story.len())]
    }
}

fn mark_critical_path(project: &Project, steps: &mut [Step]) {
    let times: FxHashMap<ActionId, (usize, u64)> =
        steps.iter().enumerate().map(|(index, step)| (step.id, (index, step.time()))).collect();
    let mut longest = FxHashMap::<ActionId, (u64, Option<ActionId>)>::default();
    for id in project.graph.needed_by(&steps.iter().map(|step| step.id.0).collect::<Vec<FileId>>()) {
        let before =
            project.prerequisites(id).filter_map(|(other, _)| Some((longest.get(&other)?.0, other))).max();
        longest.insert(
            id,
            (
                before.map_or(0, |(time, _)| time) + times.get(&id).map_or(0, |&(_, time)| time),
                before.map(|(_, other)| other),
            ),
        );
    }
    let last = longest.iter().max_by_key(|&(id, (time, _))| (time, id)).map(|(&id, _)| id);
    for id in std::iter::successors(last, |id| longest[id].1) {
        times.get(&id).into_iter().for_each(|&(index, _)| steps[index].is_critical = true);
    }
}

/// In the order of their starts.
pub fn steps(project: &mut Project) -> Vec<Step> {
    project.read_ninja_log();
    let step = |id: ActionId| {
        let record = project.journal.get(id)?;
        let (start, end) = project
            .logged(id.0)
            .filter(|_| !record.failed)
            .map_or((0, 0), |entry| (entry.start.min(entry.end), entry.end));
        // The log's end is after the outputs were hashed, when the next job has begun.
        let end = end.min(start + u64::from(record.milliseconds));
        Some(Step {
            id,
            name: shorten(project, &project.show(id.0)),
            story: shorten(project, &record.story),
            start,
            end,
            lane: 0,
            is_critical: false,
        })
    };
    let mut steps: Vec<Step> =
        last_build(project).into_iter().filter_map(|action| step(action.id())).collect();
    steps.sort_by_key(|step| (step.start, step.end));
    let (mut busy, mut free) = (BinaryHeap::<Reverse<(u64, usize)>>::new(), BTreeSet::new());
    for step in &mut steps {
        while busy.peek().is_some_and(|Reverse((end, _))| *end <= step.start) {
            free.extend(busy.pop().map(|Reverse((_, lane))| lane));
        }
        step.lane = free.pop_first().unwrap_or(busy.len());
        busy.push(Reverse((step.end, step.lane)));
    }
    mark_critical_path(project, &mut steps);
    steps
}
