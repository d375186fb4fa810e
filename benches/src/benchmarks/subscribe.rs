//! What subscriptions cost: a change among many, and topics that come and go.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use anyhow::{Result, ensure};
use warpgrain::{Subscriber, Topic, grain};

use crate::harness::{Row, Setup, host_memory};
use crate::load::{Account, Deposit, Receipt};

/// A resident grain subscribes to a topic of its own, and gets an ask. Then the oldest subscription
/// ends, so that their number stays.
pub async fn among_many(setup: &Setup) -> Result<Vec<Row>> {
    let few = mean_micros(setup, setup.size(100, 4)).await?;
    let many = mean_micros(setup, setup.size(50_000, 100)).await?;
    Ok(vec![Row::new("subscribe", many, "us", few, "the same among 100")])
}

async fn mean_micros(setup: &Setup, others: u64) -> Result<f64> {
    let topic = |number: u64| Topic::<Deposit, (), Receipt>::named(format!("bench.{number}"));
    let silo = setup.silo().resident::<Account>().start().await?;
    // A registry has room for half as many names as subscriptions.
    let mut live = VecDeque::new();
    for key in 0..others {
        live.push_back(
            silo.subscribe(&topic(key / 2), Subscriber::grain(Account::DEPOSIT, key)).await?,
        );
    }
    silo.topic(topic(0)).publish(Deposit::tagged(0)).await?;
    let (started, rounds) = (Instant::now(), setup.size(3_000, 8));
    for key in others..others + rounds {
        live.push_back(
            silo.subscribe(&topic(key), Subscriber::grain(Account::DEPOSIT, key)).await?,
        );
        let mut answers = silo.topic(topic(key)).ask(Deposit::tagged(key)).await?;
        ensure!(answers.len() == 1, "a topic had {} subscribers", answers.len());
        answers.remove(0)?.check(key, key)?;
        if let Some(oldest) = live.pop_front() {
            oldest.unsubscribe().await;
        }
    }
    let micros = started.elapsed().as_secs_f64() * 1e6 / rounds as f64;
    silo.shutdown().await?;
    Ok(micros)
}

#[derive(Default)]
struct Reader(u64);

#[grain]
impl Reader {
    fn read(&mut self, line: String) -> u64 {
        self.0 += line.len() as u64;
        self.0
    }
}

/// Ten million topics each get a subscription and a message, and are dropped. Then a million stay.
pub async fn topics(setup: &Setup) -> Result<Vec<Row>> {
    let topic = |number: u64| Topic::<String>::named(format!("bench.{number}"));
    let silo = setup.silo().grain::<Reader>().start().await?;
    let (count, mut early) = (setup.size(10_000_000, 1000), 0.0);
    for number in 0..count {
        let subscription =
            silo.subscribe(&topic(number), Subscriber::grain(Reader::READ, number % 16)).await?;
        ensure!(
            silo.topic(topic(number)).publish("x".to_owned()).await? == 1,
            "a topic was not heard"
        );
        subscription.unsubscribe().await;
        // Nothing above has to wait, so the benchmark's deadline would go unnoticed.
        tokio::task::coop::consume_budget().await;
        if number + 1 == count / 10 {
            silo.settle().await?;
            early = host_memory()?;
        }
    }
    let totals = silo
        .call_many(Reader::READ, &Vec::from_iter((0..16).map(|key| (key, String::new()))))
        .await;
    ensure!(totals.into_result()?.iter().sum::<u64>() == count, "a message was lost");
    let (late, live) = (host_memory()?, count / 10);
    for number in 0..live {
        silo.subscribe(&topic(number), Subscriber::grain(Reader::READ, number)).await?;
    }
    let each = (host_memory()? - late) / live as f64;
    ensure!(
        silo.topic(topic(live / 2)).publish("x".to_owned()).await? == 1,
        "a topic was not heard"
    );
    let before = host_memory()?;
    let plain: HashMap<_, _> = (0..live).map(|it| (format!("bench.{it}"), vec![it])).collect();
    let plain_each = (host_memory()? - before) / plain.len() as f64;
    silo.shutdown().await?;
    let mebibytes = |bytes: f64| bytes / f64::from(1 << 20);
    Ok(vec![
        Row::new(
            "topics-dropped",
            mebibytes(late),
            "MiB",
            mebibytes(early),
            "after the first million",
        ),
        Row::new("topics-live", each, "bytes", plain_each, "a name and a key in a HashMap"),
    ])
}
