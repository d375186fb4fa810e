//! The scores and the alerts.

use std::f64::consts::SQRT_2;
use std::fmt::Write;

use warpgrain::Device;
use warpgrain_samples::monitor::Args;
use warpgrain_tests::sized;

use super::{assert_scores, run, score};

/// The detector as it is defined, which stores its window.
fn naive(values: &[f64]) -> Vec<f64> {
    let (mut window, mut side) = (Vec::new(), Vec::new());
    let (mut mean, mut spread) = (0.0, 0.0);
    let mut scores = Vec::new();
    for &value in values {
        let tail = 0.5 * libm::erfc(f64::abs(value - mean) / (spread * SQRT_2));
        scores.push(if window.is_empty() { 0.0 } else { 1.0 - tail });
        side.push(value);
        if window.len() == 6400 {
            if side.len() < 100 {
                continue;
            }
            window.drain(..100);
        }
        window.append(&mut side);
        let count = window.len() as f64;
        mean = window.iter().sum::<f64>() / count;
        let variance =
            window.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / count;
        spread = if variance == 0.0 { 1e-6 } else { variance.sqrt() };
    }
    scores
}

warpgrain_tests::on_both_devices! {
    async fn agree_with_a_stored_window(device: Device) {
        let mut random = fastrand::Rng::with_seed(2);
        let mut noise = move || random.f64() - random.f64();
        // The first is long enough for every block of the window to be replaced. Its name and the
        // second's differ only at the very end.
        let long = "building/".repeat(500);
        let series: [(String, Vec<f64>); 4] = [
            (format!("{long}a"), (0..sized(13_250, 100_000)).map(|i| 1e3 + f64::from(i % 3000) / 99.0 + noise()).collect()),
            (format!("{long}b"), (0..700).map(|i| noise() * if i % 97 == 0 { 1e-2 } else { 1e-4 }).collect()),
            ("flat".into(), (0..300).map(|i| if i < 299 { 45.0 } else { 45.000_001 }).collect()),
            ("single".into(), vec![-3.0]),
        ];
        let mut text = "series,timestamp,value\n".to_owned();
        let mut written = Vec::new();
        for row in 0..series[0].1.len() {
            for (name, values) in &series {
                // A gap leaves the detector as it was.
                if row % 211 == 5 {
                    writeln!(text, "{name},gap,{}", ["", "NaN"][row % 2]).unwrap();
                }
                if let Some(&value) = values.get(row) {
                    writeln!(text, "{name},{row},{value}").unwrap();
                    written.push((name.clone(), row.to_string(), Some(value)));
                }
            }
        }

        let rows = score(device, &text).await;
        assert_eq!(rows.len(), text.lines().count() - 1);
        let (gaps, scored): (Vec<_>, Vec<_>) = rows.iter().cloned().partition(|row| row.1 == "gap");
        assert!(gaps.iter().all(|row| row.3.is_none()));
        assert!(scored.into_iter().map(|row| (row.0, row.1, row.2)).eq(written));
        for (name, values) in &series {
            assert_scores(&rows, name, &naive(values));
        }
    }

    async fn a_flood_of_alerts_holds_nothing_up(device: Device) {
        let series = sized(if warpgrain_tests::on_emulator() { 150 } else { 600 }, 100_000);
        let mut text = "series,timestamp,value\n".to_owned();
        for reading in 0..60 {
            // From the 50th on, each value dwarfs all before it.
            let value = if reading < 50 { 1.0 } else { 100_f64.powi(reading - 49) };
            (0..series).for_each(|name| writeln!(text, "{name},{reading},{value}").unwrap());
        }
        let rows = score(device, text).await;
        assert_eq!(rows.iter().filter(|row| row.3 == Some(1.0)).count(), series * 10);
    }

    async fn the_fleet_shows_its_planted_anomalies(device: Device) {
        let series = if warpgrain_tests::on_emulator() { 10 } else { sized(110, 100_000) };
        let (out, error) = run(device, Args { fleet: Some(series), ..Args::default() }).await;
        assert_eq!(error, None);
        let planted = series.div_ceil(100);
        assert!(out.contains(&format!("{planted} of {planted} planted anomalies, 0 false")), "{out}");
        assert!(out.contains(&format!("rate: {} readings", series * 500)), "{out}");
    }
}
