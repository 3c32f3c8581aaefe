//! The Ninja language and its edge semantics, with real Ninja as the oracle.

use rbuild_tests::programs::{own, recent};
use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::scripted;

const LANGUAGE: &str = "# a comment\nninja_required_version = 1.3\nflags = one\nflags = $flags ${flags}two$ $$ $\n    three\n\
    pool narrow\n  depth = 1\nrule show\n  command = echo $flags $own $in > $out $description\n  description = $own$:\n\
    build a$ b c$:d | e: show ./x/../in | implicit || order |@ check\n  own = $flags!\n  flags = shadowed\n  pool = narrow\n\
    build check: show e\nbuild in implicit order: phony\ninclude included.ninja\nsubninja sub.ninja\nbuild last: show\nflags = final\n";

#[test]
fn the_language_means_what_it_means_to_ninja() {
    for ending in ["\n", "\r\n"] {
        let sandbox = Sandbox::with(&[
            ("build.ninja", &LANGUAGE.replace('\n', ending)),
            ("included.ninja", "own = included\n"),
            (
                "sub.ninja",
                "own = sub\nrule show\n  command = sub $own $flags $in_newline\nbuild $own/out: show in order\n",
            ),
        ]);
        for tool in [
            &["commands"][..],
            &["targets", "all"],
            &["targets", "depth", "3"],
            &["query", "e"],
            &["rules", "-d"],
            &["compdb"],
            &["inputs"],
        ] {
            let arguments = [&["-t"], tool].concat();
            assert_eq!(
                sandbox.run(own("rbuild-ninja"), &arguments).exits(0).out,
                sandbox.run(recent("ninja"), &arguments).exits(0).out
            );
        }
    }
}

#[test]
fn a_byte_order_mark_changes_nothing() {
    let sandbox = Sandbox::with(&[(
        "build.ninja",
        "\u{feff}rule touch\n  command = touch $out\nbuild caf\u{e9}: touch\n",
    )]);
    assert_eq!(sandbox.build().ran, 1);
    assert!(sandbox.path("caf\u{e9}").exists());
}

#[test]
fn a_bad_manifest_gets_ninjas_message_and_the_daemon_goes_on() {
    let sandbox = Sandbox::default();
    for text in [
        "build a: nothing\n",
        "build a b\n",
        "x = $(\n",
        "rule r\n  command = x\n  colour = red\n",
        "rule r\n  description = x\n",
        "rule r\n\tcommand = x\n",
        "\tx = 1\n",
        "build a: phony\nbuild a: phony\n",
        "build a: phony\n  pool = none\n",
        "include missing.ninja\n",
        "default nothing\n",
        "pool p\n  depth = -1\n",
        "x = 1",
        "build a: phony b\n",
        "build a: phony b\nbuild b: phony c\nbuild c: phony a\ndefault a\n",
    ] {
        sandbox.write("build.ninja", text);
        assert_eq!(
            sandbox.run(own("rbuild-ninja"), &[]).exits(1).err,
            sandbox.run(recent("ninja"), &[]).exits(1).err,
            "{text}"
        );
    }
    let daemon = sandbox.status()["pid"].clone();
    sandbox.write("build.ninja", "\n\nbuild a: phony b\n");
    sandbox.rbuild(&[]).exits(1).says("'b', needed by 'a', missing").says("build.ninja:3");
    sandbox.write("b", "");
    assert_eq!(sandbox.build(), Counts::NOTHING);
    sandbox.rbuild(&["aa"]).exits(2).says("unknown target 'aa', did you mean 'a'?");
    assert_eq!(sandbox.status()["pid"], daemon);
}

#[test]
fn a_manifest_that_never_ends_is_refused() {
    let doubling = format!("x = xxxxxxxx\n{}", "x = $x$x\n".repeat(64));
    let cycle = "rule r\n  command = $description\n  description = $command\nbuild a: r\n";
    for (text, message) in [
        ("include build.ninja\n", "nested over 100"),
        (&doubling, "limit of 64 MiB"),
        (cycle, "cycle in rule variables"),
    ] {
        Sandbox::with(&[("build.ninja", text)]).rbuild(&[]).exits(1).says(message).says("build.ninja:");
    }
}

#[test]
fn an_opaque_command_follows_stamps_and_restat_prunes() {
    let sandbox = scripted(
        "build mid: run in\n  cmd = cmp -s in mid || cp in mid\n  restat = 1\nbuild out: run mid\n  cmd = cp mid out\n",
    );
    sandbox.write("in", "1");
    for (change, ran) in [
        ("", 2),
        ("", 0),
        ("touch in", 1),
        ("echo 2 > in", 2),
        ("echo junk > out", 1),
        ("sed -i 's/cp mid/cp  mid/' build.ninja", 1),
    ] {
        sandbox.shell(change);
        assert_eq!(sandbox.build().ran, ran, "{change}");
    }
}

#[test]
fn depfiles_and_response_files_are_handled_as_ninja_does() {
    let sandbox = scripted(
        "build kept: run\n  cmd = echo 'kept: a' > kept.d && touch kept\n  depfile = kept.d\n\
         build taken: run\n  cmd = echo 'taken: b' > taken.d && cp list taken\n  depfile = taken.d\n  deps = gcc\n  rspfile = list\n  rspfile_content = one\n",
    );
    for (change, ran) in [
        ("touch a b", 2),
        ("", 0),
        ("touch a", 1),
        ("touch b", 1),
        ("rm kept.d", 1),
        ("sed -i s/one/two/ build.ninja", 1),
    ] {
        sandbox.shell(change);
        assert_eq!(sandbox.build().ran, ran, "{change}");
    }
    sandbox.shell("test -e kept.d && test ! -e taken.d && test ! -e list && test $(cat taken) = two");
}

#[test]
fn a_pool_runs_one_at_a_time() {
    let edges: String = (0..6)
        .map(|edge| {
            format!("build o{edge}: run\n  cmd = mkdir held && sleep 0.02 && rmdir held\n  pool = one\n")
        })
        .collect();
    assert_eq!(
        scripted(&format!("pool one\n  depth = 1\n{edges}")).rbuild(&["-j6", "--json"]).exits(0).counts().ran,
        6
    );
}

#[test]
fn a_console_command_has_the_clients_input() {
    let sandbox = scripted("build out: run\n  cmd = cat > out\n  pool = console\n");
    sandbox.shell(&format!("echo typed | {}", own("rbuild").display()));
    assert_eq!(sandbox.read("out"), "typed\n");
}

#[test]
fn failures_stop_the_build_after_k() {
    let sandbox = scripted(
        "build a: run\n  cmd = false\nbuild b: run\n  cmd = false\nbuild c: run\n  cmd = touch c\nbuild d: run a\n  cmd = touch d\n",
    );
    assert_eq!(
        sandbox.rbuild(&["-j1", "--json"]).exits(1).counts(),
        Counts { ok: false, failed: 1, ..Counts::NOTHING }
    );
    assert_eq!(
        sandbox.rbuild(&["-k0", "--json"]).exits(1).counts(),
        Counts { ok: false, failed: 2, ran: 1, ..Counts::NOTHING }
    );
}

#[test]
fn a_dry_run_changes_nothing() {
    let sandbox = scripted("build a: run\n  cmd = touch a\nbuild b: run a\n  cmd = touch b\n");
    sandbox.rbuild(&["-n"]).exits(0).says("touch a").says("touch b");
    assert_eq!(sandbox.build().ran, 2);
}

#[test]
fn commands_that_touch_what_is_not_theirs_still_converge() {
    let sandbox = scripted(
        "build own: run in\n  cmd = touch in own\n  restat = 1\nbuild made: run\n  cmd = echo a > made\n\
         build signed: run made\n  cmd = echo b >> made && touch signed\n",
    );
    sandbox.write("in", "");
    assert_eq!(sandbox.build().ran, 3);
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn a_future_dated_input_regenerates_once() {
    let sandbox = scripted("build build.ninja: run source\n  cmd = touch build.ninja\n  generator = 1\n");
    sandbox.shell("touch -d tomorrow source");
    assert_eq!(sandbox.build().ran, 1);
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn a_header_written_as_a_side_effect_reaches_the_same_build() {
    for flags in [&["--json"][..], &["--json", "--no-daemon"]] {
        let sandbox = crate::fixtures::printing("gcc", "", "#include \"v.h\"", &[]);
        sandbox.replace("build.ninja", "cc main.c", "cc main.c || stamp");
        sandbox.append(
            "build.ninja",
            "rule make\n  command = cp source v.h && touch stamp\nbuild stamp: make source\n",
        );
        for value in ["1", "2"] {
            sandbox.write("source", format!("#define VALUE {value}\n"));
            sandbox.rbuild(flags).exits(0);
            assert_eq!(sandbox.shell("./app"), value);
        }
        assert_eq!(sandbox.rbuild(flags).counts(), Counts::NOTHING);
    }
}

#[test]
fn a_chain_of_200_000_actions_builds() {
    let chain: String = (0..200_000).map(|link| format!("build n{}: phony n{link}\n", link + 1)).collect();
    assert_eq!(scripted(&format!("build n0: run\n  cmd = touch n0\n{chain}")).build().ran, 1);
}
