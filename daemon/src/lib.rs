//! `rbuildd`, the build daemon. `docs/architecture.md` maps its modules, each of which uses only those
//! listed before it.

pub mod digest;

pub mod graph;

pub mod files;

pub mod cc;

pub mod frontend;

pub mod store;

mod remote;

mod services;

mod query;

mod project;

mod advice;

mod run;

mod inspect;

mod workspace;

pub mod server;
