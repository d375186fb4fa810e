//! Durable resident grains that send to durable host grains, in a store on disk.
//!
//! A run has a fixed number of messages, and lasts until the host grains have stored them all.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use warpgrain::store::DiskStore;
use warpgrain::{Context, DeviceData, ResidentOptions, Silo, Turn, grain, resident};

use crate::harness::{Row, Setup};
use crate::load::{Payment, wrapping_sum};

#[derive(Default, Serialize, Deserialize)]
struct Payee {
    checksum: u64,
}

#[grain(durable)]
impl Payee {
    fn receive(&mut self, tag: u64, cx: &Context<Self>) {
        self.checksum = self.checksum.wrapping_add(Payment { payee: *cx.key(), tag }.worth());
    }

    fn checksum(&self) -> u64 {
        self.checksum
    }
}

#[derive(Default, DeviceData)]
struct Clerk {
    paid: u64,
}

#[resident]
impl Clerk {
    fn pay(&mut self, payment: Payment, turn: &mut Turn) {
        self.paid += 1;
        turn.send(Payee::RECEIVE, payment.payee, payment.tag);
    }
}

/// What each sender needs.
#[derive(Clone)]
struct Payments {
    setup: Setup,
    silo: Silo,
    payees: u32,
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let directory = tempfile::tempdir()?;
    let silo = setup.silo().store(DiskStore::open(&directory)?).grain::<Payee>();
    let silo = silo.resident_with::<Clerk>(ResidentOptions::durable()).start().await?;
    let payments = Payments { setup: setup.clone(), silo, payees: setup.size(100_000, 100) };
    // Activates the payees, so that neither figure pays for that.
    ensure!(payments.checksum().await? == 0, "the store is not empty");

    let mut sent = 0;
    let baseline = payments.rate(&mut sent, Payments::call_payees).await?;
    let ours = payments.rate(&mut sent, Payments::call_clerks).await?;
    let expected = wrapping_sum((0..sent).map(|tag| payments.tagged(tag).worth()));
    ensure!(payments.checksum().await? == expected, "a payment was lost, repeated or misdirected");
    payments.silo.shutdown().await?;
    let of = "awaited calls to the host grains";
    Ok(vec![Row::new("outbox-host", ours / 1e3, "k/s", baseline / 1e3, of)])
}

impl Payments {
    fn tagged(&self, tag: u64) -> Payment {
        Payment::tagged(tag, self.payees)
    }

    /// Payments a second, from a task for each core. `sent` counts them, and gives them their tags.
    async fn rate<F>(&self, sent: &mut u64, send: impl Fn(Self, Range<u64>) -> F) -> Result<f64>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let threads = self.setup.threads as u64;
        let each = self.setup.size(50_000_u64, 200).div_ceil(threads);
        let run = async || {
            let (start, first) = (Instant::now(), *sent);
            let tags = |own: u64| first + own * each..first + (own + 1) * each;
            let senders = (0..threads).map(|own| tokio::spawn(send(self.clone(), tags(own))));
            try_join_all(senders).await?.into_iter().collect::<Result<()>>()?;
            self.silo.settle().await?;
            *sent += threads * each;
            Ok((threads * each) as f64 / start.elapsed().as_secs_f64())
        };
        self.setup.median(run).await
    }

    async fn call_payees(self, tags: Range<u64>) -> Result<()> {
        let call = |tag| self.silo.grain::<Payee>(self.tagged(tag).payee).receive(tag);
        let calls = stream::iter(tags).map(call).buffer_unordered(self.setup.calls);
        Ok(calls.try_collect().await?)
    }

    async fn call_clerks(self, tags: Range<u64>) -> Result<()> {
        let clerk = || u64::from(fastrand::u32(..self.setup.grains()));
        let payments: Vec<_> = tags.map(|tag| (clerk(), self.tagged(tag))).collect();
        self.silo.call_many(Clerk::PAY, &payments).await.into_result()?;
        Ok(())
    }

    async fn checksum(&self) -> Result<u64> {
        let ask = |payee: u32| self.silo.grain::<Payee>(u64::from(payee)).checksum();
        let checksums = stream::iter(0..self.payees).map(ask).buffer_unordered(self.setup.calls);
        Ok(wrapping_sum(checksums.try_collect::<Vec<_>>().await?))
    }
}
