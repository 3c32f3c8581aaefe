//! `rbuild cache`, but for `export`, which is a project's.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::BufReader;
use std::sync::Arc;

use rbuild_protocol::{AsPath, CacheCommand, Level, Reply, Settings, Summary};

use crate::run::last_panic;
use crate::services::Services;
use crate::store::{Store, Usage};

fn size(Usage { bytes, link_bytes, entries }: Usage, limit: u64) -> String {
    let [bytes, limit, link_bytes] =
        [bytes, limit, link_bytes].map(|bytes| humansize::format_size(bytes, humansize::DECIMAL));
    format!("{entries} entries, {bytes} of {limit}, with {link_bytes} in archives and link results")
}

fn statistics(store: &Store, limit: u64, as_json: bool) -> String {
    let (usage, tally) = (store.usage(), store.tally());
    if as_json {
        return serde_json::json!({
            "entries": usage.entries, "bytes": usage.bytes, "link_bytes": usage.link_bytes, "limit": limit,
            "hits": tally.hits, "misses": tally.misses, "not_cacheable": tally.not_cacheable,
        })
        .to_string();
    }
    let mut text = size(usage, limit);
    let mut add = |title: &str, counts: &BTreeMap<String, u64>| {
        let _ = write!(text, "\n{:8} compiles {title}", counts.values().sum::<u64>());
        counts.iter().for_each(|(name, count)| _ = write!(text, "\n{count:12} {}", name.replace('_', " ")));
    };
    add("were found", &tally.hits);
    add("were not found", &tally.misses);
    add("cannot be cached", &tally.not_cacheable);
    text
}

fn obey(store: &Store, command: CacheCommand, limit: u64) -> Result<String, String> {
    match command {
        CacheCommand::Stats { json } => return Ok(statistics(store, limit, json)),
        CacheCommand::Trim => store.trim(limit),
        CacheCommand::Clear => {
            store.trim(0);
            store.reset_tally();
        }
        CacheCommand::Import(path) => {
            let imported =
                std::fs::File::open(path.as_path()).and_then(|file| store.import(BufReader::new(file)));
            store.keep_within(limit);
            return imported
                .map(|results| format!("[rbuild] imported {results} results"))
                .map_err(|error| format!("cannot import {path}: {error}"));
        }
    }
    Ok(size(store.usage(), limit))
}

pub async fn answer(services: &Arc<Services>, command: CacheCommand, settings: Settings) -> Vec<Reply> {
    let (services, (sender, receiver)) = (services.clone(), tokio::sync::oneshot::channel());
    // Not on a worker, since it waits for them.
    std::thread::spawn(move || {
        let _busy = services.workers.busy();
        services.workers.wait_for_writes();
        let _ = sender.send(obey(&services.store, command, settings.cache_size));
    });
    match receiver.await.unwrap_or_else(|_| Err(last_panic())) {
        Ok(text) => vec![Reply::Text((text + "\n").into()), Reply::Done(Summary::default())],
        Err(text) => {
            vec![Reply::Note { level: Level::Error, text: text.into() }, Reply::Done(Summary::with_code(1))]
        }
    }
}
