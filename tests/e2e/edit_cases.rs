//! The model-written cases of `edit-cases.json`: edits that look harmless and are not, and some that are.

use std::collections::BTreeMap;

use rbuild_tests::Sandbox;
use serde::Deserialize;

use crate::fixtures::Units;

#[derive(Deserialize)]
struct Case {
    id: String,
    cc: String,
    flags: String,
    files: BTreeMap<String, String>,
    edit: BTreeMap<String, String>,
    effect: String,
    kind: Option<String>,
}

fn cases(kind: Option<&str>) -> Vec<Case> {
    let all: Vec<Case> = serde_json::from_str(include_str!("../edit-cases.json")).unwrap();
    Vec::from_iter(all.into_iter().filter(|case| case.kind.as_deref() == kind))
}

fn built(case: &Case) -> Units {
    let sandbox = Sandbox::default();
    case.files.iter().for_each(|(name, text)| sandbox.write(name, text));
    let sources =
        case.files.keys().filter(|name| name.ends_with(".c") || name.ends_with(".cpp")).cloned().collect();
    let units = Units::new(sandbox, format!("{} {}", case.cc, case.flags), sources);
    units.build_and_compare(true, &case.id);
    units
}

#[test]
fn each_header_edit_gives_the_plain_result_and_a_harmless_one_skips() {
    for (index, case) in cases(None).iter().enumerate() {
        let units = built(case);
        if index % 2 == 0 {
            units.sandbox.rbuild(&["stop"]).exits(0);
        }
        case.edit.iter().for_each(|(name, text)| units.sandbox.write(name, text));
        let results = units.build_and_compare(false, &case.id);
        let why = units.sandbox.rbuild(&["why"]).out;
        // Cases slow a unit down to keep it from being the canary. Past the limit, no rule would be tried on it.
        assert!(!why.contains("too many tokens"), "{}: {why}", case.id);
        let is_skipped = results.iter().any(|result| result == "unaffected");
        assert!(case.effect != "none" || is_skipped, "{}: {why}", case.id);
    }
}

#[test]
fn each_source_edit_that_fools_a_precompiled_header_gives_the_plain_result() {
    for mut case in cases(Some("preamble")) {
        // Without something heavy to precompile, no preamble would be tried.
        let source = case.files.keys().find(|name| name.ends_with("a.cpp")).unwrap().clone();
        for text in [case.files.get_mut(&source), case.edit.get_mut(&source)].into_iter().flatten() {
            text.insert_str(0, "#include <string>\n");
        }
        let units = built(&case);
        units.sandbox.append(&source, "int being_worked_on;\n");
        units.build_and_compare(true, &case.id);
        units.sandbox.wait_until_idle();
        case.edit.iter().for_each(|(name, text)| units.sandbox.write(name, text));
        units.build_and_compare(false, &case.id);
    }
}
