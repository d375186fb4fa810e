//! What a durable host grain sends waits until its change is stored.

use std::time::Duration;

use warpgrain::testing::StoreFault;
use warpgrain::{
    CallError, CallErrorKind, Context, Device, DeviceData, Outcome, ResidentOptions, Silo,
};
use warpgrain::{Subscriber, Topic, TopicError, grain, resident};

use super::check;
use super::gated::Gated;

const SALES: Topic<u64, u64> = Topic::new("sales");

/// Keeps the last digit of each number that it is told.
#[derive(DeviceData, Default)]
struct Till(u64);

#[resident]
impl Till {
    fn note(&mut self, digit: u64) {
        self.0 = self.0 * 10 + digit;
    }

    fn read(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Clerk(u64);

#[grain]
impl Clerk {
    fn note(&mut self, digit: u64) {
        self.0 = self.0 * 10 + digit;
    }

    fn read(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Shop(u64);

/// Sends 1, 2 and 3 to the clerk, to one till directly, and to another through the topic.
async fn announce(cx: &Context<Shop>) {
    for digit in 1..=3 {
        cx.grain::<Clerk>(0).one_way().note(digit).await.unwrap();
        cx.grain::<Till>(0).one_way().note(digit).await.unwrap();
    }
    assert_eq!(cx.topic(SALES).publish(1, 1).await.unwrap(), 1);
    let more = cx.topic(SALES).publish_many(&[(1, 2), (1, 3)]).await;
    assert_eq!(more.into_result().unwrap(), [1, 1]);
}

#[grain(durable = 0, mailbox = 2)]
impl Shop {
    async fn sell(&mut self, cx: &Context<Self>) {
        announce(cx).await;
        self.0 += 1;
    }

    async fn advertise(&self, cx: &Context<Self>) {
        announce(cx).await;
    }

    async fn close(&self, cx: &Context<Self>) {
        cx.delete();
        announce(cx).await;
    }

    async fn stumble(&mut self, cx: &Context<Self>) {
        self.sell(cx).await;
        cx.save(self).await.unwrap();
        self.sell(cx).await;
        panic!("stumbled");
    }

    /// What calls on the routes of its sends give, before a save and after it.
    async fn sell_and_ask(&mut self, cx: &Context<Self>) -> (Vec<CallError>, [u64; 3]) {
        self.sell(cx).await;
        let refusals = vec![
            cx.grain::<Clerk>(0).read().await.unwrap_err(),
            cx.grain::<Till>(0).read().await.unwrap_err(),
            cx.call_many(Till::READ, &[(5, ()), (0, ())]).await.into_result().unwrap_err(),
            cx.topic(SALES).ask(1, 9).await.unwrap_err(),
            cx.topic(SALES).ask_many(&[(1, 9)]).await.iter().next().unwrap().unwrap_err(),
        ];
        // Other routes are free.
        assert_eq!(cx.grain::<Clerk>(1).read().await.unwrap(), 0);
        assert_eq!(cx.grain::<Till>(1).read().await.unwrap(), 0);
        cx.save(self).await.unwrap();
        (refusals, heard(cx.silo()).await)
    }

    async fn misuse(&mut self, cx: &Context<Self>) -> CallError {
        cx.topic(Topic::<u8>::new("sales")).publish(1).await.unwrap_err()
    }

    async fn order_from_itself(&mut self, times: u64, cx: &Context<Self>) {
        for _ in 0..times {
            cx.this().one_way().count().await.unwrap();
        }
    }

    fn count(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

async fn start() -> (Silo, Gated) {
    let store = Gated::default();
    let silo = Silo::builder().device(Device::Cpu).threads(2).store(store.clone());
    let silo = silo
        .grain::<Shop>()
        .grain::<Clerk>()
        .resident_with::<Till>(ResidentOptions::volatile().capacity(8));
    let silo = silo.start().await.unwrap();
    silo.subscribe(&SALES, Subscriber::keyed(Till::NOTE)).await.unwrap();
    (silo, store)
}

async fn heard(silo: &Silo) -> [u64; 3] {
    let (clerk, till) = (silo.grain::<Clerk>(0), |key| silo.grain::<Till>(key).read());
    [clerk.read().await.unwrap(), till(0).await.unwrap(), till(1).await.unwrap()]
}

#[test]
fn sends_leave_in_order_once_the_change_is_stored() {
    check(async || {
        let (silo, store) = start().await;
        store.shut();
        let sale = silo.grain::<Shop>(1).sell();
        store.reached().await;
        assert_eq!(heard(&silo).await, [0; 3]);
        store.open();
        sale.await.unwrap();
        assert_eq!(heard(&silo).await, [123; 3]);

        // A turn that changes nothing stores its messages all the same.
        store.shut();
        let advert = silo.grain::<Shop>(2).advertise();
        store.reached().await;
        assert_eq!(heard(&silo).await, [123; 3]);
        store.open();
        advert.await.unwrap();
        assert_eq!(heard(&silo).await, [123_123; 3]);
    });
}

#[test]
fn they_leave_although_the_caller_has_given_up() {
    check(async || {
        let (silo, store) = start().await;
        store.shut();
        let sale = silo.grain::<Shop>(1).with_timeout(Duration::from_secs(2)).sell();
        store.reached().await;
        assert_eq!(sale.await.unwrap_err().outcome(), Outcome::MayHaveRun);
        store.open();
        silo.settle().await.unwrap();
        assert_eq!(heard(&silo).await, [123; 3]);
    });
}

#[test]
fn a_turn_whose_change_is_not_stored_sends_nothing() {
    check(async || {
        let (silo, store) = start().await;
        let shop = silo.grain::<Shop>(1);
        shop.count().await.unwrap();
        for fault in [StoreFault::RefuseCommit, StoreFault::LoseCommit] {
            store.inner.fail_next(fault);
            shop.sell().await.unwrap_err();
            store.inner.fail_next(fault);
            shop.close().await.unwrap_err();
        }
        silo.settle().await.unwrap();
        assert_eq!(heard(&silo).await, [0; 3]);

        shop.stumble().await.unwrap_err();
        silo.settle().await.unwrap();
        assert_eq!((heard(&silo).await, shop.count().await.unwrap()), ([123; 3], 3));
    });
}

#[test]
fn a_call_does_not_pass_a_send_that_waits() {
    check(async || {
        let (silo, _store) = start().await;
        let (refusals, heard) = silo.grain::<Shop>(1).sell_and_ask().await.unwrap();
        for error in refusals {
            assert_eq!(error.kind(), &CallErrorKind::BehindUnsaved);
            assert_eq!(error.outcome(), Outcome::DidNotRun);
        }
        assert_eq!(heard, [123; 3]);
    });
}

#[test]
fn what_cannot_be_sent_is_refused_in_the_turn() {
    check(async || {
        let (silo, _store) = start().await;
        let mistyped = silo.grain::<Shop>(1).misuse().await.unwrap();
        assert!(matches!(mistyped.kind(), CallErrorKind::Topic(TopicError::TypeMismatch { .. })));
    });
}

#[test]
fn a_grain_that_fills_its_own_mailbox_loses_nothing() {
    check(async || {
        let (silo, _store) = start().await;
        silo.grain::<Shop>(1).order_from_itself(20).await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!(silo.grain::<Shop>(1).count().await.unwrap(), 21);
    });
}
