//! File events, and the barrier that proves that none is still on its way.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::event::{EventKind, ModifyKind};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};
use rbuild_protocol::{path_bytes, system};
use rustc_hash::FxHashSet;
use tempfile::TempDir;

const BARRIER_TIMEOUT: Duration = Duration::from_secs(1);
/// With more paths than this waiting, looking at every file is cheaper than remembering them.
const MOST_WAITING: usize = 500_000;

/// Called when events begin to wait.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
struct Inbox {
    paths: FxHashSet<Vec<u8>>,
    lost_events: bool,
    awaited_cookie: Option<PathBuf>,
}

pub struct Watcher {
    inner: RecommendedWatcher,
    shared: Arc<(Mutex<Inbox>, Condvar)>,
    cookies: TempDir,
    barriers: u64,
    pub is_at_limit: bool,
    mounts: system::Mounts,
}

impl Watcher {
    /// Cookies are made in a new folder under `scratch`.
    pub fn start(scratch: &Path, wake: Wake) -> notify::Result<Self> {
        let cookies = TempDir::new_in(scratch)?;
        let shared = Arc::<(Mutex<Inbox>, Condvar)>::default();
        let mut handler =
            Handler { shared: shared.clone(), cookies: cookies.path().to_owned(), last_written: None, wake };
        // The default mask reports each header that a compiler opens.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let mut inner = RecommendedWatcher::new(move |event| handler.handle(event), config)?;
        inner.watch(cookies.path(), RecursiveMode::NonRecursive)?;
        Ok(Self { inner, shared, cookies, barriers: 0, is_at_limit: false, mounts: system::Mounts::watch()? })
    }

    /// False if changes in the folder may go unreported.
    pub fn watch(&mut self, folder: &Path) -> bool {
        let watch = || self.inner.watch(folder, RecursiveMode::NonRecursive);
        let result = system::reports_every_change(folder).then(watch);
        self.is_at_limit |=
            matches!(result, Some(Err(notify::Error { kind: notify::ErrorKind::MaxFilesWatch, .. })));
        result.is_some_and(|result| result.is_ok())
    }

    pub fn unwatch(&mut self, folder: &Path) {
        let _ = self.inner.unwatch(folder);
    }

    /// Every path that has had an event since the last call, or None if some may have been missed.
    pub fn barrier(&mut self) -> Option<FxHashSet<Vec<u8>>> {
        self.barriers += 1;
        let cookie = self.cookies.path().join(self.barriers.to_string());
        let (inbox, signal) = &*self.shared;
        inbox.lock().awaited_cookie = Some(cookie.clone());
        File::create(&cookie).ok()?;
        signal.notify_all();
        let _ = fs::remove_file(&cookie);
        let mut inbox = inbox.lock();
        signal.wait_while_for(
            &mut inbox,
            |inbox| inbox.awaited_cookie.is_some() && !inbox.lost_events,
            BARRIER_TIMEOUT,
        );
        let complete = inbox.awaited_cookie.is_none() && !inbox.lost_events && !self.mounts.changed();
        complete.then(|| std::mem::take(&mut inbox.paths))
    }
}

struct Handler {
    shared: Arc<(Mutex<Inbox>, Condvar)>,
    cookies: PathBuf,
    last_written: Option<PathBuf>,
    wake: Wake,
}

impl Handler {
    fn handle(&mut self, event: notify::Result<Event>) {
        let (inbox, signal) = &*self.shared;
        let mut inbox = inbox.lock();
        let was_quiet = inbox.paths.is_empty() && !inbox.lost_events;
        match event {
            Ok(event) if !event.need_rescan() && inbox.paths.len() < MOST_WAITING => {
                for path in &event.paths {
                    if path.parent() != Some(&self.cookies) {
                        inbox.paths.insert(path_bytes(path).into());
                    } else if inbox.awaited_cookie.take_if(|cookie| cookie == path).is_some() {
                        signal.notify_all();
                    }
                }
                // A linker writes thousands of times. While this thread rests, the kernel merges them.
                let written = event
                    .paths
                    .into_iter()
                    .next()
                    .filter(|_| matches!(event.kind, EventKind::Modify(ModifyKind::Data(_))));
                if written.is_some()
                    && written == self.last_written
                    && !was_quiet
                    && inbox.awaited_cookie.is_none()
                {
                    signal.wait_for(&mut inbox, Duration::from_millis(2));
                }
                self.last_written = written;
            }
            _ => {
                inbox.lost_events = true;
                inbox.paths = FxHashSet::default();
                signal.notify_all();
            }
        }
        if was_quiet && (inbox.lost_events || !inbox.paths.is_empty()) {
            (self.wake)();
        }
    }
}
