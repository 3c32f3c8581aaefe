//! One request, from sending it to its last reply. The jobs that it brings are this process's children,
//! so they have the user's terminal, environment, limits and sandbox.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bstr::BString;
use rbuild_protocol::frame::{self, Decoder};
use rbuild_protocol::{AsPath, Exit, Job, JobId, Level, Process, Reply, Report, Request, Summary, address};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::connect::{Connection, Daemon};
use crate::context::Caller;
use crate::display::Display;
use crate::jobserver::Jobserver;

const ATTEMPTS: usize = 3;
/// How long interrupted jobs have to end by themselves.
const GRACE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);

struct Signals {
    last: Arc<AtomicUsize>,
    arrived: UnixStream,
}

impl Signals {
    fn catch() -> Result<&'static Self> {
        static SIGNALS: std::sync::OnceLock<Signals> = std::sync::OnceLock::new();
        if let Some(signals) = SIGNALS.get() {
            return Ok(signals);
        }
        let (last, (arrived, bell)) = (Arc::new(AtomicUsize::new(0)), UnixStream::pair()?);
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register_usize(signal, last.clone(), signal as usize)?;
            signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        Ok(SIGNALS.get_or_init(|| Self { last, arrived }))
    }

    fn received(&self) -> Option<Signal> {
        Signal::from_named_raw(self.last.load(Ordering::SeqCst) as i32)
    }
}

struct Exchange<'a> {
    daemon: &'a Daemon,
    connection: Connection,
    request: &'a Request,
    display: &'a mut dyn Display,
    jobserver: &'a mut Option<Jobserver>,
    waiting: VecDeque<(JobId, Job)>,
    running: Vec<(JobId, Process)>,
    reports: Vec<u8>,
    temporaries: Vec<BString>,
}

/// A daemon that dies costs time only: the request goes to another.
pub fn run(
    caller: &Caller,
    request: &Request,
    display: &mut dyn Display,
    mut jobserver: Option<Jobserver>,
) -> Result<Summary> {
    let signals = Signals::catch()?;
    for attempt in 1..=ATTEMPTS {
        let Some(connection) = caller.daemon.ask(request, caller.wants_daemon && attempt < ATTEMPTS)? else {
            return Ok(Summary::default());
        };
        let (waiting, running, reports, temporaries) = Default::default();
        let mut exchange = Exchange {
            daemon: &caller.daemon,
            connection,
            request,
            display,
            jobserver: &mut jobserver,
            waiting,
            running,
            reports,
            temporaries,
        };
        let summary = exchange.serve(signals);
        exchange.stop_jobs(Signal::TERM);
        if summary.is_none() {
            exchange.temporaries.iter().for_each(|path| drop(std::fs::remove_file(path.as_path())));
        }
        match summary {
            Some(summary) => return Ok(summary),
            None if signals.received().is_some() => return Ok(Summary::with_code(Summary::INTERRUPTED)),
            None => display.show(Reply::Note {
                level: Level::Warning,
                text: "lost the daemon; going on with a new one".into(),
            }),
        }
    }
    bail!("rbuildd keeps ending in the middle of this request; run `rbuildd` in another terminal to see why")
}

pub fn was_interrupted() -> bool {
    Signals::catch().is_ok_and(|signals| signals.received().is_some())
}

/// The replies to a request that brings no jobs.
pub fn replies(connection: &mut Connection) -> Result<Vec<Reply>> {
    let (mut bytes, mut decoder) = (Vec::new(), Decoder::default());
    connection.stream.read_to_end(&mut bytes)?;
    decoder.feed(&bytes);
    Ok(std::iter::from_fn(|| decoder.message().transpose()).collect::<Result<_, _>>()?)
}

impl Exchange<'_> {
    /// None if the daemon has gone.
    fn serve(&mut self, signals: &Signals) -> Option<Summary> {
        let (mut decoder, mut chunk, mut is_interrupted) = (Decoder::default(), vec![0; 64 << 10], false);
        loop {
            let has_replies = self.wait((!is_interrupted).then_some(signals));
            if let Some(signal) = signals.received() {
                if std::mem::replace(&mut is_interrupted, true) && !has_replies {
                    return None;
                }
                self.stop_jobs(signal);
                frame::append(&Report::Interrupted, &mut self.reports);
            }
            self.reap();
            if has_replies {
                let length = self.connection.stream.read(&mut chunk).ok().filter(|&length| length > 0)?;
                decoder.feed(&chunk[..length]);
            }
            while let Some(reply) = decoder.message().ok()? {
                match reply {
                    Reply::Done(summary) => return Some(summary),
                    Reply::Run { .. } if is_interrupted => {}
                    Reply::Run { id, job } => self.waiting.push_back((id, job)),
                    reply => self.display.show(reply),
                }
            }
            self.display.tick();
            self.start_jobs();
            // A daemon that has sent its last reply no longer listens.
            let _ = self.connection.stream.write_all(&std::mem::take(&mut self.reports));
        }
    }

    /// Says whether the daemon has sent anything. Without `signals`, it waits only so long.
    fn wait(&self, signals: Option<&Signals>) -> bool {
        let token = self.jobserver.as_ref().filter(|_| !self.waiting.is_empty()).map(Jobserver::descriptor);
        let others = signals.map(|signals| signals.arrived.as_fd()).into_iter().chain(token);
        let jobs = self.running.iter().flat_map(|(_, process)| process.descriptors());
        let descriptors = [self.connection.stream.as_fd()].into_iter().chain(others).chain(jobs);
        let mut descriptors: Vec<PollFd> =
            descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)).collect();
        let timeout = if signals.is_none() { Some(GRACE) } else { self.display.is_live().then_some(TICK) };
        let _ = poll(&mut descriptors, timeout.and_then(|timeout| timeout.try_into().ok()).as_ref());
        !descriptors[0].revents().is_empty()
    }

    /// Reports at once, since the next job waits for it.
    fn reap(&mut self) {
        self.running.retain_mut(|(job, process)| {
            process
                .advance()
                .map(|exit| frame::append(&Report::Exited { job: *job, exit }, &mut self.reports))
                .is_none()
        });
        let _ = self.connection.stream.write_all(&std::mem::take(&mut self.reports));
    }

    fn start_jobs(&mut self) {
        let Request::Work { context, .. } = self.request else { return };
        while !self.waiting.is_empty()
            && self.jobserver.as_mut().is_none_or(|jobserver| jobserver.allows_another(self.running.len()))
            && let Some((id, mut job)) = self.waiting.pop_front()
        {
            self.temporaries.append(&mut job.temporaries);
            job.console &= self.display.lends_console();
            let started = Process::start(&job, |command| {
                command.env(address::PARENT_VARIABLE, self.daemon.mark(&self.connection, id));
                command.envs(context.environment.get("PWD").map(|path| ("PWD", path.as_path())));
            });
            let report = match started {
                Ok(process) => {
                    let kill_target = process.kill_target();
                    self.running.push((id, process));
                    Report::Started { job: id, kill_target }
                }
                Err(error) => Report::Exited { job: id, exit: Exit::could_not_start(&job, &error) },
            };
            frame::append(&report, &mut self.reports);
        }
        self.jobserver.iter_mut().for_each(|jobserver| jobserver.give_back(self.running.len()));
    }

    fn stop_jobs(&mut self, signal: Signal) {
        self.waiting.clear();
        let groups: Vec<i32> = self
            .running
            .iter()
            .map(|(_, process)| process.kill_target())
            .filter(|&target| target < 0)
            .collect();
        for signal in [signal, Signal::KILL] {
            self.running.iter().for_each(|(_, process)| process.signal(signal));
            let deadline = Instant::now() + GRACE;
            while !self.running.is_empty() && Instant::now() < deadline {
                self.running.retain_mut(|(_, process)| process.advance().is_none());
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        // A shell's background children ignore an interrupt.
        groups.into_iter().for_each(|group| Process::signal_target(group, Signal::TERM));
    }
}
