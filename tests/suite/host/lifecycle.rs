//! Hooks, idle collection and deactivation on request.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use warpgrain::{CallErrorKind, Context, Outcome, Silo, grain};

use super::check;
use super::journal::SOON;

/// Tells of its hooks, and fails to activate a given number of times.
struct Guest {
    events: UnboundedSender<&'static str>,
    refusals: Arc<AtomicU32>,
}

#[grain(key = String, idle = SOON)]
impl Guest {
    async fn on_activate(&mut self, cx: &Context<Self>) -> Result<(), String> {
        if self
            .refusals
            .try_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1))
            .is_ok()
        {
            return Err("the database is down".into());
        }
        if cx.key() == "narcissus" {
            cx.this().visit().await.map_err(|error| error.to_string())?;
        }
        cx.every(Duration::from_millis(2), Self::FIDGET, ());
        _ = self.events.send("activate");
        Ok(())
    }

    fn on_deactivate(&mut self) {
        _ = self.events.send("deactivate");
    }

    fn visit(&self) {
        _ = self.events.send("visit");
    }

    fn fidget(&self) {}

    fn fail(&self) {
        panic!("ill");
    }
}

async fn start(refusals: u32) -> (Silo, UnboundedReceiver<&'static str>) {
    let ((events, told), refusals) = (unbounded_channel(), Arc::new(AtomicU32::new(refusals)));
    let guest = move |_: &String| Guest { events: events.clone(), refusals: refusals.clone() };
    (Silo::builder().threads(1).grain_with(guest).start().await.unwrap(), told)
}

async fn expect(told: &mut UnboundedReceiver<&'static str>, events: &[&str]) {
    for event in events {
        assert_eq!(told.recv().await, Some(*event));
    }
}

/// Leaves at every chance, and keeps its entries where they outlive it.
struct Restless {
    entries: Arc<Mutex<Vec<u32>>>,
    present: Arc<AtomicBool>,
}

#[grain(idle = Duration::ZERO, mailbox = 4)]
impl Restless {
    async fn on_activate(&mut self) {
        assert!(!self.present.swap(true, Ordering::Relaxed), "two activations");
        tokio::task::yield_now().await;
    }

    async fn on_deactivate(&mut self) {
        tokio::task::yield_now().await;
        self.present.store(false, Ordering::Relaxed);
    }

    fn note(&mut self, entry: u32, leave: bool, cx: &Context<Self>) {
        self.entries.lock().unwrap().push(entry);
        if leave {
            cx.deactivate();
        }
    }
}

#[test]
fn an_idle_grain_leaves_despite_its_timer_and_comes_back() {
    check(async || {
        let (silo, mut told) = start(0).await;
        for _ in 0..2 {
            silo.grain::<Guest>("ada").visit().await.unwrap();
            expect(&mut told, &["activate", "visit", "deactivate"]).await;
        }
    });
}

#[test]
fn a_failing_activation_costs_one_call() {
    check(async || {
        let (silo, mut told) = start(2).await;
        let replies = join_all((0..3).map(|_| silo.grain::<Guest>("ada").visit())).await;
        for error in replies[..2].iter().map(|reply| reply.as_ref().unwrap_err()) {
            assert_eq!(error.kind(), &CallErrorKind::Activation("the database is down".into()));
            assert_eq!(error.outcome(), Outcome::DidNotRun);
        }
        assert!(replies[2].is_ok());
        expect(&mut told, &["activate", "visit", "deactivate"]).await;
    });
}

#[test]
fn a_hook_that_calls_its_own_grain_is_a_cycle() {
    check(async || {
        let (silo, _told) = start(0).await;
        let error = silo.grain::<Guest>("narcissus").visit().await.unwrap_err().to_string();
        assert!(
            error.contains(r#"Guest("narcissus").on_activate -> Guest("narcissus").visit"#),
            "{error}"
        );
    });
}

#[test]
fn a_grain_that_panicked_skips_its_last_hook() {
    check(async || {
        let (silo, mut told) = start(0).await;
        silo.grain::<Guest>("ada").fail().await.unwrap_err();
        silo.grain::<Guest>("ada").visit().await.unwrap();
        expect(&mut told, &["activate", "activate", "visit", "deactivate"]).await;
    });
}

#[test]
fn messages_that_race_deactivation_run_once_and_in_order() {
    check(async || {
        const SENDERS: u32 = 3;
        let (entries, present) =
            (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(false)));
        let kept = entries.clone();
        let restless = move |_: &u64| Restless { entries: kept.clone(), present: present.clone() };
        let silo = Silo::builder().grain_with(restless).start().await.unwrap();
        let senders = (0..SENDERS).map(|sender| {
            let grain = silo.clone().grain::<Restless>(1);
            tokio::spawn(async move {
                let mut random = fastrand::Rng::with_seed(sender.into());
                let mut entries = (0..1000).map(|n| n * SENDERS + sender);
                while entries.len() > 0 {
                    let burst = entries.by_ref().take(random.usize(1..4));
                    try_join_all(burst.map(|entry| grain.note(entry, random.bool())))
                        .await
                        .unwrap();
                }
            })
        });
        try_join_all(senders).await.unwrap();
        let entries = entries.lock().unwrap();
        for sender in 0..SENDERS {
            let own = entries.iter().copied().filter(|entry| entry % SENDERS == sender);
            assert!(own.eq((0..1000).map(|n| n * SENDERS + sender)));
        }
    });
}
