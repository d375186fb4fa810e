//! Reminders with names and arguments.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use warpgrain::store::Store;
use warpgrain::testing::{FlakyStore, StoreFault, TestSilo, VirtualClock};
use warpgrain::{Context, Device, ReminderError, Schedule, Silo, SiloBuilder, StateError, grain};

use super::check;
use super::gated::Gated;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Vague {
    Number(u32),
}

#[derive(Default)]
struct Customer(Vec<String>);

#[grain(key = String, durable = 0)]
impl Customer {
    #[reminder]
    fn chase(&mut self, invoice: u32, tone: String) {
        self.0.push(format!("{invoice} {tone}"));
    }

    #[reminder]
    fn guess(&mut self, _: Vague) {}

    fn unmarked(&mut self, _: u32) {}

    fn greet(&mut self) {
        self.0.push("hello".into());
    }

    async fn bill(&self, invoice: u32, cx: &Context<Self>) -> Result<(), ReminderError> {
        let (name, argument) = (invoice.to_string(), (invoice, "kindly".to_owned()));
        cx.remind_named(&name, Self::CHASE, argument, Schedule::every(HOUR)).await
    }

    /// Gives how many invoices are still open.
    #[reminder]
    async fn pay(&self, invoice: u32, cx: &Context<Self>) -> Result<usize, ReminderError> {
        cx.cancel_named_reminder(&invoice.to_string()).await?;
        Ok(cx.reminders().await?.len())
    }

    fn letters(&mut self, _: bool) -> Vec<String> {
        std::mem::take(&mut self.0)
    }
}

/// The customer of a later program, whose `chase` takes something else and which does not greet.
#[derive(Default)]
struct Client(Vec<String>);

#[grain(key = String, durable = 0, name = "Customer")]
impl Client {
    #[reminder]
    fn chase(&mut self, invoice: i32, tone: String) {
        self.0.push(format!("{invoice} {tone}"));
    }
}

async fn start() -> TestSilo {
    TestSilo::start(|silo| silo.grain::<Customer>()).await.unwrap()
}

async fn letters(silo: &Silo, key: &str) -> Vec<String> {
    let mut letters = silo.grain::<Customer>(key).letters(true).await.unwrap();
    letters.sort();
    letters
}

#[test]
fn a_grain_has_many_for_one_method_and_each_keeps_its_argument() {
    check(async || {
        let mut silo = start().await;
        for (key, invoice) in [("a", 17), ("a", 18), ("a", 19), ("a1", 7)] {
            silo.grain::<Customer>(key).bill(invoice).await.unwrap().unwrap();
        }
        let (firmly, once) = ((18, "firmly".to_owned()), Schedule::after(HOUR / 2));
        silo.remind_named("18", Customer::CHASE, "a", firmly, once).await.unwrap();
        assert_eq!(silo.grain::<Customer>("a").pay(19).await.unwrap(), Ok(2));
        silo.crash().await.unwrap();
        silo.advance(HOUR).await;
        assert_eq!(letters(&silo, "a").await, ["17 kindly", "18 firmly"]);
        silo.delete::<Customer>("a").await.unwrap();
        silo.advance(HOUR).await;
        assert_eq!(letters(&silo, "a").await, [""; 0]);
        assert_eq!(letters(&silo, "a1").await, ["7 kindly"; 2]);
    });
}

#[test]
fn they_are_listed_by_name_with_their_dates() {
    check(async || {
        let silo = start().await;
        let began = silo.clock().now();
        for invoice in 100..300 {
            silo.grain::<Customer>("a").bill(invoice).await.unwrap().unwrap();
            silo.grain::<Customer>(invoice.to_string()).bill(1).await.unwrap().unwrap();
        }
        silo.remind(Customer::GREET, "a", Schedule::after(9 * HOUR)).await.unwrap();
        silo.advance(HOUR).await;
        let all = silo.reminders_of::<Customer>("a").await.unwrap();
        let all = all.into_iter().map(|it| (it.name, it.method, it.due, it.period));
        let chases =
            (100..300).map(|n| (n.to_string(), "chase".into(), began + 2 * HOUR, Some(HOUR)));
        let greeting = ("greet".to_owned(), "greet".to_owned(), began + 9 * HOUR, None);
        assert_eq!(Vec::from_iter(all), Vec::from_iter(chases.chain([greeting])));
        assert_eq!(silo.reminders_of::<Customer>("nobody").await, Ok(vec![]));
    });
}

#[test]
fn one_that_could_not_be_called_after_a_restart_is_refused() {
    check(async || {
        let (silo, hourly) = (start().await, Schedule::every(HOUR));
        let unmarked = silo.remind_named("n", Customer::UNMARKED, "a", 1, hourly).await;
        assert_eq!(unmarked, Err(ReminderError::Unmarked("Customer")));
        let vague = silo.remind_named("n", Customer::GUESS, "a", Vague::Number(1), hourly).await;
        assert!(matches!(vague, Err(ReminderError::Argument(StateError::Unstorable { .. }))));
        let named = silo.remind_named(&"n".repeat(257), Customer::GREET, "a", (), hourly).await;
        assert!(matches!(
            named,
            Err(ReminderError::TooLarge { what: "name", size: 257, limit: 256, .. })
        ));
        let wordy =
            silo.remind_named("n", Customer::CHASE, "a", (1, "x".repeat(4085)), hourly).await;
        assert!(matches!(
            wordy,
            Err(ReminderError::TooLarge { what: "argument", size: 4097, limit: 4096, .. })
        ));
        let long = silo.remind(Customer::GREET, "k".repeat(70_000), hourly).await;
        assert!(matches!(long, Err(ReminderError::Store(_))));
        assert_eq!(silo.store().scan("warpgrain.reminders", b"", 9).await.unwrap(), []);
    });
}

#[test]
fn one_whose_method_has_changed_or_gone_is_kept_and_never_misread() {
    check(async || {
        let (store, clock) = (FlakyStore::new(), VirtualClock::new());
        let builder = || -> SiloBuilder {
            Silo::builder().device(Device::Cpu).threads(1).store(store.clone()).clock(clock.clone())
        };
        let silo = builder().grain::<Customer>().start().await.unwrap();
        silo.grain::<Customer>("a").bill(17).await.unwrap().unwrap();
        silo.remind(Customer::GREET, "a", Schedule::after(HOUR)).await.unwrap();
        silo.shutdown().await.unwrap();

        let silo = builder().grain::<Client>().start().await.unwrap();
        clock.advance(3 * HOUR).await;
        let report = silo.settle().await.unwrap_err().to_string();
        assert!(report.contains("`17` of Customer::chase: the stored key or argument"), "{report}");
        assert_eq!(silo.stored::<Client>().peek::<Vec<String>>("a").await, Ok(None));
        assert_eq!(silo.reminders_of::<Client>("a").await.unwrap().len(), 2);
        silo.delete::<Client>("a").await.unwrap();
        assert_eq!(store.scan("warpgrain.reminders", b"", 9).await.unwrap(), []);
    });
}

#[test]
fn one_that_an_overdue_tick_cancels_at_start_stays_cancelled() {
    check(async || {
        let (silo, overdue) = (start().await, Schedule::at(UNIX_EPOCH));
        // The first cancels the last, which is on the next page of the store.
        silo.remind_named("1000", Customer::PAY, "a", 2099, overdue).await.unwrap();
        for name in 1001..2100 {
            let often = overdue.then_every(Duration::from_millis(20));
            let schedule = if name == 2099 { often } else { Schedule::after(Duration::MAX) };
            silo.remind_named(&name.to_string(), Customer::GREET, "a", (), schedule).await.unwrap();
        }
        silo.shutdown().await.unwrap();

        let mut store = Gated::default();
        (store.inner, store.scan_delay) = (silo.store().clone(), Duration::from_millis(20));
        let next = Silo::builder().device(Device::Cpu).threads(1).store(store).grain::<Customer>();
        let next = next.start().await.unwrap();
        let stored = async || silo.store().scan("warpgrain.reminders", b"", 2000).await.unwrap();
        while stored().await[0].key.ends_with(b"1000") {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        next.shutdown().await.unwrap();
        assert_eq!(stored().await.len(), 1098);
    });
}

#[test]
fn a_start_that_cannot_read_them_lets_go_of_the_store() {
    check(async || {
        let store = Arc::new(FlakyStore::new());
        store.fail_all(StoreFault::RefuseRead);
        let silo = Silo::builder().device(Device::Cpu).threads(1).store(store.clone());
        silo.grain::<Customer>().start().await.unwrap_err();
        assert_eq!(Arc::strong_count(&store), 1);
    });
}

#[test]
fn the_record_is_as_the_manual_says() {
    check(async || {
        let silo = start().await;
        silo.grain::<Customer>("ada").bill(17).await.unwrap().unwrap();
        let record = silo.store().scan("warpgrain.reminders", b"", 9).await.unwrap().remove(0);
        // The key `ada` is in shard 99, and those of host grains count from 256.
        assert_eq!(record.key, b"\x01\x63\x08\0Customer\x03\0ada17");
        let (hour, start) = (3_600_000_000_000_u64, 1_893_456_000_000_000_000_u64);
        let dates = [&[1][..], &(start + hour).to_le_bytes(), &hour.to_le_bytes()].concat();
        assert_eq!(record.value[..17], dates);
        assert_eq!(&record.value[25..], b"\x05\0chase\x11\0\0\0\x06\0\0\0\0\0\0\0kindly");
    });
}
