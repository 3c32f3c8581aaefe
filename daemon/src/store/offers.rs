//! Compiles as they are offered to other checkouts and machines. The offers for one recipe and one text of
//! its source are a single record, here, in a remote cache and in a pack.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{ActionResult, Provenance, Shelf, Store};
use crate::cc::imprint::{Imprint, Reach};
use crate::digest::{Digest, KeyBuilder};
use crate::files::PerRoot;

const OFFERS_IN_A_RECORD: usize = 16;

/// Its paths, and those in its diagnostics, have marks in the place of the checkout's roots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// The portable key that the unit has if it reads `files`.
    pub key: Digest,
    pub files: Vec<BString>,
    pub imprint: Imprint,
    /// The roots that the outputs spell out.
    pub holds: PerRoot<bool>,
    /// None leaves it to be found out by whoever needs to know, from the same text.
    pub reach: Option<Reach>,
    pub result: ActionResult,
    /// Of all the outputs.
    pub size: u64,
}

/// Why a compile that can be cached was not found. The later ones say more.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Miss {
    #[default]
    NewSourceOrCommand,
    OtherHeaders,
    RemoteFault,
    Distrusted,
    OtherLanguage,
    PathInCode,
    PathInFileMacro,
    PathInDebugInfo,
}

impl Offer {
    /// What keeps it from a checkout with this imprint. `reach` is called only if the answer hangs on it.
    pub fn obstacle(&self, here: &Imprint, reach: impl FnOnce() -> Reach) -> Option<Miss> {
        let there = &self.imprint;
        if there.debug_info != here.debug_info {
            return Some(Miss::PathInDebugInfo);
        }
        let holds_another_root =
            (0..self.holds.len()).any(|root| self.holds[root] && there.roots[root] != here.roots[root]);
        match (there != here).then(|| self.reach.unwrap_or_else(reach))? {
            Reach::Roots => Some(Miss::PathInCode),
            Reach::FileNames if there.file_names != here.file_names => Some(Miss::PathInFileMacro),
            _ => holds_another_root.then_some(Miss::PathInCode),
        }
    }

    /// What rests on skipping or on a preamble stays on this machine.
    pub fn may_leave(&self) -> bool {
        self.result.provenance == Provenance::default()
    }

    pub fn blobs(&self) -> impl Iterator<Item = Digest> + use<'_> {
        self.result.outputs.iter().flatten().map(|blob| blob.digest)
    }

    /// The newest is first.
    pub fn join(self, offers: &mut Vec<Self>) {
        offers.retain(|other| (other.key, other.imprint) != (self.key, self.imprint));
        offers.insert(0, self);
        offers.truncate(OFFERS_IN_A_RECORD);
    }
}

fn refusal(key: Digest) -> Digest {
    KeyBuilder::new("refused").digest(key).finish()
}

impl Store {
    pub fn offers(&self, name: Digest) -> Vec<Offer> {
        self.record(Shelf::Offers, name).unwrap_or_default()
    }

    pub fn put_offer(&self, name: Digest, offer: Offer) {
        let mut offers = self.offers(name);
        offer.join(&mut offers);
        self.put_record(Shelf::Offers, name, &offers);
    }

    /// An offer with this key was wrong, and may still be in a cache that this user cannot write.
    pub fn refuse(&self, key: Digest) {
        self.put_record(Shelf::Offers, refusal(key), &Vec::<Offer>::new());
    }

    pub fn has_refused(&self, key: Digest) -> bool {
        self.has(Shelf::Offers, refusal(key))
    }
}
