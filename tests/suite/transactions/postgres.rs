//! Transactions over grains on three nodes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::future::join_all;
use warpgrain::{Device, Silo, SiloBuilder};
use warpgrain_tests::{on_both_devices, on_emulator, postgres};

use super::crashes::{check_totals, trade};
use super::grains::*;
use super::order::{self, Script, with_writers};
use super::serial;
use crate::outbox::rig::nodes::{cluster, shared_out};
use crate::outbox::rig::{PATIENCE, builder, durable, volatile};

type Setup = fn(SiloBuilder) -> SiloBuilder;

async fn node(url: &str, device: Device, setup: Setup) -> Silo {
    let cluster = cluster(url).await.residents_on_cpu().resident_weight(1);
    setup(builder(device).timeout(3 * PATIENCE)).cluster(cluster).start().await.unwrap()
}

/// Three nodes, of which the first is on `device`, and then a client.
async fn silos(url: &str, device: Device, setup: Setup) -> Vec<Silo> {
    let mut silos = Vec::new();
    for device in [device, Device::Cpu, Device::Cpu] {
        silos.push(node(url, device, setup).await);
    }
    for silo in &silos {
        shared_out(silo, 3, |it| it.resident_shards).await;
        shared_out(silo, 3, |it| it.host_shards).await;
    }
    let client = warpgrain::store::PostgresStore::connect(url).await.unwrap();
    let client = warpgrain::cluster::Cluster::new(client).insecure().client();
    silos.push(
        setup(builder(Device::Cpu).timeout(3 * PATIENCE)).cluster(client).start().await.unwrap(),
    );
    silos
}

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn a_serial_order_explains_every_reply(device: Device) within 200 {
        let silos = silos(&postgres::url(), device, |silo| serial::with_both(silo, durable())).await;
        serial::run_and_check(&silos, true, 1, 60).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn one_senders_bulk_gives_the_balances_of_one_by_one(device: Device) within 200 {
        let (silos, mut books) = (silos(&postgres::url(), device, with_all).await, Books::default());
        for (silo, seed) in silos.iter().zip(0..) {
            let orders = orders(seed, 300, if on_emulator() { 100 } else { 2000 });
            let replies = silo.transact_many(TRANSFER, &orders).await.into_result().unwrap();
            assert!(replies.into_iter().eq(orders.iter().map(|order| books.run(order))));
        }
        books.compare(&silos[0]).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn a_call_with_an_id_runs_once_from_any_node(device: Device) within 200 {
        super::ids::each_runs_once(&silos(&postgres::url(), device, with_all).await).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn stored_senders_keep_their_order_while_nodes_come_and_go(device: Device) within 200 {
        let url = postgres::url();
        let mut silos = silos(&url, device, with_writers).await;
        let mut scripts = Vec::from_iter((1..=6).map(Script::new));
        for round in 0..3 {
            let (on_host, on_device) = scripts.split_at_mut(3);
            let silo = &silos[0].clone();
            let hosts = on_host.iter_mut().map(async |script| {
                script.play_on_host(silo).await;
                script.check(silo).await;
                script.play_on_host(silo).await;
            });
            tokio::join!(join_all(hosts), join_all(on_device.iter_mut().map(|script| script.play_on_device(silo))));
            match round {
                0 => silos.remove(1).shutdown().await.unwrap(),
                1 => silos.push(node(&url, Device::Cpu, with_writers).await),
                _ => silo.settle().await.unwrap(),
            }
        }
        join_all(scripts.iter().map(|script| script.check(&silos[0]))).await;
        order::a_sender_may_call_a_grain_that_it_shares_one_with(&silos[0]).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn none_fails_or_shows_a_half_while_nodes_come_and_go(device: Device) within 200 {
        const GROUPS: u64 = 12;
        let url = postgres::url();
        let (mut silos, ends) = (silos(&url, device, with_all).await, Arc::new(AtomicBool::new(false)));
        let leaving = [silos.remove(1), silos.remove(1)];
        let trader = |task: usize| {
            let (silo, ends) = (silos[task % 2].clone(), ends.clone());
            tokio::spawn(async move {
                let mut rng = fastrand::Rng::with_seed(task as u64);
                while !ends.load(SeqCst) {
                    trade(&silo, GROUPS, &mut rng).await.unwrap();
                }
            })
        };
        let traders = Vec::from_iter((0..8).map(trader));
        let mut joined = Vec::new();
        for old in leaving {
            old.shutdown().await.unwrap();
            joined.push(node(&url, Device::Cpu, with_all).await);
            shared_out(&silos[0], 3, |it| it.resident_shards).await;
        }
        ends.store(true, SeqCst);
        futures::future::try_join_all(traders).await.unwrap();
        silos[0].settle().await.unwrap();
        check_totals(&joined[0], GROUPS).await;
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn volatile_grains_are_refused() {
    warpgrain_tests::within(60, || async {
        let silo = with_accounts(builder(Device::Cpu), volatile());
        let error = silo.cluster(cluster(&postgres::url()).await).start().await.unwrap_err();
        assert!(error.to_string().contains("`ResidentOptions::durable()`"), "{error}");
    });
}
