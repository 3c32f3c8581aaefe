//! Headers that share a guard's name.

use bstr::{BString, ByteSlice};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Findings;
use crate::cc::command::file_name;
use crate::graph::FileId;
use crate::project::Project;
use crate::query;
use crate::source::scan::Traits;

/// Gives the headers that have no guard.
pub fn check_names(project: &Project, objects: &[FileId], findings: &mut Findings) -> FxHashSet<FileId> {
    let db = &project.db;
    let headers = std::collections::BTreeSet::from_iter(
        objects.iter().flat_map(|&object| project.own_files(object).into_iter().skip(1)),
    );
    let (mut unguarded, mut owners) =
        (FxHashSet::default(), FxHashMap::<BString, Vec<(FileId, String)>>::default());
    for header in headers {
        let lexed = project.services().lexed(db.digest(header), Some(&db.absolute(header)));
        let Some((name, line)) = lexed.as_ref().and_then(|lexed| lexed.guard()) else {
            unguarded.extend((!query::traits(db, header).has(Traits::PRAGMA_ONCE)).then_some(header));
            continue;
        };
        let (place, earlier) =
            (format!("{}:{line}", project.show(header)), owners.entry(name.into()).or_default());
        // Each part of a project may have its own `config.h`, as long as no unit reads two.
        let clashes = |other: FileId| {
            let are_read_together = || {
                objects
                    .iter()
                    .map(|&object| project.own_files(object))
                    .any(|files| files.contains(&header) && files.contains(&other))
            };
            db.digest(other) != db.digest(header)
                && (file_name(&db.paths.get(other)) != file_name(&db.paths.get(header))
                    || are_read_together())
        };
        if let Some((_, other)) = earlier.iter().find(|(other, _)| clashes(*other)) {
            let fault = format!(
                "the include guard {} is another header's too, so a unit that includes both gets only one: rename it",
                name.as_bstr()
            );
            findings.report(format!("guard {place}"), [(&place, fault), (other, "this is the other".into())]);
        }
        earlier.push((header, place));
    }
    unguarded
}
