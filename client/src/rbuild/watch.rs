//! `rbuild watch`: does the same again after every save.

use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rbuild_protocol::{Command, Process, Summary, path_bytes};
use rustix::process::Signal;

use super::arguments::Repeated;
use super::work::Work;

/// The program of `watch run`, which ends when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(2);
        if matches!(self.0.try_wait(), Ok(None)) {
            Process::signal_target(self.0.id() as i32, Signal::TERM);
        }
        while matches!(self.0.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Editors match these lines, so they never change.
fn announce(work: &Work, line: &str) {
    match (work.options.json, work.keeps_output_clear) {
        (true, _) => {}
        (false, true) => eprintln!("[rbuild] {line}"),
        (false, false) => anstream::println!("[rbuild] {line}"),
    }
}

pub fn watch(work: &mut Work, repeated: &Repeated) -> Result<Summary> {
    ensure!(work.caller.wants_daemon, "watching is the daemon's job; leave out --no-daemon");
    let mut running = None;
    loop {
        announce(work, "build started");
        let (summary, program) = match repeated {
            Repeated::Build { targets } => (work.build(targets.iter().map(path_bytes).collect())?, None),
            Repeated::Test(test) => (super::test::run(work, test.filter.as_deref(), test.affected)?, None),
            Repeated::Run(run) => super::run::prepare(work, run.program.as_ref(), &run.arguments)?,
        };
        announce(work, if summary.code == 0 { "build finished: ok" } else { "build finished: failed" });
        if let Some(mut program) = program {
            drop(running.take());
            running = Some(Running(
                program.spawn().with_context(|| format!("cannot run {}", program.get_program().display()))?,
            ));
        }
        let waited = if summary.code == Summary::INTERRUPTED {
            summary
        } else {
            work.ask(Command::AwaitEdit(summary.edits))?.0
        };
        if waited.code != 0 {
            return Ok(waited);
        }
    }
}
