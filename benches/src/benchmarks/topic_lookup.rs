//! A publish to a random one of 30,000 topics, beside the same among 10.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use warpgrain::{Subscriber, Topic};

use crate::harness::{Latencies, Row, Setup};
use crate::load::{Account, Deposit, Keys, Receipt};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = tokio::spawn(among(setup.clone(), 10)).await??;
    let ours = tokio::spawn(among(setup.clone(), setup.size(30_000, 100))).await??;
    Ok(vec![Row::latency("topic-lookup", ours, baseline, "the same among 10 topics")])
}

/// Each topic has one subscriber. Ten grains share them, so that only the registry grows.
async fn among(setup: Setup, count: u32) -> Result<Latencies> {
    let silo = setup.silo().resident::<Account>().start().await?;
    let named = |number| Topic::<Deposit, (), Receipt>::named(format!("bench.topic.{number}"));
    let topics: Vec<_> = (0..count).map(named).collect();
    let subscribe =
        |(number, topic)| silo.subscribe(topic, Subscriber::grain(Account::DEPOSIT, number % 10));
    let _subscriptions = try_join_all((0_u64..).zip(&topics).map(subscribe)).await?;

    let topics: Vec<_> = topics.into_iter().map(|topic| silo.topic(topic)).collect();
    let (chosen, mut expected) = (Keys::uniform(count), [0; 10]);
    // As in a program that has run for a while, no topic is used for the first time.
    for (number, topic) in topics.iter().enumerate() {
        topic.publish(Deposit::tagged(0)).await?;
        expected[number % 10] += 1;
    }
    let mut laps = setup.laps().out_of_step();
    for tag in &mut laps {
        let number = chosen.of(tag) as usize;
        topics[number].publish(Deposit::tagged(tag)).await?;
        expected[number % 10] += 1;
    }
    let all: Vec<_> = (0..10).map(|key| (key, ())).collect();
    let totals = silo.call_many(Account::TOTAL, &all).await.into_result()?;
    ensure!(totals == expected, "a message reached the wrong subscriber");
    silo.shutdown().await?;
    Ok(laps.latencies())
}
