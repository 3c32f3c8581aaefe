//! The clients, `rbuild` and `rbuild-ninja`. They read arguments, reach the daemon, run the jobs that
//! it gives them and show its events. They decide nothing.

mod connect;
mod context;
mod display;
mod exchange;
mod jobserver;
pub mod ninja;
mod project;
pub mod rbuild;
