//! `rbuild`.

mod arguments;
mod daemon;
mod launcher;
mod run;
mod show;
mod test;
mod test_runner;
mod watch;
mod work;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use arguments::{Arguments, CacheVerb, Options, Repeated, Verb};
use clap::{CommandFactory, Parser};
use rbuild_protocol::{CacheCommand, Command, Level, Reply, Summary, path_bytes};
use work::Work;

use crate::context::Caller;
use crate::display::{Display, Json, Lines};
use crate::project::{Failed, Project, init};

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
    let keeps_output_clear = command.as_ref().is_some_and(Verb::keeps_output_clear);
    let code = dispatch(command, targets, &options).unwrap_or_else(|error| {
        let text = format!("{error:#}");
        Lines::new(false, None, false).note(Level::Error, text.as_bytes());
        if options.json {
            let mut json = Json::new(None, keeps_output_clear);
            json.show(Reply::Note { level: Level::Error, text: text.into() });
            json.summarise(&Summary::with_code(1));
        }
        if error.is::<Failed>() { 1 } else { WRONG_CALL }
    });
    code.into()
}

fn suggest_commands(word: &OsStr) {
    let command = Arguments::command();
    let verbs = command.get_subcommands().map(clap::Command::get_name);
    let near = verbs.filter(|verb| strsim::damerau_levenshtein(verb, &word.to_string_lossy()) == 1);
    let near = near.chain((word == "help").then_some("--help"));
    let near = Vec::from_iter(near.map(|verb| format!("`rbuild {verb}`")));
    if !near.is_empty() {
        eprintln!("[rbuild] if you meant a command, try {}", near.join(" or "));
    }
}

fn dispatch(command: Option<Verb>, targets: Vec<OsString>, options: &Options) -> Result<u8> {
    ensure!(
        command.is_none() || targets.is_empty(),
        "a command comes first; to build a target of the same name, use `rbuild build NAME`"
    );
    let command = command.unwrap_or(Verb::Repeatable(Repeated::Build { targets }));
    ensure!(!(options.dry_run && command.lacks_dry_run()), "this command has no dry run; leave out -n");
    ensure!(!(options.json && command.lacks_json()), "this command prints no JSON; leave out --json");
    let keeps_output_clear = command.keeps_output_clear();
    let caller = || Caller::new().map(|caller| Caller { wants_daemon: !options.no_daemon, ..caller });
    // Only the first configures a project that has no build directory.
    let built =
        || anyhow::Ok(Work { keeps_output_clear, ..Work::enter(caller()?, options, !options.dry_run)? });
    let existing = || Work::enter(caller()?, options, false);
    let names = |names: &[OsString]| names.iter().map(path_bytes).collect::<Vec<_>>();
    // Before the project is entered, which changes the current directory.
    let place = |file: PathBuf| anyhow::Ok(path_bytes(options.start()?.join(file)));
    let summary = match command {
        Verb::Cc { words } => return launcher::run(&words),
        Verb::Status => return daemon::status(&caller()?, options.json),
        Verb::Stop => return daemon::stop(&caller()?),
        Verb::Cache(verb) => {
            let in_daemon = |command| daemon::cache(&caller()?, command, options.json);
            match verb {
                CacheVerb::Stats => in_daemon(CacheCommand::Stats { json: options.json })?,
                CacheVerb::Trim => in_daemon(CacheCommand::Trim)?,
                CacheVerb::Clear => in_daemon(CacheCommand::Clear)?,
                CacheVerb::Import { file } => in_daemon(CacheCommand::Import(place(file)?))?,
                CacheVerb::Export { file } => {
                    let command = Command::Export(place(file)?);
                    existing()?.tell(command)?
                }
            }
        }
        Verb::Init => return init::write_manifest(&options.start()?).map(|()| 0),
        Verb::Completions { shell } => {
            clap_complete::generate(shell, &mut Arguments::command(), "rbuild", &mut std::io::stdout());
            return Ok(0);
        }
        Verb::Repeatable(Repeated::Build { targets }) => {
            let summary = Work { follows_up: false, ..built()? }.build(names(&targets))?;
            targets.first().filter(|_| summary.wrong_call).inspect(|word| suggest_commands(word));
            summary
        }
        Verb::Repeatable(Repeated::Run(run)) => {
            run::run(&mut built()?, run.program.as_ref(), &run.arguments)?
        }
        Verb::Repeatable(Repeated::Test(test)) => {
            test::run(&mut built()?, test.filter.as_deref(), test.affected)?
        }
        Verb::Watch { repeated } => {
            watch::watch(&mut built()?, &repeated.unwrap_or(Repeated::Build { targets: Vec::new() }))?
        }
        Verb::Show { stage, file } => show::show(&mut built()?, stage, &file)?,
        Verb::Why { file } => {
            let question = Command::Why(file.map(path_bytes));
            match existing() {
                Ok(mut work) => work.tell(question)?,
                Err(no_project) => {
                    let mut work = Work::of(caller()?, Project::of_calls(options.start()?), options);
                    Some(work.tell(question)?).filter(|summary| !summary.is_declined).ok_or_else(|| {
                        anyhow!("{no_project}. After `rbuild cc`, ask in the folder that the compiler ran in")
                    })?
                }
            }
        }
        Verb::Affected { files } => existing()?.tell(Command::Affected(names(&files)))?,
        Verb::Lint => existing()?.tell(Command::Lint)?,
        Verb::Doctor => built()?.tell(Command::Doctor)?,
        Verb::Report { output } => {
            let (page, mut work) = (output.map(place).transpose()?, existing()?);
            let page = page.unwrap_or_else(|| path_bytes(work.project.directory.join("rbuild-report.html")));
            work.tell(Command::Report(page))?
        }
        Verb::Clean => {
            let mut work = existing()?;
            work.tell(Command::Tool {
                name: "clean".into(),
                arguments: Vec::new(),
                options: work.build_options(Vec::new()).0,
            })?
        }
        Verb::Verify { targets } => {
            let mut work = existing()?;
            let (mut build, jobserver) = work.build_options(names(&targets));
            build.jobs = if jobserver.is_some() { 1 } else { build.jobs };
            work.tell(Command::Verify(build))?
        }
    };
    Ok(match summary.code {
        0 => 0,
        Summary::INTERRUPTED => Summary::INTERRUPTED as u8,
        _ if summary.wrong_call => WRONG_CALL,
        _ => 1,
    })
}
