//! `rbuild.toml`, for a project that has no generator.

mod glob;
mod lower;
mod model;
mod uses;

pub use glob::{Listing, list};
pub use lower::{Host, Lowered, TEST_RULE, VARIABLES, lower};
