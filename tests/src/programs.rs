//! Where the programs under test and their peers are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is in the workspace")
}

/// One of rbuild's own programs, built with the profile of the running test or benchmark.
pub fn own(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let this = std::env::current_exe().expect("the running program has a path");
        let folder = this.parent().expect("it is in a folder");
        if !folder.ends_with("deps") {
            return folder.to_owned();
        }
        // Cargo does not build one package's programs for another's tests.
        let mut build = Command::new(env!("CARGO"));
        build
            .args(["build", "--quiet", "--workspace", "--bins"])
            .args((!cfg!(debug_assertions)).then_some("--release"));
        // Build scripts watch these, and would run again.
        for (name, _) in std::env::vars_os() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                build.env_remove(name);
            }
        }
        assert!(
            build.current_dir(repository()).status().is_ok_and(|status| status.success()),
            "cargo build failed"
        );
        folder.with_file_name("")
    });
    FOLDER.join(name)
}

pub fn tools() -> PathBuf {
    repository().join("target/tools/bin")
}

/// A recent version of a tool, which `tests/install-tools` puts beside the system's.
pub fn recent(name: &str) -> PathBuf {
    let path = tools().join(name);
    assert!(path.exists(), "{} is missing: run tests/install-tools", path.display());
    path
}

/// A command line, with the path in place of the name of a GCC that Debian lacks.
pub fn with_compiler_path(command: &str) -> String {
    let (name, flags) = command.split_once(' ').unwrap_or((command, ""));
    let is_recent = name.starts_with("gcc-") || name.starts_with("g++-");
    if is_recent { format!("{} {flags}", recent(name).display()) } else { command.to_owned() }
}

/// Panics unless the command succeeds, and gives its standard output.
pub fn check(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?} failed:\n{out}{err}");
    out.into_owned()
}
