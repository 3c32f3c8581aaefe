//! The graph of `rbuild cc`, which grows one compile at a time.

use std::fs::File;
use std::time::SystemTime;

use bstr::BString;

use super::Project;
use crate::cc::command::file_name;
use crate::cc::language::Language;
use crate::cc::{flags, shell};
use crate::files::{Kind, Stamp};
use crate::graph::paths::{canonical, tidy};
use crate::graph::{Action, ActionId, Rule, RuleId};
use crate::query::{self, Shape, Task};

/// The object that the call writes. Without `-o`, the flag is added.
fn output(words: &mut Vec<BString>) -> Option<BString> {
    if let Some(output) = flags::arguments(&words[1..]).find_map(|argument| argument.value_of("-o")) {
        return Some(output.into());
    }
    let source = flags::arguments(&words[1..])
        .map(|argument| argument.flag)
        .find(|word| !word.starts_with(b"-") && Language::of_file(word).is_some())?;
    let output =
        rbuild_protocol::path_bytes(rbuild_protocol::AsPath::as_path(file_name(source)).with_extension("o"));
    words.extend(["-o".into(), output.clone()]);
    Some(output)
}

impl Project {
    /// None unless the call is a compile that can be cached.
    pub fn admit_call(&mut self, mut words: Vec<BString>) -> Option<ActionId> {
        let path = output(&mut words).filter(|path| canonical(path) == tidy(path))?;
        let (id, command) = (ActionId(self.db.id(&path)), shell::join(&words));
        // The compiler makes no folders, and writes through whatever is not a regular file.
        let place = self.db.absolute(id.0);
        if !place.parent()?.is_dir()
            || place.is_symlink()
            || self.db.stamp(id.0).is_some_and(|stamp| stamp.kind != Kind::File)
        {
            return None;
        }
        if self
            .graph
            .get(id)
            .is_none_or(|action| self.graph.text(&self.db.paths, action, "command") != command)
        {
            self.graph.rules.resize_with(2, || Rule::named("call".into()));
            let first = self.graph.next_binding();
            self.graph.bind(b"command", &command);
            self.graph.replace(Action {
                rule: RuleId(1),
                bindings: first..first + 1,
                outputs: vec![id.0],
                ..Action::default()
            });
            self.index.unprepare(&self.graph, id);
        }
        // Its warnings are in the cache, and are to be printed again.
        if self.journal.get(id).is_some_and(|record| record.warned()) {
            self.forget(id);
        }
        let task = self.prepare(id)?;
        let Shape::Unit(unit) = query::shape(&self.db, task) else { return None };
        let has_folders = unit.outputs[1..]
            .iter()
            .all(|&output| self.db.absolute(output).parent().is_some_and(std::path::Path::is_dir));
        (has_folders && query::key(&self.db, task).not_cached.is_none()).then_some(())?;
        if query::key(&self.db, task).digest
            != self.journal.get(id).map_or_else(Default::default, |record| record.key)
        {
            self.bring_back_depfile(id, task);
        }
        Some(id)
    }

    /// Ninja and Automake take the depfile away, and a compile can be skipped only if all its outputs are there.
    fn bring_back_depfile(&mut self, id: ActionId, task: Task) -> Option<()> {
        let depfile =
            *query::shape(&self.db, task).outputs().last().filter(|&&file| self.db.stamp(file).is_none())?;
        self.owner.write(&self.db.absolute(depfile), &self.earlier_depfile(id, task)?).ok()?;
        self.refresh(depfile, None);
        Some(())
    }

    /// Make goes by times, so an output that was left as it is must look new.
    pub fn renew_outputs(&mut self, id: ActionId) {
        let outputs: Vec<_> = self
            .journal
            .get(id)
            .into_iter()
            .flat_map(|record| self.journal.versions(&record.outputs))
            .collect();
        for (output, digest) in outputs {
            let Ok(file) = File::open(self.db.absolute(output)) else { continue };
            let stamp = |file: &File| file.metadata().ok().as_ref().map(Stamp::from);
            let is_known = stamp(&file) == self.db.stamp(output) && self.db.digest(output) == digest;
            let renewed =
                file.set_modified(SystemTime::now()).ok().and_then(|()| stamp(&file)).filter(|_| is_known);
            renewed.into_iter().for_each(|stamp| self.services().contents.remember(stamp, digest));
            self.refresh(output, renewed);
        }
    }
}
