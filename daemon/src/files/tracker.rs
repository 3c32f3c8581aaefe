//! The current stamp of every file that a workspace has asked about. It trusts what the watcher covers
//! and asks the file system about the rest.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rbuild_protocol::AsPath;
use rustc_hash::FxHashSet;

use super::coverage::Coverage;
use super::{Kind, Stamp, Watcher, now};
use crate::graph::paths::join;
use crate::graph::{FileId, FileMap, Paths};

#[derive(Clone, Copy, Default)]
struct Tracked {
    observed: bool,
    stamp: Option<Stamp>,
    /// The file could be written again and keep this stamp.
    racy: bool,
    /// The build wrote this version, so the events for that are no news.
    own: bool,
    /// Changes to it give no event that names it, wherever it is.
    always_polled: bool,
    /// It is a folder whose entries matter.
    is_listed: bool,
    /// The file has been as it is since this time, if not longer.
    steady_since: i64,
    /// The value of `Tracker::epoch` at the last `stat`.
    epoch: u32,
}

pub struct Change {
    pub file: FileId,
    /// The same as `stamp` if the contents may have changed all the same.
    pub before: Option<Stamp>,
    pub stamp: Option<Stamp>,
}

pub struct Tracker {
    root: Vec<u8>,
    files: FileMap<Tracked>,
    coverage: Option<Coverage>,
    /// The observed files for which no event can be expected.
    polled: FxHashSet<FileId>,
    epoch: u32,
    /// When every stamp was last known to be true.
    synced_at: i64,
}

impl Tracker {
    pub fn new(root: &[u8]) -> Self {
        let (files, polled) = Default::default();
        Self { root: root.to_vec(), files, coverage: None, polled, epoch: 0, synced_at: now() }
    }

    pub fn is_watching(&self) -> bool {
        self.coverage.is_some()
    }

    pub fn is_short_of_watches(&self) -> bool {
        self.coverage.as_ref().is_some_and(|coverage| coverage.watcher.is_at_limit)
    }

    /// Files observed so far stay polled until their next `stat`, which follows their watch.
    pub fn watch_with(&mut self, watcher: Watcher, paths: &Paths) {
        let coverage = self.coverage.insert(Coverage::new(&self.root, watcher));
        self.polled.iter().for_each(|&file| coverage.add(file, &paths.get(file), self.files[file].is_listed));
    }

    pub fn stamp(&mut self, file: FileId, paths: &Paths) -> Option<Stamp> {
        if !self.files[file].observed {
            if let Some(coverage) = &mut self.coverage {
                coverage.add(file, &paths.get(file), false);
            }
            self.look(file, paths);
            let tracked = &mut self.files[file];
            tracked.observed = true;
            tracked.steady_since = tracked.stamp.map_or(0, |stamp| stamp.written_by().min(now()));
        }
        self.files[file].stamp
    }

    /// Every file that has been looked at, with whether it is a folder whose entries do not matter. None if one
    /// could have changed and kept its stamp. `barrier` is a time just before the last one.
    pub fn certain_stamps(
        &self,
        barrier: i64,
    ) -> Option<impl Iterator<Item = (FileId, Option<Stamp>, bool)>> {
        let observed = || self.files.iter().filter(|(_, tracked)| tracked.observed);
        let is_only_a_place = |tracked: &Tracked| {
            tracked.stamp.is_some_and(|stamp| stamp.kind == Kind::Folder)
                && !tracked.is_listed
                && !tracked.always_polled
        };
        // A second write would have given an event, and a later one gets another stamp.
        let has_held_still = |file, tracked: &Tracked| {
            !self.polled.contains(&file) && tracked.stamp.is_some_and(|stamp| !stamp.is_racy(barrier))
        };
        let is_certain = observed().all(|(file, tracked)| {
            !tracked.racy || has_held_still(file, tracked) || tracked.own || is_only_a_place(tracked)
        });
        is_certain
            .then(|| observed().map(move |(file, tracked)| (file, tracked.stamp, is_only_a_place(tracked))))
    }

    pub fn steady_since(&self, file: FileId) -> i64 {
        self.files[file].steady_since
    }

    /// Call before listing a folder, to hear of entries that come and go.
    pub fn watch_entries(&mut self, folder: FileId, paths: &Paths) {
        if !std::mem::replace(&mut self.files[folder].is_listed, true) {
            self.coverage.iter_mut().for_each(|coverage| coverage.add(folder, &paths.get(folder), true));
            self.files[folder].observed = true;
            self.look(folder, paths);
        }
    }

    /// For a folder whose own stamp matters.
    pub fn always_poll(&mut self, file: FileId) {
        self.files[file].always_polled = true;
        self.polled.insert(file);
    }

    fn look(&mut self, file: FileId, paths: &Paths) {
        let (path, time) = (paths.get(file), now());
        let absolute = join(&self.root, &path);
        let entry = fs::symlink_metadata(absolute.as_path()).ok();
        let is_link = entry.as_ref().is_some_and(fs::Metadata::is_symlink);
        let has_other_names = entry.as_ref().is_some_and(|entry| !entry.is_dir() && entry.nlink() > 1);
        let tracked = &mut self.files[file];
        tracked.stamp = if is_link { Stamp::of(absolute.as_path()) } else { entry.as_ref().map(Stamp::from) };
        tracked.racy = tracked.stamp.is_some_and(|stamp| stamp.is_racy(time));
        tracked.epoch = self.epoch;
        let silent = is_link || has_other_names || tracked.always_polled;
        if !silent && self.coverage.as_ref().is_some_and(|coverage| coverage.covers(&path, tracked.is_listed))
        {
            self.polled.remove(&file);
        } else {
            self.polled.insert(file);
        }
    }

    /// A write through a memory map can leave the stamp alone, so an event counts even then.
    fn check(&mut self, file: FileId, had_event: bool, paths: &Paths) -> Option<Change> {
        let before = self.files[file];
        before.observed.then(|| self.look(file, paths))?;
        let tracked = &mut self.files[file];
        let change = Change { file, before: before.stamp, stamp: tracked.stamp };
        if tracked.stamp == before.stamp {
            return (tracked.stamp.is_some() && !before.own && (before.racy || had_event)).then_some(change);
        }
        // An old file that has been moved into place has an old stamp.
        let written = tracked.stamp.map(|stamp| stamp.written_by()).filter(|&time| time >= self.synced_at);
        tracked.steady_since = written.unwrap_or(i64::MAX).min(now());
        tracked.own = false;
        Some(change)
    }

    /// Looks at a file now. `own` is the stamp with which the build has just written and hashed it.
    pub fn refresh(&mut self, file: FileId, own: Option<Stamp>, paths: &Paths) -> Option<Change> {
        let change = self.check(file, false, paths);
        if own.is_some() && self.stamp(file, paths) == own {
            self.files[file].own = true;
        }
        change
    }

    /// Every change so far.
    pub fn sync(&mut self, paths: &Paths) -> Vec<Change> {
        let started = now();
        let mut changes = self.events(paths);
        let polled: Vec<FileId> = self.polled.iter().copied().collect();
        changes.extend(polled.into_iter().filter_map(|file| self.check(file, false, paths)));
        self.synced_at = started;
        changes
    }

    /// Every change to the files that the watcher covers. The others are looked at by [`Self::poll`],
    /// since looking at them all after each command would take quadratic time.
    pub fn disturb(&mut self, paths: &Paths) -> Vec<Change> {
        self.epoch += 1;
        self.events(paths)
    }

    pub fn poll(&mut self, file: FileId, paths: &Paths) -> Option<Change> {
        let is_due = self.files[file].epoch != self.epoch && self.polled.contains(&file);
        is_due.then(|| self.check(file, false, paths))?
    }

    fn events(&mut self, paths: &Paths) -> Vec<Change> {
        let Some(coverage) = &mut self.coverage else { return Vec::new() };
        let suspects = coverage.suspects(paths).unwrap_or_else(|| {
            self.coverage = None;
            let observed = self.files.iter().filter(|(_, tracked)| tracked.observed).map(|(file, _)| file);
            super::coverage::Suspects { written: Vec::new(), displaced: observed.collect() }
        });
        let written = suspects.written.into_iter().map(|file| (file, true));
        let displaced = suspects.displaced.into_iter().map(|file| (file, false));
        written.chain(displaced).filter_map(|(file, had_event)| self.check(file, had_event, paths)).collect()
    }
}
