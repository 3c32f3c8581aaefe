//! rbuild in the place of Ninja and of ccache.

use std::fmt::Write;

use rbuild_tests::debian;
use rbuild_tests::programs::{own, recent};

use crate::Options;
use crate::contender::{Contender, Tool, time};
use crate::race::{race, report};

fn without(options: &Options, name: &str, peer: Tool) -> Vec<Contender> {
    options.contenders(name).into_iter().filter(|contender| contender.tool != peer).collect()
}

fn ninja(contender: &Contender) -> std::path::PathBuf {
    if contender.tool == Tool::Rbuild { own("rbuild-ninja") } else { recent("ninja") }
}

pub fn configure(options: &Options) {
    let checks: String = (0..100).map(|check| format!("check_c_source_compiles(\"#include <stdio.h>\nint main(void) {{ return {check}; }}\" CHECK{check})\n")).collect();
    let times = race(&without(options, "configure", Tool::Ccache), options.rounds, |contender, _| {
        contender.sandbox.write("CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.16)\nproject(checks C)\ninclude(CheckCSourceCompiles)\n{checks}"));
        contender.sandbox.shell("rm -rf build");
        time(contender.sandbox.command("cmake").args([
            "-G",
            "Ninja",
            "-B",
            "build",
            &format!("-DCMAKE_MAKE_PROGRAM={}", ninja(contender).display()),
        ]))
    });
    report("CMake configure", "100 checks", &times, Some(0.91));
}

pub fn manifest(options: &Options) {
    let mut text = "rule cc\n  command = cc $DEFINES $INCLUDES $FLAGS -MD -MF $DEP_FILE -o $out -c $in\n  depfile = $DEP_FILE\n  deps = gcc\nbuild nothing: phony\n".to_owned();
    for unit in 0.. {
        let (folder, object) =
            (unit / 100, format!("lib/part{0}/CMakeFiles/part{0}.dir/unit{unit}.c.o", unit / 100));
        writeln!(text, "build {object}: cc /source/lib/part{folder}/unit{unit}.c || nothing\n  DEFINES = -DPART={folder} -D_GNU_SOURCE").unwrap();
        writeln!(
            text,
            "  DEP_FILE = {object}.d\n  FLAGS = -O2 -g -fPIC -Wall -Wextra -Wno-unused-parameter -std=gnu17"
        )
        .unwrap();
        writeln!(text, "  INCLUDES = -I/source/include -I/source/lib/part{folder} -I/source/third_party/include -Iinclude\n").unwrap();
        if text.len() >= 50_000_000 {
            break;
        }
    }
    let contenders = without(options, "manifest", Tool::Ccache);
    contenders.iter().for_each(|contender| contender.sandbox.write("build/build.ninja", &text));
    let times = race(&contenders, options.rounds, |contender, _| {
        contender.sandbox.rbuild(&["stop"]).exits(0);
        time(contender.sandbox.command(ninja(contender)).args(["-C", "build", "nothing"]))
    });
    report("load a manifest, with no daemon running", "50 MB", &times, Some(1.0));
}

pub fn tools(options: &Options) {
    let options = Options { peers: vec![Tool::Ninja], ..options.clone() };
    for project in options.projects(&["libuv1"]) {
        let contenders = project.built(&options);
        for call in [
            "-n",
            "-t compdb",
            "-t commands",
            "-t deps",
            "-t targets all",
            "-t query all",
            "-t inputs all",
            "-t graph",
            "-n -t clean",
        ] {
            let times = race(&contenders, options.rounds, |contender, _| {
                time(contender.sandbox.command(ninja(contender)).args(["-C", "build"]).args(call.split(' ')))
            });
            report(call, &project.label(&options), &times, Some(1.0));
        }
    }
}

pub fn launcher(options: &Options) {
    let cases = [
        ("libuv1", "gcc -D_GNU_SOURCE -Iinclude -Isrc -c src/unix/stream.c"),
        ("leveldb", "g++ -DLEVELDB_PLATFORM_POSIX -I. -Iinclude -c db/db_impl.cc"),
    ];
    for (package, call) in cases {
        let contenders = without(options, &format!("launcher {package}"), Tool::Ninja);
        contenders.iter().for_each(|contender| contender.sandbox.copy_in(&debian::source(package)));
        let hit = |contender: &Contender, _| {
            let _ = std::fs::remove_file(contender.sandbox.path("unit.o"));
            let mut command = contender.sandbox.command(if contender.tool == Tool::Rbuild {
                own("rbuild")
            } else {
                recent("ccache")
            });
            time(
                command
                    .args((contender.tool == Tool::Rbuild).then_some("cc"))
                    .args(call.split(' '))
                    .args(["-g", "-MD", "-o", "unit.o"]),
            )
        };
        race(&contenders, 3, hit);
        report("launcher hit", package, &race(&contenders, options.rounds * 5, hit), Some(2.0));
    }
}
