//! The tools that print parts of the graph.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::Tool;
use crate::graph::{FileId, FileMap, Graph, nearest, quote_for_shell, unknown};

pub const COMMANDS_USAGE: &str = "usage: ninja -t commands [options] [targets]

options:
  -s     only print the final command to build [target], not the whole chain
";

pub const INPUTS_USAGE: &str = "usage: ninja -t inputs [options] [targets]

options:
  -0, --print0            end each name with a NUL byte, not a newline
  -E, --no-shell-escape   do not quote names for the shell
  -d, --dependency-order  list each name after those that it needs, not alphabetically
";

pub const MULTI_INPUTS_USAGE: &str = "usage: ninja -t multi-inputs [options] [targets]

options:
  -d, --delimiter=DELIM   put DELIM, not a tab, between a target and its input
  -0, --print0            end each pair with a NUL byte, not a newline
";

pub const RULES_USAGE: &str = "usage: ninja -t rules [options]

options:
  -d     also print the description of the rule
";

pub fn commands(tool: &mut Tool) -> Result<(), String> {
    let (graph, targets) = (&tool.project.graph, tool.targets()?);
    let actions = match tool.has('s') {
        true => targets.iter().filter_map(|&file| Some(graph.producer(file)?.id())).collect(),
        false => graph.needed_by(&targets),
    };
    for action in actions.into_iter().map(|id| &graph[id]).filter(|action| !action.is_phony()) {
        tool.out.extend_from_slice(&graph.text(&tool.project.db.paths, action, "command"));
        tool.out.push(b'\n');
    }
    Ok(())
}

/// Each after those that it needs, without phony targets.
fn all_inputs(graph: &Graph, targets: &[FileId]) -> Vec<FileId> {
    let inputs_of = |file| graph.producer(file).map_or(&[][..], |action| &action.inputs);
    let (mut order, mut seen) = (Vec::new(), FileMap::<bool>::default());
    let mut stack: Vec<(Option<FileId>, &[FileId])> =
        targets.iter().rev().map(|&target| (None, inputs_of(target))).collect();
    while let Some((file, inputs)) = stack.pop() {
        let Some((&input, rest)) = inputs.split_first() else {
            order.extend(file.filter(|&file| graph.producer(file).is_none_or(|action| !action.is_phony())));
            continue;
        };
        stack.push((file, rest));
        if !std::mem::replace(&mut seen[input], true) {
            stack.push((Some(input), inputs_of(input)));
        }
    }
    order
}

pub fn inputs(tool: &mut Tool) -> Result<(), String> {
    let spell = |file| {
        let (path, mut quoted) = (tool.project.db.paths.get(file), Vec::new());
        quote_for_shell(&path, &mut quoted);
        [if tool.has('E') { &path[..] } else { &quoted }, if tool.has('0') { b"\0" } else { b"\n" }].concat()
    };
    let mut names: Vec<Vec<u8>> =
        all_inputs(&tool.project.graph, &tool.targets()?).into_iter().map(spell).collect();
    if !tool.has('d') {
        names.sort();
    }
    tool.out = names.concat();
    Ok(())
}

pub fn multi_inputs(tool: &mut Tool) -> Result<(), String> {
    let delimiter =
        tool.flags.iter().find(|(flag, _)| *flag == 'd').map_or("\t".into(), |(_, value)| value.clone());
    let (paths, end) = (&tool.project.db.paths, if tool.has('0') { b"\0" } else { b"\n" });
    for target in tool.targets()? {
        for input in all_inputs(&tool.project.graph, &[target]) {
            tool.out
                .extend_from_slice(&[&paths.get(target)[..], &delimiter, &paths.get(input), end].concat());
        }
    }
    Ok(())
}

pub fn query(tool: &mut Tool) -> Result<(), String> {
    if tool.operands.is_empty() {
        return Err("expected a target to query".into());
    }
    for file in tool.targets()? {
        if let Some(dyndep) = tool.project.graph.producer(file).and_then(|action| action.dyndep) {
            let _ = tool.project.load_dyndep(dyndep);
        }
        let graph = &tool.project.graph;
        let mut lines: Vec<(String, Option<FileId>)> = vec![("{}:".into(), Some(file))];
        let mut section = |title: String, files: Vec<(&str, FileId)>, even_if_empty: bool| {
            lines.extend((even_if_empty || !files.is_empty()).then_some((title, None)));
            lines.extend(files.into_iter().map(|(mark, file)| (format!("    {mark}{{}}"), Some(file))));
        };
        let unmarked = |files: &mut dyn Iterator<Item = &FileId>| files.map(|&file| ("", file)).collect();
        if let Some(action) = graph.producer(file) {
            let mark = |index| match index {
                _ if index < action.explicit_inputs as usize => "",
                _ if index < action.dirtying_inputs().len() => "| ",
                _ => "|| ",
            };
            let inputs =
                action.inputs.iter().enumerate().map(|(index, &input)| (mark(index), input)).collect();
            section(format!("  input: {}", graph.rule(action).name), inputs, true);
            section("  validations:".into(), unmarked(&mut action.validations.iter()), false);
        }
        section(
            "  outputs:".into(),
            unmarked(&mut graph.consumers(file).flat_map(|action| &action.outputs)),
            true,
        );
        let validated = graph.actions.iter().filter(|action| action.validations.contains(&file));
        section(
            "  validation for:".into(),
            unmarked(&mut validated.flat_map(|action| &action.outputs)),
            false,
        );
        lines.iter().for_each(|(pattern, file)| tool.line(pattern, file.as_slice()));
    }
    Ok(())
}

pub fn targets(tool: &mut Tool) -> Result<(), String> {
    let (graph, paths, out) = (&tool.project.graph, &tool.project.db.paths, &mut tool.out);
    let mut print = |indent: usize, file: FileId, with_rule: bool| {
        let rule = graph
            .producer(file)
            .filter(|_| with_rule)
            .map(|action| [b": ", &graph.rule(action).name[..]].concat());
        out.extend_from_slice(
            &[&b"  ".repeat(indent)[..], &paths.get(file), &rule.unwrap_or_default(), b"\n"].concat(),
        );
    };
    let (mode, operand) =
        (tool.operands.first().map_or("depth".into(), |mode| mode.to_str_lossy()), tool.operands.get(1));
    match (&*mode, operand) {
        ("all", _) => {
            graph.actions.iter().flat_map(|action| &action.outputs).for_each(|&output| print(0, output, true))
        }
        ("rule", None) => {
            let inputs = graph.actions.iter().flat_map(|action| &action.inputs);
            inputs
                .filter(|&&input| graph.producer(input).is_none())
                .for_each(|&source| print(0, source, false));
        }
        ("rule", Some(rule)) => {
            let outputs = graph
                .actions
                .iter()
                .filter(|action| graph.rule(action).name == *rule)
                .flat_map(|action| &action.outputs);
            let sorted: BTreeSet<_> = outputs.map(|&output| (paths.get(output), output)).collect();
            sorted.into_iter().for_each(|(_, output)| print(0, output, false));
        }
        ("depth", _) => {
            let depth = operand.map_or(1, |depth| depth.to_str_lossy().parse().unwrap_or(0));
            let depth = if depth == 0 { graph.actions.len() + 1 } else { depth };
            let mut stack: Vec<(usize, FileId)> =
                graph.roots()?.into_iter().rev().map(|root| (0, root)).collect();
            while let Some((indent, file)) = stack.pop() {
                print(indent, file, true);
                let inputs = graph
                    .producer(file)
                    .filter(|_| indent + 1 < depth)
                    .into_iter()
                    .flat_map(|action| action.inputs.iter().rev());
                stack.extend(inputs.map(|&input| (indent + 1, input)));
            }
        }
        _ => return Err(unknown("target tool mode", &mode, nearest(&mode, ["rule", "depth", "all"]))),
    }
    Ok(())
}

pub fn rules(tool: &mut Tool) -> Result<(), String> {
    let graph = &tool.project.graph;
    let mut rules: Vec<_> = graph.scopes[0].rules.values().map(|id| &graph.rules[id.0 as usize]).collect();
    rules.sort_by_key(|rule| &rule.name);
    for rule in rules {
        let description = rule.get(b"description").filter(|_| tool.has('d'));
        tool.out.extend_from_slice(&rule.name);
        if let Some(description) = description {
            tool.out.extend_from_slice(b": ");
            crate::graph::expand(description, &mut tool.out, |name, out| {
                out.extend_from_slice(&[b"${", name, b"}"].concat())
            });
        }
        tool.out.push(b'\n');
    }
    Ok(())
}

pub fn graph(tool: &mut Tool) -> Result<(), String> {
    let (graph, targets) = (&tool.project.graph, tool.targets()?);
    let mut lines: Vec<String> = [
        "digraph ninja {",
        "rankdir=\"LR\"",
        "node [fontsize=10, shape=box, height=0.25]",
        "edge [fontsize=10]",
    ]
    .map(Into::into)
    .into();
    let (mut files, node) =
        (BTreeSet::from_iter(targets.iter().copied()), |file: FileId| format!("\"f{}\"", file.number()));
    for action in graph.needed_by(&targets).into_iter().map(|id| &graph[id]) {
        files.extend(action.inputs.iter().chain(&action.outputs));
        let (rule, hub) = (&graph.rule(action).name, format!("\"a{}\"", action.outputs[0].number()));
        if let ([input], [output]) = (&action.inputs[..], &action.outputs[..]) {
            lines.push(format!("{} -> {} [label=\" {rule}\"]", node(*input), node(*output)));
            continue;
        }
        lines.push(format!("{hub} [label=\"{rule}\", shape=ellipse]"));
        lines.extend(action.outputs.iter().map(|&output| format!("{hub} -> {}", node(output))));
        let style = |index| if index < action.dirtying_inputs().len() { "" } else { " style=dotted" };
        lines.extend(
            action
                .inputs
                .iter()
                .enumerate()
                .map(|(index, &input)| format!("{} -> {hub} [arrowhead=none{}]", node(input), style(index))),
        );
    }
    lines.extend(files.into_iter().map(|file| {
        format!(
            "{} [label=\"{}\"]",
            node(file),
            tool.project.show(file).replace('\\', "\\\\").replace('"', "\\\"")
        )
    }));
    tool.out = (lines.join("\n") + "\n}\n").into_bytes();
    Ok(())
}
