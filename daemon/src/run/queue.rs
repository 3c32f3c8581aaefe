//! The actions that wait for a job slot, and the pools that hold some of them back.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::plan::Ranked;
use crate::graph::Graph;

#[derive(Default)]
struct Pool {
    running: usize,
    held: BinaryHeap<Ranked>,
}

#[derive(Default)]
pub struct Queue {
    free: BinaryHeap<Ranked>,
    pools: FxHashMap<u32, Pool>,
}

impl Queue {
    pub fn push(&mut self, rank: Ranked) {
        self.free.push(rank);
    }

    /// The first action whose pool has room.
    pub fn pop(&mut self, graph: &Graph) -> Option<Ranked> {
        loop {
            let rank = self.free.pop()?;
            let Some(index) = graph.get(rank.action).and_then(|action| action.pool) else {
                return Some(rank);
            };
            let (depth, pool) = (graph.pools[index as usize].depth, self.pools.entry(index).or_default());
            if depth == 0 || pool.running < depth {
                return Some(rank);
            }
            pool.held.push(rank);
        }
    }

    pub fn enter(&mut self, pool: Option<u32>) {
        if let Some(index) = pool {
            self.pools.entry(index).or_default().running += 1;
        }
    }

    pub fn leave(&mut self, pool: Option<u32>) {
        if let Some(pool) = pool.and_then(|index| self.pools.get_mut(&index)) {
            pool.running -= 1;
            self.free.extend(pool.held.pop());
        }
    }

    /// For when an action that was let through has turned out to need no job.
    pub fn release_idle_pools(&mut self) {
        self.pools
            .values_mut()
            .filter(|pool| pool.running == 0)
            .for_each(|pool| self.free.extend(pool.held.pop()));
    }

    pub fn is_empty(&self) -> bool {
        self.free.is_empty() && self.pools.values().all(|pool| pool.held.is_empty())
    }
}
