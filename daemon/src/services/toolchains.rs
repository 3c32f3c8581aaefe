//! Identified toolchains, kept in memory and in the cache so that each is probed once.

use std::sync::Arc;

use bstr::BString;
use parking_lot::Mutex;
use rbuild_protocol::{AsPath, Environment, Job, system};
use rustc_hash::FxHashMap;

use super::Services;
use crate::cc::flags::is_native;
use crate::cc::toolchain::{Probe, Purpose, TOOL_VARIABLES, Toolchain};
use crate::digest::{Digest, KeyBuilder};
use crate::files::Stamp;
use crate::store::Shelf;

const MOST_TOOLCHAINS: usize = 256;

/// Locked while it is being probed, so that it is probed once.
type Known = Arc<Mutex<Option<Arc<Toolchain>>>>;

#[derive(Default)]
pub struct Toolchains(Mutex<FxHashMap<Digest, Known>>);

impl Services {
    /// `stamp` says how a file is now.
    pub fn toolchain(
        &self,
        (program, flags, purpose): (&[u8], &[BString], Purpose),
        directory: &[u8],
        environment: &Environment,
        stamp: impl Fn(&[u8]) -> Option<Stamp>,
    ) -> Arc<Toolchain> {
        let mut environment = environment.only(TOOL_VARIABLES);
        environment.set("LC_ALL", "C".into());
        let mut key = KeyBuilder::new("toolchain probe");
        key.bytes(program).list(flags).bytes(format!("{purpose:?}")).value(&environment);
        if !program.starts_with(b"/") || flags.iter().any(|flag| !flag.starts_with(b"-m")) {
            key.bytes(directory);
        }
        if is_native(flags) {
            key.bytes(system::world());
        }
        let key = key.finish();
        let holds =
            |toolchain: &Arc<Toolchain>| toolchain.evidence.iter().all(|(path, known)| stamp(path) == *known);
        let remembered = {
            let mut toolchains = self.toolchains.0.lock();
            // Some are known by their directory, and CMake makes new ones without end.
            if toolchains.len() > MOST_TOOLCHAINS {
                toolchains.clear();
            }
            toolchains.entry(key).or_default().clone()
        };
        let mut remembered = remembered.lock();
        let known = remembered
            .clone()
            .filter(holds)
            .or_else(|| self.store.record(Shelf::Toolchains, key).filter(holds));
        let toolchain = known.unwrap_or_else(|| {
            let run = |arguments, environment: &Environment| {
                self.workers.ask(&Job { arguments, ..Job::default() }, directory.as_path(), environment)
            };
            let probe = Probe { directory, environment, contents: &self.contents, run: &run };
            let identify = || Arc::new(probe.identify(program, flags, purpose));
            // Once more if it changed under the probe, or if the machine was short of something.
            let toolchain =
                Some(identify()).filter(|toolchain| holds(toolchain) && toolchain.family.is_some());
            let toolchain = toolchain.unwrap_or_else(identify);
            if holds(&toolchain) && toolchain.family.is_some() {
                self.store.put_record(Shelf::Toolchains, key, &toolchain);
            }
            toolchain
        });
        remembered.insert(toolchain).clone()
    }
}
