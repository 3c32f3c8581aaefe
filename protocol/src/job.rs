//! A command to run, and the one way in which the client and the daemon start it.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};

use bstr::BString;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use crate::{AsPath, system};

/// Output past this many bytes is dropped, and the captured text says so.
pub const CAPTURE_LIMIT: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub struct JobId(pub u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    /// For `/bin/sh -c`, when `arguments` is empty.
    pub script: BString,
    /// A program and its arguments, to start without a shell.
    pub arguments: Vec<BString>,
    pub variables: Vec<(BString, BString)>,
    /// Uses the client's own standard streams.
    pub console: bool,
    /// What the daemon removes after the job, and the client must if it loses the daemon.
    pub temporaries: Vec<BString>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exit {
    /// As a shell reports it: 128 and the signal's number for a killed process.
    pub code: i32,
    pub output: BString,
    pub peak_memory: u64,
}

impl Exit {
    pub fn could_not_start(job: &Job, error: &io::Error) -> Self {
        let program = job.arguments.first().map_or_else(|| "/bin/sh".into(), BString::clone);
        let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        Self { code, output: format!("cannot run {program}: {error}\n").into(), peak_memory: 0 }
    }
}

pub struct Process {
    id: Pid,
    leads_group: bool,
    ended: OwnedFd,
    pipe: Option<PipeReader>,
    output: Vec<u8>,
}

impl Process {
    /// `prepare` gives the command its directory and environment.
    pub fn start(job: &Job, prepare: impl Fn(&mut Command)) -> io::Result<Self> {
        if let Some((program, arguments)) = job.arguments.split_first() {
            let started = Self::spawn(job, program, arguments, &prepare);
            // The shell runs a script that has no `#!` line, and words the other failures.
            if started.is_ok() || job.script.is_empty() {
                return started;
            }
        }
        Self::spawn(job, b"/bin/sh", &["-c".into(), job.script.clone()], &prepare)
    }

    fn spawn(
        job: &Job,
        program: &[u8],
        arguments: &[BString],
        prepare: &dyn Fn(&mut Command),
    ) -> io::Result<Self> {
        let mut command = Command::new(program.as_path());
        command.args(arguments.iter().map(|argument| argument.as_path()));
        prepare(&mut command);
        command.envs(job.variables.iter().map(|(name, value)| (name.as_path(), value.as_path())));
        let mut pipe = None;
        if !job.console {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
            pipe = Some(reader);
        }
        let mut child = command.spawn()?;
        drop(command);
        let id = Pid::from_child(&child);
        let ended = system::exit_notice(id).inspect_err(|_| {
            let _ = child.kill();
            let _ = child.wait();
        })?;
        Ok(Self { id, leads_group: !job.console, ended, pipe, output: Vec::new() })
    }

    /// What to pass to `kill` to reach the job: negative for a process group.
    pub fn kill_target(&self) -> i32 {
        if self.leads_group { -self.id.as_raw_pid() } else { self.id.as_raw_pid() }
    }

    pub fn signal(&self, signal: Signal) {
        Self::signal_target(self.kill_target(), signal);
    }

    pub fn signal_target(target: i32, signal: Signal) {
        // To `kill`, -1 means every process.
        let Some(id) = target.checked_abs().filter(|&id| id > 1).and_then(Pid::from_raw) else { return };
        let _ = if target < 0 {
            rustix::process::kill_process_group(id, signal)
        } else {
            rustix::process::kill_process(id, signal)
        };
    }

    /// When one of these is readable, call [`Self::advance`].
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [self.ended.as_fd()].into_iter().chain(self.pipe.as_ref().map(AsFd::as_fd))
    }

    /// Never blocks. A job ends with its process, even if a child that it left still holds the pipe.
    pub fn advance(&mut self) -> Option<Exit> {
        let mut status = 0;
        // SAFETY: all zeroes is a valid `rusage`.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: both pointers are to live locals.
        let reaped = unsafe { libc::wait4(self.id.as_raw_pid(), &mut status, libc::WNOHANG, &mut usage) };
        self.capture();
        if reaped == 0 {
            return None;
        }
        let status = ExitStatus::from_raw(status);
        let code = if reaped < 0 { 1 } else { status.code().unwrap_or(128 + status.signal().unwrap_or(0)) };
        let mut output = std::mem::take(&mut self.output);
        if output.len() > CAPTURE_LIMIT {
            output.truncate(CAPTURE_LIMIT);
            output.extend_from_slice(
                format!("\n[rbuild] output cut at {} MiB\n", CAPTURE_LIMIT >> 20).as_bytes(),
            );
        }
        Some(Exit { code, output: output.into(), peak_memory: usage.ru_maxrss as u64 * 1024 })
    }

    pub fn wait(&mut self, is_cancelled: impl Fn() -> bool) -> Exit {
        loop {
            if is_cancelled() {
                self.signal(Signal::TERM);
            }
            let mut descriptors: Vec<_> = self
                .descriptors()
                .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
                .collect();
            let _ = poll(&mut descriptors, Some(&Timespec { tv_sec: 0, tv_nsec: 10_000_000 }));
            if let Some(exit) = self.advance() {
                return exit;
            }
        }
    }

    fn capture(&mut self) {
        // Enough to empty the largest pipe, yet an endless writer cannot hold the caller.
        const READS: usize = 128;
        let mut chunk = [0; 16 << 10];
        for _ in 0..READS {
            match self.pipe.as_mut().map(|pipe| pipe.read(&mut chunk)) {
                Some(Ok(0)) => self.pipe = None,
                Some(Ok(_)) if self.output.len() > CAPTURE_LIMIT => {}
                Some(Ok(length)) => self.output.extend_from_slice(&chunk[..length]),
                Some(Err(_)) | None => return,
            }
        }
    }
}
