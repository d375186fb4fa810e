//! `--store`: a run goes on where the last one ended.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use tempfile::tempdir;
use warpgrain::Device;
use warpgrain_samples::monitor::Args;
use warpgrain_tests::process::open_store;
use warpgrain_tests::{on_both_devices, on_emulator};

use super::{Row, assert_scores, rows, run, run_on, score};

const SERIES: [&str; 3] = ["pump", "a valve with a name that is longer than most keys", "late"];

/// These rows of one endless file. The series first come in another order in each part of it.
fn part(lines: Range<usize>) -> String {
    lines.fold("series,timestamp,value\n".to_owned(), |mut text, line| {
        let series = SERIES[if line % 16 > 1 { 0 } else { line / 16 % (1 + line.min(500) / 250) }];
        writeln!(text, "{series},{line},{}", fastrand::Rng::with_seed(line as u64).f64()).unwrap();
        text
    })
}

pub fn stored(directory: &Path) -> Args {
    // Waits until the last run has let go of it.
    drop(open_store(directory).unwrap());
    Args { store: Some(directory.to_owned()), ..Args::default() }
}

async fn in_two_runs(devices: [Device; 2], split: usize, end: usize) -> Vec<Row> {
    let directory = tempdir().unwrap();
    let mut all = rows(run_on(devices[0], part(0..split), stored(directory.path())).await);
    all.extend(rows(run_on(devices[1], part(split..end), stored(directory.path())).await));
    all
}

on_both_devices! {
    async fn two_runs_score_as_one(device: Device) {
        // The split falls inside a hundred, after the window has begun to slide.
        let (split, end) = if on_emulator() { (304, 900) } else { (7504, 9000) };
        let whole = score(device, part(0..end)).await;
        assert!(in_two_runs([device, device], split, end).await == whole);
        for devices in [[device, Device::Cpu], [Device::Cpu, device]] {
            let mixed = in_two_runs(devices, 304, end).await;
            for series in SERIES {
                let own = whole.iter().filter(|row| row.0 == series);
                assert_scores(&mixed, series, &own.flat_map(|row| row.3).collect::<Vec<_>>());
            }
        }
    }

    async fn a_failed_run_and_a_fleet_leave_the_series_as_they_were(device: Device) {
        let directory = tempdir().unwrap();
        let mut all = rows(run_on(device, part(0..300), stored(directory.path())).await);
        let bad = part(300..600) + "pump,600,high\n";
        assert!(run_on(device, bad, stored(directory.path())).await.1.is_some());
        for _ in 0..2 {
            let (out, error) = run(device, Args { fleet: Some(2), ..stored(directory.path()) }).await;
            assert!(out.contains("1 of 1 planted anomalies, 0 false"), "{out} {error:?}");
        }
        all.extend(rows(run_on(device, part(300..600), stored(directory.path())).await));
        assert!(all == score(device, part(0..600)).await);
    }
}
