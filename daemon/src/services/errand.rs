//! A compile on another machine. The project's files are sent, and the toolchain and system headers are the
//! worker's own: each action reports their checksums, and its result counts only if they are this machine's.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use parking_lot::Mutex;
use rbuild_protocol::{AsPath, Environment, Job};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::task::block_in_place;

use super::Services;
use crate::cc::command::file_name;
use crate::cc::imprint::Reach;
use crate::cc::shell;
use crate::digest::Digest;
use crate::files::{Kind, Stamp};
use crate::frontend::depfile;
use crate::graph::paths::{join, tidy};
use crate::remote::{Cluster, Finished, Order, Tree, sha256};

const OUTPUTS: &[&str; 4] =
    &["rbuild-remote.d", "rbuild-remote.o", "rbuild-remote.root", "rbuild-remote.sums"];
const DEPFILE: &str = OUTPUTS[0];
const OBJECT: &str = OUTPUTS[1];
const ROOT: &str = OUTPUTS[2];
const SUMS: &str = OUTPUTS[3];
/// A worker that lacks the user's locale quotes differently.
const CHARACTER_SET: &str = "locale charmap 2>/dev/null";
const CHECKLIST: &str = "rbuild-remote.list";

/// The SHA-256 of this machine's toolchain files and system headers, by digest.
#[derive(Default)]
pub struct Checksums(Mutex<FxHashMap<Digest, String>>);

/// An argument. If it has an absolute path that is sent, the worker's root goes between the two parts.
pub struct Word(pub BString, pub Option<BString>);

pub struct Errand {
    /// The build directory.
    pub directory: BString,
    /// The compiler, its flags and the source.
    pub words: Vec<Word>,
    pub environment: BTreeMap<String, String>,
    pub sent_folders: Vec<BString>,
    pub sent: Vec<Arc<[u8]>>,
    /// Its programs and libraries, and the places where there must be none.
    pub toolchain: Vec<BString>,
    pub system_headers: Vec<Arc<[u8]>>,
    /// Each file with a place at which it tests for a system header.
    pub tests: Vec<(Arc<[u8]>, BString)>,
    /// None if the object cannot be made under another root.
    pub find_reach: Option<Box<dyn Fn() -> Reach + Send + Sync>>,
}

pub struct Compiled {
    pub object: Vec<u8>,
    pub listed: Vec<BString>,
    pub printed: BString,
}

impl Services {
    fn checksum(&self, path: &[u8]) -> Option<String> {
        let stamp = Stamp::of(path.as_path()).filter(|stamp| stamp.kind == Kind::File)?;
        let digest = self.contents.digest(path.as_path(), &stamp);
        let compute = || {
            let bytes = std::fs::read(path.as_path()).ok().filter(|bytes| Digest::of(bytes) == digest);
            bytes.map(|bytes| sha256(&bytes)).unwrap_or_default()
        };
        Some(self.checksums.0.lock().entry(digest).or_insert_with(compute).clone())
    }
}

impl Errand {
    /// `root` is empty on a worker whose root directory the inputs are.
    fn script(&self) -> BString {
        let quote = |text: &BString| shell::join(std::slice::from_ref(text));
        let mut words: Vec<BString> = self
            .words
            .iter()
            .map(|Word(start, path)| match path {
                Some(path) => [&quote(start)[..], b"\"$root\"", &quote(path)].concat().into(),
                None => quote(start),
            })
            .collect();
        words.insert(1, "${root:+\"-ffile-prefix-map=$root=\"}".into());
        let start = format!("xargs -0 sha256sum -- <{CHECKLIST} >{SUMS} 2>/dev/null &\nroot=${{PWD%");
        let end = format!(" -MD -MF {DEPFILE} -o {OBJECT}\nstatus=$?\nwait\nexit $status\n");
        let middle = format!("}}\n{{ printf '%s\\n' \"$root\"; {CHARACTER_SET}; }} >{ROOT}\n");
        [
            start.as_bytes(),
            &quote(&self.directory),
            middle.as_bytes(),
            &bstr::join(" ", words),
            end.as_bytes(),
        ]
        .concat()
        .into()
    }

    /// None if the files cannot be laid out as they are here, or a name is not UTF-8.
    fn order(&self) -> Option<Order> {
        let (mut inputs, directory) = (Tree::default(), self.directory.to_str().ok()?);
        for folder in &self.sent_folders {
            inputs.folder(join(&self.directory, folder).to_str().ok()?);
        }
        for path in self.sent.iter().map(|path| join(&self.directory, path)) {
            inputs.add(path.to_str().ok()?, std::fs::read(path.as_path()).ok()?).then_some(())?;
        }
        let checked =
            self.toolchain.iter().chain(self.tests.iter().map(|(_, place)| place)).map(|path| &path[..]);
        let checked = std::collections::BTreeSet::from_iter(
            checked.chain(self.system_headers.iter().map(|path| &path[..])),
        );
        inputs.add(&format!("{directory}/{CHECKLIST}"), bstr::join("\0", checked));
        Some(Order {
            arguments: vec!["/bin/sh".into(), "-c".into(), self.script().to_str().ok()?.into()],
            environment: self.environment.clone(),
            inputs,
            directory: directory.into(),
            outputs: OUTPUTS,
        })
    }

    fn speaks_as_here(&self, services: &Services, character_set: &[u8]) -> bool {
        let mut languages = self
            .environment
            .iter()
            .filter(|(name, value)| name.starts_with('L') && !name.starts_with("LD_") && !value.is_empty());
        let environment = Environment(
            self.environment
                .iter()
                .map(|(name, value)| (name.clone().into(), value.clone().into()))
                .collect(),
        );
        let here = || {
            services
                .workers
                .ask(&Job { script: CHARACTER_SET.into(), ..Job::default() }, "/".as_ref(), &environment)
                .output
        };
        languages.all(|(_, value)| ["C", "POSIX", "en", "UTF"].iter().any(|start| value.starts_with(start)))
            && here() == character_set
    }

    /// Err with a reason if the cluster is of no use. Without one, this compile is to be done here.
    fn accept(&self, services: &Services, mut finished: Finished) -> Result<Compiled, Option<String>> {
        let mut take = |name| finished.outputs.remove(name);
        let (object, depfile) = (take(OBJECT), take(DEPFILE));
        let (Some(root), Some(sums)) = (take(ROOT), take(SUMS)) else {
            return Err(Some(format!(
                "its worker cannot run /bin/sh; see RBUILD_REMOTE_EXEC_LAYOUT: {}",
                finished.printed.as_bstr()
            )));
        };
        let (root, character_set) = root.split_once_str("\n").unwrap_or_default();
        let sums: FxHashMap<&[u8], &[u8]> = sums
            .lines()
            .filter_map(|line| line.split_once_str("  "))
            .map(|(sum, path)| (path, sum))
            .collect();
        let differs =
            |path: &[u8]| services.checksum(path).as_ref().map(String::as_bytes) != sums.get(path).copied();
        let foreign = |path: &[u8]| Some(format!("its worker's {} is not this machine's", path.as_bstr()));
        if let Some(part) = self.toolchain.iter().find(|part| differs(part)) {
            return Err(foreign(part));
        }
        // What the user reads of a failure is the plain command's.
        let (0, Some(object), Some(Ok(depfile))) =
            (finished.code, object, depfile.map(|text| depfile::parse(&text)))
        else {
            return Err(None);
        };
        let listed: Vec<BString> = depfile
            .inputs
            .iter()
            .map(|path| tidy(path.strip_prefix(root).unwrap_or(path)).into_owned().into())
            .collect();

        let read: FxHashSet<&[u8]> = listed.iter().map(|path| &path[..]).collect();
        let names: FxHashSet<&[u8]> = read.iter().map(|path| file_name(path)).collect();
        // A header that the worker lacks matters if one of that name was read in its place.
        let headers =
            self.system_headers.iter().map(|path| &path[..]).filter(|path| names.contains(file_name(path)));
        let tested =
            self.tests.iter().filter(|(tester, _)| read.contains(&tester[..])).map(|(_, place)| &place[..]);
        if let Some(header) = headers.chain(tested).find(|path| differs(path)) {
            return Err(foreign(header));
        }
        let known: FxHashSet<&[u8]> =
            self.sent.iter().chain(&self.system_headers).map(|path| &path[..]).collect();
        let is_moved = !root.is_empty();
        let bears_moving = || {
            !object.contains_str(root) && self.find_reach.as_ref().is_some_and(|find| find() < Reach::Roots)
        };
        // An absolute `#include` finds whatever the image has at that path.
        let is_the_images = |path: &BString| {
            is_moved && path.starts_with(b"/") && self.sent.iter().any(|sent| **sent == **path)
        };
        let reads_the_same = finished.printed.is_empty() || self.speaks_as_here(services, character_set);
        if !read.is_subset(&known)
            || depfile.inputs.iter().any(is_the_images)
            || !reads_the_same
            || is_moved && !bears_moving()
        {
            return Err(None);
        }
        let printed = if is_moved { finished.printed.replace(root, "") } else { finished.printed };
        Ok(Compiled { object, listed, printed: printed.into() })
    }

    /// None if it is to be compiled here.
    pub async fn run(self, services: &Services, cluster: &Cluster) -> Option<Compiled> {
        let finished = cluster.run(block_in_place(|| self.order())?).await?;
        block_in_place(|| self.accept(services, finished))
            .map_err(|reason| reason.map(|reason| cluster.give_up(&reason)))
            .ok()
    }
}
