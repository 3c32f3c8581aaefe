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

/// Units in the project's own folder, which are built by rbuild and, to compare, by the plain command.
pub struct Units {
    pub sandbox: Sandbox,
    pub command: String,
    pub sources: Vec<String>,
}

impl Units {
    pub fn new(sandbox: Sandbox, command: String, sources: Vec<String>) -> Self {
        let command = rbuild_tests::programs::with_compiler_path(&command);
        let units: String = sources.iter().map(|source| format!("build {source}.o: cc {source}\n")).collect();
        sandbox.write("build.ninja", format!("rule cc\n  command = {command} -MD -MF $out.d -c $in -o $out\n  depfile = $out.d\n  deps = gcc\n{units}"));
        Self { sandbox, command, sources }
    }

    /// Asserts that each unit has the plain compile's exit status, diagnostics and bytes. Gives what
    /// rbuild did for each. With `only_shortcuts`, a unit that rbuild compiled as written is not checked.
    #[track_caller]
    pub fn build_and_compare(&self, only_shortcuts: bool, context: &str) -> Vec<String> {
        let (sandbox, jobs) = (&self.sandbox, if only_shortcuts { "-j2" } else { "-j1" });
        let events = sandbox.rbuild(&["--json", "-k0", jobs]).events();
        let check = |source: &String| {
            let object = format!("{source}.o");
            let event =
                events.iter().find(|event| event["event"] == "finished" && event["outputs"][0] == *object);
            let result = event.map_or("current", |event| event["result"].as_str().unwrap());
            let why = sandbox.rbuild(&["why", &object]).out;
            if only_shortcuts && result != "unaffected" && !(result == "ran" && why.contains("preamble")) {
                return result.to_owned();
            }
            let plain = sandbox.run("sh", &["-c", &format!("{} -c {source} -o ../plain.o", self.command)]);
            let context = format!("{source} with `{}`, {context}\n{why}", self.command);
            assert_eq!(result != "failed", plain.code == 0, "{context}{}", plain.err);
            event.inspect(|event| assert_eq!(event["text"], plain.err, "{context}"));
            let read = |path| std::fs::read(sandbox.path(path)).unwrap();
            assert!(
                plain.code != 0 || read(object) == read("../plain.o".into()),
                "other bytes for {context}"
            );
            result.to_owned()
        };
        self.sources.iter().map(check).collect()
    }
}

/// A copy of `examples/hello`.
pub fn example() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.copy_in(&rbuild_tests::programs::repository().join("examples/hello"));
    sandbox.shell("rm -rf build");
    sandbox
}
