//! Those who send to a slow grain slow down, and what they have sent arrives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use warpgrain::store::MemoryStore;
use warpgrain::{Context, Device, DeviceData, Silo, Turn, grain, resident};
use warpgrain_tests::{on_both_devices, sized, within};

use super::rig::*;

/// The most that a silo may accept for one slow grain, in bytes of arguments.
const LARGEST_BACKLOG: u64 = 48 << 20;
/// Senders count as waiting once the backlog has not grown for this long.
const PLATEAU: Duration = Duration::from_millis(2500);
/// No message may fail for having waited.
const LONG: Duration = Duration::from_secs(600);

type Row = [u64; 128];

#[derive(Default)]
struct Flow {
    accepted: AtomicU64,
    arrived: AtomicU64,
    is_stopped: AtomicBool,
    brake: Brake,
}

struct Sink(Arc<Flow>);

#[grain(key = ())]
impl Sink {
    async fn take_text(&mut self, _text: String) {
        self.0.brake.delay(100).await;
        self.0.arrived.fetch_add(1, SeqCst);
    }

    async fn take_row(&mut self, _row: Row) {
        self.0.brake.delay(100).await;
        self.0.arrived.fetch_add(1, SeqCst);
    }
}

#[derive(Default)]
struct Forwarder(u64);

#[grain(durable = 0)]
impl Forwarder {
    async fn forward(&mut self, bytes: usize, cx: &Context<Self>) {
        self.0 += 1;
        cx.grain::<Sink>(()).one_way().take_text("x".repeat(bytes)).await.unwrap();
    }

    async fn scatter(&mut self, count: u64, cx: &Context<Self>) {
        self.0 += 1;
        for number in 0..count {
            cx.grain::<Reader>(()).one_way().read(number).await.unwrap();
        }
    }
}

#[derive(Default)]
struct Reader(Vec<u64>);

#[grain(key = ())]
impl Reader {
    async fn read(&mut self, number: u64) {
        tokio::time::sleep(Duration::from_millis(10)).await;
        self.0.push(number);
    }

    fn numbers(&self) -> Vec<u64> {
        self.0.clone()
    }
}

#[derive(Default, DeviceData)]
struct Relay(u64);

#[resident]
impl Relay {
    fn forward(&mut self, row: Row, turn: &mut Turn) {
        self.0 += 1;
        turn.send(Sink::TAKE_ROW, (), row);
    }
}

async fn start(device: Device, flow: &Arc<Flow>) -> Silo {
    let (silo, flow) = (builder(device).store(MemoryStore::new()).timeout(LONG), flow.clone());
    let silo = silo.outbox_bytes(32 << 20).spill_bytes(32 << 20);
    let silo = silo.mailbox(16).grain_with::<Sink>(move |_| Sink(flow.clone()));
    silo.grain::<Forwarder>().resident_with::<Relay>(volatile()).start().await.unwrap()
}

/// Watches the backlog until it stops growing. Then lets it drain, and counts what has arrived.
async fn check(silo: &Silo, flow: &Flow, senders: JoinSet<()>, bytes_each: usize) {
    let (mut peak, mut grown) = (0, Instant::now());
    while peak == 0 || grown.elapsed() < PLATEAU {
        let backlog = flow.accepted.load(SeqCst).saturating_sub(flow.arrived.load(SeqCst));
        if backlog > peak {
            (peak, grown) = (backlog, Instant::now());
        }
        let bytes = peak * bytes_each as u64;
        assert!(bytes <= LARGEST_BACKLOG, "{} MiB wait, and senders go on", bytes >> 20);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    flow.is_stopped.store(true, SeqCst);
    flow.brake.release();
    senders.join_all().await;
    silo.settle().await.unwrap();
    assert_eq!(flow.arrived.load(SeqCst), flow.accepted.load(SeqCst));
}

#[test]
fn a_durable_turns_messages_wait_for_longer_than_the_timeout() {
    within(90, || async {
        let (count, timeout, mailbox) = sized((300, 1, 16), (4500, 30, 1024));
        let silo = builder(Device::Cpu).store(MemoryStore::new()).mailbox(mailbox);
        let silo = silo.timeout(Duration::from_secs(timeout)).grain::<Forwarder>();
        let silo = silo.grain::<Reader>().start().await.unwrap().with_timeout(LONG);
        silo.grain::<Forwarder>(0).scatter(count).await.unwrap();
        let settled = silo.settle().await;
        let numbers = silo.grain::<Reader>(()).numbers().await.unwrap();
        assert_eq!(numbers.len() as u64, count, "messages that arrived");
        assert!(numbers.into_iter().eq(0..count), "they are out of order");
        settled.unwrap();
    });
}

#[test]
fn callers_of_durable_host_grains_slow_down() {
    within(90, || async {
        let (callers, bytes) = sized((50, 256 << 10), (2000, 10_000));
        let (flow, mut senders) = (Arc::<Flow>::default(), JoinSet::new());
        let silo = start(Device::Cpu, &flow).await;
        for key in 0..callers {
            let (forwarder, flow) = (silo.clone().grain::<Forwarder>(key), flow.clone());
            senders.spawn(async move {
                while !flow.is_stopped.load(SeqCst) {
                    forwarder.forward(bytes).await.unwrap();
                    flow.accepted.fetch_add(1, SeqCst);
                }
            });
        }
        check(&silo, &flow, senders, bytes).await;
    });
}

on_both_devices! {
    async fn one_way_senders_to_resident_grains_wait(device: Device) within 180 {
        let (flow, mut senders) = (Arc::<Flow>::default(), JoinSet::new());
        let silo = start(device, &flow).await;
        for key in 0..4 {
            let (relay, flow) = (silo.clone().grain::<Relay>(key), flow.clone());
            senders.spawn(async move {
                while !flow.is_stopped.load(SeqCst) {
                    relay.one_way().forward([key; 128]).await.unwrap();
                    flow.accepted.fetch_add(1, SeqCst);
                    tokio::task::coop::consume_budget().await;
                }
            });
        }
        check(&silo, &flow, senders, size_of::<Row>()).await;
    }
}
