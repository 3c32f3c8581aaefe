//! `rbuild cache export`: the results behind this project's outputs, as a pack.

use super::Project;
use crate::graph::{ActionId, FileId};
use crate::query::{self, Shape};
use crate::store::{Item, Provenance};
use rustc_hash::FxHashSet;
use std::io::BufWriter;
use std::path::Path;

impl Project {
    /// None if the action is not cached or has not been built. Err if its result cannot go.
    fn pack_item(&mut self, id: ActionId, kept_back: &FxHashSet<FileId>) -> Option<Result<Item, ()>> {
        let task = self.prepare(id)?;
        let (db, store, record) = (&self.db, &self.services().store, self.journal.get(id)?);
        let (key, files) = (query::key(db, task), task.discovered(db));
        let holds_one =
            !self.is_opaque(task) && task.fields(db).inputs.iter().any(|input| kept_back.contains(input));
        if record.provenance != Provenance::default() || holds_one {
            return Some(Err(()));
        }
        let result = store.result(key.digest)?;
        Some(Ok(match query::shape(db, task) {
            Shape::Unit(_) if result.provenance != Provenance::default() => return Some(Err(())),
            Shape::Unit(unit) => {
                let offer = self.setting(unit, key, files).offer(store, key.portable, result)?;
                Item::Compile { name: self.offers_name(task)?, offer: Box::new(offer) }
            }
            _ => Item::Link {
                key: key.digest,
                result,
                recipe: query::recipe(db, task),
                list: self.portable_list(files),
            },
        }))
    }

    /// Writes the results that the outputs here came from, and says what it did.
    pub fn export(&mut self, path: &Path) -> std::io::Result<String> {
        let (services, owner) = (self.services().clone(), self.owner);
        services.workers.wait_for_writes();
        let (outputs, mut kept_back): (Vec<FileId>, _) =
            (self.graph.actions.iter().map(|action| action.outputs[0]).collect(), FxHashSet::default());
        let items = self
            .graph
            .needed_by(&outputs)
            .into_iter()
            .filter_map(|id| self.pack_item(id, &kept_back)?.map_err(|()| kept_back.insert(id.0)).ok());
        let draft = path.with_added_extension("new");
        let written = owner
            .create(&draft, false)
            .and_then(|file| services.store.export(items, BufWriter::new(file)))
            .and_then(|written| std::fs::rename(&draft, path).map(|()| written))
            .inspect_err(|_| drop(std::fs::remove_file(&draft)))?;
        Ok(match kept_back.len() {
            0 => format!("exported {written} results"),
            kept_back => format!(
                "exported {written} results; {kept_back} stay here, since they rest on skipping or a preamble, which RBUILD_DISABLE=skip,preamble avoids"
            ),
        })
    }
}
