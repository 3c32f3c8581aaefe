//! Answers to questions about a project. Nothing here builds.

mod affected;
mod ninja;
mod why;

use bstr::{BString, ByteSlice};
use rbuild_protocol::{AsPath, Command, Context, Summary};

use crate::files::Stamp;
use crate::graph::FileId;
use crate::graph::paths::{canonical, join, split};
use crate::project::Project;
use crate::run::Client;

pub fn answer(
    project: &mut Project,
    context: &Context,
    command: Command,
    client: &mut Client,
) -> Result<(), String> {
    let text = match command {
        Command::Tool { name, arguments, options } => {
            return ninja::run(project, context, &name, &arguments, &options, client);
        }
        Command::Why(file) => {
            project.load(&context.manifest)?;
            why::explain(project, context, file.as_ref())?
        }
        Command::Affected(files) => {
            project.load(&context.manifest)?;
            affected::list(project, context, &files)?
        }
        Command::Build(_) | Command::Verify(_) | Command::Compile(_) => unreachable!("these are activities"),
    };
    client.print(text.as_bytes());
    client.finish(Summary::default());
    Ok(())
}

/// Every spelling by which the project knows a file that the user has named. The name is taken from
/// where the user stands, then from the build directory, and last as the end of a path.
fn spellings(project: &Project, context: &Context, name: &BString) -> Result<Vec<FileId>, String> {
    let db = &project.db;
    let wanted = [&context.started_in, &db.root]
        .map(|folder| Stamp::of(join(folder, name).as_path()).map(|stamp| stamp.identity()));
    let (name, recorded) = (canonical(name), project.journal.known_files());
    let mut known: Vec<FileId> = project
        .graph
        .files()
        .chain(recorded)
        .filter(|&file| split(&db.paths.get(file)).1 == split(&name).1)
        .collect();
    known.sort_unstable();
    known.dedup();
    let is_file = |identity: Option<(u64, u64)>, file| {
        identity.is_some() && Stamp::of(&db.absolute(file)).map(|stamp| stamp.identity()) == identity
    };
    let ends_with = |file| {
        db.paths.get(file).strip_suffix(&*name).is_some_and(|start| start.is_empty() || start.ends_with(b"/"))
    };
    let tests: [&dyn Fn(FileId) -> bool; 3] =
        [&|file| is_file(wanted[0], file), &|file| is_file(wanted[1], file), &ends_with];
    let found = tests
        .into_iter()
        .map(|test| known.iter().copied().filter(|&file| test(file)).collect::<Vec<_>>())
        .find(|found| !found.is_empty());
    found.ok_or_else(|| {
        format!(
            "nothing in this build reads or writes {}; headers are known once their units have been built",
            name.as_bstr()
        )
    })
}
