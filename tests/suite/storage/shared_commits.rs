//! A durable host grain's queued turns share a commit, and keep every promise.
//!
//! Each test holds one turn up in its commit while it fills the mailbox. The clock is virtual, so no
//! group ends for its age.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::sync::Semaphore;
use warpgrain::store::{Commit, Epoch, Etag, Record, Store, StoreError, async_trait};
use warpgrain::testing::{FlakyStore, StoreFault, VirtualClock};
use warpgrain::{
    CallErrorKind, Context, Device, HostCall, Outcome, Silo, Subscriber, Topic, grain,
};

use super::check;

/// An entry that no record may have.
const REFUSED: u64 = u64::MAX;

/// A store that takes only as many commits as a test has allowed.
#[derive(Clone)]
struct Turnstile {
    inner: FlakyStore,
    allowed: Arc<Semaphore>,
    waiting: Arc<AtomicU64>,
}

impl Turnstile {
    fn open(&self) {
        self.allowed.add_permits(1 << 20);
    }

    fn shut(&self) {
        self.allowed.forget_permits(usize::MAX);
    }

    async fn reached(&self) {
        while self.waiting.load(SeqCst) == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Lets the commit that waits through, and waits for the next one.
    async fn pass_one(&self) {
        let before = self.inner.commits();
        self.allowed.add_permits(1);
        while self.inner.commits() == before {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        self.reached().await;
    }
}

#[async_trait]
impl Store for Turnstile {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.inner.read(collection, key).await
    }

    async fn scan(&self, name: &str, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.inner.scan(name, from, limit).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        self.waiting.fetch_add(1, SeqCst);
        self.allowed.acquire().await.unwrap().forget();
        self.waiting.fetch_sub(1, SeqCst);
        let mut values =
            commit.writes.iter().filter(|it| it.collection == "Ledger").flat_map(|it| &it.value);
        if values.any(|value| value.windows(8).any(|it| it == REFUSED.to_le_bytes())) {
            return Err(StoreError::Misconfigured("this entry is refused".to_owned()));
        }
        self.inner.commit(commit).await
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.inner.claim(shard).await
    }
}

/// Remembers what it is told, and how much of the ledger was stored then.
#[derive(Default)]
struct Witness(Vec<(u64, usize)>);

#[grain]
impl Witness {
    async fn hear(&mut self, entry: u64, cx: &Context<Self>) {
        self.0.push((entry, stored(cx.silo()).await.len()));
    }

    fn heard(&self) -> Vec<(u64, usize)> {
        self.0.clone()
    }
}

/// Takes one message, and then none until it is released.
struct Sloth(Arc<Semaphore>);

#[grain(mailbox = 1)]
impl Sloth {
    async fn hear(&mut self) {
        drop(self.0.acquire().await);
    }
}

#[derive(Default)]
struct Ledger(Vec<u64>);

#[grain(durable = 0)]
impl Ledger {
    fn add(&mut self, entry: u64) -> usize {
        self.0.push(entry);
        self.0.len()
    }

    fn entries(&self) -> Vec<u64> {
        self.0.clone()
    }

    async fn add_and_tell(&mut self, entry: u64, cx: &Context<Self>) {
        self.0.push(entry);
        cx.grain::<Witness>(0).one_way().hear(entry).await.unwrap();
    }

    async fn add_and_burden(&mut self, entry: u64, cx: &Context<Self>) {
        self.0.push(entry);
        for _ in 0..3 {
            cx.grain::<Sloth>(0).one_way().hear().await.unwrap();
        }
    }

    async fn stumble(&mut self, cx: &Context<Self>) {
        self.0.push(999);
        cx.grain::<Witness>(0).one_way().hear(999).await.unwrap();
        panic!("stumbled");
    }

    async fn call(&self, entry: u64, cx: &Context<Self>) {
        cx.grain::<Witness>(0).hear(entry).await.unwrap();
    }

    fn call_and_go(&self, entry: u64, cx: &Context<Self>) {
        drop(cx.grain::<Witness>(0).hear(entry));
    }

    async fn forward(&self, entries: Vec<u64>, cx: &Context<Self>) {
        for entry in entries {
            cx.grain::<Ledger>(0).one_way().add(entry).await.unwrap();
        }
    }

    fn close(&self, cx: &Context<Self>) {
        cx.delete();
    }
}

async fn stored(silo: &Silo) -> Vec<u64> {
    silo.stored::<Ledger>().peek(0).await.unwrap().unwrap_or_default()
}

async fn heard(silo: &Silo) -> Vec<(u64, usize)> {
    silo.grain::<Witness>(0).heard().await.unwrap()
}

async fn start(store: &Turnstile, sloth: &Arc<Semaphore>) -> Silo {
    let (silo, sloth) = (Silo::builder().device(Device::Cpu).threads(2), sloth.clone());
    let silo = silo.clock(VirtualClock::new()).store(store.clone()).grain::<Ledger>();
    silo.grain::<Witness>().grain_with(move |_: &u64| Sloth(sloth.clone())).start().await.unwrap()
}

/// A ledger whose entry 0 waits in its commit.
async fn held_up_with(sloth: &Arc<Semaphore>) -> (Silo, Turnstile) {
    let (inner, waiting) = Default::default();
    let store = Turnstile { inner, waiting, allowed: Arc::new(Semaphore::new(1 << 20)) };
    let silo = start(&store, sloth).await;
    store.shut();
    drop(silo.grain::<Ledger>(0).add(0));
    store.reached().await;
    (silo, store)
}

async fn held_up() -> (Silo, Turnstile) {
    held_up_with(&Arc::new(Semaphore::new(1))).await
}

fn add_all(silo: &Silo, entries: std::ops::RangeInclusive<u64>) -> Vec<HostCall<usize>> {
    entries.map(|entry| silo.grain::<Ledger>(0).add(entry)).collect()
}

#[test]
fn queued_turns_take_one_commit_and_their_replies_and_messages_wait_for_it() {
    check(async || {
        let (silo, store) = held_up().await;
        let ledger = silo.grain::<Ledger>(0);
        let mut adds = add_all(&silo, 1..=300);
        let told = Vec::from_iter((301..=310).map(|entry| ledger.add_and_tell(entry)));
        let mut read = ledger.entries();
        store.pass_one().await;
        assert!(
            futures::poll!(&mut adds[0]).is_pending() && futures::poll!(&mut read).is_pending()
        );
        assert_eq!((stored(&silo).await, heard(&silo).await), (vec![0], vec![]));

        store.allowed.add_permits(1);
        for (add, length) in adds.into_iter().zip(2..) {
            assert_eq!(add.await.unwrap(), length);
        }
        assert!(join_all(told).await.iter().all(Result::is_ok));
        assert_eq!(read.await.unwrap(), Vec::from_iter(0..=310));
        assert_eq!(store.inner.commits(), 2);
        assert_eq!(heard(&silo).await, Vec::from_iter((301..=310).map(|entry| (entry, 311))));
        store.open();
    });
}

#[test]
fn a_failed_commit_gives_each_caller_a_true_outcome() {
    check(async || {
        for (fault, outcome, is_applied) in [
            (StoreFault::RefuseCommit, Outcome::Ran, false),
            (StoreFault::LoseCommit, Outcome::MayHaveRun, false),
            (StoreFault::LoseAnswer, Outcome::MayHaveRun, true),
        ] {
            let (silo, store) = held_up().await;
            let (adds, ledger) = (add_all(&silo, 1..=20), silo.grain::<Ledger>(0));
            let (told, read) = (ledger.add_and_tell(21), ledger.entries());
            store.pass_one().await;
            store.inner.fail_next(fault);
            store.open();
            let mut errors = Vec::from_iter(join_all(adds).await.into_iter().map(Result::err));
            errors.extend([told.await.err(), read.await.err()]);
            for error in errors.into_iter().map(Option::unwrap) {
                assert_eq!(error.outcome(), outcome, "{error}");
                let is_certain = matches!(error.kind(), CallErrorKind::NotStored(_));
                assert_eq!(is_certain, outcome == Outcome::Ran, "{error}");
            }
            let last = if is_applied { 21 } else { 0 };
            assert_eq!(ledger.entries().await.unwrap(), Vec::from_iter(0..=last));
            silo.settle().await.unwrap();
            assert_eq!(heard(&silo).await, Vec::from_iter(is_applied.then_some((21, 22))));
        }
    });
}

#[test]
fn a_panic_loses_no_earlier_turn_and_leaves_nothing_of_its_own() {
    check(async || {
        let (silo, store) = held_up().await;
        let (before, ledger) = (add_all(&silo, 1..=10), silo.grain::<Ledger>(0));
        let (told, stumbled) = (ledger.add_and_tell(11), ledger.stumble());
        let after = add_all(&silo, 12..=20);
        store.open();
        assert!(join_all(before.into_iter().chain(after)).await.iter().all(Result::is_ok));
        told.await.unwrap();
        assert!(matches!(stumbled.await.unwrap_err().kind(), CallErrorKind::Panicked(_)));
        assert_eq!(stored(&silo).await, Vec::from_iter(0..=20));
        assert_eq!(Vec::from_iter(heard(&silo).await.iter().map(|it| it.0)), [11]);
        silo.settle().await.unwrap();
        assert!(store.inner.commits() <= 4, "three, and the removal of the witness's message");
    });
}

#[test]
fn one_way_messages_run_again_in_order_and_fail_no_call_behind_them() {
    check(async || {
        for fault in [StoreFault::RefuseCommit, StoreFault::LoseCommit, StoreFault::LoseAnswer] {
            let (silo, store) = held_up().await;
            let ledger = silo.grain::<Ledger>(0);
            for entry in 1..=100 {
                ledger.one_way().add(entry).await.unwrap();
            }
            let read = ledger.entries();
            store.pass_one().await;
            store.inner.fail_next(fault);
            store.open();
            assert_eq!(read.await.unwrap(), Vec::from_iter(0..=100), "{fault:?}");
            assert_eq!(store.inner.commits(), 3, "{fault:?}");
            silo.settle().await.unwrap();
        }
    });
}

#[test]
fn a_turn_that_the_store_refuses_takes_no_other_with_it() {
    check(async || {
        let (silo, store) = held_up().await;
        let ledger = silo.grain::<Ledger>(0);
        for entry in 1..=20 {
            ledger.one_way().add(if entry == 7 { REFUSED } else { entry }).await.unwrap();
        }
        store.open();
        assert_eq!(ledger.entries().await.unwrap(), Vec::from_iter((0..=20).filter(|it| *it != 7)));
        silo.settle().await.unwrap_err();
    });
}

#[test]
fn a_thread_that_waits_for_a_commit_holds_nothing_that_the_commit_needs() {
    const NEWS: Topic<u64> = Topic::new("news");

    check(async || {
        let (inner, waiting) = Default::default();
        let store = Turnstile { inner, waiting, allowed: Arc::new(Semaphore::new(1 << 20)) };
        let silo = Silo::builder().device(Device::Cpu).threads(1).clock(VirtualClock::new());
        let silo = silo.store(store.clone()).grain::<Ledger>().grain::<Witness>();
        let silo = silo.start().await.unwrap();
        let ledger = silo.grain::<Ledger>(0);
        store.shut();
        let first = ledger.add(0);
        store.reached().await;
        let (told, called) = (ledger.add_and_tell(1), ledger.call_and_go(2));
        let _news = silo.subscribe(&NEWS, Subscriber::grain(Witness::HEAR, 0)).await.unwrap();
        let other = silo.grain::<Ledger>(1).add_and_tell(3);
        while store.waiting.load(SeqCst) < 2 {
            tokio::task::yield_now().await;
        }
        store.allowed.add_permits(1);
        first.await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        store.open();
        try_join_all([told, called, other]).await.unwrap();
    });
}

#[test]
fn calls_among_many_one_way_messages_share_their_commit() {
    check(async || {
        let (silo, store) = held_up().await;
        let (ledger, mut calls) = (silo.grain::<Ledger>(0), Vec::new());
        for pair in 0..200 {
            ledger.one_way().add(2 * pair + 1).await.unwrap();
            calls.push(ledger.add(2 * pair + 2));
        }
        store.open();
        assert!(join_all(calls).await.iter().all(Result::is_ok));
        assert_eq!(stored(&silo).await, Vec::from_iter(0..=400));
        assert!(store.inner.commits() < 16, "{} commits", store.inner.commits());
    });
}

#[test]
fn stored_messages_are_removed_with_their_shared_effect() {
    check(async || {
        let faults = [StoreFault::RefuseCommit, StoreFault::LoseCommit, StoreFault::LoseAnswer];
        for fault in faults {
            let (silo, store) = held_up().await;
            // The sender's commit passes while the receiver waits behind it with one of its own.
            store.allowed.add_permits(1);
            silo.grain::<Ledger>(0).entries().await.unwrap();
            let forwarded = silo.grain::<Ledger>(1).forward(Vec::from_iter(2..=100));
            store.reached().await;
            drop(silo.grain::<Ledger>(0).add(1));
            while store.waiting.load(SeqCst) < 2 {
                tokio::task::yield_now().await;
            }
            store.allowed.add_permits(1);
            forwarded.await.unwrap();
            store.pass_one().await;
            store.inner.fail_next(fault);
            store.open();
            silo.settle().await.unwrap();
            assert_eq!(stored(&silo).await, Vec::from_iter(0..=100), "{fault:?}");
            assert_eq!(store.inner.commits(), if fault == StoreFault::LoseAnswer { 4 } else { 5 });

            silo.shutdown().await.unwrap();
            let silo = start(&store, &Arc::new(Semaphore::new(1))).await;
            silo.settle().await.unwrap();
            assert_eq!(stored(&silo).await, Vec::from_iter(0..=100), "{fault:?}");
        }
    });
}

#[test]
fn a_call_shows_no_unstored_state_and_passes_no_message_of_an_earlier_turn() {
    check(async || {
        for is_awaited in [true, false] {
            let (silo, store) = held_up().await;
            let ledger = silo.grain::<Ledger>(0);
            let told = ledger.add_and_tell(1);
            let called = if is_awaited { ledger.call(2) } else { ledger.call_and_go(2) };
            store.pass_one().await;
            // The witness may share the thread that now waits for the commit.
            let early = silo.grain::<Witness>(0).heard();
            tokio::time::sleep(Duration::from_millis(50)).await;
            store.open();
            assert_eq!(early.await.unwrap(), []);
            told.await.and(called.await).unwrap();
            assert_eq!(heard(&silo).await, [(1, 2), (2, 2)]);
        }
    });
}

#[test]
fn no_call_leaves_a_turn_whose_state_is_undone() {
    check(async || {
        let (silo, store) = held_up().await;
        let ledger = silo.grain::<Ledger>(0);
        let (added, called) = (ledger.add(1), ledger.call_and_go(2));
        store.pass_one().await;
        store.inner.fail_next(StoreFault::RefuseCommit);
        store.open();
        for error in [added.await.unwrap_err(), called.await.unwrap_err()] {
            assert!(matches!(error.kind(), CallErrorKind::NotStored(_)), "{error}");
        }
        assert_eq!((ledger.entries().await.unwrap(), heard(&silo).await), (vec![0], vec![]));
    });
}

#[test]
fn a_deletion_comes_between_the_turns_around_it() {
    check(async || {
        let (silo, store) = held_up().await;
        let before = add_all(&silo, 1..=5);
        let (closed, after) = (silo.grain::<Ledger>(0).close(), add_all(&silo, 6..=9));
        store.open();
        assert_eq!(try_join_all(before).await.unwrap(), [2, 3, 4, 5, 6]);
        closed.await.unwrap();
        assert_eq!(try_join_all(after).await.unwrap(), [1, 2, 3, 4]);
        assert_eq!((stored(&silo).await, store.inner.commits()), (vec![6, 7, 8, 9], 4));
    });
}

#[test]
fn a_slow_receiver_holds_up_only_the_caller_whose_turn_sent_to_it() {
    check(async || {
        let sloth = Arc::new(Semaphore::new(0));
        let (silo, store) = held_up_with(&sloth).await;
        let ledger = silo.grain::<Ledger>(0);
        let (before, mut burden) = (ledger.add_and_tell(1), ledger.add_and_burden(2));
        let after = ledger.add_and_tell(3);
        store.open();
        let others = tokio::time::timeout(Duration::from_secs(20), try_join_all([before, after]));
        others.await.unwrap().unwrap();
        assert!(futures::poll!(&mut burden).is_pending());
        sloth.add_permits(1);
        burden.await.unwrap();
    });
}
