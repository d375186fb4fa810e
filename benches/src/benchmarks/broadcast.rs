//! A publish to 100 resident subscribers, until the host knows that all have run.

use anyhow::{Result, ensure};
use warpgrain::{Subscriber, Topic};

use crate::baselines;
use crate::harness::{Row, Setup};
use crate::load::{Account, Deposit, Receipt};

const DEPOSITS: Topic<Deposit, (), Receipt> = Topic::new("bench.deposits");

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let subscribers = setup.size(100, 4);
    let (baseline, of) = baselines::broadcast(setup, subscribers)?;
    let silo = setup.silo().resident::<Account>().start().await?;
    let mut subscriptions = Vec::new();
    for key in 0..subscribers.into() {
        subscriptions
            .push(silo.subscribe(&DEPOSITS, Subscriber::grain(Account::DEPOSIT, key)).await?);
    }
    let (topic, mut laps) = (silo.topic(DEPOSITS), setup.laps());
    let publisher = tokio::spawn(async move {
        for tag in &mut laps {
            let reached = topic.publish(Deposit::tagged(tag)).await?;
            ensure!(reached == subscribers as usize, "a subscriber was left out");
        }
        Ok((laps.done(), laps.latencies()))
    });
    let (published, ours) = publisher.await??;
    let all: Vec<_> = (0..subscribers.into()).map(|key| (key, ())).collect();
    let totals = silo.call_many(Account::TOTAL, &all).await.into_result()?;
    ensure!(totals.iter().all(|&total| total == published), "a subscriber missed a message");
    silo.shutdown().await?;
    Ok(vec![Row::latency("broadcast", ours, baseline, of)])
}
