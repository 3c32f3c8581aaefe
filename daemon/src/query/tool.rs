//! The identity of the program that a command names.

use std::sync::Arc;

use bstr::BString;
use rbuild_protocol::{AsPath, path_bytes};
use salsa::Durability;

use super::Db;
use super::file::{digest, read, unlisted, unlisted_digest};
use crate::cc::command::{NotCached, file_name, is_compiler, is_compiler_cache};
use crate::cc::flags::{Argument, selects_toolchain};
use crate::cc::toolchain::{Family, OVERRIDING_VARIABLES, Purpose, Toolchain, candidates, is_executable};
use crate::digest::{Digest, KeyBuilder};
use crate::files::{Kind, Stamp};
use crate::graph::FileId;
use crate::graph::paths::join;

#[derive(PartialEq, Eq, Hash)]
pub struct ToolName {
    launcher: Option<BString>,
    program: BString,
    pub(super) flags: Vec<BString>,
    purpose: Purpose,
}

#[salsa::input]
pub struct Tool {
    name: Arc<ToolName>,
}

impl Tool {
    pub fn named<'a>(
        db: &dyn Db,
        launcher: &[BString],
        program: &BString,
        arguments: impl Iterator<Item = Argument<'a>>,
        purpose: Purpose,
    ) -> Self {
        let flags = arguments
            .filter(|argument| selects_toolchain(argument.flag))
            .flat_map(Argument::words)
            .map(BString::from)
            .collect();
        let name = ToolName { launcher: launcher.first().cloned(), program: program.clone(), flags, purpose };
        db.this()
            .tools
            .intern(Arc::new(name), |name| Self::builder(name).durability(Durability::NEVER_CHANGE).new(db))
    }
}

#[derive(PartialEq, Eq)]
pub struct Identified {
    pub identity: Digest,
    /// The program's path, or its compiler's if it is a link to ccache.
    pub path: Option<BString>,
    pub is_behind_cache: bool,
    pub toolchain: Arc<Toolchain>,
    pub not_cached: Option<NotCached>,
}

impl Identified {
    pub fn is_clang(&self) -> bool {
        self.toolchain.family == Some(Family::Clang)
    }
}

fn first_executable(db: &dyn Db, places: impl IntoIterator<Item = Vec<u8>>) -> Option<FileId> {
    let this = db.this();
    places.into_iter().map(|path| this.id(&path)).find(|&id| {
        unlisted(db, id).stamp(db).is_some_and(|stamp| stamp.kind == Kind::File)
            && is_executable(&this.absolute(id))
    })
}

fn find(db: &dyn Db, program: &[u8]) -> Option<FileId> {
    first_executable(db, candidates(program, db.this().environment()))
}

fn links_to_cache(db: &dyn Db, program: FileId) -> bool {
    db.this().absolute(program).canonicalize().is_ok_and(|real| is_compiler_cache(&path_bytes(real)))
}

/// The compiler that ccache would run when it is called by a compiler's name.
fn behind_cache(db: &dyn Db, program: &[u8]) -> Option<FileId> {
    let places = candidates(file_name(program), db.this().environment());
    places
        .into_iter()
        .filter_map(|place| first_executable(db, [place]))
        .find(|&found| !links_to_cache(db, found))
}

#[salsa::tracked]
fn script(db: &dyn Db, program: super::file::File) -> Option<BString> {
    const LONGEST_SCRIPT: u64 = 256 << 10;
    program.stamp(db).filter(|stamp| stamp.size <= LONGEST_SCRIPT)?;
    read(db, program).filter(|text| !text.starts_with(b"\x7fELF")).map(BString::from)
}

/// A wrapper is never run to ask it questions. The files and compilers that its text names stand for it.
fn behind_wrapper(db: &dyn Db, wrapper: FileId, identity: &mut KeyBuilder) -> Vec<FileId> {
    const MOST_FILES: usize = 64;
    let (this, mut files, mut compilers, mut next) = (db.this(), vec![wrapper], Vec::new(), 0);
    while let Some(&file) = files.get(next).filter(|_| next < MOST_FILES) {
        next += 1;
        identity.digest(unlisted_digest(db, file));
        let Some(text) = script(db, unlisted(db, file)) else { continue };
        for word in text.split(|byte| byte.is_ascii_whitespace() || b"\"'=;()[]{},`!".contains(byte)) {
            let word = word.strip_prefix(b"-").filter(|word| !word.contains(&b'-')).unwrap_or(word);
            if !is_compiler(word) && !word.starts_with(b"/") {
                continue;
            }
            match find(db, word).filter(|found| !files.contains(found) && !compilers.contains(found)) {
                Some(found) if is_compiler(word) && script(db, unlisted(db, found)).is_none() => {
                    compilers.push(found)
                }
                Some(found) if !this.paths.get(found).starts_with(b"/dev/") => files.push(found),
                _ => {}
            }
        }
    }
    compilers
}

/// Starts the probe that [`identify`] will ask for, so that it runs while other work does.
pub fn identify_early(db: &dyn Db, tool: Tool) {
    let (this, name) = (db.this(), tool.name(db).clone());
    let is_known_name = name.purpose == Purpose::Archive || is_compiler(&name.program);
    let is_itself = |&program: &FileId| {
        is_known_name && !links_to_cache(db, program) && script(db, unlisted(db, program)).is_none()
    };
    let Some(program) = find(db, &name.program).filter(is_itself) else { return };
    let (services, program, root, environment) =
        (this.services.clone(), this.paths.get(program), this.root.clone(), this.environment().clone());
    let busy = services.workers.busy();
    std::thread::spawn(move || {
        services.toolchain((&program, &name.flags, name.purpose), &root, &environment, |path| {
            Stamp::of(join(&root, path).as_path())
        });
        drop(busy);
    });
}

#[salsa::tracked]
pub fn identify(db: &dyn Db, tool: Tool) -> Identified {
    let (this, name) = (db.this(), tool.name(db));
    let environment = this.environment();
    let mut identity = KeyBuilder::new("tool");
    if let Some(launcher) = name.launcher.as_ref().and_then(|launcher| find(db, launcher)) {
        behind_wrapper(db, launcher, &mut identity);
    }
    let mut program = find(db, &name.program);
    let is_behind_cache = program.is_some_and(|program| links_to_cache(db, program));
    if is_behind_cache {
        program = behind_cache(db, &name.program);
    }
    let is_known_name = name.purpose == Purpose::Archive || is_compiler(&name.program);
    let wrapper = program.filter(|&program| !is_known_name || script(db, unlisted(db, program)).is_some());
    let programs =
        wrapper.map_or_else(|| Vec::from_iter(program), |wrapper| behind_wrapper(db, wrapper, &mut identity));
    let toolchains = programs.into_iter().map(|program| {
        let stamp = |path: &[u8]| {
            let file = unlisted(db, this.id(path));
            if file.kind(db) == Some(Kind::Folder) {
                this.tracker.borrow_mut().always_poll(file.id(db));
            }
            file.stamp(db)
        };
        identity.digest(digest(db, unlisted(db, program)));
        let toolchain = this.services.toolchain(
            (&this.paths.get(program), &name.flags, name.purpose),
            &this.root,
            environment,
            stamp,
        );
        identity.digest(toolchain.identity);
        toolchain
    });
    let toolchain = toolchains.collect::<Vec<_>>().into_iter().next().unwrap_or_default();
    let overrides = environment.only(OVERRIDING_VARIABLES);
    identity.value(&overrides);
    let not_cached = match overrides.0.first() {
        _ if wrapper.is_some() => Some(NotCached::Wrapper(name.program.clone())),
        _ if name.purpose == Purpose::Archive && program.is_some() => None,
        _ if toolchain.family.is_none() => Some(NotCached::UnknownCompiler(name.program.clone())),
        _ if toolchain.reads_configuration => Some(NotCached::CompilerConfiguration),
        _ if name.purpose == Purpose::Link && !toolchain.lists_inputs => Some(NotCached::LinkerListsNoInputs),
        overriding => overriding.map(|(variable, _)| NotCached::Variable(variable.clone())),
    };
    let path = program.map(|program| this.paths.get(program)[..].into());
    Identified { identity: identity.finish(), path, is_behind_cache, toolchain, not_cached }
}
