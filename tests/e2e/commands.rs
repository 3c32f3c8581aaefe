//! `run`, `test`, `clean`, `watch` and `show`, for every kind of project.

use std::process::Stdio;

use rbuild_tests::programs::own;
use rbuild_tests::{Run, Sandbox, wait_until};
use rustix::process::Signal;

use crate::fixtures::{cmake_project, example, is_running, signal};

const TOML: &str = "[library.lib]\nkind = \"shared\"\nsources = [\"lib.c\"]\n[executable.app]\nsources = [\"app.c\"]\n\
                    [test.alone]\nsources = [\"alone.c\"]\n[test.linked]\nsources = [\"linked.c\"]\nuses = [\"lib\"]\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.16)\nproject(demo C)\nenable_testing()\nadd_library(lib SHARED lib.c)\nadd_executable(app app.c)\n\
                     foreach(name alone linked)\nadd_executable(${name} ${name}.c)\nadd_test(NAME ${name} COMMAND ${name})\nendforeach()\ntarget_link_libraries(linked lib)\n";
const MESON: &str = "project('demo', 'c')\nlib = shared_library('lib', 'lib.c')\nexecutable('app', 'app.c')\n\
                     test('alone', executable('alone', 'alone.c'))\ntest('linked', executable('linked', 'linked.c', link_with: lib))\n";

/// Each test notes in `ran` that it has. None of the three is configured yet.
fn every_kind() -> impl Iterator<Item = Sandbox> {
    [("rbuild.toml", TOML), ("CMakeLists.txt", CMAKE), ("meson.build", MESON)].into_iter().map(|manifest| {
        let app = "#include <stdio.h>\nint main(int count, char **words) { printf(\"%s\", words[1]); return count; }\n";
        let sandbox = Sandbox::with(&[manifest, ("lib.c", "int lib(void) { return 0; }\n"), ("app.c", app), ("sub/keep", "")]);
        for (name, result) in [("alone", "0"), ("linked", "lib()")] {
            let note = format!("fputs(\"{name} \", fopen(\"{}\", \"a\"))", sandbox.path("ran").display());
            sandbox.write(format!("{name}.c"), format!("#include <stdio.h>\nint lib(void);\nint main(void) {{ {note}; return {result}; }}\n"));
        }
        sandbox
    })
}

#[test]
fn run_leaves_its_output_and_exit_status_to_the_program() {
    for sandbox in every_kind() {
        let run = Run::from(
            sandbox
                .command(own("rbuild"))
                .current_dir(sandbox.path("sub"))
                .args(["run", "app", "--", "--said"])
                .output()
                .unwrap(),
        );
        assert_eq!(run.exits(2).out, "--said");
        sandbox.rbuild(&["run", "nothing"]).exits(2).says("the programs are");
        sandbox.append("app.c", "bad x;\n");
        assert_eq!(sandbox.rbuild(&["run", "app"]).exits(1).says("unknown type name").out, "");
    }
}

#[test]
fn test_takes_a_filter_and_runs_what_is_affected() {
    for sandbox in every_kind() {
        let ran = |arguments: &[&str], code| {
            sandbox.write("ran", "");
            sandbox.rbuild(&[&["test"], arguments].concat()).exits(code);
            let mut names: Vec<String> = sandbox.read("ran").split_whitespace().map(Into::into).collect();
            names.sort();
            names.join(" ")
        };
        assert_eq!(ran(&["lon"], 0), "alone");
        assert_eq!(ran(&["--affected"], 0), "linked");
        assert_eq!(ran(&["--affected"], 0), "");
        sandbox.replace("lib.c", "0", "1");
        assert_eq!(ran(&[], 1), "alone linked");
        assert_eq!(ran(&["--affected"], 1), "linked");
        let events = sandbox.rbuild(&["test", "--json"]).exits(1).events();
        let verdict = |name| &events.iter().find(|event| event["name"] == name).unwrap()["passed"];
        assert_eq!([verdict("alone"), verdict("linked")], [true, false]);
        assert_eq!(events.iter().position(|event| event["event"] == "summary"), Some(events.len() - 1));
        assert_eq!(events[events.len() - 1]["ok"], false);
        sandbox.replace("lib.c", "1", "0");
        assert_eq!(ran(&["--affected"], 0), "linked");
        assert_eq!(ran(&["nothing"], 2), "");
    }
}

#[test]
fn clean_removes_the_outputs_and_nothing_else() {
    for sandbox in every_kind() {
        sandbox.build();
        sandbox.shell("echo mine > $(dirname $(find build -name app))/notes.o");
        sandbox.rbuild(&["clean"]).exits(0);
        assert_eq!(
            sandbox.shell("find build -name app -o -name 'app*.o' -o -name notes.o -type f | sed 's|.*/||'"),
            "notes.o\n"
        );
        assert_eq!(sandbox.build().compiled, 0);
    }
}

#[test]
fn a_source_tree_uses_its_latest_ninja_directory_and_converts_no_other() {
    let sandbox = every_kind().nth(1).unwrap();
    let rbuild = |arguments: &[&str]| sandbox.run(own("rbuild"), arguments);
    sandbox.shell("cmake -G 'Unix Makefiles' -B build");
    rbuild(&["-C", "build"]).exits(2).says("configured for Unix Makefiles");
    rbuild(&[]).exits(0).says("configuring").says("build-debug");
    rbuild(&["--profile", "release"]).exits(0);
    assert!(sandbox.read("build-release/CMakeCache.txt").contains("CMAKE_BUILD_TYPE:STRING=Release"));
    rbuild(&[]).exits(0).says("using").says("build-release").says("up to date");
    sandbox.shell("test -e build/Makefile && test ! -e build/build.ninja");
}

#[test]
fn a_profile_that_is_up_to_date_becomes_the_latest_and_neither_init_nor_a_dry_run_changes_a_tree() {
    let sandbox = crate::fixtures::cmake_project();
    sandbox.shell("rm -r build");
    let rbuild = |arguments: &[&str]| sandbox.run(rbuild_tests::programs::own("rbuild"), arguments);
    rbuild(&["init"]).exits(2).says("CMakeLists.txt");
    rbuild(&["-n"]).exits(2).says("no build directory yet");
    for profile in ["debug", "release", "debug"] {
        rbuild(&["--profile", profile]).exits(0);
    }
    rbuild(&[]).exits(0).says("/build\n");
}

#[test]
fn cmake_presets_are_honoured() {
    let sandbox = every_kind().nth(1).unwrap();
    let preset = |name| {
        format!(
            r#"{{"name": "{name}", "binaryDir": "${{sourceDir}}/out/build/{name}", "cacheVariables": {{"CMAKE_C_FLAGS": "-DFROM={name}"}}}}"#
        )
    };
    sandbox.write(
        "CMakePresets.json",
        format!(r#"{{"version": 3, "configurePresets": [{}, {}]}}"#, preset("other"), preset("default")),
    );
    sandbox.rbuild(&["-v"]).exits(0).says("-DFROM=default");
    sandbox.rbuild(&["-v", "--preset", "other"]).exits(0).says("-DFROM=other");
    assert!(
        !sandbox.rbuild(&["--preset", "default"]).exits(0).says("up to date").err.contains("configuring")
    );
    sandbox.replace("CMakePresets.json", "FROM=other", "FROM=edited");
    sandbox.rbuild(&["-v", "--preset", "other"]).exits(0).says("-DFROM=edited");
}

#[test]
fn watch_builds_after_every_save_and_restarts_the_program() {
    for sandbox in every_kind() {
        sandbox.write("v.h", "bad x;\n");
        sandbox.write("app.c", "#include <stdio.h>\n#include <unistd.h>\n#include \"v.h\"\nint main(void) { printf(\"%s %d\\n\", VALUE, getpid()); fflush(stdout); pause(); }\n");
        let log = |name| Stdio::from(std::fs::File::create(sandbox.path(format!("../{name}"))).unwrap());
        let mut watch = sandbox
            .rbuild_command(&["watch", "run", "app"])
            .stdout(log("out"))
            .stderr(log("err"))
            .spawn()
            .unwrap();
        wait_until("the first build has failed", || {
            sandbox.read("../err").contains("[rbuild] build finished: failed\n")
        });
        let mut programs = Vec::new();
        for value in ["one", "two"] {
            sandbox.write("v.h", format!("#define VALUE \"{value}\"\n"));
            wait_until("the program has started", || sandbox.read("../out").contains(value));
            programs.push(sandbox.read("../out").split_whitespace().last().unwrap().parse::<u64>().unwrap());
        }
        assert!(!is_running(programs[0]) && is_running(programs[1]));
        sandbox.wait_until_idle();
        signal(watch.id().into(), Signal::INT);
        assert_eq!(watch.wait().unwrap().code(), Some(130));
        assert!(!is_running(programs[1]));
        assert!(sandbox.read("../err").matches("[rbuild] build started\n").count() <= 5);
    }
}

#[test]
fn show_gives_every_stage_with_the_units_own_flags() {
    for (compilers, tree, form) in [
        (["gcc", "g++"], ";; Function rectangle_area", "return D."),
        (["clang", "clang++"], "FunctionDecl", "define "),
    ] {
        let mut sandbox = example();
        sandbox.set("CC", compilers[0]);
        sandbox.set("CXX", compilers[1]);
        for (stage, file, expected) in [
            ("preprocessed", "geometry/area.c", "int rectangle_area(int width, int height);"),
            ("ast", "geometry/area.c", tree),
            ("ir", "geometry/area.c", form),
            ("asm", "geometry/area.c", "rectangle_area:"),
            ("includes", "app/main.cpp", "\n  ../../include/geometry.h\n"),
            ("symbols", "app/main.cpp", "undefined  C++         0  std::cout\n"),
            ("symbols", "app/main.cpp", "undefined  C           0  rectangle_area\n"),
            ("symbols", "geometry", "area.c.o:\ndefined    C  "),
            ("sections", "hello", "  .text\n"),
            ("libraries", "hello", "libstdc++.so.6 => /"),
        ] {
            let shown = sandbox.rbuild(&["show", stage, file]).exits(0).out;
            assert!(shown.contains(expected) && !shown.contains("[rbuild]"), "{stage} of {file}:\n{shown}");
        }
        sandbox.rbuild(&["show", "asm", "nothing.c"]).exits(2).says("nothing.c");
    }
}

#[test]
fn answers_come_as_json_too_and_a_mistyped_command_is_named() {
    let sandbox = cmake_project();
    sandbox.build();
    let text = sandbox.rbuild(&["affected", "shape.h"]).exits(0).out;
    let mut events = sandbox.rbuild(&["affected", "shape.h", "--json"]).exits(0).events();
    assert_eq!(events.pop().unwrap()["event"], "summary");
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| event["text"].as_str().unwrap())),
        Vec::from_iter(text.lines())
    );
    assert!(text.contains("program\tbuild/app"));
    assert_eq!(sandbox.rbuild(&["why", "none.c", "--json"]).exits(1).events()[0]["level"], "error");
    sandbox.rbuild(&["lnit"]).exits(2).says("try `rbuild init` or `rbuild lint`");
    assert_eq!(sandbox.rbuild(&["run", "nothing", "--json"]).exits(2).out, "");
    assert_eq!(sandbox.rbuild(&["cache", "trim", "--json"]).exits(0).events()[1]["event"], "summary");
}

#[test]
fn a_command_with_no_dry_run_refuses_one_and_changes_nothing() {
    let sandbox = cmake_project();
    sandbox.build();
    for command in [&["cache", "clear"][..], &["cache", "export", "pack"], &["init"], &["stop"]] {
        sandbox.rbuild(&[command, &["-n"]].concat()).exits(2).says("leave out -n");
    }
    assert!(!sandbox.path("pack").exists());
    sandbox.rbuild(&["clean"]).exits(0);
    assert_eq!(sandbox.build().compiled, 0);
}
