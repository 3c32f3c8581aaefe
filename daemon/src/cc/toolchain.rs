//! What stands behind a program's name: the programs that it runs, their libraries, and where they look.

use std::path::Path;

use bstr::{BString, ByteSlice};
use rbuild_protocol::{AsPath, Environment, Exit, path_bytes};
use serde::{Deserialize, Serialize};

use super::command::file_name;
use super::language::Language;
use crate::digest::{Digest, KeyBuilder};
use crate::files::{Contents, Kind, Stamp};
use crate::graph::paths::{join, split, tidy};

/// The variables that choose a toolchain's parts.
pub const TOOL_VARIABLES: &[&str] = &[
    "PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "CLANG_NO_DEFAULT_CONFIG",
    "SDKROOT",
];
pub const COMPILE_VARIABLES: &[&str] = &[
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "GCC_COMPARE_DEBUG",
    "NIX_CFLAGS_COMPILE",
    "NIX_HARDENING_ENABLE",
];
pub const LINK_VARIABLES: &[&str] = &[
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "LDEMULATION",
    "GNUTARGET",
    "COLLECT_NO_DEMANGLE",
    "NIX_LDFLAGS",
    "NIX_CFLAGS_LINK",
];
/// With one of these set, a command does more than it says.
pub const OVERRIDING_VARIABLES: &[&str] =
    &["CCC_OVERRIDE_OPTIONS", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"];
pub const MESSAGE_VARIABLES: &[&str] =
    &["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "GCC_COLORS", "GCC_URLS"];

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Purpose {
    Compile(Language),
    Link,
    Archive,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub enum Family {
    Gcc,
    Clang,
    /// GNU `ar` or `ranlib`.
    Binutils,
}

#[derive(Clone, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Toolchain {
    pub family: Option<Family>,
    pub major_version: u32,
    pub identity: Digest,
    /// The built-in search path, for headers or for libraries.
    pub folders: Vec<BString>,
    /// The assembler, or the linker, can list the files that it reads.
    pub lists_inputs: bool,
    pub reads_configuration: bool,
    /// A linker that takes no more from a shared library than its interface. mold copies function sizes.
    pub links_by_interface: bool,
    /// An archiver that gives no dates or owners unless it is asked to.
    pub is_deterministic: bool,
    /// All of the above holds while these stamps do.
    pub evidence: Vec<(BString, Option<Stamp>)>,
}

/// Runs a program in the build directory, with the given environment alone.
pub type Run<'a> = &'a dyn Fn(Vec<BString>, &Environment) -> Exit;

/// The places where a shell would look for `program`, in order.
pub fn candidates(program: &[u8], environment: &Environment) -> Vec<Vec<u8>> {
    if program.contains(&b'/') {
        return vec![tidy(program).into_owned()];
    }
    let path = environment.get("PATH").map_or(&b"/usr/local/bin:/usr/bin:/bin"[..], |path| path);
    path.split_str(":").map(|folder| tidy(&join(folder, program)).into_owned()).collect()
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

pub struct Probe<'a> {
    pub directory: &'a [u8],
    pub environment: Environment,
    pub contents: &'a Contents,
    pub run: Run<'a>,
}

struct Findings<'a> {
    probe: &'a Probe<'a>,
    toolchain: Toolchain,
    identity: KeyBuilder,
    programs: Vec<BString>,
}

impl Probe<'_> {
    /// `program` is a path, and `flags` are those that select a toolchain.
    pub fn identify(&self, program: &[u8], flags: &[BString], purpose: Purpose) -> Toolchain {
        let mut findings = Findings {
            probe: self,
            toolchain: Toolchain::default(),
            identity: KeyBuilder::new("toolchain"),
            programs: Vec::new(),
        };
        findings.program(program);
        let ask = |question: &[&str]| {
            let words = [program.into()]
                .into_iter()
                .chain(flags.iter().cloned())
                .chain(question.iter().map(|&word| word.into()));
            (self.run)(words.collect(), &self.environment)
        };
        match purpose {
            Purpose::Compile(language) => {
                findings.compiler(&ask(&["-v", "-E", "-x", language.name(), "/dev/null"]));
                if findings.toolchain.family == Some(Family::Gcc)
                    || flags.iter().any(|flag| flag.ends_with(b"no-integrated-as"))
                {
                    findings.assembler(ask(&["-print-prog-name=as"]).output.trim_ascii());
                }
            }
            Purpose::Link => {
                let answer = ask(&["-v", "-Wl,--dependency-file=/dev/null", "-Wl,--version"]);
                findings.linker(&answer);
            }
            Purpose::Archive => {
                let is_gnu = ask(&["--version"]).output.starts_with(b"GNU ")
                    && !file_name(program).contains_str("gcc-");
                let help = ask(&["--help"]).output;
                findings.toolchain.is_deterministic =
                    help.lines().any(|line| line.contains_str("zero for") && line.contains_str("(default)"));
                findings.toolchain.family = is_gnu.then_some(Family::Binutils);
            }
        }
        findings.libraries();
        Toolchain { identity: findings.identity.finish(), ..findings.toolchain }
    }
}

impl Findings<'_> {
    fn absolute(&self, path: &[u8]) -> Vec<u8> {
        join(self.probe.directory, path)
    }

    fn witness(&mut self, path: &[u8]) -> Option<Stamp> {
        let stamp = Stamp::of(self.absolute(path).as_path());
        self.toolchain.evidence.push((tidy(path).into_owned().into(), stamp));
        stamp
    }

    fn part(&mut self, path: &[u8]) {
        if let Some(stamp) = self.witness(path).filter(|stamp| stamp.kind == Kind::File) {
            let digest = self.probe.contents.digest(self.absolute(path).as_path(), &stamp);
            self.identity.digest(digest);
        }
    }

    fn program(&mut self, name: &[u8]) {
        for candidate in candidates(name, &self.probe.environment) {
            if is_executable(self.absolute(&candidate).as_path()) {
                self.part(&candidate);
                return self.programs.push(self.absolute(&candidate).into());
            }
            self.witness(&candidate);
        }
    }

    /// The file, and whatever files its words name: more of its kind, a plugin, or a list.
    fn configuration(&mut self, file: &[u8]) {
        const MOST_EVIDENCE: usize = 200;
        self.part(file);
        let text = std::fs::read(self.absolute(file).as_path()).unwrap_or_default();
        for word in text.split(|byte| byte.is_ascii_whitespace() || b"=,\"'".contains(byte)) {
            let (name, is_nested) = word.strip_prefix(b"@").map_or((word, false), |name| (name, true));
            let name = name.strip_prefix(b"<CFGDIR>/").unwrap_or(name);
            for place in [join(split(file).0, name), name.to_vec()] {
                if self.toolchain.evidence.len() < MOST_EVIDENCE && self.absolute(&place).as_path().is_file()
                {
                    if is_nested { self.configuration(&place) } else { self.part(&place) }
                }
            }
        }
    }

    /// What the driver says under `-v`, whatever it was asked to do.
    fn driver_line(&mut self, line: &[u8]) {
        let version = |marker| {
            line.split_once_str(marker)
                .and_then(|(_, rest)| rest.split_str(".").next()?.to_str().ok()?.parse().ok())
        };
        let named = [("gcc version ", Family::Gcc), ("clang version ", Family::Clang)];
        if let Some((major, family)) =
            named.into_iter().find_map(|(marker, family)| Some((version(marker)?, family)))
        {
            (self.toolchain.family, self.toolchain.major_version) = (Some(family), major);
            self.identity.bytes(line);
        } else if let Some(file) =
            line.strip_prefix(b"Reading specs from ").or(line.strip_prefix(b"Configuration file: "))
        {
            self.toolchain.reads_configuration = true;
            self.configuration(file);
        } else if let Some(installation) = line.strip_prefix(b"Selected GCC installation: ") {
            // Clang moves to a newer GCC's headers as soon as one is installed.
            self.witness(split(installation).0);
        }
    }

    /// The words of a line on which the driver shows a program that it runs.
    fn subcommand(&mut self, line: &[u8]) -> Vec<BString> {
        let words = super::shell::response_words(line).unwrap_or_default();
        if let Some(program) = words.first() {
            self.program(program);
            // A specs or configuration file that appears there would be read.
            self.witness(split(program).0);
        }
        words
    }

    fn compiler(&mut self, answer: &Exit) {
        let mut in_search_list = false;
        for line in answer.output.lines() {
            self.driver_line(line);
            if let Some(folder) = line.strip_prefix(b"ignoring nonexistent directory ") {
                self.witness(folder.trim_with(|letter| letter == '"'));
            } else if line.starts_with(b"#include <...>") || line.starts_with(b"End of search list") {
                in_search_list = line.starts_with(b"#");
            } else if in_search_list {
                self.identity.bytes(line);
                self.toolchain.folders.push(line.trim_ascii().into());
            } else if line.starts_with(b" ") && line.contains_str(" -E ") {
                // This is where `-march=native` becomes a list of features.
                let words = self.subcommand(line);
                self.identity.list(words.iter().filter(|word| !word.contains_str(self.probe.directory)));
            }
        }
        self.toolchain.family.take_if(|_| answer.code != 0);
    }

    fn assembler(&mut self, name: &[u8]) {
        self.program(name);
        let help = (self.probe.run)(vec![name.into(), "--help".into()], &self.probe.environment);
        self.toolchain.lists_inputs = help.output.contains_str("--MD FILE");
    }

    fn linker(&mut self, answer: &Exit) {
        for line in answer.output.lines() {
            self.driver_line(line);
            self.toolchain.links_by_interface |= line.starts_with(b"GNU ld ") || line.contains_str("LLD ");
            if line.contains_str(" --version") {
                let words = self.subcommand(line);
                let folders = words.iter().filter_map(|word| word.strip_prefix(b"-L"));
                self.toolchain.folders.extend(
                    folders.filter_map(|folder| folder.as_path().canonicalize().ok()).map(path_bytes),
                );
            }
        }
        self.toolchain.folders.push("/usr/local/lib".into());
        self.toolchain.folders.sort();
        self.toolchain.folders.dedup();
        self.toolchain.lists_inputs = answer.code == 0;
    }

    fn libraries(&mut self) {
        let mut environment = self.probe.environment.clone();
        environment.set("PATH", "/usr/bin:/bin".into());
        let listing = (self.probe.run)(
            ["ldd".into()].into_iter().chain(self.programs.iter().cloned()).collect(),
            &environment,
        );
        let libraries = listing
            .output
            .lines()
            .filter_map(|line| Some(line.split_once_str(" => /")?.1.rsplit_once_str(" (")?.0));
        let mut libraries: Vec<Vec<u8>> = libraries.map(|path| [b"/", path].concat()).collect();
        libraries.sort();
        libraries.dedup();
        libraries.iter().for_each(|library| self.part(library));
    }
}
