//! Grains that steps pass by, and runs of many steps.

use std::time::Duration;

use warpgrain::store::MemoryStore;
use warpgrain::{
    Device, DeviceData, Outcome, ResidentOptions, Space, Turn, WallTimer, resident, transaction,
};
use warpgrain_tests::on_both_devices;

use super::{builder, room, size};
use crate::outbox::rig::all;

#[derive(DeviceData, Default)]
pub struct Worker {
    jobs: u32,
    is_busy: bool,
    done: u64,
    alarm: WallTimer,
}

#[resident(active = is_busy)]
impl Worker {
    fn work(&mut self, step: u64) -> u64 {
        self.jobs -= 1;
        self.done += 1;
        self.is_busy = self.jobs > 0;
        step
    }

    fn give(&mut self, jobs: u32) -> u64 {
        self.jobs += jobs;
        self.is_busy = self.jobs > 0;
        self.done
    }

    fn set_alarm(&mut self, turn: &mut Turn) {
        self.alarm.set(turn.now() + 1000);
    }

    #[timer(alarm)]
    fn ring(&mut self) {
        self.give(1);
    }
}

#[transaction]
pub fn hand_over(from: &mut Worker, to: &mut Worker) {
    to.give(std::mem::take(&mut from.jobs));
    from.is_busy = false;
}

const YARD: Space<(), 2> = Space::new("yard", 1.0);

#[derive(DeviceData, Default)]
pub struct Guard {
    is_awake: bool,
    rounds: u64,
}

#[resident(active = is_awake)]
impl Guard {
    fn patrol(&mut self, turn: &mut Turn) {
        self.rounds += 1;
        turn.offer(YARD, [turn.key() as f32, 0.0], ());
    }

    fn rounds(&self) -> u64 {
        self.rounds
    }
}

#[derive(DeviceData, Default)]
pub struct Heir;

#[resident]
impl Heir {
    /// In step 1, grain 1 makes way for grain 0.
    fn tick(&mut self, step: u64, turn: &mut Turn) -> u64 {
        if step == 1 && turn.key() == 1 {
            turn.send(Heir::BEGIN, 0, ());
            turn.delete();
        }
        turn.key()
    }

    fn begin(&mut self) {}
}

on_both_devices! {
    async fn calls_during_steps_give_no_grain_a_second_turn(device: Device) within 200 {
        let (silo, steps) = (builder(device).resident_with::<Guard>(room(100)).start().await.unwrap(), size(device, [300, 300, 20_000]));
        silo.load((0..8).map(|key| (key, Guard { is_awake: true, rounds: 0 }))).await.unwrap();
        let guards = Vec::from_iter((0..8).map(|key| (key, ())));
        let rounds = async || silo.call_many(Guard::ROUNDS, &guards).await.into_result().unwrap();
        tokio::select! {
            ended = silo.steps(Guard::PATROL, steps) => assert_eq!(ended.unwrap().steps(), steps),
            () = async { loop { rounds().await; } } => {}
        }
        assert_eq!(rounds().await, [steps; 8]);
    }

    async fn replies_stay_in_order_when_a_birth_makes_up_for_a_death(device: Device) {
        let silo = builder(device).resident_with::<Heir>(ResidentOptions::volatile().capacity(100)).start().await.unwrap();
        silo.load((1..4).map(|key| (key, Heir))).await.unwrap();
        assert!(silo.step(Heir::TICK).await.unwrap().replies().map(|it| it.1).eq([1, 2, 3]));
        assert!(silo.steps(Heir::TICK, 2).await.unwrap().replies().map(|it| it.1).eq([0, 2, 3]));
    }

    async fn steps_that_a_pause_cuts_short_do_not_say_that_none_has_run(device: Device) {
        let silo = builder(device).timeout(Duration::from_secs(2)).resident_with::<Guard>(room(100)).start().await.unwrap();
        silo.load([(0, Guard { is_awake: true, rounds: 0 })]).await.unwrap();
        let pause = async {
            while silo.grain::<Guard>(0).rounds().await.unwrap() < 2 {}
            silo.pause().await;
        };
        let (ended, ()) = tokio::join!(silo.steps(Guard::PATROL, u64::MAX), pause);
        assert_eq!(ended.unwrap_err().outcome(), Outcome::MayHaveRun);
    }

    async fn whatever_changes_a_state_can_wake_its_grain(device: Device) {
        let silo = builder(device).resident_with::<Worker>(room(4000)).transaction(HAND_OVER).start().await.unwrap();
        let busy = |jobs| Worker { jobs, is_busy: jobs > 0, ..Worker::default() };
        silo.load([(0, busy(1)), (1, busy(0)), (2, busy(3))]).await.unwrap();
        silo.grain::<Worker>(3).give(1).await.unwrap();
        silo.transact(HAND_OVER, (2, 4), ()).await.unwrap();
        silo.grain::<Worker>(5).set_alarm().await.unwrap();
        while !all::<Worker>(&silo).await[&5].is_busy {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        // The table grows, and gets new numbers.
        silo.load((10..3000).map(|key| (key, busy(0)))).await.unwrap();
        let first = silo.step(Worker::WORK).await.unwrap();
        assert!(first.replies().eq([0, 3, 4, 5].map(|key| (key, 0))) && first.grains() == 4);

        let last = silo.steps(Worker::WORK, 100).await.unwrap();
        assert!(last.replies().eq([(4, 2)]) && (last.steps(), last.number()) == (2, 2));
        let none = silo.step(Worker::WORK).await.unwrap();
        assert_eq!((none.grains(), none.number(), none.replies().len()), (0, 3, 0));
    }

    async fn who_rests_is_stored(device: Device) {
        let store = MemoryStore::new();
        for (run, visited) in [3, 1].into_iter().enumerate() {
            let silo = builder(device).store(store.clone()).resident_with::<Worker>(ResidentOptions::durable().capacity(100));
            let silo = silo.transaction(HAND_OVER).start().await.unwrap();
            if run == 0 {
                silo.call_many(Worker::GIVE, &[(0, 0), (1, 2), (2, 2), (3, 9)]).await.into_result().unwrap();
            }
            assert_eq!(silo.steps(Worker::WORK, 2).await.unwrap().grains(), visited);
            silo.shutdown().await.unwrap();
        }
    }

    async fn calls_are_answered_during_steps_and_dropping_those_ends_them(device: Device) {
        let silo = builder(device).resident_with::<Worker>(room(100)).transaction(HAND_OVER).start().await.unwrap();
        let worker = silo.grain::<Worker>(0);
        worker.give(u32::MAX).await.unwrap();
        let watch = async { while worker.give(0).await.unwrap() < 20 {} };
        tokio::select! {
            ended = silo.steps(Worker::WORK, u64::MAX) => panic!("{ended:?}"),
            () = watch => {}
        }
        let last = silo.step(Worker::WORK).await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        assert_eq!(worker.give(0).await.unwrap(), last.number() + 1);
    }
}
