//! CMake, Meson and GN with `rbuild-ninja` in Ninja's place.

use std::path::{Path, PathBuf};

use rbuild_tests::programs::{own, recent};
use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::assert_prints;

const MAIN: &str =
    "#include <stdio.h>\n#include \"v.h\"\nint main(void) { printf(\"%d\", VALUE + lib()); }\n";

fn project(list_name: &str, list: &str) -> Sandbox {
    let mut sandbox = Sandbox::with(&[
        (list_name, list),
        ("main.c", MAIN),
        ("v.h", "#pragma once\n#define VALUE 1\nint lib(void);\n"),
        ("lib.c", "int lib(void) { return 0; }\n"),
    ]);
    sandbox.set("NINJA", own("rbuild-ninja").display());
    sandbox
}

fn cmake_project(cmake: &Path, body: &str, arguments: &str) -> Sandbox {
    let sandbox = project(
        "CMakeLists.txt",
        &format!("cmake_minimum_required(VERSION 3.20...4.4)\nproject(demo C)\n{body}"),
    );
    sandbox.shell(&format!("{} -G Ninja -B build -DCMAKE_MAKE_PROGRAM=$NINJA {arguments}", cmake.display()));
    sandbox
}

const TARGETS: &str = "add_library(lib lib.c)\nadd_executable(app main.c)\ntarget_link_libraries(app lib)\n";

fn both(name: &str) -> [PathBuf; 2] {
    [PathBuf::from("/usr/bin").join(name), recent(name)]
}

/// Builds, edits the header, and builds again. Gives the counts of a refill from the cache.
#[track_caller]
fn follows_an_edit(sandbox: &Sandbox) -> Counts {
    assert_prints(sandbox, "1");
    sandbox.replace("v.h", "1", "2");
    assert_prints(sandbox, "2");
    sandbox.shell("$NINJA -C build -t clean");
    sandbox.build()
}

#[test]
fn cmake_configures_builds_tests_installs_cleans_and_reconfigures() {
    for cmake in both("cmake") {
        let more = "include(CheckIncludeFile)\ncheck_include_file(stdio.h HAS)\ncheck_include_file(nothing.h LACKS)\nif(LACKS OR NOT HAS)\nmessage(FATAL_ERROR checks)\nendif()\n\
                    enable_testing()\nadd_test(NAME runs COMMAND app)\ninstall(TARGETS app lib)\n";
        let sandbox = cmake_project(
            &cmake,
            &format!("{TARGETS}{more}"),
            "-DBUILD_SHARED_LIBS=ON -DCMAKE_INSTALL_PREFIX=$PWD/prefix",
        );
        let build = |target: &str| sandbox.run(&cmake, &["--build", "build", "--target", target]).exits(0);
        build("install");
        sandbox.shell("test -x prefix/bin/app");
        build("test").says("100% tests passed");
        build("all").says("ninja: no work to do.");
        build("help").says("clean: CLEAN");
        build("clean").says("files.");
        assert_eq!(sandbox.build(), Counts { restored: 4, ..Counts::NOTHING });
        sandbox.append("CMakeLists.txt", "target_compile_options(app PRIVATE -O1)\n");
        build("all").says("Re-running CMake").says("main.c.o");
        assert_eq!(follows_an_edit(&sandbox).compiled, 0);
    }
}

#[test]
fn meson_sets_up_compiles_tests_installs_cleans_and_reconfigures() {
    for meson in both("meson") {
        let list = "project('demo', 'c')\nlib = both_libraries('lib', 'lib.c')\nhelper = static_library('helper', 'lib.c')\n\
                    app = executable('app', 'main.c', link_with: [lib, helper], install: true)\ntest('runs', app)\n";
        let sandbox = project("meson.build", list);
        let run = |arguments: &str| sandbox.shell(&format!("{} {arguments}", meson.display()));
        run("setup build --prefix=$PWD/prefix");
        assert!(
            sandbox.read("build/compile_commands.json").contains("ccache cc"),
            "Meson adds ccache unasked"
        );
        run("test -C build");
        run("install -C build");
        sandbox.shell("test -x prefix/bin/app");
        run("compile -C build --clean");
        sandbox.append("meson.build", "executable('second', 'main.c', link_with: helper)\n");
        run("compile -C build");
        let refill = follows_an_edit(&sandbox);
        assert_eq!((refill.compiled, refill.linked), (0, 0));
        sandbox.assert_plain();
    }
}

#[test]
fn a_gn_project() {
    let toolchain = r#"toolchain("gcc") {
  tool("cc") {
    depfile = "{{output}}.d"
    command = "gcc -MMD -MF $depfile {{cflags}} -c {{source}} -o {{output}}"
    depsformat = "gcc"
    outputs = ["{{source_out_dir}}/{{source_name_part}}.o"]
  }
  tool("alink") {
    command = "rm -f {{output}} && ar rcs {{output}} {{inputs}}"
    outputs = ["{{target_out_dir}}/lib{{target_output_name}}.a"]
  }
  tool("link") {
    rspfile = "{{output}}.rsp"
    rspfile_content = "{{inputs}}"
    command = "gcc -o {{output}} -Wl,--start-group @$rspfile -Wl,--end-group"
    outputs = ["{{root_out_dir}}/{{target_output_name}}"]
  }
  tool("stamp") { command = "touch {{output}}" }
}
static_library("lib") { sources = ["lib.c"] }
executable("app") {
  sources = ["main.c"]
  deps = [":lib"]
}
"#;
    let sandbox = project("BUILD.gn", toolchain);
    sandbox.write(".gn", "buildconfig = \"//config.gn\"\n");
    sandbox.write("config.gn", "set_default_toolchain(\"//:gcc\")\n");
    sandbox.shell("gn gen build");
    assert_eq!(follows_an_edit(&sandbox), Counts { restored: 4, ..Counts::NOTHING });
    sandbox.replace("BUILD.gn", "  deps = [", "  cflags = [\"-O1\"]\n  deps = [");
    assert_eq!(sandbox.build().compiled, 1);
}

#[test]
fn modules_are_tracked_and_ordinary_scanned_units_stay_cached() {
    let list = "cmake_minimum_required(VERSION 3.28)\nproject(demo CXX)\nset(CMAKE_CXX_STANDARD 20)\nset(CMAKE_CXX_EXTENSIONS OFF)\nadd_executable(app main.cc plain.cc)\n\
                target_sources(app PRIVATE FILE_SET CXX_MODULES FILES inner.cppm outer.cppm)\n";
    let sandbox = project("CMakeLists.txt", list);
    sandbox.write("inner.cppm", "export module inner;\nexport constexpr int value = 1;\n");
    sandbox.write("outer.cppm", "export module outer;\nexport import inner;\n");
    sandbox.write(
        "main.cc",
        "import outer;\nextern \"C\" int printf(const char*, ...);\nint main() { printf(\"%d\", value); }\n",
    );
    sandbox.write("plain.cc", "int plain;\n");
    sandbox.shell(&format!(
        "{} -G Ninja -B build -DCMAKE_MAKE_PROGRAM=$NINJA -DCMAKE_CXX_COMPILER=clang++-19",
        recent("cmake").display()
    ));
    assert_prints(&sandbox, "1");
    sandbox.replace("inner.cppm", "1", "2");
    assert_prints(&sandbox, "2");
    sandbox.shell("$NINJA -C build -t clean");
    assert_eq!(sandbox.build().compiled, 3);
    sandbox.rbuild(&["why", "plain.cc"]).says("plain.cc.o was restored");
}

#[test]
fn everyday_cmake_features_stay_right_and_cached() {
    let header = "target_precompile_headers(app PRIVATE v.h)\n";
    let assembly = "enable_language(ASM)\ntarget_sources(lib PRIVATE one.S two.s)\n";
    for (more, arguments) in [
        (header, ""),
        (header, "-DCMAKE_C_COMPILER=clang"),
        (assembly, ""),
        (assembly, "-DCMAKE_C_COMPILER=clang"),
        ("", "-DCMAKE_UNITY_BUILD=ON"),
        ("", "-DCMAKE_C_COMPILER_LAUNCHER=ccache"),
        ("", "-DCMAKE_C_COMPILER=/usr/lib/ccache/gcc"),
        ("", "-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON"),
    ] {
        let sandbox = project(
            "CMakeLists.txt",
            &format!("cmake_minimum_required(VERSION 3.20)\nproject(demo C)\n{TARGETS}{more}"),
        );
        sandbox.write("one.S", "#include <errno.h>\n.data\n.byte EINTR\n.section .note.GNU-stack,\"\"\n");
        sandbox.write("two.s", ".data\n.byte 2\n.section .note.GNU-stack,\"\"\n");
        sandbox.shell(&format!("cmake -G Ninja -B build -DCMAKE_MAKE_PROGRAM=$NINJA {arguments}"));
        let refill = follows_an_edit(&sandbox);
        assert_eq!(
            (refill.compiled, refill.linked),
            (0, 0),
            "{more}{arguments}\n{}",
            sandbox.rbuild(&["why"]).out
        );
        sandbox.shell("touch v.h && echo 'int more;' >> main.c");
        assert_prints(&sandbox, "2");
    }
}

#[test]
fn a_cross_compiler() {
    let sandbox = cmake_project(
        Path::new("cmake"),
        TARGETS,
        "-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",
    );
    sandbox.build();
    sandbox.shell("$NINJA -C build -t clean && echo 'int more(void);' >> v.h");
    sandbox.build();
    sandbox.shell("$NINJA -C build -t clean");
    assert_eq!(sandbox.build(), Counts { restored: 4, ..Counts::NOTHING });
    sandbox.assert_plain();
}

#[test]
fn two_configurations_share_one_directory() {
    let sandbox = project(
        "CMakeLists.txt",
        &format!("cmake_minimum_required(VERSION 3.20)\nproject(demo C)\n{TARGETS}"),
    );
    sandbox.shell("cmake -G 'Ninja Multi-Config' -B build -DCMAKE_MAKE_PROGRAM=$NINJA");
    for value in ["1", "2"] {
        for configuration in ["Debug", "Release"] {
            assert!(
                sandbox
                    .shell(&format!(
                        "cmake --build build --config {configuration} && build/{configuration}/app"
                    ))
                    .ends_with(value)
            );
        }
        assert!(sandbox.shell("cmake --build build --config Debug").contains("no work to do"));
        sandbox.write("v.h", "#define VALUE 2\nint lib(void);\n");
    }
}

#[test]
fn external_projects_and_fetched_content_build_from_inside_a_build() {
    let body = "include(FetchContent)\nFetchContent_Declare(part URL ${CMAKE_SOURCE_DIR}/part.tar)\nFetchContent_MakeAvailable(part)\n\
                include(ExternalProject)\nExternalProject_Add(outside SOURCE_DIR ${CMAKE_SOURCE_DIR}/part INSTALL_COMMAND \"\" CMAKE_ARGS -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM})\n\
                add_executable(app main.c)\ntarget_link_libraries(app lib)\n";
    let sandbox =
        project("CMakeLists.txt", &format!("cmake_minimum_required(VERSION 3.24)\nproject(demo C)\n{body}"));
    sandbox.write(
        "part/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(part C)\nadd_library(lib lib.c)\n",
    );
    sandbox.shell("mv lib.c part && tar cf part.tar part && cmake -G Ninja -B build -DCMAKE_MAKE_PROGRAM=$NINJA && cmake --build build -j1");
    sandbox.shell("test -e build/outside-prefix/src/outside-build/liblib.a");
    assert_prints(&sandbox, "1");
}
