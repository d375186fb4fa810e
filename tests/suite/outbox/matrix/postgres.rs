//! The matrix on three nodes. The callers use the first, which is on the test's device.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use futures::future::join_all;
use warpgrain::cluster::Cluster;
use warpgrain::{Device, Silo};
use warpgrain_tests::postgres::url;
use warpgrain_tests::process::{again, given_directory};
use warpgrain_tests::{on_both_devices, sized};

use super::grains;
use super::load::Load;
use super::verdict::{Event, Verdict};
use crate::outbox::rig::{builder, nodes};

/// Gives the process that is killed its cluster.
const URL: &str = "WARPGRAIN_TEST_URL";

async fn node(device: Device, cluster: Cluster, directory: &Path) -> Silo {
    let cluster = cluster.residents_on_cpu().resident_weight(1);
    grains::start(builder(device).cluster(cluster), directory).await
}

async fn start(device: Device, count: usize, url: &str, directory: &Path) -> Vec<Silo> {
    let start = async |at| {
        let device = if at == 0 { device } else { Device::Cpu };
        node(device, nodes::cluster(url).await, directory).await
    };
    let silos = join_all((0..count).map(start)).await;
    balanced(&silos[0], count).await;
    silos
}

async fn balanced(node: &Silo, count: usize) {
    nodes::shared_out(node, count, |it| it.host_shards).await;
    nodes::shared_out(node, count, |it| it.resident_shards).await;
}

async fn stop(silos: &[Silo]) {
    join_all(silos.iter().map(Silo::shutdown)).await.into_iter().for_each(Result::unwrap);
}

/// A node in a process of its own. Dropping it is a `kill -9`.
struct Doomed(Child);

impl Drop for Doomed {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn through_the_kill_of_a_node(device: Device) within 300 {
        if let Some(directory) = given_directory() {
            let cluster = nodes::cluster(&std::env::var(URL).unwrap()).await;
            let _node = node(Device::Cpu, cluster.lease(Duration::from_secs(3)), &directory).await;
            return std::future::pending().await;
        }
        let (url, directory) = (url(), tempfile::tempdir().unwrap());
        let silos = start(device, 2, &url, directory.path()).await;
        let mut load = None;
        for _ in 0..sized(1, 10) {
            let child = again(directory.path(), "").env(URL, &url).stdout(Stdio::null()).spawn();
            let third = Doomed(child.unwrap());
            balanced(&silos[0], 3).await;
            let load = load.get_or_insert_with(|| Load::start(&silos[0], Some(0)));
            load.run_for(10).await;
            drop(third);
            balanced(&silos[0], 2).await;
            load.run_for(4).await;
        }
        let calls = load.unwrap().stop().await;
        Verdict::default().give(Event::Crash, &silos[0], directory.path(), &calls).await;
        stop(&silos).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn through_a_shutdown_of_all_nodes_under_load(device: Device) within 300 {
        let (url, directory, mut verdict) = (url(), tempfile::tempdir().unwrap(), Verdict::default());
        let silos = start(device, 3, &url, directory.path()).await;
        let load = Load::start(&silos[0], None);
        load.run_for(sized(10, 200)).await;

        for shutdown in join_all(silos.iter().map(Silo::shutdown)).await {
            verdict.expect_ok("shutdown", shutdown);
        }
        let calls = load.stop().await;
        drop(silos);

        let silos = start(device, 3, &url, directory.path()).await;
        verdict.give(Event::Shutdown, &silos[0], directory.path(), &calls).await;
        stop(&silos).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn through_a_leave_and_a_join(device: Device) within 300 {
        let (url, directory, mut verdict) = (url(), tempfile::tempdir().unwrap(), Verdict::default());
        let mut silos = start(device, 3, &url, directory.path()).await;
        let load = Load::start(&silos[0], None);
        for _ in 0..sized(1, 10) {
            load.run_for(6).await;
            verdict.expect_ok("shutdown", silos.remove(1).shutdown().await);
            balanced(&silos[0], 2).await;
            load.run_for(4).await;
            silos.push(node(Device::Cpu, nodes::cluster(&url).await, directory.path()).await);
            balanced(&silos[0], 3).await;
        }
        load.run_for(4).await;
        let calls = load.stop().await;
        verdict.give(Event::Move, &silos[0], directory.path(), &calls).await;
        stop(&silos).await;
    }
}
