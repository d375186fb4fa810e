//! Timers and reminders that call resident grains.

use std::time::Duration;

use warpgrain::store::Store;
use warpgrain::testing::TestSilo;
use warpgrain::{DeviceData, ResidentOptions, Schedule, resident};
use warpgrain_tests::on_both_devices;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(DeviceData, Default)]
struct Bucket(u8);

#[resident]
impl Bucket {
    fn add(&mut self, tokens: u8) -> u8 {
        self.0 += tokens;
        self.0
    }

    fn drip(&mut self) {
        self.0 += 1;
    }
}

on_both_devices! {
    async fn timers_and_reminders_call_resident_grains(device) {
        let options = || ResidentOptions::<Bucket>::volatile().capacity(8);
        let silo = TestSilo::start(move |silo| silo.device(device).resident_with(options()));
        let mut silo = silo.await.unwrap();
        let tokens = async |silo: &TestSilo| {
            silo.call_many(Bucket::ADD, &[(1, 0), (2, 0), (3, 0)]).await.into_result().unwrap()
        };
        silo.after(2 * MINUTE, Bucket::ADD, 1, 7);
        silo.every(MINUTE, Bucket::ADD, 2, 100);
        silo.remind(Bucket::DRIP, 3, Schedule::every(MINUTE)).await.unwrap();
        silo.advance(3 * MINUTE).await;
        assert_eq!(tokens(&silo).await, [7, 200, 3]);
        let overflow = silo.settle().await.unwrap_err().to_string();
        assert!(overflow.contains("Bucket(2).add") && overflow.contains("overflow"), "{overflow}");

        silo.restart().await.unwrap();
        silo.advance(2 * MINUTE).await;
        assert_eq!(tokens(&silo).await, [0, 0, 2]);
    }

    async fn a_named_reminder_gives_a_resident_grain_its_argument(device) {
        let options = || ResidentOptions::durable().capacity(8).name("Pail");
        let silo = TestSilo::start(move |silo| silo.device(device).resident_with::<Bucket>(options()));
        let mut silo = silo.await.unwrap();
        for (name, tokens) in [("small", 1), ("large", 100)] {
            silo.remind_named(name, Bucket::ADD, 1, tokens, Schedule::every(MINUTE)).await.unwrap();
        }
        let records = silo.store().scan("warpgrain.reminders", b"", 9).await.unwrap();
        assert!(records.iter().all(|record| record.key[2..].starts_with(b"\x04\0Pail")));
        silo.advance(MINUTE).await;
        silo.crash().await.unwrap();
        silo.advance(2 * MINUTE).await;
        assert_eq!(silo.peek::<Bucket>(1).await.unwrap().unwrap().0, 203);
        assert!(silo.settle().await.unwrap_err().to_string().contains("Bucket(1).add"));

        silo.delete::<Bucket>(1).await.unwrap();
        assert_eq!(silo.reminders_of::<Bucket>(1).await, Ok(vec![]));
    }
}
