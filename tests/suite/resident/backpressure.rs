//! An accepted message waits for as long as it must, and its senders wait with it.

use std::time::Duration;

use warpgrain_bridge::resident::Durability::{Durable, Volatile};
use warpgrain_bridge::resident::{Deliveries, Limits, QueueOptions, Runtime};
use warpgrain_bridge::{CallErrorKind, Device, DeviceData, Topic, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::*;
use super::outputs::{NOTICES, Payer};
use super::store::*;

const PAGES: Topic<[u64; 128]> = Topic::new("pages");

#[derive(DeviceData, Default)]
struct Printer;

#[resident]
impl Printer {
    fn print(&self, page: [u64; 128], turn: &mut Turn) {
        turn.publish(PAGES, page);
    }
}

async fn read(notices: &mut Deliveries<u64, u64>, count: usize) -> Vec<(u64, u64)> {
    let mut rows = Vec::new();
    while rows.len() < count {
        let most = 1000.min(count - rows.len());
        assert!((1..=most).contains(&notices.recv_many(&mut rows, most).await));
    }
    rows
}

fn hasty() -> Limits {
    let mut limits = Limits::default();
    (limits.stall_timeout, limits.call_timeout) =
        (Duration::from_millis(50), Duration::from_millis(100));
    limits
}

on_both_devices! {
    async fn no_timeout_ends_a_message_without_a_caller(device: Device) {
        let runtime = start_with(device, builder().grain_with::<Payer>(with(Volatile)).limits(hasty())).await;
        let mut notices = runtime.subscribe_host(&NOTICES, QueueOptions::new().capacity(1)).await.unwrap();
        let sender = runtime.sender().with_timeout(Duration::from_secs(60));
        for amount in 0..5 {
            sender.send(Payer::NOTIFY, 1, amount).await.unwrap();
            sender.call(Payer::LEND, 3, (2, amount)).await.unwrap();
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
        let mut rows = read(&mut notices, 10).await;
        rows.sort_by_key(|row| row.0);
        assert!(rows.into_iter().eq([1, 2].into_iter().flat_map(|key| (0..5).map(move |amount| (key, amount)))));
        runtime.settle_within(Duration::from_secs(60)).await.unwrap();
    }

    /// The slow subscriber is one turn away, and then two.
    async fn one_way_senders_wait_for_a_slow_subscriber(device: Device) within 300 {
        for directly in [true, false] {
            let mut limits = Limits::default();
            (limits.stall_timeout, limits.spill_bytes) = (Duration::from_millis(50), 64 << 20);
            let runtime = start_with(device, builder().grain_with::<Payer>(with(Volatile)).limits(limits)).await;
            let mut notices = runtime.subscribe_host(&NOTICES, QueueOptions::new().capacity(1000)).await.unwrap();
            let (sender, mut sent) = (runtime.sender(), 0);
            let waiting = loop {
                let mut sending = match directly {
                    true => sender.send(Payer::NOTIFY, sent % 10, sent),
                    false => sender.send(Payer::LEND, 10 + sent % 10, (sent % 10, sent)),
                };
                sent += 1;
                assert!(sent < 150_000, "nothing holds the sender up");
                match tokio::time::timeout(Duration::from_secs(2), &mut sending).await {
                    Ok(result) => result.unwrap(),
                    Err(_) => break sending,
                }
            };
            let (mut rows, waited) = tokio::join!(read(&mut notices, sent as usize), waiting);
            waited.unwrap();
            rows.sort_by_key(|row| row.0);
            assert!(rows.iter().map(|row| row.1).eq((0..10).flat_map(|key| (key..sent).step_by(10))));
            runtime.settle().await.unwrap();
        }
    }

    async fn large_messages_wait_by_their_bytes(device: Device) {
        let mut limits = Limits::default();
        limits.spill_bytes = 4 << 20;
        let runtime = start_with(device, Runtime::builder().grain_with_capacity::<Printer>(1).limits(limits)).await;
        let pages = runtime.subscribe_host(&PAGES, QueueOptions::new()).await.unwrap();
        let (sender, mut sent) = (runtime.sender(), 0);
        while tokio::time::timeout(Duration::from_secs(2), sender.send(Printer::PRINT, 0, [sent; 128])).await.is_ok() {
            sent += 1;
            assert!(sent < 4 << 10, "more than the budget waits");
        }
        let pages = futures::StreamExt::take(pages, sent as usize);
        let pages: Vec<_> = futures::StreamExt::collect(pages).await;
        assert!(pages.into_iter().map(|it| it.message[127]).eq(0..sent));
    }

    async fn a_steps_rows_wait_for_a_late_reader(device: Device) {
        for durability in [Volatile, Durable] {
            let mut limits = Limits::default();
            limits.stall_timeout = Duration::from_millis(50);
            let runtime = start_with(device, builder().grain_with::<Payer>(with(durability)).limits(limits)).await;
            let mut notices = runtime.subscribe_host(&NOTICES, QueueOptions::new().capacity(100)).await.unwrap();
            committing(&runtime, runtime.load((0..1000).map(|key| (key, Payer(0))))).await.unwrap();
            committing(&runtime, runtime.step(Payer::NOTIFY)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(200)).await;
            assert!(read(&mut notices, 1000).await.into_iter().eq((0..1000).map(|key| (key, 0))));
            runtime.settle().await.unwrap();
        }
    }

    async fn a_message_for_a_full_table_waits_for_room(device: Device) {
        let builder = builder().grain_with_capacity::<Counter>(2).grain_with::<Payer>(with(Volatile));
        let runtime = start_with(device, builder).await;
        let sender = runtime.sender();
        sender.call_many(Counter::ADD, &[(1, 0), (2, 0)]).await.into_result().unwrap();
        let payments = [(3, 1), (1, 5), (3, 2)].map(|payment| (0, payment));
        sender.call_many(Payer::PAY, &payments).await.into_result().unwrap();
        while state(&runtime, 1).await.total != 5 {}
        let error = sender.call(Counter::ADD, 3, 9).await.unwrap_err();
        assert_eq!(error.kind(), &CallErrorKind::TableFull { capacity: 2 });
        assert!(waits(runtime.settle()).await);

        runtime.delete::<Counter>(2).await.unwrap();
        sender.call(Payer::PAY, 0, (3, 3)).await.unwrap();
        runtime.settle().await.unwrap();
        assert_eq!(state(&runtime, 3).await, counted(1..=3));
    }

    async fn a_reader_of_batches_gets_every_row_in_order(device: Device) within 300 {
        let runtime = start_with(device, builder().grain_with::<Payer>(with(Volatile))).await;
        let mut notices = runtime.subscribe_host(&NOTICES, QueueOptions::new().capacity(4096)).await.unwrap();
        let count = if on_emulator() { 20_000 } else { sized(100_000, 2_000_000) };
        let messages = Vec::from_iter((0..count).map(|n| (n % 4000, n)));
        assert!(waits(notices.recv_many(&mut Vec::new(), 1)).await);
        let sender = runtime.sender().with_timeout(Duration::from_secs(250));
        let reader = tokio::spawn(async move { read(&mut notices, count as usize).await });
        sender.call_many(Payer::NOTIFY, &messages).await.into_result().unwrap();
        let mut rows = reader.await.unwrap();
        rows.sort_by_key(|row| row.0);
        assert!(rows.into_iter().eq((0..4000).flat_map(|key| (key..count).step_by(4000).map(move |n| (key, n)))));
    }
}
