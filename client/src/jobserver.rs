//! How many jobs to run: as many as Make's jobserver allows, or as Ninja would choose.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rbuild_protocol::{BuildOptions, Level};
use rustix::fs::{Mode, OFlags};

/// Jobs wait in the client for a token; this many keep any jobserver busy.
const JOBS_UNDER_A_JOBSERVER: usize = 256;

/// The first job needs no token.
pub struct Jobserver {
    fifo: File,
    tokens: Vec<u8>,
}

impl Jobserver {
    /// Sets the number of jobs, and joins the jobserver in `MAKEFLAGS` unless `-j` or `-n` is given.
    pub fn configure(
        options: &mut BuildOptions,
        jobs: Option<usize>,
        mut note: impl FnMut(Level, String),
    ) -> Option<Self> {
        options.share_jobs = jobs.is_none();
        options.jobs = match jobs {
            Some(0) => usize::MAX,
            Some(jobs) => jobs,
            None => default_jobs(),
        };
        let flags = std::env::var("MAKEFLAGS").ok().filter(|_| jobs.is_none() && !options.dry_run)?;
        let mut words = flags.split_ascii_whitespace().rev();
        let address = words.find_map(|word| {
            word.strip_prefix("--jobserver-auth=").or(word.strip_prefix("--jobserver-fds="))
        })?;
        let Some(path) = address.strip_prefix("fifo:") else {
            // The user's `-j` for Make is the best guess that is left.
            let asked = flags.split_ascii_whitespace().find_map(|word| word.strip_prefix("-j")?.parse().ok());
            options.jobs = asked.filter(|&jobs| jobs > 0).unwrap_or(options.jobs);
            if !address.starts_with('-') {
                note(
                    Level::Warning,
                    format!("Ignoring jobserver: Pipe-based protocol is not supported! [{flags}]"),
                );
            }
            return None;
        };
        let opened = rustix::fs::open(path, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        let fifo = opened
            .inspect_err(|error| note(Level::Warning, format!("Ignoring jobserver: {path}: {error}")))
            .ok()?
            .into();
        note(Level::Info, format!("Jobserver mode detected: {flags}"));
        (options.jobs, options.share_jobs) = (JOBS_UNDER_A_JOBSERVER, false);
        Some(Self { fifo, tokens: Vec::new() })
    }

    pub fn allows_another(&mut self, running: usize) -> bool {
        let mut token = [0];
        if running > self.tokens.len() && matches!(self.fifo.read(&mut token), Ok(1)) {
            self.tokens.extend(token);
        }
        running <= self.tokens.len()
    }

    pub fn give_back(&mut self, running: usize) {
        let spare = self.tokens.split_off(running.saturating_sub(1).min(self.tokens.len()));
        let _ = self.fifo.write_all(&spare);
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.fifo.as_fd()
    }
}

impl Drop for Jobserver {
    fn drop(&mut self) {
        self.give_back(0);
    }
}

pub fn default_jobs() -> usize {
    match rbuild_protocol::cores::count() {
        cores @ (1 | 2) => cores + 1,
        cores => cores + 2,
    }
}
