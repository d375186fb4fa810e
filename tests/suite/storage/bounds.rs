//! Values and turns at the edge of what can be stored.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use warpgrain::store::{Commit, Expect, MemoryStore, Store};
use warpgrain::testing::TestSilo;
use warpgrain::{Key, Outcome, Schedule, Silo, grain};

use super::account::Account;
use super::check;

/// Two levels for each link.
#[derive(Default, Serialize, Deserialize)]
pub struct Link {
    next: Option<Box<Link>>,
}

impl Link {
    pub fn chain(links: usize) -> Self {
        (1..links).fold(Self::default(), |next, _| Self { next: Some(Box::new(next)) })
    }
}

#[grain(durable)]
impl Link {
    pub fn grow(&mut self, links: usize) {
        *self = Self::chain(links);
    }

    #[reminder]
    pub fn replace(&mut self, chain: Link) {
        *self = chain;
    }

    pub fn make(&self, links: usize) -> Link {
        Self::chain(links)
    }

    pub fn links(&self) -> usize {
        std::iter::successors(Some(self), |link| link.next.as_deref()).count()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    hits: AtomicU64,
    names: Mutex<Vec<String>>,
}

#[grain(durable)]
impl Tally {
    #[reentrant]
    async fn hit(&self) -> u64 {
        tokio::task::yield_now().await;
        self.hits.fetch_add(1, Relaxed) + 1
    }

    fn sign(&self, name: String) {
        self.names.lock().unwrap().push(name);
    }

    fn read(&self) -> (u64, usize) {
        (self.hits.load(Relaxed), self.names.lock().unwrap().len())
    }
}

#[test]
fn a_state_that_is_too_deep_is_refused() {
    check(async || {
        let mut silo = TestSilo::start(|silo| silo.grain::<Link>()).await.unwrap();
        silo.grain::<Link>(1).grow(256).await.unwrap();
        for links in [257, 15_000, 200_000] {
            let error = silo.grain::<Link>(1).grow(links).await.unwrap_err();
            assert!(error.to_string().contains("512 levels"), "{error}");
        }
        silo.crash().await.unwrap();
        assert_eq!(silo.grain::<Link>(1).links().await.unwrap(), 256);
        assert_eq!(silo.stored::<Link>().peek::<Link>(1).await.unwrap().unwrap().links(), 256);

        let error = silo.stored::<Link>().load([(2, Link::chain(5_000))]).await.unwrap_err();
        assert!(error.to_string().contains("512 levels"), "{error}");
        let later = Schedule::after(Duration::from_secs(60));
        let set = silo.remind_named("deep", Link::REPLACE, 1, Link::chain(5_000), later).await;
        assert!(set.unwrap_err().to_string().contains("512 levels"));
    });
}

/// The record that a release without the limit wrote for a chain.
fn record_of_chain(links: usize) -> Vec<u8> {
    let (mut hash, mut shape) = (0xCBF2_9CE4_8422_2325_u64, 0u64);
    let mut step = |name: &str, index: u32| {
        for byte in name.bytes().chain([0xFF]).chain(index.to_le_bytes()) {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
        }
        let mixed = (hash ^ (hash >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        shape = shape.wrapping_add(mixed ^ (mixed >> 31));
    };
    for link in 1..=links {
        step("next", 1);
        step("option", u32::from(link < links));
    }
    [&[1, 1, 0, 0, 0][..], &shape.to_le_bytes(), &[0; 8], &vec![1; links - 1], &[0]].concat()
}

#[test]
fn a_deep_record_is_read_or_refused() {
    check(async || {
        let store = MemoryStore::new();
        let endless = [&record_of_chain(1)[..21], &vec![1; 8 << 20]].concat();
        for (key, record) in [(1u64, record_of_chain(5_000)), (2, endless)] {
            let put = Commit::new().put("Link", &key.encode(), record, Expect::Any);
            store.commit(put).await.unwrap();
        }
        let silo = Silo::builder().threads(1).store(store).grain::<Link>().start().await.unwrap();
        assert_eq!(silo.grain::<Link>(1).links().await.unwrap(), 5_000);
        let error = silo.grain::<Link>(2).links().await.unwrap_err();
        assert!(error.to_string().contains("512 levels"), "{error}");
        assert!(silo.stored::<Link>().peek::<Link>(2).await.is_err());
    });
}

#[test]
fn the_longest_key_gets_reminders_and_a_longer_one_no_turn() {
    check(async || {
        let mut silo = TestSilo::start(|silo| silo.grain::<Account>()).await.unwrap();
        let (key, name, minute) = ("k".repeat(1024), "n".repeat(256), Duration::from_secs(60));
        silo.remind_named(&name, Account::DEPOSIT, &key, 5, Schedule::after(minute)).await.unwrap();
        silo.restart().await.unwrap();
        assert_eq!(silo.reminders_of::<Account>(&key).await.unwrap()[0].name, name);
        silo.advance(minute).await;
        assert_eq!(silo.grain::<Account>(&key).balance().await.unwrap(), 5);

        let key = "k".repeat(1025);
        let error = silo.grain::<Account>(&key).deposit(1).await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::DidNotRun);
        assert!(error.to_string().contains("limit of 1024"), "{error}");
        assert!(silo.stored::<Account>().load([(&key, Account::default())]).await.is_err());
        assert!(silo.remind(Account::PAY_INTEREST, &key, Schedule::after(minute)).await.is_err());
    });
}

#[test]
fn a_change_through_a_shared_reference_is_stored() {
    check(async || {
        let mut silo = TestSilo::start(|silo| silo.grain::<Tally>()).await.unwrap();
        let tally = silo.grain::<Tally>(1);
        try_join_all((0..5).map(|_| tally.hit())).await.unwrap();
        silo.grain::<Tally>(2).sign("ada".into()).await.unwrap();
        silo.crash().await.unwrap();
        let commits = silo.store().commits();
        assert_eq!(silo.grain::<Tally>(1).read().await.unwrap(), (5, 0));
        assert_eq!(silo.grain::<Tally>(2).read().await.unwrap(), (0, 1));
        assert_eq!(silo.store().commits(), commits);
    });
}
