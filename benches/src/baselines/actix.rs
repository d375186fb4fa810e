//! The benchmarks' account as a plain actix actor.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use actix::{Actor, Addr, Arbiter, Context, Handler, Message, MessageResult, System};
use anyhow::{Context as _, Result, ensure};
use futures::future::try_join_all;
use tokio::sync::{OnceCell, oneshot};

use crate::harness::{Latencies, Setup, memory_in_use};
use crate::load::{Deposit, Keys, Receipt, awaited_calls};

/// Asks in flight on each thread. More only adds cache misses.
const IN_FLIGHT: usize = 256;

struct Account {
    key: u64,
    total: u64,
}

impl Actor for Account {
    type Context = Context<Self>;
}

impl Message for Deposit {
    type Result = Receipt;
}

impl Handler<Deposit> for Account {
    type Result = MessageResult<Deposit>;

    fn handle(&mut self, deposit: Deposit, _: &mut Context<Self>) -> Self::Result {
        MessageResult(deposit.pay_into(&mut self.total, self.key))
    }
}

thread_local! {
    static ACCOUNTS: std::cell::OnceCell<Rc<[Addr<Account>]>> = const { std::cell::OnceCell::new() };
}

/// An actix system on threads of its own, until dropped.
struct Arbiters(System, Vec<Arbiter>);

impl Arbiters {
    async fn start(count: usize) -> Result<Self> {
        let (started, arbiters) = oneshot::channel();
        thread::spawn(move || {
            let runner = System::new();
            let _ =
                started.send(Self(System::current(), (0..count).map(|_| Arbiter::new()).collect()));
            runner.run()
        });
        arbiters.await.context("actix did not start")
    }
}

impl Drop for Arbiters {
    // Dropping a million actors takes a while, and must not run into the next measurement.
    fn drop(&mut self) {
        self.0.stop();
        for arbiter in self.1.drain(..) {
            let _ = arbiter.join();
        }
    }
}

/// One ask at a time, from a tokio task.
pub async fn ask(setup: &Setup) -> Result<Latencies> {
    let arbiters = Arbiters::start(1).await?;
    let account =
        Account::start_in_arbiter(&arbiters.1[0].handle(), |_| Account { key: 1, total: 0 });
    let mut laps = setup.laps();
    let caller = tokio::spawn(async move {
        for tag in &mut laps {
            account.send(Deposit::tagged(tag)).await?.check(1, tag)?;
        }
        Ok(laps.latencies())
    });
    caller.await?
}

/// Asks a second to random actors, in actix's best case: callers are on their actors' threads.
/// Several benchmarks share the figure, which is measured once in a run.
pub async fn asks(setup: &Setup) -> Result<f64> {
    static RATE: OnceCell<f64> = OnceCell::const_new();
    RATE.get_or_try_init(|| measure_asks(setup)).await.copied()
}

async fn measure_asks(setup: &Setup) -> Result<f64> {
    let arbiters = Arbiters::start(setup.threads).await?;
    let (share, run_time) = (setup.grains().div_ceil(setup.threads as u32), setup.run_time());
    let run = async || {
        let start = Instant::now();
        let counts = arbiters.1.iter().map(async |arbiter| {
            let (done, count) = oneshot::channel();
            let ask = async move || done.send(ask_until(share, start + run_time).await);
            ensure!(arbiter.spawn_fn(|| drop(actix::spawn(ask()))), "an arbiter has stopped");
            count.await?
        });
        let count: u64 = try_join_all(counts).await?.iter().sum();
        Ok(count as f64 / start.elapsed().as_secs_f64())
    };
    setup.median(run).await
}

/// Asks a second from tokio tasks, to actors on as many other threads.
pub async fn asks_from_afar(setup: &Setup, keys: &Keys) -> Result<f64> {
    let arbiters = Arbiters::start(setup.threads).await?;
    let start = |(key, arbiter): (u64, &Arbiter)| {
        Account::start_in_arbiter(&arbiter.handle(), move |_| Account { key, total: 0 })
    };
    let accounts: Arc<[_]> =
        (0..keys.grains.into()).zip(arbiters.1.iter().cycle()).map(start).collect();
    let caller = || {
        let accounts = accounts.clone();
        move |key: u64, deposit| accounts[key as usize].send(deposit)
    };
    Ok(awaited_calls(setup, keys, caller).await?.0)
}

/// The memory for each live actor beyond its state. It is measured once in a run.
pub async fn bytes_each(setup: &Setup) -> Result<f64> {
    static BYTES: OnceCell<f64> = OnceCell::const_new();
    BYTES.get_or_try_init(|| measure_bytes(setup)).await.copied()
}

async fn measure_bytes(setup: &Setup) -> Result<f64> {
    let arbiters = Arbiters::start(1).await?;
    let (count, before) = (setup.grains(), memory_in_use(&setup.bridge)?);
    let (done, asked) = oneshot::channel();
    let ask = async move || done.send(ask_until(count, Instant::now()).await);
    ensure!(arbiters.1[0].spawn_fn(|| drop(actix::spawn(ask()))), "an arbiter has stopped");
    asked.await??;
    Ok((memory_in_use(&setup.bridge)? - before) / f64::from(count) - size_of::<u64>() as f64)
}

/// Asks this thread's actors, which its first run starts.
async fn ask_until(share: u32, end: Instant) -> Result<u64> {
    let start = || (0..share.into()).map(|key| Account { key, total: 0 }.start()).collect();
    let accounts = ACCOUNTS.with(|accounts| accounts.get_or_init(start).clone());
    let (mut random, mut in_flight) = (fastrand::Rng::new(), VecDeque::new());
    let mut sent = 0;
    loop {
        let more = sent == 0 || Instant::now() < end;
        while more && in_flight.len() < IN_FLIGHT {
            let key = random.u32(..share);
            in_flight.push_back((key, sent, accounts[key as usize].send(Deposit::tagged(sent))));
            sent += 1;
        }
        for (key, tag, reply) in
            in_flight.drain(..if more { IN_FLIGHT / 2 } else { in_flight.len() })
        {
            reply.await?.check(key.into(), tag)?;
        }
        if !more {
            return Ok(sent);
        }
    }
}
