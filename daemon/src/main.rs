//! `rbuildd`: reads its arguments, detaches if asked to, and serves.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use lexopt::Arg::{Long, Short};
use rbuild_daemon::server::{PROXY_VARIABLES, Residence, serve};
use rbuild_protocol::settings::Preferences;
use rbuild_protocol::system;
use rustix::process::{Resource, Rlimit};

const LEAST_FILES: u64 = 256;

const HELP: &str = "\
The rbuild daemon. Clients start it themselves; run it by hand only to watch it.

Usage: rbuildd [OPTIONS]

Options:
      --cache DIR       The cache directory, in place of RBUILD_CACHE_DIR
      --detach          Go to the background, and close standard output when ready
      --private SOCKET  Serve one client at SOCKET until standard input closes
  -h, --help            Print this help
  -V, --version         Print the version";

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("[rbuild] error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<()> {
    // SAFETY: nothing has been opened yet.
    unsafe { system::close_inherited_descriptors() };
    // SAFETY: no other thread has been started.
    PROXY_VARIABLES.iter().for_each(|name| unsafe { std::env::remove_var(name) });
    let (mut preferences, mut detach, mut private) =
        (Preferences::load().map_err(anyhow::Error::msg)?, false, None);
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("cache") => preferences.cache = std::path::absolute(parser.value()?)?,
            Long("detach") => detach = true,
            Long("private") => private = Some(PathBuf::from(parser.value()?)),
            Short('h') | Long("help") => {
                println!("{HELP}");
                return Ok(());
            }
            Short('V') | Long("version") => {
                println!("rbuildd {}", env!("CARGO_PKG_VERSION"));
                return Ok(());
            }
            other => bail!("{}; see rbuildd --help", other.unexpected()),
        }
    }
    if detach {
        // SAFETY: no other thread has been started.
        unsafe { system::detach() }.context("cannot go to the background")?;
    }
    std::env::set_current_dir("/")?;
    // Files in build directories are given the client's mode explicitly.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    let most_files = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });

    // The client then starts a private one, and leaves no such daemon to later clients.
    if private.is_none() && most_files.is_some_and(|most| most < LEAST_FILES) {
        bail!("a shared daemon needs {LEAST_FILES} file descriptors; raise `ulimit -Hn`");
    }

    let is_started_by_client = detach || private.is_some();
    let residence = match private {
        Some(socket) => Residence::private(socket)?,
        None => match Residence::shared(&preferences.cache)? {
            Some(residence) => residence,
            None if detach => return Ok(()),
            None => bail!("{} already has a daemon; `rbuild stop` ends it", preferences.cache.display()),
        },
    };
    serve(residence, &preferences, || {
        if is_started_by_client && let Ok(nowhere) = File::options().write(true).open("/dev/null") {
            let _ = rustix::stdio::dup2_stderr(&nowhere);
            let _ = rustix::stdio::dup2_stdout(&nowhere);
        }
    })
}
