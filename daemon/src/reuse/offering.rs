//! Makes a compile into an offer for other checkouts, and finds the offer that fits this one.

use std::sync::Arc;

use bstr::{BString, ByteSlice};

use super::paths::Inquiry;
use crate::cc::imprint::{Imprint, Reach, leaking_flag};
use crate::cc::setup::Setup;
use crate::digest::Digest;
use crate::files::{Checkout, PerRoot};
use crate::store::{ActionResult, Miss, Offer, Shelf, Store};

/// A unit in this checkout, for a worker.
pub struct Setting {
    pub checkout: Arc<Checkout>,
    pub setup: Arc<Setup>,
    /// As `PWD` spells it.
    pub directory: BString,
    pub files: Vec<Arc<[u8]>>,
    /// Its depfile is an output, in which a path can be escaped past a search.
    pub lists_its_files: bool,
    /// Its tokens do not say all that reaches its object.
    pub is_opaque: bool,
}

impl Setting {
    fn imprint(&self) -> Imprint {
        Imprint::of(&self.setup, &self.checkout, &self.directory, &self.files)
    }

    /// None if the outputs are not in the store.
    pub fn offer(&self, store: &Store, key: Digest, result: ActionResult) -> Option<Offer> {
        let (checkout, mut holds, mut size) = (&self.checkout, PerRoot::default(), 0);
        let mut search = |text: &[u8]| {
            holds
                .iter_mut()
                .zip(checkout.roots_in(text))
                .for_each(|(held, found): (&mut bool, _)| *held |= found)
        };
        for blob in result.outputs.iter().flatten() {
            let bytes = store.blob(Shelf::Objects, blob.digest)?;
            size += bytes.len() as u64;
            search(&bytes);
        }
        self.files.iter().filter(|_| self.lists_its_files).for_each(|path| search(path));
        // A path in a quoted line of source is text, which must not be rewritten.
        let quoted = result.diagnostics.lines().filter_map(|line| {
            Some(&line[["\"", "//", "/*"].iter().filter_map(|start| line.find(start)).min()?..])
        });
        quoted.for_each(&mut search);
        Some(Offer {
            key,
            files: self.files.iter().map(|path| checkout.portable(path).into_owned().into()).collect(),
            imprint: self.imprint(),
            holds,
            reach: (self.is_opaque || leaking_flag(&self.setup).is_some()).then_some(Reach::Roots),
            result: ActionResult {
                diagnostics: checkout.portable(&result.diagnostics).into_owned().into(),
                ..result
            },
            size,
        })
    }
}

/// Offers that were compiled from the same text as a unit here, with the same command.
pub struct Prospect {
    pub offers: Vec<Offer>,
    pub setting: Setting,
    pub inquiry: Inquiry,
}

impl Prospect {
    pub fn choose(self) -> Result<Offer, Miss> {
        let (here, reach, mut miss) = (self.setting.imprint(), std::cell::OnceCell::new(), Miss::default());
        for mut offer in self.offers {
            offer.reach = if self.setting.is_opaque { Some(Reach::Roots) } else { offer.reach };
            match offer.obstacle(&here, || *reach.get_or_init(|| self.inquiry.reach())) {
                Some(obstacle) => miss = miss.max(obstacle),
                None => return Ok(offer),
            }
        }
        Err(miss)
    }
}
