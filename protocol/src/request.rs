//! What a client says: one [`Request`], then a [`Report`] on each job that it is given.

use std::os::unix::ffi::OsStringExt;

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::{Exit, JobId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Status,
    Stop,
    Cache { command: CacheCommand, settings: Settings },
    Work { context: Box<Context>, command: Command },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CacheCommand {
    Stats { json: bool },
    Trim,
    Clear,
    Import(BString),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Build(BuildOptions),
    /// Loads the project, for a build that its checkpoint has answered.
    WarmUp(BuildOptions),
    Verify(BuildOptions),
    Why(Option<BString>),
    Affected(Vec<BString>),
    /// One of Ninja's `-t` tools.
    Tool {
        name: String,
        arguments: Vec<BString>,
        options: BuildOptions,
    },
    Programs,
    Lint,
    Doctor,
    /// Writes the page there.
    Report(BString),
    /// Writes a pack of the results that the project has used.
    Export(BString),
    Show(Stage, BString),
    /// Is answered once a source has changed since a build that gave this [`crate::Summary::edits`].
    AwaitEdit(u64),
    /// One compiler call, in ccache's place.
    Compile(Vec<BString>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum Stage {
    /// The text after preprocessing
    Preprocessed,
    /// The syntax tree
    Ast,
    /// GIMPLE or LLVM's intermediate form
    Ir,
    /// Assembly
    Asm,
    /// Symbols, demangled
    Symbols,
    /// Sections and their sizes
    Sections,
    /// The tree of includes
    Includes,
    /// A program's shared libraries
    Libraries,
}

/// The caller's situation. Each request carries its own, and work ahead of need goes by the latest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// The build directory, with no symbolic link in it.
    pub directory: BString,
    /// Where the user stood, for the file names that they typed.
    pub started_in: BString,
    /// Empty for the calls of `rbuild cc`.
    pub manifest: BString,
    /// Set if the manifest is an `rbuild.toml`, whose path is then absolute.
    pub profile: Option<String>,
    pub environment: Environment,
    pub umask: u32,
    pub settings: Settings,
    /// The running jobs of which this call is a part.
    pub parents: Vec<JobId>,
    pub process: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Environment(pub Vec<(BString, BString)>);

impl Environment {
    pub fn of_this_process() -> Self {
        Self(
            std::env::vars_os()
                .map(|(name, value)| (name.into_vec().into(), value.into_vec().into()))
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&BString> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: BString) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.into(), value));
    }

    /// The named variables alone, in the order of `names`.
    pub fn only(&self, names: &[&str]) -> Self {
        Self(names.iter().filter_map(|&name| Some((name.into(), self.get(name)?.clone()))).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub cache_size: u64,
    pub build_on_save: bool,
    pub debug_info: DebugInfo,
    pub disabled: Disabled,
    pub remote: Box<RemoteSettings>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteSettings {
    pub cache: Option<Server>,
    pub uploads: bool,
    /// Whether a cloud's instance-metadata address may be asked for credentials.
    pub asks_instance: bool,
    pub cluster: Option<Server>,
    pub properties: Vec<(String, String)>,
    pub jobs: usize,
    /// The cluster makes an action's inputs its root directory, and mounts a system there.
    pub mounts_on_inputs: bool,
    /// A file of certificates to trust besides the system's.
    pub certificates: Option<BString>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub address: String,
    pub headers: Vec<(String, String)>,
}

/// Both fields can hold credentials.
impl std::fmt::Debug for Server {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Server").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DebugInfo {
    Exact,
    Equivalent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disabled {
    pub cache: bool,
    pub skip: bool,
    pub preamble: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BuildOptions {
    pub targets: Vec<BString>,
    /// A target may be a source, a header or a path from where the user stands.
    pub takes_any_file: bool,
    /// Also report the warnings of the units that are up to date.
    pub recalls_warnings: bool,
    /// The client will ask what the build has found out, so the daemon must have loaded the project.
    pub is_followed_up: bool,
    pub jobs: usize,
    /// `jobs` is a default, which other builds on this machine may take a share of.
    pub share_jobs: bool,
    /// Stop after this many failures; 0 for no limit.
    pub failures: usize,
    pub load: Option<f64>,
    pub dry_run: bool,
    pub verbose: bool,
    pub explain: bool,
    pub keep_depfiles: bool,
    pub keep_response_files: bool,
    pub phony_cycle_is_error: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// Lets the daemon stop the job if the client is killed.
    Started {
        job: JobId,
        kill_target: i32,
    },
    Exited {
        job: JobId,
        exit: Exit,
    },
    /// The user interrupted the build, and its jobs have been stopped.
    Interrupted,
}
