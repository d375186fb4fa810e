//! Single and bulk calls, tables and steps.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::oneshot;
use warpgrain::{
    CallError, CallErrorKind, Context, DeviceData, FixedString, Outcome, ResidentOptions, Silo,
};
use warpgrain::{Subscriber, Topic, Turn, Uuid, grain, resident};
use warpgrain_tests::on_both_devices;

use super::fleet::{self, Desk, Meter, PRICES, hold, notes};

type Name = FixedString<16>;

#[derive(DeviceData, Default)]
struct Named(u32);

#[resident(key = Name)]
impl Named {
    fn visit(&mut self, turn: &mut Turn) -> (Name, u32) {
        self.0 += 1;
        (turn.key(), self.0)
    }
}

#[derive(DeviceData, Default)]
struct Tagged(u32);

#[resident(key = Uuid)]
impl Tagged {
    fn visit(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

#[derive(Default)]
struct Feeder;

#[grain(key = String)]
impl Feeder {
    /// Sends without waiting for the turn, and leaves memory.
    async fn feed(&self, amount: u64, cx: &Context<Self>) {
        cx.grain::<Meter>(1).one_way().alert(amount).await.unwrap();
        cx.deactivate();
    }

    async fn ask(&self, told: oneshot::Sender<Result<u64, CallError>>, cx: &Context<Self>) {
        let answers = cx.topic(fleet::READINGS).ask(1, 1).await;
        _ = told.send(answers.and_then(|mut answers| answers.remove(0)));
    }

    fn name_length(&self, cx: &Context<Self>) -> u64 {
        cx.key().len() as u64
    }
}

on_both_devices! {
    async fn host_and_resident_grains_are_called_alike(device) {
        let silo = fleet::start(device).await;
        assert_eq!(silo.bridge().device(), device);
        let (meter, desk) = (silo.grain::<Meter>(7), silo.grain::<Desk>(7));
        meter.one_way().add(1).await.unwrap();
        desk.one_way().note(1).await.unwrap();
        assert_eq!((meter.add(2).await.unwrap(), desk.note(2).await.unwrap()), (3, 2));

        let messages = [(7, 10), (8, u64::MAX), (8, 20), (7, 30)];
        let outcome = |reply: Result<u64, CallError>| reply.map_err(|error| error.outcome());
        let meters: Vec<_> = silo.call_many(Meter::ADD, &messages).await.iter().map(outcome).collect();
        assert_eq!(meters, [Ok(13), Ok(u64::MAX), Err(Outcome::Ran), Ok(43)]);
        let desks: Vec<_> = silo.call_many(Desk::NOTE, &messages).await.into_iter().map(outcome).collect();
        assert_eq!(desks, [Ok(3), Err(Outcome::Ran), Ok(1), Ok(4)]);
        assert!(silo.call_many(Desk::NOTE, &[]).await.is_empty());
        silo.shutdown().await.unwrap();
    }

    async fn a_handle_keeps_its_order_across_references_threads_and_bulk_calls(device) {
        let silo = fleet::start(device).await;
        let tasks = (0..6).map(|key| {
            let silo = silo.clone();
            tokio::spawn(async move {
                let (mut singles, mut bulks) = (Vec::new(), Vec::new());
                for _ in 0..100 {
                    singles.push(silo.grain::<Meter>(key).add(1));
                    bulks.push(silo.with_timeout(Duration::MAX).call_many(Meter::ADD, &[(key, 1); 3]));
                    let elsewhere = || silo.grain::<Meter>(key).with_timeout(Duration::MAX).add(1);
                    singles.push(std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap()));
                }
                let singles = try_join_all(singles).await.unwrap();
                assert_eq!(singles, Vec::from_iter((0..100).flat_map(|n| [5 * n + 1, 5 * n + 5])));
                for (n, bulk) in (0..).zip(bulks) {
                    assert_eq!(bulk.await.into_result().unwrap(), [2, 3, 4].map(|i| 5 * n + i));
                }
            })
        });
        try_join_all(tasks).await.unwrap();
    }

    async fn a_grain_keeps_its_order_from_one_activation_to_the_next(device) {
        let silo = fleet::builder(device).grain::<Feeder>().start().await.unwrap();
        silo.subscribe(&fleet::ALERTS, Subscriber::grain(Desk::NOTE, 0)).await.unwrap();
        let feeds: Vec<_> = (1..=200).map(|amount| ("only".to_owned(), amount)).collect();
        silo.call_many(Feeder::FEED, &feeds).await.into_result().unwrap();
        silo.settle().await.unwrap();
        assert_eq!(notes(&silo, 0).await, Vec::from_iter((1..=200).map(|n| n * (n + 1) / 2)));
    }

    async fn a_deadline_travels_from_a_host_turn_into_a_topic(device) {
        let silo = fleet::builder(device).timeout(Duration::MAX).grain::<Feeder>().start().await.unwrap();
        silo.subscribe(&fleet::READINGS, Subscriber::keyed(Desk::NOTE)).await.unwrap();
        let _held = hold(&silo, 1).await;
        let feeder = silo.grain::<Feeder>("only").with_timeout(Duration::from_millis(50));
        // On a loaded machine the deadline may pass before the turn starts.
        let inner = loop {
            let (told, inner) = oneshot::channel();
            _ = feeder.ask(told).await;
            if let Ok(inner) = inner.await {
                break inner.unwrap_err();
            }
        };
        assert!(matches!(inner.kind(), CallErrorKind::Timeout(_)), "{inner}");
    }

    async fn string_and_uuid_keys_stay_apart_when_all_hashes_collide(device) {
        const VISITS: Topic<(), Name, u64> = Topic::new("visits");
        let silo = Silo::builder().device(device).threads(1).hash_mask(0).grain::<Feeder>();
        let silo = silo.resident_with::<Named>(ResidentOptions::volatile().capacity(64));
        let silo = silo.resident_with::<Tagged>(ResidentOptions::volatile().capacity(64));
        let silo = silo.start().await.unwrap();
        let names = ["", "a", "ab", "costarring", "liquid", "température", "sixteen letters!"];
        let names = names.map(|name| Name::try_from(name).unwrap());
        for round in 1..=3 {
            for (n, name) in names.into_iter().enumerate() {
                assert_eq!(silo.grain::<Named>(name).visit().await.unwrap(), (name, round));
                let id = Uuid::from_u128(1 << (18 * n));
                assert_eq!(silo.grain::<Tagged>(id).visit().await.unwrap(), round);
            }
        }
        silo.subscribe(&VISITS, Subscriber::keyed(Feeder::NAME_LENGTH)).await.unwrap();
        let lengths = silo.topic(VISITS).ask_many(&names.map(|name| (name, ()))).await;
        assert_eq!(lengths.into_replies().into_result().unwrap(), [0, 1, 2, 10, 6, 12, 16]);
    }

    async fn steps_read_tables_and_tell_host_grains(device) {
        let silo = fleet::start(device).await;
        silo.call_many(Meter::ADD, &[(1, 1), (2, 10)]).await.into_result().unwrap();
        for (number, price) in [(0, 2), (1, 3)] {
            assert_eq!(silo.set_table(PRICES, vec![price]).await.unwrap(), number + 1);
            let step = silo.step(Meter::TICK).await.unwrap();
            assert_eq!((step.number(), step.sum()), (number, 11 * price));
        }
        silo.settle().await.unwrap();
        let mut told = notes(&silo, 0).await;
        told.sort();
        assert_eq!(told, [1, 2, 101, 102]);
    }
}

#[test]
fn resident_grains_answer_inside_an_actix_system() {
    actix::System::new().block_on(async {
        let silo = fleet::start(warpgrain::Device::Cpu).await;
        assert_eq!(silo.grain::<Meter>(1).add(4).await.unwrap(), 4);
        silo.shutdown().await.unwrap();
    });
}
