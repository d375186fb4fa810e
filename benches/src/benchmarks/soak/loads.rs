//! The kinds of traffic. Each has keys of its own, and so knows what every reply must be.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::future::try_join_all;
use tokio::sync::mpsc;
use tokio::time::timeout;
use warpgrain::{ComputeBuffer, Method, Outcome, Resident, Silo, Subscriber};

use super::grains::*;
use super::{Load, Pace};

/// For what has no deadline of its own.
const PATIENCE: Duration = Duration::from_secs(30);
const AT_ONCE: u64 = 64;

pub const ALL: &[(&str, Load)] = &[
    ("bulk", |silo, pace| Box::pin(sums(silo, pace, Hot::ADD, 1 << 14, 4096))),
    ("paging", |silo, pace| Box::pin(sums(silo, pace, Paged::ADD, PAGED_GRAINS, 256))),
    ("durable", |silo, pace| Box::pin(sums(silo, pace, Kept::ADD, 256, 64))),
    ("calls", |silo, pace| Box::pin(calls(silo, pace))),
    ("stored hosts", |silo, pace| Box::pin(visits(silo, pace))),
    ("topics", |silo, pace| Box::pin(topics(silo, pace))),
    ("timers", |silo, pace| Box::pin(timers(silo, pace))),
    ("launches", |silo, pace| Box::pin(launches(silo, pace))),
];

/// Bulk calls to random grains, one of which is deleted now and then.
async fn sums<G: Resident<Key = u64>>(
    silo: Silo,
    pace: Arc<Pace>,
    add: Method<G, u64, u64>,
    grains: usize,
    batch: usize,
) -> Result<()> {
    let mut model = vec![0; grains];
    while let Some(round) = pace.next() {
        let message = |_| (fastrand::u64(..grains as u64), fastrand::u64(..100));
        let messages: Vec<_> = (0..batch).map(message).collect();
        let replies = silo.call_many(add, &messages).await.into_result()?;
        ensure!(replies.len() == batch, "a bulk call lost replies");
        for (&(key, amount), reply) in messages.iter().zip(replies) {
            let sum = &mut model[key as usize];
            *sum += amount;
            ensure!(reply == *sum, "{}({key}) said {reply}, and not {sum}", G::NAME);
        }
        if round % 64 == 1 {
            silo.delete::<G>(messages[0].0).await?;
            model[messages[0].0 as usize] = 0;
        }
    }
    Ok(())
}

/// Single calls through new host grains to resident ones, a turn that fails, and a dropped call.
async fn calls(silo: Silo, pace: Arc<Pace>) -> Result<()> {
    while let Some(round) = pace.next() {
        let numbers = round * AT_ONCE..(round + 1) * AT_ONCE;
        let calls = numbers.clone().map(|number| silo.grain::<Desk>(number).divide(number));
        for (number, half) in numbers.zip(try_join_all(calls).await?) {
            ensure!(half? == number / 2, "a wrong half of {number}");
        }
        let failed = silo.clone().grain::<Repeater>(0).halve(round, 0).await;
        ensure!(failed.is_err_and(|error| error.outcome() == Outcome::Ran), "no failure");
        drop(silo.grain::<Repeater>(0).halve(round, 1));
        // Or else the grains that wait to be collected would follow the rate, and memory with them.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

/// Durable host grains that are made, loaded again and deleted.
async fn visits(silo: Silo, pace: Arc<Pace>) -> Result<()> {
    while let Some(round) = pace.next() {
        let visit = silo.grain::<Visit>(round);
        ensure!([visit.count().await?, visit.count().await?] == [1, 2], "a wrong count");
        silo.delete::<Visit>(round).await?;
    }
    Ok(())
}

/// Through two resident grains to a stream, and to host grains, by subscriptions that come and go.
async fn topics(silo: Silo, pace: Arc<Pace>) -> Result<()> {
    silo.subscribe(&SAID, Subscriber::keyed(Repeater::HEAR)).await?;
    while let Some(round) = pace.next() {
        let mut heard = silo.stream(&HEARD).await?;
        let desks = silo.subscribe(&ASKED, Subscriber::keyed(Desk::ECHO)).await?;
        let messages: Vec<_> = (0..AT_ONCE).map(|key| (key, round * AT_ONCE + key)).collect();
        let words: Vec<_> = messages.iter().map(|(_, word)| *word).collect();
        silo.topic(SAID).publish_many(&messages).await.into_result()?;
        let all = heard.by_ref().take(words.len()).map(|it| it.message).collect::<Vec<_>>();
        let mut all = timeout(PATIENCE, all).await.context("some words never came")?;
        all.sort_unstable();
        let echoes = silo.topic(ASKED).ask_many(&messages).await.into_replies().into_result()?;
        ensure!(all == words && echoes == words, "wrong words in round {round}");
        desks.unsubscribe().await;
    }
    Ok(())
}

/// Timers of the silo and of grains, and one that is cancelled.
async fn timers(silo: Silo, pace: Arc<Pace>) -> Result<()> {
    let (bell, mut rung) = mpsc::unbounded_channel();
    while let Some(round) = pace.next() {
        let key = u64::MAX - round;
        silo.every(Duration::from_secs(3600), Desk::RING, 0, bell.clone()).cancel();
        silo.after(Duration::from_millis(1), Desk::RING, key, bell.clone());
        silo.grain::<Desk>(key).wind_up(bell.clone()).await?;
        for _ in 0..2 {
            ensure!(timeout(PATIENCE, rung.recv()).await? == Some(key), "a wrong bell rang");
        }
    }
    Ok(())
}

/// New buffers of many sizes, and a kernel from the catalog.
async fn launches(silo: Silo, pace: Arc<Pace>) -> Result<()> {
    while pace.next().is_some() {
        let numbers: Vec<u32> = (0..fastrand::u32(1..4096)).collect();
        let input = ComputeBuffer::from_slice(silo.bridge(), &numbers).await?;
        let output = ComputeBuffer::<u32>::zeroed(silo.bridge(), numbers.len()).await?;
        let mut kernel = silo.bridge().catalog().get("double").await?;
        kernel.set_argument(0, &input)?.set_argument(1, &output)?;
        kernel.launch().await?;
        let doubled = output.read().await?;
        ensure!(doubled.into_iter().eq(numbers.iter().map(|it| 2 * it)), "a wrong double");
    }
    Ok(())
}
