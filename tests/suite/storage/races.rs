//! Seeded simulations: first calls, deactivations, failing hooks, a failing store, reminders and
//! restarts, all at once. The seed fixes what is done; the threads' timing varies on top of it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{CallErrorKind, Context, Outcome, Schedule, grain};
use warpgrain_tests::sized;

use super::check;

const MINUTE: Duration = Duration::from_secs(60);
const KEYS: u64 = 3;
const SENDERS: u32 = 3;

/// What all the grains of a run share.
struct World {
    random: Rng,
    present: HashSet<u64>,
    doubled: bool,
    failing_hooks: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Pages {
    entries: Vec<u32>,
    reminded: u32,
}

struct Ledger {
    key: u64,
    pages: Pages,
    world: Arc<Mutex<World>>,
}

impl Ledger {
    fn new(key: u64, world: &Arc<Mutex<World>>) -> Self {
        let mut shared = world.lock().unwrap();
        shared.doubled |= !shared.present.insert(key);
        Self { key, pages: Pages::default(), world: world.clone() }
    }

    /// Lets others run for a random while, and says whether to misbehave, one time in `odds`.
    async fn dawdle(&self, odds: u8) -> bool {
        let roll = |sides| self.world.lock().unwrap().random.u8(..sides);
        for _ in 0..roll(4) {
            tokio::task::yield_now().await;
        }
        roll(odds) == 0
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.world.lock().unwrap().present.remove(&self.key);
    }
}

#[grain(durable = pages, idle = MINUTE, mailbox = 4)]
impl Ledger {
    async fn on_activate(&mut self) -> Result<(), &'static str> {
        let fails = self.dawdle(5).await && self.world.lock().unwrap().failing_hooks;
        if fails { Err("not now") } else { Ok(()) }
    }

    async fn on_deactivate(&mut self) {
        self.dawdle(1).await;
    }

    async fn write(&mut self, entry: u32, cx: &Context<Self>) {
        self.pages.entries.push(entry);
        if self.dawdle(4).await {
            cx.deactivate();
        }
    }

    async fn remind(&mut self) {
        self.pages.reminded += 1;
        self.dawdle(1).await;
    }

    fn read(&self) -> Pages {
        self.pages.clone()
    }
}

async fn start(seed: u64) -> (TestSilo, Arc<Mutex<World>>) {
    let random = Rng::with_seed(!seed);
    let world = World { random, present: HashSet::new(), doubled: false, failing_hooks: true };
    let world = Arc::new(Mutex::new(world));
    let own = world.clone();
    let silo = TestSilo::start(move |silo| {
        let world = own.clone();
        silo.grain_with(move |key: &u64| Ledger::new(*key, &world))
    });
    (silo.await.unwrap(), world)
}

/// Moves the clock while the silo stops, or does not. Returns whether it crashed.
async fn upheaval(silo: &mut TestSilo, random: &mut Rng, by: Duration) -> bool {
    let clock = silo.clock().clone();
    let advance = tokio::spawn(async move { clock.advance(by).await });
    for _ in 0..random.u32(..20) {
        std::thread::yield_now();
    }
    let choice = random.u8(..4);
    if choice < 2 {
        // A silo does not start on a store that it cannot read.
        silo.store().heal();
        if choice == 0 { silo.crash().await } else { silo.restart().await }.unwrap();
    }
    advance.await.unwrap();
    choice == 0
}

#[test]
fn every_outcome_is_true_and_every_sender_keeps_its_order() {
    use StoreFault::{LoseAnswer, LoseCommit, RefuseCommit, RefuseRead};
    check(async || {
        for seed in 0..sized(12, 300) {
            let ((mut silo, world), mut random) = (start(seed).await, Rng::with_seed(seed));
            let mut outcomes = Vec::new();
            for round in 0..10 {
                if let Some(fault) =
                    [RefuseRead, RefuseCommit, LoseAnswer, LoseCommit].get(random.usize(..8))
                {
                    silo.store().fail_next(*fault);
                }
                let senders = (0..SENDERS).map(|sender| {
                    let (silo, mut random) = ((*silo).clone(), random.fork());
                    tokio::spawn(async move {
                        let entries = (8 * round..8 * round + 8).map(|n| n * SENDERS + sender);
                        let calls = entries.map(|entry| {
                            let key = random.u64(..KEYS);
                            let call = silo.grain::<Ledger>(key).write(entry);
                            async move { (key, entry, call.await) }
                        });
                        join_all(calls).await
                    })
                });
                let senders: Vec<_> = senders.collect();
                upheaval(&mut silo, &mut random, MINUTE).await;
                outcomes.extend(join_all(senders).await.into_iter().flat_map(Result::unwrap));
            }

            silo.store().heal();
            world.lock().unwrap().failing_hooks = false;
            silo.crash().await.unwrap();
            for key in 0..KEYS {
                let entries = silo.grain::<Ledger>(key).read().await.unwrap().entries;
                for sender in 0..SENDERS {
                    let own = entries.iter().filter(|entry| *entry % SENDERS == sender);
                    assert!(own.is_sorted_by(|a, b| a < b), "seed {seed}: {entries:?}");
                }
                for (_, entry, outcome) in outcomes.iter().filter(|(own, ..)| *own == key) {
                    let stored = match outcome {
                        Err(error) if error.outcome() == Outcome::MayHaveRun => continue,
                        Err(error) if error.outcome() == Outcome::Ran => {
                            assert!(matches!(error.kind(), CallErrorKind::NotStored(_)), "{error}");
                            false
                        }
                        outcome => outcome.is_ok(),
                    };
                    assert_eq!(entries.contains(entry), stored, "seed {seed}: {entry} {outcome:?}");
                }
            }
            assert!(outcomes.iter().any(|(.., outcome)| outcome.is_ok()), "seed {seed}");
            assert!(!world.lock().unwrap().doubled, "seed {seed}: two activations of one key");
        }
    });
}

#[test]
fn a_reminder_that_races_a_restart_runs_once_or_after_a_crash_at_most_twice() {
    check(async || {
        for seed in 0..sized(60, 2000) {
            let ((mut silo, world), mut random) = (start(seed).await, Rng::with_seed(seed));
            for key in 0..KEYS {
                silo.remind(Ledger::REMIND, key, Schedule::after(MINUTE)).await.unwrap();
            }
            let crashed = upheaval(&mut silo, &mut random, MINUTE).await;
            silo.advance(10 * MINUTE).await;
            world.lock().unwrap().failing_hooks = false;
            for key in 0..KEYS {
                let reminded = silo.grain::<Ledger>(key).read().await.unwrap().reminded;
                assert!(
                    reminded == 1 || (crashed && reminded == 2),
                    "seed {seed}: {reminded} times"
                );
            }
        }
    });
}
