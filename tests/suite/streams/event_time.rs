//! Events and event timers, with a watermark that the program moves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use warpgrain::testing::TestSilo;
use warpgrain::{
    Device, DeviceData, Event, EventTimer, ResidentOptions, Silo, Subscriber, Topic, Turn, grain,
    resident,
};
use warpgrain_tests::{on_both_devices, on_emulator};

use super::{builder, cluster, keys, waiting};

const TOTALS: Topic<u64> = Topic::new("totals");
const NOTES: Topic<Event<u64>, u64> = Topic::new("notes");
const PASSES: Topic<u64> = Topic::new("passes");

fn mix(hash: u64, word: u64) -> u64 {
    hash.wrapping_mul(1_000_003).wrapping_add(word)
}

/// Hashes all that happens to it, in order.
#[derive(DeviceData, Default)]
pub struct Trace {
    hash: u64,
    alarm: EventTimer,
}

#[resident]
impl Trace {
    /// Sets its timer so far ahead, or else cancels it.
    fn note(&mut self, event: Event<u64>) {
        self.hash = self.hash.wrapping_mul(1_000_003).wrapping_add(event.time + 1000 * event.value);
        if event.value == 0 {
            self.alarm.cancel();
        } else {
            self.alarm.set(event.time + event.value);
        }
    }

    #[timer(alarm)]
    fn ring(&mut self, time: u64, turn: &mut Turn) {
        self.hash = self.hash.wrapping_mul(1_000_003).wrapping_add(time);
        turn.send(Digest::ADD, turn.key() % 3, Event { time, rank: turn.key(), value: self.hash });
        if time % 4 == 0 {
            turn.delete();
        } else if time % 4 == 1 {
            self.alarm.set(time + 1);
        }
    }
}

#[derive(DeviceData, Default)]
pub struct Digest(u64);

#[resident]
impl Digest {
    fn add(&mut self, event: Event<u64>) {
        self.0 = self.0.wrapping_mul(1_000_003).wrapping_add(event.value);
    }
}

/// What those two come to, once the watermark has passed everything.
fn model(events: &[(u64, Event<u64>)]) -> (BTreeMap<u64, u64>, BTreeMap<u64, u64>) {
    let (mut events, mut traces, mut digests) = (events.to_vec(), BTreeMap::new(), BTreeMap::new());
    let mut alarms = BTreeSet::<(u64, u64)>::new();
    events.sort_by_key(|(_, event)| (event.time, event.rank));
    for next in events.into_iter().map(Some).chain([None]) {
        while let Some(&(time, key)) =
            alarms.first().filter(|it| next.is_none_or(|(_, event)| it.0 <= event.time))
        {
            alarms.pop_first();
            let hash = *traces.entry(key).and_modify(|hash| *hash = mix(*hash, time)).or_default();
            let digest = digests.entry(key % 3).or_default();
            *digest = mix(*digest, hash);
            traces.retain(|&other, _| other != key || time % 4 != 0);
            alarms.extend((time % 4 == 1).then_some((time + 1, key)));
        }
        let Some((key, Event { time, value, .. })) = next else { break };
        let hash = traces.entry(key).or_default();
        *hash = mix(*hash, time + 1000 * value);
        alarms.retain(|it| it.1 != key);
        alarms.extend((value > 0).then_some((time + value, key)));
    }
    (traces, digests)
}

async fn states(silo: &Silo) -> (BTreeMap<u64, u64>, BTreeMap<u64, u64>) {
    use futures::TryStreamExt;
    let traces = silo.scan::<Trace>().await.unwrap().map_ok(|(key, trace)| (key, trace.hash));
    let digests = silo.scan::<Digest>().await.unwrap().map_ok(|(key, digest)| (key, digest.0));
    (traces.try_collect().await.unwrap(), digests.try_collect().await.unwrap())
}

/// Events from `time` to 60 later, in any order.
fn events(rng: &mut fastrand::Rng, time: u64) -> Vec<(u64, Event<u64>)> {
    let count = if on_emulator() { 100 } else { 400 };
    Vec::from_iter((0..count).map(|_| {
        (
            rng.u64(..60),
            Event { time: time + rng.u64(..60), rank: rng.u64(..2), value: rng.u64(..12) },
        )
    }))
}

/// Passes a token on, a moment later, through a host grain or by itself.
#[derive(DeviceData, Default)]
struct Relay {
    alarm: EventTimer,
    tokens: u64,
}

#[resident]
impl Relay {
    fn wake_at(&mut self, time: u64, tokens: u64) {
        self.alarm.set(time);
        self.tokens += tokens;
    }

    fn give(&mut self, tokens: u64) {
        self.tokens += tokens;
    }

    #[timer(alarm)]
    fn pass(&self, turn: &mut Turn) {
        turn.publish(TOTALS, self.tokens);
        if turn.key() % 2 == 0 {
            turn.send(Self::GIVE, turn.key() + 1, self.tokens);
        } else {
            turn.publish(PASSES, turn.key() + 1 + 1000 * self.tokens);
        }
    }
}

#[derive(Default)]
struct Courier;

#[grain]
impl Courier {
    async fn carry(&self, pass: u64, cx: &warpgrain::Context<Self>) {
        tokio::time::sleep(Duration::from_millis(2)).await;
        cx.silo().grain::<Relay>(pass % 1000).give(pass / 1000).await.unwrap();
    }
}

#[derive(DeviceData, Default)]
struct Eager(u8);

#[resident]
impl Eager {
    fn ask(&self, _event: Event<u8>) -> u8 {
        self.0
    }
}

#[derive(DeviceData, Default)]
struct Wordy(u8);

#[resident]
impl Wordy {
    fn tell(&mut self, _event: Event<u8>, more: u8) {
        self.0 = more;
    }
}

on_both_devices! {
    async fn each_grain_gets_its_events_and_timers_in_order(device: Device) {
        for (seed, room) in [(1, 1000), (2, 16)] {
            let silo = builder(device).resident_with::<Trace>(ResidentOptions::volatile().active_capacity(room));
            let silo = silo.resident::<Digest>().subscribe(&NOTES, Subscriber::keyed(Trace::NOTE)).start().await.unwrap();
            let (mut rng, mut all) = (fastrand::Rng::with_seed(seed), Vec::new());
            for round in 0..4 {
                let events = events(&mut rng, 40 * round);
                if round % 2 == 0 {
                    silo.call_many(Trace::NOTE, &events).await.into_result().unwrap();
                } else {
                    silo.topic(NOTES).publish_many(&events).await.into_result().unwrap();
                }
                all.extend(events);
                silo.advance_event_time(40 * round + rng.u64(..=40)).await.unwrap();
            }
            silo.advance_event_time(u64::MAX).await.unwrap();
            assert_eq!(states(&silo).await, model(&all), "seed {seed}");
            silo.shutdown().await.unwrap();
        }
    }

    async fn an_event_waits_for_the_watermark_to_pass_it_and_a_timer_to_reach_it(device: Device) {
        let silo = builder(device).resident::<Trace>().resident::<Digest>().start().await.unwrap();
        let hash = async || silo.peek::<Trace>(1).await.unwrap().map(|trace| trace.hash);
        silo.grain::<Trace>(1).note(Event { time: 10, rank: 0, value: 5 }).await.unwrap();
        let noted = mix(0, 5010);
        for (watermark, expected) in [(10, None), (11, Some(noted)), (14, Some(noted)), (15, Some(mix(noted, 15))), (3, Some(mix(noted, 15)))] {
            silo.advance_event_time(watermark).await.unwrap();
            assert_eq!(hash().await, expected, "{watermark}");
        }
        assert_eq!(keys::<Digest>(&silo).await, [0; 0]);
        // A late one runs at once, and so does the timer that it sets.
        silo.grain::<Trace>(2).note(Event { time: 1, rank: 0, value: 1 }).await.unwrap();
        super::eventually(async || keys::<Digest>(&silo).await == [2]).await;
    }

    async fn timers_make_room_in_a_full_table(device: Device) {
        let silo = builder(device).resident_with::<Trace>(ResidentOptions::volatile().capacity(10)).resident::<Digest>();
        let silo = silo.timeout(Duration::from_secs(20)).start().await.unwrap();
        let events = Vec::from_iter((0..100).map(|key| (key, Event { time: 8 * key, rank: 0, value: 4 })));
        silo.call_many(Trace::NOTE, &events).await.into_result().unwrap();
        silo.advance_event_time(1000).await.unwrap();
        assert_eq!(states(&silo).await, model(&events));
    }

    async fn a_timer_waits_for_all_that_earlier_ones_cause(device: Device) {
        let silo = builder(device).resident::<Relay>().grain::<Courier>();
        let silo = silo.subscribe(&PASSES, Subscriber::grain(Courier::CARRY, 0)).start().await.unwrap();
        let mut totals = silo.topic(TOTALS).stream().await.unwrap();
        silo.call_many(Relay::WAKE_AT, &Vec::from_iter((0..10).map(|key| (key, (100 + key, 1))))).await.into_result().unwrap();
        silo.advance_event_time(1000).await.unwrap();
        assert_eq!(waiting(&mut totals).await, Vec::from_iter(1..=10));
    }
}

#[tokio::test]
async fn events_that_wait_are_stored() {
    let setup = |silo: warpgrain::SiloBuilder| {
        silo.resident_with::<Trace>(ResidentOptions::checkpointed())
            .resident_with::<Digest>(ResidentOptions::checkpointed())
    };
    let (mut silo, mut rng, mut all) =
        (TestSilo::start(setup).await.unwrap(), fastrand::Rng::with_seed(3), Vec::new());
    for round in 0..4 {
        let events = events(&mut rng, 40 * round);
        silo.call_many(Trace::NOTE, &events).await.into_result().unwrap();
        all.extend(events);
        silo.advance_event_time(40 * round + 20).await.unwrap();
        if round % 2 == 0 {
            silo.save().await.unwrap();
            silo.advance_event_time(40 * round + 40).await.unwrap();
            silo.crash().await.unwrap();
        } else {
            silo.restart().await.unwrap();
        }
    }
    silo.advance_event_time(u64::MAX).await.unwrap();
    assert_eq!(states(&silo).await, model(&all));
}

#[tokio::test]
async fn events_that_find_no_room_do_not_stop_time() {
    let silo =
        builder(Device::Cpu).resident_with::<Digest>(ResidentOptions::volatile().capacity(2));
    let silo = silo
        .stall_timeout(Duration::from_millis(50))
        .timeout(Duration::from_secs(20))
        .start()
        .await
        .unwrap();
    let events = Vec::from_iter((0..3).map(|key| (key, Event { time: key, rank: 0, value: 1 })));
    silo.call_many(Digest::ADD, &events).await.into_result().unwrap();
    silo.advance_event_time(10).await.unwrap();
    assert_eq!(
        (keys::<Digest>(&silo).await.len(), silo.dead_letters().list(10).await.unwrap().len()),
        (2, 1)
    );
}

#[tokio::test]
async fn a_stage_runs_no_further_ahead_than_the_next_has_room() {
    let silo = builder(Device::Cpu)
        .spill_bytes(256 << 10)
        .resident::<Trace>()
        .resident::<Digest>()
        .start()
        .await
        .unwrap();
    // What their timers send is twice as much as may wait.
    let events = Vec::from_iter(
        (0..12_000).map(|key| (key, Event { time: key, rank: 0, value: 1_000_000 + 3 * key })),
    );
    for some in events.chunks(1000) {
        silo.call_many(Trace::NOTE, some).await.into_result().unwrap();
        silo.advance_event_time(some[999].1.time + 1).await.unwrap();
    }
    silo.advance_event_time(u64::MAX).await.unwrap();
    silo.settle().await.unwrap();
    assert_eq!(keys::<Trace>(&silo).await, [0; 0]);
}

#[tokio::test]
async fn past_their_budget_they_are_refused() {
    let silo =
        builder(Device::Cpu).spill_bytes(64 << 10).resident::<Digest>().start().await.unwrap();
    let events = vec![(1, Event { time: 5, rank: 0, value: 0 }); 2000];
    let error = silo.call_many(Digest::ADD, &events).await.into_result().unwrap_err();
    assert!(matches!(error.kind(), warpgrain::CallErrorKind::Overloaded(_)), "{error}");
    silo.advance_event_time(6).await.unwrap();
    silo.grain::<Digest>(1).add(Event { time: 9, rank: 0, value: 0 }).await.unwrap();
}

#[tokio::test]
async fn a_method_that_would_reply_or_takes_more_is_refused() {
    let error = builder(Device::Cpu).resident::<Wordy>().start().await.unwrap_err();
    assert!(error.to_string().contains("`Wordy::tell` takes more than its `Event`"), "{error}");
    let error = builder(Device::Cpu).resident::<Eager>().start().await.unwrap_err();
    assert!(error.to_string().contains("`Eager::ask` takes an `Event`"), "{error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_order_holds_across_nodes_that_join_and_leave_postgres() {
    warpgrain_tests::within(180, async || {
        for is_stored in [true, false] {
            let url = warpgrain_tests::postgres::url();
            let start = async || {
                let silo = match is_stored {
                    true => builder(Device::Cpu)
                        .resident_with::<Trace>(ResidentOptions::checkpointed())
                        .resident_with::<Digest>(ResidentOptions::checkpointed()),
                    false => builder(Device::Cpu).resident::<Trace>().resident::<Digest>(),
                };
                silo.cluster(cluster(&url).await).start().await.unwrap()
            };
            let (mut nodes, mut rng, mut all) =
                (vec![start().await, start().await], fastrand::Rng::with_seed(3), Vec::new());
            for round in 0..5 {
                let events = events(&mut rng, 40 * round);
                nodes[0].call_many(Trace::NOTE, &events).await.into_result().unwrap();
                all.extend(events);
                // Shards move while the watermark does, and then while events wait.
                let watermark = 40 * round + rng.u64(..=40);
                if round % 2 == 0 {
                    let (advanced, new) =
                        tokio::join!(nodes[1].advance_event_time(watermark), start());
                    advanced.unwrap();
                    nodes.push(new);
                } else {
                    let old = nodes.remove(0);
                    tokio::try_join!(nodes[1].advance_event_time(watermark), async {
                        old.shutdown().await.map_err(|error| panic!("{error}"))
                    })
                    .unwrap();
                }
            }
            nodes[2].advance_event_time(u64::MAX).await.unwrap();
            assert_eq!(states(&nodes[0]).await, model(&all), "stored: {is_stored}");
            futures::future::try_join_all(nodes.iter().map(Silo::shutdown)).await.unwrap();
        }
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn more_events_than_run_at_once_keep_their_order() {
    let mut rng = fastrand::Rng::with_seed(6);
    // By time, by rank, and as they came.
    for (times, ranks) in [(1000, 2), (1, u64::MAX), (1, 1)] {
        let silo =
            builder(Device::Cpu).resident::<Trace>().resident::<Digest>().start().await.unwrap();
        let event = |_| {
            (
                rng.u64(..60),
                Event {
                    time: 5 + rng.u64(..times),
                    rank: rng.u64(..ranks),
                    value: 2000 + rng.u64(..12),
                },
            )
        };
        let events = Vec::from_iter((0..100_000).map(event));
        silo.call_many(Trace::NOTE, &events).await.into_result().unwrap();
        silo.advance_event_time(u64::MAX).await.unwrap();
        assert_eq!(states(&silo).await, model(&events), "{times} times, {ranks} ranks");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_leaves_the_records_of_waiting_events_alone() {
    use warpgrain::store::Store;
    let store = std::sync::Arc::new(warpgrain::store::MemoryStore::new());
    let start = async || {
        let silo = builder(Device::Cpu)
            .store(store.clone())
            .resident_with::<Trace>(ResidentOptions::checkpointed());
        silo.resident_with::<Digest>(ResidentOptions::checkpointed()).start().await.unwrap()
    };
    let records = async || store.scan("warpgrain.outbox", &[], 10_000).await.unwrap();
    let (silo, mut rng, mut all) = (start().await, fastrand::Rng::with_seed(4), Vec::new());
    // The first two share times and ranks.
    for time in [0, 30, 1000] {
        let (events, before) = (events(&mut rng, time), records().await);
        silo.call_many(Trace::NOTE, &events).await.into_result().unwrap();
        silo.save().await.unwrap();
        all.extend(events);
        let after = records().await;
        assert!(after.len() > before.len() && before.iter().all(|record| after.contains(record)));
    }
    silo.advance_event_time(20).await.unwrap();
    silo.shutdown().await.unwrap();
    let silo = start().await;
    silo.advance_event_time(u64::MAX).await.unwrap();
    silo.save().await.unwrap();
    assert_eq!((states(&silo).await, records().await.len()), (model(&all), 0));
}
