//! `rbuild cc` under Make.

use rbuild_tests::programs::own;
use rbuild_tests::{Run, Sandbox, wait_until};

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
        sandbox.rbuild(&["stop"]).exits(0);
        sandbox.rbuild(&["why", "a.c"]).exits(0).says("a.o was compiled because h.h changed").says("`ONE`");
        sandbox.rbuild(&["why"]).exits(0).says("b.o needed no compile");
        sandbox.run(own("rbuild"), &["-C", "bin", "why"]).exits(2).says("there is no project");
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

#[test]
fn calls_that_run_together_share_one_canary_and_each_gives_its_own_warning() {
    let sandbox = counting(&[FILES[0]]);
    (0..8).for_each(|unit| sandbox.write(format!("u{unit}.c"), format!("#include \"h.h\"\nint u{unit};\n")));
    sandbox.write(
        "Makefile",
        "CC = rbuild cc gcc\nCFLAGS = -MD -Wall\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n-include *.d\n",
    );
    assert_eq!(compiles(&sandbox, "make -j8"), 8);
    assert_eq!(compiles(&sandbox, "sleep 0.02 && echo 'int more(void);' >> h.h && make -j8"), 1);
    assert_eq!(compiles(&sandbox, "sleep 0.02 && echo 'more();' >> h.h && make -j8 2> said"), 8);
    assert_eq!(sandbox.read("said").matches("has no type or storage class").count(), 8);
}

#[test]
fn a_unit_that_is_being_worked_on_gets_a_preamble_and_the_plain_depfile() {
    for compiler in ["g++ -g", "clang++"] {
        let sandbox = Sandbox::with(&[
            ("src/work.h", "#pragma once\n#include <vector>\ninline int work() { return 0; }\n"),
            ("src/late.h", "int late;\n"),
            (
                "src/a.cc",
                "#include <string>\n#include \"work.h\"\nint a(std::string s) { return work() + 0; }\n",
            ),
        ]);
        let call = format!("{compiler} -MD -MP -c src/a.cc -o a.o");
        // Says whether it ended with the preamble's compile, which the client starts.
        let used_preamble = |edit: &str| {
            sandbox.wait_until_idle();
            let rbuild = own("rbuild").display().to_string();
            sandbox.shell(&format!("{edit} && strace -f -s 999 -e trace=execve -o calls {rbuild} cc {call}"));
            sandbox.shell(&format!("cat a.o a.d > ours && {call} && cat a.o a.d | cmp - ours && rm a.d"));
            sandbox
                .read("calls")
                .lines()
                .rfind(|line| line.contains("\"src/a.cc\""))
                .unwrap()
                .contains("preamble.h")
        };
        cc(&sandbox, &call).exits(0);
        assert!(!used_preamble("sed -i 's/+ 0/+ 1/' src/a.cc"));
        assert!(used_preamble("sed -i 's/+ 1/+ 2/' src/a.cc"), "{compiler}");
        assert!(!used_preamble("sed -i 's/n 0/n 1/' src/work.h"));
        assert!(used_preamble("sed -i 's/n 1/n 2/' src/work.h"), "{compiler}");
        let swap = "sed -i '1{h;d};2G' src/a.cc";
        assert!(!used_preamble(swap));
        used_preamble(&format!("{swap} && echo 'int more;' >> src/a.cc"));
        assert!(!used_preamble("echo '#include \"late.h\"' >> src/a.cc"));
        assert!(used_preamble("sed -i 's/+ 2/+ 3/' src/a.cc"), "{compiler}");
    }
}

#[test]
fn a_call_does_not_wait_for_ever_for_a_canary_that_is_held_up() {
    let sandbox = counting(&FILES);
    let gate = "if [ -e hold ]; then mv hold held; while [ -e held ]; do sleep 0.05; done; fi";
    sandbox.script("bin/as", &format!("{gate}\nexec /usr/bin/as \"$@\""));
    sandbox
        .shell("rbuild cc gcc -c a.c && rbuild cc gcc -c b.c && echo 'int more(void);' >> h.h && touch hold");
    let mut canary = sandbox.command(own("rbuild")).args(["cc", "gcc", "-c", "a.c"]).spawn().unwrap();
    wait_until("the canary is held", || sandbox.path("held").exists());
    cc(&sandbox, "gcc -c b.c").exits(0);
    sandbox.shell("rm held");
    assert!(canary.wait().unwrap().success());
}
