//! Changes that no depfile shows.

use rbuild_tests::{Counts, Sandbox};

use crate::fixtures::{GATE, assert_prints, manifest, printing, start_until_gate};

const COMPILERS: [&str; 2] = ["gcc", "clang"];

/// Prints 1, and 2 after the change: cached, and again with a flag that makes the compile only tracked.
fn notices(flags: &str, prelude: &str, files: &[(&str, &str)], setup: &str, change: &str) {
    for (compiler, unknown) in [("gcc", ""), ("clang", ""), ("gcc", "-fno-tree-ter")] {
        let sandbox = printing(compiler, &format!("{flags} {unknown}"), prelude, files);
        sandbox.shell(setup);
        assert_prints(&sandbox, "1");
        sandbox.shell(change);
        assert_prints(&sandbox, "2");
    }
}

const ONE: &str = "#define VALUE 1\n";
const TWO: &str = "#define VALUE 2\n";

#[test]
fn a_header_that_is_only_tested_for() {
    let choice = "\n#define VALUE 2\n#else\n#define VALUE 1\n#endif";
    notices(
        "-Ia",
        &format!("#if __has_include(<sub/opt.h>){choice}"),
        &[],
        "",
        "mkdir -p a/sub && touch a/sub/opt.h",
    );
    notices("", &format!("#define NAME \"opt.h\"\n#if __has_include(NAME){choice}"), &[], "", "touch opt.h");
    notices(
        "-I.",
        &format!("#define HAS(x) __has_include(x)\n#if HAS(<opt.h>){choice}"),
        &[],
        "",
        "touch opt.h",
    );
}

#[test]
fn a_header_that_shadows_one_named_by_a_macro_or_by_include_next() {
    notices(
        "-Ia -Ib",
        "#define NAME <v.h>\n#include NAME",
        &[("b/v.h", ONE), ("new", TWO)],
        "",
        "mkdir a && mv new a/v.h",
    );
    let files = [("a/v.h", "#include_next <v.h>\n"), ("c/v.h", ONE), ("new", TWO)];
    notices("-Ia -Ib -Ic", "#include <v.h>", &files, "", "mkdir b && mv new b/v.h");
    notices("-Ia -Ib -include v.h", "", &[("b/v.h", ONE), ("new", TWO)], "", "mkdir a && mv new a/v.h");
}

#[test]
fn a_system_header_that_mmd_leaves_out() {
    let files = [("system/s.h", "#include \"v.h\"\n"), ("system/v.h", ONE), ("new", TWO)];
    notices("-MMD -isystem system", "#include <s.h>", &files, "", "cat new > system/v.h");
}

#[test]
fn a_link_that_is_pointed_elsewhere() {
    let files = [("v1/v.h", ONE), ("v2/v.h", TWO)];
    notices("-isystem current", "#include <v.h>", &files, "ln -s v1 current", "ln -sfn v2 current");
    notices("", "#include \"v.h\"", &files, "ln -s v1/v.h v.h", "cat v2/v.h > v1/v.h");
    let files = [("real/deep/keep", ""), ("real/v.h", ONE), ("new", TWO)];
    notices("-Ilink/..", "#include <v.h>", &files, "ln -s real/deep link", "cat new > real/v.h");
}

#[test]
fn a_response_file() {
    notices(
        "@flags",
        "",
        &[("flags", "@more\n"), ("more", "'-DVALUE=(0 + 1)'")],
        "",
        "echo -DVALUE=2 > more",
    );
}

#[test]
fn a_file_that_the_assembler_reads() {
    let prelude = "__asm__(\".data\\nblob: .inc\" \"bin \\\"blob.bin\\\"\\n.text\");\nextern char blob[];\n#define VALUE (blob[0] - 48)";
    notices("", prelude, &[("blob.bin", "1")], "", "printf 2 > blob.bin");
}

#[test]
fn an_older_file_that_is_moved_into_place() {
    notices("", "#include \"v.h\"", &[("v.h", ONE), ("old", TWO)], "touch -d 1970-01-01 old", "mv old v.h");
}

#[test]
fn names_that_need_escapes_or_are_not_utf8() {
    let setup = r#"d=$(printf 'a b#$:\377') && mkdir "$d" && mv one "$d/v.h" && printf '#include "%s/v.h"\n' "$d" > top.h"#;
    notices(
        "",
        "#include \"top.h\"",
        &[("one", ONE), ("two", TWO)],
        setup,
        "for f in a*/v.h; do cat two > \"$f\"; done",
    );
}

#[test]
fn a_variable_that_the_compiler_reads() {
    let mut sandbox = printing("gcc", "", "#include <v.h>", &[("a/v.h", ONE), ("b/v.h", TWO)]);
    for (folder, value) in [("a", "1"), ("b", "2")] {
        sandbox.set("CPATH", folder);
        assert_prints(&sandbox, value);
    }
    sandbox.set("UNRELATED", "x");
    sandbox.set("PATH", format!("/nonexistent:{}", std::env::var("PATH").unwrap()));
    assert_eq!(sandbox.build(), Counts::NOTHING);
}

#[test]
fn a_unit_that_reads_the_clock_is_never_restored() {
    let mut sandbox = printing("gcc", "", "#define VALUE (__DATE__[10] - 48)", &[]);
    sandbox.build();
    sandbox.shell("rm main.c.o");
    assert_eq!(sandbox.build().compiled, 1);
    sandbox.rbuild(&["why", "main.c"]).says("__DATE__");
    for (epoch, last_digit) in [(40_000_000, "1"), (70_000_000, "2")] {
        sandbox.set("SOURCE_DATE_EPOCH", epoch);
        assert_prints(&sandbox, last_digit);
    }
}

#[test]
fn an_edited_wrapper_and_a_compiler_that_changes_behind_it() {
    let sandbox =
        printing("./wrapper", "", "#ifdef __clang__\n#define VALUE 3\n#else\n#define VALUE OWN\n#endif", &[]);
    sandbox.shell("mkdir bin && ln -s $(command -v gcc) bin/cc");
    let wrapper = |value| {
        sandbox.script(
            "wrapper",
            &format!("echo >> calls\nexec {} -DOWN={value} \"$@\"", sandbox.path("bin/cc").display()),
        )
    };
    wrapper(1);
    assert_prints(&sandbox, "1");
    assert_eq!(sandbox.read("calls").len(), 2, "a wrapper runs only for its commands");
    wrapper(2);
    assert_prints(&sandbox, "2");
    sandbox.shell("ln -sf $(command -v clang) bin/cc");
    assert_prints(&sandbox, "3");
    sandbox.rbuild(&["why", "main.c"]).says("not cached because it runs through the wrapper");
}

#[test]
fn another_assembler_earlier_on_the_path() {
    let mut sandbox = printing("gcc", "", ONE, &[("bin/keep", "")]);
    sandbox.set("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
    assert_prints(&sandbox, "1");
    sandbox.script("bin/as", "exec /usr/bin/as --defsym marker=1 \"$@\"");
    assert_eq!(sandbox.build().compiled, 1);
    assert!(sandbox.shell("nm main.c.o").contains("marker"));
}

#[test]
fn a_precompiled_header_that_gcc_picks_up_unasked() {
    let sandbox = printing("gcc", "", "#include \"v.h\"", &[("v.h", ONE), ("other.h", TWO)]);
    assert_prints(&sandbox, "1");
    sandbox.shell("gcc -x c-header other.h -o v.h.gch");
    assert_prints(&sandbox, "2");
    sandbox.shell("rm v.h.gch");
    assert_prints(&sandbox, "1");
}

#[test]
fn the_twin_of_a_pragma_once_header() {
    let text = "#pragma once\n#ifdef VALUE\n#undef VALUE\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n";
    let sandbox =
        printing("gcc", "", "#include \"a/v.h\"\n#include \"b/v.h\"", &[("a/v.h", text), ("b/v.h", text)]);
    sandbox.shell("touch -d 2020-01-01 a/v.h b/v.h");
    assert_prints(&sandbox, "1");
    sandbox.shell("touch b/v.h");
    assert_prints(&sandbox, "2");
}

#[test]
fn a_library_that_is_replaced_or_shadowed() {
    for flags in ["", "-fuse-ld=lld", "-fuse-ld=mold", "-Wl,--warn-once"] {
        let sandbox = printing("gcc", "", "int value(void);\n#define VALUE value()", &[]);
        sandbox
            .write("build.ninja", manifest("gcc", "-MD", &["main.c"], &format!("-La -Lb -lvalue {flags}")));
        for (folder, value) in [("b", "1"), ("b", "2"), ("a", "3")] {
            sandbox.shell(&format!("mkdir -p {folder} && echo 'int value(void) {{ return {value}; }}' | gcc -xc -c - -o v.o && ar rcs {folder}/libvalue.a v.o"));
            assert_prints(&sandbox, value);
        }
    }
}

#[test]
fn a_linker_script() {
    let sandbox = printing(
        "gcc",
        "-fno-pie",
        "extern char mark[];\n#define VALUE (int)(long)mark",
        &[("marks.ld", "mark = 1;")],
    );
    sandbox.write("build.ninja", manifest("gcc", "-MD -fno-pie", &["main.c"], "-no-pie marks.ld"));
    assert_prints(&sandbox, "1");
    sandbox.write("marks.ld", "mark = 2;");
    assert_prints(&sandbox, "2");
}

#[test]
fn a_member_of_a_thin_archive() {
    let sandbox = printing(
        "gcc",
        "",
        "int value(void);\n#define VALUE value()",
        &[("v.c", "int value(void) { return 1; }")],
    );
    let more =
        "rule ar\n  command = rm -f $out && ar csrDT $out $in\nbuild v.c.o: cc v.c\nbuild libv.a: ar v.c.o\n";
    sandbox.write(
        "build.ninja",
        manifest("gcc", "-MD", &["main.c"], "").replace("link main.c.o", "link main.c.o libv.a") + more,
    );
    assert_prints(&sandbox, "1");
    sandbox.replace("v.c", "1", "2");
    assert_prints(&sandbox, "2");
}

#[test]
fn side_outputs_are_restored_with_their_object() {
    for compiler in COMPILERS {
        let sandbox = printing(compiler, "-g -gsplit-dwarf -fstack-usage", ONE, &[]);
        sandbox.build();
        sandbox.shell("mkdir kept && mv main.c.dwo main.c.su kept");
        assert_eq!(sandbox.build(), Counts { restored: 1, ..Counts::NOTHING });
        sandbox.shell("cmp main.c.dwo kept/main.c.dwo && cmp main.c.su kept/main.c.su");
    }
}

#[test]
fn an_edit_during_a_compile_is_neither_lost_nor_stored() {
    // The assembler is held, so the compiler has already read the header.
    let mut sandbox = printing("gcc", "", "#include \"v.h\"", &[("v.h", ONE), ("bin/keep", "")]);
    sandbox.script(
        "bin/as",
        &format!("[ \"$1\" = --help ] || {{ {}; }}\nexec /usr/bin/as \"$@\"", GATE.replace("$$$$", "$$")),
    );
    sandbox.set("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
    let mut build = start_until_gate(&sandbox, &[]);
    sandbox.write("v.h", TWO);
    sandbox.write("go", "");
    assert!(build.wait().unwrap().success());
    assert_prints(&sandbox, "2");
    sandbox.write("v.h", ONE);
    assert_prints(&sandbox, "1");
}

#[test]
fn a_header_that_is_no_longer_included_may_go() {
    let sandbox: Sandbox = printing("gcc", "", "#include \"v.h\"", &[("v.h", ONE)]);
    assert_prints(&sandbox, "1");
    sandbox.replace("main.c", "#include \"v.h\"", TWO);
    sandbox.shell("rm v.h");
    assert_prints(&sandbox, "2");
}
