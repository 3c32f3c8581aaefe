//! What is on disk: stamps, digests, and the watcher that says which to look at again.

mod checkout;
mod contents;
mod coverage;
mod owner;
mod tracker;
mod watcher;

pub use checkout::{Checkout, PerRoot};
pub use contents::{Contents, HASH_LIMIT, Opened, unless_short};
pub use owner::Owner;
pub use rbuild_protocol::stamp::{Kind, Stamp, now};
pub use tracker::{Change, Tracker};
pub use watcher::{Wake, Watcher};
