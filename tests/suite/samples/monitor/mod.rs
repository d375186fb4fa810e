//! The `monitor` sample, from files to scores.

mod encodings;
mod forms;
mod nab;
mod scores;
mod stored;

use std::path::PathBuf;

use warpgrain::{Bridge, Device};
use warpgrain_samples::monitor::{self, Args};

/// A row of the output: series, timestamp, value and score.
type Row = (String, String, Option<f64>, Option<f64>);

/// What the sample wrote, and its error if it failed.
async fn run(device: Device, args: Args) -> (String, Option<String>) {
    let mut out = Vec::new();
    let outcome = monitor::run(args, Bridge::new(device).unwrap(), &mut out).await;
    (String::from_utf8(out).unwrap(), outcome.err().map(|error| format!("{error:#}")))
}

/// Runs the sample on a file `pump.csv`.
async fn run_on(device: Device, content: impl AsRef<[u8]>, args: Args) -> (String, Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pump.csv");
    std::fs::write(&path, content).unwrap();
    run(device, Args { files: vec![path], ..args }).await
}

fn rows((out, error): (String, Option<String>)) -> Vec<Row> {
    assert_eq!(error, None);
    let mut reader = csv::Reader::from_reader(out.as_bytes());
    assert_eq!(reader.headers().unwrap(), vec!["series", "timestamp", "value", "score"]);
    reader.deserialize().collect::<Result<_, _>>().unwrap()
}

async fn score_files(device: Device, files: Vec<PathBuf>) -> Vec<Row> {
    rows(run(device, Args { files, ..Args::default() }).await)
}

async fn score(device: Device, content: impl AsRef<[u8]>) -> Vec<Row> {
    rows(run_on(device, content, Args::default()).await)
}

/// Checks that the scores of `series` among `rows` are the expected ones, within 1e-9.
fn assert_scores(rows: &[Row], series: &str, expected: &[f64]) {
    let scores: Vec<f64> =
        rows.iter().filter(|row| row.0 == series).flat_map(|row| row.3).collect();
    assert_eq!(scores.len(), expected.len(), "{series}");
    for (row, (score, expected)) in scores.iter().zip(expected).enumerate() {
        assert!((score - expected).abs() <= 1e-9, "{series}, row {row}: {score}, not {expected}");
    }
}
