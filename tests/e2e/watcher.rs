//! The watcher saves looking at files, and never hides a change.

use std::process::Stdio;

use rbuild_tests::{Counts, Sandbox, wait_until};
use rustix::process::Signal;

use crate::fixtures::{assert_prints, cmake_project, printing, signal};

fn with_nested_header() -> Sandbox {
    let sandbox = printing("gcc", "-Ia/b", "#include <v.h>", &[("a/b/v.h", "#define VALUE 0\n")]);
    assert_prints(&sandbox, "0");
    sandbox
}

#[test]
fn a_noop_touches_no_source_file() {
    let sandbox = cmake_project();
    assert_prints(&sandbox, "3 9");
    sandbox.wait_until_idle();
    let (pid, log) = (sandbox.status()["pid"].to_string(), sandbox.top.join("calls"));
    let mut tracer = sandbox
        .command("strace")
        .args(["-f", "-e", "trace=file", "-p", &pid, "-o"])
        .arg(&log)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let calls = || std::fs::read_to_string(&log).unwrap_or_default();
    wait_until("a whole build is traced", || {
        sandbox.build() == Counts::NOTHING && calls().matches("journal").count() > 2
    });
    signal(tracer.id().into(), Signal::INT);
    tracer.wait().unwrap();
    assert!([".c\"", ".h\"", ".o\""].iter().all(|ending| !calls().contains(ending)), "{}", calls());
}

#[test]
fn a_save_just_before_the_request_is_seen() {
    let sandbox = with_nested_header();
    for value in 1..20 {
        sandbox.write("a/b/v.h", format!("#define VALUE {}\n", value % 10));
        sandbox.build();
        assert_eq!(sandbox.shell("./app"), (value % 10).to_string());
    }
}

#[test]
fn folders_that_are_swapped_or_made_anew_stay_watched() {
    let sandbox = with_nested_header();
    let changes = [
        "cp -r a new && echo '#define VALUE 1' > new/b/v.h && mv a old && mv new a",
        "echo '#define VALUE 2' > a/b/v.h",
        "rm -r a && mkdir -p a/b && echo '#define VALUE 3' > a/b/v.h",
        "echo '#define VALUE 4' > draft && mv draft a/b/v.h",
        "cp -a ../project ../copy && mv ../project ../gone && mv ../copy ../project && echo '#define VALUE 5' > ../project/a/b/v.h",
        "echo '#define VALUE 6' > a/b/v.h",
    ];
    for (value, change) in (1..).zip(changes) {
        sandbox.shell(change);
        assert_prints(&sandbox, &value.to_string());
    }
}

#[test]
fn a_write_through_another_hard_link_is_seen() {
    let sandbox = printing("gcc", "", "#include \"v.h\"", &[("v.h", "#define VALUE 1\n")]);
    sandbox.shell("mkdir ../elsewhere && ln v.h ../elsewhere/v.h");
    assert_prints(&sandbox, "1");
    sandbox.write("../elsewhere/v.h", "#define VALUE 2\n");
    assert_prints(&sandbox, "2");
}

#[test]
fn a_change_that_an_overflow_loses_is_seen() {
    let sandbox = with_nested_header();
    let daemon = sandbox.status()["pid"].as_u64().unwrap();
    let capacity: usize =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    signal(daemon, Signal::STOP);
    (0..capacity.min(100_000)).for_each(|event| sandbox.write(format!("noise{}", event % 2), "x"));
    sandbox.shell("rm -r a && mkdir -p a/b && echo '#define VALUE 1' > a/b/v.h");
    signal(daemon, Signal::CONT);
    assert_prints(&sandbox, "1");
    sandbox.write("a/b/v.h", "#define VALUE 2\n");
    assert_prints(&sandbox, "2");
}
