//! `rbuild test`: builds, and chooses the tests to run.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rbuild_protocol::{AsPath, Program, Summary};

use super::test_runner::{Runner, Test};
use super::work::Work;

/// Each test that passed, with what it then ran.
const PASSED: &str = ".rbuild/passed.json";

/// Changes with the test's command, and with the programs, libraries and files that it names.
fn signature(test: &Test, programs: &BTreeMap<PathBuf, &Program>) -> String {
    let program = |word: &String| programs.get(&fs::canonicalize(word).ok()?);
    let mut parts = vec![test.definition.clone()];
    for word in &test.command {
        let stamp = || {
            fs::metadata(word)
                .ok()
                .filter(fs::Metadata::is_file)
                .map(|file| format!("{} {} {}", file.size(), file.mtime(), file.mtime_nsec()))
        };
        parts.extend(
            [word.clone()]
                .into_iter()
                .chain(program(word).map(|program| program.behaviour.clone()).or_else(stamp)),
        );
    }
    // A script can run anything that the build makes.
    if test.command.first().and_then(program).is_none() {
        parts.extend(programs.values().map(|program| program.behaviour.clone()));
    }
    blake3::hash(parts.join("\0").as_bytes()).to_string()
}

pub fn run(work: &mut Work, filter: Option<&str>, only_affected: bool) -> Result<Summary> {
    let runner = Runner::of(work)?;
    let targets = if matches!(runner, Runner::Meson) {
        vec!["all".into(), "meson-test-prereq".into()]
    } else {
        Vec::new()
    };
    let mut json = work.options.json.then(|| work.json());
    let mut summary = match &mut json {
        Some(json) => work.build_shown_on(targets, json)?,
        None => work.build(targets)?,
    };
    if summary.code == 0 && !work.options.dry_run {
        let mut report = |name: &str, passed| json.iter_mut().for_each(|json| json.test(name.into(), passed));
        summary.code = run_built(work, &runner, filter, only_affected, &mut report)?;
    }
    json.iter_mut().for_each(|json| json.summarise(&summary));
    Ok(summary)
}

/// Gives the exit code.
fn run_built(
    work: &mut Work,
    runner: &Runner,
    filter: Option<&str>,
    only_affected: bool,
    report: &mut dyn FnMut(&str, bool),
) -> Result<i32> {
    let (output, error) = (std::io::stdout(), std::io::stderr());
    let mut log =
        File::from(if work.options.json { error.as_fd() } else { output.as_fd() }.try_clone_to_owned()?);
    let programs = super::run::programs(work)?.unwrap_or_default();
    let tests = runner.tests(&programs, &work.project.directory)?;
    let programs = programs
        .iter()
        .filter_map(|program| Some((fs::canonicalize(program.path.as_path()).ok()?, program)))
        .collect();
    let mut chosen: Vec<&Test> =
        tests.iter().filter(|test| filter.is_none_or(|filter| test.name.contains(filter))).collect();
    if let Some(filter) = filter.filter(|_| chosen.is_empty()) {
        bail!("no test has `{filter}` in its name");
    }
    let mut passed: BTreeMap<String, String> =
        fs::read(PASSED).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
    chosen.retain(|test| !only_affected || passed.get(&test.name) != Some(&signature(test, &programs)));
    if chosen.is_empty() {
        let _ = writeln!(
            log,
            "[rbuild] {}",
            if tests.is_empty() { "this project has no tests" } else { "no test is affected" }
        );
        return Ok(0);
    }
    let jobs = work.options.jobs.filter(|&jobs| jobs > 0).unwrap_or_else(crate::jobserver::default_jobs);
    let (names, succeeded) = runner.run(&chosen, chosen.len() == tests.len(), jobs, &log)?;
    for test in chosen {
        let has_passed = names.contains(&test.name);
        report(&test.name, has_passed);
        match has_passed {
            true => passed.insert(test.name.clone(), signature(test, &programs)),
            false => passed.remove(&test.name),
        };
    }
    let _ = fs::write(PASSED, serde_json::to_vec(&passed)?);
    Ok(if crate::exchange::was_interrupted() { Summary::INTERRUPTED } else { i32::from(!succeeded) })
}
