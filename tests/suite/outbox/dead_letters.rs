//! A one-way message whose own turn fails can be listed, sent again and discarded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use warpgrain::store::MemoryStore;
use warpgrain::{
    CallErrorKind, Context, DeadLetterError, Device, DeviceData, Overload, Silo, SiloBuilder,
};
use warpgrain::{Turn, grain, resident};
use warpgrain_tests::{on_both_devices, within};

use super::rig::*;

struct Opaque;

struct Ledger {
    lines: Vec<String>,
    is_broken: Arc<AtomicBool>,
}

#[grain(key = String, durable = lines)]
impl Ledger {
    fn add(&mut self, line: String) {
        self.lines.push(line);
        assert!(!self.is_broken.load(SeqCst), "the ledger is broken");
    }

    fn take(&self, _: Opaque) {
        panic!("it cannot be taken")
    }

    fn lines(&self) -> Vec<String> {
        self.lines.clone()
    }
}

#[derive(Default)]
struct Clerk(u32);

#[grain(durable = 0)]
impl Clerk {
    async fn book(&mut self, lines: Vec<String>, cx: &Context<Self>) {
        self.0 += 1;
        for line in lines {
            cx.grain::<Ledger>("main").one_way().add(line).await.unwrap();
        }
    }

    async fn hand_over(&self, cx: &Context<Self>) -> String {
        cx.grain::<Ledger>("main").one_way().take(Opaque).await.unwrap_err().to_string()
    }

    fn count(&self) -> u32 {
        self.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceData)]
struct Divider {
    by: u32,
    sum: u32,
}

#[resident]
impl Divider {
    fn pass(&self, value: u32, turn: &mut Turn) {
        turn.send(Divider::ADD, turn.key() + 1, value);
    }

    fn add(&mut self, value: u32) {
        self.sum += value / self.by;
    }

    fn set(&mut self, by: u32) {
        self.by = by;
    }
}

fn hosts(store: &MemoryStore, is_broken: &Arc<AtomicBool>) -> SiloBuilder {
    let is_broken = is_broken.clone();
    let ledger = move |_: &String| Ledger { lines: Vec::new(), is_broken: is_broken.clone() };
    builder(Device::Cpu).store(store.clone()).grain::<Clerk>().grain_with::<Ledger>(ledger)
}

async fn lines(silo: &Silo) -> Vec<String> {
    silo.settle().await.unwrap();
    silo.grain::<Ledger>("main").lines().await.unwrap()
}

#[test]
fn those_of_a_durable_sender_outlive_the_silo() {
    within(90, || async {
        let (store, is_broken) = (MemoryStore::new(), Arc::new(AtomicBool::new(true)));
        let silo = hosts(&store, &is_broken).start().await.unwrap();
        silo.grain::<Clerk>(0).book(vec!["a".into(), "b".into()]).await.unwrap();
        silo.settle().await.unwrap_err();
        silo.shutdown().await.unwrap();

        is_broken.store(false, SeqCst);
        let silo = hosts(&store, &is_broken).start().await.unwrap();
        assert_eq!(lines(&silo).await, [""; 0]);
        let dead = silo.dead_letters();
        let [a, b] = &dead.list(10).await.unwrap()[..] else { panic!("there are not two") };
        assert_eq!((&*a.grain, &*a.key, &*a.method, a.count), ("Ledger", "\"main\"", "add", 1));
        assert!(a.is_stored && a.cause.contains("the ledger is broken"), "{a:?}");
        assert_eq!((dead.count(), dead.list(1).await.unwrap()), (2, vec![a.clone()]));

        dead.discard(a).await.unwrap();
        dead.resend(b).await.unwrap();
        assert_eq!(dead.resend(b).await, Err(DeadLetterError::Gone));
        assert_eq!(lines(&silo).await, ["b"]);
        assert_eq!((dead.count(), dead.list(10).await.unwrap()), (0, vec![]));
    });
}

#[test]
fn an_argument_without_bytes_is_refused_between_durable_grains_and_else_not_kept() {
    within(90, || async {
        let silo = hosts(&MemoryStore::new(), &Arc::default()).start().await.unwrap();
        let refusal = silo.grain::<Clerk>(0).hand_over().await.unwrap();
        assert!(refusal.contains("::Opaque`") && refusal.contains("serde"), "{refusal}");

        silo.grain::<Ledger>("main").one_way().take(Opaque).await.unwrap();
        silo.settle().await.unwrap_err();
        let letter = silo.dead_letters().list(10).await.unwrap().remove(0);
        assert!(!letter.is_stored);
        assert!(matches!(
            silo.dead_letters().resend(&letter).await,
            Err(DeadLetterError::NoArgument(_))
        ));
        silo.dead_letters().discard(&letter).await.unwrap();
        assert_eq!(silo.dead_letters().count(), 0);
    });
}

#[test]
fn past_their_budget_nothing_is_admitted_that_could_add_to_them() {
    within(90, || async {
        let is_broken = Arc::new(AtomicBool::new(true));
        let silo =
            hosts(&MemoryStore::new(), &is_broken).dead_letter_bytes(4096).start().await.unwrap();
        let (ledger, clerk) = (silo.grain::<Ledger>("main"), silo.grain::<Clerk>(0));
        ledger.one_way().add("x".repeat(5000)).await.unwrap();
        silo.settle().await.unwrap_err();
        is_broken.store(false, SeqCst);

        let refusal = ledger.one_way().add("a".into()).await.unwrap_err();
        assert_eq!(*refusal.kind(), CallErrorKind::Overloaded(Overload::DeadLetters));
        clerk.book(vec!["b".into()]).await.unwrap_err();
        assert_eq!(clerk.count().await.unwrap(), 0);

        let dead = silo.dead_letters();
        dead.discard(&dead.list(1).await.unwrap()[0]).await.unwrap();
        clerk.book(vec!["c".into()]).await.unwrap();
        assert_eq!(lines(&silo).await, ["c"]);
    });
}

#[test]
fn a_turn_that_sends_more_than_the_outbox_holds_is_undone() {
    within(90, || async {
        let silo =
            hosts(&MemoryStore::new(), &Arc::default()).outbox_bytes(8192).start().await.unwrap();
        let clerk = silo.grain::<Clerk>(0);
        let error = clerk.book(vec!["a".into(), "x".repeat(9000)]).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::NotStored(_)), "{error}");
        assert_eq!((clerk.count().await.unwrap(), lines(&silo).await), (0, vec![]));
    });
}

on_both_devices! {
    async fn a_resident_turn_that_fails_leaves_one(device: Device) {
        for (options, is_stored) in [(volatile(), false), (checkpointed(), true), (durable(), true)] {
            let store = MemoryStore::new();
            let start = || builder(device).store(store.clone()).resident_with::<Divider>(options.clone()).start();
            let mut silo = start().await.unwrap();
            silo.grain::<Divider>(1).pass(84).await.unwrap();
            silo.settle().await.unwrap_err();
            if is_stored {
                silo.shutdown().await.unwrap();
                silo = start().await.unwrap();
            }
            let [letter] = &silo.dead_letters().list(10).await.unwrap()[..] else { panic!("not one") };
            assert_eq!((&*letter.key, &*letter.method, letter.is_stored), ("2", "add", is_stored));
            assert!(letter.cause.contains("zero"), "{letter:?}");

            silo.grain::<Divider>(2).set(2).await.unwrap();
            silo.dead_letters().resend(letter).await.unwrap();
            silo.settle().await.unwrap();
            assert_eq!(silo.peek::<Divider>(2).await.unwrap(), Some(Divider { by: 2, sum: 42 }));
            assert_eq!(silo.dead_letters().count(), 0);
            silo.shutdown().await.unwrap();
        }
    }
}
