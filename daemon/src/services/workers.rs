//! Threads for hashing and I/O, and the count of work that keeps the daemon busy.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex, RwLock};
use rbuild_protocol::{AsPath, Environment, Exit, Job, Process};

#[derive(Default)]
struct Counter {
    count: Mutex<usize>,
    emptied: Condvar,
}

/// Counts as work until it is dropped.
pub struct Busy(Arc<Counter>);

impl Busy {
    fn of(counter: &Arc<Counter>) -> Self {
        *counter.count.lock() += 1;
        Self(counter.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut count = self.0.count.lock();
        *count -= 1;
        if *count == 0 {
            self.0.emptied.notify_all();
        }
    }
}

pub struct Workers {
    runtime: tokio::runtime::Handle,
    work: Arc<Counter>,
    writes: Arc<Counter>,
    /// A child inherits open files until it starts its program, and a program that is open for writing
    /// cannot be run. So no process starts while an output is being written.
    spawning: RwLock<()>,
}

impl Workers {
    pub(super) fn new(runtime: tokio::runtime::Handle) -> Self {
        let (work, writes, spawning) = Default::default();
        Self { runtime, work, writes, spawning }
    }

    pub fn busy(&self) -> Busy {
        Busy::of(&self.work)
    }

    pub fn is_busy(&self) -> bool {
        *self.work.count.lock() > 0
    }

    pub fn run(&self, task: impl FnOnce() + Send + 'static) {
        let busy = self.busy();
        self.runtime.spawn_blocking(move || {
            task();
            drop(busy);
        });
    }

    pub(super) fn write(&self, task: impl FnOnce() + Send + 'static) {
        let writing = Busy::of(&self.writes);
        self.run(move || {
            task();
            drop(writing);
        });
    }

    pub fn is_writing(&self) -> bool {
        *self.writes.count.lock() > 0
    }

    pub fn wait_for_writes(&self) {
        self.writes.emptied.wait_while(&mut self.writes.count.lock(), |count| *count > 0);
    }

    pub fn without_spawning<T>(&self, write: impl FnOnce() -> T) -> T {
        let _shared = self.spawning.read();
        write()
    }

    /// For probes and background work. The commands of a requested build are the client's to start.
    pub fn spawn(&self, job: &Job, directory: &Path, environment: &Environment) -> io::Result<Process> {
        let _exclusive = self.spawning.write();
        Process::start(job, |command| {
            command.current_dir(directory).env_clear();
            command.envs(environment.0.iter().map(|(name, value)| (name.as_path(), value.as_path())));
        })
    }

    pub fn ask(&self, job: &Job, directory: &Path, environment: &Environment) -> Exit {
        self.ask_unless(&AtomicBool::new(false), job, directory, environment)
    }

    pub fn ask_unless(
        &self,
        is_cancelled: &AtomicBool,
        job: &Job,
        directory: &Path,
        environment: &Environment,
    ) -> Exit {
        match self.spawn(job, directory, environment) {
            Ok(mut process) => process.wait(|| is_cancelled.load(Ordering::Relaxed)),
            Err(error) => Exit::could_not_start(job, &error),
        }
    }
}
