//! The programs of a project, for `rbuild run` and `rbuild test`.

use rbuild_protocol::Program;

use crate::cc::command::{Recognised, extension};
use crate::frontend::toml::TEST_RULE;
use crate::graph::ActionId;
use crate::project::Project;
use crate::query::{self, Shape};

pub fn list(project: &mut Project) -> Vec<Program> {
    let has_code = |&file: &_| matches!(extension(&project.db.paths.get(file)), b"o" | b"obj" | b"a");
    let candidates: Vec<ActionId> = project
        .graph
        .actions
        .iter()
        .filter(|action| action.dirtying_inputs().iter().any(has_code))
        .map(|action| action.id())
        .collect();
    let program = |id: ActionId| {
        let task = project.prepare(id)?;
        let (Shape::Link(shape), Some(Recognised::Link(link))) =
            (query::shape(&project.db, task), query::recognise(&project.db, task))
        else {
            return None;
        };
        let output = shape.outputs[0];
        Some(Program {
            path: project.db.paths.get(output)[..].into(),
            is_library: link.call.arguments.iter().any(|word| word == "-shared" || word == "-r"),
            is_test: project.graph.rule(&project.graph[id]).name == TEST_RULE,
            behaviour: project.identity(output).to_string(),
        })
    };
    candidates.into_iter().filter_map(program).collect()
}
