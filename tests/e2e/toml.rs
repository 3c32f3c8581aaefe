//! Projects with an `rbuild.toml`.

use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::example;

#[track_caller]
fn output(sandbox: &Sandbox, arguments: &[&str]) -> String {
    sandbox.rbuild(&[&["run"], arguments].concat()).exits(0).out
}

#[test]
fn the_example_runs_and_its_outputs_are_the_plain_commands() {
    let sandbox = example();
    assert_eq!(output(&sandbox, &[]), "A 6 by 7 rectangle has an area of 42.\n");
    assert_eq!(sandbox.build(), Counts { compiled: 1, linked: 1, ..Counts::NOTHING });
    sandbox.rbuild(&["verify"]).exits(0).says("6 outputs");
    let database: serde_json::Value =
        serde_json::from_str(&sandbox.read("build/compile_commands.json")).unwrap();
    assert_eq!(database[0]["file"], sandbox.path("geometry/area.c").to_str().unwrap());
    sandbox.shell("rm -r build");
    assert_eq!(sandbox.build(), Counts { restored: 6, ..Counts::NOTHING });
    assert!(sandbox.path("build/debug/compile_commands.json").exists());
    for profile in ["release", "debug"] {
        sandbox.rbuild(&["--profile", profile]).exits(0);
        assert_eq!(sandbox.read("build/compile_commands.json").contains("NDEBUG"), profile == "release");
    }
}

const LAYERS: &str = r#"
[library.base]
sources = ["base/*"]
public-include = ["base"]
public-defines = ['GREETING="a $b; c"']
defines = ["SECRET"]
link-flags = ["-lm"]

[library.middle]
kind = "shared"
sources = ["middle.c"]
uses = ["base"]
packages = ["value"]

[executable.app]
sources = ["main.c"]
uses = ["middle"]

[profile.release]
defines = ["EXTRA=100"]
"#;

#[test]
fn settings_pass_along_uses_and_languages_mix() {
    let mut sandbox = Sandbox::with(&[
        ("rbuild.toml", LAYERS),
        ("base/base.h", "int base(void);\n"),
        (
            "base/base.cpp",
            "#include <string>\nextern \"C\" int one, two;\nextern \"C\" int base() { return std::stoi(\"10\") * SECRET + one + two; }\n",
        ),
        ("base/one.S", "#define ONE 1\n.data\n.globl one\none: .long ONE\n.section .note.GNU-stack,\"\"\n"),
        ("base/two.s", ".data\n.globl two\ntwo: .long 2\n.section .note.GNU-stack,\"\"\n"),
        ("middle.c", "#include <base.h>\nint middle(void) { return base() + VALUE; }\n"),
        (
            "main.c",
            "#include <stdio.h>\n#ifdef SECRET\n#error\n#endif\n#ifndef EXTRA\n#define EXTRA 0\n#endif\nint middle(void);\nint main(void) { printf(\"%s %d\", GREETING, middle() + EXTRA); }\n",
        ),
        ("value.pc", "Name: value\nDescription: a value\nVersion: 1\nCflags: -DVALUE=20\n"),
    ]);
    sandbox.set("PKG_CONFIG_PATH", sandbox.path("").display());
    assert_eq!(output(&sandbox, &[]), "a $b; c 33");
    assert_eq!(output(&sandbox, &["--profile", "release"]), "a $b; c 133");
    sandbox.replace("value.pc", "=20", "=30");
    assert_eq!(output(&sandbox, &[]), "a $b; c 43");
    sandbox.set("CC", "clang");
    sandbox.set("CXX", "ccache clang++");
    assert_eq!(output(&sandbox, &[]), "a $b; c 43");
    assert!(sandbox.read("build/debug/app").contains("clang version"));
    assert_eq!(sandbox.shell("mv build/debug moved && moved/app"), "a $b; c 43");
}

fn counting_units() -> Sandbox {
    Sandbox::with(&[
        ("rbuild.toml", "[executable.app]\nsources = [\"**/*.c\"]\n"),
        ("main.c", "#include <stdio.h>\nint count;\nint main(void) { printf(\"%d\", count); }\n"),
    ])
}

#[test]
fn globs_notice_new_and_deleted_files() {
    let sandbox = counting_units();
    sandbox.write(
        "unit",
        "extern int count;\n__attribute__((constructor)) static void add(void) { count++; }\n",
    );
    let changes = [
        ("", "0"),
        ("cp unit a.c", "1"),
        ("mkdir -p x/y && cp unit x/y/b.c", "2"),
        ("cp unit x/y/c.c", "3"),
        ("cp unit .hidden.c && cp unit build/no.c", "3"),
        ("mv x z", "3"),
        ("rm -r z a.c", "0"),
    ];
    for (change, count) in changes {
        sandbox.shell(change);
        assert_eq!(output(&sandbox, &[]), count, "{change}");
    }
}

#[test]
fn a_linker_script_is_an_input() {
    let sandbox = counting_units();
    sandbox.append("rbuild.toml", "linker-script = \"more.ld\"\n");
    for value in [1, 2] {
        sandbox.write("more.ld", format!("SECTIONS {{ mark = {value}; }} INSERT AFTER .text;"));
        sandbox.build();
        assert!(sandbox.shell("nm build/debug/app | grep mark").contains(&format!("000{value} ")));
    }
}

#[test]
fn line_endings_a_byte_order_mark_and_non_ascii_names_change_nothing() {
    let manifest = "[executable.\"caf\u{e9} noir\"]\nsources = [\"\u{6e90}/*.c\"]\n";
    for text in [manifest.to_owned(), manifest.replace('\n', "\r\n"), format!("\u{feff}{manifest}")] {
        let sandbox = Sandbox::with(&[
            ("rbuild.toml", &text),
            ("\u{6e90}/\u{fc} 'x.c", "#include <stdio.h>\nint main(void) { printf(\"ok\"); }\n"),
        ]);
        assert_eq!(output(&sandbox, &["caf\u{e9} noir"]), "ok");
    }
}

#[test]
fn a_mistake_is_shown_at_its_line_with_the_nearest_name() {
    let sandbox = counting_units();
    let app = "[executable.app]\nsources = [\"main.c\"]\n";
    for (text, place, message) in [
        (
            "[executable.app]\nsource = []\n".to_owned(),
            "2:1",
            "unknown key `source`; did you mean `sources`?",
        ),
        ("[exectuable.app]\n".into(), "1:2", "did you mean `executable`?"),
        ("[executable.app]\nsources = \"main.c\"\n".into(), "2:11", "takes a list"),
        ("[executable.app\n".into(), "1:16", ""),
        ("[executable.app]\nsources = [\"src/*.c\"]\n".into(), "2:12", "`src/*.c` matches no source file"),
        (format!("{app}uses = [\"geometri\"]\n[library.geometry]\n"), "3:9", "did you mean `geometry`?"),
        (
            format!("{app}packages = [\"no-such-package\"]\n"),
            "3:13",
            "cannot find the package `no-such-package`",
        ),
        ("[library.a]\nuses = [\"b\"]\n[library.b]\nuses = [\"a\"]\n".into(), "4:9", "a -> b -> a"),
        ("[library.a]\nkind = \"shard\"\n".into(), "2:8", "did you mean `shared`?"),
        ("version = 2\n".into(), "1:11", "version 1"),
        ("version\u{a0}= 1\n".into(), "1:8", "no-break space"),
    ] {
        sandbox.write("rbuild.toml", text);
        sandbox.rbuild(&[]).exits(1).says(&format!("rbuild.toml:{place}: ")).says(message);
    }
    sandbox.write("rbuild.toml", app);
    sandbox.rbuild(&["--profile", "relase"]).exits(1).says("did you mean `release`?");
    assert!(!sandbox.path("build/relase").exists());
    assert_eq!(output(&sandbox, &[]), "0");
}

#[test]
fn init_describes_the_sources_and_never_overwrites() {
    let main = "#include <cstdio>\n#include \"add.h\"\nint main() { std::printf(\"%d\", add(1, 2)); }\n";
    let sandbox = Sandbox::with(&[
        ("main.cpp", main),
        ("add.cpp", "// Called by main().\nint add(int a, int b) { return a + b; }\n"),
        ("include/add.h", "int add(int, int);\n"),
    ]);
    sandbox.rbuild(&["init"]).exits(0);
    assert_eq!(output(&sandbox, &[]), "3");
    sandbox.append("rbuild.toml", "# mine\n");
    sandbox.rbuild(&["init"]).exits(2).says("left as it is");
    assert!(sandbox.read("rbuild.toml").ends_with("# mine\n"));

    sandbox.shell("rm rbuild.toml && mkdir tests && cp main.cpp tests/sum.cpp");
    sandbox.rbuild(&["init"]).exits(0);
    assert_eq!(output(&sandbox, &[]), "3");
    sandbox.rbuild(&["test"]).exits(0).says("passed: sum");
    Sandbox::default().rbuild(&["init"]).exits(2).says("no C or C++ source");
}
