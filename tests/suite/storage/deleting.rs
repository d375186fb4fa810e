//! Deleting many grains in one call.

use std::time::Duration;

use warpgrain::cluster::Cluster;
use warpgrain::store::MemoryStore;
use warpgrain::{Device, DeviceData, ResidentOptions, Silo, SiloBuilder, grain, resident};
use warpgrain_tests::{on_both_devices, postgres};

#[derive(DeviceData, Default)]
struct Session(u32);

#[resident]
impl Session {
    fn touch(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

#[derive(Default)]
struct Cart(u32);

#[grain(durable = 0)]
impl Cart {
    fn touch(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

const ROOM: u64 = 1200;

fn shop(device: Device) -> SiloBuilder {
    let silo = Silo::builder()
        .device(device)
        .threads(2)
        .queue_bytes(1 << 20)
        .timeout(Duration::from_secs(90));
    silo.grain::<Cart>()
        .resident_with::<Session>(ResidentOptions::durable().capacity(ROOM as usize))
}

/// Touches a session and a cart for each key, and gives their counts.
async fn touch(silo: &Silo) -> [Vec<u32>; 2] {
    let all = Vec::from_iter((0..ROOM).map(|key| (key, ())));
    let sessions = silo.call_many(Session::TOUCH, &all).await.into_result().unwrap();
    [sessions, silo.call_many(Cart::TOUCH, &all).await.into_result().unwrap()]
}

/// The keys come with repeats, and with some that have no grain.
async fn delete_the_even(silo: &Silo) -> [Vec<u32>; 2] {
    touch(silo).await;
    let even = || (0..ROOM + 10).step_by(2).chain([0, 2]);
    silo.delete_many::<Session>(even()).await.unwrap();
    silo.delete_many::<Cart>(even()).await.unwrap();
    silo.delete_many::<Session>(0..0_u64).await.unwrap();
    silo.delete_many::<Cart>(0..0_u64).await.unwrap();
    [(); 2].map(|()| (0..ROOM as u32).map(|key| 1 + key % 2).collect())
}

on_both_devices! {
    async fn they_stay_deleted_after_a_restart(device: Device) {
        let store = MemoryStore::new();
        let silo = shop(device).store(store.clone()).start().await.unwrap();
        let expected = delete_the_even(&silo).await;
        silo.shutdown().await.unwrap();
        assert_eq!(touch(&shop(device).store(store).start().await.unwrap()).await, expected);
    }

    async fn their_room_is_used_again(device: Device) {
        let silo = shop(device).store(MemoryStore::new()).start().await.unwrap();
        for round in 0..5 {
            let keys = round * ROOM..(round + 1) * ROOM;
            let all = Vec::from_iter(keys.clone().map(|key| (key, ())));
            silo.call_many(Session::TOUCH, &all).await.into_result().unwrap();
            silo.delete_many::<Session>(keys).await.unwrap();
        }
        assert_eq!(silo.clear::<Session>().await.unwrap(), 0);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_client_deletes_them_on_their_node_postgres() {
    warpgrain_tests::within(180, async || {
        let cluster =
            Cluster::new(postgres::store().await).insecure().lease(Duration::from_secs(20));
        let start = async |cluster| shop(Device::Cpu).cluster(cluster).start().await.unwrap();
        let _node = start(cluster.clone().listen(([127, 0, 0, 1], 0).into())).await;
        let client = start(cluster.client()).await;
        let expected = delete_the_even(&client).await;
        assert_eq!(touch(&client).await, expected);
    });
}
