//! Subscriptions of all grains of a type, and which subscribers can overflow.

use std::time::Duration;

use futures::StreamExt;
use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{
    CallErrorKind, Device, DeviceData, Loss, Overflow, Overload, ResidentOptions, Silo, Subscriber,
};
use warpgrain::{Topic, TopicError, Turn, grain, resident};
use warpgrain_tests::on_both_devices;

use crate::host::check;

const RAISES: Topic<u32, (), u32> = Topic::new("raises");
const DIGITS: Topic<u64> = Topic::new("digits");

#[derive(Default)]
struct Employee(u32);

#[grain(durable = 0)]
impl Employee {
    fn raise(&mut self, by: u32) -> u32 {
        self.0 = self.0.checked_add(by).expect("too much");
        self.0
    }
}

#[derive(Default)]
struct Temp(u32);

#[grain]
impl Temp {
    fn raise(&mut self, by: u32) -> u32 {
        self.0 += by;
        self.0
    }
}

#[derive(DeviceData, Default)]
struct Display(u64);

#[resident]
impl Display {
    fn show(&mut self, digit: u64) {
        self.0 = self.0 * 10 + digit;
    }

    fn burst(&self, turn: &mut Turn) {
        for digit in 1..10 {
            turn.publish(DIGITS, digit);
        }
    }
}

async fn office() -> TestSilo {
    TestSilo::start(|silo| silo.grain::<Employee>().grain::<Temp>()).await.unwrap()
}

async fn raise(silo: &Silo, by: u32) -> Vec<Option<u32>> {
    silo.topic(RAISES).ask(by).await.unwrap().into_iter().map(Result::ok).collect()
}

#[test]
fn a_host_type_is_reached_in_memory_and_in_the_store_once_each() {
    check(async || {
        let silo = office().await;
        let subscription = silo.subscribe(&RAISES, Subscriber::all(Employee::RAISE)).await.unwrap();
        silo.subscribe(&Topic::new("*"), Subscriber::<u32, (), u32>::all(Temp::RAISE))
            .await
            .unwrap();
        silo.subscribe(&RAISES, Subscriber::all(Temp::RAISE)).await.unwrap();
        assert_eq!(raise(&silo, 1).await, []);

        // Some are only stored, one is in memory too, and one has nothing to store yet.
        silo.stored::<Employee>().load((0..300u32).map(|n| (u64::from(n), n))).await.unwrap();
        silo.call_many(Employee::RAISE, &[(7, 0), (300, 0)]).await.into_result().unwrap();
        silo.call_many(Temp::RAISE, &[(2, 2000), (1, 1000)]).await.into_result().unwrap();
        assert_eq!(silo.topic(RAISES).publish(1).await.unwrap(), 2);
        silo.settle().await.unwrap();
        silo.advance(Duration::from_secs(3600)).await;
        let expected = (0..300).chain([0, 1000, 2000]).map(|salary| Some(salary + 2));
        assert_eq!(raise(&silo, 1).await, Vec::from_iter(expected));

        subscription.unsubscribe().await;
        assert_eq!(raise(&silo, 1).await, [Some(1003), Some(2003)]);
    });
}

#[test]
fn a_grain_that_fails_and_a_store_that_does_are_reported() {
    check(async || {
        let silo = office().await;
        silo.subscribe(&RAISES, Subscriber::all(Employee::RAISE)).await.unwrap();
        silo.stored::<Employee>().load([(1, 0), (2, u32::MAX), (3, 0)]).await.unwrap();
        assert_eq!(raise(&silo, 1).await, [Some(1), None, Some(1)]);
        silo.topic(RAISES).publish(1).await.unwrap();
        assert!(silo.settle().await.unwrap_err().to_string().contains("Employee(2).raise"));

        silo.advance(Duration::from_secs(3600)).await;
        silo.store().fail_all(StoreFault::RefuseRead);
        let error = silo.topic(RAISES).publish(1).await.unwrap_err();
        assert_eq!(error.target(), "the stored grains of Employee");
    });
}

async fn displays(device: Device) -> Silo {
    let silo = Silo::builder().device(device).threads(1).queue_bytes(1 << 20).step_bytes(1 << 20);
    silo.resident_with::<Display>(ResidentOptions::volatile().capacity(8)).start().await.unwrap()
}

on_both_devices! {
    /// Nine messages come at once, and a sweep takes far longer than one takes to arrive. How many
    /// are taken meanwhile varies, so this checks what must hold however many are.
    async fn all_grains_of_a_resident_type_overflow_as_they_choose(device: Device) {
        let silo = displays(device).await;
        let burst = Vec::from_iter((1..10).map(|digit| ((), digit)));
        let mut losses = silo.losses();
        for overflow in [Overflow::Wait, Overflow::Refuse, Overflow::DropOldest, Overflow::DropNewest] {
            let all = Subscriber::all(Display::SHOW).capacity(1).overflow(overflow);
            let subscription = silo.subscribe(&DIGITS, all).await.unwrap();
            loop {
                silo.load([(1, Display(0)), (2, Display(0))]).await.unwrap();
                let before = silo.stats().await.unwrap().dropped;
                let outcomes = silo.topic(DIGITS).publish_many(&burst).await;
                silo.settle().await.unwrap();
                let dropped = (silo.stats().await.unwrap().dropped - before) as usize;
                let refused = Vec::from_iter(outcomes.iter().filter_map(Result::err));
                let shown = silo.peek::<Display>(1).await.unwrap().unwrap().0;
                assert_eq!(silo.peek::<Display>(2).await.unwrap().unwrap().0, shown);
                let shown = shown.to_string();
                assert!(shown.as_bytes().is_sorted() && shown.len() + dropped + refused.len() == 9);
                match overflow {
                    Overflow::Wait => assert_eq!(shown, "123456789"),
                    Overflow::Refuse => assert_eq!(dropped, 0),
                    Overflow::DropOldest => assert!(refused.is_empty() && shown.ends_with('9')),
                    _ => assert!(refused.is_empty() && shown.starts_with('1')),
                }
                for error in refused {
                    assert_eq!(error.kind(), &CallErrorKind::Overloaded(Overload::Receiver));
                }
                for _ in 0..dropped {
                    assert!(matches!(losses.next().await, Some(Loss::Dropped(it)) if &*it == "digits"));
                }
                if overflow == Overflow::Wait || shown.len() < 9 {
                    break;
                }
            }
            subscription.unsubscribe().await;
        }

        // What turns publish is dropped and counted alike.
        let all = Subscriber::all(Display::SHOW).capacity(1).overflow(Overflow::DropOldest);
        silo.subscribe(&DIGITS, all).await.unwrap();
        silo.load([(1, Display(0)), (2, Display(0))]).await.unwrap();
        let before = silo.stats().await.unwrap().dropped;
        silo.grain::<Display>(2).burst().await.unwrap();
        silo.settle().await.unwrap();
        let shown = silo.peek::<Display>(1).await.unwrap().unwrap().0.to_string();
        let dropped = silo.stats().await.unwrap().dropped - before;
        assert!(shown.ends_with('9') && shown.len() as u64 + dropped == 9, "{shown}");
    }

    async fn a_queue_is_made_by_the_first_subscription_or_not_at_all(device: Device) {
        const KEYED: Topic<u64, u64> = Topic::new("keyed");
        let (silo, other) = (displays(device).await, Topic::<u64, u64>::new("other"));
        let stream = silo.stream(&other).await.unwrap();
        silo.subscribe(&other, Subscriber::keyed(Display::SHOW)).await.unwrap();
        silo.subscribe(&other, Subscriber::grain(Display::SHOW, 1).overflow(Overflow::Refuse)).await.unwrap();
        for subscriber in [
            Subscriber::keyed(Display::SHOW).overflow(Overflow::DropOldest),
            Subscriber::keyed(Display::SHOW).capacity(65_536),
            Subscriber::stream(&stream).overflow(Overflow::DropNewest),
        ] {
            assert_eq!(silo.subscribe(&KEYED, subscriber).await.unwrap_err(), TopicError::NoQueue);
        }
        let empty = silo.subscribe(&KEYED, Subscriber::all(Display::SHOW).capacity(0)).await;
        assert!(matches!(empty, Err(TopicError::Capacity(_))));
        assert_eq!(silo.topic(KEYED).publish(1, 1).await.unwrap(), 0);
        let waiting = Subscriber::keyed(Display::SHOW).overflow(Overflow::Wait);
        silo.subscribe(&KEYED, waiting).await.unwrap();
        assert_eq!(silo.topic(KEYED).publish(1, 1).await.unwrap(), 1);
    }
}
