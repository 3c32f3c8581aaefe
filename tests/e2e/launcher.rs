//! `rbuild cc` under Make.

use rbuild_tests::programs::own;
use rbuild_tests::{Run, Sandbox};

fn cc(sandbox: &Sandbox, call: &str) -> Run {
    sandbox.run(own("rbuild"), &["cc"].into_iter().chain(call.split(' ')).collect::<Vec<_>>())
}

/// Its assembler adds a line to `calls` for each real compile.
fn counting(files: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = Sandbox::with(files);
    sandbox.write("bin/keep", "");
    sandbox.script("bin/as", "[ \"$1\" = --help ] || echo >> calls\nexec /usr/bin/as \"$@\"");
    let folders =
        [sandbox.path("bin"), own("rbuild").with_file_name("")].map(|folder| folder.display().to_string());
    sandbox.set("PATH", format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap()));
    sandbox
}

fn compiles(sandbox: &Sandbox, script: &str) -> usize {
    sandbox.shell(&format!(": > calls && {script}"));
    sandbox.read("calls").len()
}

const FILES: [(&str, &str); 4] = [
    ("h.h", "#include <stdio.h>\n#define ONE 1\nint a(void);\n"),
    ("a.c", "#include \"h.h\"\nint a(void) { return ONE; }\n"),
    ("b.c", "#include \"h.h\"\nint b;\n"),
    ("main.c", "#include \"h.h\"\nint main(void) { printf(\"%d\", a()); }\n"),
];

#[test]
fn make_gets_the_cache_header_skipping_and_fresh_times() {
    for listing in ["-MD", "-MMD -MP"] {
        let sandbox = counting(&FILES);
        sandbox.write("Makefile", format!("CC = rbuild cc gcc\nCFLAGS = {listing}\napp: a.o b.o main.o\n\t$(CC) $^ -o $@\n-include *.d\n"));
        assert_eq!(compiles(&sandbox, "make -j3 && rm *.o *.d app"), 3);
        assert_eq!(compiles(&sandbox, "make -j3"), 0);
        for (edit, compiled) in [
            ("touch h.h", 0),
            ("echo '// A remark.' >> h.h", 0),
            ("echo 'int more(void);' >> h.h", 1),
            ("sed -i 's/ONE 1/ONE 2/' h.h", 1),
        ] {
            assert_eq!(
                compiles(&sandbox, &format!("sleep 0.02 && {edit} && make && make --question")),
                compiled,
                "{edit}"
            );
        }
        assert_eq!(sandbox.shell("./app"), "2");
        sandbox.shell("cat *.o *.d > ours && rm *.o *.d && make CC=gcc && cat *.o *.d | cmp - ours && test ! -e .rbuild");
    }
}

#[test]
fn an_autotools_project_builds_in_parallel_and_skips() {
    let sandbox = counting(&FILES);
    sandbox.write("configure.ac", "AC_INIT([demo], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CHECK_FUNCS([printf nothing])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n");
    sandbox.write("Makefile.am", "bin_PROGRAMS = app\napp_SOURCES = a.c b.c main.c\n");
    sandbox.shell("autoreconf --install && ./configure CC='rbuild cc gcc' --prefix=$PWD/prefix");
    assert_eq!(compiles(&sandbox, "make -j3 install && make clean"), 3);
    assert_eq!(sandbox.shell("prefix/bin/app"), "1");
    assert_eq!(compiles(&sandbox, "make -j3 && sleep 0.02 && echo '// A remark.' >> h.h && make -j3"), 0);
    sandbox.shell("cp app ours && make clean && make CC=gcc && cmp app ours");
}

#[test]
fn any_call_gives_what_the_compiler_gives() {
    let sandbox = Sandbox::with(&FILES);
    sandbox.write("warns.c", "static int idle;\n");
    sandbox.write("fails.c", "bad x;\n");
    let calls = [
        "-Wall -c warns.c",
        "-c fails.c",
        "-E -P b.c",
        "--version",
        "-c b.c -o none/b.o",
        "-c b.c -o /dev/null",
        "-c a.c b.c",
        "-c none.c",
        "-c",
    ];
    for call in calls.iter().chain(&calls) {
        let (ours, plain) =
            (cc(&sandbox, &format!("gcc {call}")), sandbox.run("gcc", &call.split(' ').collect::<Vec<_>>()));
        assert_eq!((ours.code, ours.out, ours.err), (plain.code, plain.out, plain.err), "{call}");
    }
    cc(&sandbox, "no-such-cc -c a.c").exits(127).says("cannot run no-such-cc");
}
