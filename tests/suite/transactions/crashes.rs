//! A transaction is stored whole or not at all.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::task::JoinSet;
use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{CallError, Device, Outcome, Silo};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::*;
use crate::outbox::rig::{PATIENCE, all, checkpointed, comes_true, small};

/// Moves money within one of the groups of two accounts and two wallets, and checks that group's total.
pub async fn trade(silo: &Silo, groups: u64, rng: &mut fastrand::Rng) -> Result<(), CallError> {
    let (group, amount) = (rng.u64(..groups), rng.u64(1..FUNDS));
    let (a, b) = if rng.bool() { (2 * group, 2 * group + 1) } else { (2 * group + 1, 2 * group) };
    let (c, d) = (a.to_string(), b.to_string());
    match rng.u8(..7) {
        0 => _ = silo.transact(TRANSFER, (a, b), amount).await?,
        1 => _ = silo.transact(GIVE, (c, d), amount).await?,
        2 => _ = silo.transact(WITHDRAW, (a, d), amount).await?,
        3 => _ = silo.transact(PAY_IN, (c, b), amount).await?,
        4 => silo.grain::<Account>(a).pay_later(b, amount).await?,
        5 => silo.grain::<Wallet>(c).give_later(d, amount).await?,
        _ => assert_eq!(silo.transact(TOTAL, (a, b, c, d), ()).await?, 4 * FUNDS),
    }
    Ok(())
}

pub async fn check_totals(silo: &Silo, groups: u64) {
    for (a, b) in (0..groups).map(|group| (2 * group, 2 * group + 1)) {
        let total = silo.transact(TOTAL, (a, b, a.to_string(), b.to_string()), ()).await;
        assert_eq!(total.unwrap(), 4 * FUNDS);
    }
}

on_both_devices! {
    async fn no_crash_or_fault_of_the_store_leaves_a_half(device: Device) within 200 {
        const GROUPS: u64 = 4;
        let mut silo = TestSilo::start(move |silo| with_all(small(silo, device))).await.unwrap();
        let answered = Arc::new(AtomicU64::new(0));
        for run in 0..if on_emulator() { 2 } else { sized(4, 40) as u64 } {
            let mut traders = JoinSet::new();
            for task in 0..8 {
                let (silo, answered) = (Silo::clone(&silo), answered.clone());
                traders.spawn(async move {
                    let mut rng = fastrand::Rng::with_seed(8 * run + task);
                    loop {
                        answered.fetch_add(trade(&silo, GROUPS, &mut rng).await.is_ok().into(), SeqCst);
                        tokio::task::yield_now().await;
                    }
                });
            }
            for fault in [StoreFault::LoseAnswer, StoreFault::LoseCommit, StoreFault::RefuseCommit] {
                let enough = answered.load(SeqCst) + 40;
                silo.store().fail_next(fault);
                assert!(comes_true(PATIENCE, async || answered.load(SeqCst) >= enough).await);
            }
            silo.crash().await.unwrap();
            assert!(traders.try_join_next().is_none(), "a trader has seen a half");
            traders.shutdown().await;
            check_totals(&silo, GROUPS).await;
        }
        silo.settle().await.unwrap();
        check_totals(&silo, GROUPS).await;
    }

    async fn one_that_was_not_stored_says_so_and_has_changed_nothing(device: Device) {
        let silo = TestSilo::start(move |silo| with_all(small(silo, device))).await.unwrap();
        assert_eq!(silo.transact(WITHDRAW, (1, "ada"), 1).await.unwrap(), Ok(101));
        silo.settle().await.unwrap();
        silo.store().fail_all(StoreFault::RefuseCommit);
        assert_eq!(failure(silo.transact(WITHDRAW, (1, "ada"), 10).await).1, Outcome::DidNotRun);
        silo.store().heal();
        assert_eq!(silo.transact(WITHDRAW, (1, "ada"), 99).await.unwrap(), Ok(200));
    }

    async fn a_checkpoint_has_whole_ones(device: Device) within 200 {
        let setup = move |silo| with_accounts(small(silo, device).tagged_checkpoints(), checkpointed().active_capacity(60));
        let mut silo = TestSilo::start(setup).await.unwrap();
        // A checkpoint may come before all that were sent and not awaited, and then shows nothing.
        let mut has_moved = false;
        for seed in 0..30 {
            let orders = orders(seed, 100, if on_emulator() { 100 } else { 5000 });
            let sent = silo.transact_many(TRANSFER, &orders);
            silo.checkpoint("").await.unwrap();
            silo.crash().await.unwrap();
            drop(sent);
            silo.settle().await.unwrap();
            let accounts = all::<Account>(&silo).await;
            assert_eq!(accounts.values().map(|it| it.balance).sum::<u64>(), FUNDS * accounts.len() as u64);
            has_moved = accounts.values().any(|it| it.balance != FUNDS);
            if has_moved && seed >= 2 {
                break;
            }
        }
        assert!(has_moved, "no checkpoint had a transfer");
    }
}
