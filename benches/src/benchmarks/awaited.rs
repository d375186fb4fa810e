//! Single awaited calls, many in flight, from all cores.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;

use crate::baselines;
use crate::harness::{Row, Setup};
use crate::load::{Account, Accounts, Deposit, Keys, Load};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    measure("awaited", setup).await
}

/// The same on the CPU device, whichever device the run has.
pub async fn on_cpu(setup: &Setup) -> Result<Vec<Row>> {
    measure("cpu-awaited", &setup.on_cpu()?).await
}

async fn measure(name: &str, setup: &Setup) -> Result<Vec<Row>> {
    let baseline = baselines::actix::asks(setup).await?;
    let load = Load::start(setup, Accounts, Keys::uniform(setup.grains())).await?;
    Ok(vec![Row::rate(name, load.rate(send_calls).await?, baseline, "asks on actix alone")])
}

pub async fn send_calls(load: Load<Accounts>, first: u64, end: Instant) -> Result<u64> {
    let Load { setup, silo, keys, .. } = load;
    let most = setup.size(setup.calls, 32);
    let (mut next, mut in_flight) = (first, VecDeque::with_capacity(most));
    loop {
        let more = next == first || Instant::now() < end;
        while more && in_flight.len() < most {
            let key = u64::from(keys.of(next));
            let receipt = silo.grain::<Account>(key).deposit(Deposit::tagged(next));
            in_flight.push_back((key, next, receipt));
            next += 1;
        }
        let oldest = if more { most.div_ceil(4) } else { in_flight.len() };
        for (key, tag, receipt) in in_flight.drain(..oldest) {
            receipt.await?.check(key, tag)?;
        }
        if !more {
            return Ok(next - first);
        }
    }
}
