//! The matrix in a lone silo, on disk.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use warpgrain::{Device, Silo};
use warpgrain_tests::process::{again, given_directory, open_store};
use warpgrain_tests::{on_both_devices, sized};

use super::grains;
use super::load::{AllCalls, Load, progress};
use super::verdict::{Event, Verdict};
use crate::outbox::rig::builder;

/// Tells the process that is killed how many have run before it.
const RUN: &str = "WARPGRAIN_TEST_ROUND";

async fn start(device: Device, directory: &Path) -> Silo {
    let store = open_store(&directory.join("store")).unwrap();
    grains::start(builder(device).store(store), directory).await
}

/// The process that is killed. It keeps writing what its callers have seen.
async fn work(device: Device, directory: &Path) {
    let run: u64 = std::env::var(RUN).unwrap().parse().unwrap();
    let silo = start(device, directory).await;
    let load = Load::start(&silo, Some(run << 32));
    loop {
        println!("\ncalls {}", serde_json::to_string(&load.calls()).unwrap());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Gives the last that the process has written of its calls.
fn run_and_kill(directory: &Path, run: u64) -> AllCalls {
    let mut child = again(directory, "").env(RUN, run.to_string()).spawn().unwrap();
    let mut calls = AllCalls::default();
    for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
        if let Some(Ok(newer)) = line.strip_prefix("calls ").map(serde_json::from_str) {
            calls = newer;
        }
        if progress(&calls) >= 6 + 2 * (run % 8) {
            child.kill().unwrap();
        }
    }
    assert_eq!(child.wait().unwrap().signal(), Some(9), "the process ended by itself");
    calls
}

on_both_devices! {
    async fn through_kills(device: Device) within 300 {
        if let Some(directory) = given_directory() {
            return work(device, &directory).await;
        }
        let (directory, mut calls) = (tempfile::tempdir().unwrap(), AllCalls::default());
        for run in 0..sized(3, 50) {
            calls = run_and_kill(directory.path(), run);
        }
        let silo = start(device, directory.path()).await;
        Verdict::default().give(Event::Crash, &silo, directory.path(), &calls).await;
        silo.shutdown().await.unwrap();
    }

    async fn through_a_shutdown_under_load(device: Device) within 300 {
        let (directory, mut verdict) = (tempfile::tempdir().unwrap(), Verdict::default());
        let silo = start(device, directory.path()).await;
        let load = Load::start(&silo, None);
        load.run_for(sized(10, 500)).await;
        verdict.expect_ok("shutdown", silo.shutdown().await);
        let calls = load.stop().await;
        drop(silo);

        let silo = start(device, directory.path()).await;
        verdict.give(Event::Shutdown, &silo, directory.path(), &calls).await;
        silo.shutdown().await.unwrap();
    }
}
