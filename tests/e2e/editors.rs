//! What editors need.

use rbuild_tests::{Counts, Sandbox};
use serde_json::json;

use crate::fixtures::{cmake_project, example};

#[test]
fn a_source_or_a_header_builds_one_unit() {
    let sandbox = cmake_project();
    let one = Counts { compiled: 1, ..Counts::NOTHING };
    assert_eq!(sandbox.rbuild(&["--json", "include/shape.h"]).exits(0).counts(), one);
    assert_eq!(
        sandbox.rbuild(&["--json", "build", sandbox.path("other.c").to_str().unwrap()]).exits(0).counts(),
        one
    );
    sandbox.build();
    sandbox.replace("include/shape.h", "3", "4");
    assert_eq!(sandbox.rbuild(&["--json", "include/shape.h"]).exits(0).counts(), one);
}

#[test]
fn json_has_parsed_diagnostics_and_the_warnings_that_still_stand() {
    let sandbox = example();
    sandbox.append("rbuild.toml", "[profile.debug]\nflags = [\"-Wall\"]\n");
    sandbox.append("geometry/area.c", "static int idle;\n");
    let diagnostics = || {
        Vec::from_iter(
            sandbox.rbuild(&["--json"]).events().into_iter().filter(|event| event["event"] == "diagnostic"),
        )
    };
    for standing in [false, true] {
        let mut found = diagnostics();
        assert!(
            found[0]
                .as_object_mut()
                .unwrap()
                .remove("message")
                .unwrap()
                .as_str()
                .unwrap()
                .ends_with("defined but not used")
        );
        let expected = json!({"event": "diagnostic", "file": sandbox.path("geometry/area.c"), "line": 4, "column": 12, "severity": "warning",
                              "option": "-Wunused-variable", "output": "geometry.dir/geometry/area.c.o", "standing": standing});
        assert_eq!(found, [expected]);
        sandbox.rbuild(&["stop"]).exits(0);
    }
    sandbox.replace("geometry/area.c", "static int idle;", "");
    assert!(diagnostics().is_empty());
}

#[test]
fn completions_know_the_commands() {
    let sandbox = Sandbox::default();
    sandbox.write("completions", sandbox.rbuild(&["completions", "bash"]).exits(0).out);
    let script = ". ./completions; COMP_WORDS=(rbuild wa); COMP_CWORD=1; _rbuild rbuild wa rbuild; echo ${COMPREPLY[@]}";
    assert_eq!(sandbox.run("bash", &["-c", script]).out, "watch\n");
}
