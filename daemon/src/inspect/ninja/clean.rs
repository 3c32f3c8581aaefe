//! `-t clean` and `-t cleandead`.

use std::fs;
use std::io::{self, ErrorKind};

use bstr::BString;
use rbuild_protocol::{Level, cores};
use rustc_hash::FxHashSet;

use super::Tool;
use crate::frontend::ninja::log::Log;
use crate::graph::ActionId;
use crate::project::reason;

pub const USAGE: &str = "usage: ninja -t clean [options] [targets]

options:
  -g     also clean files marked as ninja generator output
  -r     interpret targets as a list of rules to clean instead
";

pub fn clean(tool: &mut Tool) -> Result<(), String> {
    if tool.has('r') && tool.operands.is_empty() {
        return Err("expected a rule to clean".into());
    }
    load_dyndeps(tool);
    let (project, graph) = (&*tool.project, &tool.project.graph);
    let all = graph.actions.iter().map(|action| action.id());
    let actions: Vec<ActionId> = if tool.has('r') {
        if let Some(unknown) =
            tool.operands.iter().find(|&name| graph.rules.iter().all(|rule| rule.name != *name))
        {
            return Err(format!("unknown rule '{unknown}'"));
        }
        all.filter(|&id| tool.operands.contains(&graph.rule(&graph[id]).name)).collect()
    } else if tool.operands.is_empty() {
        all.filter(|&id| tool.has('g') || !project.is_generator(id)).collect()
    } else {
        graph.needed_by(&tool.targets()?).into_iter().rev().collect()
    };
    let files = actions.iter().map(|&id| &graph[id]).filter(|action| !action.is_phony()).flat_map(|action| {
        let outputs = action.outputs.iter().map(|&output| BString::from(&project.db.paths.get(output)[..]));
        outputs.chain(
            ["depfile", "rspfile"].into_iter().filter_map(|name| graph.path(&project.db.paths, action, name)),
        )
    });
    let files = files.collect();
    remove(tool, files);
    Ok(())
}

/// Removes what was once built and is now neither an input nor an output.
pub fn dead(tool: &mut Tool) -> Result<(), String> {
    load_dyndeps(tool);
    let project = &*tool.project;
    let is_dead =
        |path: &BString| project.db.paths.find(path).is_none_or(|file| !project.graph.mentions(file));
    let files = Log::read(&project.ninja_log_path()).entries.into_keys().filter(is_dead).collect();
    remove(tool, files);
    Ok(())
}

fn load_dyndeps(tool: &mut Tool) {
    let files: FxHashSet<_> = tool.project.graph.actions.iter().filter_map(|action| action.dyndep).collect();
    // One that has not been built adds nothing to remove.
    files.into_iter().for_each(|file| drop(tool.project.load_dyndep(file)));
}

fn remove(tool: &mut Tool, files: Vec<BString>) {
    let (is_dry, mut seen, mut count) = (tool.options.dry_run, FxHashSet::default(), 0);
    let is_verbose = tool.options.verbose || is_dry;
    tool.out.extend_from_slice(if is_verbose { b"Cleaning...\n" } else { b"Cleaning... " });
    let files = files.iter().filter(|&file| seen.insert(file));
    let files = Vec::from_iter(files.map(|file| (file, tool.project.db.locate(file))));
    let unlinked = cores::share_out_small(&files, |(_, path)| match is_dry {
        true => fs::symlink_metadata(path).map(drop),
        false => fs::remove_file(path),
    });
    for ((file, path), unlinked) in files.into_iter().zip(unlinked) {
        let is_folder = |error: &io::Error| error.kind() == ErrorKind::IsADirectory;
        match unlinked.or_else(|error| if is_folder(&error) { fs::remove_dir(path) } else { Err(error) }) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => tool.complain(Level::Error, format!("remove({file}): {}", reason(&error))),
            Ok(()) if is_verbose => {
                count += 1;
                tool.out.extend_from_slice(&[b"Remove ", &file[..], b"\n"].concat());
            }
            Ok(()) => count += 1,
        }
    }
    tool.line(&format!("{count} files."), &[]);
}
