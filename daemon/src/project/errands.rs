//! Which compiles can go to another machine, and what they take along.

use bstr::{BString, ByteSlice};
use rbuild_protocol::{AsPath, Context, path_bytes};
use rustc_hash::FxHashSet;

use super::Project;
use crate::cc::flags::prefix_map;
use crate::cc::imprint::leaking_flag;
use crate::cc::language::Language;
use crate::cc::setup::Setup;
use crate::cc::toolchain::{COMPILE_VARIABLES, MESSAGE_VARIABLES, TOOL_VARIABLES};
use crate::files::Kind;
use crate::graph::FileId;
use crate::graph::paths::{canonical, join, tidy};
use crate::query::{self, Key, Shape, Task};
use crate::services::{Errand, Word};
use crate::source::scan::Traits;

const PATH_FLAGS: [&str; 6] = ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"];

/// Whether a scan of its files finds all that the unit could read.
pub fn can_travel(key: &Key) -> bool {
    let unscanned =
        [Traits::COMPUTED_INCLUDE, Traits::COMPUTED_TEST, Traits::ASSEMBLER_READS, Traits::PRECOMPILED];
    key.not_cached.is_none() && !unscanned.into_iter().any(|unscanned| key.traits.has(unscanned))
}

/// The flags, each divided before an absolute path that is sent.
fn divide(setup: &Setup, is_sent: impl Fn(&[u8]) -> bool) -> Vec<Word> {
    let mut words = Vec::new();
    for argument in setup.arguments() {
        let path = match prefix_map(argument.flag) {
            Some(_) => argument.flag.split_once_str("=").map(|(_, map)| map),
            None => PATH_FLAGS.iter().find_map(|flag| argument.value_of(flag)),
        };
        words.extend(argument.words().map(|word| Word(word.into(), None)));
        if let Some((path, Word(start, rest))) =
            path.filter(|path| path.starts_with(b"/") && is_sent(path)).zip(words.last_mut())
        {
            let divide = start.len() - path.len();
            *rest = Some(start.split_off(divide).into());
        }
    }
    words
}

impl Project {
    /// None if the unit must be compiled here.
    pub fn errand(&self, task: Task, context: &Context) -> Option<Errand> {
        let db = &self.db;
        let Shape::Unit(unit) = query::shape(db, task) else { return None };
        let (setup, tool, search) = (unit.setup.setup(db), unit.tool(db), query::search_path(db, unit.setup));
        let is_ordinary = unit.outputs.len() == 1
            && !unit.names_its_output
            && !unit.reads_other_files()
            && setup.language != Language::Assembly
            && !setup.has_flag(|flag| flag.ends_with(b"=native") || flag.starts_with(b"-fmodule"))
            && (!setup.names_its_directory() || context.environment.get("PWD") == Some(&db.root))
            && tool.toolchain.evidence.iter().all(|(path, _)| path.starts_with(b"/"));
        if !is_ordinary || !can_travel(query::key(db, task)) {
            return None;
        }
        let is_system = |path: &[u8]| {
            let is_built_in = path.starts_with(b"/usr/")
                || tool.toolchain.folders.iter().any(|folder| path.starts_with(&tidy(folder)));
            is_built_in && !db.checkout.roots_in(path).contains(&true)
        };
        let possible = query::complete_headers(db, unit, Vec::new(), false);
        let (system, sent): (Vec<FileId>, Vec<FileId>) =
            possible.iter().partition(|&&file| is_system(&db.paths.get(file)));
        let folders = &search.path(db).folders;
        let (system_folders, sent_folders): (Vec<&BString>, _) =
            folders.iter().partition(|folder| is_system(folder));

        // Links are not sent. GCC resolves those among system headers, and `#pragma once` sees through them.
        let place = |path: &[u8]| canonical(&join(&db.root, path)).into_owned();
        let is_resolved = |path: &[u8]| {
            let search = search.path(db);
            search
                .folders_from(0)
                .any(|(index, folder)| search.is_system(index) && path.starts_with(&tidy(folder)))
        };
        let is_direct =
            |path: &[u8]| db.locate(path).canonicalize().is_ok_and(|real| path_bytes(real) == place(path));
        let once = sent.iter().filter(|&&file| query::traits(db, file).has(Traits::PRAGMA_ONCE));
        let once: FxHashSet<_> = once.map(|&file| (db.digest(file), place(&db.paths.get(file)))).collect();
        let has_twins = FxHashSet::from_iter(once.iter().map(|(digest, _)| digest)).len() < once.len();
        let sent: Vec<_> = sent.iter().map(|&file| db.paths.get(file)).collect();
        if has_twins || sent.iter().any(|path| is_resolved(path) && !is_direct(path)) {
            return None;
        }

        let mut words = vec![Word(tool.path.clone()?, None)];
        words.extend(divide(setup, |path| !is_system(path)));
        words.extend(setup.colour_flag().into_iter().chain(["-c".into()]).map(|flag| Word(flag, None)));
        let spelled = BString::from(&unit.source_name(db)[..]);
        words.push(if spelled.starts_with(b"/") {
            Word("".into(), Some(spelled))
        } else {
            Word(spelled, None)
        });
        let variables = context
            .environment
            .only(&[TOOL_VARIABLES, COMPILE_VARIABLES, MESSAGE_VARIABLES, &["SOURCE_DATE_EPOCH"]].concat());
        let tests = possible.iter().flat_map(|&file| {
            let places = query::tested_names(db, file)
                .flat_map(|name| system_folders.iter().map(move |folder| join(folder, name)));
            places.map(move |place| (db.paths.get(file), place.into()))
        });
        let maps_the_system =
            setup.flags.iter().filter_map(|flag| prefix_map(flag)).any(|(old, _)| b"/usr/".starts_with(old));
        let bears_moving = leaking_flag(setup).is_none() && !maps_the_system;
        Some(Errand {
            directory: db.root.clone(),
            words,
            environment: variables
                .0
                .iter()
                .map(|(name, value)| Some((name.to_str().ok()?.into(), value.to_str().ok()?.into())))
                .collect::<Option<_>>()?,
            sent_folders: sent_folders
                .into_iter()
                .filter(|folder| join(&db.root, folder).as_path().is_dir())
                .cloned()
                .collect(),
            sent,
            toolchain: tool
                .toolchain
                .evidence
                .iter()
                .filter(|(_, stamp)| stamp.is_none_or(|stamp| stamp.kind == Kind::File))
                .map(|(path, _)| path.clone())
                .collect(),
            system_headers: system.iter().map(|&file| db.paths.get(file)).collect(),
            tests: tests.collect(),
            find_reach: bears_moving.then(|| {
                let inquiry = self.inquiry(unit, &possible, false);
                Box::new(move || inquiry.reach()) as _
            }),
        })
    }
}
