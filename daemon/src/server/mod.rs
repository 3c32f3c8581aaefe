//! The socket, its connections, and the daemon's lifetime.

mod cache;
mod connection;
mod registry;
mod residence;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use rbuild_protocol::cores;
use rbuild_protocol::frame::Greeting;
use rbuild_protocol::settings::Preferences;
use registry::Registry;
pub use residence::Residence;
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

pub use crate::remote::PROXY_VARIABLES;
use crate::run::ClientId;
use crate::services::Services;

struct Server {
    services: Arc<Services>,
    registry: Arc<Registry>,
    greeting: Greeting,
    requests: AtomicUsize,
    last_active: Mutex<Instant>,
    /// The limit in the latest request.
    cache_size: Mutex<Option<u64>>,
    /// A newer daemon is wanted, once the running requests have ended.
    is_superseded: AtomicBool,
    is_stopping: AtomicBool,
    stop: Notify,
}

impl Server {
    fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        self.stop.notify_one();
    }

    fn has_requests(&self) -> bool {
        self.requests.load(Ordering::SeqCst) > 0
    }
}

/// Serves until it is told to stop, is idle for too long, or is of no more use. `on_ready` is called
/// once clients can connect.
pub fn serve(residence: Residence, preferences: &Preferences, on_ready: impl FnOnce()) -> Result<()> {
    crate::run::pass_on_panics();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(cores::count().max(4))
        .build()?;
    let services = Services::new(
        &preferences.cache,
        residence.scratch.clone(),
        residence.is_shared(),
        runtime.handle().clone(),
    );
    let server = Arc::new(Server {
        registry: Registry::new(services.clone()),
        services,
        greeting: Greeting::own()?,
        requests: AtomicUsize::new(0),
        last_active: Mutex::new(Instant::now()),
        cache_size: Mutex::new(None),
        is_superseded: AtomicBool::new(false),
        is_stopping: AtomicBool::new(false),
        stop: Notify::new(),
    });
    runtime.block_on(async {
        let listener = UnixListener::from_std(residence.listen()?)?;
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        on_ready();
        server.services.store_later(|store| store.sweep_drafts());
        tokio::select! {
            () = accept(listener, &server) => {}
            () = outlive_use(&server, &residence, preferences.idle_timeout) => {}
            () = server.stop.notified() => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        server.is_stopping.store(true, Ordering::SeqCst);
        server.registry.stop_all();
        while server.registry.has_threads() || server.services.workers.is_busy() || server.has_requests() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        anyhow::Ok(())
    })?;
    if let Some(limit) = server.cache_size.lock().filter(|_| server.services.store.has_unaccounted()) {
        server.services.store.keep_within(limit);
    }
    drop(residence);
    // Connections close with the process, which is how a client learns that the daemon has gone.
    // No thread is waited for either, since one may hang in a remote folder.
    std::mem::forget((runtime, server));
    Ok(())
}

async fn accept(listener: UnixListener, server: &Arc<Server>) {
    for number in 1.. {
        match listener.accept().await {
            Ok((stream, _)) => {
                drop(tokio::spawn(connection::serve(server.clone(), stream, ClientId(number))))
            }
            // Out of descriptors, most likely: some will come free.
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

async fn outlive_use(server: &Server, residence: &Residence, idle_timeout: Duration) {
    if !residence.is_shared() {
        // The client that started this daemon holds the other end.
        let input = std::os::fd::AsFd::as_fd(&std::io::stdin())
            .try_clone_to_owned()
            .and_then(tokio::net::unix::pipe::Receiver::from_owned_fd);
        if let Ok(mut input) = input {
            let _ = input.read(&mut [0]).await;
        }
        return;
    }
    loop {
        tokio::time::sleep((idle_timeout / 4).clamp(Duration::from_millis(50), Duration::from_secs(10)))
            .await;
        if server.has_requests() || server.services.workers.is_busy() {
            *server.last_active.lock() = Instant::now();
        } else if server.last_active.lock().elapsed() >= idle_timeout || !residence.is_reachable() {
            return;
        }
    }
}
