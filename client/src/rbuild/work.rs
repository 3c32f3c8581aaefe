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
        if !self.options.json {
            return Ok(self.ask(command)?.0);
        }
        let (request, mut json) = (self.request(command)?, self.json());
        exchange::run(&self.caller, &request, &mut json, None).inspect(|summary| json.summarise(summary))
    }

    pub fn json(&self) -> Json {
        Json::new(self.user(), self.keeps_output_clear)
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
        if self.options.json {
            let mut json = self.json();
            return self.build_shown_on(targets, &mut json).inspect(|summary| json.summarise(summary));
        }
        let mut lines = Lines::new(self.options.verbose, self.user(), self.keeps_output_clear);
        self.build_shown_on(targets, &mut lines)
            .inspect(|summary| lines.summarise(summary, self.options.dry_run))
    }

    /// Leaves the summary to the caller.
    pub fn build_shown_on(&mut self, targets: Vec<BString>, display: &mut dyn Display) -> Result<Summary> {
        let (build, jobserver) = self.build_options(targets);
        let request = self.request(Command::Build(build))?;
        let summary = exchange::run(&self.caller, &request, display, jobserver);
        if !self.options.dry_run {
            self.project.offer_compile_commands();
        }
        summary
    }
}
