//! `bulk` in which each turn publishes 16 bytes, which one task reads from a stream in batches.
//!
//! A run lasts until the task has read all that its turns published.

use anyhow::{Result, ensure};
use tokio::sync::watch;
use warpgrain::{DeviceData, Method, QueueOptions, Silo, Topic, Turn, resident};

use super::bulk;
use crate::harness::{Row, Setup};
use crate::load::{Deposit, Keys, Load, Receipt, Workload, wrapping_sum};

const ENTRIES: Topic<Entry> = Topic::new("bench.entries");

/// The most messages that the reader takes at a time.
const BATCH: usize = 1 << 16;

/// Some milliseconds of entries, since the reader shares its threads with the senders.
const CAPACITY: usize = 1 << 20;

#[derive(Clone, Copy, DeviceData)]
struct Entry {
    key: u64,
    tag: u64,
}

#[derive(Default, DeviceData)]
struct Journal {
    total: u64,
    /// Of the entries that it has published.
    checksum: u64,
}

#[resident]
impl Journal {
    fn deposit(&mut self, deposit: Deposit, turn: &mut Turn) -> Receipt {
        turn.publish(ENTRIES, Entry { key: turn.key(), tag: deposit.tag });
        self.checksum = self.checksum.wrapping_add(turn.key() ^ deposit.tag);
        deposit.pay_into(&mut self.total, turn.key())
    }

    fn total(&self) -> u64 {
        self.total
    }

    fn checksum(&self) -> u64 {
        self.checksum
    }
}

/// What the reader has had so far.
#[derive(Clone, Copy, Default)]
struct Read {
    entries: u64,
    checksum: u64,
}

#[derive(Clone)]
struct Journals(watch::Receiver<Read>);

impl Workload for Journals {
    type Grain = Journal;
    type Argument = Deposit;
    type Reply = Receipt;
    const METHOD: Method<Journal, Deposit, Receipt> = Journal::DEPOSIT;
    const TURNS: Method<Journal, (), u64> = Journal::TOTAL;

    #[inline]
    fn key(&self, grain: u32) -> u64 {
        grain.into()
    }

    #[inline]
    fn argument(&self, tag: u64) -> Deposit {
        Deposit::tagged(tag)
    }

    #[inline]
    fn check(&self, grain: u32, tag: u64, receipt: &Receipt) -> Result<()> {
        receipt.check(grain.into(), tag)
    }

    async fn sends_arrived(&self, _: &Silo, answered: u64) -> Result<()> {
        let entries = self.0.clone().wait_for(|read| read.entries >= answered).await?.entries;
        ensure!(entries == answered, "the stream had {entries} entries for {answered} turns");
        Ok(())
    }

    async fn audit_sends(&self, silo: &Silo, all: &[(u64, ())]) -> Result<()> {
        let published = wrapping_sum(silo.call_many(Journal::CHECKSUM, all).await.into_result()?);
        ensure!(
            self.0.borrow().checksum == published,
            "the stream had other entries than were sent"
        );
        Ok(())
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = bulk::rate(setup).await?;
    let silo = setup.silo().resident::<Journal>().start().await?;
    let mut stream = silo.stream_with(&ENTRIES, QueueOptions::new().capacity(CAPACITY)).await?;
    let (progress, read) = watch::channel(Read::default());
    let reader = tokio::spawn(async move {
        let mut entries = Vec::with_capacity(BATCH);
        while stream.recv_many(&mut entries, BATCH).await > 0 {
            let checksum = wrapping_sum(entries.iter().map(|((), entry)| entry.key ^ entry.tag));
            progress.send_modify(|read| {
                read.entries += entries.len() as u64;
                read.checksum = read.checksum.wrapping_add(checksum);
            });
            entries.clear();
        }
    });
    let load = Load::on(silo, setup, Journals(read), Keys::uniform(setup.grains())).await?;
    let rate = load.bulk().await?;
    reader.abort();
    Ok(vec![Row::rate("output", rate, baseline, "bulk")])
}
