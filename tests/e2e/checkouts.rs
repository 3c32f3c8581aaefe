//! Results pass between checkouts at different paths only where the path does not reach them.

use rbuild_tests::Sandbox;

use crate::fixtures::cmake_project;

/// Builds `source` in two checkouts with one cache. In `flags`, `ROOT` is the checkout. Gives what `why`
/// says in the second, whose object and diagnostics must be the plain command's.
#[track_caller]
fn in_second_checkout(compiler: &str, flags: &str, source: &str) -> String {
    let sandbox = Sandbox::default();
    let build = |name: &str| {
        let root = sandbox.path(name).display().to_string();
        let command =
            format!("{compiler} {} -I{root}/include -c {root}/unit.c", flags.replace("ROOT", &root));
        sandbox.write(format!("{name}/include/value.h"), "#define VALUE 1\n");
        sandbox.write(
            format!("{name}/unit.c"),
            format!("#include <assert.h>\n#include \"value.h\"\n{source}\n"),
        );
        sandbox
            .write(format!("{name}/build/CMakeCache.txt"), format!("CMAKE_HOME_DIRECTORY:INTERNAL={root}\n"));
        sandbox.write(
            format!("{name}/build/build.ninja"),
            format!("rule cc\n  command = {command} -o $out\nbuild unit.o: cc {root}/unit.c\n"),
        );
        let rbuild = |arguments: &[&str]| {
            sandbox
                .run(
                    rbuild_tests::programs::own("rbuild"),
                    &[&["-C", &format!("{name}/build")], arguments].concat(),
                )
                .exits(0)
        };
        let (events, why) = (rbuild(&["--json"]).events(), rbuild(&["why", "unit.o"]).out);
        let plain = sandbox.run(
            "sh",
            &[
                "-c",
                &format!("cd {name}/build && mv unit.o ours.o && {command} -o unit.o && cmp unit.o ours.o"),
            ],
        );
        let text =
            events.iter().find(|event| event["event"] == "finished").unwrap()["text"].as_str().unwrap();
        assert_eq!((plain.code, &*plain.err), (0, text), "{command}: {why}");
        why
    };
    build("first");
    build("the/second")
}

#[test]
fn a_unit_is_shared_unless_its_path_reaches_its_object() {
    let (plain, asserting) = ("int f(void) { return VALUE; }", "int f(int x) { assert(x); return x; }");
    let (shared, mend) = ("another checkout or build directory, or", "-ffile-prefix-map=");
    for compiler in ["gcc", "clang"] {
        for (flags, source, expected) in [
            ("-O2 -DNDEBUG", asserting, shared),
            ("-Wall", "int f(void) { int idle; return 0; }", shared),
            ("-g -ffile-prefix-map=ROOT=.", asserting, shared),
            ("-DHOME='\"ROOT\"'", plain, shared),
            ("-g", plain, mend),
            ("", asserting, mend),
            ("-g -fdebug-prefix-map=ROOT=.", asserting, "__FILE__"),
            ("-g -fmacro-prefix-map=ROOT=.", asserting, "debug information"),
            ("-g -ffile-prefix-map=ROOT/include=.", plain, "debug information"),
            ("", "int length = sizeof __FILE__;", "__FILE__"),
            ("-DHOME='\"ROOT\"'", "int length = sizeof HOME;", "from -D"),
            ("-fsanitize=address -ffile-prefix-map=ROOT=.", "int global;", "-fsanitize=address"),
        ] {
            let why = in_second_checkout(compiler, flags, source);
            assert!(why.contains(expected), "{compiler} {flags}: {why}");
        }
    }
}

#[test]
fn code_that_computes_with_a_path_is_not_shared() {
    let builtin = "constexpr int length(const char* s) { return *s ? 1 + length(s + 1) : 0; }\nextern const int n = length(__builtin_FILE());";
    assert!(in_second_checkout("g++", "", builtin).contains("was compiled"));
    let pretty = "template <class T> constexpr int length(T) { return sizeof __PRETTY_FUNCTION__; }\nstatic struct {} unnamed;\nextern const int n = length(unnamed);";
    assert!(in_second_checkout("clang++", "-w -ffile-prefix-map=ROOT=.", pretty).contains("was compiled"));
    for name in ["__func__", "__FUNCTION__"] {
        let conversion = format!(
            "auto l = [] {{}};\ntemplate <class T> struct A {{ int n; operator T() {{ n = sizeof {name}; throw 1; }} }};\n\
             A<decltype(l)> a;\nvoid f() {{ decltype(l) z = a; }}"
        );
        assert!(
            in_second_checkout("clang++-19", "-x c++ -ffile-prefix-map=ROOT=.", &conversion)
                .contains("was compiled")
        );
    }
    let hash = "constexpr unsigned h(const char *s) { return *s ? *s + 31 * h(s + 1) : 0; }\n";
    for (compiler, name) in [
        ("clang++", "__extension__ __PRETTY_FUNCTION__"),
        ("clang++-19 -std=c++20", "std::source_location::current().function_name()"),
    ] {
        let source = format!(
            "#if __cplusplus > 201703\n#include <source_location>\n#endif\n{hash}\
             template <class T> unsigned id(T) {{ constexpr unsigned v = h({name}); return v; }}\nunsigned f() {{ return id([] {{}}); }}"
        );
        assert!(
            in_second_checkout(compiler, "-x c++ -O2 -ffile-prefix-map=ROOT=.", &source)
                .contains("was compiled")
        );
    }
    assert!(
        in_second_checkout("clang++", "-x c++ -ffile-prefix-map=ROOT=.", "void f(int x) { assert(x); }")
            .contains("another checkout or build directory, or")
    );
}

fn second_checkout(first: &Sandbox) -> Sandbox {
    let mut second = cmake_project();
    second.set("RBUILD_CACHE_DIR", first.top.join("cache").display());
    second
}

#[test]
fn each_checkout_keeps_its_own_headers() {
    let first = cmake_project();
    first.build();
    first.wait_until_idle();
    let second = second_checkout(&first);
    second.write("early/shape.h", "#define SIDE 5\nint area(void);\n");
    assert_eq!((second.build().compiled, second.shell("build/app")), (2, "5 25".into()));
    second.shell("rm -r early");
    assert_eq!((second.build().compiled, second.shell("build/app")), (0, "3 9".into()));
    second.replace("include/shape.h", "3", "4");
    assert_eq!((second.build().compiled, second.shell("build/app")), (2, "4 16".into()));
    second.assert_plain();

    let stats = second.rbuild(&["cache", "stats", "--json"]).events().remove(0);
    assert_eq!(
        (&stats["hits"]["other_checkout"], &stats["misses"]["other_headers"]),
        (&3.into(), &4.into()),
        "{stats}"
    );
    second.rbuild(&["cache", "stats"]).says("4 other headers");
    second.rbuild(&["cache", "clear"]).says("0 entries");
    second.rbuild(&["cache", "stats"]).says(" 0 compiles were found");
}

#[test]
fn a_pack_carries_what_a_project_used_and_nothing_that_was_skipped() {
    let (first, second) = (cmake_project(), cmake_project());
    first.build();
    first.rbuild(&["cache", "export", "../all.pack"]).exits(0).says("exported 5 results");
    let pack = first.path("all.pack");
    second.rbuild(&["cache", "import", pack.to_str().unwrap()]).exits(0).says("imported 5 results");
    let counts = second.build();
    assert_eq!((counts.compiled, counts.linked, counts.restored), (0, 0, 5));
    second.assert_plain();

    first.append("include/shape.h", "// A remark.\n");
    assert_eq!(first.build().unaffected, 2);
    first.rbuild(&["cache", "export", "../all.pack"]).exits(0).says("exported 1 results; 4 stay here");
}

#[test]
fn a_bad_pack_is_refused_and_does_no_harm() {
    let (first, second) = (cmake_project(), cmake_project());
    first.build();
    first.rbuild(&["cache", "export", "../good.pack"]).exits(0);
    first.rbuild(&["cache", "export", "/proc/no/such"]).exits(1).says("cannot write /proc/no/such");
    let good = std::fs::read(first.path("good.pack")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 0x55;
    for (bytes, message) in [
        (&good[..good.len() - 20], "damaged or cut short"),
        (&flipped[..], "damaged or cut short"),
        (&b"rbuild pack 2\n..."[..], "newer rbuild"),
        (&b""[..], "no pack"),
    ] {
        second.write("bad.pack", bytes);
        second.rbuild(&["cache", "import", "../bad.pack"]).exits(1).says(message);
    }
    second.rbuild(&["cache", "import", "absent"]).exits(1).says("No such file");
    second.build();
    second.assert_plain();
}
