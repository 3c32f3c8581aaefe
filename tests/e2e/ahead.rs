//! Build on save.

use rbuild_tests::{Counts, Sandbox, wait_until};

use crate::fixtures::{assert_prints, cmake_project, is_running, printing};

fn on_save(mut sandbox: Sandbox) -> Sandbox {
    sandbox.set("RBUILD_BUILD_ON_SAVE", true);
    sandbox.build();
    sandbox.build();
    sandbox
}

#[test]
fn after_a_pause_the_request_waits_only_for_the_link() {
    let sandbox = on_save(cmake_project());
    let outputs = || sandbox.shell("find build -type f -printf '%p %T@\n'");
    let before = outputs();
    sandbox.replace("include/shape.h", "3", "4");
    sandbox.wait_until_idle();
    assert_eq!(outputs(), before);
    assert_eq!(sandbox.build(), Counts { restored: 2, linked: 1, ..Counts::NOTHING });
    sandbox.assert_plain();
}

#[test]
fn errors_and_warnings_wait_for_the_request() {
    let sandbox = on_save(printing("gcc", "-Wall", "#define VALUE 1", &[]));
    sandbox.append("main.c", "static int idle;\n");
    sandbox.wait_until_idle();
    sandbox.rbuild(&[]).exits(0).says("defined but not used").says("1 restored");
    sandbox.append("main.c", "bad x;\n");
    sandbox.wait_until_idle();
    sandbox.rbuild(&[]).exits(1).says("unknown type name");
}

#[test]
fn it_runs_no_opaque_command_and_no_compile_that_names_its_output() {
    let sandbox = printing("gcc", "-g -gsplit-dwarf", "#define VALUE 1", &[]);
    sandbox.append("build.ninja", "rule copy\n  command = cp $in $out\nbuild copy: copy main.c\n");
    let sandbox = on_save(sandbox);
    sandbox.replace("main.c", "1", "2");
    sandbox.wait_until_idle();
    assert_eq!(sandbox.build(), Counts { compiled: 1, linked: 1, ran: 1, ..Counts::NOTHING });
}

/// Its assembler notes its process in `calls`, and waits while there is `hold`.
fn with_held_compiles() -> Sandbox {
    let mut sandbox = printing("gcc", "", "#define VALUE 1", &[("bin/keep", "")]);
    sandbox.script(
        "bin/as",
        "echo $$ >> calls\nwhile [ -e hold ]; do sleep 0.01; done\nexec /usr/bin/as \"$@\"",
    );
    sandbox.set("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
    let sandbox = on_save(sandbox);
    sandbox.shell(": > calls && touch hold");
    sandbox.replace("main.c", "VALUE 1", "VALUE 2");
    wait_until("the compile has started", || sandbox.read("calls").ends_with('\n'));
    sandbox
}

#[test]
fn a_request_adopts_the_compile_in_flight() {
    let sandbox = with_held_compiles();
    let mut request = sandbox.rbuild_command(&[]).stdout(std::process::Stdio::null()).spawn().unwrap();
    let is_locked = || sandbox.run("flock", &["--nonblock", ".", "true"]).code != 0;
    wait_until("the request is being served", is_locked);
    sandbox.shell("rm hold");
    assert!(request.wait().unwrap().success());
    assert_eq!(sandbox.read("calls").lines().count(), 1);
    assert_prints(&sandbox, "2");
}

#[test]
fn a_newer_save_cancels_the_compile_that_it_outdates() {
    let sandbox = with_held_compiles();
    let first = sandbox.read("calls").trim().parse().unwrap();
    sandbox.replace("main.c", "VALUE 2", "VALUE 3");
    wait_until("the first compile has been stopped", || !is_running(first));
    sandbox.shell("rm hold");
    sandbox.wait_until_idle();
    assert_eq!(sandbox.build().compiled, 0);
    assert_prints(&sandbox, "3");
}
