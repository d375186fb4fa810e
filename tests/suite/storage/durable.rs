//! Durable host grains, on a store that fails on demand.

use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use warpgrain::store::{MemoryStore, Store, check_conformance};
use warpgrain::testing::{FlakyStore, StoreFault};
use warpgrain::{CallErrorKind, Outcome, Silo, StartError, grain};

use super::account::{Account, bank};
use super::check;

/// Stores one of its fields, which its hooks change.
struct Shop {
    days: (u32, u32),
    closed: UnboundedSender<()>,
}

#[grain(durable = days, idle = Duration::from_millis(5))]
impl Shop {
    fn on_activate(&mut self) {
        self.days.0 += 1;
    }

    fn on_deactivate(&mut self) {
        self.days.1 += 1;
        _ = self.closed.send(());
    }

    fn days(&self) -> (u32, u32) {
        self.days
    }
}

#[derive(Default)]
struct Impostor(u64);

#[grain(durable = 0, name = "Account")]
impl Impostor {}

#[test]
fn the_memory_store_conforms() {
    check(async || check_conformance(&MemoryStore::new()).await);
}

#[test]
#[should_panic(expected = "a commit whose conditions hold")]
fn a_store_that_fails_does_not_conform() {
    let store = FlakyStore::new();
    store.fail_next(StoreFault::RefuseCommit);
    check(async move || check_conformance(&store).await);
}

#[test]
fn a_change_is_stored_before_its_reply_and_nothing_else_is() {
    check(async || {
        let store = FlakyStore::new();
        let ada = bank(store.clone()).await.grain::<Account>("ada");
        assert_eq!((ada.balance().await.unwrap(), ada.deposit(0).await.unwrap()), (0, 0));
        assert_eq!(store.commits(), 0);
        ada.deposit(5).await.unwrap();
        ada.deposit(0).await.unwrap();
        assert_eq!(store.commits(), 1);
        let other = bank(store).await;
        assert_eq!(other.grain::<Account>("ada").balance().await.unwrap(), 5);
        assert_eq!(other.grain::<Account>("bob").balance().await.unwrap(), 0);
    });
}

#[test]
fn after_a_panic_the_grain_comes_back_from_its_last_save() {
    check(async || {
        let ada = bank(MemoryStore::new()).await.grain::<Account>("ada");
        let (_, fall, after) = (ada.deposit(1), ada.stumble(), ada.balance());
        assert!(matches!(fall.await.unwrap_err().kind(), CallErrorKind::Panicked(_)));
        assert_eq!(after.await.unwrap(), 101);
    });
}

#[test]
fn an_idle_grain_comes_back_with_its_field_and_its_hooks_changes() {
    check(async || {
        let (closed, mut closings) = unbounded_channel();
        let shop = move |_: &u64| Shop { days: (10, 20), closed: closed.clone() };
        let silo = Silo::builder().store(MemoryStore::new()).grain_with(shop);
        let shop = silo.start().await.unwrap().grain::<Shop>(1);
        for day in 0..3 {
            assert_eq!(shop.days().await.unwrap(), (11 + day, 20 + day));
            closings.recv().await;
        }
    });
}

#[test]
fn two_silos_on_one_store_cannot_overwrite_each_other() {
    check(async || {
        let store = MemoryStore::new();
        let here = bank(store.clone()).await.grain::<Account>("ada");
        let there = bank(store).await.grain::<Account>("ada");
        here.deposit(1).await.unwrap();
        there.deposit(10).await.unwrap();
        let stale = here.deposit(100).await.unwrap_err();
        assert!(matches!(stale.kind(), CallErrorKind::NotStored(_)), "{stale}");
        assert_eq!(here.deposit(100).await.unwrap(), 111);
    });
}

#[test]
fn each_error_tells_the_truth_about_the_state() {
    check(async || {
        let store = FlakyStore::new();
        let ada = bank(store.clone()).await.grain::<Account>("ada");
        let (mut random, mut balance, mut loaded) = (fastrand::Rng::with_seed(6), 0, false);
        for _ in 0..500 {
            use StoreFault::{LoseAnswer, LoseCommit, RefuseCommit, RefuseRead};
            let fault = [RefuseRead, RefuseCommit, LoseAnswer, LoseCommit].get(random.usize(..6));
            fault.map_or_else(|| store.heal(), |fault| store.fail_next(*fault));
            let reply = ada.deposit(1).await.map_err(|error| error.outcome());
            let (change, expected) = match fault {
                Some(RefuseRead) if !loaded => (0, Err(Outcome::DidNotRun)),
                Some(RefuseCommit) => (0, Err(Outcome::Ran)),
                Some(LoseAnswer) => (1, Err(Outcome::MayHaveRun)),
                Some(LoseCommit) => (0, Err(Outcome::MayHaveRun)),
                _ => (1, Ok(balance + 1)),
            };
            assert_eq!(reply, expected, "{fault:?}");
            (balance, loaded) = (balance + change, reply.is_ok());
        }
    });
}

#[test]
fn a_turn_cannot_hide_a_failed_save() {
    check(async || {
        let store = FlakyStore::new();
        let ada = bank(store.clone()).await.grain::<Account>("ada");
        store.fail_next(StoreFault::RefuseCommit);
        let error = ada.deposit_regardless().await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::NotStored(_)), "{error}");
        assert_eq!(ada.balance().await.unwrap(), 0);
    });
}

#[test]
fn a_store_that_hangs_holds_a_grain_only_for_the_timeout() {
    check(async || {
        let store = FlakyStore::new();
        let silo = Silo::builder().timeout(Duration::from_millis(30)).store(store.clone());
        let silo = silo.grain::<Account>().start().await.unwrap().with_timeout(Duration::MAX);
        store.fail_next(StoreFault::Hang);
        let error = silo.grain::<Account>("ada").deposit(1).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::MaybeStored(_)), "{error}");
        assert_eq!(silo.grain::<Account>("ada").deposit(2).await.unwrap(), 2);
    });
}

#[test]
fn deleting_keeps_its_place_among_calls_and_leaves_no_record() {
    check(async || {
        let store = MemoryStore::new();
        let silo = bank(store.clone()).await;
        let ada = silo.grain::<Account>("ada");
        let (first, deleted, second) =
            (ada.deposit(5), silo.delete::<Account>("ada"), ada.deposit(1));
        assert_eq!(
            (first.await.unwrap(), deleted.await.unwrap(), second.await.unwrap()),
            (5, (), 1)
        );
        assert_eq!(ada.close().await.unwrap(), 1);
        assert_eq!(store.scan("Account", b"", 9).await.unwrap(), []);
        assert_eq!(ada.balance().await.unwrap(), 0);
        silo.delete::<Account>("nobody").await.unwrap();
        silo.shutdown().await.unwrap();
        assert_eq!(store.scan("Account", b"", 9).await.unwrap(), []);
    });
}

#[test]
fn a_state_or_key_past_its_limit_is_refused_and_the_old_state_stays() {
    check(async || {
        let silo = bank(MemoryStore::new()).await;
        let error = silo.grain::<Account>("x".repeat(1025)).deposit(1).await.unwrap_err();
        assert!(error.to_string().contains("a key of 1025 bytes is past the limit of 1024"));

        struct Blob(String);
        #[grain(durable = 0)]
        impl Blob {
            fn grow(&mut self, bytes: usize) -> usize {
                self.0 += &"x".repeat(bytes);
                self.0.len()
            }
        }
        let silo = Silo::builder().store(MemoryStore::new()).grain_with(|_| Blob(String::new()));
        let blob = silo.start().await.unwrap().grain::<Blob>(1);
        blob.grow(3).await.unwrap();
        let error = blob.grow(16 << 20).await.unwrap_err();
        assert!(error.to_string().contains("past the limit of 16777216"), "{error}");
        assert_eq!(blob.grow(0).await.unwrap(), 3);
    });
}

#[test]
fn durable_types_need_a_store_and_names_of_their_own() {
    check(async || {
        let error = Silo::builder().grain::<Account>().start().await.unwrap_err();
        assert!(matches!(error, StartError::NoStore("Account")), "{error}");
        let both = Silo::builder().store(MemoryStore::new()).grain::<Account>().grain::<Impostor>();
        let error = both.start().await.unwrap_err();
        assert!(matches!(error, StartError::StoredName("Account")), "{error}");

        #[derive(Default)]
        struct Squatter(u8);
        #[grain(durable = 0, name = "warpgrain.reminders")]
        impl Squatter {}
        let error = Silo::builder().store(MemoryStore::new()).grain::<Squatter>().start().await;
        assert!(matches!(error, Err(StartError::ReservedName(_))), "{error:?}");
    });
}
