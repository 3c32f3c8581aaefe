//! `rbuild affected`: the units, libraries and programs that depend on some files.

use std::fmt::Write;

use bstr::BString;
use rbuild_protocol::{AsPath, Context};

use crate::graph::paths::canonical;
use crate::graph::{ActionId, FileMap};
use crate::project::Project;
use crate::query::{self, Shape};

pub fn list(project: &mut Project, context: &Context, names: &[BString]) -> Result<String, String> {
    let mut readers = FileMap::<Vec<ActionId>>::default();
    for action in &project.graph.actions {
        let recorded = project
            .journal
            .get(action.id())
            .into_iter()
            .flat_map(|record| record.declared.iter().chain(&record.discovered));
        let inputs = action
            .dirtying_inputs()
            .iter()
            .copied()
            .chain(recorded.map(|&version| project.journal.version(version).0));
        inputs.for_each(|input| readers[input].push(action.id()));
    }
    let (mut files, mut affected) = (Vec::new(), Vec::new());
    for name in names {
        files.extend(project.spellings(context, name)?);
    }
    let mut seen = FileMap::<bool>::default();
    while let Some(file) = files.pop() {
        for &id in readers[file].iter().filter(|id| !std::mem::replace(&mut seen[id.0], true)) {
            affected.push(id);
            files.extend(&project.graph[id].outputs);
        }
    }
    affected.sort_by_key(|&id| project.graph.position(id));
    let mut sections = [const { String::new() }; 4];
    for id in affected {
        let Some(task) = project.prepare(id) else { continue };
        let show = |file| {
            let path = project.db.absolute(file);
            let path = canonical(path.as_os_str().as_encoded_bytes());
            path.as_path()
                .strip_prefix(context.started_in.as_path())
                .unwrap_or(path.as_path())
                .display()
                .to_string()
        };
        let output = show(id.0);
        let _ = match query::shape(&project.db, task) {
            Shape::Unit(unit) => writeln!(sections[0], "unit\t{}\t{output}", show(unit.source)),
            Shape::Link(_) if !crate::cc::link::is_shared_library(output.as_bytes()) => {
                writeln!(sections[2], "program\t{output}")
            }
            Shape::Link(_) | Shape::Archive(_) => writeln!(sections[1], "library\t{output}"),
            Shape::Opaque => writeln!(sections[3], "other\t{output}"),
        };
    }
    Ok(sections.concat())
}
