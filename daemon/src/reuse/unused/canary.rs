//! The contexts that some unit has compiled in silence.

use parking_lot::RwLock;
use rustc_hash::FxHashSet;

use crate::hash::Hash;

/// When the newer set is this full, the older goes. Forgetting a context costs one more canary.
const MOST_IN_A_SET: usize = 800_000;

/// The newer set is first.
#[derive(Default)]
pub struct Silent(RwLock<[FxHashSet<Hash>; 2]>);

impl Silent {
    pub fn unseen(&self, mut contexts: Vec<Hash>) -> Vec<Hash> {
        let sets = self.0.read();
        contexts.retain(|context| !sets.iter().any(|set| set.contains(context)));
        contexts.shrink_to_fit();
        contexts
    }

    pub fn add(&self, contexts: &[Hash]) {
        let mut sets = self.0.write();
        if sets[0].len() > MOST_IN_A_SET {
            sets[1] = std::mem::take(&mut sets[0]);
        }
        sets[0].extend(contexts);
    }
}
