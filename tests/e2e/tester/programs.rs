//! The same edits through the real programs, where the daemon chooses the canaries and makes the preambles.

use fastrand::Rng;
use rbuild_tests::Sandbox;

use super::edits::Editor;
use super::subjects::{Subject, Tree};
use crate::fixtures::{Units, scale};

/// Gives how many compiles were skipped.
fn edit_and_build(seed: u64) -> usize {
    let (mut random, sandbox) = (Rng::with_seed(seed), Sandbox::default());
    let subject = Subject::choose(&mut random);
    let (project, mut editor) = (subject.project(&mut random), Editor::new(subject, random));
    project.tree.iter().for_each(|(name, text)| sandbox.write(name, text));
    let (mut tree, units) = (project.tree, Units::new(sandbox, project.command, project.units));
    units.build_and_compare(true, "at first");
    let is_included = |file: &&String| {
        units
            .sources
            .iter()
            .any(|source| tree[source].contains(&format!("{}\"", file.rsplit('/').next().unwrap())))
    };
    let headers: Vec<String> = tree.keys().filter(is_included).cloned().collect();
    let build = |from: &Tree, to: &Tree, context: String| {
        let changed = to.iter().filter(|&(name, text)| from[name] != *text);
        changed.for_each(|(name, text)| units.sandbox.write(name, text));
        units.build_and_compare(true, &context).iter().filter(|result| *result == "unaffected").count()
    };
    let mut skipped = 0;
    for step in 0..12 {
        let mut after = tree.clone();
        editor.edit(&mut after, &headers, &units.sources);
        match build(&tree, &after, format!("seed {seed}, edit {step}")) {
            // An edit that draws a warning, or that rbuild gives up on, would keep every later one from skipping.
            0 => _ = build(&after, &tree, format!("seed {seed}, undoing edit {step}")),
            count => (skipped, tree) = (skipped + count, after),
        }
    }
    skipped
}

#[test]
fn no_skip_is_wrong() {
    let (first, seeds) = (scale("TEST_SEED", 0), scale("TEST_SEEDS", 6));
    let skipped: usize = (first..first + seeds).map(edit_and_build).sum();
    println!("{skipped} compiles were skipped");
    assert!(skipped >= 5 * seeds as usize);
}
