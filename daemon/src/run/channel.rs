//! How a build speaks to its client, and hears from the workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bstr::BString;
use rbuild_protocol::{Level, Reply, Report, Summary};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;

use crate::files::{Stamp, Wake};
use crate::graph::ActionId;
use crate::project::Produced;
use crate::reuse::unused::Verdict;
use crate::services::{Busy, Compiled, Services};
use crate::store::{Miss, Offer};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct ClientId(pub u64);

impl ClientId {
    /// For building on save. No connection has this id, or the next.
    pub const DAEMON: Self = Self(0);
    pub const NOBODY: Self = Self(u64::MAX);
}

pub struct Client {
    pub id: ClientId,
    replies: UnboundedSender<Reply>,
    /// Held until the client has its answer.
    busy: Option<Busy>,
    is_finished: bool,
}

impl Client {
    pub fn new(id: ClientId, replies: UnboundedSender<Reply>, busy: Busy) -> Self {
        Self { id, replies, busy: Some(busy), is_finished: false }
    }

    pub fn send(&self, reply: Reply) {
        let _ = self.replies.send(reply);
    }

    pub fn note(&self, level: Level, text: impl Into<BString>) {
        self.send(Reply::Note { level, text: text.into() });
    }

    pub fn print(&self, text: &[u8]) {
        text.chunks(1 << 20).for_each(|chunk| self.send(Reply::Text(chunk.into())));
    }

    /// The client is only waiting, which is no work.
    pub fn stand_by(&mut self) {
        self.busy = None;
    }

    pub fn finish(&mut self, summary: Summary) {
        self.stand_by();
        if !std::mem::replace(&mut self.is_finished, true) {
            self.send(Reply::Done(summary));
        }
    }

    pub fn fail(&mut self, level: Level, text: impl Into<BString>) {
        self.note(level, text);
        self.finish(Summary::with_code(1));
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }
}

static LAST_PANIC: parking_lot::Mutex<String> = parking_lot::Mutex::new(String::new());

/// The daemon has no terminal, so the clients that a panic fails are told of it.
pub fn pass_on_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(|place| format!(" (at {place})")).unwrap_or_default();
        *LAST_PANIC.lock() = format!("{}{place}", panic.payload_as_str().unwrap_or("an internal error"));
        print(panic);
    }));
}

pub fn last_panic() -> String {
    LAST_PANIC.lock().clone()
}

impl Drop for Client {
    fn drop(&mut self) {
        if !self.is_finished() {
            let cause = last_panic();
            self.fail(Level::Error, format!("rbuildd could not go on in this build directory, and the next build starts afresh: {cause}"));
        }
    }
}

/// What a worker has done for an action.
pub enum Done {
    Collected(Produced),
    /// An output that the daemon writes itself. None if the plain command must.
    Written(Option<Produced>),
    /// None if the remote cache has failed.
    Offered(Option<Vec<Offer>>),
    /// Its outputs are in the local cache.
    Chosen(Result<Box<Offer>, Miss>),
    /// None if it must be compiled here.
    Executed(Option<Compiled>),
    Analysed(Result<Verdict, String>),
    Restored(std::io::Result<Vec<Option<Stamp>>>),
}

pub type Deliver = dyn Fn(ClientId, ActionId, std::thread::Result<Done>) + Send + Sync;

/// The way back into a workspace's loop.
#[derive(Clone)]
pub struct Mailbox {
    pub deliver: Arc<Deliver>,
    pub report: Arc<dyn Fn(ClientId, Report) + Send + Sync>,
    pub wake: Wake,
}

impl Mailbox {
    pub(super) fn delegate(
        &self,
        services: &Arc<Services>,
        client: ClientId,
        action: ActionId,
        work: impl FnOnce(&Services) -> Done + Send + 'static,
    ) {
        let (deliver, shared) = (self.deliver.clone(), services.clone());
        services
            .workers
            .run(move || deliver(client, action, catch_unwind(AssertUnwindSafe(|| work(&shared)))));
    }

    /// For work that mostly waits for another machine. Nothing is delivered if it is aborted.
    pub(super) fn delegate_remotely(
        &self,
        services: &Services,
        client: ClientId,
        action: ActionId,
        work: impl Future<Output = Done> + Send + 'static,
    ) -> AbortHandle {
        let (deliver, runtime) = (self.deliver.clone(), services.remotes.runtime());
        let task = runtime.spawn(work);
        let handle = task.abort_handle();
        runtime.spawn(async move {
            match task.await {
                Err(error) if error.is_cancelled() => {}
                done => deliver(client, action, done.map_err(tokio::task::JoinError::into_panic)),
            }
        });
        handle
    }
}
