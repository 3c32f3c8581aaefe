//! `rbuild run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Result, anyhow, bail};
use rbuild_protocol::{AsPath, Command, Program, Reply, Summary, path_bytes};

use super::work::Work;

pub fn programs(work: &mut Work) -> Result<Result<Vec<Program>, Summary>> {
    let (summary, mut replies) = work.ask(Command::Programs)?;
    Ok(if let Some(Reply::Programs(programs)) = replies.pop() { Ok(programs) } else { Err(summary) })
}

fn choose(mut programs: Vec<Program>, name: Option<&OsString>, work: &Work) -> Result<Program> {
    programs.retain(|program| !program.is_library);
    let all: Vec<String> = programs.iter().map(|program| program.path.to_string()).collect();
    let has_other_than_tests = programs.iter().any(|program| !program.is_test);
    programs.retain(|program| match name {
        Some(name) => {
            program.path.as_path().ends_with(name)
                || work.project.directory.join(program.path.as_path()) == work.caller.started_in.join(name)
        }
        None => !program.is_test || !has_other_than_tests,
    });
    if let Some(exact) =
        programs.iter().position(|program| name.is_some_and(|name| program.path == path_bytes(name)))
    {
        return Ok(programs.swap_remove(exact));
    }
    match (programs.len(), name) {
        (1, _) => Ok(programs.remove(0)),
        _ if all.is_empty() => bail!("this project builds no program"),
        (0, Some(name)) => {
            bail!("there is no program `{}`; the programs are: {}", name.display(), all.join(", "))
        }
        _ => bail!("name the program to run: {}", all.join(", ")),
    }
}

/// Builds the program, and gives the command that runs it where the user stands, unless the build failed.
pub fn prepare(
    work: &mut Work,
    name: Option<&OsString>,
    arguments: &[OsString],
) -> Result<(Summary, Option<std::process::Command>)> {
    let mut chosen = programs(work)?.map(|programs| choose(programs, name, work));
    if matches!(chosen, Ok(Err(_))) && work.project.profile.is_none() {
        // The program may be one that the generator has yet to hear of.
        let summary = work.build(vec![work.project.manifest.clone()])?;
        chosen = if summary.code == 0 || summary.wrong_call {
            programs(work)?.map(|programs| choose(programs, name, work))
        } else {
            Err(summary)
        };
    }
    let program = match chosen {
        Ok(program) => program?,
        Err(summary) => return Ok((summary, None)),
    };
    let summary = work.build(vec![program.path.clone()])?;
    let mut command = std::process::Command::new(work.project.directory.join(program.path.as_path()));
    command.args(arguments).current_dir(&work.caller.started_in);
    Ok((summary, (summary.code == 0 && !work.options.dry_run).then_some(command)))
}

pub fn run(work: &mut Work, name: Option<&OsString>, arguments: &[OsString]) -> Result<Summary> {
    match prepare(work, name, arguments)? {
        (_, Some(mut command)) => {
            work.caller.daemon.dismiss_private();
            Err(anyhow!(command.exec()).context(format!("cannot run {}", command.get_program().display())))
        }
        (summary, None) => Ok(summary),
    }
}
