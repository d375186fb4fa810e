//! New keys.

use std::collections::BTreeSet;

use warpgrain::{Device, DeviceData, Silo, Turn, Uuid, resident};
use warpgrain_tests::on_both_devices;

use super::{builder, room};
use crate::outbox::rig::all;

/// More than a GPU stages, so such a turn runs twice there.
const LITTER: u64 = 30;

#[derive(DeviceData, Default)]
pub struct Nest;

#[resident]
impl Nest {
    fn breed(&self, turn: &mut Turn) {
        self.lay(LITTER, turn);
        // Two messages that nothing tells apart.
        for _ in 0..2 {
            turn.send(Nest::LAY, turn.key() / 2, 1);
        }
    }

    fn lay(&self, count: u64, turn: &mut Turn) -> Uuid {
        for _ in 0..count {
            let key = turn.new_key();
            turn.send(Egg::BEGIN, key, ());
        }
        turn.new_key()
    }
}

#[derive(DeviceData, Default)]
pub struct Egg(u32);

#[resident(key = Uuid)]
impl Egg {
    fn begin(&mut self) {
        self.0 += 1;
    }
}

async fn start(device: Device, on_device: usize, eggs: &BTreeSet<Uuid>) -> Silo {
    let silo =
        builder(device).resident_with::<Nest>(room(on_device)).resident_with::<Egg>(room(5000));
    let silo = silo.start().await.unwrap();
    silo.load((0..6).map(|key| (key, Nest))).await.unwrap();
    silo.load(eggs.iter().map(|&key| (key, Egg(1)))).await.unwrap();
    silo
}

/// The keys of all eggs, none of which may have begun twice.
async fn eggs(silo: &Silo) -> BTreeSet<Uuid> {
    silo.settle().await.unwrap();
    all::<Egg>(silo)
        .await
        .into_iter()
        .inspect(|egg| assert_eq!(egg.1.0, 1))
        .map(|egg| egg.0)
        .collect()
}

async fn bred(device: Device, on_device: usize, before: &BTreeSet<Uuid>) -> BTreeSet<Uuid> {
    let silo = start(device, on_device, before).await;
    silo.steps(Nest::BREED, 3).await.unwrap();
    eggs(&silo).await
}

on_both_devices! {
    async fn a_steps_keys_are_new_and_the_same_in_every_run(device: Device) within 200 {
        let none = BTreeSet::new();
        let first = bred(device, 100, &none).await;
        assert_eq!(first.len() as u64, 3 * 6 * (LITTER + 2));
        assert!(first == bred(Device::Cpu, 100, &none).await && first == bred(device, 2, &none).await);
        // A run that starts with those counts its steps from 0 again.
        assert_eq!(bred(device, 100, &first).await.len(), 2 * first.len());
    }

    async fn keys_outside_steps_never_come_again(device: Device) {
        let mut keys = BTreeSet::new();
        for _ in 0..2 {
            let silo = start(device, 100, &BTreeSet::new()).await;
            keys.extend(silo.call_many(Nest::LAY, &[(0, LITTER), (0, LITTER), (1, 0)]).await.into_result().unwrap());
            keys.extend(eggs(&silo).await);
        }
        assert_eq!(keys.len() as u64, 2 * (3 + 2 * LITTER));
    }
}
