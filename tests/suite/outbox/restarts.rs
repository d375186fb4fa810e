//! Stored messages and overdue reminders see the last run's tables and subscriptions.

use std::time::Duration;

use warpgrain::testing::TestSilo;
use warpgrain::{Context, Device, DeviceData, Schedule, Silo, SiloBuilder, Subscriber, Table};
use warpgrain::{Topic, Turn, grain, resident};
use warpgrain_tests::{on_both_devices, sized};

use super::rig::*;

const HOUR: Duration = Duration::from_secs(3600);
const PRICES: Table<u64> = Table::new("prices");
const SALES: Topic<u64, u64> = Topic::new("sales");

#[derive(Default, DeviceData)]
struct Seller {
    sales: u64,
    takings: u64,
    is_stopped: bool,
}

#[resident]
impl Seller {
    fn sell(&mut self, turn: &mut Turn) {
        self.sales += 1;
        self.takings += turn.table(PRICES).first().copied().unwrap_or(0);
        turn.send(SALES, turn.key(), 1);
    }

    /// A message of this kind is always in flight, until the seller is stopped.
    fn sell_on(&mut self, turn: &mut Turn) {
        if !self.is_stopped {
            self.sell(turn);
            turn.send(Seller::SELL_ON, turn.key(), ());
        }
    }

    fn stop(&mut self) {
        self.is_stopped = true;
    }
}

#[derive(Default)]
struct Agent(u64);

#[grain(durable = 0)]
impl Agent {
    async fn sell(&mut self, cx: &Context<Self>) {
        self.0 += 1;
        cx.topic(SALES).publish(*cx.key(), 1).await.unwrap();
    }
}

#[derive(Default, DeviceData)]
struct Auditor {
    heard: u64,
}

#[resident]
impl Auditor {
    fn hear(&mut self, sales: u64) {
        self.heard += sales;
    }
}

async fn start(device: Device) -> TestSilo {
    let setup = move |silo: SiloBuilder| {
        let silo = small(silo, device).resident_with::<Seller>(durable()).grain::<Agent>();
        silo.resident_with::<Auditor>(durable())
    };
    let silo = TestSilo::start(setup).await.unwrap();
    set_up(&silo).await;
    silo
}

async fn set_up(silo: &Silo) {
    silo.set_table(PRICES, vec![3]).await.unwrap();
    silo.subscribe(&SALES, Subscriber::keyed(Auditor::HEAR)).await.unwrap();
}

/// The resident sellers' sales and takings, and the sales that the auditors have heard of.
async fn totals(silo: &Silo) -> [u64; 3] {
    let (sellers, auditors) = (all::<Seller>(silo).await, all::<Auditor>(silo).await);
    let sum = |field: fn(&Seller) -> u64| sellers.values().map(field).sum();
    [sum(|it| it.sales), sum(|it| it.takings), auditors.values().map(|it| it.heard).sum()]
}

/// The reminders fall due while no silo runs, and tick before the program has set up again.
async fn tick_after_a_restart(silo: &mut TestSilo) {
    silo.shutdown().await.unwrap();
    silo.clock().jump(2 * HOUR);
    silo.restart().await.unwrap();
    silo.advance(Duration::ZERO).await;
    set_up(silo).await;
    silo.settle().await.unwrap();
}

on_both_devices! {
    async fn stored_messages(device: Device) {
        let (mut silo, keys) = (start(device).await, Vec::from_iter((0..16).map(|key| (key, ()))));
        silo.call_many(Seller::SELL_ON, &keys).await.into_result().unwrap();
        silo.crash().await.unwrap();

        let [before, ..] = totals(&silo).await;
        let have_run = comes_true(PATIENCE, async || totals(&silo).await[0] > before + 100).await;
        assert!(have_run, "the stored messages do not run");
        set_up(&silo).await;
        silo.call_many(Seller::STOP, &keys).await.into_result().unwrap();
        silo.settle().await.unwrap();
        let [sales, takings, heard] = totals(&silo).await;
        assert_eq!((takings, heard), (3 * sales, sales), "takings, and sales that were heard of");
    }

    async fn overdue_reminders_of_resident_grains(device: Device) {
        let (mut silo, count) = (start(device).await, sized(50, 1000));
        for key in 0..count {
            silo.remind(Seller::SELL, key, Schedule::after(HOUR)).await.unwrap();
        }
        tick_after_a_restart(&mut silo).await;
        assert_eq!(totals(&silo).await, [count, 3 * count, count]);
    }

    async fn overdue_reminders_of_host_grains(device: Device) {
        let (mut silo, count) = (start(device).await, sized(50, 1000));
        for key in 0..count {
            silo.remind(Agent::SELL, key, Schedule::after(HOUR)).await.unwrap();
        }
        tick_after_a_restart(&mut silo).await;
        assert_eq!(totals(&silo).await, [0, 0, count]);
    }
}
