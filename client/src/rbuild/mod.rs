//! `rbuild`.

mod arguments;
mod daemon;
mod launcher;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use arguments::{Arguments, Options, Verb};
use clap::Parser;
use rbuild_protocol::{Command, Level, Reply, Summary, path_bytes};

use crate::context::Caller;
use crate::display::{Display, Json, Lines};
use crate::jobserver::Jobserver;
use crate::{project, session};

const WRONG_CALL: u8 = 2;

pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let Arguments { command, targets, options } = match &words[..] {
        // The compiler's flags are not rbuild's, and Make calls this for every unit.
        [_, verb, compiler, ..] if verb == "cc" && !compiler.as_encoded_bytes().starts_with(b"-") => {
            Arguments { command: Some(Verb::Cc { words: words[2..].to_vec() }), ..Arguments::default() }
        }
        _ => Arguments::parse_from(words),
    };
    let command = match command {
        Some(_) if !targets.is_empty() => Err(anyhow::anyhow!(
            "a command comes first; to build a target of the same name, use `rbuild build NAME`"
        )),
        command => Ok(command.unwrap_or(Verb::Build { targets })),
    };
    let code = command.and_then(|command| run(command, &options)).unwrap_or_else(|error| {
        let text = format!("{error:#}");
        Lines::new(false, None).note(Level::Error, text.as_bytes());
        if options.json {
            let mut json = Json::new(None);
            json.show(Reply::Note { level: Level::Error, text: text.into() });
            json.summarise(&Summary::with_code(1));
        }
        WRONG_CALL
    });
    code.into()
}

fn run(command: Verb, options: &Options) -> Result<u8> {
    if let Verb::Cc { words } = &command {
        return launcher::run(words);
    }
    let mut caller = Caller::new()?;
    caller.wants_daemon = !options.no_daemon;
    let command = match command {
        Verb::Status => return daemon::status(&caller, options.json),
        Verb::Cc { .. } => unreachable!("it needs no settings unless it compiles"),
        Verb::Stop => return daemon::stop(&caller),
        Verb::Cache(verb) => return daemon::cache(&caller, &verb, options.json),
        Verb::Build { targets } => return build(&mut caller, options, &targets),
        Verb::Why { file } => Command::Why(file.map(path_bytes)),
        Verb::Affected { files } => Command::Affected(files.iter().map(path_bytes).collect()),
        Verb::Verify { targets } => {
            let mut build = options.for_build(&targets);
            Jobserver::configure(
                &mut build,
                Some(options.jobs.unwrap_or_else(crate::jobserver::default_jobs)),
                |_, _| {},
            );
            Command::Verify(build)
        }
    };
    enter_project(options)?;
    let (request, mut display) =
        (caller.request(project::NINJA_MANIFEST.into(), command)?, Lines::new(options.verbose, None));
    let summary = session::run(&caller, &request, &mut display, None)?;
    display.close();
    Ok(exit_code(&summary))
}

fn enter_project(options: &Options) -> Result<()> {
    if let Some(directory) = &options.directory {
        std::env::set_current_dir(directory)
            .with_context(|| format!("cannot enter {}", directory.display()))?;
    }
    Ok(std::env::set_current_dir(project::find(&std::env::current_dir()?)?)?)
}

fn exit_code(summary: &Summary) -> u8 {
    match summary.code {
        0 => 0,
        Summary::INTERRUPTED => Summary::INTERRUPTED as u8,
        _ if summary.wrong_call => WRONG_CALL,
        _ => 1,
    }
}

fn build(caller: &mut Caller, options: &Options, targets: &[OsString]) -> Result<u8> {
    enter_project(options)?;
    let mut build = options.for_build(targets);
    let jobserver = Jobserver::configure(&mut build, options.jobs, |_, _| {});
    let request = caller.request(project::NINJA_MANIFEST.into(), Command::Build(build))?;
    let user = Some(caller.started_in.clone())
        .filter(|user| std::env::current_dir().is_ok_and(|here| here != *user));
    let summary = if options.json {
        let mut display = Json::new(user);
        session::run(caller, &request, &mut display, jobserver)
            .inspect(|summary| display.summarise(summary))?
    } else {
        let mut display = Lines::new(options.verbose, user);
        session::run(caller, &request, &mut display, jobserver)
            .inspect(|summary| display.summarise(summary, options.dry_run))?
    };
    Ok(exit_code(&summary))
}
