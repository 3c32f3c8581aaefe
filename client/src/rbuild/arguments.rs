//! The command line of `rbuild`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use rbuild_protocol::{BuildOptions, path_bytes};

/// Builds C and C++ projects through a daemon that recompiles only what a change affects.
///
/// With no command it builds, and a first word that is no command is a target.
#[derive(Parser, Default)]
#[command(name = "rbuild", version, disable_help_subcommand = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Verb>,
    /// What to build
    #[arg(value_name = "TARGET")]
    pub targets: Vec<OsString>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args, Default)]
pub struct Options {
    /// Start in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub directory: Option<PathBuf>,
    /// Run N jobs at once; 0 for no limit [default: the cores and two more, or Make's jobserver]
    #[arg(short, long, value_name = "N", global = true)]
    pub jobs: Option<usize>,
    /// Go on until N jobs have failed; 0 for no limit
    #[arg(short = 'k', value_name = "N", default_value_t = 1, global = true)]
    pub failures: usize,
    /// Start no more jobs while the load average is over N
    #[arg(short = 'l', value_name = "N", global = true)]
    pub load: Option<f64>,
    /// Show whole commands
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Show what is out of date, and change nothing
    #[arg(short = 'n', long, global = true)]
    pub dry_run: bool,
    /// Print JSON, one object a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Leave no daemon running, as in CI
    #[arg(long, global = true)]
    pub no_daemon: bool,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Build the targets, or the default ones
    Build { targets: Vec<OsString> },
    /// Say why a source or output was last compiled, linked, skipped or restored
    Why {
        /// A source, header or output [default: all that the last build did]
        file: Option<OsString>,
    },
    /// List the units, libraries and programs that depend on files
    Affected {
        #[arg(required = true)]
        files: Vec<OsString>,
    },
    /// Compare the outputs with those of the plain compiles, archives and links
    Verify { targets: Vec<OsString> },
    /// Run a compiler through the daemon, in ccache's place: CC="rbuild cc gcc"
    Cc {
        #[arg(
            required = true,
            trailing_var_arg = true,
            allow_hyphen_values = true,
            value_name = "COMPILER ARGS"
        )]
        words: Vec<OsString>,
    },
    /// Look at the local cache, or make room in it
    #[command(subcommand)]
    Cache(CacheVerb),
    /// Say whether the daemon is running, and whether it is busy
    Status,
    /// Stop the daemon
    Stop,
}

#[derive(Subcommand)]
pub enum CacheVerb {
    /// Show the cache's size
    Stats,
    /// Remove the least recently used entries until the cache fits RBUILD_CACHE_SIZE
    Trim,
    /// Remove every entry
    Clear,
}

impl Options {
    pub fn for_build(&self, targets: &[OsString]) -> BuildOptions {
        BuildOptions {
            targets: targets.iter().map(path_bytes).collect(),
            failures: self.failures,
            load: self.load.filter(|&load| load > 0.0),
            dry_run: self.dry_run,
            verbose: self.verbose,
            ..BuildOptions::default()
        }
    }
}
