//! One awaited call at a time to a resident grain, from a tokio task.

use anyhow::Result;

use crate::baselines;
use crate::harness::{Latencies, Row, Setup};
use crate::load::{Account, Accounts, Deposit, Keys, Load};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (baseline, of) = baselines::echo(setup)?;
    let load = Load::start(setup, Accounts, Keys::uniform(setup.grains())).await?;
    Ok(vec![Row::latency("call", latencies(load).await?, baseline, of)])
}

/// Times the calls, and then finishes the load.
pub async fn latencies(load: Load<Accounts>) -> Result<Latencies> {
    let caller = tokio::spawn(async move {
        let Load { setup, silo, keys, .. } = &load;
        let mut laps = setup.laps();
        for tag in &mut laps {
            let key = u64::from(keys.of(tag));
            silo.grain::<Account>(key).deposit(Deposit::tagged(tag)).await?.check(key, tag)?;
        }
        load.count(laps.done());
        load.finish().await.map(|()| laps.latencies())
    });
    caller.await?
}
