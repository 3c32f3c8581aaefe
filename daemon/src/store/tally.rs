//! How often compiles were found in a cache, and why they were not. `v1/tally` is one record.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Store;

type Counts = BTreeMap<String, u64>;
pub type Column = fn(&mut Tally) -> &mut Counts;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// By where they were found.
    pub hits: Counts,
    pub misses: Counts,
    pub not_cacheable: Counts,
}

impl Store {
    pub fn count(&self, column: Column, name: &str) {
        *column(&mut self.counted.lock()).entry(name.into()).or_default() += 1;
    }

    /// Adds what this daemon has counted to what all have, and gives the sum.
    pub fn tally(&self) -> Tally {
        let Tally { hits, misses, not_cacheable } = std::mem::take(&mut *self.counted.lock());
        let sum = self.update("tally", |known: Option<Tally>| {
            let mut sum = known.unwrap_or_default();
            for (sum, new) in
                [(&mut sum.hits, hits), (&mut sum.misses, misses), (&mut sum.not_cacheable, not_cacheable)]
            {
                new.into_iter().for_each(|(name, count)| *sum.entry(name).or_default() += count);
            }
            sum
        });
        sum.unwrap_or_default()
    }

    pub fn reset_tally(&self) {
        self.tally();
        self.update("tally", |_| Tally::default());
    }
}
