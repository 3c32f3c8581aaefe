//! Keeps the graph true of the manifest, and of the dyndep files that add to it.

use bstr::{BString, ByteSlice};
use rbuild_protocol::{Context, Environment};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Project;
use crate::digest::Digest;
use crate::files::{Kind, Stamp, now};
use crate::frontend::ninja::{self, MANIFEST_LIMIT, dyndep};
use crate::frontend::toml;
use crate::graph::{Action, ActionId, FileId};

/// The top file, with the profile and variables that shape the graph.
type Name = (BString, Option<String>, Environment);

fn name(context: &Context) -> Name {
    let variables = context.environment.only(if context.profile.is_some() { toml::VARIABLES } else { &[] });
    (context.manifest.clone(), context.profile.clone(), variables)
}

#[derive(Default)]
pub struct Manifests {
    /// Once it has been read without error.
    loaded: Option<Name>,
    files: FxHashMap<FileId, Version>,
    suspects: FxHashSet<FileId>,
    dyndeps: FxHashMap<FileId, Dyndep>,
}

/// What the graph has taken from a file.
#[derive(Clone, Copy)]
pub enum Version {
    Stamp(Option<Stamp>),
    Contents(Digest),
    Presence(bool),
    Listing(Digest),
}

impl Version {
    /// A large manifest is hashed only if it was so new at `time` that its stamp proves nothing.
    pub fn of(stamp: Option<Stamp>, time: i64, text: &[u8]) -> Self {
        if stamp.is_some_and(|stamp| stamp.is_racy(time)) {
            Self::Contents(Digest::of(text))
        } else {
            Self::Stamp(stamp)
        }
    }
}

#[derive(Default)]
struct Dyndep {
    users: Vec<ActionId>,
    applied: Option<Digest>,
}

impl Manifests {
    pub fn has_read(&self, file: FileId) -> bool {
        matches!(self.files.get(&file), Some(Version::Stamp(_) | Version::Contents(_)))
    }

    pub fn has_dyndeps(&self) -> bool {
        !self.dyndeps.is_empty()
    }

    pub fn notice(&mut self, file: FileId) {
        if self.files.contains_key(&file) {
            self.suspects.insert(file);
        }
    }
}

/// As the C library words it.
pub fn reason(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

impl Project {
    pub(super) fn read_manifest(&self, file: FileId) -> Result<Vec<u8>, String> {
        if self.db.stamp(file).is_some_and(|stamp| stamp.size > MANIFEST_LIMIT) {
            return Err(format!("it is over the limit of {} GiB", MANIFEST_LIMIT >> 30));
        }
        if self.db.stamp(file).is_some_and(|stamp| stamp.kind == Kind::Special)
            && *self.db.paths.get(file) != *b"/dev/null"
        {
            return Err("it is no regular file".into());
        }
        std::fs::read(self.db.absolute(file)).map_err(|error| reason(&error))
    }

    fn is_as_loaded(&self, file: FileId) -> bool {
        match self.manifests.files[&file] {
            Version::Stamp(stamp) => stamp == self.db.stamp(file),
            Version::Contents(digest) => digest == self.db.digest(file),
            Version::Presence(exists) => exists == self.db.stamp(file).is_some(),
            Version::Listing(digest) => digest == self.listing_digest(file),
        }
    }

    pub fn is_manifest_outdated(&mut self) -> bool {
        if !std::mem::take(&mut self.manifests.suspects).into_iter().all(|file| self.is_as_loaded(file)) {
            self.manifests.loaded = None;
            self.edits += 1;
        }
        self.manifests.loaded.is_none()
    }

    pub(super) fn has_loaded(&mut self, context: &Context) -> bool {
        !self.is_manifest_outdated() && self.manifests.loaded == Some(name(context))
    }

    /// Says whether the manifest was read anew.
    pub fn load(&mut self, context: &Context) -> Result<bool, String> {
        if self.has_loaded(context) {
            return Ok(false);
        }
        (self.manifests.loaded, self.resumption.last_success) = (None, None);
        let (graph, files) = match &context.profile {
            Some(profile) => self.load_toml(context, profile)?,
            None => {
                let mut files = FxHashMap::default();
                let graph = ninja::parse(&self.db.paths, &context.manifest, &mut |file| {
                    let (stamp, time) = (self.db.stamp(file), now());
                    self.read_manifest(file)
                        .inspect(|text| _ = files.insert(file, Version::of(stamp, time, text)))
                })?;
                (graph, files)
            }
        };
        let mut dyndeps = FxHashMap::<FileId, Dyndep>::default();
        for (file, action) in graph.actions.iter().filter_map(|action| Some((action.dyndep?, action.id()))) {
            dyndeps.entry(file).or_default().users.push(action);
        }
        self.manifests =
            Manifests { loaded: Some(name(context)), files, suspects: FxHashSet::default(), dyndeps };
        self.graph = graph;
        self.index.reset();
        Ok(true)
    }

    /// For a regeneration that has just ended.
    pub fn refresh_manifests(&mut self) {
        self.graph.manifests.clone().into_iter().for_each(|file| self.refresh(file, None));
    }

    /// `build.ninja:12`
    pub fn place(&self, action: &Action) -> Option<String> {
        let file = *self.graph.manifests.get(action.place.manifest as usize)?;
        let text = self.read_manifest(file).ok()?;
        Some(format!(
            "{}:{}",
            self.show(file),
            text.get(..action.place.offset as usize)?.find_iter("\n").count() + 1
        ))
    }

    /// Applies `file` if it is a dyndep file. It is up to date.
    pub fn load_dyndep(&mut self, file: FileId) -> Result<(), String> {
        let Some(Dyndep { users, applied }) = self.manifests.dyndeps.get(&file) else { return Ok(()) };
        let digest = Some(self.db.digest(file));
        if *applied != digest {
            let users = users.clone();
            let text = self
                .read_manifest(file)
                .map_err(|error| format!("loading '{}': {error}", self.show(file)))?;
            self.unload_dyndep(file);
            dyndep::apply(&mut self.graph, &self.db.paths, file, &text, &users)?;
            users.iter().for_each(|&user| self.index.unprepare(&self.graph, user));
            self.manifests.dyndeps.entry(file).or_default().applied = digest;
        }
        Ok(())
    }

    /// What an outdated dyndep file says may be a cycle, or name files that are gone.
    pub fn unload_dyndep(&mut self, file: FileId) {
        let Some(dyndep) = self.manifests.dyndeps.get_mut(&file).filter(|dyndep| dyndep.applied.is_some())
        else {
            return;
        };
        dyndep.applied = None;
        for &user in &dyndep.users {
            self.index.unprepare(&self.graph, user);
            self.graph.retract(user);
        }
    }
}
