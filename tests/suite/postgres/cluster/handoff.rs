//! What goes with a host shard, what runs before it goes, and what `shutdown` says of the rest.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize, Serializer};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use warpgrain::{
    CallError, CallErrorKind, Context, Device, DeviceData, Outcome, ShutdownError, Silo,
    SiloBuilder, grain, resident,
};

use super::nodes::*;
use super::with_postgres;

type Register = fn(SiloBuilder) -> SiloBuilder;

async fn node(site: &Site, register: Register) -> Silo {
    register(builder(Device::Cpu)).cluster(site.cluster().await).start().await.unwrap()
}

/// A second node, once `first` knows of it.
async fn heir(site: &Site, first: &Silo, register: Register) -> Silo {
    let heir = node(site, register).await;
    until(|| first.members().len() == 2).await;
    heir
}

/// A node whose weight leaves no shard to any other.
async fn owner(site: &Site, register: Register) -> Silo {
    let cluster = site.cluster().await.weight(1000);
    let silo = register(builder(Device::Cpu)).cluster(cluster).start().await.unwrap();
    until(|| own(&silo).host_shards == 256).await;
    silo
}

static QUEUES_ARE_SLOW: AtomicBool = AtomicBool::new(true);

#[derive(Default, Serialize, Deserialize)]
struct Queue(u64);

#[grain(mailbox = 100)]
impl Queue {
    async fn next(&mut self, number: u64) -> u64 {
        if QUEUES_ARE_SLOW.load(SeqCst) {
            sleep(Duration::from_millis(200)).await;
        }
        self.0 += u64::from(number == self.0 + 1);
        self.0
    }
}

struct Token;

#[derive(Default, Serialize, Deserialize)]
struct Till(u64);

#[grain]
impl Till {
    async fn take(&mut self, _token: Token) {
        sleep(Duration::from_millis(50)).await;
        self.0 += 1;
    }

    async fn read(&mut self, _value: serde_json::Value) {
        sleep(Duration::from_millis(50)).await;
        self.0 += 1;
    }

    fn total(&self) -> u64 {
        self.0
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Visitor {
    goodbyes: u64,
}

#[grain]
impl Visitor {
    fn goodbyes(&self) -> u64 {
        self.goodbyes
    }

    async fn on_deactivate(&mut self, cx: &Context<Self>) -> Result<(), CallError> {
        cx.grain::<Door>(cx.key() % 4).pass().await?;
        self.goodbyes += 1;
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Door(u64);

#[grain]
impl Door {
    fn pass(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

#[derive(Default, DeviceData)]
struct Gate(u64);

#[resident]
impl Gate {
    fn pass(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

static HAS_STRAGGLER: AtomicBool = AtomicBool::new(false);
static STRAGGLER_MAY_GO: Semaphore = Semaphore::const_new(0);

#[derive(Default)]
struct Straggler;

#[grain]
impl Straggler {
    async fn pass_late(&self, cx: &Context<Self>) -> [Result<u64, CallError>; 2] {
        HAS_STRAGGLER.store(true, SeqCst);
        STRAGGLER_MAY_GO.acquire().await.unwrap().forget();
        [cx.grain::<Door>(1).pass().await, cx.grain::<Gate>(1).pass().await]
    }
}

static STUCK_TURNS: AtomicU64 = AtomicU64::new(0);

#[derive(Default, Serialize, Deserialize)]
struct Awkward {
    #[serde(serialize_with = "unless_set")]
    is_unwritable: bool,
    is_slow_to_leave: bool,
}

fn unless_set<S: Serializer>(is_set: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    if *is_set { Err(serde::ser::Error::custom("no")) } else { serializer.serialize_bool(false) }
}

#[grain]
impl Awkward {
    fn set(&mut self, is_unwritable: bool, is_slow_to_leave: bool) {
        *self = Self { is_unwritable, is_slow_to_leave };
    }

    fn is_unwritable(&self) -> bool {
        self.is_unwritable
    }

    fn is_slow_to_leave(&self) -> bool {
        self.is_slow_to_leave
    }

    async fn hang(&self) {
        STUCK_TURNS.fetch_add(1, SeqCst);
        std::future::pending().await
    }

    async fn on_deactivate(&mut self) {
        if self.is_slow_to_leave {
            sleep(Duration::from_secs(6)).await;
            self.is_slow_to_leave = false;
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Loose {
    #[serde(flatten)]
    rest: std::collections::BTreeMap<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[grain]
impl Loose {
    fn add(&mut self, name: String) -> String {
        self.rest.insert(name, serde_json::json!([1, -2, 0.5, null, { "a": "b" }]));
        serde_json::to_string(self).unwrap()
    }
}

/// Each has fields and no serde, and says in its own way that it may forget.
mod forgetful {
    use super::*;

    #[derive(Default)]
    pub struct Cache<const KIND: u8>(#[expect(dead_code)] u64);

    #[grain(resettable)]
    impl Cache<0> {}

    #[grain(idle = Duration::from_secs(60))]
    impl Cache<1> {}

    #[grain(stateless)]
    impl Cache<2> {}

    #[derive(Default)]
    pub struct Empty;

    #[grain]
    impl Empty {}

    /// This one does not.
    #[grain]
    impl Cache<3> {}
}

with_postgres! {
    async fn calls_and_sends_in_deep_mailboxes_move_twice_in_order() {
        const DEPTH: u64 = 600;
        let (site, register): (_, Register) = (Site::new(), |silo| silo.grain::<Queue>());
        let first = owner(&site, register).await;
        let client = register(builder(Device::Cpu)).cluster(site.cluster().await.client());
        let client = client.start().await.unwrap();
        let (mut calls, mut sends) = (Vec::new(), Vec::new());
        for key in 0..4 {
            let queue = client.grain::<Queue>(key);
            queue.next(1).await.unwrap();
            for number in (2..DEPTH).step_by(2) {
                calls.push((number, queue.next(number)));
                sends.push(queue.one_way().next(number + 1));
            }
        }
        let mut last = first;
        for _ in 0..2 {
            let next = heir(&site, &last, register).await;
            last.with_timeout(Duration::from_secs(30)).shutdown().await.unwrap();
            until(|| own(&next).host_shards == 256 && next.members().len() == 1).await;
            last = next;
        }
        QUEUES_ARE_SLOW.store(false, SeqCst);
        for (number, call) in calls {
            assert_eq!(call.await.unwrap(), number);
        }
        join_all(sends).await.into_iter().for_each(Result::unwrap);
        for key in 0..4 {
            assert_eq!(client.grain::<Queue>(key).next(DEPTH).await.unwrap(), DEPTH);
        }
        client.settle().await.unwrap();
    }

    async fn a_leaving_nodes_own_messages_are_carried_or_run_first() {
        let (site, register): (_, Register) = (Site::new(), |silo| silo.grain::<Till>());
        let first = owner(&site, register).await;
        let last = heir(&site, &first, register).await;
        let mut totals = Vec::new();
        for _ in 0..40 {
            first.grain::<Till>(0).one_way().take(Token).await.unwrap();
            first.grain::<Till>(1).one_way().read(serde_json::json!({})).await.unwrap();
        }
        totals.extend((0..2).map(|key| first.grain::<Till>(key).total()));
        first.shutdown().await.unwrap();
        for (key, total) in (0..).zip(totals) {
            assert_eq!(total.await.unwrap(), 40);
            assert_eq!(last.grain::<Till>(key).total().await.unwrap(), 40);
        }
    }

    async fn hooks_can_call_grains_that_leave_with_them() {
        const VISITORS: u64 = 1200;
        let site = Site::new();
        let register: Register = |silo| silo.grain::<Visitor>().grain::<Door>();
        let first = owner(&site, register).await;
        let last = heir(&site, &first, register).await;
        let all = Vec::from_iter((0..VISITORS).map(|key| (key, ())));
        first.call_many(Visitor::GOODBYES, &all).await.into_result().unwrap();
        first.shutdown().await.unwrap();
        let goodbyes = last.call_many(Visitor::GOODBYES, &all).await.into_result().unwrap();
        assert_eq!(goodbyes, [1; VISITORS as usize]);
        let passed = last.call_many(Door::PASS, &all[..4]).await.into_result().unwrap();
        assert_eq!(passed, [VISITORS / 4 + 1; 4]);
    }

    async fn shutdown_counts_the_grains_that_could_not_be_written() {
        let (site, register): (_, Register) = (Site::new(), |silo| silo.grain::<Awkward>());
        let first = owner(&site, register).await;
        let _last = heir(&site, &first, register).await;
        let sets = [(0, (true, false)), (1, (true, false)), (2, (false, false))];
        first.call_many(Awkward::SET, &sets).await.into_result().unwrap();
        let error = first.shutdown().await.unwrap_err();
        assert!(
            matches!(error, ShutdownError::Lost { shards: 0, grains: 2, cut_off: 0, messages: 0, .. }),
            "{error}"
        );
    }

    async fn a_grain_that_cannot_be_written_keeps_its_shard_when_a_node_joins() {
        let (site, register): (_, Register) = (Site::new(), |silo| silo.grain::<Awkward>());
        let first = node(&site, register).await;
        let sets = Vec::from_iter((0..16).map(|key| (key, (true, false))));
        first.call_many(Awkward::SET, &sets).await.into_result().unwrap();
        let last = heir(&site, &first, register).await;
        until(|| own(&last).host_shards >= 128 - 16).await;
        for key in 0..16 {
            assert!(last.grain::<Awkward>(key).is_unwritable().await.unwrap(), "{key}");
            last.grain::<Awkward>(key).set(false, false).await.unwrap();
        }
        first.with_timeout(Duration::from_secs(30)).shutdown().await.unwrap();
    }

    async fn the_last_node_to_leave_answers_no_call_from_a_state_that_has_gone() {
        let site = Site::new();
        let register: Register = |silo| silo.grain::<Straggler>().grain::<Door>().resident::<Gate>();
        let slow = owner(&site, register).await;
        let quick = heir(&site, &slow, register).await;
        slow.grain::<Door>(1).pass().await.unwrap();
        slow.grain::<Gate>(1).pass().await.unwrap();
        let passed = slow.grain::<Straggler>(0).pass_late();
        until(|| HAS_STRAGGLER.load(SeqCst)).await;
        let left = tokio::spawn(async move { slow.shutdown().await });
        until(|| (own(&quick).host_shards, own(&quick).resident_shards) == (255, 256)).await;
        _ = quick.with_timeout(Duration::from_secs(2)).shutdown().await;
        STRAGGLER_MAY_GO.add_permits(1);
        for outcome in passed.await.unwrap() {
            let error = outcome.unwrap_err();
            assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::ShutDown, Outcome::DidNotRun));
        }
        left.await.unwrap().unwrap();
    }

    async fn a_turn_that_never_ends_costs_no_other_grain_its_state() {
        let site = Site::new();
        let register: Register = |silo| silo.grain::<Awkward>().grain::<Door>();
        let first = owner(&site, register).await;
        let last = heir(&site, &first, register).await;
        // The key decides the shard, so one door shares that of the turn.
        let doors = Vec::from_iter((0..8).map(|key| (key, ())));
        first.call_many(Door::PASS, &doors).await.into_result().unwrap();
        first.grain::<Awkward>(0).one_way().hang().await.unwrap();
        until(|| STUCK_TURNS.load(SeqCst) == 1).await;
        let error = first.with_timeout(Duration::from_secs(5)).shutdown().await.unwrap_err();
        assert!(matches!(error, ShutdownError::CutOff { grains: 1, .. }), "{error}");
        assert_eq!(last.call_many(Door::PASS, &doors).await.into_result().unwrap(), [2; 8]);
    }

    async fn a_slow_hook_keeps_its_change() {
        let (site, register): (_, Register) = (Site::new(), |silo| silo.grain::<Awkward>());
        let first = owner(&site, register).await;
        let last = heir(&site, &first, register).await;
        first.grain::<Awkward>(0).set(false, true).await.unwrap();
        first.shutdown().await.unwrap();
        assert!(!last.grain::<Awkward>(0).is_slow_to_leave().await.unwrap());
    }

    async fn a_state_that_bincode_cannot_read_moves() {
        let (site, register): (_, Register) = (Site::new(), |silo| silo.grain::<Loose>());
        let first = owner(&site, register).await;
        let last = heir(&site, &first, register).await;
        first.grain::<Loose>(0).add("one".to_owned()).await.unwrap();
        let before = first.grain::<Loose>(0).add("two".to_owned()).await.unwrap();
        first.shutdown().await.unwrap();
        assert_eq!(last.grain::<Loose>(0).add("two".to_owned()).await.unwrap(), before);
    }

    async fn a_node_refuses_only_types_that_would_forget_and_do_not_say_so() {
        use forgetful::{Cache, Empty};
        let site = Site::new();
        let _node = node(&site, |silo| {
            silo.grain::<Cache<0>>().grain::<Cache<1>>().grain::<Cache<2>>().grain::<Empty>()
        })
        .await;
        let start = |cluster| builder(Device::Cpu).grain::<Cache<3>>().cluster(cluster).start();
        let refusal = start(site.cluster().await).await.unwrap_err().to_string();
        assert!(refusal.contains("Cache") && refusal.contains("resettable"), "{refusal}");
        start(site.cluster().await.client()).await.unwrap();
    }
}
