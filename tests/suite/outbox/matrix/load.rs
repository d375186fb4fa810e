//! Callers that keep every sender sending.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use warpgrain::{Outcome, Silo};

use super::grains::{pace, send};
use super::tokens::{KEYS, Kind};
use crate::outbox::rig::{PATIENCE, comes_true};

/// What the caller of one sender has seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Calls {
    /// How many were answered.
    pub answered: u64,
    /// The highest number in an answer.
    pub highest: u64,
    /// How many failed, and may have run.
    pub in_doubt: u64,
    pub first_error: Option<String>,
}

/// By the sender's kind, and by its key.
pub type AllCalls = [[Calls; KEYS as usize]; 5];

/// The fewest answers that any sender has given.
pub fn progress(calls: &AllCalls) -> u64 {
    calls.as_flattened().iter().map(|it| it.answered).min().unwrap()
}

#[derive(Default)]
struct Shared {
    calls: Mutex<AllCalls>,
    is_stopped: AtomicBool,
}

pub struct Load {
    shared: Arc<Shared>,
    callers: JoinSet<()>,
}

impl Load {
    /// Where crashes reset volatile senders, `floor` is above every number that they have sent.
    pub fn start(silo: &Silo, floor: Option<u64>) -> Self {
        let (shared, mut callers) = (Arc::<Shared>::default(), JoinSet::new());
        for key in 0..KEYS {
            callers.spawn(call(silo.clone(), key, floor, shared.clone()));
        }
        Self { shared, callers }
    }

    pub fn calls(&self) -> AllCalls {
        self.shared.calls.lock().unwrap().clone()
    }

    /// Waits until every sender has given so many more answers.
    pub async fn run_for(&self, answers: u64) {
        let goal = progress(&self.calls()) + answers;
        let has_run = comes_true(2 * PATIENCE, async || progress(&self.calls()) >= goal).await;
        assert!(has_run, "some senders do not answer: {:?}", self.calls());
    }

    pub async fn stop(self) -> AllCalls {
        self.shared.is_stopped.store(true, SeqCst);
        self.callers.join_all().await;
        self.shared.calls.lock().unwrap().clone()
    }
}

/// Keeps two calls in flight to each sender with this key.
async fn call(silo: Silo, key: u64, mut floor: Option<u64>, shared: Arc<Shared>) {
    while !shared.is_stopped.load(SeqCst) {
        let mut sent = Vec::new();
        for _ in 0..2 {
            sent.extend(Kind::ALL.map(|kind| send(&silo, kind, key, floor.unwrap_or(0))));
            floor = floor.map(|floor| floor + 1);
        }
        let (outcomes, ()) = tokio::join!(join_all(sent), pace(&silo, key));
        for (kind, outcome) in Kind::ALL.into_iter().cycle().zip(outcomes) {
            let calls = &mut shared.calls.lock().unwrap()[kind as usize][key as usize];
            match outcome {
                Ok(number) => {
                    calls.answered += 1;
                    calls.highest = calls.highest.max(number);
                }
                Err(error) => {
                    calls.in_doubt += u64::from(error.outcome() != Outcome::DidNotRun);
                    calls.first_error.get_or_insert(error.to_string());
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
