//! Stored messages, dead letters and remembered subscriptions go with a type that is renamed.

use std::time::Duration;

use warpgrain::store::MemoryStore;
use warpgrain::{Context, Device, Silo, SiloBuilder, Subscriber, Topic, grain};
use warpgrain_tests::within;

const PAID: Topic<u64, u64> = Topic::new("paid");
const PAYMENTS: u64 = 40;

#[derive(Default)]
struct Payer(u64);

#[grain(durable = 0)]
impl Payer {
    /// A payment of 0 fails.
    async fn pay_all(&mut self, cx: &Context<Self>) {
        self.0 += 1;
        for amount in 0..=PAYMENTS {
            cx.grain::<Wallet>(7).one_way().credit(amount).await.unwrap();
        }
    }
}

#[derive(Default)]
struct Wallet(u64);

#[grain(durable = 0)]
impl Wallet {
    /// Too slow for all payments to run before a shutdown stores the rest.
    async fn credit(&mut self, amount: u64) {
        assert!(amount > 0);
        tokio::time::sleep(Duration::from_millis(500)).await;
        self.0 += 1;
    }

    fn note(&mut self, _amount: u64) {}
}

#[derive(Default)]
struct Purse(u64);

#[grain(durable = 0)]
impl Purse {
    async fn credit(&mut self, amount: u64, cx: &Context<Self>) {
        self.0 += 1;
        cx.topic(PAID).publish(8, amount).await.unwrap();
    }

    fn note(&mut self, amount: u64) {
        self.0 = amount;
    }

    fn number(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Named(u64);

#[grain(key = String, durable = 0, name = "Wallet")]
impl Named {}

#[test]
fn they_go_to_the_new_name_and_keep_the_key_from_changing() {
    within(90, || async {
        let store = MemoryStore::new();
        let builder = || -> SiloBuilder {
            Silo::builder().device(Device::Cpu).store(store.clone()).grain::<Payer>()
        };
        let old = builder().grain::<Wallet>().subscribe(&PAID, Subscriber::keyed(Wallet::NOTE));
        let old = old.start().await.unwrap();
        old.grain::<Payer>(0).pay_all().await.unwrap();
        let failed = old.shutdown().await.unwrap_err().to_string();
        assert!(failed.starts_with("1 messages"), "{failed}");

        let rekeyed = builder().grain::<Named>().rekeyed::<Named, u64>(|key| key.to_string());
        let refusal = rekeyed.start().await.map(drop).unwrap_err().to_string();
        assert!(refusal.contains("stored messages have the old ones"), "{refusal}");

        let new = builder().grain::<Purse>().renamed("Wallet", "Purse").start().await.unwrap();
        new.settle().await.unwrap();
        assert_eq!(new.grain::<Purse>(7).number().await.unwrap(), PAYMENTS);
        assert_eq!(new.grain::<Purse>(8).number().await.unwrap(), PAYMENTS);

        let letters = new.dead_letters().list(9).await.unwrap();
        assert_eq!(Vec::from_iter(letters.iter().map(|it| &*it.grain)), ["Purse"]);
        new.dead_letters().resend(&letters[0]).await.unwrap();
        new.settle().await.unwrap();
        assert_eq!(new.grain::<Purse>(7).number().await.unwrap(), PAYMENTS + 1);
    });
}
