//! The current stamp of every file that a workspace has asked about. It trusts what the watcher covers
//! and asks the file system about the rest.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rbuild_protocol::stamp::Observation;
use rbuild_protocol::{AsPath, cores};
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

#[derive(Clone, Copy)]
struct Sight {
    stamp: Option<Stamp>,
    is_racy: bool,
    /// It can be written under another name.
    is_silent: bool,
}

impl Sight {
    fn of(root: &[u8], path: &[u8]) -> Self {
        let (absolute, time) = (join(root, path), now());
        let entry = fs::symlink_metadata(absolute.as_path()).ok();
        let is_link = entry.as_ref().is_some_and(fs::Metadata::is_symlink);
        let has_other_names = entry.as_ref().is_some_and(|entry| !entry.is_dir() && entry.nlink() > 1);
        let stamp = if is_link { Stamp::of(absolute.as_path()) } else { entry.as_ref().map(Stamp::from) };
        Self {
            stamp,
            is_racy: stamp.is_some_and(|stamp| stamp.is_racy(time)),
            is_silent: is_link || has_other_names,
        }
    }
}

pub struct Change {
    pub file: FileId,
    /// The same as `stamp` if the contents may have changed all the same.
    pub before: Option<Stamp>,
    pub stamp: Option<Stamp>,
}

impl Change {
    /// Another folder in a folder's place counts, since searches tell folders apart by where they really are.
    pub fn came_or_went(&self) -> bool {
        let place = |stamp: Stamp| (stamp.kind, (stamp.kind == Kind::Folder).then(|| stamp.identity()));
        self.before.map(place) != self.stamp.map(place)
    }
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
            self.observe(vec![file], paths);
        }
        self.files[file].stamp
    }

    /// Watches each file that is new to the tracker, and then looks at it.
    fn observe(&mut self, mut files: Vec<FileId>, paths: &Paths) {
        files.retain(|&file| !std::mem::replace(&mut self.files[file].observed, true));
        if let Some(coverage) = &mut self.coverage {
            files.iter().for_each(|&file| coverage.add(file, &paths.get(file), false));
        }
        for (file, sight) in self.look_at_all(files, paths) {
            self.note(file, sight, paths);
            self.files[file].steady_since = sight.stamp.map_or(0, |stamp| stamp.written_by().min(now()));
        }
    }

    /// Tracks the files as another daemon did.
    pub fn observe_again(&mut self, earlier: &[(FileId, Observation)], paths: &Paths) {
        for &(file, seen) in earlier {
            if seen.is_listed {
                self.watch_entries(file, paths);
            }
            if seen.always_polled {
                self.always_poll(file);
            }
        }
        self.observe(earlier.iter().map(|&(file, _)| file).collect(), paths);
    }

    /// Of every file that has been looked at. `barrier` is a time just before the last one.
    pub fn observations(&self, barrier: i64) -> impl Iterator<Item = (FileId, Observation)> {
        self.files.iter().filter(|(_, tracked)| tracked.observed).map(move |(file, tracked)| {
            let Tracked { stamp, always_polled, is_listed, .. } = *tracked;
            // A second write would have given an event, and a later one gets another stamp.
            let has_held_still =
                || !self.polled.contains(&file) && stamp.is_some_and(|stamp| !stamp.is_racy(barrier));
            let is_certain = !tracked.racy || tracked.own || has_held_still();
            (file, Observation { stamp, is_certain, always_polled, is_listed })
        })
    }

    pub fn steady_since(&self, file: FileId) -> i64 {
        self.files[file].steady_since
    }

    /// Call before listing a folder, to hear of entries that come and go.
    pub fn watch_entries(&mut self, folder: FileId, paths: &Paths) {
        if !std::mem::replace(&mut self.files[folder].is_listed, true) {
            self.coverage.iter_mut().for_each(|coverage| coverage.add(folder, &paths.get(folder), true));
            self.files[folder].observed = true;
            self.note(folder, self.look(folder, paths), paths);
        }
    }

    /// For a folder whose own stamp matters.
    pub fn always_poll(&mut self, file: FileId) {
        self.files[file].always_polled = true;
        self.polled.insert(file);
    }

    fn look(&self, file: FileId, paths: &Paths) -> Sight {
        Sight::of(&self.root, &paths.get(file))
    }

    fn look_at_all(&self, files: Vec<FileId>, paths: &Paths) -> Vec<(FileId, Sight)> {
        let (root, named) =
            (&self.root, Vec::from_iter(files.into_iter().map(|file| (file, paths.get(file)))));
        cores::share_out_small(&named, |(file, path)| (*file, Sight::of(root, path)))
    }

    fn note(&mut self, file: FileId, sight: Sight, paths: &Paths) {
        let tracked = &mut self.files[file];
        (tracked.stamp, tracked.racy, tracked.epoch) = (sight.stamp, sight.is_racy, self.epoch);
        let covers = |coverage: &Coverage| coverage.covers(&paths.get(file), tracked.is_listed);
        if !sight.is_silent && !tracked.always_polled && self.coverage.as_ref().is_some_and(covers) {
            self.polled.remove(&file);
        } else {
            self.polled.insert(file);
        }
    }

    fn check(&mut self, file: FileId, had_event: bool, paths: &Paths) -> Option<Change> {
        let sight = self.files[file].observed.then(|| self.look(file, paths))?;
        self.compare(file, sight, had_event, paths)
    }

    /// A write through a memory map can leave the stamp alone, so an event counts even then.
    fn compare(&mut self, file: FileId, sight: Sight, had_event: bool, paths: &Paths) -> Option<Change> {
        let before = self.files[file];
        self.note(file, sight, paths);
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
        let polled = self.polled.iter().copied().filter(|&file| self.files[file].observed).collect();
        let sights = self.look_at_all(polled, paths);
        changes
            .extend(sights.into_iter().filter_map(|(file, sight)| self.compare(file, sight, false, paths)));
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
