//! Preambles are used where they are safe, and change no byte.

use rbuild_tests::{Sandbox, debian};

use crate::fixtures::Units;

const WORK: &str = "#ifndef WORK_H\n#define WORK_H\n#include <vector>\n#include \"base.h\"\ninline int work() { return 0; }\n#endif\n";
const SOURCE: &str = "#include <cassert>\n#include <string>\n#include \"work.h\"\nint a(std::string s) { assert(s.size()); return work() + BASE + 0; }\n";

fn units(command: &str, equivalent: bool) -> Units {
    let mut sandbox = Sandbox::with(&[
        ("src/base.h", "#pragma once\n#define BASE 1\nstruct Base { int x; };\n"),
        ("src/work.h", WORK),
        ("src/a.cc", SOURCE),
    ]);
    sandbox.set("RBUILD_DEBUG_INFO", if equivalent { "equivalent" } else { "exact" });
    let units = Units::new(sandbox, command.into(), vec!["src/a.cc".into()]);
    units.sandbox.build();
    units
}

fn used_preamble(sandbox: &Sandbox, source: &str) -> bool {
    sandbox.rbuild(&["why", source]).out.contains("with a preamble")
}

/// Says whether the compile after the edit used a preamble.
#[track_caller]
fn edit(units: &Units, file: &str, old: &str, new: &str) -> bool {
    units.sandbox.wait_until_idle();
    units.sandbox.replace(file, old, new);
    units.build_and_compare(false, new);
    used_preamble(&units.sandbox, "src/a.cc")
}

#[test]
fn a_unit_that_is_being_worked_on_gets_one() {
    for command in ["g++ -g", "g++ -O2", "clang++ -O2", "g++ -g -fsanitize=address"] {
        let units = units(command, false);
        assert!(!edit(&units, "src/a.cc", "+ 0", "+ 1"));
        assert!(edit(&units, "src/a.cc", "+ 1", "+ 2"), "{command}");
    }
}

#[test]
fn it_stops_before_the_header_that_is_being_edited_and_is_never_stale() {
    let units = units("g++ -g -Wall", false);
    assert!(!edit(&units, "src/work.h", "return 0", "return 1"));
    assert!(edit(&units, "src/work.h", "return 1", "return 2"));
    assert!(!edit(&units, "src/base.h", "BASE 1", "BASE 2"));
    assert!(edit(&units, "src/base.h", "BASE 2", "BASE 3"));
    assert!(!edit(&units, "src/a.cc", "#include <cassert>", "#define NDEBUG\n#include <cassert>"));
    assert!(
        !edit(&units, "src/a.cc", "{ assert", "{ int idle; assert"),
        "a warning comes from the plain command"
    );
}

#[test]
fn a_warning_that_a_precompiled_header_would_forget_still_appears() {
    let field = "class A { int n; public: int get(); };";
    let pragma = "#pragma GCC diagnostic push\n#pragma GCC diagnostic error \"-Wconversion\"\n\
        template <class T> int narrow(T t) { return t; }\n#pragma GCC diagnostic pop";
    for (command, header, quiet, loud) in [
        ("clang++ -Wall", field, "int A::get() { return n; }", "int A::get() { return 7; }"),
        ("g++", pragma, "int b(int x) { return narrow(x); }", "int b(long x) { return narrow(x); }"),
    ] {
        let units = units(command, false);
        units.sandbox.replace("src/base.h", "struct Base { int x; };", header);
        units.sandbox.append("src/a.cc", quiet);
        // A clean start, so that the header does not count as being worked on.
        units.sandbox.build();
        units.sandbox.rbuild(&["stop"]).exits(0);
        edit(&units, "src/a.cc", "+ 0", "+ 1");
        assert!(edit(&units, "src/a.cc", "+ 1", "+ 2"), "{command}");
        assert!(!edit(&units, "src/a.cc", quiet, loud), "{command}");
    }
}

#[test]
fn a_precompiled_class_that_an_edit_completes_still_has_its_unused_field_reported() {
    for (class, completion) in [
        ("class A { int n; public: int get(); };", "int A::get() { return 7; }"),
        ("class A { int n; friend int get(A&); };", "int get(A&) { return 7; }"),
        (
            "class A { int n; public: int get(); };\n#define GET int B::get() { return 7; }\nusing B = A;",
            "GET",
        ),
    ] {
        let units = units("clang++ -Wall", false);
        units.sandbox.replace("src/base.h", "struct Base { int x; };", class);
        units.sandbox.build();
        units.sandbox.rbuild(&["stop"]).exits(0);
        edit(&units, "src/a.cc", "+ 0", "+ 1");
        assert!(edit(&units, "src/a.cc", "+ 1", "+ 2"), "{class}");
        assert!(!edit(&units, "src/a.cc", "int a(", &format!("{completion}\nint a(")), "{class}");
    }
}

#[test]
fn a_warning_that_a_header_turns_off_stays_off_and_no_other() {
    let pragmas = "#pragma GCC diagnostic ignored \"-Wunused-variable\"\n#pragma GCC diagnostic push\n\
        #pragma GCC diagnostic ignored \"-Wunused-parameter\"\n#pragma GCC diagnostic pop\n";
    for command in ["g++ -g -Wall -Wextra", "clang++ -Wall -Wextra"] {
        let units = units(command, false);
        units.sandbox.append("src/base.h", pragmas);
        units.sandbox.build();
        units.sandbox.rbuild(&["stop"]).exits(0);
        edit(&units, "src/a.cc", "{ assert", "{ int idle; assert");
        assert!(edit(&units, "src/a.cc", "+ 0", "+ 1"), "{command}");
        assert!(!edit(&units, "src/a.cc", "string s)", "string s, int unused)"), "{command}");
    }
}

#[test]
fn debug_information_that_would_differ_needs_equivalent() {
    for command in ["clang++ -g", "g++ -O2 -g"] {
        let mut units = units(command, true);
        for (old, new) in [("+ 0", "+ 1"), ("+ 1", "+ 2")] {
            units.sandbox.wait_until_idle();
            units.sandbox.replace("src/a.cc", old, new);
            units.sandbox.build();
        }
        assert!(used_preamble(&units.sandbox, "src/a.cc"), "{command}");
        units.sandbox.rbuild(&["verify"]).exits(0);
        units.sandbox.set("RBUILD_DEBUG_INFO", "exact");
        assert_eq!(units.build_and_compare(false, "exact again"), ["ran"]);
        assert!(!edit(&units, "src/a.cc", "+ 2", "+ 3"));
    }
}

#[test]
fn split_dwarf_gets_an_exact_one() {
    let sandbox = &units("g++ -g -gsplit-dwarf", false).sandbox;
    for (old, new) in [("+ 0", "+ 1"), ("+ 1", "+ 2")] {
        sandbox.wait_until_idle();
        sandbox.replace("src/a.cc", old, new);
        sandbox.build();
    }
    assert!(used_preamble(sandbox, "src/a.cc"));
    sandbox.shell("cat src/a.cc.o src/a.cc.dwo > ours && g++ -g -gsplit-dwarf -c src/a.cc -o src/a.cc.o && cat src/a.cc.o src/a.cc.dwo | cmp - ours");
}

#[test]
fn they_can_be_ruled_out_and_leave_with_the_daemon() {
    let mut units = units("g++", false);
    edit(&units, "src/a.cc", "+ 0", "+ 1");
    units.sandbox.wait_until_idle();
    assert_ne!(units.sandbox.shell("find ../cache -name '*.gch'"), "");
    units.sandbox.set("RBUILD_DISABLE", "preamble");
    assert!(!edit(&units, "src/a.cc", "+ 1", "+ 2"));
    units.sandbox.rbuild(&["stop"]);
    assert_eq!(units.sandbox.shell("find ../cache -name '*.gch'"), "");
}

#[test]
fn units_of_a_cold_build_share_one() {
    let (sandbox, sources) =
        (Sandbox::default(), (0..24).map(|unit| format!("u{unit}.cc")).collect::<Vec<_>>());
    for (unit, source) in sources.iter().enumerate() {
        sandbox.write(source, format!("#include <string>\nstd::string u{unit}() {{ return \"{unit}\"; }}\n"));
    }
    let units = Units::new(sandbox, "g++ -g".into(), sources);
    units.build_and_compare(true, "cold");
    assert!(units.sources.iter().any(|source| used_preamble(&units.sandbox, source)));
}

#[test]
fn an_optimisation_pragma_in_spdlogs_headers_changes_no_object() {
    let sandbox = Sandbox::default();
    sandbox.copy_in(&debian::source("spdlog"));
    sandbox.write("use.cc", "#include <string>\n#include <spdlog/fmt/fmt.h>\nstd::string use() { return fmt::format(\"{}\", 0); }\n");
    let units = Units::new(sandbox, "g++ -g -Iinclude -DSPDLOG_FMT_EXTERNAL".into(), vec!["use.cc".into()]);
    units.sandbox.build();
    for value in 0..2 {
        units.sandbox.wait_until_idle();
        units.sandbox.replace("use.cc", &format!(" {value})"), &format!(" {})", value + 1));
        units.build_and_compare(false, "spdlog");
    }
    assert!(used_preamble(&units.sandbox, "use.cc"));
}

/// Sixteen units that begin alike, of which the first half start first.
fn cold_build(command: &str, header: &str, bodies: [&str; 2]) -> Units {
    let (sandbox, sources) =
        (Sandbox::with(&[("h.h", header)]), Vec::from_iter((0..16).map(|unit| format!("u{unit}.cc"))));
    for (unit, source) in sources.iter().enumerate() {
        let padding = " ".repeat(300 * usize::from(unit < 8));
        sandbox.write(
            source,
            format!("#include \"h.h\"\nint f{unit}(int x) {{ return {}; }}{padding}\n", bodies[unit / 8]),
        );
    }
    let units = Units::new(sandbox, command.into(), sources);
    units.build_and_compare(false, "cold");
    units
}

#[test]
fn a_shared_one_respells_no_file_for_a_unit_that_shows_its_name() {
    let header = "#pragma once\n#include <string>\n#include <cassert>\ninline int check(int x) { assert(x); return x; }\n";
    cold_build("g++ -O2", header, ["x", "check(x)"]);
}

#[test]
fn a_shared_one_hides_no_unused_field() {
    let header = "#pragma once\n#include <string>\nclass A { int spare; public: int f() { return 1; } };\n";
    let units = cold_build("clang++ -O2 -Wall", header, ["A().f() + x"; 2]);
    assert!(!units.sources.iter().any(|source| used_preamble(&units.sandbox, source)));
}

#[test]
fn a_damaged_one_is_not_used() {
    let units = units("g++", false);
    units.sandbox.append("src/a.cc", "const char *text = TEXT;\n");
    units.sandbox.append("src/base.h", "#define TEXT \"MARK_AAAA\"\n");
    units.sandbox.build();
    units.sandbox.rbuild(&["stop"]).exits(0);
    edit(&units, "src/a.cc", "+ 0", "+ 1");
    assert!(edit(&units, "src/a.cc", "+ 1", "+ 2"));
    units.sandbox.wait_until_idle();
    units.sandbox.shell("find ../cache -name '*.gch' | xargs sed -i s/MARK_AAAA/MARK_AACA/");
    assert!(!edit(&units, "src/a.cc", "+ 2", "+ 3"));
    units.sandbox.rbuild(&["why", "src/a.cc"]).says("has been damaged");
}
