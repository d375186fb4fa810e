//! Six real series against the scores that the Numenta Anomaly Benchmark publishes.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use warpgrain::Device;

use super::{assert_scores, score, score_files};

const SERIES: [&str; 6] = [
    "ambient_temperature_system_failure",
    "art_flatline",
    "ec2_cpu_utilization_24ae8d",
    "exchange-2_cpc_results",
    "nyc_taxi",
    "speed_7578",
];

/// A file in the folder that `WARPGRAIN_NAB` names, or else in `../shared/nab`.
fn file(name: String) -> PathBuf {
    let beside = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/nab");
    PathBuf::from(std::env::var_os("WARPGRAIN_NAB").unwrap_or(beside.into())).join(name)
}

fn data(series: &str) -> PathBuf {
    file(format!("data/{series}.csv"))
}

fn published(series: &str) -> Vec<f64> {
    let text = fs::read_to_string(file(format!("expected/{series}.txt"))).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

warpgrain_tests::on_both_devices! {
    #[ignore = "needs ../shared/nab"]
    async fn one_by_one(device: Device) {
        for series in SERIES {
            let rows = score_files(device, vec![data(series)]).await;
            assert_scores(&rows, series, &published(series));
        }
    }

    #[ignore = "needs ../shared/nab"]
    async fn interleaved(device: Device) {
        let texts = SERIES.map(|series| fs::read_to_string(data(series)).unwrap());
        let mut left: Vec<_> = SERIES.iter().zip(texts.iter().map(|text| text.lines().skip(1))).collect();
        let (mut mixed, mut random) = ("series,timestamp,value\n".to_owned(), fastrand::Rng::with_seed(6));
        while !left.is_empty() {
            let chosen = random.usize(..left.len());
            match left[chosen].1.next() {
                Some(line) => writeln!(mixed, "{},{line}", left[chosen].0).unwrap(),
                None => drop(left.swap_remove(chosen)),
            }
        }
        let rows = score(device, mixed).await;
        for series in SERIES {
            assert_scores(&rows, series, &published(series));
        }
    }
}
