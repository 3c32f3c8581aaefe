//! What the end-to-end tests and the benchmark share: the programs, real projects, and a place to work.

pub mod debian;
pub mod programs;
mod sandbox;
pub mod servers;

pub use sandbox::{Counts, Run, Sandbox, wait_until};
