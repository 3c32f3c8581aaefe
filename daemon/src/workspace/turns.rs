//! Whose turn it is among a workspace's requests.

use std::time::{Duration, Instant};

use rbuild_protocol::{Context, JobId, system};

use super::{Activity, SETTLING_TIME, Workspace};
use crate::run::Build;

/// With no call of `rbuild cc` for so long, the build that made them is taken to be over.
const END_OF_CALLS: Duration = Duration::from_millis(500);

impl Workspace {
    /// A command that clears its environment would wait for ever behind the build that it is part of.
    pub(super) fn recognise_nesting(&mut self, mut context: Context) -> Context {
        let may_be_nested = context.parents.is_empty() && !self.project.is_launcher;
        if may_be_nested
            && (!self.activities.is_empty() || !self.lock.try_acquire())
            && system::descends_from_client(context.process)
        {
            context.parents.push(JobId(0));
        }
        context
    }

    /// Requests queue, so that work is never done twice. One from a running command starts at once.
    pub(super) fn advance(&mut self) -> bool {
        let (mut has_more, mut index) = (false, 0);
        while index < self.activities.len() {
            let is_alone =
                !self.activities.iter().any(|activity| activity.has_started() && !activity.is_ahead());
            let is_first = self.activities[..index].iter().all(Activity::is_ahead);
            self.share_canaries(index);
            let activity = &mut self.activities[index];
            let is_nested = !activity.context().parents.is_empty() || self.project.is_launcher;
            if !activity.has_started() && !activity.is_over() && (is_first && is_alone || is_nested) {
                // The holder of the lock may be the build that this one is part of.
                if self.project.is_launcher || self.lock.acquire(activity.client(), !is_nested) || is_nested {
                    self.project.count_build();
                    self.project.attend(activity.context(), is_alone);
                    activity.start(&mut self.project, &mut self.claims);
                    self.edits_built = self.project.edits;
                    if activity.context().parents.is_empty() && !self.project.is_throwaway() {
                        self.project.services().last_built.lock().clone_from(&self.project.db.root);
                    }
                }
            }
            if activity.has_started() {
                has_more |= activity.advance(&mut self.project, &mut self.claims);
            }
            if activity.is_over() {
                self.activities.remove(index);
                let pause = if self.project.is_launcher { END_OF_CALLS } else { SETTLING_TIME };
                (self.last_request, self.chores_due) = (Instant::now(), Some(Instant::now() + pause));
                has_more = !self.activities.is_empty();
            } else {
                index += 1;
            }
        }
        if let [Activity::Build(ahead), requests @ ..] = &mut self.activities[..]
            && ahead.is_ahead
            && !requests.is_empty()
        {
            ahead.give_way();
            ahead.cancel_ahead(&self.project, |id| {
                requests.iter().filter_map(Activity::build).any(|build| build.wants(id))
            });
        }
        // A failure to write is reported when the build ends.
        let _ = self.project.flush();
        if self.activities.iter().all(Activity::is_ahead) {
            self.lock.release();
        }
        if self.activities.is_empty() {
            self.project.unconfirmed.clear();
        }
        has_more
    }

    /// Each call of `rbuild cc` is a build of its own, and one canary serves them all.
    fn share_canaries(&mut self, index: usize) {
        let awaits =
            matches!(&self.activities[index], Activity::Build(build) if build.canaries.are_awaited());
        if self.project.is_launcher && awaits {
            let builds = self.activities.iter().filter_map(Activity::build);
            let held = builds.flat_map(Build::held_contexts).collect();
            if let Activity::Build(build) = &mut self.activities[index] {
                build.canaries.held_elsewhere = held;
            }
        }
    }
}
