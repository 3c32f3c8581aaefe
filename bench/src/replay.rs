//! Replays the history of any CMake project in git, building after each commit.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Instant, SystemTime};

use rbuild_tests::programs::check;

use crate::Options;
use crate::contender::{Contender, Tool};
use crate::race::{remark, report};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Verified {
    /// Every output
    All,
    /// The objects that the first peer compiled for that commit
    Recompiled,
}

/// Seconds from a process's `stat`, of itself and of the children that it has waited for.
fn processor_time(stat: &str, children_only: bool) -> f64 {
    let times =
        stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4).skip(if children_only { 2 } else { 0 });
    times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
        / rustix::param::clock_ticks_per_second() as f64
}

fn children_time() -> f64 {
    processor_time(&fs::read_to_string("/proc/self/stat").unwrap(), true)
}

fn daemon_time(contender: &Contender) -> f64 {
    contender.daemon_file("stat").map_or(0.0, |stat| processor_time(&stat, false))
}

fn objects(contender: &Contender) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let listing = contender.sandbox.shell("find build -name '*.o'");
    let read = |path: PathBuf| {
        (path.clone(), (path.metadata().unwrap().modified().unwrap(), fs::read(path).unwrap()))
    };
    listing.lines().map(|name| read(contender.sandbox.path(name))).collect()
}

#[derive(Clone, Copy, Default)]
struct Totals {
    waiting: f64,
    processor: f64,
}

/// Says whether the build succeeded: a history can have commits that do not compile.
fn step(contender: &Contender, commit: &str, totals: &mut Totals) -> bool {
    let daemon_before = daemon_time(contender);
    contender.sandbox.run("git", &["checkout", "--quiet", "--force", commit]).exits(0);
    let (children_before, start) = (children_time(), Instant::now());
    let succeeded = contender.build_command(&[]).output().unwrap().status.success();
    totals.waiting += start.elapsed().as_secs_f64();
    totals.processor += children_time() - children_before;
    contender.rest();
    totals.processor += daemon_time(contender) - daemon_before;
    succeeded
}

pub fn run(options: &Options) {
    let checkout = options.checkout.as_ref().expect("replay needs --checkout").canonicalize().unwrap();
    let name = checkout.file_name().unwrap().to_string_lossy();
    let history = check(Command::new("git").current_dir(&checkout).args([
        "rev-list",
        "--first-parent",
        "--reverse",
        "HEAD",
        &format!("-{}", options.commits + 1),
    ]));
    let commits: Vec<&str> = history.lines().collect();
    let contenders = options.contenders(&format!("replay {name}"));
    for contender in &contenders {
        contender.sandbox.shell("rm -rf ../cache ../ccache && find . -mindepth 1 -delete");
        contender
            .sandbox
            .run("git", &["clone", "--quiet", "--shared", &checkout.to_string_lossy(), "."])
            .exits(0);
        contender.sandbox.run("git", &["checkout", "--quiet", commits[0]]).exits(0);
        contender.configure(options, &options.cmake.iter().map(String::as_str).collect::<Vec<_>>());
        contender.build();
        contender.rest();
    }
    let (reference, rbuild) = (&contenders[0], contenders.last().unwrap());
    let (mut totals, mut before, mut compiles, mut same) =
        (vec![Totals::default(); contenders.len()], objects(reference), 0, 0);
    let mut verified = 0;
    for (round, commit) in commits[1..].iter().enumerate() {
        let turns = (0..contenders.len()).map(|turn| (turn + round) % contenders.len());
        let results: Vec<bool> =
            turns.map(|index| step(&contenders[index], commit, &mut totals[index])).collect();
        assert!(
            results.iter().all(|&result| result == results[0]),
            "the tools disagree on whether {commit} builds"
        );
        let after = objects(reference);
        if let Some(scope) = options.verify.filter(|_| results[0]) {
            let build = reference.sandbox.path("build");
            let recompiled = after
                .iter()
                .filter(|&(path, new)| scope == Verified::Recompiled && before.get(path) != Some(new))
                .map(|(path, _)| path.strip_prefix(&build).unwrap().to_str().unwrap());
            let arguments: Vec<&str> = ["verify"].into_iter().chain(recompiled).collect();
            if scope == Verified::All || arguments.len() > 1 {
                rbuild.sandbox.rbuild(&arguments).exits(0);
            }
            verified += 1;
        }
        for ((old_time, old_bytes), (time, bytes)) in
            after.iter().filter_map(|(path, new)| Some((before.get(path)?, new)))
        {
            compiles += usize::from(old_time != time);
            same += usize::from(old_time != time && old_bytes == bytes);
        }
        before = after;
    }
    let label = format!("{name}, {} commits, {}", commits.len() - 1, options.configuration());
    let column = |pick: fn(&Totals) -> f64| -> Vec<(Tool, f64)> {
        contenders.iter().map(|contender| contender.tool).zip(totals.iter().map(pick)).collect()
    };
    report("replay, waiting", &label, &column(|totals| totals.waiting), Some(2.0));
    report("replay, processor time", &label, &column(|totals| totals.processor), None);
    let share = 100 * same / compiles.max(1);
    remark(
        "replay",
        &label,
        &format!(
            "{share}% of the peer's {compiles} recompiles gave the same object; {verified} commits verified"
        ),
    );
}
