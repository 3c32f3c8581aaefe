//! `rbuild why`: the reasons that were recorded when work was done.

use std::fmt::Write;

use bstr::BString;
use rbuild_protocol::Context;

use crate::graph::{Action, ActionId};
use crate::project::Project;

/// The actions of the last build that did any work.
pub fn last_build(project: &Project) -> Vec<&Action> {
    let build = |action: &Action| {
        project.journal.get(action.id()).map(|record| record.build).filter(|&build| build > 0)
    };
    let actions = project.graph.actions.iter().filter(|action| !action.is_phony());
    // Some commands, such as the check of CMake's globs, run in every build.
    let last = actions.clone().filter(|action| !project.is_generator(action.id())).filter_map(build).max();
    actions.filter(|action| last.is_some() && build(action) == last).collect()
}

pub fn explain(project: &Project, context: &Context, name: Option<&BString>) -> Result<String, String> {
    let recorded = |action: &&Action| project.journal.get(action.id());
    let actions = project.graph.actions.iter().filter(|action| !action.is_phony());
    let chosen: Vec<&Action> = match name {
        None => last_build(project),
        Some(name) => {
            let files = project.spellings(context, name)?;
            let producers: Vec<&Action> = files
                .iter()
                .filter_map(|&file| project.graph.producer(file))
                .filter(|action| !action.is_phony())
                .collect();
            if producers.is_empty() {
                actions.filter(|action| project.reads(action, &files)).collect()
            } else {
                producers
            }
        }
    };
    let mut text = String::new();
    for action in &chosen {
        let story = recorded(action).map_or("has not been built", |record| &record.story);
        let _ = writeln!(text, "{} {story}", project.show(action.outputs[0]));
    }
    Ok(if chosen.is_empty() { "nothing has been built here yet\n".into() } else { text })
}

/// Each call of `rbuild cc` is a build, so with no name this gives the last for each object, the latest last.
pub fn explain_calls(project: &Project, context: &Context, name: Option<&BString>) -> Result<String, String> {
    let files = name.map(|name| project.spellings(context, name)).transpose()?;
    let is_meant = |id: ActionId| {
        let mut own = project.journal.discovered(id).chain([id.0]);
        files.as_ref().is_none_or(|files| own.any(|file| files.contains(&file)))
    };
    let mut chosen = Vec::from_iter(project.journal.records().filter(|&(id, _)| is_meant(id)));
    chosen.sort_by_key(|(_, record)| record.build);
    Ok(chosen.iter().map(|(id, record)| format!("{} {}\n", project.show(id.0), record.story)).collect())
}
