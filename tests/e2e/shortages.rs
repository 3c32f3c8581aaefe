//! A machine that is short of something gives a right build or names the cause, and recovers with no cleaning.
//! Each story runs in namespaces of its own, where it can mount and set limits.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use rbuild_protocol::frame::{Answer, Greeting};
use rbuild_tests::programs::own;
use rbuild_tests::{Run, Sandbox};

use crate::fixtures::{cmake_project, printing};

/// `build` builds, and `shows` checks what the program prints. The story ends at the first command that fails.
#[track_caller]
fn in_namespaces(sandbox: &Sandbox, story: &str) -> Run {
    let (rbuild, directory) = (own("rbuild"), sandbox.build_directory());
    let start = format!(
        "build() {{ {rbuild} -C {directory} \"$@\"; }}; shows() {{ [ \"$({directory}/app)\" = \"$1\" ]; }}; trap 'cd /; {rbuild} stop; kill $helper 2>/dev/null || :' EXIT",
        rbuild = rbuild.display()
    );
    sandbox
        .run("unshare", &["--user", "--map-root-user", "--mount", "sh", "-exc", &format!("{start}\n{story}")])
        .exits(0)
}

#[test]
fn a_full_disk_under_the_build_directory_or_the_cache() {
    for (place, is_fatal) in [("build", true), ("../cache", false)] {
        let story = format!(
            "mkdir -p {place}; cp -a {place} ../kept; mount -t tmpfs -o size=4m tmpfs {place}; cp -a ../kept/. {place}
             build; build status; shows '3 9'
             for spare in 0 4 8 12 20 28 40; do
                 cat /dev/zero > {place}/filler 2>/dev/null || truncate -s -${{spare}}K {place}/filler
                 side=$((spare + 4)); sed -i \"1s/.*/#define SIDE $side/\" include/shape.h
                 if build > ../log 2>&1; then shows \"$side $((side * side))\"; else {is_fatal}; grep -q 'No space left' ../log; fi
                 cat ../log; rm {place}/filler; build; shows \"$side $((side * side))\"
             done
             rm build/app build/CMakeFiles/*/*.o; build; build verify"
        );
        in_namespaces(&cmake_project(), &story).says("No space left");
    }
}

#[test]
fn a_read_only_cache_is_still_read() {
    let story = "build; build stop; mount --bind ../cache ../cache; mount -o remount,bind,ro ../cache
        rm build/app build/CMakeFiles/*/*.o; build | grep '4 restored'
        sed -i s/3/4/ include/shape.h; build; shows '4 16'
        build stop; umount ../cache; sed -i s/4/5/ include/shape.h; build 2>&1 | grep -v warning; shows '5 25'";
    in_namespaces(&cmake_project(), story).says("Read-only file system");
}

#[test]
fn an_exhausted_watch_limit_is_told_once() {
    for (limit, most) in [("watches", 6), ("instances", 0)] {
        let story = format!(
            "echo {most} > /proc/sys/user/max_inotify_{limit}
             for side in 4 5 6; do sed -i \"1s/.*/#define SIDE $side/\" include/shape.h; build; shows \"$side $((side * side))\"; done
             mkdir early; echo '#define SIDE 1\nint area(void);' > early/shape.h; build; shows '1 1'"
        );
        assert_eq!(in_namespaces(&cmake_project(), &story).err.matches("fs.inotify.").count(), 1, "{limit}");
    }
}

#[test]
fn too_few_file_descriptors() {
    let story = "for limit in 8 10 12 14 16 18 20 22 24 28 64; do
            sed -i \"1s/.*/#define SIDE $limit/\" include/shape.h
            if (ulimit -n $limit && build) > ../log 2>&1; then shows \"$limit $((limit * limit))\"; else grep -qE 'Too many open files|Error 24' ../log || { cat ../log; false; }; fi
            build; shows \"$limit $((limit * limit))\"; build stop
        done
        mkdir early; echo '#define SIDE 1\nint area(void);' > early/shape.h; build; shows '1 1'; build verify";
    in_namespaces(&cmake_project(), story);
}

#[test]
fn an_edit_behind_a_file_system_that_gives_no_events() {
    let sandbox = printing("gcc", "-Imounted", "#include <v.h>", &[("../host/v.h", "#define VALUE 1\n")]);
    let story = "mkdir mounted; bindfs -f --no-allow-other -o attr_timeout=0,entry_timeout=0 ../host mounted & helper=$!
        until [ -e mounted/v.h ]; do kill -0 $helper; sleep 0.01; done
        build; build; shows 1; echo '#define VALUE 22' > ../host/v.h; build; shows 22";
    in_namespaces(&sandbox, story);
}

#[test]
fn a_folder_that_is_mounted_in_two_places() {
    let sandbox = printing(
        "gcc",
        "",
        "#include \"one/a.h\"\n#include \"two/b.h\"\n#define VALUE A + B",
        &[("one/a.h", "#define A 1\n"), ("one/b.h", "#define B 10\n")],
    );
    let story = "mkdir two; mount --bind one two; build; build; shows 11
        echo '#define A 2' > two/a.h; build; shows 12; echo '#define B 20' > one/b.h; build; shows 22";
    in_namespaces(&sandbox, story);
}

#[test]
fn input_past_a_limit_is_refused_under_a_cap_on_memory() {
    let sandbox = Sandbox::with(&[("doubling", &format!("x = xxxxxxxx\n{}", "x = $x$x\n".repeat(64)))]);
    sandbox.shell("truncate -s 3G huge");
    let capped = |manifest: &str| {
        sandbox.write("build.ninja", manifest);
        sandbox.run("sh", &["-c", &format!("ulimit -d 500000 && {} --no-daemon", own("rbuild").display())])
    };
    for (file, message) in [
        ("huge", "limit of 2 GiB"),
        ("build.ninja", "nested over 100"),
        ("doubling", "limit of 64 MiB"),
        ("/dev/zero", "no regular file"),
    ] {
        capped(&format!("include {file}\n")).exits(1).says(message);
    }
    let run = capped("rule talk\n  command = yes | head -c 1000000000\nbuild out: talk\n").exits(0);
    assert!(run.out.len() < 34 << 20 && run.out.contains("output cut at 32 MiB"));
}

#[test]
fn a_frame_past_the_limit_is_refused_from_its_length_under_a_cap_on_memory() {
    let sandbox = cmake_project();
    sandbox.shell(&format!("ulimit -d 500000 && {} -C build", own("rbuild").display()));
    let (daemon, socket) =
        (sandbox.status()["pid"].clone(), sandbox.shell("echo $XDG_RUNTIME_DIR/rbuild/*.sock"));
    let (mut stream, mut answer) = (UnixStream::connect(socket.trim()).unwrap(), Vec::new());
    stream
        .write_all(&[&Greeting::of_daemon(&own("rbuildd")).unwrap().0[..], &u32::MAX.to_le_bytes()].concat())
        .unwrap();
    stream.read_to_end(&mut answer).unwrap();
    assert_eq!((answer, &sandbox.status()["pid"]), (vec![Answer::Welcome as u8], &daemon));
}
