//! Archives and links that can be spared or made cheaper, and the order of jobs.

use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::{assert_prints, cmake_project, scripted};

fn with_shared_library(linker: &str, library: &str, printed: &str) -> Sandbox {
    let list = "cmake_minimum_required(VERSION 3.16)\nproject(demo C)\nadd_library(lib SHARED lib.c)\nadd_executable(app main.c)\ntarget_link_libraries(app lib)\n";
    let main = format!(
        "#include <stdio.h>\nint get(void);\nextern int data[];\nint main(void) {{ printf(\"%d\", {printed}); }}\n"
    );
    let sandbox = Sandbox::with(&[("CMakeLists.txt", list), ("lib.c", library), ("main.c", &main)]);
    sandbox.cmake(&[&format!("-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld={linker}")]);
    assert_prints(&sandbox, "1");
    sandbox
}

#[test]
fn a_program_is_linked_again_only_when_its_librarys_interface_changes() {
    // mold copies the sizes of functions into the program.
    for (linker, after_a_body) in [("bfd", 1), ("lld", 1), ("mold", 2)] {
        let sandbox = with_shared_library(linker, "int get(void) { return 1; }\n", "get()");
        for (old, new, linked) in [
            ("return 1", "int two = 2; return two", after_a_body),
            ("int get", "int more;\nint get", 2),
            ("int more", "long more", 2),
        ] {
            sandbox.replace("lib.c", old, new);
            assert_eq!(sandbox.build(), Counts { compiled: 1, linked, ..Counts::NOTHING }, "{linker}: {new}");
            sandbox.assert_plain();
        }
    }
}

#[test]
fn a_copy_relocation_makes_the_whole_library_count() {
    let sandbox = with_shared_library("bfd", "int data[1] = {1};\n", "data[0]");
    sandbox.replace("lib.c", "int data[1]", "_Alignas(256) int data[1]");
    assert_eq!(sandbox.build().linked, 2);
    sandbox.assert_plain();
}

/// Builds a library and a program, edits the library, and compares the program with a plain link's.
#[track_caller]
fn relink(linker: &str, main: &str, library: &str, (old, new): (&str, &str)) {
    let link = format!("{linker} m.o libl.so -o");
    let manifest = format!(
        "rule r\n  command = $c\nbuild l.o: r l.c\n  c = gcc -O1 -fPIC -c l.c -o l.o\nbuild m.o: r m.c\n  c = gcc -O1 -fcommon -c m.c -o m.o\n\
         build libl.so: r l.o\n  c = gcc -shared l.o -o libl.so\nbuild app: r m.o libl.so\n  c = {link} app\n"
    );
    let sandbox = Sandbox::with(&[("build.ninja", &manifest), ("l.c", library), ("m.c", main)]);
    sandbox.script("wrapper", "exec /usr/bin/gcc \"$@\"");
    sandbox.build();
    sandbox.replace("l.c", old, new);
    sandbox.build();
    sandbox.shell(&format!("{link} plain && cmp app plain"));
}

#[test]
fn whatever_else_a_linker_takes_from_a_library_makes_it_link_again() {
    let data = "int before = 1, d[4] __attribute__((aligned(16))), g(void); int g(void) { return 1; }\n";
    let with_size = "int g(void) { return 1; } int h(int x) { return x; }\n";
    let sizeless = "asm(\".text\\n.globl h\\nh: ret\"); int g(void); int main(void) { return g(); }\n";
    for linker in ["gcc -fuse-ld=bfd", "gcc -fuse-ld=lld", "./wrapper"] {
        for main in [
            "char c; int d[4], g(void); int main(void) { return g() + d[0] + c; }",
            "char c; extern int d[4]; int main(void) { return d[0] + c; }",
        ] {
            relink(linker, main, data, ("(16)", "(256)"));
        }
        relink(linker, sizeless, with_size, ("return x", "return x * x * 77"));
        for library in [with_size, &with_size.replace("int h", "__attribute__((weak)) int h")] {
            relink(linker, &sizeless.replace(".globl", ".weak"), library, ("return x", "return x * x * 77"));
        }
        relink(
            &format!("{linker} libl.so -Wl,--no-as-needed libl.so"),
            sizeless,
            with_size,
            ("return x", "return x * x * 77"),
        );
    }
}

#[test]
fn an_archive_is_written_without_a_process_and_as_ar_writes_it() {
    let sandbox = cmake_project();
    let symbols = "int common __attribute__((common));\n__attribute__((weak)) int weak;\n__attribute__((visibility(\"hidden\"))) int hidden = 1;\n__thread int local;\n";
    sandbox.write("a_name_that_is_too_long.c", symbols);
    sandbox.write("fifteen_let.c", "static int none;\n");
    sandbox.write("sixteen_lett.c", "int odd;\n");
    sandbox.append(
        "CMakeLists.txt",
        "target_sources(shapes PRIVATE a_name_that_is_too_long.c fifteen_let.c sixteen_lett.c)\n",
    );
    sandbox.shell(&format!(
        "strace -f -b execve -o calls -e trace=execve {} -C build",
        rbuild_tests::programs::own("rbuild").display()
    ));
    assert!(sandbox.read("calls").contains("/cc\"") && !sandbox.read("calls").contains("/ar\""));
    sandbox.assert_plain();
}

#[test]
fn archives_that_need_the_real_tool_get_it() {
    let sandbox = cmake_project();
    sandbox.write("again/other.c", "int again;\n");
    sandbox.append("CMakeLists.txt", "add_library(twice STATIC other.c again/other.c)\ntarget_compile_options(shapes PRIVATE -flto -frandom-seed=1)\n");
    assert_prints(&sandbox, "3 9");
    sandbox.assert_plain();
}

#[test]
fn the_longest_path_starts_first_once_durations_are_known() {
    let sandbox = scripted(
        "build quick: run\n  cmd = echo quick >> order\nbuild slow: run\n  cmd = echo slow >> order && sleep 0.3\n",
    );
    sandbox.rbuild(&["-j1"]).exits(0);
    sandbox.rbuild(&["-j1"]).exits(0);
    assert_eq!(sandbox.read("order"), "quick\nslow\nslow\nquick\n");
}

#[test]
fn a_unit_that_failed_goes_first() {
    let sandbox = cmake_project();
    sandbox.build();
    sandbox.append("other.c", "bad x;\n");
    sandbox.rbuild(&[]).exits(1);
    sandbox.replace("include/shape.h", "3", "4");
    assert_eq!(
        sandbox.rbuild(&["-j1", "--json"]).counts(),
        Counts { ok: false, failed: 1, ..Counts::NOTHING }
    );
}

#[test]
fn two_build_directories_share_the_default_job_slots() {
    let jobs = std::thread::available_parallelism().unwrap().get() + 2;
    let edge = |edge| {
        format!(
            "build o{edge}: run\n  cmd = touch ../running/$$$$ && sleep 0.1 && ls ../running | wc -l >> ../counts && rm ../running/$$$$\n"
        )
    };
    let manifest = format!("rule run\n  command = $cmd\n{}", (0..3 * jobs).map(edge).collect::<String>());
    let sandbox = Sandbox::with(&[("a/build.ninja", &manifest), ("b/build.ninja", &manifest)]);
    sandbox.shell(&format!(
        "mkdir running; {0} -C a & {0} -C b; wait",
        rbuild_tests::programs::own("rbuild").display()
    ));
    assert!(sandbox.read("counts").lines().all(|count| count.parse::<usize>().unwrap() <= jobs + 1));
}

#[test]
fn a_member_that_is_removed_leaves_its_archive() {
    let sandbox = crate::fixtures::cmake_project();
    sandbox.build();
    sandbox.replace("CMakeLists.txt", " other.c", "");
    sandbox.build();
    assert_eq!(sandbox.shell("ar t build/libshapes.a"), "area.c.o\n");
}
