//! Makes a preamble in the middle of a build, where enough waiting units begin alike to repay it.

use rustc_hash::FxHashMap;

use super::build::Build;
use crate::graph::ActionId;
use crate::hash;
use crate::project::Project;
use crate::query::Task;

/// Making and trying one costs about three compiles, and each use saves half of one.
const USERS_THAT_REPAY: usize = 6;

/// How many waiting units have each setup and each stretch of leading directives.
#[derive(Default)]
pub struct Sharing {
    uncounted: Vec<(ActionId, Task)>,
    counted: FxHashMap<ActionId, Vec<u64>>,
    counts: FxHashMap<u64, usize>,
}

impl Sharing {
    pub fn add(&mut self, id: ActionId, task: Task) {
        self.uncounted.push((id, task));
    }
}

impl Build {
    /// The unit is about to be compiled, so its object will be there to try the preamble against.
    pub(super) fn consider_sharing(
        &mut self,
        project: &mut Project,
        id: ActionId,
        task: Task,
        has_preamble: bool,
    ) {
        // Those that start while it is being made cannot use it.
        let enough = self.options.jobs.saturating_add(USERS_THAT_REPAY);
        let Sharing { uncounted, counted, counts } = &mut self.sharing;
        if uncounted.len() + counted.len() <= enough {
            return;
        }
        for (other, task) in uncounted.drain(..).filter(|(other, _)| {
            *other == id || self.flights.get(other).is_some_and(|flight| flight.began.is_none())
        }) {
            let Some((setup, lead)) = project.shareable_lead(task, &self.context) else { continue };
            let stretches: Vec<u64> = lead.iter().map(|&stretch| hash::of_name(&setup.0) ^ stretch).collect();
            stretches.iter().for_each(|&stretch| *counts.entry(stretch).or_default() += 1);
            counted.insert(other, stretches);
        }
        let stretches = counted.remove(&id).unwrap_or_default();
        let most = stretches.first().and_then(|first| counts.get(first)).copied().unwrap_or(0);
        let length =
            stretches.iter().take_while(|stretch| counts[stretch] > enough.max(most * 3 / 4)).count();
        for stretch in stretches {
            let left = counts.remove(&stretch).unwrap_or(1) - 1;
            counts.extend((left > 0).then_some((stretch, left)));
        }
        if length > 0
            && !has_preamble
            && !project.awaits_preamble(task, &self.context)
            && let Some(slot) = project.services().slots.take(0, usize::MAX, u64::MAX, &self.mailbox.wake)
        {
            project.request_preamble(id, task, &self.context, Some((length, slot)));
        }
    }
}
