//! A stored message for a grain that has no room waits, in order, until there is some.

use std::time::Duration;

use warpgrain::store::MemoryStore;
use warpgrain::{Device, DeviceData, SiloBuilder, Turn, resident};
use warpgrain_tests::on_both_devices;

use super::rig::*;

const ROOM: u64 = 8;
const NEWCOMER: u64 = 100;

#[derive(Default, DeviceData)]
struct Teller(u64);

#[resident]
impl Teller {
    fn tell(&mut self, turn: &mut Turn) {
        self.0 += 1;
        turn.send(Lodger::HEAR, NEWCOMER, self.0);
    }
}

#[derive(Default, DeviceData)]
struct Lodger {
    digits: u64,
}

#[resident]
impl Lodger {
    fn hear(&mut self, digit: u64) {
        self.digits = self.digits * 10 + digit;
    }
}

async fn messages_wait_for_room(silo: SiloBuilder) {
    let silo = silo.resident_with::<Lodger>(durable().capacity(ROOM as usize));
    let silo = silo.resident_with::<Teller>(durable()).start().await.unwrap();
    silo.load((0..ROOM).map(|key| (key, Lodger::default()))).await.unwrap();
    for _ in 0..3 {
        silo.grain::<Teller>(0).tell().await.unwrap();
    }
    // Time for the messages to meet the full table.
    _ = silo.with_timeout(Duration::from_secs(1)).settle().await;
    assert!(silo.peek::<Lodger>(NEWCOMER).await.unwrap().is_none());

    for key in 0..ROOM {
        silo.delete::<Lodger>(key).await.unwrap();
    }
    silo.grain::<Teller>(0).tell().await.unwrap();
    silo.settle().await.unwrap();
    assert_eq!(silo.peek::<Lodger>(NEWCOMER).await.unwrap().map(|it| it.digits), Some(1234));
    silo.shutdown().await.unwrap();
}

on_both_devices! {
    async fn in_a_lone_silo(device: Device) {
        messages_wait_for_room(builder(device).store(MemoryStore::new())).await;
    }
}

mod postgres {
    use warpgrain_tests::postgres::url;
    use warpgrain_tests::within;

    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn in_a_cluster() {
        within(180, || async {
            messages_wait_for_room(builder(Device::Cpu).cluster(nodes::cluster(&url()).await))
                .await;
        });
    }
}
