//! Ninja's `-t` tools, with Ninja's output.

mod clean;
mod compdb;
mod deps;
mod listings;

use bstr::{BString, ByteSlice};
use lexopt::Arg;
use rbuild_protocol::{AsPath, BuildOptions, Context, Level, Summary, path_bytes};

use crate::files::Stamp;
use crate::graph::{FileId, nearest, unknown};
use crate::project::Project;
use crate::run::Client;

type Run = fn(&mut Tool) -> Result<(), String>;

/// A name, what it does, its flags (one that ends in `=` has a value), and its usage.
struct Entry(&'static str, &'static str, &'static [&'static str], &'static str, Run);

const TOOLS: &[Entry] = &[
    Entry("clean", "clean built files", &["g", "r"], clean::USAGE, clean::clean),
    Entry(
        "commands",
        "list all commands required to rebuild given targets",
        &["s"],
        listings::COMMANDS_USAGE,
        listings::commands,
    ),
    Entry(
        "inputs",
        "list all inputs required to rebuild given targets",
        &["0print0", "Eno-shell-escape", "ddependency-order"],
        listings::INPUTS_USAGE,
        listings::inputs,
    ),
    Entry(
        "multi-inputs",
        "print one or more sets of inputs required to build targets",
        &["0print0", "ddelimiter="],
        listings::MULTI_INPUTS_USAGE,
        listings::multi_inputs,
    ),
    Entry(
        "deps",
        "show dependencies stored in the deps log",
        &[],
        "usage: ninja -t deps [targets]\n",
        deps::deps,
    ),
    Entry(
        "missingdeps",
        "check deps log dependencies on generated files",
        &[],
        "usage: ninja -t missingdeps [targets]\n",
        deps::missing,
    ),
    Entry(
        "graph",
        "output graphviz dot file for targets",
        &[],
        "usage: ninja -t graph [targets]\n",
        listings::graph,
    ),
    Entry("query", "show inputs/outputs for a path", &[], "usage: ninja -t query targets\n", listings::query),
    Entry(
        "targets",
        "list targets by their rule or depth in the DAG",
        &[],
        "usage: ninja -t targets [all | depth N | rule [NAME]]\n",
        listings::targets,
    ),
    Entry("compdb", "dump JSON compilation database to stdout", &["x"], compdb::USAGE, compdb::for_rules),
    Entry(
        "compdb-targets",
        "dump JSON compilation database for a given list of targets to stdout",
        &["x"],
        compdb::TARGETS_USAGE,
        compdb::for_targets,
    ),
    Entry(
        "recompact",
        "recompacts ninja-internal data structures",
        &[],
        "usage: ninja -t recompact\n",
        recompact,
    ),
    Entry(
        "restat",
        "restats all outputs in the build log",
        &[],
        "usage: ninja -t restat [outputs]\n",
        restat,
    ),
    Entry("rules", "list all rules", &["d"], listings::RULES_USAGE, listings::rules),
    Entry(
        "cleandead",
        "clean built files that are no longer produced by the manifest",
        &[],
        "usage: ninja -t cleandead\n",
        clean::dead,
    ),
];

struct Tool<'a> {
    project: &'a mut Project,
    options: &'a BuildOptions,
    client: &'a Client,
    flags: Vec<(char, BString)>,
    operands: Vec<BString>,
    out: Vec<u8>,
    code: i32,
}

impl Tool<'_> {
    fn has(&self, flag: char) -> bool {
        self.flags.iter().any(|&(given, _)| given == flag)
    }

    fn targets(&self) -> Result<Vec<FileId>, String> {
        self.project.graph.targets(&self.project.db.paths, &self.operands)
    }

    /// Writes a line in which each `{}` stands for the next file's path.
    fn line(&mut self, pattern: &str, files: &[FileId]) {
        for (index, piece) in pattern.split("{}").enumerate() {
            self.out.extend_from_slice(piece.as_bytes());
            files
                .get(index)
                .into_iter()
                .for_each(|&file| self.project.db.paths.append_to(file, &mut self.out));
        }
        self.out.push(b'\n');
    }

    fn complain(&mut self, level: Level, text: impl Into<BString>) {
        self.client.print(&std::mem::take(&mut self.out));
        self.client.note(level, text);
        self.code = 1;
    }

    fn parse(&mut self, arguments: &[BString], known: &[&str]) -> Option<()> {
        let mut parser =
            lexopt::Parser::from_args(arguments.iter().map(|argument| argument.as_path().to_owned()));
        while let Some(argument) = parser.next().ok()? {
            let flag = match argument {
                Arg::Short(letter) => known.iter().find(|flag| flag.starts_with(letter))?,
                Arg::Long(name) => known.iter().find(|flag| flag[1..].trim_end_matches('=') == name)?,
                Arg::Value(operand) => {
                    self.operands.push(path_bytes(operand));
                    continue;
                }
            };
            let value =
                if flag.ends_with('=') { path_bytes(parser.value().ok()?) } else { BString::default() };
            self.flags.push((flag.chars().next()?, value));
        }
        Some(())
    }
}

pub fn run(
    project: &mut Project,
    context: &Context,
    name: &str,
    arguments: &[BString],
    options: &BuildOptions,
    client: &mut Client,
) -> Result<(), String> {
    let mut tool =
        Tool { project, options, client, flags: Vec::new(), operands: Vec::new(), out: Vec::new(), code: 0 };
    match TOOLS.iter().find(|entry| entry.0 == name) {
        None if name == "list" => {
            tool.line("ninja subtools:", &[]);
            TOOLS
                .iter()
                .for_each(|Entry(name, purpose, ..)| tool.line(&format!("{name:>11}  {purpose}"), &[]));
        }
        None => tool
            .complain(Level::Fatal, unknown("tool", name, nearest(name, TOOLS.iter().map(|entry| entry.0)))),
        Some(Entry(_, _, flags, usage, _)) if tool.parse(arguments, flags).is_none() => {
            (tool.out, tool.code) = (usage.as_bytes().into(), 1)
        }
        Some(Entry(.., run)) => {
            // A generator calls `restat` while its manifest may be half written.
            if name != "restat" {
                tool.project.load(context)?;
            }
            run(&mut tool).unwrap_or_else(|error| tool.complain(Level::Error, error));
        }
    }
    let Tool { out, code, .. } = tool;
    client.print(&out);
    client.finish(Summary::with_code(code));
    Ok(())
}

fn rewrite_log(
    tool: &mut Tool,
    edit: impl FnOnce(&mut crate::frontend::ninja::log::Log),
) -> Result<(), String> {
    if tool.project.rewrite_ninja_log(edit).map_err(|error| format!("failed recompaction: {error}"))? {
        tool.client.note(Level::Warning, "build log version is too old; starting over");
    }
    Ok(())
}

fn recompact(tool: &mut Tool) -> Result<(), String> {
    rewrite_log(tool, |_| {})
}

/// rbuild's own records need nothing: they go by stamps, not by which file is newer.
fn restat(tool: &mut Tool) -> Result<(), String> {
    let (root, named) =
        (tool.project.db.locate(b""), rustc_hash::FxHashSet::from_iter(std::mem::take(&mut tool.operands)));
    rewrite_log(tool, |log| {
        for (output, entry) in
            log.entries.iter_mut().filter(|(output, _)| named.is_empty() || named.contains(output.as_bstr()))
        {
            entry.time = Stamp::of(&root.join(output.as_path())).map_or(0, |stamp| stamp.modified);
        }
    })
}
