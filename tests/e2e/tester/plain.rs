//! The oracle: plain compiles of a project in a folder of its own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use rbuild_daemon::frontend::depfile;
use rbuild_tests::programs::with_compiler_path;
use tempfile::TempDir;

use super::subjects::Tree;

#[derive(Clone, PartialEq)]
pub struct Compiled {
    pub succeeded: bool,
    pub diagnostics: String,
    pub object: Vec<u8>,
    /// As the depfile lists them.
    pub files: Vec<String>,
}

impl Compiled {
    pub fn is_silent(&self) -> bool {
        self.succeeded && self.diagnostics.is_empty()
    }

    /// How a plain compile differs from a silent one that gave `object`.
    pub fn fault(&self, object: &[u8]) -> Option<String> {
        match self.succeeded {
            false => Some(format!("error: {}", self.diagnostics)),
            true if !self.diagnostics.is_empty() => Some(format!("warning: {}", self.diagnostics)),
            true => (self.object != object).then(|| "object: the bytes differ".to_owned()),
        }
    }
}

/// The last results of the units that compile in silence.
pub type Built = BTreeMap<String, Compiled>;

pub struct Folder {
    pub command: String,
    pub tree: Tree,
    top: TempDir,
}

impl Folder {
    pub fn new(command: &str) -> Self {
        let command = with_compiler_path(command).split_whitespace().collect::<Vec<_>>().join(" ");
        Self { command, tree: Tree::new(), top: TempDir::with_prefix("rbuild-test-").unwrap() }
    }

    pub fn path(&self) -> PathBuf {
        self.top.path().canonicalize().unwrap()
    }

    pub fn set(&mut self, tree: &Tree) {
        for (name, text) in tree.iter().filter(|&(name, text)| self.tree.get(name) != Some(text)) {
            let path = self.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        self.tree.clone_from(tree);
    }

    /// The name in the tree of a file that a depfile lists, if it is the project's.
    pub fn own_name(&self, listed: &str) -> Option<String> {
        let real = self.path().join(listed).canonicalize().ok().filter(|_| !listed.starts_with('/'))?;
        Some(real.strip_prefix(self.path()).ok()?.to_str()?.to_owned())
    }

    pub fn compile(&self, unit: &str, more: &[String]) -> Compiled {
        let mut words = self.command.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(more).args(["-pipe", "-MD", "-MF", "plain.d", "-c", unit, "-o", "plain.o"]);
        let output = command.current_dir(self.path()).output().unwrap();
        let read = |name| {
            std::fs::read(self.path().join(name)).ok().filter(|_| output.status.success()).unwrap_or_default()
        };
        let listed = depfile::parse(&read("plain.d")).unwrap_or_default().inputs;
        Compiled {
            succeeded: output.status.success(),
            diagnostics: String::from_utf8_lossy(&output.stderr).into_owned(),
            object: read("plain.o"),
            files: listed.iter().map(ToString::to_string).collect(),
        }
    }

    /// Leaves out the units that do not compile in silence.
    pub fn build(&self, units: &[String]) -> Built {
        units
            .iter()
            .map(|unit| (unit.clone(), self.compile(unit, &[])))
            .filter(|(_, compiled)| compiled.is_silent())
            .collect()
    }
}
