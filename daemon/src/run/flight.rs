//! An action on its way to being up to date.

use std::sync::Arc;
use std::time::Instant;

use bstr::BString;
use rbuild_protocol::Outcome;

use super::harvest::Harvest;
use crate::digest::Digest;
use crate::graph::{ActionId, FileId};
use crate::hash::Hash;
use crate::project::{Cause, Found, Origin, Preamble, Project, Snapshot};
use crate::query::Task;
use crate::reuse::unused::Verdict;
use crate::services::Slot;
use crate::store::Miss;
use crate::store::journal::Record;

pub(super) enum Phase {
    Queued,
    Running(Box<Running>),
    Collecting(Origin, Box<Record>, BString),
    Restoring(Box<Found>),
    /// The remote cache has been asked for its offers.
    Asking,
    Choosing(Provider, Box<Found>),
    Analysing(Origin),
    /// Its object would be the same, but the edit must first be seen to compile in silence.
    AwaitingCanary(Origin, Box<Verdict>),
}

pub(super) struct Running {
    pub slot: Option<Slot>,
    pub pool: Option<u32>,
    pub kill_target: Option<i32>,
    pub origin: Origin,
    /// With the files that the action last read.
    pub key: Digest,
    pub since: Instant,
    pub snapshot: Snapshot,
    pub harvest: Harvest,
}

/// An action that is being brought up to date.
pub(super) struct Flight {
    pub task: Task,
    pub cause: Cause,
    /// More that `rbuild why` should say.
    pub remarks: Vec<String>,
    pub phase: Phase,
    /// The record on which the decision rested.
    pub record: Option<Arc<Record>>,
    /// The link is there, and its post-build steps are next.
    pub linked: Option<Box<Product>>,
    pub began: Option<Instant>,
    /// The contexts that a silent compile of this unit vouches for, while its key is this one.
    pub holds: (Vec<Hash>, Digest),
    /// A shortcut has been tried, and only the plain command will do.
    pub must_be_plain: bool,
    /// With this preamble the compiler complained. If it does not without, the preamble is at fault.
    pub suspect: Option<Arc<Preamble>>,
    /// It has gone to the back of the queue once, to wait for a preamble.
    pub has_waited: bool,
    /// None until other checkouts' offers are looked for.
    pub miss: Option<Miss>,
    /// Whose offer is being restored.
    pub provider: Option<Provider>,
    /// It cannot go to the cluster, or has been there.
    pub must_stay: bool,
}

impl Flight {
    pub fn new(project: &Project, id: ActionId, task: Task, cause: Cause) -> Self {
        let (remarks, linked, began, holds, must_be_plain, suspect, has_waited) = Default::default();
        let record = project.journal.get(id).cloned();
        Self {
            task,
            cause,
            remarks,
            phase: Phase::Queued,
            record,
            linked,
            began,
            holds,
            must_be_plain,
            suspect,
            has_waited,
            miss: None,
            provider: None,
            must_stay: false,
        }
    }
}

/// The outputs of a compile, archive or link are in place.
pub struct Product {
    pub key: Option<Digest>,
    pub discovered: Vec<FileId>,
    pub record: Record,
    pub outcome: Outcome,
    pub output: BString,
    pub read_at: i64,
}

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Provider {
    OtherCheckout,
    Remote,
}
