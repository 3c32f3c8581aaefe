//! What a workspace does between requests: tell watchers of edits, build on save, and prepare for the next.

use std::time::Instant;

use rbuild_protocol::Summary;

use super::{Activity, Workspace};
use crate::run::{Build, ClientId};

impl Workspace {
    pub(super) fn dismiss_listeners(&mut self, leaves: impl Fn(ClientId) -> bool) {
        let leaving = self.listeners.extract_if(.., |(client, _)| leaves(client.id));
        leaving.for_each(|(mut client, _)| client.finish(Summary::with_code(Summary::INTERRUPTED)));
    }

    pub(super) fn do_chores(&mut self) {
        self.chores_due = None;
        let (Some(context), services) = (self.context.clone(), self.project.services().clone()) else {
            return;
        };
        self.project.disturb();
        if !self.listeners.is_empty() {
            self.project.sync();
            self.project.is_manifest_outdated();
            self.last_request = Instant::now();
            self.listeners
                .extract_if(.., |(_, seen)| *seen != self.project.edits)
                .for_each(|(mut client, _)| client.finish(Summary::default()));
        }
        if let Some(Activity::Build(ahead)) = self.activities.first() {
            return ahead.cancel_ahead(&self.project, |_| true);
        }
        if self.project.journal.is_mostly_history()
            && !self.project.journal.is_outdated()
            && self.lock.try_acquire()
        {
            let _ = self.project.compact();
            self.lock.release();
        }
        services.keep_cache_within(context.settings.cache_size);
        let is_in_use = services.is_resident && *services.last_built.lock() == self.project.db.root;
        if is_in_use && self.project.is_launcher {
            return self.project.prepare_preambles(&context);
        }
        let Some((context, options)) = self.last_build.clone().filter(|_| is_in_use) else {
            return self.project.drop_preambles();
        };
        let builds_on_save = context.settings.build_on_save && !context.settings.disabled.cache;
        let has_news = std::mem::replace(&mut self.edits_built, self.project.edits) != self.project.edits;
        if has_news && builds_on_save && !self.project.journal.is_outdated() {
            self.project.attend(&context, false);
            let mut ahead = Box::new(Build::ahead(&self.project, context, &options, self.mailbox.clone()));
            ahead.start(&mut self.project, &mut self.claims);
            self.activities.push(Activity::Build(ahead));
        } else {
            self.project.serve(&context);
            self.project.prepare_preambles(&context);
            if !context.settings.disabled.skip {
                self.project.fingerprint_some_units();
            }
        }
    }
}
