//! Three nodes under load, and one fault for each test.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use tokio::task::block_in_place;
use tokio::time::sleep;
use warpgrain::Device;
use warpgrain_tests::postgres::{self, Postgres};
use warpgrain_tests::proxy::Link;
use warpgrain_tests::sized;

use super::client::{eventually, get};
use super::load::Load;
use super::nodes::{Bank, Node, with_nodes};

/// In seconds. A loaded machine may lose such a lease by itself, which is one more fault.
const SHORT_LEASE: Option<&str> = Some("3");
const ALL: [&str; 3] = ["a", "b", "c"];

async fn health_becomes(node: &Node, status: u16) {
    eventually(async || (get(node.http, "/health").await.0 == status).then_some(())).await;
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_is_killed_at_the_default_settings() {
    with_nodes(|| async {
        let bank = Bank::new(postgres::url(), None);
        let [a, b, c] = bank.trio().await;
        let load = Load::on(&[&a, &b, &c]).await;
        a.signal("KILL");
        let killed = Instant::now();
        b.sees_shards_on(&["b", "c"]).await;
        load.all_answer(&b).await;
        println!("its grains answered again after {:?}", killed.elapsed());
        // Only a run at full size has the machine to itself.
        assert!(killed.elapsed().as_secs() < sized(60, 15));
        load.drain(&a).await;
        let a = bank.start("a", Device::Cpu).await;
        load.add(&a);
        a.sees_shards_on(&ALL).await;
        load.verify(&a).await;
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_freezes_past_its_lease() {
    with_nodes(|| async {
        let bank = Bank::new(postgres::url(), SHORT_LEASE);
        let [a, b, c] = bank.trio().await;
        let load = Load::on(&[&a, &b, &c]).await;
        a.signal("STOP");
        b.sees_shards_on(&["b", "c"]).await;
        load.goes_on().await;
        a.signal("CONT");
        b.sees_shards_on(&ALL).await;
        load.verify(&a).await;
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_links_between_nodes_stall_and_are_cut() {
    with_nodes(|| async {
        let bank = Bank::new(postgres::url(), SHORT_LEASE);
        let nodes = bank.trio().await;
        let load = Load::on(&nodes.each_ref()).await;
        nodes[0].inbound.set(Link::Stalled);
        load.goes_on().await;
        nodes.iter().for_each(|node| node.inbound.set(Link::Cut));
        sleep(Duration::from_secs(4)).await;
        nodes.iter().for_each(|node| node.inbound.set(Link::Open));
        let history = load.verify(&nodes[1]).await;
        assert!(!history.failures().is_empty(), "no call went through the proxies");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_loses_the_database() {
    with_nodes(|| async {
        let bank = Bank::new(postgres::url(), SHORT_LEASE);
        let [a, b, c] = bank.trio().await;
        let load = Load::on(&[&a, &b, &c]).await;
        a.database.set(Link::Stalled);
        b.sees_shards_on(&["b", "c"]).await;
        assert_eq!(get(a.http, "/health").await.0, 503, "it serves on after its lease");
        load.goes_on().await;
        a.database.set(Link::Open);
        b.sees_shards_on(&ALL).await;
        health_becomes(&a, 200).await;
        load.verify(&a).await;
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_database_crashes_briefly_and_then_for_longer_than_a_lease() {
    with_nodes(|| async {
        let database = Postgres::start().unwrap();
        let bank = Bank::new(database.url(), SHORT_LEASE);
        let nodes = bank.trio().await;
        let load = Load::on(&nodes.each_ref()).await;
        block_in_place(|| database.crash().and_then(|()| database.resume())).unwrap();
        load.goes_on().await;
        block_in_place(|| database.crash()).unwrap();
        for node in &nodes {
            health_becomes(node, 503).await;
        }
        sleep(Duration::from_secs(1)).await;
        block_in_place(|| database.resume()).unwrap();
        for node in &nodes {
            health_becomes(node, 200).await;
        }
        load.verify(&nodes[2]).await;
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_primary_falls_silent_and_its_standby_is_promoted() {
    with_nodes(|| async {
        let primary = Postgres::start().unwrap();
        let standby = postgres::synchronous_standby(&primary).await;
        let url = postgres::url_by_way_of(&primary, &[primary.address(), standby.address()]);
        let bank = Bank::new(url, None);
        let [a, b, c] = bank.trio().await;
        let load = Load::on(&[&a, &b, &c]).await;
        // From now on the first host closes no connection, old or new, and answers on none.
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        for node in [&a, &b, &c] {
            node.database.lead_to(silent.local_addr().unwrap());
            node.database.forget();
        }
        block_in_place(|| primary.crash().and_then(|()| standby.promote())).unwrap();
        let promoted = Instant::now();
        load.all_answer(&b).await;
        println!("all grains answered again after {:?}", promoted.elapsed());
        // A shard that moves is read from the new primary, as is all that a new node knows.
        let d = bank.start("d", Device::Cpu).await;
        load.add(&d);
        d.sees_shards_on(&["a", "b", "c", "d"]).await;
        load.verify(&d).await;
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rolling_restart_fails_no_call() {
    with_nodes(|| async {
        let bank = Bank::new(postgres::url(), None);
        let mut nodes = bank.trio().await;
        let load = Load::on(&nodes.each_ref()).await;
        for node in &mut nodes {
            load.drain(node).await;
            node.stop().await;
            *node = bank.start(node.name, Device::Cpu).await;
            load.add(node);
            node.sees_shards_on(&ALL).await;
        }
        assert_eq!(load.verify(&nodes[0]).await.failures(), [""; 0]);
    });
}

mod accounts_move_to_a_gpu_and_outlive_it {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL and a GPU"]
    fn cuda() {
        with_nodes(|| async {
            let bank = Bank::new(postgres::url(), SHORT_LEASE);
            let cpu = bank.start("cpu", Device::Cpu).await;
            let load = Load::on(&[&cpu]).await;
            let gpu = bank.start("gpu", Device::Cuda).await;
            load.add(&gpu);
            eventually(async || {
                (cpu.sees_shards_on(&["cpu", "gpu"]).await == [0, 256]).then_some(())
            })
            .await;
            load.goes_on().await;
            gpu.signal("KILL");
            cpu.sees_shards_on(&["cpu"]).await;
            load.verify(&cpu).await;
        });
    }
}
