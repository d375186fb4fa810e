//! Compiles a resident grain for the device, calls it, and checks each reply.

use std::time::Instant;

use anyhow::{Result, ensure};
use warpgrain::{Bridge, DeviceData, Silo, resident};

const CALLS: u64 = 200;
const GRAINS: u64 = 1000;

#[derive(Default, DeviceData)]
struct Total(u64);

#[resident]
impl Total {
    fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }
}

/// Says what it saw.
pub async fn test(bridge: Bridge) -> Result<String> {
    let silo = Silo::builder().bridge(bridge).resident::<Total>().start().await?;
    let mut times = Vec::new();
    for call in 1..=CALLS {
        let sent = Instant::now();
        let total = silo.grain::<Total>(GRAINS).add(1).await?;
        times.push(sent.elapsed());
        ensure!(total == call, "call {call} to one grain was answered with {total}");
    }
    let twice: Vec<_> = (0..GRAINS).chain(0..GRAINS).map(|key| (key, key)).collect();
    let totals = silo.call_many(Total::ADD, &twice).await.into_result()?;
    let expected = (0..GRAINS).chain((0..GRAINS).map(|key| 2 * key));
    ensure!(totals.into_iter().eq(expected), "a bulk call got wrong replies");
    silo.shutdown().await?;
    times.sort();
    let (replies, median) = (CALLS + 2 * GRAINS, times[times.len() / 2]);
    Ok(format!("{replies} right replies; a lone call takes {median:.1?}"))
}
