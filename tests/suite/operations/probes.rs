//! Health, readiness, and the ports.

use warpgrain::testing::{FlakyStore, StoreFault};
use warpgrain::{ResidentOptions, StartError};
use warpgrain_tests::on_both_devices;

use super::*;

on_both_devices! {
    async fn readiness_follows_pauses_and_the_shutdown(device) {
        let silo = observed(device).resident::<Counter>().prometheus(0).start().await.unwrap();
        let address = silo.prometheus_address().unwrap();
        let probe = async || (silo.is_ready(), get(address, "/ready").await);
        assert_eq!(probe().await, (true, (200, "ready".into())));
        silo.pause().await;
        assert_eq!(probe().await, (false, (503, "paused".into())));
        silo.resume();
        assert!(probe().await.0);

        let (open, gate) = tokio::sync::oneshot::channel();
        let call = silo.grain::<Clerk>("a").wait(gate);
        let shutdown = silo.shutdown();
        assert_eq!(probe().await, (false, (503, "shutting down".into())));
        assert_eq!(get(address, "/health").await, (200, "healthy".into()));
        open.send(()).unwrap();
        call.await.unwrap();
        shutdown.await.unwrap();
    }
}

#[tokio::test]
async fn a_store_that_is_down_shows_in_the_health() {
    let store = FlakyStore::new();
    let silo = observed(Device::Cpu).store(store.clone());
    let silo = silo.resident_with::<Counter>(ResidentOptions::durable()).start().await.unwrap();
    store.fail_all(StoreFault::RefuseCommit);
    silo.grain::<Counter>(1).add(1).await.unwrap_err();
    body_once(&silo, "/health", |body| body == "unsaved").await;
    let shown = snapshot_once(&silo, |it| it["checkpoints"]["failed"].as_u64() > Some(0)).await;
    assert_eq!(shown["health"]["status"], "unsaved");
    store.heal();
    body_once(&silo, "/health", |body| body == "healthy").await;
}

#[tokio::test]
async fn the_port_for_prometheus_shows_no_page() {
    let silo = Silo::builder().device(Device::Cpu).prometheus("127.0.0.1:0").start().await.unwrap();
    assert_eq!(silo.dashboard_address(), None);
    for (path, status) in [("/metrics", 200), ("/", 404), ("/snapshot.json", 404)] {
        assert_eq!(get(silo.prometheus_address().unwrap(), path).await.0, status, "{path}");
    }
}

#[tokio::test]
async fn a_port_that_cannot_be_had_is_refused_by_its_settings_name() {
    let silo = observed(Device::Cpu).start().await.unwrap();
    let taken = silo.dashboard_address().unwrap();
    assert!(taken.ip().is_loopback());
    for address in [taken.to_string(), "70000".into(), "".into(), "localhost".into()] {
        let error = Silo::builder().dashboard(&address).start().await.unwrap_err();
        assert!(matches!(error, StartError::Listen { setting: "dashboard", .. }), "{error}");
    }
    silo.shutdown().await.unwrap();
    // Another test's starting child shares this process's sockets for a moment.
    for _ in 0..200 {
        if std::net::TcpListener::bind(taken).is_ok() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("the port stays open after the shutdown");
}

#[tokio::test]
async fn idle_connections_make_room_for_a_probe() {
    let silo = observed(Device::Cpu).start().await.unwrap();
    let address = silo.dashboard_address().unwrap();
    let mut idle = Vec::new();
    for _ in 0..64 {
        idle.push(TcpStream::connect(address).await.unwrap());
    }
    assert_eq!(get(address, "/health").await.0, 200);
    let closed = tokio::time::timeout(Duration::from_secs(60), idle[0].read_u8()).await;
    assert!(closed.unwrap().is_err());
}
