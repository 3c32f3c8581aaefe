//! `rbuild cache`.

use std::sync::Arc;

use rbuild_protocol::{CacheCommand, Reply, Settings};

use crate::services::Services;

pub async fn answer(services: &Arc<Services>, command: CacheCommand, settings: Settings) -> Vec<Reply> {
    let (services, limit) = (services.clone(), settings.cache_size);
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // Not on a worker, since it waits for them.
    std::thread::spawn(move || {
        let _busy = services.workers.busy();
        services.workers.wait_for_writes();
        match command {
            CacheCommand::Stats { .. } => {}
            CacheCommand::Trim => services.store.trim(limit),
            CacheCommand::Clear => services.store.trim(0),
        }
        let usage = services.store.usage();
        let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / 1e6);
        let _ = sender.send(match command {
            CacheCommand::Stats { json: true } => {
                serde_json::json!({"entries": usage.entries, "bytes": usage.bytes, "link_bytes": usage.link_bytes, "limit": limit}).to_string()
            }
            _ => format!(
                "{} entries, {} of {}, with {} in archives and link results",
                usage.entries,
                megabytes(usage.bytes),
                megabytes(limit),
                megabytes(usage.link_bytes)
            ),
        });
    });
    receiver.await.into_iter().map(|text| Reply::Text((text + "\n").into())).collect()
}
