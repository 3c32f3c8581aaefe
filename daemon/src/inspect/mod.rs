//! Answers to questions about a project. Nothing here builds.

mod affected;
mod doctor;
mod lint;
mod ninja;
mod programs;
mod report;
mod show;
mod why;

use rbuild_protocol::{AsPath, Command, Context, Level, Reply, Summary};
use show::Shown;

use crate::project::Project;
use crate::run::Client;

pub fn needs_journal(command: &Command) -> bool {
    !matches!(command, Command::Tool { name, .. } if !name.ends_with("deps"))
}

pub fn answer(
    project: &mut Project,
    context: &Context,
    command: Command,
    client: &mut Client,
) -> Result<(), String> {
    if let Command::Tool { name, arguments, options } = &command {
        return ninja::run(project, context, name, arguments, options, client);
    }
    if !project.is_launcher {
        project.load(context)?;
    }
    match command {
        Command::Why(_) if project.is_launcher && project.journal.records().next().is_none() => {
            client.finish(Summary { is_declined: true, ..Summary::default() })
        }
        Command::Why(file) if project.is_launcher => {
            client.print(why::explain_calls(project, context, file.as_ref())?.as_bytes())
        }
        Command::Why(file) => client.print(why::explain(project, context, file.as_ref())?.as_bytes()),
        Command::Affected(files) => client.print(affected::list(project, context, &files)?.as_bytes()),
        Command::Export(path) => {
            let report =
                project.export(path.as_path()).map_err(|error| format!("cannot write {path}: {error}"))?;
            client.note(Level::Info, report)
        }
        Command::Lint => {
            let findings = lint::lint(project)?;
            client.print(findings.text(project).as_bytes());
            client.finish(Summary::with_code((findings.count() > 0).into()))
        }
        Command::Doctor => client.print(doctor::examine(project, context).as_bytes()),
        Command::Report(page) => client.print(report::write(project, page.as_path())?.as_bytes()),
        Command::Programs => client.send(Reply::Programs(programs::list(project))),
        Command::Show(stage, file) => match show::show(project, context, stage, &file)? {
            Shown::Text(text) => client.print(text.as_bytes()),
            Shown::Command(words) => client.send(Reply::Command(words)),
        },
        _ => unreachable!("the workspace serves the other commands"),
    }
    client.finish(Summary::default());
    Ok(())
}
