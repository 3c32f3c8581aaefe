//! The true inputs of an archive and of a link.

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashSet;

use super::Db;
use super::file::{File, digest, probe, read, unlisted, unlisted_digest};
use super::task::{Key, Task, declared_output, start_key};
use super::tool::{Identified, Tool, identify};
use crate::cc::archive::Archive;
use crate::cc::binary;
use crate::cc::command::{NotCached, is_compiler};
use crate::cc::flags::arguments;
use crate::cc::link::{Link, is_shared_library, rivals};
use crate::cc::toolchain::{Family, LINK_VARIABLES, Purpose};
use crate::digest::{Digest, KeyBuilder};
use crate::graph::FileId;
use crate::graph::paths::{join, split};
use crate::services::is_system_file;

/// All that a linker takes from a file: a shared library's interface, a thin archive's members, or
/// else its bytes.
#[salsa::tracked(returns(copy))]
pub fn link_input(db: &dyn Db, file: File) -> Digest {
    let (this, whole) = (db.this(), digest(db, file));
    let path = this.paths.get(file.id(db));
    if is_system_file(&path) {
        return whole;
    }
    if is_shared_library(&path) {
        return read(db, file).and_then(|bytes| binary::interface(&bytes)).unwrap_or(whole);
    }
    if !path.ends_with(b".a") || !binary::is_thin_archive(&this.absolute(file.id(db))) {
        return whole;
    }
    let mut key = KeyBuilder::new("thin archive");
    for member in binary::member_names(&read(db, file).unwrap_or_default()) {
        key.digest(unlisted_digest(db, this.id(&join(split(&path).0, &member))));
    }
    key.digest(whole).finish()
}

fn without_repeats(files: impl Iterator<Item = FileId>) -> impl Iterator<Item = FileId> {
    let mut seen = FxHashSet::default();
    files.filter(move |&file| seen.insert(file))
}

#[derive(PartialEq, Eq)]
pub struct ArchiveShape {
    pub output: FileId,
    pub members: Box<[FileId]>,
    pub is_thin: bool,
    pub(super) tools: Vec<Tool>,
    words: Digest,
}

impl ArchiveShape {
    pub(super) fn of(db: &dyn Db, task: Task, archive: &Archive) -> Option<Self> {
        let programs = [archive.program()].into_iter().chain(&archive.ranlib);
        Some(Self {
            output: declared_output(db, task, &archive.output)
                .filter(|_| task.fields(db).outputs.len() == 1)?,
            members: archive.members.iter().map(|member| db.this().id(member)).collect(),
            is_thin: archive.is_thin(),
            tools: programs
                .map(|program| Tool::named(db, &[], program, None.into_iter(), Purpose::Archive))
                .collect(),
            words: KeyBuilder::new("archive")
                .bytes(archive.mode())
                .bytes(&archive.output)
                .list(&archive.members)
                .finish(),
        })
    }

    pub fn tools<'db>(&self, db: &'db dyn Db) -> impl Iterator<Item = &'db Identified> {
        self.tools.iter().map(move |&name| identify(db, name))
    }

    pub fn uses_binutils(&self, db: &dyn Db) -> bool {
        self.tools(db)
            .all(|tool| tool.toolchain.family == Some(Family::Binutils) && tool.not_cached.is_none())
    }

    pub(super) fn recipe(&self, db: &dyn Db) -> Digest {
        let identities: Vec<Digest> = self.tools(db).map(|tool| tool.identity).collect();
        KeyBuilder::new("archive").digest(self.words).value(&identities).finish()
    }

    pub(super) fn known_inputs(&self, db: &dyn Db, declared: &[FileId]) -> Vec<(FileId, Digest)> {
        let is_declared: FxHashSet<&FileId> = declared.iter().collect();
        let file = |id| if is_declared.contains(&id) { db.this().file(id) } else { unlisted(db, id) };
        without_repeats(self.members.iter().chain(declared).copied())
            .map(|id| (id, link_input(db, file(id))))
            .collect()
    }

    pub(super) fn key(&self, db: &dyn Db, task: Task) -> Key {
        let not_cached = self.tools(db).find_map(|tool| tool.not_cached.clone());
        Key::plain(start_key(db, task).finish(), not_cached)
    }
}

#[derive(PartialEq, Eq)]
pub struct LinkShape {
    pub outputs: Box<[FileId]>,
    pub has_post_build: bool,
    pub(super) tool: Tool,
    pub inputs: Box<[FileId]>,
    pub(super) named_files: Box<[FileId]>,
    /// The names after `-l`.
    wanted: Vec<BString>,
    folders: Vec<BString>,
    words: Digest,
    not_cached: Option<NotCached>,
}

impl LinkShape {
    pub(super) fn of(db: &dyn Db, task: Task, link: &Link) -> Option<Self> {
        let (this, fields, call) = (db.this(), task.fields(db), &link.call);
        let name = Tool::named(db, &call.launcher, &call.program, arguments(&call.arguments), Purpose::Link);
        // Any program can take objects and `-o`.
        let has_object = link.inputs.iter().any(|input| input.ends_with(b".o"));
        if !is_compiler(&call.program) && (!has_object || identify(db, name).toolchain.family.is_none()) {
            return None;
        }
        let mut outputs = vec![declared_output(db, task, &link.output)?];
        outputs
            .extend(link.depfile.as_ref().filter(|_| fields.keeps_depfile).map(|depfile| this.id(depfile)));
        let mut not_cached = link.not_cached.clone();
        if link.post_build.is_none() && fields.outputs.len() > 1 {
            outputs = without_repeats(outputs.into_iter().chain(fields.outputs.iter().copied())).collect();
            not_cached.get_or_insert(NotCached::OtherOutputs);
        }
        Some(Self {
            outputs: outputs.into(),
            has_post_build: link.post_build.is_some(),
            tool: name,
            inputs: link.inputs.iter().map(|path| this.id(path)).collect(),
            named_files: link.named_files.iter().map(|path| this.id(path)).collect(),
            wanted: link.libraries.clone(),
            folders: link.folders.iter().filter(|folder| !folder.is_empty()).cloned().collect(),
            words: KeyBuilder::new("link")
                .list(&call.launcher)
                .bytes(&call.program)
                .list(&call.arguments)
                .finish(),
            not_cached,
        })
    }

    pub fn tool<'db>(&self, db: &'db dyn Db) -> &'db Identified {
        identify(db, self.tool)
    }

    fn input(&self, db: &dyn Db, file: File) -> Digest {
        // Only a linker that lists its libraries, and is told nothing unknown, can be checked afterwards.
        let tool = self.tool(db);
        let is_understood =
            tool.not_cached.is_none() && matches!(self.not_cached, None | Some(NotCached::OtherOutputs));
        let reads_it_all = !(tool.toolchain.links_by_interface && is_understood)
            && is_shared_library(&db.this().paths.get(file.id(db)));
        if reads_it_all { digest(db, file) } else { link_input(db, file) }
    }

    pub(super) fn recipe(&self, db: &dyn Db) -> Digest {
        let variables = db.this().environment().only(LINK_VARIABLES);
        KeyBuilder::new("link").digest(self.words).digest(self.tool(db).identity).value(&variables).finish()
    }

    pub(super) fn known_inputs(&self, db: &dyn Db, declared: &[FileId]) -> Vec<(FileId, Digest)> {
        let is_declared: FxHashSet<&FileId> = declared.iter().collect();
        let file = |id| if is_declared.contains(&id) { db.this().file(id) } else { unlisted(db, id) };
        let inputs = without_repeats(self.inputs.iter().chain(declared).copied())
            .map(|id| (id, self.input(db, file(id))));
        inputs.chain(self.named_files.iter().map(|&id| (id, unlisted_digest(db, id)))).collect()
    }

    /// Of the files that the linker lists, those that it found by itself. Temporary ones are gone.
    pub fn searched_for(&self, db: &dyn Db, listed: impl Iterator<Item = FileId>) -> Vec<FileId> {
        let given: FxHashSet<&FileId> = self.inputs.iter().collect();
        without_repeats(listed)
            .filter(|file| !given.contains(file) && db.this().absolute(*file).is_file())
            .collect()
    }

    /// For a linker that lists nothing: every library that `-l` could mean.
    pub fn possible_libraries(&self, db: &dyn Db) -> Vec<FileId> {
        let names = self.wanted.iter().flat_map(|name| {
            name.strip_prefix(b":")
                .map_or_else(|| rivals(&[b"lib", &name[..], b".a"].concat()), |file| vec![file.to_vec()])
        });
        let places: Vec<FileId> = names
            .flat_map(|name| {
                self.folders(db).into_iter().map(move |folder| db.this().id(&join(folder, &name)))
            })
            .collect();
        self.searched_for(db, places.into_iter())
    }

    fn folders<'a>(&'a self, db: &'a dyn Db) -> Vec<&'a [u8]> {
        let listed = ["LIBRARY_PATH", "LD_RUN_PATH", "LD_LIBRARY_PATH"]
            .into_iter()
            .filter_map(|name| db.this().environment().get(name));
        let own = self.folders.iter().chain(&self.tool(db).toolchain.folders).map(|folder| &folder[..]);
        own.chain(listed.flat_map(|list| list.split_str(":"))).collect()
    }

    /// The shared libraries of this project, or of the user, that the link reads.
    pub fn libraries(&self, db: &dyn Db, discovered: &[FileId]) -> Vec<FileId> {
        let is_library = |path: &[u8]| is_shared_library(path) && !is_system_file(path);
        without_repeats(self.inputs.iter().chain(discovered).copied())
            .filter(|&file| is_library(&db.this().paths.get(file)))
            .collect()
    }

    /// A library that is named once more among the discovered files counts with all its bytes: the
    /// program shares a definition with it.
    pub fn discovered_versions(&self, db: &dyn Db, discovered: &[FileId]) -> Vec<(FileId, Digest)> {
        let mut seen: FxHashSet<FileId> = self.inputs.iter().copied().collect();
        let version = |&id| {
            (id, if seen.insert(id) { self.input(db, db.this().file(id)) } else { db.this().digest(id) })
        };
        discovered.iter().map(version).collect()
    }

    pub(super) fn key(&self, db: &dyn Db, task: Task, discovered: &[FileId]) -> Key {
        let (this, tool, folders) = (db.this(), self.tool(db), self.folders(db));
        let mut key = start_key(db, task);
        for (id, version) in self.discovered_versions(db, discovered) {
            let path = this.paths.get(id);
            key.bytes(&path).digest(version);
            for name in rivals(&path) {
                // The link's own output, and so its first run, must not change its key.
                let places = folders
                    .iter()
                    .map(|folder| this.id(&join(folder, &name)))
                    .filter(|place| !self.outputs.contains(place));
                for place in places.filter(|&place| probe(db, place).is_some()) {
                    key.bytes(this.paths.get(place));
                }
            }
        }
        let not_cached = self.not_cached.clone().or_else(|| tool.not_cached.clone());
        Key::plain(key.finish(), not_cached)
    }
}
