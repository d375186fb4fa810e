//! The `nexmark` sample, against a batch computation.

mod batch;
#[cfg(unix)]
mod brokers;

use std::fs;
use std::path::Path;
use std::time::Duration;

use warpgrain::{Bridge, Device};
use warpgrain_samples::nexmark::{self, Args, Record, Which};
use warpgrain_tests::process::{again, given_directory};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use batch::{assert_rows, records};

const QUERIES: [Which; 5] = [Which::Q4, Which::Q5, Which::Q8, Which::Q11, Which::Q17];

/// Each line has an unknown field of so many bytes.
fn write(path: &Path, records: &[Record], padding: usize) {
    let line = |record| {
        format!(
            "{{\"extra\":\"{}\",{}\n",
            "x".repeat(padding),
            &serde_json::to_string(record).unwrap()[1..]
        )
    };
    fs::write(path, String::from_iter(records.iter().map(line))).unwrap();
}

fn stored(query: Which, directory: &Path) -> Args {
    let path = |name: String| Some(directory.join(name));
    Args {
        query,
        from: path("in".into()),
        to: path(format!("{query:?}.out")),
        store: path(format!("{query:?}")),
        events: 0,
        bounded: false,
    }
}

on_both_devices! {
    async fn each_query_equals_its_batch(device: Device) within 300 {
        let (directory, records) = (tempfile::tempdir().unwrap(), records(1, if on_emulator() { 1500 } else { sized(10_000, 1_000_000) }));
        write(&directory.path().join("in"), &records, 0);
        for query in QUERIES {
            let (mut out, args) = (Vec::new(), Args { to: None, store: None, ..stored(query, directory.path()) });
            nexmark::run(args, Bridge::new(device).unwrap(), &mut out).await.unwrap();
            assert_rows(query, &out, &records);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn generated_events_give_a_summary() {
    let (mut out, args) = (
        Vec::new(),
        Args {
            query: Which::Q17,
            from: None,
            to: None,
            store: None,
            events: 10_000,
            bounded: false,
        },
    );
    nexmark::run(args, Bridge::new(Device::Cpu).unwrap(), &mut out).await.unwrap();
    assert!(out.starts_with(b"10000 events gave 9200 rows"), "{}", String::from_utf8_lossy(&out));
}

const QUERY: &str = "WARPGRAIN_TEST_QUERY";

/// Each run gets longer, until one ends by itself. Gives how many were killed.
async fn kill_until_it_ends(rng: &mut fastrand::Rng, command: &mut std::process::Command) -> u64 {
    for kills in 0.. {
        let (mut child, longest) = (command.spawn().unwrap(), 120 * (kills + 1));
        tokio::time::sleep(Duration::from_millis(rng.u64(longest / 2..longest))).await;
        child.kill().unwrap();
        if let Some(code) = child.wait().unwrap().code() {
            assert_eq!(code, 0, "{command:?}");
            return kills;
        }
    }
    unreachable!()
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn each_row_is_written_once_through_kill_9() {
    if let Some(directory) = given_directory() {
        let args =
            stored(QUERIES[std::env::var(QUERY).unwrap().parse::<usize>().unwrap()], &directory);
        return nexmark::run(args, Bridge::new(Device::Cpu).unwrap(), Vec::new()).await.unwrap();
    }
    let (records, mut rng) = (records(2, 12_000), fastrand::Rng::with_seed(2));
    let directory = tempfile::tempdir().unwrap();
    // So that the file is read in many chunks.
    write(&directory.path().join("in"), &records, 2000);
    let (mut kills, wanted) = (0, sized(15, 200));
    while kills < wanted {
        for (number, query) in QUERIES.into_iter().enumerate() {
            let Args { to: Some(to), store: Some(store), .. } = stored(query, directory.path())
            else {
                unreachable!()
            };
            kills += kill_until_it_ends(
                &mut rng,
                again(directory.path(), "").env(QUERY, number.to_string()),
            )
            .await;
            // One that has ended adds nothing.
            nexmark::run(
                stored(query, directory.path()),
                Bridge::new(Device::Cpu).unwrap(),
                Vec::new(),
            )
            .await
            .unwrap();
            assert_rows(query, &fs::read(&to).unwrap(), &records);
            fs::remove_file(to).and(fs::remove_dir_all(store)).unwrap();
        }
    }
}
