//! Odd commands that real projects have. Each builds, and the next build does nothing.

use rbuild_tests::programs::own;
use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::{assert_prints, manifest, printing, scripted};

#[track_caller]
fn converges(sandbox: &Sandbox) {
    sandbox.build();
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn commands_that_link_to_an_input_or_set_its_mode() {
    let sandbox = scripted(
        "build hard: run in\n  cmd = ln -f in hard\nbuild mode: run in\n  cmd = chmod +x in && touch mode\nbuild soft: run\n  cmd = ln -s target soft\n",
    );
    sandbox.shell("touch in target");
    converges(&sandbox);
    sandbox.write("target", "edited");
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn a_depfile_that_lists_an_intermediate_and_an_output_that_is_finished_later() {
    let sandbox = scripted(
        "build out: run\n  cmd = date > temporary && echo 'out: temporary' > out.d && touch out\n  depfile = out.d\n  restat = 1\n",
    );
    let twice = format!("build made | {}: run\n  cmd = echo a > made\n", sandbox.path("made").display());
    sandbox.append(
        "build.ninja",
        &(twice + "build signed: run made\n  cmd = sed -i s/a/b/ made && touch signed\n"),
    );
    converges(&sandbox);
}

#[test]
fn flags_and_launchers_that_name_what_is_written() {
    let sandbox = printing("gcc", "-Wa,-adhln=main.lst", "#define VALUE 1", &[]);
    assert_prints(&sandbox, "1");
    sandbox.script("launch", "shift 3\nexec \"$@\"");
    sandbox
        .write("build.ninja", manifest("A=1 B='x y' ./launch --output $out -- gcc", "-MD", &["main.c"], ""));
    assert_prints(&sandbox, "1");
}

#[test]
fn a_tool_that_is_given_a_compiler_runs_as_written() {
    let sandbox = scripted("build out: run\n  cmd = ./tool --cc gcc libfoo.a -o out\n");
    sandbox.script("tool", "test $# = 5 && touch out");
    converges(&sandbox);
}

#[test]
fn a_depfile_that_is_a_device_hides_no_header() {
    let sandbox = Sandbox::with(&[("a.c", "#include \"v.h\"\n")]);
    for value in ["one", "two"] {
        sandbox.write("v.h", format!("int {value};\n"));
        sandbox
            .run(own("rbuild"), &["cc", "gcc", "-MD", "-MF", "/dev/stdout", "-c", "a.c"])
            .exits(0)
            .says("v.h");
        assert!(sandbox.shell("nm a.o").contains(value));
    }
}

#[test]
fn the_manifest_is_read_again_when_it_changes_and_only_then() {
    let sandbox = scripted(
        "build always: phony\nbuild build.ninja: run always\n  cmd = true\n  restat = 1\n  generator = 1\n",
    );
    assert_eq!(sandbox.build().ran, 1);
    let sandbox = scripted(
        "include part\nbuild part: run source\n  cmd = cp source part\n  restat = 1\nbuild build.ninja: phony part\nbuild out: run\n  cmd = echo $word > out\n",
    );
    sandbox.write("part", "");
    for word in ["one", "two"] {
        sandbox.write("source", format!("word = {word}\n"));
        sandbox.build();
        assert_eq!(sandbox.read("out").trim(), word);
    }
}

#[test]
fn a_nested_build_that_has_lost_its_environment_does_not_wait() {
    let sandbox = scripted(&format!(
        "build inner: run\n  cmd = touch inner\nbuild outer: run\n  cmd = env -u RBUILD_PARENT {} inner && cp inner outer\n",
        own("rbuild").display()
    ));
    for flag in ["-j1", "--no-daemon"] {
        sandbox.shell("rm -f inner outer");
        sandbox.rbuild(&[flag, "outer"]).exits(0);
    }
}

#[test]
fn a_restored_library_reaches_a_link_that_spells_it_otherwise() {
    for compiler in ["gcc", "./wrapper"] {
        let sandbox = printing("gcc", "", "int value(void);\n#define VALUE value()", &[]);
        sandbox.script("wrapper", "exec gcc \"$@\"");
        let rules = manifest("gcc", "-MD", &["main.c"], &format!("-L{} -lv", sandbox.path("").display()))
            .replace("gcc $in", &format!("{compiler} $in"));
        let library = "rule ar\n  command = rm -f $out && ar rcs $out $in\nbuild v.c.o: cc v.c\nbuild libv.a: ar v.c.o\n";
        sandbox.write("build.ninja", rules.replace("link main.c.o", "link main.c.o || libv.a") + library);
        for value in ["1", "2", "1"] {
            sandbox.write("v.c", format!("int value(void) {{ return {value}; }}\n"));
            assert_prints(&sandbox, value);
        }
    }
}
