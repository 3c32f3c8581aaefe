//! The stamps on which a workspace's knowledge rested when it ended. While they hold, its last answer stands,
//! and a client need not wait for a new daemon to repeat it.
//!
//! `.rbuild/checkpoint` is one sealed [`Checkpoint`]. It holds only for the very `rbuildd` that wrote it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::frame::Greeting;
use crate::stamp::{Observation, Stamp};
use crate::{AsPath, BuildOptions, Context, codec, cores, system};

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// The names of those that matter.
    pub variables: Vec<String>,
    /// A command has asked for this very processor's instructions.
    pub is_native: bool,
    pub conditions: [u8; 32],
    /// The targets for which nothing was left to do.
    pub finished: Option<Targets>,
    pub has_warnings: bool,
    pub files: Vec<(BString, Observation)>,
    /// The rest, which only the daemon reads.
    pub knowledge: BString,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Targets {
    names: Vec<BString>,
    /// Where the user stood, if names may be paths from there.
    start: Option<BString>,
}

impl Targets {
    pub fn of(context: &Context, options: &BuildOptions) -> Self {
        let has_paths = options.takes_any_file && !options.targets.is_empty();
        Self { names: options.targets.clone(), start: has_paths.then(|| context.started_in.clone()) }
    }
}

impl Checkpoint {
    pub fn path(context: &Context) -> PathBuf {
        context.directory.as_path().join(".rbuild/checkpoint")
    }

    /// A digest of all that it depends on besides `files`. `journal` is the stamp of the daemon's records.
    pub fn conditions(&self, context: &Context, daemon: Greeting, journal: Option<Stamp>) -> [u8; 32] {
        let Context { directory, manifest, profile, settings, environment, .. } = context;
        let variables = environment.only(&Vec::from_iter(self.variables.iter().map(String::as_str)));
        let world = self.is_native.then(system::world);
        let conditions = (daemon.0, journal, world, directory, manifest, profile, settings, variables);
        blake3::hash(&codec::encode(&conditions)).into()
    }

    /// None unless it was written under the same conditions.
    pub fn read(context: &Context, daemon: Greeting) -> Option<Self> {
        let path = Self::path(context);
        let checkpoint: Self = codec::unseal(&std::fs::read(&path).ok()?)?;
        let journal = Stamp::of(&path.with_file_name("journal"));
        (checkpoint.conditions == checkpoint.conditions(context, daemon, journal)).then_some(checkpoint)
    }

    /// Whether the build has nothing to do, and nothing to say.
    pub fn answers(&self, context: &Context, options: &BuildOptions) -> bool {
        if self.finished != Some(Targets::of(context, options))
            || self.has_warnings && options.recalls_warnings
        {
            return false;
        }
        let (directory, has_news) = (context.directory.as_path(), AtomicBool::new(false));
        cores::share_out_small(&self.files, |(path, seen)| {
            if !has_news.load(Ordering::Relaxed) && !seen.holds(Stamp::of(&directory.join(path.as_path()))) {
                has_news.store(true, Ordering::Relaxed);
            }
        });
        !has_news.into_inner()
    }
}
