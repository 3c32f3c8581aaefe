//! What the user sees, and the settings that they write.

use rbuild_tests::Sandbox;
use rbuild_tests::programs::own;

use crate::fixtures::{cmake_project, scripted};

#[test]
fn a_failing_compile_shows_its_place_and_the_next_build_works() {
    let sandbox = cmake_project();
    sandbox.replace("other.c", "1;", "1");
    let run = sandbox.rbuild(&[]).exits(1).says("other.c:1:").says("failed: CMakeFiles/shapes.dir/other.c.o");
    assert!(!run.out.contains('\x1b'));
    sandbox.rbuild(&["why", "other.c"]).says("failed");
    sandbox.replace("other.c", "1", "1;");
    assert!(sandbox.rbuild(&[]).exits(0).out.lines().all(|line| line.starts_with("[rbuild] ")));
}

#[test]
fn paths_in_diagnostics_lead_from_where_the_user_stands() {
    let manifest = "rule cc\n  command = gcc -c $in -o $out\nbuild a.o: cc ../src/a.c\n";
    let sandbox = Sandbox::with(&[
        ("build/build.ninja", manifest),
        ("src/a.c", "#include \"a.h\"\n"),
        ("src/a.h", "bad x;\n"),
    ]);
    sandbox.rbuild(&[]).exits(1).says("included from src/a.c:1").says("\nsrc/a.h:1:");
}

#[test]
fn json_is_all_that_json_prints() {
    let sandbox = scripted("build a\"<b: run\n  cmd = printf 'say \"hi\"\\n\\377'\n  pool = console\n");
    let events = sandbox.rbuild(&["--json"]).exits(0).events();
    assert_eq!(events[1]["outputs"][0], "a\"<b");
    assert_eq!(events[1]["text"], "say \"hi\"\n\u{fffd}");
    assert!(events[2]["event"] == "summary" && events[2]["seconds"].is_f64());
}

#[test]
fn a_terminal_shows_running_jobs_and_the_time_left() {
    let mut sandbox = scripted(
        "build a: run\n  cmd = sleep 0.2\nbuild b: run a\n  cmd = sleep 0.5\n  description = the second job\n",
    );
    sandbox.set("TERM", "xterm");
    sandbox
        .run("script", &["-qefc", &own("rbuild").display().to_string(), "/dev/null"])
        .exits(0)
        .says(" s  the second job")
        .says("1/2 about");
}

#[test]
fn a_wrong_call_exits_with_2_and_says_what_to_do() {
    let mut sandbox = Sandbox::default();
    sandbox.rbuild(&[]).exits(2).says("cmake -G Ninja");
    sandbox.rbuild(&["--colour"]).exits(2).says("--help");
    sandbox.set("RBUILD_CACHE_SIZE", "lots");
    sandbox.rbuild(&[]).exits(2).says("RBUILD_CACHE_SIZE is `lots`");
}

#[test]
fn settings_come_from_a_variable_and_then_from_the_file() {
    let mut sandbox = Sandbox::with(&[(
        "../config/rbuild/config.toml",
        "\u{feff}version = 1\r\ncache-size = \"2M\"\r\ndisable = [\"skip\"]\r\n",
    )]);
    let limit = |sandbox: &Sandbox| {
        sandbox.rbuild(&["cache", "stats", "--json"]).exits(0).events()[0]["limit"].clone()
    };
    assert_eq!(limit(&sandbox), 2_000_000);
    sandbox.set("RBUILD_CACHE_SIZE", "1GiB");
    assert_eq!(limit(&sandbox), 1 << 30);
    sandbox.write("../config/rbuild/config.toml", "cache-sise = 1\n");
    sandbox.rbuild(&["status"]).exits(2).says("unknown setting `cache-sise`");
}
