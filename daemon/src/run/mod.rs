//! Builds: what must be done, in what order, and the jobs that the client is given to do it.

mod ahead;
mod archiving;
mod build;
mod canaries;
mod channel;
mod deciding;
mod events;
mod finish;
mod flight;
mod harvest;
mod job;
mod launch;
mod offloading;
mod plan;
mod queue;
mod restoring;
mod seeking;
mod sharing;
mod verify;

pub use build::{Build, Claims};
pub use channel::{Client, ClientId, Done, Mailbox, last_panic, pass_on_panics};
pub use verify::Verification;
