//! `-t compdb` and `-t compdb-targets`.

use bstr::{BString, ByteSlice};
use rbuild_protocol::Level;

use super::Tool;
use crate::graph::Action;
use crate::project::Project;

pub const USAGE: &str = "usage: ninja -t compdb [options] [rules]

options:
  -x     expand @rspfile style response file invocations
";

pub const TARGETS_USAGE: &str = "usage: ninja -t compdb [-hx] target [targets]

options:
  -h     display this help message
  -x     expand @rspfile style response file invocations
";

pub fn for_rules(tool: &mut Tool) -> Result<(), String> {
    let graph = &tool.project.graph;
    let actions = graph
        .actions
        .iter()
        .filter(|action| tool.operands.is_empty() || tool.operands.contains(&graph.rule(action).name));
    tool.out = database(tool.project, actions, tool.has('x'));
    Ok(())
}

pub fn for_targets(tool: &mut Tool) -> Result<(), String> {
    if tool.operands.is_empty() {
        tool.complain(Level::Error, "compdb-targets expects the name of at least one target");
        tool.out = TARGETS_USAGE.into();
        return Ok(());
    }
    let targets = tool.targets().and_then(|targets| {
        match targets.iter().find(|&&file| tool.project.graph.producer(file).is_none()) {
            Some(&source) => Err(format!(
                "'{}' is not a target (i.e. it is not an output of any `build` statement)",
                tool.project.show(source)
            )),
            None => Ok(targets),
        }
    });
    match targets {
        Err(error) => tool.complain(Level::Fatal, error),
        Ok(targets) => {
            let graph = &tool.project.graph;
            let actions = graph
                .needed_by(&targets)
                .into_iter()
                .map(|id| &graph[id])
                .filter(|action| !action.is_phony());
            tool.out = database(tool.project, actions, tool.has('x'));
        }
    }
    Ok(())
}

fn command(project: &Project, action: &Action, expands: bool) -> BString {
    let (graph, paths) = (&project.graph, &project.db.paths);
    let command = graph.text(paths, action, "command");
    let Some(file) = graph.path(paths, action, "rspfile").filter(|_| expands) else { return command };
    let contents = graph.text(paths, action, "rspfile_content").replace("\n", " ");
    let mentions = ["@", "--option-file=", "-f "].map(|prefix| [prefix.as_bytes(), &file].concat());
    mentions
        .iter()
        .find(|mention| command.contains_str(mention))
        .map_or(command.clone(), |mention| command.replacen(mention, contents, 1).into())
}

fn database<'a>(project: &Project, actions: impl Iterator<Item = &'a Action>, expands: bool) -> Vec<u8> {
    let quote = |text: &[u8]| serde_json::Value::from(text.to_str_lossy()).to_string();
    let entries = actions.filter(|action| !action.inputs.is_empty()).map(|action| {
        let [file, output] = [action.inputs[0], action.outputs[0]].map(|file| quote(&project.db.paths.get(file)));
        let (directory, command) = (quote(&project.db.root), quote(&command(project, action, expands)));
        format!("\n  {{\n    \"directory\": {directory},\n    \"command\": {command},\n    \"file\": {file},\n    \"output\": {output}\n  }}")
    });
    format!("[{}\n]\n", entries.collect::<Vec<_>>().join(",")).into_bytes()
}
