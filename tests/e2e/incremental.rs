//! Later builds of a CMake project do only what a change requires.

use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::{assert_prints, cmake_project};

#[test]
fn a_header_edit_recompiles_its_includers_and_nothing_else() {
    let sandbox = cmake_project();
    assert_eq!(sandbox.build(), Counts { compiled: 3, linked: 1, ..Counts::NOTHING });
    sandbox.replace("include/shape.h", "3", "4");
    assert_eq!(sandbox.build(), Counts { compiled: 2, linked: 1, ..Counts::NOTHING });
    assert_prints(&sandbox, "4 16");
    sandbox.rbuild(&["why", "area.c"]).exits(0).says("area.c.o was compiled because").says("shape.h changed");
    sandbox.rbuild(&["why", "other.c"]).exits(0).says("had not been built");
    sandbox.assert_plain();
}

#[test]
fn a_touch_recompiles_and_relinks_nothing() {
    let sandbox = cmake_project();
    sandbox.build();
    sandbox.shell("touch *.c include/shape.h build/libshapes.a");
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn an_object_that_comes_out_the_same_stops_the_change() {
    let sandbox = cmake_project();
    sandbox.build();
    sandbox.replace("other.c", "return 1", "return 2 - 1");
    assert_eq!(sandbox.build(), Counts { compiled: 1, ..Counts::NOTHING });
}

#[test]
fn a_newly_shadowing_header_is_noticed() {
    let sandbox = cmake_project();
    assert_prints(&sandbox, "3 9");
    sandbox.write("early/shape.h", "#define SIDE 5\nint area(void);\n");
    assert_prints(&sandbox, "5 25");
    sandbox.write("shape.h", "#define SIDE 6\n");
    assert_prints(&sandbox, "5 36");
    sandbox.shell("rm -r early shape.h");
    assert_prints(&sandbox, "3 9");
}

#[test]
fn a_deleted_build_directory_is_refilled_with_no_compile_or_link() {
    let sandbox = cmake_project();
    sandbox.build();
    sandbox.shell("rm -r build");
    sandbox.cmake(&[]);
    assert_eq!(sandbox.build(), Counts { restored: 5, ..Counts::NOTHING });
    assert_prints(&sandbox, "3 9");
    sandbox.assert_plain();
}

#[test]
fn a_restart_recompiles_nothing_even_without_the_cache() {
    let sandbox = cmake_project();
    sandbox.build();
    sandbox.rbuild(&["stop"]).exits(0);
    sandbox.shell("rm -r ../cache");
    assert_eq!(sandbox.build(), Counts::NOTHING);
    sandbox.rbuild(&["stop"]).exits(0);
    sandbox.replace("include/shape.h", "3", "4");
    assert_prints(&sandbox, "4 16");
}

#[test]
fn an_edited_list_regenerates_and_a_glob_finds_a_new_source() {
    let sandbox = cmake_project();
    sandbox.build();
    sandbox.append(
        "CMakeLists.txt",
        "file(GLOB more CONFIGURE_DEPENDS more/*.c)\ntarget_sources(app PRIVATE ${more})\n",
    );
    assert_eq!(sandbox.build().compiled, 0);
    sandbox.write("more/new.c", "int added(void) { return 1; }\n");
    let counts = sandbox.build();
    assert_eq!((counts.compiled, counts.linked), (1, 1));
    assert_eq!(sandbox.build(), Counts { ran: 1, ..Counts::NOTHING });
}

#[test]
fn a_tampered_output_is_put_back() {
    let sandbox = cmake_project();
    assert_prints(&sandbox, "3 9");
    sandbox.shell("strip build/app && echo junk > build/libshapes.a");
    assert_eq!(sandbox.build(), Counts { restored: 2, ..Counts::NOTHING });
    sandbox.assert_plain();
}

fn generator_with_a_shared_library(extra: &str) -> Sandbox {
    let list = "cmake_minimum_required(VERSION 3.16)\nproject(demo C)\nadd_library(inner SHARED inner.c)\n\
                add_library(outer SHARED outer.c)\ntarget_link_libraries(outer PRIVATE inner)\n\
                add_executable(maker maker.c)\ntarget_link_libraries(maker outer)\n";
    let sandbox = Sandbox::with(&[
        ("CMakeLists.txt", &format!("{list}{extra}")),
        ("inner.c", "int inner(void) { return 1; }\n"),
        ("outer.c", "int inner(void);\nint outer(void) { return inner(); }\n"),
        (
            "maker.c",
            "#include <stdio.h>\nint outer(void);\nint main(void) { printf(\"#define VALUE %d\\n\", outer()); }\n",
        ),
        ("main.c", "#include <stdio.h>\n#include \"made.h\"\nint main(void) { printf(\"%d\", VALUE); }\n"),
    ]);
    sandbox.cmake(&["-DCMAKE_INCLUDE_CURRENT_DIR=ON"]);
    sandbox
}

#[test]
fn a_generator_runs_again_when_only_a_library_behind_it_changes() {
    let sandbox = generator_with_a_shared_library(
        "add_custom_command(OUTPUT made.h COMMAND maker > made.h DEPENDS maker)\nadd_executable(app main.c made.h)\n",
    );
    assert_prints(&sandbox, "1");
    sandbox.replace("inner.c", "1", "2");
    assert_prints(&sandbox, "2");
}

#[test]
fn post_build_steps_follow_a_cached_link() {
    let sandbox = generator_with_a_shared_library(
        "add_custom_command(TARGET maker POST_BUILD COMMAND maker > said COMMAND strip $<TARGET_FILE:maker>)\n",
    );
    sandbox.build();
    assert_eq!(sandbox.build(), Counts::NOTHING);
    sandbox.replace("inner.c", "1", "2");
    sandbox.build();
    assert_eq!(sandbox.read("build/said"), "#define VALUE 2\n");
    sandbox.shell("rm build/maker build/said");
    assert_eq!(sandbox.build(), Counts { restored: 1, ran: 1, ..Counts::NOTHING });
    assert_eq!(sandbox.read("build/said"), "#define VALUE 2\n");
    sandbox.assert_plain();
}
