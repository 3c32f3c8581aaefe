//! The command line of `rbuild`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Parser, Subcommand};
use rbuild_protocol::Stage;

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
    /// A profile of rbuild.toml, or a build type of CMake or Meson [default: debug, or the CMake or Meson directory that was built last]
    #[arg(long, value_name = "NAME", global = true)]
    pub profile: Option<String>,
    /// A configure preset of CMake
    #[arg(long, value_name = "NAME", global = true, conflicts_with = "profile")]
    pub preset: Option<String>,
}

#[derive(Subcommand)]
pub enum Verb {
    #[command(flatten)]
    Repeatable(Repeated),
    /// Build, run or test again after every save
    Watch {
        #[command(subcommand)]
        repeated: Option<Repeated>,
    },
    /// Remove what the build has made
    Clean,
    /// Write an rbuild.toml for the sources in this folder
    Init,
    /// Show what the toolchain makes of a source, an object, a library or a program
    Show {
        /// What to show
        stage: Stage,
        /// A source; for symbols, sections and libraries, also an output
        file: OsString,
    },
    /// Say why a source or output was last compiled, linked, skipped or restored
    Why {
        /// A source, header or output [default: all that the last build did]
        file: Option<OsString>,
    },
    /// List the units, libraries and programs that depend on files
    Affected {
        /// Sources, headers or outputs
        #[arg(required = true)]
        files: Vec<OsString>,
    },
    /// Find One Definition Rule faults, and headers with no guard or with another's, in what has been built
    Lint,
    /// Say what keeps this project from going faster, and what would mend it
    Doctor,
    /// Write a page on where the last build's time went, and a trace for Perfetto beside it
    Report {
        /// The page to write [default: rbuild-report.html in the build directory]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Compare the outputs with those of the plain compiles, archives and links
    Verify {
        /// What to check, with all that it is made from [default: everything]
        targets: Vec<OsString>,
    },
    /// Run a compiler through the daemon, in ccache's place: CC="rbuild cc gcc"
    Cc {
        /// The compiler and its arguments
        #[arg(
            required = true,
            trailing_var_arg = true,
            allow_hyphen_values = true,
            value_name = "COMPILER ARGS"
        )]
        words: Vec<OsString>,
    },
    /// Look at the local cache, make room in it, or carry it elsewhere
    #[command(subcommand)]
    Cache(CacheVerb),
    /// Say whether the daemon is running, and whether it is busy
    Status,
    /// Stop the daemon
    Stop,
    /// Print completions for a shell
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub enum CacheVerb {
    /// Show the cache's size, its hits, and the reasons for its misses
    Stats,
    /// Remove the least recently used entries until the cache fits RBUILD_CACHE_SIZE
    Trim,
    /// Remove every entry, and reset the counts
    Clear,
    /// Write the results that this project's outputs came from to one file
    Export {
        /// The pack to write
        file: PathBuf,
    },
    /// Add the results in such a file to the cache
    Import {
        /// A pack from `rbuild cache export`
        file: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum Repeated {
    /// Build the targets, or the default ones
    Build {
        /// What to build. A source or header stands for one unit that reads it
        targets: Vec<OsString>,
    },
    /// Build a program and run it
    Run(RunArguments),
    /// Build, and run the tests
    Test(TestArguments),
}

#[derive(Args)]
pub struct RunArguments {
    /// Its name or path [default: the only one]
    pub program: Option<OsString>,
    /// Passed to the program
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct TestArguments {
    /// Run only the tests that have this in their names
    pub filter: Option<String>,
    /// Run only the tests whose programs or libraries have changed since they last passed
    #[arg(long)]
    pub affected: bool,
}

impl Verb {
    /// Whether it changes something, and cannot say what beforehand.
    pub fn lacks_dry_run(&self) -> bool {
        match self {
            Self::Cache(verb) => !matches!(verb, CacheVerb::Stats),
            Self::Init | Self::Report { .. } | Self::Verify { .. } | Self::Cc { .. } | Self::Stop => true,
            _ => false,
        }
    }

    pub fn lacks_json(&self) -> bool {
        matches!(self, Self::Init | Self::Cc { .. } | Self::Completions { .. })
    }

    /// Whether standard output is for something else than the build.
    pub fn keeps_output_clear(&self) -> bool {
        matches!(
            self,
            Self::Show { .. }
                | Self::Repeatable(Repeated::Run(_))
                | Self::Watch { repeated: Some(Repeated::Run(_)) }
        )
    }
}

impl Options {
    /// Where the search for the project begins.
    pub fn start(&self) -> anyhow::Result<PathBuf> {
        let directory = self.directory.clone().unwrap_or_else(|| ".".into());
        directory.canonicalize().with_context(|| format!("cannot enter {}", directory.display()))
    }
}
