//! Work that is spread over this machine's cores.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub fn count() -> usize {
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *COUNT
}

/// Does the work on all cores, and waits for it.
pub fn share_out<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < items.len());
    let serve = || Vec::from_iter(std::iter::from_fn(take).map(|index| (index, work(&items[index]))));
    let mut results = std::thread::scope(|scope| {
        let helpers = Vec::from_iter((1..count().min(items.len())).map(|_| scope.spawn(serve)));
        let mut results = serve();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// For work of a microsecond or two, such as a system call, which repays a thread only in bulk.
pub fn share_out_small<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    const ITEMS_IN_A_SHARE: usize = 256;
    let do_all = |share: &&[T]| Vec::from_iter(share.iter().map(&work));
    match items.len() {
        ..=ITEMS_IN_A_SHARE => do_all(&items),
        _ => {
            share_out(&Vec::from_iter(items.chunks(ITEMS_IN_A_SHARE)), do_all).into_iter().flatten().collect()
        }
    }
}
