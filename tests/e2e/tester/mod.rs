//! Makes seeded edits to real headers and sources, and holds every shortcut that the rules allow to a plain
//! compile: the bytes, the exit status and the diagnostics. `TEST_DECISIONS` makes the run longer.

mod edits;
mod hunks;
mod plain;
mod programs;
mod rules;
mod shrink;
mod snippets;
mod subjects;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use edits::Editor;
use fastrand::Rng;
use subjects::Subject;
use trial::{Fault, Spoiler, Trial};

use crate::fixtures::scale;
use crate::in_process::Host;

const ROUNDS: usize = 10;
const EDITS_WITH_PREAMBLE: usize = 40;
/// A long run goes on past a fault, so that one run shows several kinds.
const MOST_FAULTS: usize = 100;

/// Each file as often as it is read, and sources less often.
fn files_to_edit(trial: &Trial, editor: &mut Editor) -> Vec<String> {
    let read = trial.built.values().flat_map(|compiled| trial.own_files(compiled));
    read.filter(|file| file.ends_with(".h") || editor.random.u8(..4) == 0).collect()
}

/// In each round a snippet is added and then changed in several ways, and some edits go anywhere.
fn edit_and_skip(trial: &mut Trial, editor: &mut Editor) -> Result<(), Box<Fault>> {
    let users = Vec::from_iter(BTreeSet::from_iter(
        trial.built.values().flat_map(|compiled| trial.own_files(compiled)),
    ));
    for _ in 0..ROUNDS {
        let files = files_to_edit(trial, editor);
        let base = files.iter().find(|file| file.ends_with("base.h")).filter(|_| editor.random.u8(..4) > 0);
        let Some(file) = base.or(editor.random.choice(&files)) else { break };
        let mut after = trial.project.tree.clone();
        let lines = editor.insert_snippet(&mut after, file, &users);
        trial.skip(&after, true)?;
        let mut tried = vec![after[file].clone()];
        for _ in 0..if trial.project.tree == after { 4 + 2 * lines.len() } else { 0 } {
            let mut after = trial.project.tree.clone();
            editor.edit_lines(&mut after, file, &lines);
            if !tried.contains(&after[file]) {
                tried.push(after[file].clone());
                trial.skip(&after, false)?;
            }
        }
        for _ in 0..3 {
            let mut after = trial.project.tree.clone();
            editor.edit(&mut after, &files, &users);
            trial.skip(&after, editor.random.u8(..6) == 0)?;
        }
    }
    Ok(())
}

/// Makes a preamble for a unit, and edits what is outside it. The other units are offered it too.
fn edit_with_preamble(trial: &mut Trial, editor: &mut Editor) -> Result<(), Box<Fault>> {
    let Some(unit) = editor.random.choice(trial.built.keys().cloned().collect::<Vec<_>>()) else {
        return Ok(());
    };
    let files: Vec<String> = trial.own_files(&trial.built[&unit]).into_iter().collect();
    // Some edits come first, so that the headers have new things for the later ones to use.
    let mut earlier_uses = Vec::new();
    for _ in 0..12 {
        let mut after = trial.project.tree.clone();
        let headers = files
            .iter()
            .filter(|file| file.ends_with("base.h") || after[&unit].contains(&file[file.len() - 6..]));
        let header = editor.random.choice(headers.collect::<Vec<_>>()).unwrap_or(&unit);
        editor.insert_snippet(&mut after, header, std::slice::from_ref(&unit));
        let source = after.insert(unit.clone(), trial.project.tree[&unit].clone()).unwrap();
        earlier_uses
            .extend(source.strip_prefix(&after[&unit]).filter(|usage| !usage.is_empty()).map(str::to_owned));
        trial.built.retain(|other, _| *other == unit);
        trial.skip(&after, true)?;
    }
    let edited: Vec<String> =
        editor.random.choice(&files).filter(|_| editor.random.bool()).cloned().into_iter().collect();
    let Some(preamble) = trial.make_preamble(&unit, &edited) else { return Ok(()) };
    let inside: Vec<String> =
        preamble.files().iter().filter_map(|file| trial.folder.own_name(file)).collect();
    let outside: Vec<String> = files.into_iter().filter(|file| !inside.contains(file)).collect();
    let before = trial.project.clone();
    let with_preamble = |fault: Box<Fault>| {
        Box::new(Fault { before: before.clone(), preamble: Some((unit.clone(), edited.clone())), ..*fault })
    };
    for other in before.units.iter().filter(|&other| *other != unit) {
        trial.use_preamble(&before.tree, other, &preamble).map_err(with_preamble)?;
    }
    for _ in 0..EDITS_WITH_PREAMBLE {
        let mut after = trial.project.tree.clone();
        match earlier_uses.pop() {
            Some(usage) => *after.get_mut(&unit).unwrap() += &usage,
            None => editor.edit(&mut after, &outside, &outside),
        }
        if after != trial.project.tree {
            trial.use_preamble(&after, &unit, &preamble).map_err(with_preamble)?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Results {
    /// Of the decisions that used a shortcut, by what they were made under, and of the edits that were not silent.
    counts: BTreeMap<&'static str, usize>,
    faults: Vec<Fault>,
}

/// Tries one project after another, each from a seed of its own, until `is_enough`.
fn run(spoil: Spoiler, is_enough: impl Fn(&Results) -> bool + Sync) -> Results {
    let (host, seeds, results) =
        (Host::default(), AtomicU64::new(scale("TEST_SEED", 0)), Mutex::new(Results::default()));
    let work = |_: &usize| {
        while !is_enough(&results.lock().unwrap()) {
            let seed = seeds.fetch_add(1, Ordering::Relaxed);
            let mut random = Rng::with_seed(seed);
            let subject = Subject::choose(&mut random);
            let (mut trial, mut editor) =
                (Trial::new(&host, subject.project(&mut random), spoil), Editor::new(subject, random));
            let uses_preamble = seed % 2 == 0 && trial.rules.allows_preambles();
            let outcome = if uses_preamble {
                edit_with_preamble(&mut trial, &mut editor)
            } else {
                edit_and_skip(&mut trial, &mut editor)
            };
            let fault = outcome.err().map(|fault| *fault.shrink(&host, spoil));
            fault.iter().for_each(|fault| println!("seed {seed}: {}", fault.to_json()));
            let (command, all, mut results) =
                (&trial.project.command, trial.decisions, results.lock().unwrap());
            let counts = [
                ("all", all),
                ("C++", if subject.is_cxx { all } else { 0 }),
                ("Clang", if command.starts_with("clang") { all } else { 0 }),
                ("-g", if command.contains(" -g") { all } else { 0 }),
                ("preambles", trial.through_preambles),
                ("bad edits", trial.bad_edits),
            ];
            counts.into_iter().for_each(|(name, count)| *results.counts.entry(name).or_default() += count);
            results.faults.extend(fault);
        }
    };
    rbuild_protocol::cores::share_out(&Vec::from_iter(0..rbuild_protocol::cores::count()), work);
    results.into_inner().unwrap()
}

#[test]
fn no_shortcut_gives_another_result_than_a_plain_compile() {
    let wanted = scale("TEST_DECISIONS", 800) as usize;
    let Results { counts, faults } = run(
        |_| {},
        |results| results.counts.get("all") >= Some(&wanted) || results.faults.len() >= MOST_FAULTS,
    );
    println!("{counts:?}");
    assert_eq!(faults.len(), 0, "each is printed above");
    assert!(counts.values().all(|&count| count * 25 >= wanted), "{counts:?}");
}

#[test]
fn a_planted_fault_is_found_and_made_small() {
    let forget_debug_info: Spoiler = |rules| rules.sensitivity.has_debug_info = false;
    let Results { faults, .. } = run(forget_debug_info, |results| {
        !results.faults.is_empty() || results.counts.get("all") > Some(&3000)
    });
    let fault = faults.first().expect("the tester finds it");
    assert!(fault.before.command.contains(" -g") || fault.before.command.contains("sanitize"));
    assert!(fault.before.units.len() <= 2);
}
