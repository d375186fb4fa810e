//! `kill -9` at random moments.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use futures::future::join_all;
use warpgrain::{Device, Silo};
use warpgrain_tests::process::{again, given_directory, open_store};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::*;

const ACCOUNTS: u64 = 16;
/// What is durable in a round, which changes what takes the cuts: one of [`DURABLE`].
const ROUND: &str = "WARPGRAIN_TEST_ROUND";
const DURABLE: [&str; 3] = ["nothing", "accounts", "accounts and holders"];

/// The process that is killed. It writes a line for each deposit, or each turn, that is answered.
async fn work(device: Device, directory: &Path) {
    let silo = builder(device).store(open_store(directory).unwrap()).paused();
    let round = std::env::var(ROUND).unwrap();
    let accounts = if round.contains("accounts") { durable() } else { checkpointed() };
    let holders = if round.contains("holders") { durable() } else { checkpointed() };
    let silo = silo.resident_with::<Account>(accounts).resident_with::<Holder>(holders);
    let silo = &silo.checkpoint_every(Duration::from_millis(3)).start().await.unwrap();
    silo.set_table(MOVING, vec![1]).await.unwrap();
    silo.resume();
    for key in 0..4 {
        silo.grain::<Holder>(key).take(0).await.unwrap();
    }
    if round == "nothing" {
        loop {
            silo.grain::<Account>(0).balance().await.unwrap();
            println!("\nanswered");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
    let deposits = (0..ACCOUNTS).map(async |key| {
        loop {
            println!("\nanswered {key} {}", deposit(silo, key, 1).await);
        }
    });
    join_all(deposits).await;
}

/// Runs the process until its kill, and notes the balances that it has seen.
fn run_and_kill(directory: &Path, durable: &str, random: &mut fastrand::Rng, balances: &mut [u64]) {
    let mut child = again(directory, "").env(ROUND, durable).spawn().unwrap();
    let mut left = random.i32(-40..200);
    if left <= 0 {
        // While it starts.
        sleep(Duration::from_millis(random.u64(..200)));
        child.kill().unwrap();
    }
    for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let Some(answer) = line.strip_prefix("answered") else { continue };
        if let Some((key, balance)) = answer.trim().split_once(' ') {
            balances[key.parse::<usize>().unwrap()] = balance.parse().unwrap();
        }
        left -= 1;
        if left == 0 {
            sleep(Duration::from_micros(random.u64(..3000)));
            child.kill().unwrap();
        }
    }
    assert_eq!(child.wait().unwrap().signal(), Some(9), "the process ended by itself");
}

/// A paused silo that stores nothing unless told to, so that looking changes nothing.
async fn inspect(directory: &Path) -> Silo {
    let silo = builder(Device::Cpu).store(open_store(directory).unwrap()).tagged_checkpoints();
    let silo =
        silo.resident_with::<Account>(checkpointed()).resident_with::<Holder>(checkpointed());
    let silo = silo.paused().start().await.unwrap();
    silo.set_table(MOVING, Vec::new()).await.unwrap();
    silo
}

on_both_devices! {
    async fn no_answered_change_and_no_token_is_lost(device: Device) within 600 {
        if let Some(directory) = given_directory() {
            return work(device, &directory).await;
        }
        let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(9));
        let silo = inspect(directory.path()).await;
        silo.resume();
        silo.load(holders()).await.unwrap();
        silo.checkpoint("").await.unwrap();
        silo.shutdown().await.unwrap();

        let (mut known, mut rounds_in_flight) = ([0; ACCOUNTS as usize], 0);
        for round in 0..sized(if on_emulator() { 4 } else { 12 }, 200) {
            run_and_kill(directory.path(), DURABLE[round % 3], &mut random, &mut known);
            let silo = inspect(directory.path()).await;
            rounds_in_flight += u32::from(held_tokens(&silo).await < HOLDERS * TOKENS_EACH);
            silo.resume();
            silo.settle().await.unwrap();
            assert_eq!(held_tokens(&silo).await, HOLDERS * TOKENS_EACH, "round {round}");
            for (key, known) in (0..).zip(&mut known) {
                let stored = silo.grain::<Account>(key).balance().await.unwrap();
                assert!((*known..=*known + 1).contains(&stored), "{stored} after {known}");
                *known = stored;
            }
            silo.shutdown().await.unwrap();
        }
        assert!(rounds_in_flight > 0 && known.iter().sum::<u64>() > 0, "nothing was at stake");
    }
}
