//! An action as the queries see it, and its key.

use std::sync::Arc;

use bstr::BString;
use salsa::Setter;

use super::file::{read, unlisted};
use super::link::{ArchiveShape, LinkShape};
use super::tool::Tool;
use super::unit::UnitShape;
use super::{Database, Db};
use crate::cc::command::{self, NotCached, Recognised};
use crate::digest::Digest;
use crate::graph::FileId;
use crate::graph::paths::{canonical, tidy};
use crate::source::scan::Traits;
use crate::store::Shelf;

#[derive(PartialEq, Eq)]
pub struct TaskFields {
    pub command: BString,
    /// The path and contents of the response file that is written before the command runs.
    pub response: Option<(BString, BString)>,
    pub outputs: Box<[FileId]>,
    /// Its dirtying inputs, with phony targets replaced by what they stand for.
    pub inputs: Box<[FileId]>,
    /// The command's depfile stays for others to read, and so is an output.
    pub keeps_depfile: bool,
}

#[salsa::input]
pub struct Task {
    pub fields: TaskFields,
    /// What the command read when it last ran.
    pub discovered: Arc<[FileId]>,
}

impl Task {
    pub fn update(self, db: &mut Database, fields: TaskFields) {
        if *self.fields(db) != fields {
            self.set_fields(db).to(fields);
        }
    }

    pub fn discover(self, db: &mut Database, discovered: Arc<[FileId]>) {
        if *self.discovered(db) != discovered {
            self.set_discovered(db).to(discovered);
        }
    }
}

#[derive(PartialEq, Eq)]
pub enum Shape {
    Unit(UnitShape),
    Archive(ArchiveShape),
    Link(LinkShape),
    Opaque,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Key {
    pub digest: Digest,
    /// For a unit, what it would be in any checkout with the same text. Their objects can still differ.
    pub portable: Digest,
    pub not_cached: Option<NotCached>,
    /// Of all the files of a unit.
    pub traits: Traits,
}

impl Key {
    /// For an action whose key has its paths as they are spelled.
    pub(super) fn plain(digest: Digest, not_cached: Option<NotCached>) -> Self {
        Self { digest, portable: digest, not_cached, traits: Traits::default() }
    }
}

/// Not memoized: all the words of all the commands would double the daemon's memory.
pub fn recognise(db: &dyn Db, task: Task) -> Option<Recognised> {
    let fields = task.fields(db);
    command::recognise(&fields.command, &|path| match &fields.response {
        Some((own, contents)) if tidy(own) == tidy(path) => Some(contents.to_vec()),
        _ => read(db, unlisted(db, db.this().id(path))),
    })
}

/// The declared output that `path` names.
pub(super) fn declared_output(db: &dyn Db, task: Task, path: &[u8]) -> Option<FileId> {
    let (this, outputs) = (db.this(), &task.fields(db).outputs);
    let relative = path.strip_prefix(&this.root[..]).and_then(|rest| rest.strip_prefix(b"/"));
    let mut spellings =
        [path].into_iter().chain(relative).filter_map(|path| this.paths.find(&canonical(path)));
    spellings.find(|file| outputs.contains(file)).filter(|_| !command::is_device(path))
}

#[salsa::tracked]
pub fn shape(db: &dyn Db, task: Task) -> Shape {
    let shape = match recognise(db, task) {
        Some(Recognised::Compile(compile)) => UnitShape::of(db, task, compile).map(Shape::Unit),
        Some(Recognised::Archive(archive)) => ArchiveShape::of(db, task, &archive).map(Shape::Archive),
        Some(Recognised::Link(link)) => LinkShape::of(db, task, &link).map(Shape::Link),
        None => None,
    };
    shape.unwrap_or(Shape::Opaque)
}

impl Shape {
    pub fn shelf(&self) -> Shelf {
        if matches!(self, Self::Unit(_)) { Shelf::Objects } else { Shelf::Links }
    }

    pub fn unit(&self) -> Option<&UnitShape> {
        if let Self::Unit(unit) = self { Some(unit) } else { None }
    }

    pub fn linking_tools(&self) -> &[Tool] {
        match self {
            Self::Archive(archive) => &archive.tools,
            Self::Link(link) => std::slice::from_ref(&link.tool),
            Self::Unit(_) | Self::Opaque => &[],
        }
    }

    /// The files that the command names, whether or not the action declares them.
    pub fn named_inputs(&self) -> Vec<FileId> {
        match self {
            Self::Archive(archive) => archive.members.to_vec(),
            Self::Link(link) => [&link.inputs[..], &link.named_files].concat(),
            other => other.guessed_inputs().to_vec(),
        }
    }

    /// The files that flags name. The command may write one that rbuild takes it to read.
    pub fn guessed_inputs(&self) -> &[FileId] {
        match self {
            Self::Unit(unit) => &unit.named_files,
            Self::Link(link) => &link.named_files,
            Self::Archive(_) | Self::Opaque => &[],
        }
    }

    /// What the command writes, and the cache holds.
    pub fn outputs(&self) -> &[FileId] {
        match self {
            Self::Unit(unit) => &unit.outputs,
            Self::Archive(archive) => std::slice::from_ref(&archive.output),
            Self::Link(link) => &link.outputs,
            Self::Opaque => &[],
        }
    }
}

/// The command, its tools and the variables that they read.
#[salsa::tracked(returns(copy))]
pub fn recipe(db: &dyn Db, task: Task) -> Digest {
    match shape(db, task) {
        Shape::Unit(unit) => unit.recipe(db),
        Shape::Archive(archive) => archive.recipe(db),
        Shape::Link(link) => link.recipe(db),
        Shape::Opaque => Digest::ABSENT,
    }
}

/// The inputs that are known before the command runs, as its key sees them.
pub fn known_inputs(db: &dyn Db, task: Task) -> Vec<(FileId, Digest)> {
    let declared = &task.fields(db).inputs;
    match shape(db, task) {
        Shape::Unit(unit) => unit.known_inputs(db, declared),
        Shape::Archive(archive) => archive.known_inputs(db, declared),
        Shape::Link(link) => link.known_inputs(db, declared),
        Shape::Opaque => Vec::new(),
    }
}

/// The key that the action has if its command reads `discovered`.
pub fn key_with(db: &dyn Db, task: Task, discovered: &[FileId]) -> Key {
    match shape(db, task) {
        Shape::Unit(unit) => unit.key(db, task, discovered, &[]),
        Shape::Archive(archive) => archive.key(db, task),
        Shape::Link(link) => link.key(db, task, discovered),
        Shape::Opaque => Key::plain(Digest::ABSENT, None),
    }
}

#[salsa::tracked]
pub fn key(db: &dyn Db, task: Task) -> Key {
    key_with(db, task, task.discovered(db))
}

/// Starts a key with the recipe and the known inputs.
pub(super) fn start_key(db: &dyn Db, task: Task) -> crate::digest::KeyBuilder {
    let mut key = crate::digest::KeyBuilder::new("action");
    key.digest(recipe(db, task));
    let inputs = known_inputs(db, task);
    key.number(inputs.len() as u64);
    for (_, digest) in inputs {
        key.digest(digest);
    }
    key
}
