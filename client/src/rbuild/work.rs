//! Requests to the daemon about the project at hand.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::BString;
use rbuild_protocol::{BuildOptions, Command, Reply, Summary};

use super::arguments::Options;
use crate::context::Caller;
use crate::display::{Display, Json, Lines};
use crate::exchange;
use crate::jobserver::Jobserver;
use crate::project::{Choice, Project};

pub struct Work<'a> {
    pub caller: Caller,
    pub project: Project,
    pub options: &'a Options,
    /// Standard output is for something else than the build.
    pub keeps_output_clear: bool,
    /// More requests may follow a build.
    pub follows_up: bool,
}

/// Shows messages, and keeps the replies that are data.
struct Answers(Lines, Vec<Reply>);

impl Display for Answers {
    fn show(&mut self, reply: Reply) {
        match reply {
            Reply::Programs(_) | Reply::Command(_) => self.1.push(reply),
            reply => self.0.show(reply),
        }
    }

    fn tick(&mut self) {
        self.0.tick();
    }
}

impl<'a> Work<'a> {
    pub fn enter(caller: Caller, options: &'a Options, may_configure: bool) -> Result<Self> {
        let choice =
            Choice { profile: options.profile.as_deref(), preset: options.preset.as_deref(), may_configure };
        Ok(Self::of(caller, Project::find(&options.start()?, choice)?, options))
    }

    pub fn of(caller: Caller, project: Project, options: &'a Options) -> Self {
        Self { caller, project, options, keeps_output_clear: false, follows_up: true }
    }

    /// Where the user stands, if not in the build directory.
    fn user(&self) -> Option<PathBuf> {
        Some(self.caller.started_in.clone()).filter(|user| *user != self.project.directory)
    }

    fn request(&mut self, command: Command) -> Result<rbuild_protocol::Request> {
        let directory = &self.project.directory;
        // The user may have removed it since `rbuild watch` began.
        let made = if self.project.profile.is_some() { std::fs::create_dir_all(directory) } else { Ok(()) };
        made.and_then(|()| std::env::set_current_dir(directory))
            .with_context(|| format!("cannot enter {}", directory.display()))?;
        self.caller.request(&self.project, command)
    }

    pub fn ask(&mut self, command: Command) -> Result<(Summary, Vec<Reply>)> {
        let (request, mut answers) =
            (self.request(command)?, Answers(Lines::new(self.options.verbose, None, false), Vec::new()));
        let summary = exchange::run(&self.caller, &request, &mut answers, None)?;
        answers.0.close();
        Ok((summary, answers.1))
    }

    /// For a command whose answer is for the user.
    pub fn tell(&mut self, command: Command) -> Result<Summary> {
        match self.options.json {
            true => self.exchange_as_json(command, None),
            false => Ok(self.ask(command)?.0),
        }
    }

    fn exchange_as_json(&mut self, command: Command, jobserver: Option<Jobserver>) -> Result<Summary> {
        let (request, mut display) =
            (self.request(command)?, Json::new(self.user(), self.keeps_output_clear));
        exchange::run(&self.caller, &request, &mut display, jobserver)
            .inspect(|summary| display.summarise(summary))
    }

    pub fn build_options(&self, targets: Vec<BString>) -> (BuildOptions, Option<Jobserver>) {
        let Options { failures, load, dry_run, verbose, json, jobs, .. } = *self.options;
        let load = load.filter(|&load| load > 0.0);
        let mut build = BuildOptions {
            targets,
            failures,
            load,
            dry_run,
            verbose,
            takes_any_file: true,
            recalls_warnings: json,
            is_followed_up: self.follows_up,
            ..BuildOptions::default()
        };
        let jobserver = Jobserver::configure(&mut build, jobs, |_, _| {});
        (build, jobserver)
    }

    pub fn build(&mut self, targets: Vec<BString>) -> Result<Summary> {
        let (build, jobserver) = self.build_options(targets);
        if self.options.json {
            return self.exchange_as_json(Command::Build(build), jobserver);
        }
        let (request, options) = (self.request(Command::Build(build))?, self.options);
        let mut display = Lines::new(options.verbose, self.user(), self.keeps_output_clear);
        exchange::run(&self.caller, &request, &mut display, jobserver)
            .inspect(|summary| display.summarise(summary, options.dry_run))
    }
}
