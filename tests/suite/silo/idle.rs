//! An idle silo wakes no thread.

use std::fs;
use std::process::Command;
use std::time::Duration;

use warpgrain::store::MemoryStore;
use warpgrain::{Device, Schedule, Subscriber};

use super::fleet::{self, ALERTS, Desk, Meter};
use crate::host::check;

const ALONE: &str = "WARPGRAIN_TEST_ALONE";

/// For each thread but this one, the kernel's lines on its state and its context switches.
fn activity() -> Vec<String> {
    let own = fs::read_link("/proc/thread-self").unwrap();
    let threads = fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
    let others = threads.filter(|thread| thread.file_name() != own.file_name());
    let status: String =
        others.filter_map(|it| fs::read_to_string(it.join("status")).ok()).collect();
    let lines =
        status.lines().filter(|line| line.starts_with("State") || line.contains("switches"));
    lines.map(str::to_owned).collect()
}

#[test]
fn an_idle_silo_wakes_no_thread() {
    if std::env::var_os(ALONE).is_none() {
        // Other tests' threads must not count.
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone.args(["--exact", "silo::idle::an_idle_silo_wakes_no_thread"]).env(ALONE, "1");
        let report = String::from_utf8(alone.output().unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    check(async || {
        let silo = fleet::builder(Device::Cpu).store(MemoryStore::new()).start().await.unwrap();
        silo.subscribe(&ALERTS, Subscriber::grain(Desk::NOTE, 0)).await.unwrap();
        silo.remind(Desk::NOTES, 0, Schedule::every(Duration::from_secs(3600))).await.unwrap();
        silo.grain::<Meter>(1).alert(1).await.unwrap();
        silo.grain::<Meter>(1).volley(10).await.unwrap();
        silo.settle().await.unwrap();
        let quiet = (0..10).any(|_| {
            let before = activity();
            std::thread::sleep(Duration::from_secs(1));
            !before.is_empty() && before == activity() && !before.concat().contains("running")
        });
        assert!(quiet, "{:?}", activity());
    });
}
