//! Single awaited deposits from a task for each core, to host grains or to actors.

use std::collections::VecDeque;
use std::error::Error;
use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;

use super::{Deposit, Keys, Receipt};
use crate::harness::Setup;

/// The deposits a second, and how many were answered in all. `caller` gives each task its way to send one.
pub async fn awaited_calls<C, F, E>(
    setup: &Setup,
    keys: &Keys,
    caller: impl Fn() -> C,
) -> Result<(f64, u64)>
where
    C: Fn(u64, Deposit) -> F + Send + 'static,
    F: Future<Output = Result<Receipt, E>> + Send + 'static,
    E: Error + Send + Sync + 'static,
{
    let mut answered = 0;
    let run = async || {
        let (start, most) = (Instant::now(), setup.size(setup.calls, 32));
        let spawn = |_| {
            tokio::spawn(send_awaited(
                caller(),
                keys.clone(),
                most,
                (fastrand::u64(..1 << 60), start + setup.run_time()),
            ))
        };
        let counts = try_join_all((0..setup.threads).map(spawn)).await?;
        let count = counts.into_iter().sum::<Result<u64>>()?;
        answered += count;
        Ok(count as f64 / start.elapsed().as_secs_f64())
    };
    Ok((setup.median(run).await?, answered))
}

/// Keeps `most` calls in flight until `end`, with tags from `first` on. Gives how many were answered.
pub async fn send_awaited<
    F: Future<Output = Result<Receipt, E>>,
    E: Error + Send + Sync + 'static,
>(
    call: impl Fn(u64, Deposit) -> F,
    keys: Keys,
    most: usize,
    (first, end): (u64, Instant),
) -> Result<u64> {
    let (mut next, mut in_flight) = (first, VecDeque::with_capacity(most));
    loop {
        let more = next == first || Instant::now() < end;
        while more && in_flight.len() < most {
            let key = u64::from(keys.of(next));
            in_flight.push_back((key, next, call(key, Deposit::tagged(next))));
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
