//! What the clients and the daemon share: wire types, framing, where the socket is, how a job
//! is started, and how long an answer stands. Knows nothing of builds.

pub mod address;
pub mod checkpoint;
pub mod codec;
pub mod cores;
pub mod frame;
mod job;
mod path;
mod reply;
mod request;
pub mod settings;
pub mod stamp;
pub mod system;

pub use job::{CAPTURE_LIMIT, Exit, Job, JobId, Process};
pub use path::{AsPath, path_bytes};
pub use reply::{Level, Outcome, Program, Progress, Reply, Status, Step, StepKind, Summary};
pub use request::{
    BuildOptions, CacheCommand, Command, Context, DebugInfo, Disabled, Environment, RemoteSettings, Report,
    Request, Server, Settings, Stage,
};
