//! A crash keeps a durable turn's change and its messages together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use warpgrain::testing::TestSilo;
use warpgrain::{CallError, Context, Device, DeviceData, Silo, SiloBuilder, Subscriber, Topic};
use warpgrain::{Turn, grain, resident};
use warpgrain_tests::{on_both_devices, sized};

use super::rig::*;

const CALLERS: u64 = 64;
/// So few that credits queue up.
const PAYEES: u64 = 2;
const CREDITS: Topic<u64, u64> = Topic::new("credits");

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Route {
    HostToHost,
    HostByTopicToHost,
    HostToResident,
    ResidentToHost,
}

#[derive(Default, Serialize, Deserialize)]
struct Account {
    debits: u64,
    credits: u64,
}

#[grain(durable)]
impl Account {
    async fn pay(&mut self, route: Route, cx: &Context<Self>) {
        self.debits += 1;
        let payee = CALLERS + cx.key() % PAYEES;
        match route {
            Route::HostToHost => cx.grain::<Account>(payee).one_way().credit(1).await.unwrap(),
            Route::HostByTopicToHost => _ = cx.topic(CREDITS).publish(payee, 1).await.unwrap(),
            _ => cx.grain::<Purse>(payee).one_way().credit(1).await.unwrap(),
        }
    }

    async fn credit(&mut self, amount: u64) {
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.credits += amount;
    }

    fn totals(&self) -> (u64, u64) {
        (self.debits, self.credits)
    }
}

#[derive(Default, DeviceData)]
struct Purse {
    debits: u64,
    credits: u64,
}

#[resident]
impl Purse {
    fn pay(&mut self, turn: &mut Turn) {
        self.debits += 1;
        turn.send(Account::CREDIT, CALLERS + turn.key() % PAYEES, 1);
    }

    fn credit(&mut self, amount: u64) {
        self.credits += amount;
    }
}

async fn pay(silo: &Silo, route: Route, key: u64) -> Result<(), CallError> {
    match route {
        Route::ResidentToHost => silo.grain::<Purse>(key).pay().await,
        _ => silo.grain::<Account>(key).pay(route).await,
    }
}

async fn debits_equal_credits(device: Device, route: Route) {
    let setup = move |silo: SiloBuilder| {
        small(silo, device).grain::<Account>().resident_with::<Purse>(durable())
    };
    let mut silo = TestSilo::start(setup).await.unwrap();
    let answered = Arc::new(AtomicU64::new(0));
    for _ in 0..3 {
        silo.subscribe(&CREDITS, Subscriber::keyed(Account::CREDIT)).await.unwrap();
        let enough = answered.load(SeqCst) + sized(200, 2500);
        let mut callers = JoinSet::new();
        for key in 0..CALLERS {
            let (silo, answered) = (Silo::clone(&silo), answered.clone());
            callers.spawn(async move {
                // The limit keeps the backlog small if the crash comes late.
                while pay(&silo, route, key).await.is_ok() {
                    if answered.fetch_add(1, SeqCst) > 2 * enough {
                        break;
                    }
                }
            });
        }
        assert!(comes_true(PATIENCE, async || answered.load(SeqCst) >= enough).await);
        silo.crash().await.unwrap();
        callers.shutdown().await;
    }

    silo.subscribe(&CREDITS, Subscriber::keyed(Account::CREDIT)).await.unwrap();
    silo.settle().await.unwrap();
    let purses = all::<Purse>(&silo).await.into_values();
    let mut totals = Vec::from_iter(purses.map(|it| (it.debits, it.credits)));
    for key in 0..CALLERS + PAYEES {
        totals.push(silo.grain::<Account>(key).totals().await.unwrap());
    }
    let debits: u64 = totals.iter().map(|it| it.0).sum();
    assert!(debits >= answered.load(SeqCst), "an answered debit is lost");
    assert_eq!(totals.iter().map(|it| it.1).sum::<u64>(), debits, "credits and debits");
}

on_both_devices! {
    async fn from_host_to_host(device: Device) {
        debits_equal_credits(device, Route::HostToHost).await;
    }

    async fn from_host_by_topic_to_host(device: Device) {
        debits_equal_credits(device, Route::HostByTopicToHost).await;
    }

    async fn from_host_to_resident(device: Device) {
        debits_equal_credits(device, Route::HostToResident).await;
    }

    async fn from_resident_to_host(device: Device) {
        debits_equal_credits(device, Route::ResidentToHost).await;
    }
}
