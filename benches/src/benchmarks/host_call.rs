//! One awaited call at a time to a host grain, from a tokio task.

use anyhow::Result;
use warpgrain::{Context, grain};

use crate::baselines;
use crate::harness::{Row, Setup};
use crate::load::{Deposit, Receipt};

#[derive(Default)]
pub struct HostAccount {
    total: u64,
}

#[grain]
impl HostAccount {
    pub fn deposit(&mut self, deposit: Deposit, cx: &Context<Self>) -> Receipt {
        deposit.pay_into(&mut self.total, *cx.key())
    }

    pub fn total(&self) -> u64 {
        self.total
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = baselines::actix::ask(setup).await?;
    let silo = setup.silo().grain::<HostAccount>().start().await?;
    let (account, mut laps) = (silo.grain::<HostAccount>(1), setup.laps());
    let caller = tokio::spawn(async move {
        for tag in &mut laps {
            account.deposit(Deposit::tagged(tag)).await?.check(1, tag)?;
        }
        anyhow::Ok(laps.latencies())
    });
    let ours = caller.await??;
    silo.shutdown().await?;
    Ok(vec![Row::latency("host-call", ours, baseline, "the same ask on actix alone")])
}
