//! Small projects that many tests start from.

use std::process::{Child, Stdio};

use rbuild_tests::{Sandbox, wait_until};

/// A static library of two units and a program. `shape.h` is included by `area.c` and `main.c`.
pub fn cmake_project() -> Sandbox {
    let sandbox = Sandbox::with(&[
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)\nproject(demo C)\ninclude_directories(early include)\n\
             add_library(shapes STATIC area.c other.c)\nadd_executable(app main.c)\ntarget_link_libraries(app shapes)\n",
        ),
        ("include/shape.h", "#define SIDE 3\nint area(void);\n"),
        ("area.c", "#include \"shape.h\"\nint area(void) { return SIDE * SIDE; }\n"),
        ("other.c", "int other(void) { return 1; }\n"),
        (
            "main.c",
            "#include <stdio.h>\n#include <shape.h>\nint main(void) { printf(\"%d %d\", SIDE, area()); }\n",
        ),
    ]);
    sandbox.cmake(&[]);
    sandbox
}

/// A manifest that compiles each source in the project's own folder, and links them to `app`.
pub fn manifest(compiler: &str, flags: &str, sources: &[&str], link_flags: &str) -> String {
    let units: String = sources.iter().map(|source| format!("build {source}.o: cc {source}\n")).collect();
    let objects: String = sources.iter().map(|source| format!(" {source}.o")).collect();
    format!(
        "rule cc\n  command = {compiler} {flags} -MF $out.d -c $in -o $out\n  depfile = $out.d\n  deps = gcc\n\
         rule link\n  command = {compiler} $in -o $out {link_flags}\n{units}build app: link{objects}\n"
    )
}

/// A program that prints the integer `VALUE`, which `prelude` must define.
pub fn printing(compiler: &str, flags: &str, prelude: &str, files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with(files);
    sandbox.write(
        "main.c",
        format!("{prelude}\nint printf(const char *, ...);\nint main(void) {{ printf(\"%d\", VALUE); }}\n"),
    );
    let listing = if flags.contains("-MMD") { "" } else { "-MD" };
    sandbox.write("build.ninja", manifest(compiler, &format!("{flags} {listing}"), &["main.c"], ""));
    sandbox
}

/// Builds twice, to check that the second does nothing and to have the directory watched.
#[track_caller]
pub fn assert_prints(sandbox: &Sandbox, expected: &str) {
    sandbox.build();
    assert_eq!(sandbox.shell(&format!("{}/app", sandbox.build_directory())), expected);
    assert_eq!(sandbox.build(), rbuild_tests::Counts::NOTHING);
}

/// The rule `run` has `$cmd` for its command.
pub fn scripted(statements: &str) -> Sandbox {
    Sandbox::with(&[("build.ninja", &format!("rule run\n  command = $cmd\n{statements}"))])
}

/// A command that makes `started`, and ends once there is `go`.
pub const GATE: &str = "echo $$$$ > pid && mv pid started && while [ ! -e go ]; do sleep 0.01; done";

pub fn start_until_gate(sandbox: &Sandbox, arguments: &[&str]) -> Child {
    let child =
        sandbox.rbuild_command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the command has started", || sandbox.path("started").exists());
    child
}

pub fn signal(process: u64, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

pub fn is_running(process: u64) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A setting for a longer run of a seeded test.
pub fn scale(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}
