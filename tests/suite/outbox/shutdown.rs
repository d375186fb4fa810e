//! A clean shutdown loses no message from a durable resident grain to a durable host grain.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::task::JoinSet;
use warpgrain::store::MemoryStore;
use warpgrain::{Device, DeviceData, Silo, Turn, grain, resident};
use warpgrain_tests::{on_both_devices, sized};

use super::rig::*;

const PAYERS: u64 = 64;
const PAYEES: u64 = 4;

#[derive(Default, DeviceData)]
struct Payer {
    debits: u64,
}

#[resident]
impl Payer {
    fn pay(&mut self, turn: &mut Turn) {
        self.debits += 1;
        turn.send(Payee::CREDIT, turn.key() % PAYEES, 1);
    }
}

struct Payee {
    credits: u64,
    brake: Brake,
}

#[grain(durable = credits)]
impl Payee {
    async fn credit(&mut self, amount: u64) {
        self.brake.delay(100).await;
        self.credits += amount;
    }

    fn credits(&self) -> u64 {
        self.credits
    }
}

async fn start(device: Device, store: &MemoryStore, brake: &Brake) -> Silo {
    let (silo, brake) = (builder(device).store(store.clone()), brake.clone());
    let silo = silo.grain_with::<Payee>(move |_| Payee { credits: 0, brake: brake.clone() });
    silo.resident_with::<Payer>(durable()).start().await.unwrap()
}

async fn check(silo: Silo, answered: u64) {
    silo.settle().await.unwrap();
    let debits: u64 = all::<Payer>(&silo).await.values().map(|it| it.debits).sum();
    let mut credits = 0;
    for key in 0..PAYEES {
        credits += silo.grain::<Payee>(key).credits().await.unwrap();
    }
    assert!(debits >= answered, "{debits} debits of {answered} that were answered");
    assert_eq!(credits, debits, "credits and debits");
}

on_both_devices! {
    async fn under_load(device: Device) {
        let (store, brake) = (MemoryStore::new(), Brake::default());
        brake.release();
        let (answered, mut shutdowns) = (Arc::new(AtomicU64::new(0)), Vec::new());
        for _ in 0..sized(4, 20) {
            let silo = start(device, &store, &brake).await;
            let (enough, mut callers) = (answered.load(SeqCst) + 500, JoinSet::new());
            for key in 0..PAYERS {
                let (payer, answered) = (silo.clone().grain::<Payer>(key), answered.clone());
                callers.spawn(async move {
                    while payer.pay().await.is_ok() {
                        answered.fetch_add(1, SeqCst);
                    }
                });
            }
            assert!(comes_true(PATIENCE, async || answered.load(SeqCst) >= enough).await);
            shutdowns.push(silo.shutdown().await);
            callers.join_all().await;
        }
        check(start(device, &store, &brake).await, answered.load(SeqCst)).await;
        shutdowns.into_iter().for_each(Result::unwrap);
    }

    async fn behind_a_backlog_that_would_outlast_it(device: Device) {
        let (store, brake, count) = (MemoryStore::new(), Brake::default(), sized(2000, 60_000));
        let silo = start(device, &store, &brake).await;
        let payments = Vec::from_iter((0..count).map(|at| (at % PAYERS, ())));
        silo.call_many(Payer::PAY, &payments).await.into_result().unwrap();
        let shutdown = silo.with_timeout(Duration::from_secs(5)).shutdown().await;
        brake.release();
        check(start(device, &store, &brake).await, count).await;
        shutdown.unwrap();
    }
}
