//! A generated fleet of machines, a few of which spike once.

use std::io::Write;
use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;
use warpgrain::{Bridge, Device, Silo};

use super::detector::SETTLED;
use super::sites::{Alarm, Site};

const READINGS_EACH: u64 = 500;
/// One series in this many has an anomaly.
const FAULTY: u64 = 100;
/// A site reports about this many readings at a time.
const BATCH: u64 = 16_384;
const SITES: u64 = 32;
const SHOWN: usize = 10;

/// A number of series that the device watches within seconds.
pub fn size_for(bridge: &Bridge) -> u32 {
    if bridge.device() == Device::Cpu { 10_000 } else { 200_000 }
}

/// The reading at which a series spikes, if it does.
fn spike(series: u64) -> Option<u64> {
    series
        .is_multiple_of(FAULTY)
        .then(|| fastrand::Rng::with_seed(series).u64(SETTLED..READINGS_EACH))
}

/// Feeds one site's series, and returns how many scores came back.
async fn feed(silo: Silo, site: u64, series: Range<u64>) -> Result<usize> {
    let mut noise = fastrand::Rng::with_seed(site);
    let mut value = |series: u64, reading| {
        let (level, spread) = (20.0 + (series % 61) as f64, 1.0 + (series % 7) as f64 / 4.0);
        let spike = if spike(series) == Some(reading) { 8.0 } else { 0.0 };
        level + spread * (noise.f64() - noise.f64() + spike)
    };
    let rounds = (BATCH / (series.end - series.start)).max(1);
    let mut scored = 0;
    for first in (0..READINGS_EACH).step_by(rounds as usize) {
        let mut batch = Vec::with_capacity(BATCH as usize);
        for reading in first..READINGS_EACH.min(first + rounds) {
            batch.extend(series.clone().map(|series| (series, value(series, reading))));
        }
        scored += silo.grain::<Site>(site).report(batch).await??.len();
    }
    Ok(scored)
}

/// Feeds all sites at once, and returns how many scores came back.
async fn feed_all(silo: &Silo, series: u64) -> Result<usize> {
    let sites = SITES.min(series);
    let feeds = (0..sites).map(|site| {
        let share = site * series / sites..(site + 1) * series / sites;
        tokio::spawn(feed(silo.clone(), site, share))
    });
    try_join_all(feeds).await?.into_iter().sum()
}

/// Feeds the fleet again and again, and ends after the round in which Ctrl-C comes.
pub async fn go_on(silo: &Silo, series: u32) -> Result<()> {
    eprintln!("going on until Ctrl-C");
    let interrupted = tokio::spawn(tokio::signal::ctrl_c());
    while !interrupted.is_finished() {
        feed_all(silo, series.into()).await?;
    }
    Ok(interrupted.await??)
}

/// Watches the fleet, and compares its alerts with what was planted.
pub async fn watch(silo: &Silo, series: u32, mut out: impl Write) -> Result<()> {
    let series = u64::from(series);
    let (sites, start) = (SITES.min(series), Instant::now());
    let scored = feed_all(silo, series).await?;
    silo.settle().await?;
    let seconds = start.elapsed().as_secs_f64();

    let Alarm { count, mut alerts } = silo.grain::<Alarm>(0).log().await?;
    // A stored detector has the readings of earlier runs too.
    alerts.iter_mut().for_each(|alert| alert.reading %= READINGS_EACH);
    alerts.sort_by_key(|alert| (alert.series, alert.reading));
    let planted = (0..series).filter_map(spike).count();
    let found = alerts.iter().filter(|alert| spike(alert.series) == Some(alert.reading)).count();
    writeln!(out, "fleet: {series} series at {sites} sites, {READINGS_EACH} readings each")?;
    writeln!(
        out,
        "alerts: {found} of {planted} planted anomalies, {} false",
        count - found as u64
    )?;
    for alert in alerts.iter().take(SHOWN) {
        let (value, mean) = (alert.value, alert.mean);
        let place = format!("series {}, reading {}", alert.series, alert.reading);
        writeln!(out, "  {place}: {value:.1} where {mean:.1} is usual")?;
    }
    if alerts.len() > SHOWN {
        writeln!(out, "  and {} more", count - SHOWN as u64)?;
    }
    let rate = scored as f64 / seconds / 1e6;
    Ok(writeln!(out, "rate: {scored} readings in {seconds:.2} s, {rate:.2} million a second")?)
}
