//! loom's atomics, with orderings that a test can weaken.

use std::cell::Cell;
use std::panic::{Location, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use loom::sync::atomic;

thread_local! {
    /// A file, and its ordering that counts as relaxed. A model's threads all run on its test's.
    static WEAKENED: Cell<Option<(&'static str, Ordering)>> = const { Cell::new(None) };
}

/// Checks that a model holds, and that it fails without the acquires, or the releases, of a file.
pub fn holds_only_by_the_orderings_of(file: &'static str, model: fn()) {
    let check = move || {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = builder.preemption_bound.or(Some(3));
        builder.check(model);
    };
    check();
    for ordering in [Acquire, Release] {
        WEAKENED.set(Some((file, ordering)));
        let outcome = catch_unwind(check);
        WEAKENED.set(None);
        let Err(panic) = outcome else { panic!("the model holds without {ordering:?} in {file}") };
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).expect("a panic has a text");
        let is_caught = text.contains("Causality violation") || text.contains("left == right");
        assert!(is_caught, "the weakened model failed for another reason: {text}");
    }
}

#[track_caller]
fn weakened(ordering: Ordering) -> Ordering {
    let caller = Location::caller().file();
    match WEAKENED.get() {
        Some((file, weak)) if weak == ordering && caller.ends_with(file) => Relaxed,
        _ => ordering,
    }
}

#[derive(Default)]
pub struct AtomicU64(atomic::AtomicU64);

impl AtomicU64 {
    #[track_caller]
    pub fn load(&self, ordering: Ordering) -> u64 {
        self.0.load(weakened(ordering))
    }

    #[track_caller]
    pub fn store(&self, value: u64, ordering: Ordering) {
        self.0.store(value, weakened(ordering));
    }
}

/// The flag of the spin lock. loom's atomic is made at its first use, since a lock starts as a
/// constant.
pub struct AtomicBool(bool, OnceLock<atomic::AtomicBool>);

impl AtomicBool {
    pub const fn new(value: bool) -> Self {
        Self(value, OnceLock::new())
    }

    fn get(&self) -> &atomic::AtomicBool {
        self.1.get_or_init(|| atomic::AtomicBool::new(self.0))
    }

    /// Only a thread that spins loads the flag, and loom must be told to run the others.
    #[track_caller]
    pub fn load(&self, ordering: Ordering) -> bool {
        loom::thread::yield_now();
        self.get().load(weakened(ordering))
    }

    /// A swap, since loom may put a plain store before a swap that has read the value before it.
    #[track_caller]
    pub fn store(&self, value: bool, ordering: Ordering) {
        // A guard is also dropped when a model has failed, and loom then takes no more operations.
        if !std::thread::panicking() {
            self.get().swap(value, weakened(ordering));
        }
    }

    #[track_caller]
    pub fn swap(&self, value: bool, ordering: Ordering) -> bool {
        self.get().swap(value, weakened(ordering))
    }
}
