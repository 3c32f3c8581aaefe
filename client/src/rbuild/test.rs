//! `rbuild test`: through CTest or Meson where the project has them.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use rbuild_protocol::{AsPath, Program, Summary};
use serde_json::Value;

use super::work::Work;
use crate::project::cmake_setting;

/// Each test that passed, with what it then ran.
const PASSED: &str = ".rbuild/passed.json";

enum Runner {
    /// The `[test]` programs of `rbuild.toml`, which run in its folder.
    Own(PathBuf),
    CTest(String),
    Meson,
}

struct Test {
    name: String,
    /// CTest's.
    number: usize,
    command: Vec<String>,
    /// All else that the runner says of it.
    definition: String,
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|word| Some(word.as_str()?.to_owned())).collect()
}

impl Runner {
    fn of(work: &Work) -> Result<Self> {
        let directory = &work.project.directory;
        Ok(match cmake_setting(directory, "CMAKE_CTEST_COMMAND") {
            _ if work.project.profile.is_some() => {
                Self::Own(work.project.manifest.as_path().with_file_name(""))
            }
            Some(ctest) => Self::CTest(ctest),
            None if directory.join("meson-info").is_dir() => Self::Meson,
            None => bail!(
                "{} is not CMake's or Meson's, so its tests are not known; try `rbuild build test`",
                directory.display()
            ),
        })
    }

    fn tests(&self, programs: &[Program], directory: &Path) -> Result<Vec<Test>> {
        let (listing, command_key) = match self {
            Self::Own(_) => {
                let test = |program: &Program| serde_json::json!({"name": program.path.to_string(), "cmd": [directory.join(program.path.as_path())]});
                (programs.iter().filter(|program| program.is_test).map(test).collect(), "cmd")
            }
            Self::CTest(ctest) => {
                let listing =
                    Command::new(ctest).arg("--show-only=json-v1").output().context("cannot run ctest")?;
                ensure!(
                    listing.status.success(),
                    "ctest cannot list the tests: {}",
                    String::from_utf8_lossy(&listing.stderr)
                );
                (
                    serde_json::from_slice::<Value>(&listing.stdout).unwrap_or_default()["tests"].take(),
                    "command",
                )
            }
            Self::Meson => (
                serde_json::from_slice(
                    &fs::read("meson-info/intro-tests.json")
                        .context("cannot read meson-info/intro-tests.json")?,
                )?,
                "cmd",
            ),
        };
        let test = |(number, test): (usize, &Value)| Test {
            name: test["name"].as_str().unwrap_or_default().into(),
            number,
            command: strings(&test[command_key]),
            definition: [&test["properties"], &test["env"], &test["workdir"]].map(Value::to_string).concat(),
        };
        Ok((1..).zip(listing.as_array().into_iter().flatten()).map(test).collect())
    }

    /// Gives the names of the tests that passed, and whether all did.
    fn run(&self, tests: &[&Test], is_all: bool, jobs: usize) -> Result<(Vec<String>, bool)> {
        let mut failed: Vec<String> = Vec::new();
        let mut run =
            |command: &mut Command, log: &str, failure: &dyn Fn(&str) -> Option<String>| -> Result<bool> {
                let _ = fs::remove_file(log);
                let succeeded = command
                    .status()
                    .with_context(|| format!("cannot run {}", command.get_program().display()))?
                    .success();
                failed.extend(fs::read_to_string(log).unwrap_or_default().lines().filter_map(failure));
                Ok(succeeded)
            };
        let succeeded = match self {
            Self::Own(folder) => {
                failed = run_programs(tests, folder, jobs);
                failed.is_empty()
            }
            Self::CTest(ctest) => {
                let numbers: String = tests.iter().map(|test| format!(",{}", test.number)).collect();
                let choice =
                    if is_all { Vec::new() } else { vec!["-I".to_owned(), format!("0,0,0{numbers}")] };
                let failure = |line: &str| Some(line.split_once(':')?.1.to_owned());
                run(
                    Command::new(ctest).arg("--output-on-failure").args(choice),
                    "Testing/Temporary/LastTestsFailed.log",
                    &failure,
                )?
            }
            Self::Meson => {
                let failure = |line: &str| {
                    let result = serde_json::from_str::<Value>(line).ok()?;
                    (!matches!(result["result"].as_str()?, "OK" | "SKIP" | "EXPECTEDFAIL"))
                        .then(|| result["name"].as_str().map(str::to_owned))?
                };
                let names = tests.iter().filter(|_| !is_all).map(|test| &test.name);
                run(
                    Command::new("meson").args(["test", "--no-rebuild", "--print-errorlogs"]).args(names),
                    "meson-logs/testlog.json",
                    &failure,
                )?
            }
        };
        // A runner that was interrupted, or names no failure, vouches for nothing.
        let is_clear = succeeded || !failed.is_empty() && !crate::exchange::was_interrupted();
        let passed =
            tests.iter().filter(|test| is_clear && !failed.iter().any(|name| name.ends_with(&test.name)));
        Ok((passed.map(|test| test.name.clone()).collect(), succeeded))
    }
}

/// Gives the names of those that failed. Only their output is shown.
fn run_programs(tests: &[&Test], folder: &Path, jobs: usize) -> Vec<String> {
    let (waiting, failed) = (Mutex::new(tests.iter()), Mutex::new(Vec::new()));
    let run_some = || {
        while let Some(test) = waiting.lock().ok().and_then(|mut waiting| waiting.next()) {
            let (verdict, printed) = match Command::new(&test.command[0]).current_dir(folder).output() {
                Ok(output) if output.status.success() => (None, Vec::new()),
                Ok(output) => (Some(output.status.to_string()), [output.stdout, output.stderr].concat()),
                Err(error) => (Some(error.to_string()), Vec::new()),
            };
            let line = verdict.as_ref().map_or_else(
                || format!("[rbuild] passed: {}\n", test.name),
                |reason| format!("[rbuild] FAILED: {} ({reason})\n", test.name),
            );
            let _ = std::io::stdout().write_all(&[line.as_bytes(), &printed].concat());
            failed
                .lock()
                .into_iter()
                .for_each(|mut failed| failed.extend(verdict.as_ref().map(|_| test.name.clone())));
        }
    };
    std::thread::scope(|scope| (0..jobs.min(tests.len())).for_each(|_| drop(scope.spawn(run_some))));
    let failed = failed.into_inner().unwrap_or_default();
    anstream::println!("[rbuild] {} passed, {} failed", tests.len() - failed.len(), failed.len());
    failed
}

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
    let built = work.build(targets)?;
    if built.code != 0 || work.options.dry_run {
        return Ok(built);
    }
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
        anstream::println!(
            "[rbuild] {}",
            if tests.is_empty() { "this project has no tests" } else { "no test is affected" }
        );
        return Ok(built);
    }
    let jobs = work.options.jobs.filter(|&jobs| jobs > 0).unwrap_or_else(crate::jobserver::default_jobs);
    let (names, succeeded) = runner.run(&chosen, chosen.len() == tests.len(), jobs)?;
    for test in chosen {
        match names.contains(&test.name) {
            true => passed.insert(test.name.clone(), signature(test, &programs)),
            false => passed.remove(&test.name),
        };
    }
    let _ = fs::write(PASSED, serde_json::to_vec(&passed)?);
    Ok(Summary {
        code: if crate::exchange::was_interrupted() { Summary::INTERRUPTED } else { i32::from(!succeeded) },
        ..built
    })
}
