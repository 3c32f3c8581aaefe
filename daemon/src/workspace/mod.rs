//! One build directory: its event loop, which is the only owner of its database.

mod activity;
mod idle;
mod lock;
mod turns;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use activity::Activity;
use bstr::BString;
use lock::DirectoryLock;
use rbuild_protocol::{AsPath, BuildOptions, Command, Context, Exit, JobId, Level, Report, Summary};
use tokio::sync::mpsc::unbounded_channel;

use crate::graph::ActionId;
use crate::inspect;
use crate::project::Project;
use crate::run::{Build, Claims, Client, ClientId, Done, Mailbox, Verification};
use crate::services::Services;

/// Lets a burst of file events end before they are looked at.
const SETTLING_TIME: Duration = Duration::from_millis(10);
/// For `rbuild watch`, where some files give no events.
const POLLING: Duration = Duration::from_millis(500);
const LOCK_RETRY: Duration = Duration::from_millis(50);
const THROWAWAY_LIFE: Duration = Duration::from_secs(5);
const IDLE_LIFE: Duration = Duration::from_secs(3 * 3600);
/// How often an idle workspace asks whether its directory is still there.
const IDLE_CHECK: Duration = Duration::from_secs(30);

/// A directory, and whether the workspace is the one for the calls of `rbuild cc` there.
pub type Address = (BString, bool);

pub enum Message {
    Request(Client, Box<Context>, Command),
    Report(ClientId, Report),
    /// The connection has closed.
    Gone(ClientId),
    Worker(ClientId, ActionId, std::thread::Result<Done>),
    /// File events are waiting, or a job slot has come free.
    Wake,
    /// Asks that any work which is due be started, and is dropped once it has been.
    CatchUp(tokio::sync::oneshot::Sender<()>),
    /// There are too many workspaces: end if idle.
    Retire,
    Stop,
}

pub struct Workspace {
    project: Project,
    mailbox: Mailbox,
    /// In the order of their arrival.
    activities: Vec<Activity>,
    claims: Claims,
    lock: DirectoryLock,
    /// Of the latest request.
    context: Option<Arc<Context>>,
    /// Of the latest requested build, for building on save.
    last_build: Option<(Arc<Context>, BuildOptions)>,
    /// The count of edits that builds have seen, requested or not.
    edits_built: u64,
    /// Clients of `rbuild watch`, each with the count of edits that it has seen.
    listeners: Vec<(Client, u64)>,
    last_request: Instant,
    /// When to do what idle time is for.
    chores_due: Option<Instant>,
    is_retiring: bool,
    is_stopping: bool,
}

impl Workspace {
    pub fn new((directory, is_launcher): Address, services: Arc<Services>, sender: Sender<Message>) -> Self {
        let (waker, reporter) = (sender.clone(), sender.clone());
        let mailbox = Mailbox {
            deliver: Arc::new(move |client, action, done| {
                drop(sender.send(Message::Worker(client, action, done)))
            }),
            report: Arc::new(move |client, report| drop(reporter.send(Message::Report(client, report)))),
            wake: Arc::new(move || drop(waker.send(Message::Wake))),
        };
        Self {
            lock: DirectoryLock::new(directory.as_path()),
            project: Project::new(directory, is_launcher, services, mailbox.wake.clone()),
            mailbox,
            activities: Vec::new(),
            claims: Claims::default(),
            context: None,
            last_build: None,
            edits_built: 0,
            listeners: Vec::new(),
            last_request: Instant::now(),
            chores_due: None,
            is_retiring: false,
            is_stopping: false,
        }
    }

    /// Serves until there is no reason to stay. `leave` then gives None, or mail that came just in time.
    pub fn run(mut self, inbox: &Receiver<Message>, leave: impl Fn() -> Option<Message>) {
        let mut has_more = false;
        loop {
            let first = match inbox.recv_timeout(if has_more { Duration::ZERO } else { self.patience() }) {
                Ok(message) => Some(message),
                Err(RecvTimeoutError::Timeout) => {
                    self.chores_due.get_or_insert_with(Instant::now);
                    None
                }
                Err(RecvTimeoutError::Disconnected) => return,
            };
            has_more = self.turn(first.into_iter().chain(inbox.try_iter().take(1024)));
            while self.may_leave() {
                self.project.leave_checkpoint();
                let Some(message) = leave() else { return };
                has_more = self.turn([message]);
            }
        }
    }

    fn patience(&self) -> Duration {
        match self.chores_due {
            _ if self.activities.iter().any(|activity| !activity.has_started()) => LOCK_RETRY,
            // The load average falls without a message.
            _ if !self.activities.iter().all(Activity::is_ahead) => Duration::from_secs(1),
            Some(due) => due.saturating_duration_since(Instant::now()),
            None if !self.listeners.is_empty() => POLLING,
            None if self.project.is_throwaway() => THROWAWAY_LIFE,
            None => IDLE_CHECK,
        }
    }

    fn may_leave(&self) -> bool {
        let idle = self.last_request.elapsed();
        let is_gone = || idle >= IDLE_CHECK && !self.project.db.root.as_path().is_dir();
        let life = if self.project.is_throwaway() { THROWAWAY_LIFE } else { IDLE_LIFE };
        self.activities.is_empty() && (self.is_stopping || self.is_retiring || idle >= life || is_gone())
    }

    fn activity(activities: &mut [Activity], client: ClientId) -> Option<&mut Activity> {
        activities.iter_mut().find(|activity| activity.client().id == client)
    }

    /// Says whether there is more to do at once.
    fn turn(&mut self, messages: impl IntoIterator<Item = Message>) -> bool {
        let (mut exits, mut returns, mut inquirers) = (Vec::new(), Vec::new(), Vec::new());
        for message in messages {
            match message {
                Message::Request(client, context, command) => {
                    let context = self.recognise_nesting(*context);
                    self.accept(client, Arc::new(context), command)
                }
                Message::Report(client, Report::Started { job, kill_target }) => {
                    Self::activity(&mut self.activities, client)
                        .into_iter()
                        .for_each(|activity| activity.job_started(job, kill_target));
                }
                Message::Report(client, Report::Exited { job, exit }) => {
                    exits.extend(self.job_exited(client, job, exit))
                }
                Message::Report(client, Report::Interrupted) | Message::Gone(client) => {
                    self.dismiss_listeners(|listener| listener == client);
                    if let Some(activity) = Self::activity(&mut self.activities, client) {
                        activity.interrupt(&mut self.project, &mut self.claims);
                    }
                }
                Message::Worker(client, action, done) => returns.push((
                    client,
                    action,
                    done.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                )),
                Message::Wake => drop(self.chores_due.get_or_insert_with(|| Instant::now() + SETTLING_TIME)),
                Message::CatchUp(inquirer) => inquirers.push(inquirer),
                Message::Retire => self.is_retiring = self.activities.is_empty() && self.listeners.is_empty(),
                Message::Stop => {
                    self.is_stopping = true;
                    self.project.drop_preambles();
                    self.dismiss_listeners(|_| true);
                    self.activities
                        .iter_mut()
                        .for_each(|activity| activity.interrupt(&mut self.project, &mut self.claims));
                }
            }
        }
        self.absorb(exits, returns);
        let has_more = self.advance();
        let are_chores_due =
            !inquirers.is_empty() || self.chores_due.is_some_and(|due| due <= Instant::now());
        if are_chores_due && self.activities.iter().all(Activity::is_ahead) && !self.is_stopping {
            self.do_chores();
            return self.advance() || has_more;
        }
        has_more
    }

    fn accept(&mut self, mut client: Client, context: Arc<Context>, command: Command) {
        (self.last_request, self.is_retiring, self.context) = (Instant::now(), false, Some(context.clone()));
        let mailbox = self.mailbox.clone();
        if let Command::Build(options) | Command::WarmUp(options) = &command
            && context.parents.is_empty()
            && !options.dry_run
        {
            self.last_build = Some((context.clone(), options.clone()));
        }
        match command {
            Command::Build(options) => {
                self.activities.push(Activity::Build(Box::new(Build::new(client, context, options, mailbox))))
            }
            Command::WarmUp(options) => {
                let (busy, nowhere) = (self.project.services().workers.busy(), unbounded_channel().0);
                client.finish(Summary::default());
                let rehearsal = Command::Build(BuildOptions { dry_run: true, ..options });
                self.accept(Client::new(ClientId::NOBODY, nowhere, busy), context, rehearsal)
            }
            Command::Verify(options) => self
                .activities
                .push(Activity::Verify(Box::new(Verification::new(client, context, options, mailbox)))),
            Command::AwaitEdit(seen) => {
                client.stand_by();
                self.project.count_build();
                self.project.serve(&context);
                self.listeners.push((client, seen));
                self.chores_due = Some(Instant::now());
            }
            Command::Compile(words) => {
                let mut build = Build::new(
                    client,
                    context,
                    BuildOptions { jobs: 1, failures: 1, ..BuildOptions::default() },
                    mailbox,
                );
                build.call = Some(words);
                self.activities.push(Activity::Build(Box::new(build)));
            }
            command => {
                // A question must not change the environment under a running build.
                match self.activities.iter().any(Activity::has_started) {
                    true => self.project.sync(),
                    false if inspect::needs_journal(&command) => self.project.attend(&context, true),
                    false => self.project.attend_without_journal(&context),
                }
                if let Err(error) = inspect::answer(&mut self.project, &context, command, &mut client) {
                    client.note(Level::Error, error);
                    client.finish(Summary { edits: self.project.edits, ..Summary::with_code(1) });
                }
            }
        }
    }

    fn job_exited(&mut self, client: ClientId, job: JobId, exit: Exit) -> Option<(ClientId, ActionId, Exit)> {
        match Self::activity(&mut self.activities, client)? {
            Activity::Build(build) => {
                Some((client, build.vacate(job, &exit, &mut self.project, &mut self.claims)?, exit))
            }
            Activity::Verify(verification) => {
                verification.job_exited(&mut self.project, job, &exit);
                None
            }
        }
    }

    /// One barrier serves all the work that has ended.
    fn absorb(&mut self, exits: Vec<(ClientId, ActionId, Exit)>, returns: Vec<(ClientId, ActionId, Done)>) {
        let Self { project, claims, activities, .. } = self;
        let is_opaque = |project: &mut Project, action| {
            project.prepare(action).is_none_or(|task| project.may_write_anything(task))
        };
        if exits.iter().any(|&(_, action, _)| is_opaque(project, action)) || !returns.is_empty() {
            project.disturb();
        }
        for (client, action, exit) in exits {
            if let Some(Activity::Build(build)) = Self::activity(activities, client) {
                build.job_exited(project, claims, action, exit);
            }
        }
        for (client, action, done) in returns {
            if let Some(Activity::Build(build)) = Self::activity(activities, client) {
                build.worker_done(project, claims, action, done);
            }
        }
    }
}
