//! Other machines: caches that hold offers, and clusters that run compiles. A fault in one is a warning
//! and a miss. Knows nothing of units or of the graph.

mod access;
mod bucket;
mod cache;
mod cluster;
mod grpc;
mod health;
mod tree;

use std::sync::{Arc, OnceLock};

pub use cache::Cache;
pub use cluster::{Cluster, Finished, Order};
use parking_lot::Mutex;
use rbuild_protocol::{Context, Environment};
use tokio::runtime::{Builder, Runtime};
pub use tree::{Tree, sha256};

use crate::digest::{Digest, KeyBuilder};

/// Each request brings its own settings, and few differ.
const MOST_CONNECTIONS: usize = 8;

/// The daemon drops these from its own environment, which is that of whichever client started it.
pub const PROXY_VARIABLES: [&str; 8] = [
    "https_proxy",
    "HTTPS_PROXY",
    "http_proxy",
    "HTTP_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
];

type Connections<T> = Mutex<Vec<(Digest, Arc<T>)>>;

#[derive(Default)]
pub struct Remotes {
    /// Apart from the daemon's own, so that a shared folder that hangs takes no worker with it.
    runtime: OnceLock<Runtime>,
    caches: Connections<Cache>,
    clusters: Connections<Cluster>,
}

/// The variables that say how to reach a server, and who is asking.
fn access(context: &Context) -> Environment {
    let matters = |name: &[u8]| {
        [&b"AWS_"[..], b"GOOGLE_", b"AZURE_"].iter().any(|prefix| name.starts_with(prefix))
            || PROXY_VARIABLES.iter().any(|proxy| name == proxy.as_bytes())
    };
    Environment(context.environment.0.iter().filter(|(name, _)| matters(name)).cloned().collect())
}

impl Remotes {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but takes minutes less to build")]
    pub fn runtime(&self) -> &Runtime {
        self.runtime.get_or_init(|| {
            let _ = rustls::crypto::ring::default_provider().install_default();
            Builder::new_multi_thread()
                .worker_threads(2)
                .max_blocking_threads(16)
                .enable_all()
                .build()
                .expect("threads can be started")
        })
    }

    fn connect<T>(
        &self,
        known: &Connections<T>,
        context: &Context,
        open: impl FnOnce(&Environment) -> T,
    ) -> Arc<T> {
        let access = access(context);
        let key =
            KeyBuilder::new("connection").value(&(&context.settings.remote, &access, context.umask)).finish();
        let mut known = known.lock();
        if let Some((_, connection)) = known.iter().find(|(other, _)| *other == key) {
            return connection.clone();
        }
        let _inside = self.runtime().enter();
        known.insert(0, (key, Arc::new(open(&access))));
        known.truncate(MOST_CONNECTIONS);
        known[0].1.clone()
    }

    pub fn cache(&self, context: &Context) -> Option<Arc<Cache>> {
        let server = context.settings.remote.cache.as_ref().filter(|_| !context.settings.disabled.cache)?;
        Some(self.connect(&self.caches, context, |access| Cache::open(server, context, access)))
    }

    pub fn cluster(&self, context: &Context) -> Option<Arc<Cluster>> {
        let server = context.settings.remote.cluster.as_ref()?;
        Some(self.connect(&self.clusters, context, |access| {
            Cluster::open(server, &context.settings.remote, access)
        }))
    }

    /// A build begins: servers that have failed may be tried again.
    pub fn renew(&self, is_one_of_many: bool) {
        self.caches.lock().retain(|(_, cache)| is_one_of_many || cache.is_open());
        self.clusters.lock().retain(|(_, cluster)| is_one_of_many || cluster.is_open());
        self.caches.lock().iter().for_each(|(_, cache)| cache.health.renew(is_one_of_many));
        self.clusters.lock().iter().for_each(|(_, cluster)| cluster.health.renew(is_one_of_many));
    }

    /// At most one for each server.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> =
            self.caches.lock().iter().filter_map(|(_, cache)| cache.health.take_warning()).collect();
        warnings.extend(self.clusters.lock().iter().filter_map(|(_, cluster)| cluster.health.take_warning()));
        warnings.dedup_by(|(one, _), (other, _)| one == other);
        warnings.into_iter().map(|(_, warning)| warning).collect()
    }
}
