//! The true inputs of a compile.

use std::sync::Arc;

use bstr::BString;
use rustc_hash::FxHashMap;
use salsa::Durability;

use super::Db;
use super::file::{digest, scan, unlisted_digest};
use super::include::{Search, follow_all, header, header_version, search_path};
use super::task::{Key, Task, declared_output, start_key};
use super::tool::{Identified, Tool, identify};
use crate::cc::command::NotCached;
use crate::cc::compile::{Compile, Listing};
use crate::cc::language::Language;
use crate::cc::setup::Setup;
use crate::cc::toolchain::{COMPILE_VARIABLES, Family, Purpose};
use crate::digest::{Digest, KeyBuilder};
use crate::graph::FileId;
use crate::graph::paths::{split, tidy};
use crate::reuse::PATH_RULES;
use crate::reuse::flags::Sensitivity;
use crate::source::scan::{Include, Role, Scan, Traits};

#[salsa::input]
pub struct SetupInput {
    pub setup: Arc<Setup>,
    #[returns(copy)]
    pub tool: Tool,
}

#[derive(PartialEq, Eq)]
pub struct UnitShape {
    pub setup: SetupInput,
    pub source: FileId,
    /// Where the command does not spell it as its id does.
    spelled_source: Option<Arc<[u8]>>,
    /// The object first.
    pub outputs: Box<[FileId]>,
    /// The compiler will list system headers too.
    pub lists_all: bool,
    /// Its depfile stays, and is its last output.
    pub keeps_depfile: bool,
    pub names_its_output: bool,
    pub makes_precompiled_header: bool,
    pub(super) named_files: Box<[FileId]>,
    /// Of the words that are not in `setup`, as far as they matter.
    own_words: Digest,
    not_cached: Option<NotCached>,
}

/// An earlier version of one of a unit's files.
pub type Earlier = (FileId, Digest, Arc<Scan>);

#[salsa::tracked(returns(copy))]
pub fn setup_digest(db: &dyn Db, input: SetupInput) -> Digest {
    let (setup, environment, checkout) = (input.setup(db), db.this().environment(), &db.this().checkout);
    let mut key = KeyBuilder::new("setup");
    key.list(setup.command().iter().map(|word| checkout.portable(word)));
    key.bytes(setup.language.name()).digest(identify(db, input.tool(db)).identity);
    key.value(&environment.only(COMPILE_VARIABLES));
    if setup.names_its_directory() {
        key.list(environment.get("PWD").map(|directory| checkout.portable(directory)));
    }
    key.finish()
}

/// For a unit whose depfile does not stay.
#[salsa::tracked(returns(copy))]
pub fn sensitivity(db: &dyn Db, input: SetupInput) -> Sensitivity {
    Sensitivity::of(input.setup(db), &identify(db, input.tool(db)).toolchain)
}

/// What the command line itself includes.
fn implied_includes(setup: &Setup) -> Vec<Include<'_>> {
    let forced =
        setup.forced_includes().map(|name| Include { name, angled: false, next: false, role: Role::Leading });
    forced
        .chain([Include { name: b"stdc-predef.h", angled: true, next: false, role: Role::Include }])
        .collect()
}

#[derive(PartialEq, Eq)]
pub(super) struct CommandLine {
    digest: Digest,
    traits: Traits,
    pub found: Vec<FileId>,
    /// The values of `-D`, as if they were a header.
    definitions: Scan,
}

#[salsa::tracked]
pub(super) fn command_line(db: &dyn Db, input: SetupInput) -> CommandLine {
    let setup = input.setup(db);
    let definitions = crate::source::scan::scan(&setup.directives());
    let (mut key, mut traits) = (KeyBuilder::new("command line"), definitions.traits);
    let found = follow_all(db, search_path(db, input), b".", implied_includes(setup), &mut key, &mut traits);
    // Clang's driver turns `-include x` into a use of `x.pch`.
    for name in setup.forced_includes().filter(|_| !setup.makes_precompiled_header()) {
        let precompiled = unlisted_digest(db, db.this().id(&[name, b".pch"].concat()));
        traits |= if precompiled == Digest::ABSENT { Traits::default() } else { Traits::PRECOMPILED };
        key.digest(precompiled);
    }
    CommandLine { digest: key.finish(), traits, found, definitions }
}

impl UnitShape {
    pub(super) fn of(db: &dyn Db, task: Task, compile: Compile) -> Option<Self> {
        let (this, fields) = (db.this(), task.fields(db));
        let mut outputs = vec![declared_output(db, task, &compile.output)?];
        outputs.extend(compile.side_outputs().iter().map(|path| this.id(path)));
        let mut own_words = KeyBuilder::new("unit");
        own_words.bytes(this.checkout.portable(&compile.source));
        let kept_depfile = compile.depfile.as_ref().filter(|_| fields.keeps_depfile);
        if let Some(depfile) = kept_depfile {
            outputs.push(this.id(depfile));
            own_words.list(&compile.depfile_flags).number(compile.listing as u64);
        }
        if kept_depfile.is_some() || compile.names_its_output() {
            own_words.bytes(&compile.output);
        }
        let unaccounted: Vec<FileId> =
            fields.outputs.iter().copied().filter(|output| !outputs.contains(output)).collect();
        let not_cached =
            compile.not_cached.clone().or((!unaccounted.is_empty()).then_some(NotCached::OtherOutputs));
        outputs.extend(unaccounted);
        outputs.iter().for_each(|&output| this.mark_output(output));
        if not_cached.is_some() {
            own_words.bytes(&fields.command).value(&fields.response);
        }
        let can_widen = kept_depfile.is_none() && compile.words.iter().any(|word| word == "-MMD");
        Some(Self {
            source: this.id(&compile.source),
            spelled_source: (*tidy(&compile.source) != **compile.source).then(|| compile.source[..].into()),
            outputs: outputs.into(),
            lists_all: compile.listing == Listing::AllHeaders
                || not_cached.is_none() && (compile.listing == Listing::None || can_widen),
            keeps_depfile: kept_depfile.is_some(),
            names_its_output: compile.names_its_output(),
            makes_precompiled_header: compile.setup.makes_precompiled_header(),
            named_files: compile
                .named_files
                .iter()
                .chain(&compile.profile_data(&this.root))
                .map(|path| this.id(path))
                .collect(),
            own_words: own_words.finish(),
            not_cached,
            setup: this.setups.intern(Arc::new(compile.setup), |setup| {
                let tool = Tool::named(
                    db,
                    &setup.launcher,
                    &setup.program,
                    setup.arguments(),
                    Purpose::Compile(setup.language),
                );
                SetupInput::builder(setup, tool).durability(Durability::NEVER_CHANGE).new(db)
            }),
        })
    }

    /// As the command spells it, and so `__FILE__` does.
    pub fn source_name(&self, db: &dyn Db) -> Arc<[u8]> {
        self.spelled_source.clone().unwrap_or_else(|| db.this().paths.get(self.source))
    }

    pub fn tool<'db>(&self, db: &'db dyn Db) -> &'db Identified {
        identify(db, self.setup.tool(db))
    }

    /// Why the command is run as it is written, with nothing added.
    pub fn tracked_only(&self, db: &dyn Db) -> Option<NotCached> {
        self.not_cached.clone().or_else(|| self.tool(db).not_cached.clone())
    }

    /// Whether the assembler is asked to list the files that it reads.
    pub fn asks_assembler(&self, db: &dyn Db) -> bool {
        let is_assembled = !self.makes_precompiled_header && !self.setup.setup(db).is_lto();
        is_assembled && self.tracked_only(db).is_none() && self.tool(db).toolchain.lists_inputs
    }

    pub fn setup_digest(&self, db: &dyn Db) -> Digest {
        setup_digest(db, self.setup)
    }

    pub fn reads_other_files(&self) -> bool {
        !self.named_files.is_empty()
    }

    pub(super) fn recipe(&self, db: &dyn Db) -> Digest {
        KeyBuilder::new("compile").digest(setup_digest(db, self.setup)).digest(self.own_words).finish()
    }

    /// The source is among the discovered files, where an edit to it can be analysed.
    pub(super) fn known_inputs(&self, db: &dyn Db, declared: &[FileId]) -> Vec<(FileId, Digest)> {
        let declared =
            declared.iter().filter(|&&file| file != self.source).map(|&file| (file, db.this().digest(file)));
        declared.chain(self.named_files.iter().map(|&file| (file, unlisted_digest(db, file)))).collect()
    }

    /// With `earlier`, the key that the unit would have now if those files had not been edited.
    pub fn key(&self, db: &dyn Db, task: Task, discovered: &[FileId], earlier: &[Earlier]) -> Key {
        let (this, search, command_line) =
            (db.this(), search_path(db, self.setup), command_line(db, self.setup));
        let (mut key, mut traits) = (start_key(db, task), command_line.traits);
        key.digest(command_line.digest);
        let (mut once, mut computing) = (Vec::new(), Vec::new());
        for &id in discovered {
            let version = earlier
                .iter()
                .find(|(file, ..)| *file == id)
                .map(|(_, digest, scan)| header_version(db, search, id, *digest, scan));
            let header = version.as_ref().unwrap_or_else(|| header(db, search, id));
            key.digest(header.digest);
            traits |= header.traits;
            once.extend(header.traits.has(Traits::PRAGMA_ONCE).then_some(id));
            computing.extend(
                (header.traits.has(Traits::COMPUTED_INCLUDE) || header.traits.has(Traits::COMPUTED_TEST))
                    .then_some(id),
            );
        }
        add_twins(db, &once, &mut key);
        if !computing.is_empty() {
            add_computed(
                db,
                search,
                discovered,
                &computing,
                &command_line.definitions,
                &mut key,
                &mut traits,
            );
        }
        let toolchain = &self.tool(db).toolchain;
        let epoch =
            this.environment().get("SOURCE_DATE_EPOCH").filter(|_| toolchain.family == Some(Family::Gcc));
        let reads_time =
            traits.has(Traits::READS_STAMP) || traits.has(Traits::READS_CLOCK) && epoch.is_none();
        if traits.has(Traits::READS_CLOCK) {
            key.value(&this.environment().get("SOURCE_DATE_EPOCH"));
        }
        // People touch a file to refresh its date, and Clang refuses a precompiled header after a touch.
        let checks_stamps = self.makes_precompiled_header && toolchain.family != Some(Family::Gcc);
        if reads_time || checks_stamps {
            for &file in discovered {
                key.value(&this.file(file).stamp(db).map(|stamp| stamp.modified));
            }
        }
        let not_cached = self.tracked_only(db).or(match () {
            _ if reads_time => Some(NotCached::ReadsClock),
            _ if traits.has(Traits::UNKNOWABLE) || !self.lists_all && !computing.is_empty() => {
                Some(NotCached::UnlistedInputs)
            }
            _ if traits.has(Traits::ASSEMBLER_READS) && !self.asks_assembler(db) => {
                Some(NotCached::AssemblerReads)
            }
            _ => None,
        });
        if toolchain.family == Some(Family::Clang) && self.setup.setup(db).language == Language::Cxx {
            key.number(PATH_RULES);
        }
        let portable = key.finish();
        let digest = KeyBuilder::new("checkout").digest(portable).list(&this.checkout.roots).finish();
        Key { digest, portable, not_cached, traits }
    }
}

/// GCC takes two `#pragma once` files with the same text and time for one file.
fn add_twins(db: &dyn Db, once: &[FileId], key: &mut KeyBuilder) {
    let mut by_digest = FxHashMap::default();
    for file in once.iter().map(|&id| db.this().file(id)) {
        if let Some(twin) = by_digest.insert(digest(db, file), file) {
            let second = |file: super::file::File| file.stamp(db).map(|stamp| stamp.modified / 1_000_000_000);
            key.number(u64::from(second(file) == second(twin)));
        }
    }
}

/// A macro may have named any file that was read, from any folder that holds it, or tested for any name
/// that a macro has as its value.
fn add_computed(
    db: &dyn Db,
    search: Search,
    discovered: &[FileId],
    computing: &[FileId],
    definitions: &Scan,
    key: &mut KeyBuilder,
    traits: &mut Traits,
) {
    let this = db.this();
    let mut includers: Vec<BString> =
        computing.iter().map(|&file| split(&this.paths.get(file)).0.into()).collect();
    includers.sort();
    includers.dedup();
    let mut names: Vec<BString> = Vec::new();
    if traits.has(Traits::COMPUTED_INCLUDE) {
        for path in discovered.iter().map(|&file| this.paths.get(file)) {
            let below = |folder: &BString| match &*tidy(folder) {
                b"." => Some(&path[..]).filter(|path| !path.starts_with(b"/")),
                folder => path.strip_prefix(folder)?.strip_prefix(b"/"),
            };
            names.extend(
                search.path(db).folders.iter().chain(&includers).filter_map(below).map(BString::from),
            );
        }
    }
    if traits.has(Traits::COMPUTED_TEST) {
        let scans = discovered.iter().map(|&file| &**scan(db, this.file(file))).chain([definitions]);
        names.extend(
            scans
                .flat_map(Scan::includes)
                .filter(|include| include.role == Role::Value)
                .map(|include| include.name.into()),
        );
    }
    let includes: Vec<Include> =
        names.iter().map(|name| Include { name, angled: false, next: true, role: Role::Test }).collect();
    for folder in &includers {
        follow_all(db, search, folder, includes.iter().copied(), key, traits);
    }
}
