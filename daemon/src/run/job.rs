//! Turns an action into a job. Arguments are added only to learn the true inputs or to save time, and never
//! one that changes an output.

use std::fs;

use bstr::BString;
use rbuild_protocol::{Context, Job, JobId, path_bytes};

use super::harvest::Harvest;
use crate::cc::command::{NotCached, Recognised};
use crate::cc::compile::{Compile, Listing};
use crate::cc::language::Language;
use crate::cc::link::Link;
use crate::cc::shell;
use crate::cc::toolchain::Family;
use crate::graph::ActionId;
use crate::project::{Project, reason, tool_job};
use crate::query::{self, LinkShape, Shape, Task, UnitShape};

/// A shell is spared where it would only remove quotes. A bare name could be one of its built-ins.
fn as_written(script: &BString) -> Job {
    let words = shell::first_command(script)
        .filter(|(_, rest)| rest.is_none())
        .map(|(words, _)| words)
        .unwrap_or_default();
    let names_a_file =
        words.first().is_some_and(|program| program.contains(&b'/') && !program.contains(&b'='));
    Job { script: script.clone(), arguments: if names_a_file { words } else { Vec::new() }, ..Job::default() }
}

/// For a command that is known to name a program, and may be too long for the shell.
pub fn without_shell(script: &BString) -> Job {
    let words =
        shell::first_command(script).filter(|(words, rest)| rest.is_none() && !words[0].contains(&b'='));
    Job {
        script: script.clone(),
        arguments: words.map(|(words, _)| words).unwrap_or_default(),
        ..Job::default()
    }
}

/// The flags that every cached compile gets. `words` already asks for a depfile.
pub fn add_compile_flags(
    words: &mut Vec<BString>,
    project: &Project,
    unit: &UnitShape,
    job: JobId,
    harvest: &mut Harvest,
) {
    let (setup, toolchain) = (unit.setup.setup(&project.db), &unit.tool(&project.db).toolchain);
    // GCC writes all its options into an object for link-time optimisation.
    if setup.is_lto() && toolchain.family == Some(Family::Gcc) {
        return;
    }
    words.extend(setup.colour_flag());
    // The assembler then works while the compiler does.
    if toolchain.family == Some(Family::Gcc)
        && setup.language != Language::Assembly
        && !unit.makes_precompiled_header
    {
        words.push("-pipe".into());
    }
    if unit.asks_assembler(&project.db) {
        let path = harvest.temporary(project.services(), job, "as.d");
        words.extend(["-Xassembler".into(), "--MD".into(), "-Xassembler".into(), path_bytes(&path)]);
        harvest.assembler_depfile = Some(path);
    }
}

fn compile_job(
    project: &Project,
    unit: &UnitShape,
    compile: Compile,
    id: JobId,
    harvest: &mut Harvest,
    context: &Context,
) -> Job {
    let mut words = compile.words;
    match compile.listing {
        // Clang warns of a depfile that plain assembly has no use for.
        Listing::None if compile.source.ends_with(b".s") => {}
        Listing::None => {
            let path = harvest.temporary(project.services(), id, "d");
            words.extend(["-MD".into(), "-MF".into(), path_bytes(&path)]);
            harvest.depfile = Some(path);
        }
        Listing::UserHeaders if unit.lists_all => {
            words.iter_mut().filter(|word| *word == "-MMD").for_each(|word| *word = "-MD".into())
        }
        _ => {}
    }
    add_compile_flags(&mut words, project, unit, id, harvest);
    tool_job(words, unit.tool(&project.db), context)
}

fn link_job(
    project: &Project,
    shape: &LinkShape,
    link: Link,
    id: JobId,
    harvest: &mut Harvest,
    context: &Context,
) -> Job {
    let (mut words, tool) = (link.call.words, shape.tool(&project.db));
    harvest.linked_in = Some(project.db.locate(b""));
    harvest.depfile = link.depfile.map(|path| project.db.locate(&path));
    // A wrapper may run the linker where this daemon's files are not.
    let is_wrapped = [&link.not_cached, &tool.not_cached]
        .iter()
        .any(|reason| matches!(reason, Some(NotCached::Wrapper(_))));
    if is_wrapped {
        return without_shell(&shell::join_call(&words));
    }
    if harvest.depfile.is_none() && tool.toolchain.lists_inputs {
        let path = harvest.temporary(project.services(), id, "d");
        words.push([&b"-Wl,--dependency-file="[..], &path_bytes(&path)].concat().into());
        harvest.depfile = Some(path);
    }
    tool_job(words, tool, context)
}

/// Makes the folders and the response file that the action's commands need.
pub fn set_stage(project: &Project, id: ActionId, task: Task) -> Result<(), String> {
    let (db, action) = (&project.db, &project.graph[id]);
    let depfile = project.graph.path(&db.paths, action, "depfile").map(|path| db.locate(&path));
    for path in action.outputs.iter().map(|&output| db.absolute(output)).chain(depfile) {
        let folder = path.parent().unwrap_or(&path);
        project
            .owner
            .create_folders(folder)
            .map_err(|error| format!("mkdir({}): {}", folder.display(), reason(&error)))?;
    }
    let Some((path, contents)) = &task.fields(db).response else { return Ok(()) };
    project
        .owner
        .write(&db.locate(path), contents)
        .map_err(|error| format!("cannot write {path}: {}", reason(&error)))
}

pub fn prepare(
    project: &Project,
    id: ActionId,
    task: Task,
    job: JobId,
    context: &Context,
    keep_depfile: bool,
) -> (Job, Harvest) {
    let (db, action) = (&project.db, &project.graph[id]);
    let (fields, shape) = (task.fields(db), query::shape(db, task));
    let mut harvest = Harvest::default();
    harvest.outputs = shape.outputs().iter().map(|&output| db.absolute(output)).collect();
    harvest.depfile = project.graph.path(&db.paths, action, "depfile").map(|path| db.locate(&path));
    harvest.temporaries.extend(
        harvest
            .depfile
            .clone()
            .filter(|path| !fields.keeps_depfile && !keep_depfile && !path.starts_with("/dev/null")),
    );
    let job = match (shape, query::recognise(db, task)) {
        (Shape::Unit(unit), Some(Recognised::Compile(compile))) => {
            // An old side output or depfile must not pass for a new one.
            compile
                .side_outputs()
                .iter()
                .chain(&compile.depfile)
                .for_each(|path| drop(fs::remove_file(db.locate(path))));
            harvest.depfile = compile.depfile.as_ref().map(|path| db.locate(path)).or(harvest.depfile.take());
            match unit.tracked_only(db) {
                Some(_) => as_written(&fields.command),
                None => compile_job(project, unit, compile, job, &mut harvest, context),
            }
        }
        (Shape::Link(shape), Some(Recognised::Link(link))) => {
            link_job(project, shape, link, job, &mut harvest, context)
        }
        (Shape::Archive(shape), Some(Recognised::Archive(archive))) => {
            let _ = fs::remove_file(&harvest.outputs[0]);
            // GNU ar writes the index that ranlib would.
            match shape.uses_binutils(db) {
                true => Job { arguments: archive.words, ..Job::default() },
                false => as_written(&archive.script(&archive.output)),
            }
        }
        _ => as_written(&fields.command),
    };
    (Job { console: action.uses_console(), ..job }, harvest)
}

pub fn post_build(project: &Project, task: Task) -> Option<Job> {
    matches!(query::shape(&project.db, task), Shape::Link(link) if link.has_post_build).then_some(())?;
    let Recognised::Link(link) = query::recognise(&project.db, task)? else { return None };
    link.post_build.map(|script| Job { script, ..Job::default() })
}
