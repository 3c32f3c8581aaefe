//! Job slots and memory, shared by the builds of all workspaces.

use std::sync::Arc;

use parking_lot::Mutex;
use rbuild_protocol::JobId;

use crate::files::Wake;

#[derive(Default)]
pub struct Slots(Mutex<State>);

#[derive(Default)]
struct State {
    running: usize,
    memory: u64,
    issued: u64,
    waiting: Vec<Wake>,
}

/// A running job's share, given back when this is dropped.
pub struct Slot {
    pub job: JobId,
    memory: u64,
    slots: Arc<Slots>,
}

impl Slots {
    /// None unless all builds together then stay within `most_jobs` and `most_memory`; `wake` is
    /// called when that may have changed.
    pub fn take(
        self: &Arc<Self>,
        memory: u64,
        most_jobs: usize,
        most_memory: u64,
        wake: &Wake,
    ) -> Option<Slot> {
        let mut state = self.0.lock();
        if state.running >= most_jobs || state.memory + memory > most_memory {
            if !state.waiting.iter().any(|waiting| Arc::ptr_eq(waiting, wake)) {
                state.waiting.push(wake.clone());
            }
            return None;
        }
        state.running += 1;
        state.memory += memory;
        state.issued += 1;
        Some(Slot { job: JobId(state.issued), memory, slots: self.clone() })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.slots.0.lock();
        state.running -= 1;
        state.memory -= self.memory;
        state.waiting.drain(..).for_each(|wake| wake());
    }
}
