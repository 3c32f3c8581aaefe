//! The same edits through the real programs, where the daemon chooses the canaries and makes the preambles.

use fastrand::Rng;
use rbuild_tests::Sandbox;

use super::edits::Editor;
use super::subjects::Subject;
use crate::fixtures::{Units, scale};

/// Gives how many compiles were skipped.
fn edit_and_build(seed: u64) -> usize {
    let (mut random, sandbox) = (Rng::with_seed(seed), Sandbox::default());
    let subject = Subject::choose(&mut random);
    let (project, mut editor) = (subject.project(&mut random), Editor::new(subject, random));
    project.tree.iter().for_each(|(name, text)| sandbox.write(name, text));
    let (mut tree, mut written, units) =
        (project.tree.clone(), project.tree, Units::new(sandbox, project.command, project.units));
    units.build_and_compare(true, "at first");
    let is_included = |file: &&String| {
        units
            .sources
            .iter()
            .any(|source| tree[source].contains(&format!("{}\"", file.rsplit('/').next().unwrap())))
    };
    let headers: Vec<String> = tree.keys().filter(is_included).cloned().collect();
    let mut skipped = 0;
    for step in 0..12 {
        let mut after = tree.clone();
        editor.edit(&mut after, &headers, &units.sources);
        after
            .iter()
            .filter(|&(name, text)| written[name] != *text)
            .for_each(|(name, text)| units.sandbox.write(name, text));
        let results = units.build_and_compare(true, &format!("seed {seed}, edit {step}"));
        skipped += results.iter().filter(|result| *result == "unaffected").count();
        if !results.iter().any(|result| result == "failed")
            && !units.sandbox.rbuild(&["why"]).out.contains("warning, whose")
        {
            tree.clone_from(&after);
        }
        written = after;
    }
    skipped
}

#[test]
fn no_skip_is_wrong() {
    let (first, seeds) = (scale("TEST_SEED", 0), scale("TEST_SEEDS", 6));
    assert!((first..first + seeds).map(edit_and_build).sum::<usize>() >= 5 * seeds as usize);
}
