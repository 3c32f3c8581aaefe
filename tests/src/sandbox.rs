//! A folder with a project, a cache and a daemon of its own. The daemon is stopped when it is dropped.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tempfile::TempDir;

use crate::programs::{check, own, recent};

pub struct Sandbox {
    /// Holds `project`, `cache` and `config`.
    pub top: PathBuf,
    pub variables: BTreeMap<String, String>,
    /// Apart from `top`, so that a socket's path is short.
    runtime: TempDir,
    _temporary: Option<TempDir>,
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// The summary event of `--json`.
#[derive(Debug, Default, Deserialize, PartialEq, Clone, Copy)]
pub struct Counts {
    pub ok: bool,
    pub compiled: u32,
    pub unaffected: u32,
    pub restored: u32,
    pub linked: u32,
    pub ran: u32,
    pub remote: u32,
    pub failed: u32,
}

impl Counts {
    pub const NOTHING: Self =
        Self { ok: true, compiled: 0, unaffected: 0, restored: 0, linked: 0, ran: 0, remote: 0, failed: 0 };
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}{}",
            self.out,
            self.err
        );
        self
    }

    pub fn events(&self) -> Vec<serde_json::Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
            .collect()
    }

    pub fn counts(&self) -> Counts {
        serde_json::from_value(self.events().pop().unwrap_or_else(|| panic!("no summary: {}", self.err)))
            .unwrap()
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        let temporary = TempDir::with_prefix("rbuild-test-").unwrap();
        let mut sandbox = Self::at(temporary.path());
        sandbox._temporary = Some(temporary);
        sandbox
    }
}

impl Sandbox {
    /// In a folder that stays. Build on save is off, so that counts do not depend on timing.
    pub fn at(top: &Path) -> Self {
        fs::create_dir_all(top.join("project")).unwrap();
        let (top, runtime) = (top.canonicalize().unwrap(), TempDir::with_prefix("rbuild-run-").unwrap());
        let places = [
            ("RBUILD_CACHE_DIR", top.join("cache")),
            ("CCACHE_DIR", top.join("ccache")),
            ("XDG_CONFIG_HOME", top.join("config")),
        ];
        let places = places.into_iter().chain([("XDG_RUNTIME_DIR", runtime.path().to_owned())]);
        let mut variables: BTreeMap<_, _> =
            places.map(|(name, path)| (name.to_owned(), path.display().to_string())).collect();
        variables.insert("RBUILD_BUILD_ON_SAVE".into(), "false".into());
        Self { top, variables, runtime, _temporary: None }
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let sandbox = Self::default();
        files.iter().for_each(|(name, text)| sandbox.write(name, text));
        sandbox
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.into(), value.to_string());
    }

    pub fn runtime(&self) -> &Path {
        self.runtime.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.top.join("project").join(name).components().collect()
    }

    pub fn write(&self, name: impl AsRef<Path>, text: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Through another process: a file that this one has open can leak to a child of another test, and
    /// then cannot be run.
    pub fn script(&self, name: &str, body: &str) {
        self.write(format!("{name}.text"), format!("#!/bin/sh\n{body}\n"));
        self.shell(&format!("cat '{name}.text' > '{name}' && rm '{name}.text'"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn append(&self, name: &str, text: &str) {
        self.write(name, self.read(name) + text);
    }

    #[track_caller]
    pub fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no {old:?}");
        self.write(name, text.replacen(old, new, 1));
    }

    pub fn copy_in(&self, source: &Path) {
        check(Command::new("cp").arg("-r").arg(source.join(".")).arg(self.path("")));
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let inherited = std::env::vars_os()
            .map(|(name, _)| name)
            .filter(|name| name.to_string_lossy().starts_with("RBUILD_"));
        for name in
            inherited.chain(["MAKEFLAGS", "NINJA_STATUS", "CLICOLOR_FORCE", "CC", "CXX"].map(Into::into))
        {
            command.env_remove(name);
        }
        command.current_dir(self.path("")).envs(&self.variables).stdin(Stdio::null());
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Run {
        self.command(&program)
            .args(arguments)
            .output()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", program.as_ref()))
            .into()
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.run("sh", &["-ec", script]).exits(0).out
    }

    /// `build` if a generator has made it, and else the project's own folder.
    pub fn build_directory(&self) -> &'static str {
        if self.path("build/build.ninja").exists() { "build" } else { "." }
    }

    pub fn rbuild_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(own("rbuild"));
        command.args(["-C", self.build_directory()]).args(arguments);
        command
    }

    pub fn rbuild(&self, arguments: &[&str]) -> Run {
        self.rbuild_command(arguments).output().unwrap().into()
    }

    /// A build that must succeed.
    #[track_caller]
    pub fn build(&self) -> Counts {
        self.rbuild(&["--json"]).exits(0).counts()
    }

    pub fn ninja(&self, arguments: &[&str]) -> Run {
        self.run(recent("ninja"), &[&["-C", self.build_directory()], arguments].concat())
    }

    #[track_caller]
    pub fn cmake(&self, arguments: &[&str]) {
        let ninja = format!("-DCMAKE_MAKE_PROGRAM={}", recent("ninja").display());
        self.run("cmake", &[&["-G", "Ninja", "-S", ".", "-B", "build", &ninja], arguments].concat()).exits(0);
    }

    pub fn status(&self) -> serde_json::Value {
        self.rbuild(&["status", "--json"]).exits(0).events().remove(0)
    }

    pub fn wait_until_idle(&self) {
        wait_until("the daemon is idle", || self.status()["busy"] == false);
    }

    fn outputs(&self) -> BTreeMap<String, Vec<u8>> {
        let listing = self.ninja(&["-t", "targets", "all"]).exits(0).out;
        let built = listing
            .lines()
            .filter_map(|line| line.rsplit_once(": "))
            .filter(|(_, rule)| !matches!(*rule, "phony" | "RERUN_CMAKE" | "REGENERATE_BUILD"));
        built
            .filter_map(|(name, _)| Some((name.to_owned(), fs::read(self.path("build").join(name)).ok()?)))
            .collect()
    }

    /// Real Ninja builds everything from clean in the same place, `build`, which is then put back.
    /// Gives the number of outputs that were compared, or None if Ninja fails.
    #[track_caller]
    pub fn compare_with_plain_build(&self) -> Option<usize> {
        let ours = self.outputs();
        self.shell("mv build ../kept && cp -a ../kept build");
        self.ninja(&["-t", "clean"]).exits(0);
        let plain = (self.ninja(&[]).code == 0).then(|| self.outputs());
        self.shell("rm -r build && mv ../kept build");
        let plain = plain?;
        let different: Vec<&String> = plain
            .iter()
            .filter(|&(name, bytes)| ours.get(name) != Some(bytes))
            .map(|(name, _)| name)
            .collect();
        assert!(different.is_empty(), "not as in a plain build: {different:?}");
        Some(plain.len())
    }

    #[track_caller]
    pub fn assert_plain(&self) {
        assert!(self.compare_with_plain_build().expect("the plain build succeeds") > 0);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self
            .command(own("rbuild"))
            .current_dir("/")
            .env("XDG_CONFIG_HOME", "/nonexistent")
            .arg("stop")
            .output();
    }
}
