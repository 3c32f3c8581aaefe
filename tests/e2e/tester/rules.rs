//! Calls the daemon's rules in this process, as a build would.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;
use rbuild_daemon::cc::binary::comparable;
use rbuild_daemon::digest::Digest;
use rbuild_daemon::files::Stamp;
use rbuild_daemon::hash::Hash;
use rbuild_daemon::reuse::flags::{Sensitivity, obstacle};
use rbuild_daemon::reuse::preamble::{Candidate, Precompiled, Request, changes_debug_info, prefix};
use rbuild_daemon::reuse::tokens;
use rbuild_daemon::reuse::unused::{Case, Listed, Silent};
use rbuild_daemon::services::Disk;
use rbuild_daemon::source::lexed::Lexed;
use rbuild_daemon::source::scan::{Traits, scan};
use rbuild_daemon::store::Shelf;
use rbuild_protocol::Job;

use super::plain::{Compiled, Folder};
use super::subjects::Tree;
use crate::in_process::{Command, Host};

pub type Context = Hash;

/// What the rules say of a unit after an edit.
#[derive(Default)]
pub struct Decision {
    /// The contexts that a canary must compile before the unit is skipped. None if it is compiled.
    pub needed: Option<Vec<Context>>,
    /// Those that a silent compile of it vouches for.
    pub held: Vec<Context>,
}

pub struct Preamble {
    precompiled: Precompiled,
    /// The directives of each open file that it stands for.
    heads: Vec<Vec<u8>>,
}

pub struct Rules<'h> {
    host: &'h Host,
    command: Command,
    pub sensitivity: Sensitivity,
    silent: Arc<Silent>,
    disk: Arc<Disk>,
}

impl Preamble {
    pub fn flags(&self) -> Vec<String> {
        self.precompiled.flags.iter().map(ToString::to_string).collect()
    }

    pub fn files(&self) -> Vec<String> {
        self.precompiled.files.iter().map(ToString::to_string).collect()
    }
}

impl<'h> Rules<'h> {
    pub fn new(host: &'h Host, folder: &Folder, unit: &str) -> Self {
        let command =
            host.command(&folder.path(), &format!("{} -c {unit} -o plain.o", folder.command)).unwrap();
        assert!(obstacle(&command.compile.setup, &command.toolchain).is_none(), "{}", folder.command);
        let sensitivity = Sensitivity::of(&command.compile.setup, &command.toolchain);
        Self { host, command, sensitivity, silent: Arc::default(), disk: Arc::default() }
    }

    pub fn files_have_changed(&mut self) {
        self.disk = Arc::default();
    }

    pub fn confirm(&self, contexts: &[Context]) {
        self.silent.add(contexts);
    }

    /// `last` is the unit's compile when the project was `before`.
    pub fn decide(&self, folder: &Folder, unit: &str, before: &Tree, last: &Compiled) -> Decision {
        let (services, mut traits, mut has_same_tokens) = (&self.host.services, Traits::default(), true);
        let mut list = |listed: &String| {
            let path = folder.path().join(listed);
            let stamp = Stamp::of(&path).unwrap();
            let (identity, is) = (stamp.identity(), services.contents.digest(&path, &stamp));
            let texts =
                folder.own_name(listed).map(|name| [before[&name].as_bytes(), folder.tree[&name].as_bytes()]);
            texts.iter().for_each(|[_, text]| traits |= scan(text).traits);
            let was = texts.filter(|[old, new]| old != new).map_or(is, |[old, new]| {
                let [old_places, new_places] = [old, new].map(|text| tokens::placement(&Lexed::new(text)));
                has_same_tokens &= old_places.is_some() && old_places == new_places;
                services.store.put_blob(Shelf::Sources, Digest::of(old), old);
                Digest::of(old)
            });
            Listed { path: listed.as_bytes().into(), identity, was, is }
        };
        let files = last.files.iter().map(&mut list).collect();
        if has_same_tokens && tokens::applies(self.sensitivity, traits) {
            return Decision { needed: Some(Vec::new()), held: Vec::new() };
        }
        let case = Case {
            preprocessing: self.host.preprocessing(&self.command, self.disk.clone()),
            sensitivity: self.sensitivity,
            source: unit.as_bytes().into(),
            files,
            is_exact: true,
            fingerprint: None,
            silent: self.silent.clone(),
        };
        let decision = |verdict: rbuild_daemon::reuse::unused::Verdict| Decision {
            needed: verdict.difference.is_none().then_some(verdict.needed),
            held: verdict.held,
        };
        case.analyse().map(decision).unwrap_or_default()
    }

    fn candidate(&self, unit: &str) -> Candidate {
        let preprocessing = self.host.preprocessing(&self.command, self.disk.clone());
        Candidate::new(preprocessing, unit.as_bytes().into(), &self.command.compile.setup, self.sensitivity)
    }

    /// Whether a preamble can give the plain bytes under these flags.
    pub fn allows_preambles(&self) -> bool {
        matches!(changes_debug_info(&self.command.compile.setup, self.sensitivity), Ok(false))
    }

    /// `last` is the unit's plain compile, which was silent.
    pub fn make_preamble(
        &self,
        folder: &Folder,
        unit: &str,
        last: &Compiled,
        edited: &[String],
    ) -> Option<Preamble> {
        let request = Request {
            candidate: self.candidate(unit),
            command: Job { arguments: self.command.compile.setup.command(), ..Job::default() },
            environment: self.host.environment.clone(),
            edited: edited
                .iter()
                .map(|file| Stamp::of(&folder.path().join(file)).unwrap().identity())
                .collect(),
            most_directives: usize::MAX,
            least_tokens: 1,
            needs_own_reference: false,
        };
        let precompiled = request.fulfil(&AtomicBool::new(false)).ok()?;
        let heads = Self::heads(folder, unit, &precompiled);
        (precompiled.trial == Some(comparable(&last.object, false)))
            .then_some(Preamble { precompiled, heads })
    }

    fn heads(folder: &Folder, unit: &str, precompiled: &Precompiled) -> Vec<Vec<u8>> {
        let heads = precompiled.prefix.heads.iter().enumerate().map(|(index, head)| {
            let path = if index == 0 { unit.into() } else { head.path.to_str_lossy() };
            let lexed = prefix::leading_text(&std::fs::read(folder.path().join(&*path)).unwrap());
            bstr::concat(prefix::lines(&lexed).take(head.directives).map(|line| lexed.spell(line)))
        });
        heads.collect()
    }

    /// Whether a silent compile with the preamble would be taken. Its files have not changed.
    pub fn accepts(&self, folder: &Folder, unit: &str, preamble: &Preamble) -> bool {
        Self::heads(folder, unit, &preamble.precompiled) == preamble.heads
            && preamble.precompiled.check(&self.candidate(unit)).is_ok()
    }
}
