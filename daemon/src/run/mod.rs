//! Builds: what must be done, in what order, and the jobs that the client is given to do it.

mod build;
mod channel;
mod finish;
mod job;
mod launch;
mod plan;
mod queue;
mod skipping;
mod verify;

pub use build::{Build, Claims};
pub use channel::{Client, ClientId, Done, Mailbox};
pub use verify::Verification;
