//! An `rbuild.toml` project, which no peer can build, beside a small one.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use crate::Options;
use crate::contender::{Contender, time};
use crate::race::{race, remark};

fn project(options: &Options, files: usize) -> Contender {
    let contender = options.contenders(&format!("toml {files}")).pop().expect("rbuild is the last");
    let sandbox = &contender.sandbox;
    if !sandbox.path("rbuild.toml").exists() {
        (1..files).for_each(|file| {
            sandbox.write(
                format!("src/part{}/unit{file}.c", file / 50),
                format!("int unit{file}(void) {{ return {file}; }}\n"),
            )
        });
        sandbox.write("main.c", "int main(void) { return 0; }\n");
        sandbox.write("rbuild.toml", "[library.all]\nsources = [\"src/**/*.c\"]\n[executable.app]\nsources = [\"main.c\"]\nuses = [\"all\"]\n");
    }
    contender
}

pub fn run(options: &Options) {
    for files in [10, 10_000] {
        let (contender, label) = (project(options, files), format!("rbuild.toml, {files} files"));
        contender.sandbox.shell("rm -rf build ../cache");
        let start = Instant::now();
        let mut build = contender.sandbox.rbuild_command(&["--json"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut events = BufReader::new(build.stdout.take().unwrap()).lines();
        events.find(|event| event.as_ref().unwrap().contains("\"started\""));
        remark(
            "the first compile starts",
            &label,
            &format!("{:.0} ms (target: under 1000)", start.elapsed().as_secs_f64() * 1e3),
        );
        events.for_each(drop);
        assert!(build.wait().unwrap().success());
        contender.rest();
        let times = race(&[contender], options.rounds * 5, |contender, _| {
            time(&mut contender.sandbox.rbuild_command(&[]))
        });
        remark("no-op", &label, &format!("{:.1} ms", times[0].1 * 1e3));
    }
}
