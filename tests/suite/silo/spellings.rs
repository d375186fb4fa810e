//! The short ways to name a grain, run a step and read replies.

use warpgrain::{DeviceData, FixedString, FixedStringError, Silo, Topic, Turn, resident};
use warpgrain::{Subscriber, Uuid, grain};
use warpgrain_tests::on_both_devices;

type Name = FixedString<4>;

#[derive(DeviceData, Default)]
struct Tally(u32);

#[resident(key = Name)]
impl Tally {
    fn add(&mut self, amount: u32) -> u32 {
        self.0 += amount;
        self.0
    }

    fn double(&mut self, turn: &mut Turn) -> u32 {
        turn.send(Self::ADD, turn.key(), self.0);
        self.0
    }
}

#[derive(Default)]
struct Visits(u32);

#[grain(key = Uuid)]
impl Visits {
    fn visit(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

on_both_devices! {
    async fn a_key_is_given_by_value_by_reference_or_as_text(device) {
        let silo = Silo::builder().device(device).resident::<Tally>().grain::<Visits>();
        let silo = silo.start().await.unwrap();
        let name = Name::try_from(String::from("ada")).unwrap();
        assert_eq!(silo.grain::<Tally>(name).add(1).await.unwrap(), 1);
        assert_eq!(silo.try_grain::<Tally>("ada").unwrap().add(1).await.unwrap(), 2);
        let error = silo.try_grain::<Tally>("grace").unwrap_err();
        assert!(matches!(error, FixedStringError::TooLong { length: 5, capacity: 4, .. }));

        for id in &[Uuid::from_u128(1), Uuid::from_u128(2)] {
            assert_eq!(silo.grain::<Visits>(id).visit().await.unwrap(), 1);
            assert_eq!(silo.try_grain::<Visits>(id.to_string()).unwrap().visit().await.unwrap(), 2);
        }
        assert!(silo.try_grain::<Visits>("ada").is_err());
    }

    async fn a_step_runs_a_method_without_arguments(device) {
        const SUMS: Topic<u32, (), u32> = Topic::new("sums");
        let silo = Silo::builder().device(device).resident::<Tally>().start().await.unwrap();
        let [ada, bob] = ["ada", "bob"].map(Name::from_static);
        let replies = silo.call_many(Tally::ADD, &[(ada, 1), (bob, 10)]).await;
        assert_eq!(Vec::from_iter(replies.into_iter().map(Result::unwrap)), [1, 10]);
        for sum in [11, 22, 44] {
            assert_eq!(silo.step(Tally::DOUBLE).await.unwrap().sum(), sum);
        }
        silo.subscribe(&SUMS, Subscriber::grain(Tally::ADD, bob)).await.unwrap();
        assert_eq!(silo.topic(SUMS).ask(1).await.unwrap().remove(0).unwrap(), 81);
    }
}
