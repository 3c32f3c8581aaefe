//! The files that describe a build, each lowered to the same graph.

pub mod depfile;
pub mod ninja;
pub mod toml;
