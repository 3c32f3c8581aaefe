//! End-to-end tests: one module for each topic. They run the real programs with real compilers, and
//! plain commands and real Ninja are the oracles.

mod ahead;
mod cache;
mod checkouts;
mod cluster;
mod commands;
mod convergence;
mod daemon;
mod edit_cases;
mod editors;
mod fixtures;
mod flag_inputs;
mod fuzz;
mod generators;
mod incremental;
mod launcher;
mod link_advice;
mod linking;
mod lint;
mod manifest;
mod mutation;
mod ninja;
mod output;
mod preambles;
mod preprocessor;
mod random_edits;
mod real_projects;
mod remote_cache;
mod reports;
mod shortages;
mod skipping;
mod soak;
mod toml;
mod true_inputs;
mod users;
mod watcher;
