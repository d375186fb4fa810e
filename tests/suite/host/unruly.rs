//! Turns that misuse their thread or their silo, and callers that flood it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};
use warpgrain::store::{DiskStore, MemoryStore, Store};
use warpgrain::{Context, Health, Schedule, ShutdownError, Silo, SiloBuilder, grain};

use super::check;
use super::journal::{self, Journal, SOON, hold};

#[derive(Default, Serialize, Deserialize)]
struct Rascal(u32);

#[grain(durable)]
impl Rascal {
    fn count(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }

    async fn stop_actix(&self) {
        actix::Arbiter::current().stop();
        actix::System::current().stop();
        tokio::time::sleep(SOON).await;
    }

    fn block(&self, blocked: oneshot::Sender<()>, release: mpsc::Receiver<()>) {
        _ = blocked.send(());
        _ = release.recv();
    }

    /// Its thread is slow to drop it.
    async fn linger(&self, began: oneshot::Sender<()>, alive: Arc<()>) {
        struct Slow(#[expect(dead_code)] Arc<()>);
        impl Drop for Slow {
            fn drop(&mut self) {
                std::thread::sleep(3 * SOON);
            }
        }
        let _slow = Slow(alive);
        _ = began.send(());
        std::future::pending().await
    }

    async fn shut_down(&mut self, cx: &Context<Self>) -> String {
        self.0 += 1;
        cx.silo().shutdown().await.unwrap_err().to_string()
    }
}

struct Sleeper(UnboundedSender<u64>);

#[grain]
impl Sleeper {
    /// Only grain 0 ever ends its turn.
    async fn wake(&mut self, cx: &Context<Self>) {
        _ = self.0.send(*cx.key());
        if *cx.key() != 0 {
            std::future::pending().await
        }
    }
}

fn rascals(store: impl Store) -> SiloBuilder {
    Silo::builder().threads(2).store(store).grain::<Rascal>()
}

async fn block(silo: &Silo) -> mpsc::Sender<()> {
    let ((blocked, is_blocked), (release, released)) = (oneshot::channel(), mpsc::channel());
    silo.grain::<Rascal>(1).one_way().block(blocked, released).await.unwrap();
    is_blocked.await.unwrap();
    release
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(SOON).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.unwrap();
}

#[test]
fn a_turn_that_stops_actix_stops_no_grain() {
    check(async || {
        let silo = rascals(MemoryStore::new()).start().await.unwrap();
        silo.grain::<Rascal>(1).stop_actix().await.unwrap();
        let counts = try_join_all((0..16).map(|key| silo.grain::<Rascal>(key).count())).await;
        assert_eq!(counts.unwrap(), [1; 16]);
        silo.shutdown().await.unwrap();
    });
}

#[test]
fn a_blocked_thread_shows_in_health_and_readiness() {
    check(async || {
        let silo = rascals(MemoryStore::new()).turn_limit(SOON).start().await.unwrap();
        let release = block(&silo).await;
        until(|| !silo.is_ready()).await;
        until(|| matches!(silo.health(), Health::Blocked(time) if time > SOON)).await;
        drop(release);
        until(|| silo.is_ready() && silo.health() == Health::Healthy).await;
    });
}

#[test]
fn a_turn_that_awaits_the_shutdown_goes_on_and_is_stored() {
    check(async || {
        let store = MemoryStore::new();
        let silo = rascals(store.clone()).start().await.unwrap();
        let told = silo.grain::<Rascal>(1).shut_down().await.unwrap();
        assert!(told.contains("has begun"), "{told}");
        silo.shutdown().await.unwrap();
        let silo = rascals(store).start().await.unwrap();
        assert_eq!(silo.grain::<Rascal>(1).count().await.unwrap(), 2);
    });
}

#[test]
fn a_shutdown_that_cuts_grains_off_drops_them_and_frees_the_store() {
    check(async || {
        let directory = tempfile::tempdir().unwrap();
        let start = async || rascals(DiskStore::open(&directory).unwrap()).start().await.unwrap();
        let cut_off = async |silo: &Silo| {
            let error = silo.with_timeout(SOON).shutdown().await.unwrap_err();
            assert!(matches!(error, ShutdownError::CutOff { .. }), "{error}");
        };
        let (first, alive, (began, has_begun)) = (start().await, Arc::new(()), oneshot::channel());
        first.grain::<Rascal>(1).one_way().linger(began, alive.clone()).await.unwrap();
        has_begun.await.unwrap();
        cut_off(&first).await;
        assert_eq!(Arc::strong_count(&alive), 1);

        let second = start().await;
        let _release = block(&second).await;
        cut_off(&second).await;
        assert_eq!(start().await.grain::<Rascal>(1).count().await.unwrap(), 1);
    });
}

#[test]
fn slow_reminders_hold_up_no_other_grains() {
    check(async || {
        let one_grain = Vec::from_iter((0..1100).map(|name| (1, name)));
        let many_grains = Vec::from_iter((1..=1100).map(|key| (key, 0)));
        for slow in [one_grain, many_grains] {
            let (woken, mut wakes) = unbounded_channel();
            let silo = Silo::builder().threads(1).store(MemoryStore::new());
            let silo = silo.grain_with(move |_| Sleeper(woken.clone())).start().await.unwrap();
            let remind = async |key: u64, name: u32, wait| {
                let (name, soon) = (name.to_string(), Schedule::after(wait));
                silo.remind_named(&name, Sleeper::WAKE, key, (), soon).await.unwrap();
            };
            for (key, name) in slow {
                remind(key, name, Duration::ZERO).await;
            }
            remind(0, 0, 5 * SOON).await;
            let punctual = async { while wakes.recv().await != Some(0) {} };
            tokio::time::timeout(Duration::from_secs(30), punctual).await.unwrap();
            _ = silo.with_timeout(Duration::ZERO).shutdown().await;
        }
    });
}

#[test]
fn a_flood_of_failures_is_a_few_lines_of_log() {
    struct Lines(Arc<AtomicUsize>);
    impl<S: tracing::Subscriber> Layer<S> for Lines {
        fn on_event(&self, event: &tracing::Event<'_>, _: layer::Context<'_, S>) {
            self.0.fetch_add((*event.metadata().level() == tracing::Level::WARN).into(), Relaxed);
        }
    }
    check(async || {
        let silo = journal::builder().mailbox(1).start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        let (_release, _held) = hold(&journal).await;
        let lines = Arc::new(AtomicUsize::new(0));
        // With one subscriber in the process, tracing lets other tests' threads disable an event.
        let _second = tracing::Dispatch::new(tracing_subscriber::registry());
        let log = tracing_subscriber::registry().with(Lines(lines.clone()));
        tracing::subscriber::with_default(log, || {
            (0..5_000).for_each(|entry| drop(journal.one_way().note(entry)));
        });
        assert!((1..100).contains(&lines.load(Relaxed)), "{lines:?}");
    });
}
