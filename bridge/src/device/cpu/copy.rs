//! Large copies on many threads.
//!
//! All cores together copy little faster than the link carries, and waking them takes as long as a
//! step of a transfer. So they stay awake from one step to the next.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, Yield};

use super::pool::{pool, threads};

/// More threads than this add nothing to a copy, which memory then limits.
const MAX_COPIERS: usize = 14;

/// How long a thread looks for more before it sleeps: two steps at the link's rate.
const LINGER: Duration = Duration::from_micros(400);

/// Threads that run nothing but copies, so an async thread may wait for them.
fn copiers() -> Option<&'static ThreadPool> {
    static COPIERS: LazyLock<Option<ThreadPool>> =
        LazyLock::new(|| pool("warpgrain-copy", (threads() - threads() / 8).min(MAX_COPIERS)).ok());
    COPIERS.as_ref()
}

/// Runs `copy` on all parts, side by side. With `more_follows`, the threads then wait for more.
pub(crate) fn share<P: Send>(
    parts: impl Iterator<Item = P>,
    more_follows: bool,
    copy: impl Fn(P) + Sync,
) {
    let Some(copiers) = copiers() else { return parts.for_each(copy) };
    let (copy, left) = (&copy, &AtomicUsize::new(0));
    copiers.in_place_scope(|scope| {
        if more_follows {
            copiers.spawn_broadcast(|_| linger());
        }
        for part in parts {
            left.fetch_add(1, Relaxed);
            scope.spawn(move |_| {
                copy(part);
                left.fetch_sub(1, Relaxed);
            });
        }
        // The scope's own wait sleeps at once.
        let start = Instant::now();
        while left.load(Relaxed) > 0 && start.elapsed() < LINGER {
            thread::yield_now();
        }
    });
}

/// Runs the pool's jobs until there has been none for a while.
fn linger() {
    thread_local!(static LINGERS: Cell<bool> = const { Cell::new(false) });
    if LINGERS.replace(true) {
        return;
    }
    let mut last_job = Instant::now();
    while last_job.elapsed() < LINGER {
        match rayon::yield_now() {
            Some(Yield::Executed) => last_job = Instant::now(),
            _ => thread::yield_now(),
        }
    }
    LINGERS.set(false);
}

/// Copies to memory that is not in the cache, without reading it in first.
///
/// # Safety
/// `to` has room for the bytes, and does not overlap them.
pub(crate) unsafe fn copy_past_cache(from: &[u8], to: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every store lies within the first `from.len()` bytes of `to`, and those of whole units
    // are aligned. The fence orders them before whatever publishes the copy.
    unsafe {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};

        let (head, rest) = from.split_at(to.align_offset(16).min(from.len()));
        let (units, tail) = rest.as_chunks::<16>();
        to.copy_from_nonoverlapping(head.as_ptr(), head.len());
        for (index, unit) in units.iter().enumerate() {
            let at = to.add(head.len() + 16 * index);
            _mm_stream_si128(at.cast(), _mm_loadu_si128(unit.as_ptr().cast()));
        }
        _mm_sfence();
        to.add(from.len() - tail.len()).copy_from_nonoverlapping(tail.as_ptr(), tail.len());
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: by the caller's promise.
    unsafe {
        to.copy_from_nonoverlapping(from.as_ptr(), from.len());
    }
}
