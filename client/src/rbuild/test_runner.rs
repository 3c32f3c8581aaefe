//! Lists and runs tests: through CTest or Meson where the project has them.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use rbuild_protocol::{AsPath, Program};
use serde_json::Value;

use super::work::Work;
use crate::project::cmake_setting;

pub enum Runner {
    /// The `[test]` programs of `rbuild.toml`, which run in its folder.
    Own(PathBuf),
    CTest(String),
    Meson,
}

pub struct Test {
    pub name: String,
    /// CTest's.
    number: usize,
    pub command: Vec<String>,
    /// All else that the runner says of it.
    pub definition: String,
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|word| Some(word.as_str()?.to_owned())).collect()
}

impl Runner {
    pub fn of(work: &Work) -> Result<Self> {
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

    pub fn tests(&self, programs: &[Program], directory: &Path) -> Result<Vec<Test>> {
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
    pub fn run(&self, tests: &[&Test], is_all: bool, jobs: usize, log: &File) -> Result<(Vec<String>, bool)> {
        let mut failed: Vec<String> = Vec::new();
        let mut run =
            |command: &mut Command, record: &str, failure: &dyn Fn(&str) -> Option<String>| -> Result<bool> {
                let _ = fs::remove_file(record);
                let succeeded = command
                    .stdout(log.try_clone()?)
                    .status()
                    .with_context(|| format!("cannot run {}", command.get_program().display()))?
                    .success();
                failed.extend(fs::read_to_string(record).unwrap_or_default().lines().filter_map(failure));
                Ok(succeeded)
            };
        let succeeded = match self {
            Self::Own(folder) => {
                failed = run_programs(tests, folder, jobs, log);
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
fn run_programs(tests: &[&Test], folder: &Path, jobs: usize, log: &File) -> Vec<String> {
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
            let _ = { log }.write_all(&[line.as_bytes(), &printed].concat());
            failed
                .lock()
                .into_iter()
                .for_each(|mut failed| failed.extend(verdict.as_ref().map(|_| test.name.clone())));
        }
    };
    std::thread::scope(|scope| (0..jobs.min(tests.len())).for_each(|_| drop(scope.spawn(run_some))));
    let failed = failed.into_inner().unwrap_or_default();
    let _ = writeln!({ log }, "[rbuild] {} passed, {} failed", tests.len() - failed.len(), failed.len());
    failed
}
