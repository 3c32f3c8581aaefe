//! `rbuildd`, the build daemon. `docs/architecture.md` maps its modules, each of which uses only those
//! listed before it.

pub mod digest;

pub mod hash;

pub mod graph;

pub mod files;

pub mod source;

pub mod cc;

pub mod frontend;

pub mod store;

mod remote;

pub mod services;

pub mod reuse;

mod query;

mod project;

mod advice;

mod run;

mod inspect;

mod workspace;

pub mod server;
