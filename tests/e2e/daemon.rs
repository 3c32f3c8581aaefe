//! The daemon's life, and clients that come together, nest or die.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rbuild_tests::programs::own;
use rbuild_tests::{Counts, Run, Sandbox, wait_until};
use rustix::process::Signal;

use crate::fixtures::{GATE, cmake_project, is_running, scripted, signal, start_until_gate};

fn trivial() -> Sandbox {
    scripted("build out: run\n  cmd = touch out\n")
}

fn gated() -> Sandbox {
    scripted(&format!("build out: run\n  cmd = echo half > out && {GATE} && echo whole > out\n"))
}

fn pid(sandbox: &Sandbox) -> Option<u64> {
    sandbox.status()["pid"].as_u64()
}

#[test]
fn it_starts_on_demand_and_stops_when_told() {
    let sandbox = trivial();
    sandbox.rbuild(&["stop"]).exits(0);
    assert_eq!(pid(&sandbox), None);
    sandbox.build();
    let daemon = pid(&sandbox).unwrap();
    assert_eq!(sandbox.runtime().join("rbuild").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    sandbox.run(own("rbuildd"), &[]).exits(1).says("already has a daemon");
    sandbox.rbuild(&["stop"]).exits(0);
    assert!(!is_running(daemon));
    assert_eq!(sandbox.runtime().join("rbuild").read_dir().unwrap().count(), 0);
}

#[test]
fn it_leaves_when_idle_but_not_during_a_build() {
    let mut sandbox = scripted("build out: run\n  cmd = sleep 2 && touch out\n");
    sandbox.set("RBUILD_IDLE_TIMEOUT", 1);
    assert!(sandbox.rbuild(&[]).exits(0).err.is_empty());
    wait_until("the daemon has gone", || pid(&sandbox).is_none());
}

#[test]
fn no_daemon_leaves_none_and_shares_its_work() {
    let sandbox = cmake_project();
    assert_eq!(sandbox.rbuild(&["--no-daemon", "--json"]).counts().compiled, 3);
    assert_eq!(pid(&sandbox), None);
    assert_eq!(sandbox.build(), Counts::NOTHING);
    sandbox.replace("other.c", "1", "2");
    assert_eq!(sandbox.rbuild(&["--no-daemon", "--json"]).counts().compiled, 1);
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn clients_that_start_together_do_the_work_once() {
    let sandbox = cmake_project();
    let arguments = |client| if client == 0 { &["--json", "--no-daemon"][..] } else { &["--json"] };
    let clients: Vec<_> = (0..8)
        .map(|client| sandbox.rbuild_command(arguments(client)).stdout(Stdio::piped()).spawn().unwrap())
        .collect();
    let counts =
        clients.into_iter().map(|client| Run::from(client.wait_with_output().unwrap()).exits(0).counts());
    assert_eq!(counts.map(|counts| counts.compiled + counts.restored).sum::<u32>(), 3);
}

#[test]
fn a_nested_build_starts_at_once_even_with_one_job() {
    for flag in ["-j1", "--no-daemon"] {
        let sandbox = scripted(&format!(
            "build inner: run\n  cmd = touch inner\nbuild outer: run\n  cmd = {} inner && cp inner outer\n",
            own("rbuild").display()
        ));
        sandbox.rbuild(&[flag, "outer"]).exits(0);
        assert_eq!(sandbox.build(), Counts::NOTHING);
    }
}

#[test]
fn commands_have_each_clients_own_environment() {
    let mut sandbox = scripted("build always: run\n  cmd = echo $$WHO > said\n");
    for who in ["first", "second"] {
        sandbox.set("WHO", who);
        sandbox.build();
        assert_eq!(sandbox.read("said").trim(), who);
    }
}

#[test]
fn an_interrupted_or_killed_client_takes_its_commands_with_it() {
    for (sent, code) in [(Signal::INT, Some(130)), (Signal::TERM, Some(130)), (Signal::KILL, None)] {
        let sandbox = gated();
        let mut client = start_until_gate(&sandbox, &[]);
        assert_eq!(sandbox.status()["busy"], true);
        signal(client.id().into(), sent);
        assert_eq!(client.wait().unwrap().code(), code);
        let command = sandbox.read("started").trim().parse().unwrap();
        wait_until("the command and its output have gone", || {
            !is_running(command) && !sandbox.path("out").exists()
        });
        sandbox.write("go", "");
        assert_eq!(sandbox.build().ran, 1);
    }
}

#[test]
fn a_daemon_that_is_killed_in_mid_build_costs_only_time() {
    let sandbox = gated();
    let client = start_until_gate(&sandbox, &[]);
    let first = sandbox.read("started");
    signal(pid(&sandbox).unwrap(), Signal::KILL);
    wait_until("the command has started again", || sandbox.read("started") != first);
    assert!(!is_running(first.trim().parse().unwrap()));
    sandbox.write("go", "");
    Run::from(client.wait_with_output().unwrap()).exits(0).says("lost the daemon");
    assert_eq!(sandbox.read("out"), "whole\n");
}

#[test]
fn a_client_of_another_version_replaces_the_daemon() {
    let sandbox = trivial();
    sandbox.build();
    let old = pid(&sandbox).unwrap();
    sandbox.shell(&format!(
        "mkdir newer && cp {} {} newer && rm out",
        own("rbuild").display(),
        own("rbuildd").display()
    ));
    sandbox.shell("newer/rbuild && test -e out");
    assert!(!is_running(old));
    sandbox.shell("newer/rbuild stop");
}

#[test]
fn nonsense_on_the_socket_does_no_harm() {
    let sandbox = trivial();
    sandbox.build();
    let daemon = pid(&sandbox);
    let mut files = sandbox.runtime().join("rbuild").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let socket = files.find(|path| path.extension().is_some_and(|extension| extension == "sock")).unwrap();
    let greeting = rbuild_protocol::frame::Greeting::of_daemon(&own("rbuildd")).unwrap().0;
    for start in [&[][..], &greeting] {
        let mut stream = std::os::unix::net::UnixStream::connect(&socket).unwrap();
        stream.write_all(&[start, &[0xff; 64]].concat()).unwrap();
        let _ = stream.read_to_end(&mut Vec::new());
    }
    assert_eq!(pid(&sandbox), daemon);
}

#[test]
fn a_child_that_keeps_the_pipe_does_not_hold_the_build() {
    let sandbox = scripted(&format!("build out: run\n  cmd = ({GATE}; touch ended) & touch out\n"));
    sandbox.build();
    sandbox.write("go", "");
    wait_until("the child has ended", || sandbox.path("ended").exists());
}

#[test]
fn deep_folders_and_a_variable_that_is_not_utf8_do_no_harm() {
    let mut sandbox = cmake_project();
    let deep = sandbox.top.join("deep/".repeat(40));
    std::fs::create_dir_all(&deep).unwrap();
    sandbox.set("RBUILD_CACHE_DIR", deep.join("cache").display());
    sandbox.set("XDG_RUNTIME_DIR", deep.display());
    sandbox.shell(&format!(
        "ODD=$(printf '\\377') {} -C build",
        rbuild_tests::programs::own("rbuild").display()
    ));
    assert!(sandbox.status()["pid"].is_u64());
    sandbox.assert_plain();
}

#[test]
fn it_keeps_nothing_of_the_client_that_started_it() {
    let sandbox = cmake_project();
    let rbuild = rbuild_tests::programs::own("rbuild").display().to_string();
    // `cat` ends only if the daemon has closed the pipe, in both of its places.
    sandbox.shell(&format!("mkdir ../first && (flock 8 && TMPDIR=$PWD/../first {rbuild} -C build 9>&1) 8>lock | cat && flock -n lock true && rmdir ../first"));
    let daemon = sandbox.status()["pid"].to_string();
    assert_eq!(sandbox.shell(&format!("readlink /proc/{daemon}/cwd")), "/\n");
    sandbox.replace("include/shape.h", "3", "4");
    sandbox.build();
    sandbox.assert_plain();
}

#[test]
fn programs_can_be_run_as_soon_as_they_are_restored() {
    let sandbox = Sandbox::with(&[("main.c", "int main(void) { return 0; }")]);
    let rules = "rule cc\n  command = gcc -c $in -o $out\nrule link\n  command = gcc $in -o $out\nrule run\n  command = ./$in && touch $out\nbuild main.o: cc main.c\n";
    let programs: String = (0..12)
        .map(|number| format!("build app{number}: link main.o\nbuild ran{number}: run app{number}\n"))
        .collect();
    sandbox.write("build.ninja", format!("{rules}{programs}"));
    sandbox.build();
    for _ in 0..10 {
        sandbox.shell("rm app* ran*");
        let counts = sandbox.rbuild(&["--json", "-j8"]).exits(0).counts();
        assert_eq!((counts.restored, counts.ran), (12, 12));
    }
}

#[test]
fn a_new_daemon_answers_a_noop_from_stamps_and_misses_no_change() {
    let mut sandbox = cmake_project();
    let rbuild = rbuild_tests::programs::own("rbuild").display().to_string();
    sandbox.write("empty/CMakeLists.txt", "");
    sandbox.append("CMakeLists.txt", "add_subdirectory(empty)\n");
    let loads_the_project = |sandbox: &Sandbox| {
        sandbox.shell(&format!("strace -f -e trace=openat -o ../calls {rbuild} -C build --no-daemon"));
        sandbox.read("../calls").contains("build.ninja")
    };
    for (change, printed) in [
        ("true", "3 9"),
        ("sed -i s/3/4/ include/shape.h", "4 16"),
        ("mkdir early && sed s/4/5/ include/shape.h > early/shape.h", "5 25"),
        ("echo junk > build/app", "5 25"),
        ("rm -r early && echo 'target_compile_definitions(app PRIVATE area=other)' >> CMakeLists.txt", "4 1"),
    ] {
        sandbox.shell(change);
        assert!(loads_the_project(&sandbox), "{change}");
        assert_eq!(sandbox.shell("build/app"), printed);
        wait_until("stamps are enough", || !loads_the_project(&sandbox));
    }
    sandbox.write("other/stdio.h", "#error the variable was seen\n");
    sandbox.set("CPATH", sandbox.path("other").display());
    sandbox
        .run("sh", &["-c", &format!("strace -f -o ../calls {rbuild} -C build --no-daemon")])
        .exits(1)
        .says("the variable was seen");
}

#[test]
fn a_new_daemon_works_out_no_key_for_what_the_last_left_settled() {
    let sandbox = cmake_project();
    let rbuild = rbuild_tests::programs::own("rbuild").display().to_string();
    sandbox.append("CMakeLists.txt", "add_custom_target(always ALL true)\n");
    // Every key needs its toolchain.
    let works_out_keys = || {
        sandbox.shell(&format!("strace -f -e trace=openat -o ../calls {rbuild} -C build --no-daemon"));
        sandbox.read("../calls").contains("/v1/toolchains/")
    };
    assert!(works_out_keys());
    for (change, printed) in [
        ("sed -i s/3/4/ include/shape.h", "4 16"),
        ("mkdir early && sed s/4/5/ include/shape.h > early/shape.h", "5 25"),
        ("echo junk > build/libshapes.a", "5 25"),
        ("mv early late", "4 16"),
    ] {
        for is_watched in [false, true] {
            wait_until("the checkpoint is enough", || !works_out_keys());
            if is_watched {
                sandbox.build();
                sandbox.shell(change);
                sandbox.build();
                assert_eq!(sandbox.shell("build/app"), printed, "{change}");
                sandbox.rbuild(&["stop"]).exits(0);
            } else {
                sandbox.replace("other.c", "return", "return 1 +");
                let counts = sandbox.rbuild(&["--no-daemon", "--json"]).exits(0).counts();
                assert_eq!((counts.compiled, counts.linked), (1, 1));
            }
        }
    }
    sandbox.assert_plain();
}

#[test]
fn a_daemon_that_is_killed_in_mid_compile_leaves_no_depfile() {
    let sandbox = crate::fixtures::printing("gcc", "-Bslow", "#define VALUE 1", &[]);
    sandbox.shell("mkdir slow");
    sandbox.script(
        "slow/as",
        "if [ -e hold ]; then cat >/dev/null; touch started; sleep 60; fi; exec /usr/bin/as \"$@\"",
    );
    sandbox.build();
    sandbox.shell("cp main.c kept.c && sed -i s/1/2/ main.c && touch hold");
    let build = start_until_gate(&sandbox, &[]);
    wait_until("the depfile is written", || sandbox.path("main.c.o.d").exists());
    let daemon = sandbox.status()["pid"].as_u64().unwrap();
    // The next daemon then has no need to compile.
    sandbox.shell("cp kept.c main.c && rm hold");
    signal(daemon, Signal::KILL);
    assert!(build.wait_with_output().unwrap().status.success());
    assert_eq!((sandbox.shell("./app"), sandbox.path("main.c.o.d").exists()), ("1".into(), false));
}
