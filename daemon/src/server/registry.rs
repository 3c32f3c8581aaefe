//! The live workspaces, each on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

use bstr::BString;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::services::Services;
use crate::workspace::{Address, Message, Workspace};

/// Each may hold an inotify instance, of which a user has 128 by default.
const MOST_WORKSPACES: usize = 24;
const STACK_SIZE: usize = 16 << 20;

struct Entry {
    sender: Sender<Message>,
    used: Instant,
}

pub struct Registry {
    services: Arc<Services>,
    entries: Mutex<FxHashMap<Address, Entry>>,
}

impl Registry {
    pub fn new(services: Arc<Services>) -> Arc<Self> {
        Arc::new(Self { services, entries: Mutex::default() })
    }

    /// Sends while the lock is held, so that no workspace leaves with a request unread.
    pub fn send(self: &Arc<Self>, directory: &Address, request: Message) -> std::io::Result<Sender<Message>> {
        let mut entries = self.entries.lock();
        if !entries.contains_key(directory) {
            let mut oldest: Vec<&Entry> = entries.values().collect();
            oldest.sort_by_key(|entry| entry.used);
            oldest.truncate(entries.len().saturating_sub(MOST_WORKSPACES - 1));
            oldest.iter().for_each(|entry| drop(entry.sender.send(Message::Retire)));
            entries.insert(
                directory.clone(),
                Entry { sender: self.spawn(directory.clone())?, used: Instant::now() },
            );
        }
        let entry = entries.get_mut(directory).expect("it has just been inserted");
        entry.used = Instant::now();
        let _ = entry.sender.send(request);
        Ok(entry.sender.clone())
    }

    fn spawn(self: &Arc<Self>, directory: Address) -> std::io::Result<Sender<Message>> {
        let (registry, (sender, inbox)) = (self.clone(), mpsc::channel());
        let own = sender.clone();
        std::thread::Builder::new().name("workspace".into()).stack_size(STACK_SIZE).spawn(move || {
            let leave = || {
                let mut entries = registry.entries.lock();
                inbox.try_recv().inspect_err(|_| drop(entries.remove(&directory))).ok()
            };
            let serve =
                || Workspace::new(directory.clone(), registry.services.clone(), own).run(&inbox, leave);
            // Its clients are told as they are dropped, and other workspaces go on.
            if catch_unwind(AssertUnwindSafe(serve)).is_err() {
                registry.entries.lock().remove(&directory);
            }
        })?;
        Ok(sender)
    }

    pub fn directories(&self) -> Vec<BString> {
        self.entries.lock().keys().map(|(directory, _)| directory.clone()).collect()
    }

    pub fn has_threads(&self) -> bool {
        !self.entries.lock().is_empty()
    }

    pub fn stop_all(&self) {
        self.entries.lock().values().for_each(|entry| drop(entry.sender.send(Message::Stop)));
    }

    /// Returns once every workspace has seen the file events so far, and started what they call for.
    pub async fn catch_up(&self) {
        let ask = |entry: &Entry| {
            let (inquirer, answer) = tokio::sync::oneshot::channel();
            let _ = entry.sender.send(Message::CatchUp(inquirer));
            answer
        };
        let answers: Vec<_> = self.entries.lock().values().map(ask).collect();
        for answer in answers {
            let _ = answer.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use rbuild_protocol::settings::Preferences;
    use rbuild_protocol::{Command, Context, Reply, path_bytes};

    use super::*;
    use crate::graph::{ActionId, Paths};
    use crate::run::{Client, ClientId, pass_on_panics};

    /// No input is known that makes the daemon panic, so this stands in for a worker that has.
    #[test]
    fn a_panic_fails_its_workspaces_requests_and_spares_the_others() {
        pass_on_panics();
        let (top, runtime) =
            (tempfile::tempdir().unwrap(), tokio::runtime::Builder::new_current_thread().build().unwrap());
        let services =
            Services::new(&top.path().join("cache"), top.path().into(), false, runtime.handle().clone());
        let registry = Registry::new(services.clone());
        let ask = |name: &str, command| {
            let (folder, (sender, replies)) = (top.path().join(name), tokio::sync::mpsc::unbounded_channel());
            std::fs::create_dir_all(&folder)
                .and_then(|()| std::fs::write(folder.join("build.ninja"), ""))
                .unwrap();
            let (started_in, environment, parents) = Default::default();
            let (directory, manifest, settings) =
                (path_bytes(folder), "build.ninja".into(), Preferences::load().unwrap().settings);
            let context = Context {
                directory: directory.clone(),
                started_in,
                manifest,
                profile: None,
                environment,
                umask: 0,
                settings,
                parents,
                process: 0,
            };
            let client = Client::new(ClientId(1), sender, services.workers.busy());
            (
                registry
                    .send(&(directory, false), Message::Request(client, Box::new(context), command))
                    .unwrap(),
                replies,
            )
        };
        let ((doomed, mut replies), (_, mut spared)) =
            (ask("one", Command::AwaitEdit(0)), ask("two", Command::AwaitEdit(0)));
        let panic = catch_unwind(|| panic!("the cause"));
        doomed.send(Message::Worker(ClientId(1), ActionId(Paths::default().intern(b"")), panic)).unwrap();
        assert!(
            matches!(replies.blocking_recv(), Some(Reply::Note { text, .. }) if text.to_string().contains("the cause"))
        );
        assert!(matches!(replies.blocking_recv(), Some(Reply::Done(summary)) if summary.code == 1));
        while registry.directories().len() > 1 {
            std::thread::yield_now();
        }
        for name in ["one", "two"] {
            assert!(matches!(ask(name, Command::Why(None)).1.blocking_recv(), Some(Reply::Text(_))));
        }
        assert!(spared.try_recv().is_err());
        registry.stop_all();
    }
}
