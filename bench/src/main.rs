//! Runs rbuild, Ninja, and Ninja with ccache in turn on the same work, and prints medians and ratios.

mod commands;
mod contender;
mod edits;
mod endurance;
mod generated;
mod projects;
mod race;
mod rebuilds;
mod remote;
mod replay;
mod stand_in;
mod toml;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use contender::{Tool, Way};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    /// Nothing has changed
    Noop,
    /// Nothing has changed in a generated project of --units units, and then one source has
    LargeNoop,
    /// Back and forth between two versions that have both been built
    Switch,
    /// Every output is gone, and the cache is warm
    Refill,
    /// No output, no cache and no daemon
    Cold,
    /// The same, for generated units that all begin with one heavy include
    ColdShared,
    /// A comment in the most included header is reworded
    Comment,
    /// A prototype is appended to that header
    Prototype,
    /// A macro is appended to that header
    Macro,
    /// One source file is edited again and again: its compile alone, then all that follows
    EditSource,
    /// A header is edited again and again, in a way that changes code
    EditHeader,
    /// As edit-source, with build on save on and a pause after each save
    OnSave,
    /// The last --commits commits of --checkout, with a build after each
    Replay,
    /// A fresh checkout with an empty local cache and no daemon, from an HTTP cache that another has filled
    Remote,
    /// The daemon's memory over 5,000 edits and 1,000 throwaway build directories
    Endurance,
    /// Time and memory at --units units, and at ten times as many
    Scale,
    /// A CMake configure with 100 checks
    Configure,
    /// Loading a 50 MB manifest
    Manifest,
    /// Ninja's tools, and a dry run
    Tools,
    /// Every command but `build`, beside the tools that do the same job
    Commands,
    /// A cache hit through `rbuild cc` and through ccache
    Launcher,
    /// An rbuild.toml project of 10,000 files: the wait for its first compile, and a no-op
    Toml,
}

#[derive(Clone, Parser)]
pub struct Options {
    /// [default: all but replay]
    scenarios: Vec<Scenario>,
    /// Debian source packages [default: those that each scenario's target names]
    #[arg(long, value_delimiter = ',')]
    projects: Vec<String>,
    #[arg(long, value_delimiter = ',', default_value = "ninja,ccache")]
    peers: Vec<Tool>,
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    #[arg(long, default_value = "rbuild")]
    way: Way,
    /// A CMake build type
    #[arg(long, default_value = "Debug")]
    build_type: String,
    /// Build with Clang, not GCC
    #[arg(long)]
    clang: bool,
    /// More flags for every compile and link
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    flags: String,
    /// Set RBUILD_DEBUG_INFO=equivalent
    #[arg(long)]
    equivalent: bool,
    #[arg(long, default_value_t = 30_000)]
    units: usize,
    /// A git checkout of a CMake project, for replay
    #[arg(long)]
    checkout: Option<PathBuf>,
    #[arg(long, default_value_t = 100)]
    commits: usize,
    /// Run `rbuild verify` after each replayed commit
    #[arg(long, num_args = 0..=1, default_missing_value = "all")]
    verify: Option<replay::Verified>,
    /// Where to work. Builds that are left there are used again [default: target/bench]
    #[arg(long)]
    work: Option<PathBuf>,
    /// More arguments for cmake, for replay
    #[arg(last = true)]
    cmake: Vec<String>,
}

fn main() {
    let options = Options::parse();
    let all = Scenario::value_variants().iter().copied().filter(|&scenario| scenario != Scenario::Replay);
    let scenarios = if options.scenarios.is_empty() { all.collect() } else { options.scenarios.clone() };
    race::print_heading();
    for scenario in scenarios {
        match scenario {
            Scenario::Noop => rebuilds::noop(&options),
            Scenario::LargeNoop => rebuilds::large_noop(&options),
            Scenario::Switch => rebuilds::switch(&options),
            Scenario::Refill => rebuilds::refill(&options),
            Scenario::Cold => rebuilds::cold(&options),
            Scenario::ColdShared => rebuilds::cold_shared(&options),
            Scenario::Comment => edits::comment(&options),
            Scenario::Prototype => edits::appended(&options, "appended prototype", |round| {
                format!("int added_{round}(int count);\n")
            }),
            Scenario::Macro => edits::appended(&options, "appended macro", |round| {
                format!("#define ADDED_{round} {round}\n")
            }),
            Scenario::EditSource => edits::source(&options),
            Scenario::EditHeader => edits::header(&options),
            Scenario::OnSave => edits::on_save(&options),
            Scenario::Replay => replay::run(&options),
            Scenario::Endurance => endurance::memory(&options),
            Scenario::Scale => endurance::scale(&options),
            Scenario::Remote => remote::run(&options),
            Scenario::Configure => stand_in::configure(&options),
            Scenario::Manifest => stand_in::manifest(&options),
            Scenario::Tools => stand_in::tools(&options),
            Scenario::Commands => commands::run(&options),
            Scenario::Toml => toml::run(&options),
            Scenario::Launcher => stand_in::launcher(&options),
        }
    }
}
