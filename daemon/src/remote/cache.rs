//! A remote cache. It holds `v1/offers/XX/NAME` and `v1/objects/XX/DIGEST`: the local cache's entries of
//! those names, each as a zstd frame.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rbuild_protocol::codec::{seal, unseal};
use rbuild_protocol::{Context, Environment, Server};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use super::access::split_credentials;
use super::bucket::Bucket;
use super::grpc::Grpc;
use super::health::{Health, Use};
use crate::digest::Digest;
use crate::files::{HASH_LIMIT, Wake};
use crate::store::{Offer, Shelf, Store};

const LONGEST_RECORD: u64 = 64 << 20;
/// Each holds an object in memory.
const UPLOADS_AT_ONCE: usize = 16;

/// How much longer an upload may take while its server answers look-ups.
const SECONDS_FOR_A_LIVE_SERVER: usize = 20;

enum Backend {
    Bucket(Bucket),
    Grpc(Grpc),
}

pub struct Cache {
    pub health: Health,
    /// Err says why the settings lead nowhere.
    backend: Result<Backend, String>,
    uploads: Semaphore,
    promised: AtomicUsize,
}

/// An upload that is yet to end.
pub struct Upload {
    cache: Arc<Cache>,
    wake: Wake,
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.cache.promised.fetch_sub(1, Ordering::SeqCst) == 1 {
            (self.wake)();
        }
    }
}

fn decompress(frame: &[u8], limit: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    zstd::Decoder::with_buffer(frame).ok()?.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn read_offers(frame: &[u8]) -> Option<Vec<Offer>> {
    unseal(&decompress(frame, LONGEST_RECORD)?)
}

impl Cache {
    pub(super) fn open(server: &Server, context: &Context, access: &Environment) -> Self {
        let settings = &context.settings.remote;
        let backend = split_credentials(server).and_then(|(url, headers)| match url.scheme() {
            "grpc" | "grpcs" => Grpc::open(&url, &headers, settings).map(Backend::Grpc),
            _ => Bucket::open(&url, &headers, settings, access, context.umask).map(Backend::Bucket),
        });
        Self {
            health: Health::new("remote cache", server, access),
            backend: backend.map_err(|error| error.to_string()),
            uploads: Semaphore::new(UPLOADS_AT_ONCE),
            promised: AtomicUsize::new(0),
        }
    }

    fn backend(&self) -> Result<&Backend> {
        self.backend.as_ref().map_err(|reason| anyhow!("{reason}"))
    }

    /// None for a fault, and Some(None) if there is no such entry. `size` is what the entry should hold, and
    /// one that is far from it comes as no bytes.
    async fn get(&self, shelf: Shelf, digest: Digest, size: Option<u64>) -> Option<Option<Vec<u8>>> {
        let (name, limit) = (
            shelf.entry_name(digest),
            size.map_or(LONGEST_RECORD, |size| zstd::compress_bound(size as usize) as u64),
        );
        let get = async {
            match self.backend()? {
                Backend::Bucket(bucket) => bucket.get(&name, limit).await,
                Backend::Grpc(grpc) => grpc.get(&name, limit).await,
            }
        };
        self.health.request(Use::Reading, size.unwrap_or(0), get).await
    }

    async fn put(&self, shelf: Shelf, digest: Digest, bytes: &[u8]) -> Option<()> {
        let (name, frame) = (shelf.entry_name(digest), block_in_place(|| zstd::encode_all(bytes, 0)).ok()?);
        let put = async {
            match self.backend()? {
                Backend::Bucket(bucket) => bucket.put(&name, frame).await,
                Backend::Grpc(grpc) => grpc.put(&name, frame).await,
            }
        };
        // Each answer renews the deadline. Some servers stall over their first writes while they make room.
        let show_life = async {
            for _ in 0..SECONDS_FOR_A_LIVE_SERVER {
                tokio::time::sleep(Duration::from_secs(1)).await;
                self.get(Shelf::Offers, Digest::ABSENT, None).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            stored = self.health.request(Use::Writing, bytes.len() as u64, put) => stored,
            never = show_life => never,
        }
    }

    fn unless_damaged<T>(&self, entry: Option<T>) -> Option<T> {
        if entry.is_none() {
            self.health.complain("has damaged entries, whose units were compiled instead");
        }
        entry
    }

    pub(super) fn is_open(&self) -> bool {
        self.backend.is_ok()
    }

    pub fn is_down(&self) -> bool {
        self.health.is_down(Use::Reading)
    }

    /// None for a fault.
    pub async fn offers(&self, name: Digest) -> Option<Vec<Offer>> {
        let Some(frame) = self.get(Shelf::Offers, name, None).await? else { return Some(Vec::new()) };
        let offers = self.unless_damaged(read_offers(&frame))?;
        Some(offers.into_iter().filter(|offer| offer.may_leave() && offer.size <= HASH_LIMIT).collect())
    }

    /// Brings the offer's outputs into the local cache.
    pub async fn download(&self, offer: &Offer, store: &Store) -> Option<()> {
        for digest in offer.blobs().filter(|&digest| !store.has(Shelf::Objects, digest)) {
            let frame = self.get(Shelf::Objects, digest, Some(offer.size)).await??;
            block_in_place(|| {
                let bytes = self.unless_damaged(
                    decompress(&frame, offer.size).filter(|bytes| Digest::of(bytes) == digest),
                )?;
                store.put_blob(Shelf::Objects, digest, &bytes[..]).then_some(())
            })?;
        }
        Some(())
    }

    /// `wake` is called when no upload is left.
    pub fn promise_upload(self: Arc<Self>, wake: Wake) -> Option<Upload> {
        (!self.health.is_down(Use::Writing)).then(|| {
            self.promised.fetch_add(1, Ordering::SeqCst);
            Upload { cache: self, wake }
        })
    }

    pub fn is_uploading(&self) -> bool {
        self.promised.load(Ordering::SeqCst) > 0
    }
}

impl Upload {
    /// The outputs go first, so that nobody finds an offer without them. Of two writers of one record, one
    /// may lose its offer, which costs a compile.
    pub async fn send(self, name: Digest, offer: impl FnOnce() -> Offer, store: &Store) -> Option<()> {
        let cache = &self.cache;
        let _turn = cache.uploads.acquire().await.ok().filter(|_| !cache.health.is_down(Use::Writing))?;
        let offer = block_in_place(offer);
        for digest in offer.blobs() {
            cache.put(Shelf::Objects, digest, &store.blob(Shelf::Objects, digest)?).await?;
        }
        let mut offers = cache
            .get(Shelf::Offers, name, None)
            .await?
            .and_then(|frame| read_offers(&frame))
            .unwrap_or_default();
        offer.join(&mut offers);
        cache.put(Shelf::Offers, name, &seal(&offers)).await
    }
}
