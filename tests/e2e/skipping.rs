//! Which compiles an edit spares, and what rbuild says about it.

use rbuild_daemon::store::{ActionResult, Provenance};
use rbuild_protocol::codec::{seal, unseal};
use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::{Units, cmake_project};

fn three_units(command: &str, header: &str, bodies: [&str; 3]) -> Units {
    let (sandbox, extension) =
        (Sandbox::with(&[("h.h", header)]), if command.contains("++") { "cc" } else { "c" });
    let sources: Vec<String> = ["a", "b", "c"].map(|name| format!("{name}.{extension}")).into();
    sources
        .iter()
        .zip(bodies)
        .for_each(|(source, body)| sandbox.write(source, format!("#include \"h.h\"\n{body}\n")));
    let units = Units::new(sandbox, command.into(), sources);
    units.build_and_compare(true, "at first");
    units
}

/// How many of the units were skipped.
#[track_caller]
fn edit(units: &Units, old: &str, new: &str) -> usize {
    units.sandbox.replace("h.h", old, new);
    units.build_and_compare(false, new).iter().filter(|result| *result == "unaffected").count()
}

const HEADER: &str = "/* one */\n#define LIMIT 1\nstruct s { int x; };\nint f(struct s *p);\nstatic inline int g(void) { return 1; }\n";
const BODIES: [&str; 3] =
    ["int a(void) { return LIMIT; }", "int b(struct s *p) { return f(p); }", "int c(void) { return g(); }"];

#[test]
fn only_the_units_that_use_what_changed_are_compiled_and_why_names_it() {
    for command in ["gcc -O2 -Wall", "clang -O0 -Wall"] {
        let units = three_units(command, HEADER, BODIES);
        assert_eq!(edit(&units, "one", "two"), 3);
        units
            .sandbox
            .rbuild(&["why", "a.c"])
            .says("needed no compile though h.h changed")
            .says("only comments");
        assert_eq!(edit(&units, "two", "two\n\n"), 3);
        assert_eq!(edit(&units, "LIMIT 1", "LIMIT 2"), 2);
        units.sandbox.rbuild(&["why", "a.c"]).says("the macro `LIMIT`");
        assert!(edit(&units, "int x;", "int x, y;") >= 1);
        units.sandbox.rbuild(&["why", "b.c"]).says("`s` in h.h changed");
        assert!(edit(&units, "return 1;", "return 2;") >= 1);
        assert_eq!(edit(&units, "int f(", "typedef int t;\nextern t v;\nenum e { E };\nint f("), 2);
    }
}

#[test]
fn debug_information_lets_a_prototype_pass_but_not_a_move() {
    for command in ["gcc -g", "clang -gdwarf-4", "g++ -g"] {
        let units = three_units(command, HEADER, BODIES);
        assert_eq!(edit(&units, "1; }\n", "1; }\nint added(int count);\n#define MORE 1\n"), 2, "{command}");
        edit(&units, "one", "one\n");
        units.sandbox.rbuild(&["why", &units.sources[1]]).says("moved");
    }
}

#[test]
fn an_error_or_a_warning_in_what_nobody_uses_still_appears() {
    let units = three_units("gcc -Wall -Wstrict-prototypes", HEADER, BODIES);
    assert_eq!(edit(&units, "/* one */", "unknown_t added(void);"), 0);
    edit(&units, "unknown_t added(void);", "/* two */");
    assert_eq!(edit(&units, "/* two */", "int added();"), 0);
}

/// Whichever unit is the canary, the one that the edit concerns must notice.
#[track_caller]
fn edit_for_each_unit(command: &str, header: &str, body: &str, old: &str, new: &str) {
    for concerned in [0, 2] {
        let mut bodies = ["int other;"; 3];
        bodies[concerned] = body;
        let units = three_units(command, header, bodies);
        edit(&units, old, new);
        let why = units.sandbox.rbuild(&["why", &units.sources[concerned]]).out;
        assert!(!why.contains("needed no compile"), "{new}: {why}");
    }
}

#[test]
fn access_to_a_member_and_the_members_of_each_class_count() {
    let header = "class A { int n; public: int f(); void reset(); private: };\nstruct B { void reset(); };\n";
    let (old, new) = ("void reset(); private:", "private: void reset();");
    edit_for_each_unit("g++", header, "void use(A &a) { a.reset(); }", old, new);
    edit_for_each_unit("clang++ -Wall", header, "int A::f() { return 1; }", old, "private:");
}

#[test]
fn the_layout_and_comments_of_a_macro_and_the_place_of_its_call_count() {
    let header = "void p(void);\n\
        #define S(x) switch (x) { case 1: p(); /* fall through */ case 2: p(); }\n\
        #define I(x) \\\n  if (x) \\\n    p(); \\\n  p();\n\
        #define TWO static inline void one(int *v) { *v = 1; } static inline void two(int *v) { *v = 2; }\nTWO\n";
    edit_for_each_unit("gcc -Wextra", header, "void s(int x) { S(x) }", "fall through", "then");
    edit_for_each_unit("gcc -Wall", header, "void i(int x) { I(x) }", "\n  p();", "\n    p();");
    edit_for_each_unit("gcc -O2 -g", header, "void t(int *v) { two(v); }", "\nTWO\n", "\n\nTWO\n");
}

#[test]
fn a_function_that_an_unused_body_declares_can_conflict() {
    let added = "static inline int w(void) { int helper(int); return helper(1); }";
    edit_for_each_unit("gcc", HEADER, "long helper(long x) { return x; }", "/* one */", added);
}

#[test]
fn a_source_with_no_tokens_of_its_own_still_has_a_checksum() {
    let units = three_units("clang -g", "int everywhere = 1;\n", ["/* one */"; 3]);
    units.sandbox.replace("a.c", "one", "two");
    assert_eq!(units.build_and_compare(false, "a comment")[0], "ran");
}

#[test]
fn a_name_that_only_pasting_makes_is_used() {
    let bodies =
        ["#define P(x) LIM##x\nint a = P(IT);", "#define Q(x) x##_ON\n#if Q(NEW)\nint b;\n#endif", "int c;"];
    let units = three_units("gcc", HEADER, bodies);
    edit(&units, "LIMIT 1", "LIMIT 2");
    edit(&units, "/* one */", "#define NEW_ON 1");
}

#[test]
fn a_literal_whose_suffix_is_pasted_on_uses_its_operator() {
    let header = "#define LENGTH(text) text##_length\ninline int operator\"\"_length(const char*, unsigned long size) { return size; }\n";
    let sandbox = rbuild_tests::Sandbox::with(&[
        ("h.h", header),
        ("a.cc", "#include \"h.h\"\nint a = LENGTH(\"abc\");\n"),
    ]);
    let units = crate::fixtures::Units::new(sandbox, "g++".into(), vec!["a.cc".into()]);
    units.sandbox.build();
    for (old, new, result) in
        [("#define", "\n#define", "unaffected"), ("return size", "return size + 1", "ran")]
    {
        units.sandbox.replace("h.h", old, new);
        assert_eq!(units.build_and_compare(false, new), [result]);
    }
}

#[test]
fn a_new_include_of_unused_declarations_is_skipped_and_then_tracked() {
    let units = three_units("gcc", HEADER, BODIES);
    units.sandbox.write("more.h", "int more(void);\n");
    assert_eq!(edit(&units, "/* one */", "#include \"more.h\""), 2);
    units.sandbox.write("more.h", "int more = 1;\n");
    assert_eq!(units.build_and_compare(false, "a definition"), ["ran"; 3]);
}

#[test]
fn a_comment_in_a_source_file_needs_no_compile() {
    let units =
        three_units("g++ -O2 -Wall", HEADER, ["int a() {\n  return 1;\n}", "int b = __LINE__;", "int c;"]);
    units.sandbox.replace("a.cc", "  return", "  // Why one.\n  return");
    units.sandbox.replace("b.cc", "int", "\nint");
    assert_eq!(units.build_and_compare(false, "comments"), ["unaffected", "ran", "current"]);
}

#[test]
fn a_skipped_object_is_found_again_by_a_clean_build_unless_skipping_is_off() {
    let mut sandbox = cmake_project();
    sandbox.build();
    sandbox.append("include/shape.h", "// A remark.\n");
    assert_eq!(sandbox.build(), Counts { unaffected: 2, ..Counts::NOTHING });
    sandbox.shell("rm -r build");
    sandbox.cmake(&[]);
    assert_eq!(sandbox.build(), Counts { restored: 5, ..Counts::NOTHING });
    sandbox.set("RBUILD_DISABLE", "skip");
    assert_eq!(sandbox.build(), Counts { compiled: 2, ..Counts::NOTHING });
    sandbox.append("include/shape.h", "// Another.\n");
    assert_eq!(sandbox.build(), Counts { compiled: 2, ..Counts::NOTHING });
}

#[test]
fn affected_lists_units_libraries_and_programs() {
    let sandbox = cmake_project();
    sandbox.build();
    let listing = sandbox
        .rbuild(&["affected", "include/shape.h"])
        .exits(0)
        .says("area.c")
        .says("main.c")
        .says("library\tbuild/libshapes.a")
        .says("program\tbuild/app");
    let mut paths = listing.out.lines().flat_map(|line| line.split('\t').skip(1));
    assert!(paths.all(|path| sandbox.path(path).exists()));
    assert!(!listing.out.contains("other.c"));
    sandbox
        .rbuild(&["affected", "nothing.h"])
        .exits(1)
        .says("nothing in this build reads or writes nothing.h");
}

#[test]
fn verify_finds_a_wrong_output_and_leaves_the_outputs_in_place() {
    let sandbox = cmake_project();
    sandbox.build();
    sandbox.rbuild(&["verify"]).exits(0).says("5 outputs are the plain commands', 0 differ");
    assert_eq!(sandbox.build(), Counts::NOTHING);
    sandbox.shell("echo junk >> build/app");
    sandbox.rbuild(&["verify"]).exits(1).says("app differs");
    assert!(sandbox.read("build/app").ends_with("junk\n"));
}

#[test]
fn a_prototype_over_the_standard_library_needs_one_canary_whatever_else_the_units_include() {
    let others =
        ["vector", "map", "cstdint", "memory", "iosfwd", "cstring", "utility", "array", "cstdlib", "set"];
    for command in ["g++ -std=c++17 -O2 -Wall", "clang++ -Wall"] {
        let header = "#pragma once\n#include <string>\nnamespace n {\nstruct S {\n  void Clear();\n  int size;\n};\n}\n";
        let (sandbox, sources) =
            (Sandbox::with(&[("h.h", header)]), Vec::from_iter((0..20).map(|unit| format!("u{unit}.cc"))));
        for (unit, source) in sources.iter().enumerate() {
            let includes = [format!("#include <{}>\n", others[unit % 10]), "#include \"h.h\"\n".into()];
            sandbox
                .write(source, format!("{}{}int u{unit};\n", includes[unit / 10], includes[1 - unit / 10]));
        }
        let units = Units::new(sandbox, command.into(), sources);
        units.sandbox.build();
        for (old, new) in [
            ("struct S", "bool Replace(const std::string&);\nstruct S"),
            ("  int size;", "  int size;\n  std::string Name(std::size_t) const;"),
        ] {
            units.sandbox.replace("h.h", old, new);
            let counts = units.sandbox.build();
            assert!(
                (1..=2).contains(&counts.compiled) && counts.compiled + counts.unaffected == 20,
                "{command}: {counts:?}"
            );
        }
    }
}

#[test]
fn an_error_that_only_unused_code_in_another_header_has_fails_the_build_and_a_clean_one() {
    let sandbox = Sandbox::with(&[
        ("conn.h", "#pragma once\ntypedef struct conn conn_t;\nstruct conn { int fd; };\n"),
        ("util.h", "#include \"conn.h\"\nstatic inline int conn_fd(conn_t *c) { return c->fd; }\n"),
        ("a.c", "#include \"conn.h\"\nint w;\n"),
        ("b.c", "#include \"util.h\"\nint v;\n"),
        ("conn.c", "#include \"conn.h\"\nint size(void) { return sizeof(conn_t); }\n"),
    ]);
    let units = Units::new(sandbox, "gcc -O2 -Wall".into(), ["a.c", "b.c", "conn.c"].map(Into::into).into());
    units.sandbox.build();
    units.sandbox.replace("conn.h", "int fd", "int sock");
    units.sandbox.rbuild(&["conn.c.o", "a.c.o"]).exits(0);
    units.sandbox.rbuild(&[]).exits(1).says("no member named");
    units.sandbox.rbuild(&["stop"]).exits(0);
    units.sandbox.shell("rm -r .rbuild *.o");
    units.sandbox.rbuild(&[]).exits(1).says("no member named");
}

#[test]
fn a_depfile_that_stays_has_its_headers_in_the_plain_order() {
    let sandbox = Sandbox::with(&[
        ("x.h", "int x(void);\n"),
        ("y.h", "int y(void);\n"),
        ("h.h", "#include \"x.h\"\n#include \"y.h\"\n"),
    ]);
    let compile = |launcher: &str| {
        sandbox.shell(&format!("for u in a b; do {launcher} gcc -O2 -MD -c $u.c -o $u.o; done; cat a.d b.d"))
    };
    ["a", "b"]
        .iter()
        .for_each(|unit| sandbox.write(format!("{unit}.c"), format!("#include \"h.h\"\nint {unit};\n")));
    let launcher = format!("{} cc", rbuild_tests::programs::own("rbuild").display());
    compile(&launcher);
    sandbox.write("h.h", "#include \"y.h\"\n#include \"x.h\"\n");
    assert_eq!(compile(&launcher), compile(""));
}

/// In megabytes.
fn peak_memory(sandbox: &Sandbox) -> u64 {
    sandbox.wait_until_idle();
    let status = std::fs::read_to_string(format!("/proc/{}/status", sandbox.status()["pid"])).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

#[test]
fn a_huge_header_is_just_compiled_and_costs_little_memory() {
    for (rows, reason) in [
        (250_000, "over 4 MiB"),
        (90_000, "500,000 tokens"),
        (29_000, "more than 300000 tokens"),
        (18_000, "`blob`"),
    ] {
        let blob = format!(
            "static const unsigned char blob[] = {{\n{}}};\n",
            "0x12,0x34,0x56,0x78,0x9a,0xbc,0xde,0xf0,\n".repeat(rows)
        );
        let sandbox = Sandbox::with(&[
            ("blob.h", &blob),
            ("m.c", "#include \"blob.h\"\nint main(void) { return blob[7]; }\n"),
            ("n.c", ""),
        ]);
        let units = Units::new(sandbox, "gcc".into(), vec!["m.c".into(), "n.c".into()]);
        units.sandbox.build();
        units.sandbox.replace("blob.h", "0xf0", "0xf1");
        assert_eq!(units.sandbox.build().compiled, 1);
        units.sandbox.rbuild(&["why", "m.c"]).says(reason);
        let peak = peak_memory(&units.sandbox);
        assert!(peak < 150, "{rows} rows: {peak} MB");
    }
}

#[test]
fn a_header_with_very_many_includes_costs_little_memory() {
    let sandbox = Sandbox::with(&[("m.c", "#include \"h.h\"\nint main(void) { return 0; }\n")]);
    (0..10_000).for_each(|number| {
        sandbox.write(format!("d{number}.h"), format!("#pragma once\nint w{number:05}(void);\n"))
    });
    sandbox.write("h.h", (0..10_000).map(|number| format!("#include \"d{number}.h\"\n")).collect::<String>());
    let units = Units::new(sandbox, "gcc".into(), vec!["m.c".into()]);
    units.sandbox.build();
    units.sandbox.append("h.h", "int added = 1;\n");
    assert_eq!(units.sandbox.build().compiled, 1);
    let peak = peak_memory(&units.sandbox);
    assert!(peak < 150, "{peak} MB");
}

#[test]
fn results_of_earlier_rules_are_not_served_and_a_journal_of_version_1_is_read() {
    let units = three_units("gcc", HEADER, BODIES);
    let sandbox = &units.sandbox;
    sandbox.rbuild(&["stop"]).exits(0);
    sandbox.shell("sed -i '1s/journal 2/journal 1/' .rbuild/journal && rm -f .rbuild/checkpoint");
    assert_eq!(sandbox.build(), Counts::NOTHING);
    assert_eq!(edit(&units, "one", "two"), 3);
    sandbox.rbuild(&["stop"]).exits(0);
    assert!(sandbox.read(".rbuild/journal").starts_with("rbuild journal 2\n"));

    let earlier = [
        Provenance { skipped: Some(2), ..Provenance::default() },
        Provenance { preamble: 1, ..Provenance::default() },
    ];
    for provenance in earlier {
        for path in sandbox.shell("find ../cache/v1/results -type f").lines().map(|name| sandbox.path(name)) {
            let result: ActionResult = unseal(&std::fs::read(&path).unwrap()).unwrap();
            std::fs::write(path, seal(&ActionResult { provenance, ..result })).unwrap();
        }
        sandbox.shell("rm -r .rbuild *.o ../cache/v1/offers");
        assert_eq!(sandbox.build(), Counts { compiled: 3, ..Counts::NOTHING });
        sandbox.rbuild(&["stop"]).exits(0);
    }
}
