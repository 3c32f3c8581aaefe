//! Turns an action into a job, and reads what the job left. Arguments are added only to learn the true
//! inputs or to save time, and never one that changes an output.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::BString;
use rbuild_protocol::{Context, Job, JobId, path_bytes};
use rustc_hash::FxHashSet;

use crate::cc::command::{NotCached, Recognised};
use crate::cc::compile::{Compile, Language, Listing};
use crate::cc::link::{Link, is_shared_library};
use crate::cc::preamble::is_own_file;
use crate::cc::toolchain::Family;
use crate::cc::{binary, shell};
use crate::frontend::depfile;
use crate::graph::ActionId;
use crate::graph::paths::join;
use crate::project::{Preamble, Produced, Project, reason, tool_job};
use crate::query::{self, LinkShape, Shape, Task, UnitShape};
use crate::services::{Services, is_system_file};

/// Where a job's results will be.
#[derive(Default)]
pub struct Harvest {
    pub outputs: Vec<PathBuf>,
    pub depfile: Option<PathBuf>,
    pub assembler_depfile: Option<PathBuf>,
    /// The build directory, for a link.
    linked_in: Option<PathBuf>,
    /// Holds the outputs of a compile that is done ahead of need.
    pub folder: Option<tempfile::TempDir>,
    pub preamble: Option<Arc<Preamble>>,
    /// Says whether the preamble has hidden no warning, where one could.
    pub vetting: Option<std::thread::JoinHandle<bool>>,
    /// For a unit with a preamble, whose depfile stays.
    pub earlier_depfile: Option<Vec<u8>>,
    /// Removed once they have been read.
    pub temporaries: Vec<PathBuf>,
}

impl Harvest {
    fn temporary(&mut self, services: &Services, job: JobId, extension: &str) -> PathBuf {
        let path = services.scratch.join(format!("{}.{extension}", job.0));
        self.temporaries.push(path.clone());
        path
    }

    /// Err if there is a depfile that cannot be understood.
    pub fn listed(&self) -> Result<Option<Vec<BString>>, String> {
        let Some((path, text)) = self.depfile.as_ref().and_then(|path| Some((path, fs::read(path).ok()?)))
        else {
            return Ok(None);
        };
        if self.linked_in.is_some() {
            return Ok(Some(depfile::parse_linker(&text)));
        }
        depfile::parse(&text)
            .map(|depfile| Some(depfile.inputs))
            .map_err(|error| format!("{}: {error}", path.display()))
    }

    /// A preamble changes what a depfile lists. The last one takes its place if the same files were read in
    /// the same order, and otherwise only a plain compile can write it.
    pub fn mend_depfile(&self, root: &[u8]) -> Option<()> {
        let (preamble, earlier) = self.preamble.as_ref().zip(self.earlier_depfile.as_ref())?;
        // Clang lists precompiled files by their absolute paths.
        let precompiled: FxHashSet<Vec<u8>> = preamble.paths().iter().map(|path| join(root, path)).collect();
        let is_precompiled = |path: &BString| precompiled.contains(&join(root, path));
        let (before_cut, after_cut): (Vec<_>, Vec<_>) =
            depfile::parse(earlier).ok()?.inputs.into_iter().partition(is_precompiled);
        let mut listed = self.listed().ok()??;
        listed.retain(|path| !is_precompiled(path) && !is_own_file(path, &preamble.folder));
        (before_cut == preamble.paths() && after_cut == listed).then_some(())?;
        fs::write(self.depfile.as_ref()?, earlier).ok()
    }

    pub fn collect(&self, services: &Services) -> Produced {
        let assembled =
            self.assembler_depfile.iter().filter_map(|path| depfile::parse(&fs::read(path).ok()?).ok());
        let mut produced = Produced {
            outputs: self.outputs.iter().map(|path| services.contents.output(path).ok()).collect(),
            listed: self.listed().ok().flatten(),
            read_by_assembler: assembled.flat_map(|depfile| depfile.inputs).collect(),
            precompiled: self.preamble.iter().flat_map(|preamble| preamble.files.clone()).collect(),
            copied_from: Vec::new(),
        };
        if let Some((preamble, listed)) = self.preamble.as_ref().zip(produced.listed.as_mut()) {
            listed.retain(|path| !is_own_file(path, &preamble.folder));
        }
        if let Some(root) = &self.linked_in {
            produced.copied_from =
                copied_from(root, &self.outputs[0], produced.listed.as_deref().unwrap_or_default());
        }
        produced
    }
}

impl Drop for Harvest {
    fn drop(&mut self) {
        self.temporaries.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

fn copied_from(root: &Path, program: &Path, listed: &[BString]) -> Vec<BString> {
    let mut libraries: Vec<BString> =
        listed.iter().filter(|path| is_shared_library(path) && !is_system_file(path)).cloned().collect();
    let program = if libraries.is_empty() { Vec::new() } else { fs::read(program).unwrap_or_default() };
    let copied = binary::copied_symbols(&program);
    let read =
        |path: &BString| fs::read(root.join(rbuild_protocol::AsPath::as_path(&path[..]))).unwrap_or_default();
    libraries.retain(|library| !copied.is_empty() && binary::defines_any(&read(library), &copied));
    libraries
}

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
