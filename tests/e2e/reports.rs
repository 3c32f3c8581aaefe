//! `rbuild doctor` and `rbuild report`.

use rbuild_tests::Sandbox;

use crate::fixtures::manifest;

#[test]
fn doctor_names_what_holds_each_mechanism_back_and_the_remedy() {
    let heavy = "#include <string>\nstd::string text;\n";
    let sandbox =
        Sandbox::with(&[("a.cc", heavy), ("tuned.cc", "#pragma GCC optimize(\"O2\")\nint tuned;\n")]);
    sandbox.script("wrap", "exec \"$@\"");
    let units = [
        ("g++ -g", "a.cc"),
        ("g++ -fno-such-pass", "a.cc"),
        ("./wrap g++", "a.cc"),
        ("clang++ -g", "a.cc"),
        ("g++", "tuned.cc"),
    ];
    let statements = units.iter().enumerate().map(|(number, (compiler, source))| {
        format!("build {number}.o: cc {source}\n  compiler = {compiler}\n")
    });
    sandbox.write(
        "build.ninja",
        format!("rule cc\n  command = $compiler -c $in -o $out\n{}", statements.collect::<String>()),
    );
    let expected = [
        " 60%  3 of 5 compiles are cached",
        "does not know the flag -fno-such-pass",
        "the wrapper ./wrap",
        " 20%  1 of 5 compiles can be skipped",
        "tuned.cc: only edits of comments are skipped, since its source has a `GCC optimize` pragma",
        "remedy: add -gdwarf-4",
        " 20%  1 of 5 compiles can use a preamble",
        "RBUILD_DEBUG_INFO=equivalent",
        "remedy: add -ffile-prefix-map=",
    ];
    expected.iter().fold(sandbox.rbuild(&["doctor"]).exits(0), |run, text| run.says(text));
}

#[test]
fn doctor_suggests_a_faster_linker_after_a_slow_link() {
    let sandbox = Sandbox::with(&[
        ("main.c", "int main(void) {}\n"),
        ("build.ninja", &manifest("gcc", "-MD", &["main.c"], "-Bslow")),
    ]);
    sandbox.shell("mkdir slow");
    sandbox.script("slow/ld", "sleep 0.3; exec /usr/bin/ld \"$@\"");
    sandbox.build();
    sandbox.rbuild(&["doctor"]).says("-fuse-ld=lld");
}

/// The page as Chromium has understood it.
fn in_chromium(sandbox: &Sandbox, page: &str) -> String {
    let profile = format!("--user-data-dir={}", sandbox.top.join("chromium").display());
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom";
    let mut arguments: Vec<&str> = flags.split(' ').chain([&*profile]).collect();
    arguments.extend(rustix::process::getuid().is_root().then_some("--no-sandbox"));
    let address = format!("file://{}", sandbox.path(page).display());
    sandbox.run("chromium", &[&arguments[..], &[&address]].concat()).exits(0).out
}

#[test]
fn the_page_shows_the_build_and_markup_in_names_stays_text() {
    let markup = "<img src=x onerror=alert(1)>&amp;.h";
    let user = |name: &str| format!("#include \"outer.h\"\nint {name}() {{ return Box<int>().get(); }}\n");
    let sandbox = Sandbox::with(&[
        (markup, "#pragma once\ntemplate <class T> struct Box { T get() { return {}; } };\n"),
        ("outer.h", &format!("#include \"{markup}\"\n")),
        ("<b>.cc", &user("other")),
        ("main.cc", &format!("#include <string>\n{}", user("main"))),
    ]);
    let rules = "rule cc\n  command = g++ -c $in -o $out\nrule link\n  command = g++ $in -o $out\n";
    sandbox.write(
        "build.ninja",
        format!("{rules}build <b>.o: cc <b>.cc\nbuild main.o: cc main.cc\nbuild app: link <b>.o main.o\n"),
    );
    sandbox.rbuild(&["report"]).exits(1).says("nothing has been built");
    sandbox.build();
    sandbox.rbuild(&["report", "--output", "page.html"]).exits(0).says("for 3 steps").says("Box<int>");

    let page = in_chromium(&sandbox, "page.html");
    assert!(!page.contains("<img") && !page.contains("<b>") && !page.contains("<script"), "{page}");
    let chain = "main.cc → outer.h → &lt;img src=x onerror=alert(1)&gt;&amp;amp;.h";
    for text in [
        chain,
        "&lt;b&gt;.o",
        "was compiled: 2",
        "was linked: 1",
        "<code>Box&lt;int&gt;</code>",
        ".text ",
        "it had not been built here",
    ] {
        assert!(page.contains(text), "no {text} in {page}");
    }
    assert_eq!((page.matches("<rect").count(), page.matches("<rect class=\"critical\"").count()), (3, 2));
    let trace: serde_json::Value = serde_json::from_str(&sandbox.read("page.trace.json")).unwrap();
    let link = &trace["traceEvents"][2];
    assert!(
        link["name"] == "app"
            && link["ph"] == "X"
            && link["ts"].as_u64() > Some(0)
            && link["dur"].as_u64() > Some(0),
        "{trace}"
    );

    sandbox.append("outer.h", "// A remark.\n");
    sandbox.shell("rm app");
    sandbox.build();
    sandbox.rbuild(&["report"]).exits(0);
    let page = sandbox.read("rbuild-report.html");
    assert!(
        page.contains("needed no compile: 2") && page.contains("was restored from the cache: 1"),
        "{page}"
    );
}
