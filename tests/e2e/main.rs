//! End-to-end tests: one module for each topic. They run the real programs with real compilers, and
//! plain commands and real Ninja are the oracles.

mod ahead;
mod cache;
mod daemon;
mod edit_cases;
mod fixtures;
mod fuzz;
mod generators;
mod incremental;
mod launcher;
mod linking;
mod manifest;
mod mutation;
mod ninja;
mod output;
mod preambles;
mod preprocessor;
mod random_edits;
mod real_projects;
mod skipping;
mod true_inputs;
mod watcher;
