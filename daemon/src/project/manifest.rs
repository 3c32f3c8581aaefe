//! Keeps the graph true of the manifest, and of the dyndep files that add to it.

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashMap;

use super::Project;
use crate::digest::Digest;
use crate::files::{Stamp, now};
use crate::frontend::ninja::{self, MANIFEST_LIMIT, dyndep};
use crate::graph::{Action, ActionId, FileId};

#[derive(Default)]
pub struct Manifests {
    /// The top file, once it has been read without error.
    loaded: Option<BString>,
    /// Each file's stamp, and its digest if it was so new that the stamp proves nothing.
    files: FxHashMap<FileId, (Option<Stamp>, Option<Digest>)>,
    suspects: Vec<FileId>,
    dyndeps: FxHashMap<FileId, Dyndep>,
}

#[derive(Default)]
struct Dyndep {
    users: Vec<ActionId>,
    applied: Option<Digest>,
}

impl Manifests {
    pub fn notice(&mut self, file: FileId) {
        if self.files.contains_key(&file) && !self.suspects.contains(&file) {
            self.suspects.push(file);
        }
    }
}

/// As the C library words it.
pub fn reason(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

impl Project {
    fn read_manifest(&self, file: FileId) -> Result<Vec<u8>, String> {
        if self.db.stamp(file).is_some_and(|stamp| stamp.size > MANIFEST_LIMIT) {
            return Err(format!("it is over the limit of {} GiB", MANIFEST_LIMIT >> 30));
        }
        std::fs::read(self.db.absolute(file)).map_err(|error| reason(&error))
    }

    /// Says whether the manifest was read anew.
    pub fn load(&mut self, name: &BString) -> Result<bool, String> {
        let is_unchanged = |file: &FileId| match self.manifests.files[file] {
            (_, Some(digest)) => digest == self.db.digest(*file),
            (stamp, None) => stamp == self.db.stamp(*file),
        };
        let is_current =
            self.manifests.loaded.as_ref() == Some(name) && self.manifests.suspects.iter().all(is_unchanged);
        self.manifests.suspects.clear();
        if is_current {
            return Ok(false);
        }
        self.manifests.loaded = None;
        let mut files = FxHashMap::default();
        let graph = ninja::parse(&self.db.paths, name, &mut |file| {
            let (stamp, time) = (self.db.stamp(file), now());
            let text = self.read_manifest(file)?;
            files.insert(file, (stamp, stamp.filter(|stamp| stamp.is_racy(time)).map(|_| Digest::of(&text))));
            Ok(text)
        })?;
        let mut dyndeps = FxHashMap::<FileId, Dyndep>::default();
        for (file, action) in graph.actions.iter().filter_map(|action| Some((action.dyndep?, action.id()))) {
            dyndeps.entry(file).or_default().users.push(action);
        }
        self.manifests = Manifests { loaded: Some(name.clone()), files, suspects: Vec::new(), dyndeps };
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
