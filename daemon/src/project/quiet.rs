//! What a daemon that leaves knew to be up to date, so that the next can answer the same request from stamps
//! alone, with no manifest or journal loaded.
//!
//! `.rbuild/quiet` is one sealed [`Quiet`]. It holds only for the very `rbuildd` that wrote it.

use bstr::BString;
use rbuild_protocol::frame::Greeting;
use rbuild_protocol::{AsPath, BuildOptions, Context, system};
use serde::{Deserialize, Serialize};

use super::Project;
use crate::digest::{Digest, KeyBuilder};
use crate::files::{Stamp, now};
use crate::graph::paths::join;
use crate::graph::{ActionId, FileId};
use crate::services::Workers;
use crate::store::{seal, unseal};

const FILE: &[u8] = b".rbuild/quiet";
const JOURNAL: &[u8] = b".rbuild/journal";
const FILES_FOR_A_THREAD: usize = 512;

#[derive(Serialize, Deserialize)]
struct Quiet {
    request: Digest,
    has_warnings: bool,
    /// Each with whether it is a folder whose entries do not matter.
    files: Vec<(BString, Option<Stamp>, bool)>,
}

fn request(context: &Context, options: &BuildOptions) -> Option<Digest> {
    let is_the_shells = |name: &BString| matches!(&name[..], b"_" | b"OLDPWD" | b"SHLVL");
    let variables: Vec<_> = context.environment.0.iter().filter(|(name, _)| !is_the_shells(name)).collect();
    let mut key = KeyBuilder::new("request");
    key.bytes(Greeting::of_daemon("/proc/self/exe".as_ref()).ok()?.0).bytes(system::world());
    key.value(&(&context.directory, &context.manifest, &context.profile, &variables, &context.settings));
    key.value(&(
        &options.targets,
        options.takes_any_file,
        (!options.targets.is_empty()).then_some(&context.started_in),
    ));
    Some(key.finish())
}

/// Whether the build is known to have nothing to do, and nothing to say.
pub fn is_quiet(context: &Context, options: &BuildOptions) -> bool {
    let read = || unseal::<Quiet>(&std::fs::read(join(&context.directory, FILE).as_path()).ok()?);
    let fits = |quiet: &Quiet| {
        Some(quiet.request) == request(context, options) && !(quiet.has_warnings && options.recalls_warnings)
    };
    let Some(quiet) = (!options.is_followed_up).then(read).flatten().filter(fits) else { return false };
    let holds = |(path, known, is_only_a_place): &(BString, Option<Stamp>, bool)| {
        let (stamp, place) = (Stamp::of(join(&context.directory, path).as_path()), |stamp: Stamp| {
            (stamp.kind, stamp.identity())
        });
        stamp == *known || *is_only_a_place && stamp.map(place) == known.map(place)
    };
    let shares: Vec<_> = quiet.files.chunks(FILES_FOR_A_THREAD).collect();
    !Workers::share_out(&shares, |files| files.iter().all(holds)).contains(&false)
}

impl Project {
    /// A build has brought these, and the manifest, up to date.
    pub fn note_success(&mut self, context: &Context, options: &BuildOptions, targets: Vec<FileId>) {
        self.last_success = request(context, options).map(|request| (request, targets, self.edits));
    }

    pub fn leave_quiet(&mut self) {
        let Some((request, targets, edits)) = self.last_success.take().filter(|_| !self.is_throwaway())
        else {
            return;
        };
        let barrier = now();
        self.disturb();
        // A phony target with no inputs never settles, and CMake makes one for each folder with nothing to build.
        let is_idle = |project: &Self, id: ActionId| {
            project.is_settled(id) || project.graph[id].is_phony() && project.graph[id].validations.is_empty()
        };
        let is_current = !self.is_manifest_outdated()
            && edits == self.edits
            && !self.doubts_all
            && !self.journal.is_outdated();
        if !is_current
            || !self.graph.self_references.is_empty()
            || !self.graph.needed_by(&targets).into_iter().all(|id| is_idle(self, id))
        {
            return;
        }
        let tracker = self.db.tracker.borrow();
        let Some(observed) = tracker.certain_stamps(barrier) else { return };
        let mut files: Vec<_> = observed
            .map(|(file, stamp, is_only_a_place)| {
                (self.db.paths.get(file)[..].into(), stamp, is_only_a_place)
            })
            .collect();
        files.push((JOURNAL.into(), self.journal.stamp(), false));
        if self.journal.stamp().is_some() {
            let _ = self.owner.replace(
                &self.db.locate(FILE),
                &seal(&Quiet { request, has_warnings: !self.journal.warned.is_empty(), files }),
            );
        }
    }
}
