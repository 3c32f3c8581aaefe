//! The caller's situation, which every request carries.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use rbuild_protocol::settings::Preferences;
use rbuild_protocol::{AsPath, Command, Context, Environment, Request, path_bytes, system};

use crate::connect::Daemon;
use crate::project::Project;

pub struct Caller {
    pub daemon: Daemon,
    pub preferences: Preferences,
    pub started_in: PathBuf,
    pub wants_daemon: bool,
}

impl Caller {
    pub fn new() -> Result<Self> {
        let preferences = Preferences::load().map_err(anyhow::Error::msg)?;
        let started_in = std::env::current_dir().unwrap_or_default();
        Ok(Self {
            daemon: Daemon::for_cache(&preferences.cache),
            preferences,
            started_in,
            wants_daemon: true,
        })
    }

    /// For the current directory, in which the jobs will run.
    pub fn request(&mut self, project: &Project, command: Command) -> Result<Request> {
        let directory = std::env::current_dir().context("cannot read the current directory")?;
        let here = directory.metadata()?;
        // `sudo rbuild install` must not leave a daemon of root's in a user's directory.
        self.wants_daemon &= system::user() != 0 || here.uid() == 0 || std::env::var_os("SUDO_UID").is_none();
        let mut environment = Environment::of_this_process();
        // What a shell would make of it. Compilers put it in debug information.
        let is_here = |path: &Path| {
            path.is_absolute()
                && path.metadata().is_ok_and(|there| (there.dev(), there.ino()) == (here.dev(), here.ino()))
        };
        if !environment.get("PWD").is_some_and(|path| is_here(path.as_path())) {
            environment.set("PWD", path_bytes(&directory));
        }
        let umask = rustix::process::umask(rustix::fs::Mode::empty());
        rustix::process::umask(umask);
        let context = Context {
            directory: path_bytes(directory),
            started_in: path_bytes(&self.started_in),
            manifest: project.manifest.clone(),
            profile: project.profile.clone(),
            environment,
            umask: umask.as_raw_mode(),
            settings: self.preferences.settings.clone(),
            process: std::process::id(),
            parents: self.daemon.parent.jobs.clone(),
        };
        Ok(Request::Work { context: Box::new(context), command })
    }
}
