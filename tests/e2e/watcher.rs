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
    // Reads give no events, so no number of them makes the daemon look at everything.
    let flood = || (0..20_000).for_each(|read| drop(sandbox.read(["main.c", "area.c"][read % 2])));
    let calls = || std::fs::read_to_string(&log).unwrap_or_default();
    wait_until("a whole build is traced", || {
        sandbox.build() == Counts::NOTHING && calls().matches("journal").count() > 2
    });
    signal(pid.parse().unwrap(), Signal::STOP);
    flood();
    signal(pid.parse().unwrap(), Signal::CONT);
    sandbox.build();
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

#[test]
fn writes_of_one_size_within_one_tick() {
    let sandbox = with_nested_header();
    for value in 1..10 {
        // The daemon hashes the first text while the second is on its way.
        sandbox.write("a/b/v.h", "#define VALUE 0\n");
        sandbox.rbuild(&["-n"]).exits(0);
        sandbox.write("a/b/v.h", format!("#define VALUE {value}\n"));
        sandbox.shell("touch -d 2020-01-01 a/b/v.h");
        sandbox.rbuild(if value % 2 == 0 { &[] } else { &["--no-daemon"] }).exits(0);
        assert_eq!(sandbox.shell("./app"), value.to_string());
    }
}

#[test]
fn a_write_through_a_memory_map_is_seen_when_the_file_is_closed() {
    let sandbox = with_nested_header();
    let writer = "#include <fcntl.h>\n#include <stdlib.h>\n#include <sys/mman.h>\nint main(int count, char** words) {\n\
        char* text = mmap(0, 16, PROT_WRITE, MAP_SHARED, open(\"a/b/v.h\", O_RDWR | O_CLOEXEC), 0);\n\
        text[14] = '1'; system(words[1]); text[14] = '2'; }";
    sandbox.write("writer.c", writer);
    sandbox.shell(&format!(
        "gcc writer.c -o writer && ./writer 'sleep 0.05; {}'",
        rbuild_tests::programs::own("rbuild").display()
    ));
    assert_prints(&sandbox, "2");
}

#[test]
fn a_folder_under_two_names_and_one_that_is_reached_through_a_links_parent() {
    let prelude =
        "#include \"one/a.h\"\n#include \"two/b.h\"\n#include \"two/../c.h\"\n#define VALUE A + B + C";
    let files = [
        ("real/in/a.h", "#define A 1\n"),
        ("real/in/b.h", "#define B 10\n"),
        ("real/c.h", "#define C 100\n"),
        ("c.h", "#error\n"),
    ];
    let sandbox = printing("gcc", "", prelude, &files);
    sandbox.shell("ln -s real/in one && ln -s real/in two");
    assert_prints(&sandbox, "111");
    for (file, printed) in [("two/a.h", "112"), ("one/b.h", "122"), ("real/c.h", "222")] {
        sandbox.replace(file, "1", "2");
        assert_prints(&sandbox, printed);
    }
}

#[test]
fn a_header_in_folders_that_are_made_with_it() {
    let sandbox = printing("gcc", "-Inew/deep/down -I.", "#include <v.h>", &[("v.h", "#define VALUE 0\n")]);
    assert_prints(&sandbox, "0");
    for value in ["1", "2"] {
        sandbox.write("new/deep/down/v.h", format!("#define VALUE {value}\n"));
        assert_prints(&sandbox, value);
    }
}
