//! `rbuild-ninja` beside real Ninja.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use rbuild_tests::programs::{own, recent};
use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::{assert_prints, cmake_project, scale, scripted};

const SOURCES: usize = 4;
const EDGES: usize = 12;

/// One statement. Its command notes that it ran, and writes a checksum of what it read.
fn statement(random: &mut Rng, edge: usize) -> String {
    let mut some = |most| -> String {
        let file = |random: &mut Rng| match random.usize(..SOURCES + edge) {
            source if source < SOURCES => format!(" s{source}"),
            output => format!(" o{}", output - SOURCES),
        };
        (0..random.usize(..=most)).map(|_| file(random)).collect()
    };
    let (explicit, implicit, order_only) = (some(2), some(1), some(1));
    let (source, salt) = (random.usize(..SOURCES), random.u8(..3));
    let (rule, more) = match random.u8(..9) {
        0 => ("phony", String::new()),
        1 | 2 => ("restat", String::new()),
        3 => {
            ("plain", format!("  depfile = o{edge}.d\n  extra = && echo 'o{edge}: s{source}' > o{edge}.d\n"))
        }
        4 => (
            "plain",
            format!(
                "  depfile = o{edge}.d\n  deps = gcc\n  extra = && echo 'o{edge}: s{source}' > o{edge}.d\n"
            ),
        ),
        5 => ("plain", format!("  rspfile = o{edge}.rsp\n  rspfile_content = {}\n", random.u8(..2))),
        _ => ("plain", String::new()),
    };
    // Commands differ whenever their inputs do: rbuild does not date a new input by its neighbours.
    format!("build o{edge}: {rule}{explicit} |{implicit} ||{order_only}\n  salt = {salt}{implicit}\n{more}")
}

fn manifest(statements: &[String]) -> String {
    let checksum = "echo $out >> ran && { echo $salt; cat $in /dev/null 2>&1; } | cksum";
    let restat = format!(
        "rule restat\n  command = {checksum} > $out.new && {{ cmp -s $out.new $out || mv $out.new $out; }}\n  restat = 1\n"
    );
    format!("rule plain\n  command = {checksum} > $out $extra\n{restat}{}", statements.concat())
}

#[test]
fn both_run_the_same_opaque_commands_with_the_same_outputs() {
    for seed in 0..scale("TEST_SEEDS", 8) {
        let (mut random, sandbox) = (Rng::with_seed(seed), Sandbox::default());
        let mut statements: Vec<String> = (0..EDGES).map(|edge| statement(&mut random, edge)).collect();
        let write = |name: &str, text: &str| {
            ["ours", "theirs"].iter().for_each(|folder| sandbox.write(format!("{folder}/{name}"), text))
        };
        (0..SOURCES).for_each(|source| write(&format!("s{source}"), "0"));
        let mut history = String::new();
        for _ in 0..15 {
            // Ninja needs time to have moved on.
            std::thread::sleep(std::time::Duration::from_millis(10));
            let (edge, source) = (random.usize(..EDGES), random.usize(..SOURCES));
            match random.u8(..4) {
                0 if !statements[edge].contains("phony") => {
                    statements[edge] = std::iter::repeat_with(|| statement(&mut random, edge))
                        .find(|new| !new.contains("phony"))
                        .unwrap();
                }
                1 => {}
                _ => write(&format!("s{source}"), &random.u8(..2).to_string()),
            }
            write("build.ninja", &manifest(&statements));
            write("ran", "");
            std::thread::sleep(std::time::Duration::from_millis(10));
            let target = (random.u8(..3) == 0).then(|| format!("o{}", random.usize(..EDGES)));
            writeln!(history, "edge {edge}, source {source}, target {target:?}").unwrap();
            let [ours, theirs] =
                [(own("rbuild-ninja"), "ours"), (recent("ninja"), "theirs")].map(|(program, folder)| {
                    sandbox
                        .run(
                            program,
                            &["-C", folder].into_iter().chain(target.as_deref()).collect::<Vec<_>>(),
                        )
                        .exits(0);
                    let outputs: Vec<_> = (0..EDGES)
                        .map(|edge| std::fs::read(sandbox.path(format!("{folder}/o{edge}"))).ok())
                        .collect();
                    (
                        sandbox
                            .read(format!("{folder}/ran"))
                            .lines()
                            .map(str::to_owned)
                            .collect::<BTreeSet<_>>(),
                        outputs,
                    )
                });
            assert_eq!(ours.0, theirs.0, "seed {seed}\n{history}{}", statements.concat());
            assert_eq!(ours.1, theirs.1, "seed {seed}");
        }
    }
}

#[test]
fn output_and_exit_status_are_ninjas() {
    let statements = "build a: run\n  cmd = printf '\\033[31mred\\033[0m'\n  description = first\nbuild b: run a\n  cmd = echo bad; exit 7\n\
                      build c: run |@ a\n  cmd = echo shown\n  pool = console\n";
    for arguments in [
        "a",
        "-v a",
        "--quiet a",
        "-j1 b",
        "-k0 -j1",
        "-C . -j1 c",
        "-n b",
        "nothing",
        "-t nothing",
        "-t clean",
        "-f none",
        "--version",
    ] {
        let [ours, theirs] = [own("rbuild-ninja"), recent("ninja")].map(|program| {
            let mut sandbox = scripted(statements);
            sandbox.set("NINJA_STATUS", "[%f/%t %p] ");
            let run = sandbox.run(program, &arguments.split(' ').collect::<Vec<_>>());
            (run.code, if arguments == "--version" { run.out[..4].to_owned() } else { run.out }, run.err)
        });
        assert_eq!(ours, theirs, "{arguments}");
    }
}

#[test]
fn each_accepts_the_opaque_commands_that_the_other_has_run() {
    let edges: String = (0..70)
        .map(|length| format!("build o{length}: run\n  cmd = touch o{length} #{}\n", "x".repeat(length)))
        .collect();
    let sandbox = scripted(&edges);
    sandbox.build();
    sandbox.ninja(&[]).exits(0).says("no work to do");
    let sandbox = scripted(&edges);
    sandbox.ninja(&[]).exits(0);
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn the_two_take_turns_in_one_directory() {
    let (sandbox, mut random) = (cmake_project(), Rng::with_seed(1));
    sandbox.write("include/shape.h", "#include \"side.h\"\n#define SIDE (BASE + MORE)\nint area(void);\n");
    sandbox.write("include/side.h", "#define BASE 0\n");
    sandbox.cmake(&["-DCMAKE_C_FLAGS=-DMORE=0"]);
    let (mut base, mut more) = (0, 0);
    for _ in 0..20 {
        std::thread::sleep(std::time::Duration::from_millis(10));
        if random.bool() {
            base = random.u8(..2);
            sandbox.write("include/side.h", format!("#define BASE {base}\n"));
        } else {
            more = random.u8(..2);
            sandbox.cmake(&[&format!("-DCMAKE_C_FLAGS=-DMORE={more}")]);
        }
        let expected = format!("{} {}", base + more, (base + more).pow(2));
        if random.bool() {
            assert_prints(&sandbox, &expected);
        } else {
            sandbox.ninja(&[]).exits(0);
            assert_eq!(sandbox.shell("build/app"), expected);
        }
    }
}

#[test]
fn a_dyndep_file_orders_actions_and_is_read_again_when_it_changes() {
    let sandbox = scripted(
        "build dd: run source\n  cmd = cp source dd\nbuild a: run || dd\n  cmd = cat *.mod > a\n  dyndep = dd\n\
         build b: run in || dd\n  cmd = cp in x.mod && touch b\n  dyndep = dd\n",
    );
    sandbox.write("source", "ninja_dyndep_version = 1\nbuild a: dyndep | x.mod\nbuild b | x.mod: dyndep\n");
    for value in ["1", "2"] {
        sandbox.write("in", value);
        sandbox.rbuild(&["a"]).exits(0);
        assert_eq!(sandbox.read("a"), value);
    }
    sandbox.replace("source", "x.mod: dyndep", "x.mod: dyndep | a");
    sandbox.rbuild(&["a"]).exits(1).says("dependency cycle");
    sandbox.replace("source", "| a", "");
    sandbox.build();
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn a_validation_is_built_whenever_its_action_is_wanted() {
    let sandbox =
        scripted("build a: run |@ check\n  cmd = touch a\nbuild check: run a rules\n  cmd = touch check\n");
    for (change, ran) in [("touch rules", 2), ("", 0), ("touch rules", 1)] {
        sandbox.shell(change);
        assert_eq!(sandbox.rbuild(&["--json", "a"]).counts().ran, ran);
    }
}

#[test]
fn a_jobserver_bounds_the_jobs_and_gets_its_tokens_back() {
    let edge = |edge| {
        format!(
            "build o{edge}: run\n  cmd = touch running/$$$$ && sleep 0.1 && ls running | wc -l >> counts && rm running/$$$$\n"
        )
    };
    let sandbox = scripted(&(0..12).map(edge).collect::<String>());
    let script = "mkdir running && mkfifo tokens && exec 3<>tokens && printf ++++ >&3 && MAKEFLAGS='-j5 --jobserver-auth=fifo:tokens'";
    assert!(
        sandbox
            .shell(&format!("{script} {} && printf . >&3 && head -c5 <&3", own("rbuild-ninja").display()))
            .ends_with("++++.")
    );
    assert_eq!(sandbox.read("counts").lines().map(|count| count.parse::<usize>().unwrap()).max(), Some(5));
}
