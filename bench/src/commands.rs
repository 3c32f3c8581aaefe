//! The commands other than `build`, each beside what a user would run without rbuild.

use std::process::Command;
use std::time::Instant;

use rbuild_tests::programs::{check, recent};

use crate::Options;
use crate::contender::{Contender, Tool};
use crate::projects::{Project, UNTUNED};
use crate::race::{race, remark, report};

type Words = Vec<String>;

fn words(line: &str) -> Words {
    line.split_whitespace().map(String::from).collect()
}

fn command(contender: &Contender, words: &[String]) -> Command {
    let is_recent = ["ninja", "ccache"].contains(&&*words[0]);
    let mut command =
        contender.sandbox.command(if is_recent { recent(&words[0]) } else { (&words[0]).into() });
    command.args(&words[1..]).current_dir(contender.sandbox.path("build"));
    command
}

fn output(contender: &Contender, line: &str) -> String {
    check(&mut command(contender, &words(line)))
}

/// The files that the commands are asked about, from the build directory.
struct Subjects {
    source: String,
    header: String,
    object: String,
    /// The source's compile, with no output named.
    compile: String,
    program: String,
    test: Option<String>,
}

impl Subjects {
    fn of(project: &Project, contender: &Contender) -> Self {
        let [source, header] =
            [project.source, project.header].map(|file| contender.sandbox.path(file).display().to_string());
        let compile = output(contender, &format!("ninja -t commands -s {source}^"));
        let (flags, outputs) = compile.split_once(" -MD -MT ").expect("CMake asks for a depfile");
        let tests = output(contender, "ctest -N");
        Self {
            object: outputs.split(' ').next().unwrap().into(),
            compile: format!("{flags} {source}"),
            program: project.program.into(),
            test: tests.lines().find_map(|line| Some(line.split_once("#1: ")?.1.into())),
            source,
            header,
        }
    }

    /// rbuild's arguments, and the lines that do the same job without it.
    fn calls(&self) -> Vec<(String, Vec<String>)> {
        let Self { source, header, object, compile, program, .. } = self;
        let build = |target: &str| format!("ninja {target}");
        let mut calls = vec![
            (format!("run {program} -- --version"), vec![build(program), format!("./{program} --version")]),
            (format!("why {source}"), vec![format!("ninja -n -d explain {object}")]),
            (format!("affected {header}"), vec!["ninja -t deps".into()]),
            (format!("show preprocessed {source}"), vec![build(object), format!("{compile} -E")]),
            (format!("show asm {source}"), vec![build(object), format!("{compile} -S -o -")]),
            (format!("show symbols {source}"), vec![build(object), format!("nm -C {object}")]),
            (format!("show sections {program}"), vec![build(program), format!("size -A {program}")]),
            (format!("show libraries {program}"), vec![build(program), format!("ldd {program}")]),
            ("cache stats".into(), vec!["ccache --show-stats".into()]),
            ("cache trim".into(), vec!["ccache --cleanup".into()]),
            ("clean".into(), vec!["ninja -t clean".into()]),
        ];
        calls.extend(
            self.test
                .iter()
                .map(|test| (format!("test {test}"), vec![build(""), format!("ctest -R {test}")])),
        );
        let alone = ["status", "lint", "doctor", "report", "cache export pack", "cache import pack"];
        calls.extend(alone.map(|call| (call.into(), Vec::new())));
        calls
    }
}

/// The project's own programs and tests may fail, and lint may find faults.
fn time_call(project: &Project, contender: &Contender, index: usize) -> f64 {
    let (ours, theirs) = Subjects::of(project, contender).calls().swap_remove(index);
    contender.build();
    contender.rest();
    let commands = match contender.tool {
        Tool::Rbuild => vec![contender.rbuild_command(&words(&ours))],
        _ => theirs.iter().map(|line| command(contender, &words(line))).collect(),
    };
    let start = Instant::now();
    for mut command in commands {
        let output = command.output().unwrap();
        let may_fail = ["run", "test", "lint"].iter().any(|name| ours.starts_with(name));
        assert!(output.status.success() || may_fail, "{command:?}: {output:?}");
    }
    start.elapsed().as_secs_f64()
}

pub fn run(options: &Options) {
    let options = &Options { peers: vec![Tool::Ccache], ..options.clone() };
    for project in options.projects(UNTUNED) {
        let (contenders, label) = (project.built(options), project.label(options));
        for (index, (ours, theirs)) in Subjects::of(project, &contenders[1]).calls().into_iter().enumerate() {
            let length = if ours.starts_with("show") || ours.starts_with("cache") { 2 } else { 1 };
            let (name, racers) =
                (words(&ours)[..length].join(" "), &contenders[usize::from(theirs.is_empty())..]);
            match &race(racers, options.rounds, |contender, _| time_call(project, contender, index))[..] {
                [(_, alone)] => remark(&name, &label, &format!("{:.1} ms", alone * 1e3)),
                times => _ = report(&name, &label, times, Some(1.0)),
            }
        }
    }
}
