//! Writes down what has been done: in the journal for rbuild, and in `.ninja_log` for Ninja.

use std::io;
use std::path::PathBuf;

use bstr::ByteSlice;

use super::Project;
use crate::digest::Digest;
use crate::files::{Owner, Stamp};
use crate::frontend::ninja::log::{self, Entry, Log};
use crate::graph::paths::join;
use crate::graph::{ActionId, FileId, ScopeId};
use crate::query::Task;
use crate::store::journal::Record;

#[derive(Default)]
pub struct NinjaLog {
    read: Option<Log>,
    unwritten: Vec<u8>,
}

impl NinjaLog {
    pub fn expire(&mut self) {
        self.read = None;
    }
}

impl Project {
    pub fn ninja_log_path(&self) -> PathBuf {
        self.db
            .locate(&join(self.graph.scope_variable(ScopeId::default(), b"builddir"), log::NAME.as_bytes()))
    }

    pub fn read_ninja_log(&mut self) {
        if self.log.read.is_none() {
            self.log.read = Some(Log::read(&self.ninja_log_path()));
        }
    }

    pub fn logged(&self, output: FileId) -> Option<Entry> {
        self.log.read.as_ref()?.entries.get(self.db.paths.get(output).as_bstr()).copied()
    }

    /// `started` is when the inputs were read; `span` is in milliseconds since the build began.
    pub fn log_for_ninja(&mut self, id: ActionId, started: i64, (start, end): (u64, u64)) {
        if self.is_launcher {
            return;
        }
        let action = &self.graph[id];
        let written = action
            .outputs
            .iter()
            .filter_map(|&output| self.db.stamp(output))
            .map(|stamp: Stamp| stamp.modified);
        let time = if self.is_generator(id) { written.fold(started, i64::max) } else { started };
        let entry = Entry {
            start,
            end,
            time,
            command: log::hash_command(&self.graph.full_command(&self.db.paths, action)),
        };
        action
            .outputs
            .iter()
            .for_each(|&output| entry.write(&self.db.paths.get(output), &mut self.log.unwritten));
    }

    /// `versions` are those of the declared inputs, the discovered inputs and the outputs.
    pub(super) fn remember(
        &mut self,
        id: ActionId,
        task: Task,
        record: Record,
        versions: [Vec<(FileId, Digest)>; 3],
    ) {
        let files =
            |versions: &[(FileId, Digest)]| versions.iter().map(|&(file, _)| file).collect::<Vec<_>>();
        self.rediscover(id, task, &files(&versions[1]), &files(&versions[2]));
        let [declared, discovered, outputs] =
            versions.map(|versions| self.journal.intern(versions, &self.db.paths, &self.db));
        self.journal.put(id, Some(Record { declared, discovered, outputs, ..record }), &self.db.paths);
    }

    pub fn record_failure(&mut self, id: ActionId, story: String, build: u32) {
        let last = self.journal.get(id).map(|record| Record::clone(record)).unwrap_or_default();
        self.journal.put(
            id,
            Some(Record { failed: true, story: story.into(), build, ..last }),
            &self.db.paths,
        );
    }

    /// The action is built again, and what it reads is discovered again.
    pub fn forget(&mut self, id: ActionId) {
        self.journal.put(id, None, &self.db.paths);
        self.index.unprepare(&self.graph, id);
    }

    /// The caller holds the build directory's lock.
    pub fn flush(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.log.unwritten);
        if lines.is_empty() && !self.journal.has_unwritten() {
            return Ok(());
        }
        // A command may have removed the directory, which must then stay away.
        if !rbuild_protocol::AsPath::as_path(&self.db.root[..]).is_dir() {
            return Ok(());
        }
        let owner = if self.is_launcher { Owner::PRIVATE } else { self.owner };
        self.journal.flush(owner, &self.db.paths, &self.db)?;
        if lines.is_empty() {
            return Ok(());
        }
        let path = self.ninja_log_path();
        let appended = self.owner.open_to_append(&path).and_then(|file| log::append(&file, &lines));
        appended.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
        })
    }

    /// Drops the history that no record needs, if that is most of it.
    pub fn compact(&mut self) -> io::Result<()> {
        if self.journal.is_mostly_history() {
            self.journal.compact(&self.db.paths, &self.db);
            self.flush()?;
            if !self.is_launcher {
                self.rewrite_ninja_log(|_| {})?;
            }
        }
        Ok(())
    }

    /// Says whether the log had another version, in which case it is removed.
    pub fn rewrite_ninja_log(&mut self, edit: impl FnOnce(&mut Log)) -> io::Result<bool> {
        self.log.expire();
        let path = self.ninja_log_path();
        let mut log = Log::read(&path);
        if log.foreign {
            std::fs::remove_file(&path)?;
        } else if log.lines > 0 {
            edit(&mut log);
            self.owner.replace(&path, &log.text())?;
        }
        Ok(log.foreign)
    }
}
