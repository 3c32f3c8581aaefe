//! Loads `rbuild.toml`, and notes every file and folder that the graph then depends on.

use std::rc::Rc;

use bstr::{BString, ByteSlice};
use rbuild_protocol::{AsPath, Context, Job};
use rustc_hash::FxHashMap;

use super::Project;
use super::manifest::Version;
use crate::cc::language::Language;
use crate::cc::shell::response_words;
use crate::digest::{Digest, KeyBuilder};
use crate::files::now;
use crate::frontend::toml::{self, Host, Listing};
use crate::graph::paths::{canonical, split};
use crate::graph::{FileId, Graph};

const DATABASE: &str = "compile_commands.json";

struct World<'a> {
    project: &'a Project,
    context: &'a Context,
    versions: FxHashMap<FileId, Version>,
    listings: FxHashMap<FileId, Rc<Listing>>,
    packages: FxHashMap<String, [Vec<BString>; 2]>,
}

fn digest(listing: &Listing) -> Digest {
    KeyBuilder::new("listing").value(listing).finish()
}

impl Host for World<'_> {
    fn list(&mut self, folder: &[u8]) -> Rc<Listing> {
        let db = &self.project.db;
        let id = db.id(folder);
        let listing = self.listings.entry(id).or_insert_with(|| {
            db.tracker.borrow_mut().watch_entries(id, &db.paths);
            Rc::new(self.project.listing(id))
        });
        self.versions.entry(id).or_insert_with(|| Version::Listing(digest(listing)));
        listing.clone()
    }

    fn exists(&mut self, path: &[u8]) -> bool {
        let id = self.project.db.id(path);
        let exists = self.project.db.stamp(id).is_some();
        self.versions.entry(id).or_insert(Version::Presence(exists));
        exists
    }

    fn package(&mut self, name: &str) -> Result<[Vec<BString>; 2], String> {
        if let Some(flags) = self.packages.get(name) {
            return Ok(flags.clone());
        }
        let (db, environment) = (&self.project.db, &self.context.environment);
        let ask = |question: &str| {
            let program = environment.get("PKG_CONFIG").cloned().unwrap_or_else(|| "pkg-config".into());
            let job =
                Job { arguments: vec![program, question.into(), "--".into(), name.into()], ..Job::default() };
            let exit = db.services.workers.ask(&job, split(&self.context.manifest).0.as_path(), environment);
            if exit.code == 127 {
                return Err(format!(
                    "the package `{name}` needs pkg-config; install that, or set PKG_CONFIG"
                ));
            }
            let complaint = || {
                format!(
                    "pkg-config cannot find the package `{name}`; install its development files, or set PKG_CONFIG_PATH\n{}",
                    exit.output.trim_ascii().as_bstr()
                )
            };
            (exit.code == 0).then(|| exit.output.clone()).ok_or_else(complaint)
        };
        let words = |question| ask(question).map(|answer| response_words(&answer).unwrap_or_default());
        let flags = [words("--cflags")?, words("--libs")?];
        let file = [
            ask("--variable=pcfiledir")?.trim_ascii(),
            b"/",
            name.split(' ').next().unwrap_or(name).as_bytes(),
            b".pc",
        ]
        .concat();
        self.versions.insert(db.id(&file), Version::Stamp(db.stamp(db.id(&file))));
        self.packages.insert(name.into(), flags.clone());
        Ok(flags)
    }
}

impl Project {
    fn listing(&self, folder: FileId) -> Listing {
        toml::list(&self.db.absolute(folder), |name| Language::of_file(name).is_some())
    }

    pub(super) fn listing_digest(&self, folder: FileId) -> Digest {
        digest(&self.listing(folder))
    }

    pub(super) fn load_toml(
        &mut self,
        context: &Context,
        profile: &str,
    ) -> Result<(Graph, FxHashMap<FileId, Version>), String> {
        let (db, folder) = (&self.db, split(&context.manifest).0);
        let file = db.id(&context.manifest);
        let (stamp, time, text) = (
            db.stamp(file),
            now(),
            self.read_manifest(file)
                .map_err(|reason| format!("cannot read {}: {reason}", context.manifest))?,
        );
        let versions = FxHashMap::from_iter([(file, Version::of(stamp, time, &text))]);
        let shown = context
            .manifest
            .as_path()
            .strip_prefix(context.started_in.as_path())
            .unwrap_or(context.manifest.as_path())
            .display()
            .to_string();
        let text = text.to_str().map_err(|_| format!("{shown} is not UTF-8; save it in that encoding"))?;
        // Relative paths keep the checkout's place out of objects, but `..` needs `build` to be no link.
        let top: &[u8] =
            if *canonical(&[&db.root[..], b"/../.."].concat()) == *folder { b"../.." } else { folder };
        let mut world = World {
            project: self,
            context,
            versions,
            listings: FxHashMap::default(),
            packages: FxHashMap::default(),
        };
        let lowered = toml::lower((&shown, text), top, profile, &context.environment, &db.paths, &mut world)?;
        let mut versions = world.versions;

        let text = |bytes: &BString| bytes.to_str_lossy().into_owned();
        let entries = lowered.units.iter().map(|(source, object, command)| {
            let (file, arguments) = (canonical(&crate::graph::paths::join(&db.root, source)).into_owned().into(), command.iter().map(text).collect::<Vec<_>>());
            serde_json::json!({"directory": text(&db.root), "file": text(&file), "output": text(object), "arguments": arguments}).to_string()
        });
        let database = format!("[\n{}\n]\n", entries.collect::<Vec<_>>().join(",\n"));
        let path = db.locate(DATABASE.as_bytes());
        if std::fs::read(&path).ok().as_deref() != Some(database.as_bytes()) {
            self.owner
                .replace(&path, database.as_bytes())
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        let own = db.id(DATABASE.as_bytes());
        db.mark_output(own);
        self.refresh(own, None);
        versions.insert(own, Version::Presence(self.db.stamp(own).is_some()));
        Ok((lowered.graph, versions))
    }
}
