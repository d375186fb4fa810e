//! Which subscriptions a new run has: those that its builder declares, and for what the last run has
//! left, those of that run.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use warpgrain::testing::TestSilo;
use warpgrain::{
    Context, DeviceData, Schedule, Silo, SiloBuilder, Subscriber, Topic, Turn, grain, resident,
};
use warpgrain_tests::within;

use super::rig::*;

const NEWS: Topic<u64> = Topic::new("town.news");
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
struct Crier(u64);

#[grain(durable = 0)]
impl Crier {
    async fn cry(&mut self, cx: &Context<Self>) {
        self.0 += 1;
        cx.topic(NEWS).publish(1).await.unwrap();
    }
}

#[derive(Default, DeviceData)]
struct Bell(u64);

#[resident]
impl Bell {
    fn ring(&mut self, turn: &mut Turn) {
        self.0 += 1;
        turn.publish(NEWS, 10);
    }
}

#[derive(Default)]
struct Listener(u64);

#[grain(durable = 0)]
impl Listener {
    fn hear(&mut self, news: u64) {
        self.0 += news;
    }

    fn heard(&self) -> u64 {
        self.0
    }
}

fn town(silo: SiloBuilder) -> SiloBuilder {
    silo.grain::<Crier>().grain::<Listener>().resident_with::<Bell>(durable())
}

/// What listeners 1 and 2 have heard.
async fn heard(silo: &Silo) -> [u64; 2] {
    silo.settle().await.unwrap();
    let heard = async |key| silo.grain::<Listener>(key).heard().await.unwrap();
    [heard(1).await, heard(2).await]
}

async fn call_both(silo: &Silo) {
    silo.grain::<Crier>(0).cry().await.unwrap();
    silo.grain::<Bell>(0).ring().await.unwrap();
}

async fn remind_both(silo: &Silo) {
    silo.remind(Crier::CRY, 0, Schedule::every(DAY)).await.unwrap();
    silo.remind(Bell::RING, 0, Schedule::every(DAY)).await.unwrap();
}

#[test]
fn the_last_runs_serve_ticks_but_no_new_calls_until_the_program_has_its_own() {
    within(90, || async {
        let mut silo = TestSilo::start(town).await.unwrap();
        silo.subscribe(&Topic::<u64>::new("town.*"), Subscriber::grain(Listener::HEAR, 1))
            .await
            .unwrap();
        remind_both(&silo).await;
        silo.crash().await.unwrap();

        call_both(&silo).await;
        assert_eq!(heard(&silo).await, [0, 0]);
        silo.advance(DAY).await;
        assert_eq!(heard(&silo).await, [11, 0]);

        silo.subscribe(&Topic::<u64>::new("town.*"), Subscriber::grain(Listener::HEAR, 1))
            .await
            .unwrap();
        silo.advance(DAY).await;
        assert_eq!(heard(&silo).await, [22, 0]);
    });
}

#[test]
fn one_that_a_whole_run_has_not_made_again_is_forgotten() {
    within(90, || async {
        let mut silo = TestSilo::start(town).await.unwrap();
        silo.subscribe(&NEWS, Subscriber::grain(Listener::HEAR, 1)).await.unwrap();
        let ended = silo.subscribe(&NEWS, Subscriber::grain(Listener::HEAR, 2)).await.unwrap();
        remind_both(&silo).await;
        ended.unsubscribe().await;
        silo.restart().await.unwrap();
        silo.advance(DAY).await;
        assert_eq!(heard(&silo).await, [11, 0]);
        silo.restart().await.unwrap();
        silo.advance(DAY).await;
        assert_eq!(heard(&silo).await, [11, 0]);
    });
}

#[test]
fn the_builders_hold_in_every_run() {
    within(90, || async {
        let setup = |silo| town(silo).subscribe(&NEWS, Subscriber::grain(Listener::HEAR, 2));
        let mut silo = TestSilo::start(setup).await.unwrap();
        remind_both(&silo).await;
        silo.crash().await.unwrap();
        call_both(&silo).await;
        silo.advance(DAY).await;
        assert_eq!(heard(&silo).await, [0, 22]);
    });
}

#[test]
fn a_start_that_fails_forgets_none() {
    within(90, || async {
        static IS_FAULTY: AtomicBool = AtomicBool::new(false);
        let setup = |silo| match IS_FAULTY.load(SeqCst) {
            true => town(silo)
                .subscribe(&Topic::<u64>::named("*.*"), Subscriber::grain(Listener::HEAR, 2)),
            false => town(silo),
        };
        let mut silo = TestSilo::start(setup).await.unwrap();
        silo.subscribe(&NEWS, Subscriber::grain(Listener::HEAR, 1)).await.unwrap();
        remind_both(&silo).await;
        IS_FAULTY.store(true, SeqCst);
        silo.crash().await.unwrap_err();
        IS_FAULTY.store(false, SeqCst);
        silo.crash().await.unwrap();
        silo.advance(DAY).await;
        assert_eq!(heard(&silo).await, [11, 0]);
    });
}
