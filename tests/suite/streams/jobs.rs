//! Jobs and sinks on a lone silo.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use warpgrain::job::{Job, JobError, Route, check_source};
use warpgrain::testing::TestSilo;
use warpgrain::{Device, DeviceData, Event, QueueOptions, ResidentOptions, Topic, resident};
use warpgrain_tests::{on_both_devices, on_emulator};

use super::feed::{Echo, Feed, List, SEEN, next, stored};
use super::{builder, eventually, waiting};

const LATE: Topic<u64> = Topic::new("late");

/// Hashes of its events and of its other messages, which depend on their order.
#[derive(DeviceData, Default)]
struct Trace([u64; 2]);

#[resident]
impl Trace {
    fn short_event(&mut self, event: Event<u32>) {
        self.0[0] = self.0[0].wrapping_mul(31).wrapping_add(event.value as u64);
    }

    fn long_event(&mut self, event: Event<u64>) {
        self.0[0] = self.0[0].wrapping_mul(31).wrapping_add(event.value);
    }

    fn short(&mut self, value: u32) {
        self.0[1] = self.0[1].wrapping_mul(31).wrapping_add(value as u64);
    }

    fn long(&mut self, value: u64) {
        self.0[1] = self.0[1].wrapping_mul(31).wrapping_add(value);
    }

    fn hashes(&self) -> [u64; 2] {
        self.0
    }
}

on_both_devices! {
    async fn a_grain_gets_the_records_of_one_time_in_their_order_across_methods(device: Device) {
        let (count, keys) = if on_emulator() { (4000, 100) } else { (60_000, 3000) };
        let draw = move |record: u64| {
            let mut rng = fastrand::Rng::with_seed(record);
            (if rng.u8(..8) == 0 { 0 } else { rng.u64(..keys) }, rng.usize(..4))
        };
        let (silo, feed) = (builder(device).resident::<Trace>().start().await.unwrap(), Feed::new(1, count / 4));
        feed.add(0, 0..count as u64);
        feed.end();
        let job = Job::new("trace", feed, move |record, to: &mut Route| match draw(record) {
            (key, 0) => to.event(Trace::SHORT_EVENT, key, record as u32),
            (key, 1) => to.event(Trace::LONG_EVENT, key, record),
            (key, 2) => to.send(Trace::SHORT, key, record as u32),
            (key, _) => to.send(Trace::LONG, key, record),
        });
        let job = job.event_time(move |record| record * 3 / count as u64, 1);
        silo.start_job(job).await.unwrap().finished().await.unwrap();

        let mut expected = vec![[0_u64; 2]; keys as usize];
        for (record, (key, method)) in (0..count as u64).map(|record| (record, draw(record))) {
            let hash = &mut expected[key as usize][method / 2];
            *hash = hash.wrapping_mul(31).wrapping_add(record);
        }
        let all = Vec::from_iter((0..keys).map(|key| (key, ())));
        assert!(silo.call_many(Trace::HASHES, &all).await.into_result().unwrap() == expected);
    }

    async fn event_time_is_that_of_the_slowest_partition(device: Device) {
        let (silo, feed) = (builder(device).resident::<Echo>().start().await.unwrap(), Feed::new(2, 2));
        let (mut seen, mut late) = (silo.topic(SEEN).stream().await.unwrap(), silo.topic(LATE).stream().await.unwrap());
        let job = silo.start_job(feed.job(10).late(silo.topic(LATE).publisher())).await.unwrap();
        feed.add(0, [50, 40, 39, 100]);
        eventually(async || job.counts().records == 3).await;
        silo.settle().await.unwrap();
        assert_eq!((waiting(&mut seen).await, waiting(&mut late).await), (vec![], vec![39]));
        feed.add(1, [5, 45, 60]);
        assert_eq!(next(&mut seen).await, [5, 40, 45]);
        feed.end();
        let counts = job.finished().await.unwrap();
        assert_eq!((waiting(&mut seen).await, counts.records, counts.late), (vec![50, 60, 100], 6, 1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_record_reaches_the_sink_once_through_crashes() {
    let (feed, list, mut rng) = (Feed::new(3, 40), List::default(), fastrand::Rng::with_seed(1));
    let mut silo = TestSilo::start(stored).await.unwrap();
    list.fails.store(true, SeqCst);
    for round in 0..=12 {
        let writing = silo
            .topic(SEEN)
            .named_stream("list")
            .await
            .unwrap()
            .write_to(list.clone())
            .await
            .unwrap();
        let job = silo.start_job(feed.job(30)).await.unwrap();
        if round == 12 {
            feed.end();
            assert_eq!(job.finished().await.unwrap().records, 7200);
            writing.flush().await.unwrap();
            break;
        }
        for part in 0..30 {
            let mut times = Vec::from_iter(600 * round + 20 * part..600 * round + 20 * part + 20);
            rng.shuffle(&mut times);
            feed.add(part as usize % 3, times);
        }
        tokio::time::sleep(Duration::from_micros(rng.u64(..40_000))).await;
        if round % 4 == 3 {
            silo.restart().await.unwrap()
        } else {
            silo.crash().await.unwrap()
        }
        assert!(matches!(job.finished().await, Err(JobError::Stopped(_))));
    }
    assert_eq!(*list.messages.lock().unwrap(), Vec::from_iter(0..7200));
    assert_eq!(check_source(&feed).await.concat().len(), 7200);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_partition_is_passed_for_good_but_one_that_is_down_is_not() {
    let (feed, mut silo) = (Feed::new(3, 10), TestSilo::start(stored).await.unwrap());
    let mut seen = silo.topic(SEEN).stream().await.unwrap();
    feed.partitions[2].is_down.store(true, SeqCst);
    feed.add(0, [10, 50]);
    feed.add(2, [5, 30]);
    let job = silo.start_job(feed.job(0).idle_after(Duration::from_millis(20))).await.unwrap();
    eventually(async || job.counts().records == 2).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(waiting(&mut seen).await, [0; 0]);
    feed.partitions[2].is_down.store(false, SeqCst);
    assert_eq!(next(&mut seen).await, [5, 10, 30]);

    silo.save().await.unwrap();
    silo.crash().await.unwrap();
    feed.add(1, [20, 50]);
    feed.end();
    let counts = silo.start_job(feed.job(0).drop_late()).await.unwrap().finished().await.unwrap();
    assert_eq!((counts.records, counts.late), (5, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_record_ends_the_job_and_is_read_again() {
    let (feed, mut silo) = (Feed::new(1, 10), TestSilo::start(stored).await.unwrap());
    feed.add(0, [10, 20, 1 << 60, 30, 40]);
    feed.end();
    let error = silo.start_job(feed.job(5)).await.unwrap().finished().await.unwrap_err();
    assert!(
        matches!(error, JobError::Late { time: 30, watermark, .. } if watermark == (1 << 60) - 5),
        "{error}"
    );

    silo.restart().await.unwrap();
    let mut seen = silo.topic(SEEN).stream().await.unwrap();
    let mut late = silo.topic(LATE).stream().await.unwrap();
    let job = feed.job(5).event_time(|&time| if time < 1000 { time } else { 0 }, 5);
    let job = silo.start_job(job.late(silo.topic(LATE).publisher())).await.unwrap();
    assert_eq!(job.finished().await.unwrap().records, 4);
    assert_eq!(
        (waiting(&mut seen).await, waiting(&mut late).await),
        (vec![10, 20, 30, 40], vec![1 << 60])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_that_waits_to_be_routed_is_not_idle() {
    let partitions = 24 * std::thread::available_parallelism().unwrap().get();
    let (silo, feed) =
        (builder(Device::Cpu).resident::<Echo>().start().await.unwrap(), Feed::new(partitions, 1));
    feed.add(0, [10, 20]);
    (1..partitions).for_each(|partition| feed.add(partition, [1000, 2000]));
    feed.end();
    let job = Job::new("slow", feed, |time, to: &mut Route| {
        std::thread::sleep(Duration::from_millis(50));
        to.event(Echo::SEE, 0, time);
    });
    let job = job.event_time(|time| *time, 0).idle_after(Duration::from_millis(500));
    let counts = silo.start_job(job).await.unwrap().finished().await.unwrap();
    assert_eq!((counts.records, counts.late), (2 * partitions as u64, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_sink_slows_the_source() {
    const ALL: usize = 400_000;
    let (feed, list) = (Feed::new(1, 1000), List::default());
    let silo = TestSilo::start(|silo| {
        stored(silo).spill_bytes(4 << 20).stall_timeout(Duration::from_millis(20))
    })
    .await
    .unwrap();
    feed.add(0, 0..ALL as u64);
    feed.end();
    list.is_stuck.store(true, SeqCst);
    let stream = silo
        .topic(SEEN)
        .named_stream_with("list", QueueOptions::new().capacity(50_000))
        .await
        .unwrap();
    let writing = stream.write_to(list.clone()).await.unwrap();
    let job = silo.start_job(feed.job(0)).await.unwrap();
    let (read, mut before) = (|| feed.partitions[0].read.load(SeqCst), 0);
    while read() < 50_000 || std::mem::replace(&mut before, read()) != before {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    assert!(read() < ALL / 2, "{}", read());
    list.is_stuck.store(false, SeqCst);
    job.finished().await.unwrap();
    writing.flush().await.unwrap();
    assert!(list.messages.lock().unwrap().iter().copied().eq(0..ALL as u64));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_without_event_time_goes_on_with_a_source_that_has_grown() {
    let (feed, mut silo) = (Feed::new(1, 2), TestSilo::start(stored).await.unwrap());
    feed.end();
    for expected in [6, 12] {
        feed.add(0, [3, 1, 2]);
        let job =
            Job::new("sum", feed.clone(), |amount, to: &mut Route| to.send(Echo::COUNT, 1, amount));
        silo.start_job(job).await.unwrap().finished().await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(silo.peek::<Echo>(1).await.unwrap().unwrap().0, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_that_cannot_work_say_why() {
    let (feed, silo) =
        (Feed::new(1, 2), builder(Device::Cpu).resident::<Echo>().start().await.unwrap());
    feed.add(0, [1]);
    let named = |name: &str| {
        Job::new(name, feed.clone(), |time, to: &mut Route| to.event(Echo::SEE, 0, time))
    };
    let end = async |silo: &warpgrain::Silo, job| {
        async { silo.start_job(job).await?.finished().await }.await.unwrap_err().to_string()
    };
    silo.start_job(feed.job(0)).await.unwrap();
    for (job, cause) in [
        (feed.job(0), "has started \"feed\" before"),
        (named("second").event_time(|time| *time, 0), "moves this silo's event time"),
        (named("timeless"), "give it `event_time`"),
        (named(""), "its name has 0 bytes"),
        (Job::new("wild", feed.clone(), |_, _: &mut Route| panic!("on purpose")), "has panicked"),
    ] {
        let error = end(&silo, job).await;
        assert!(error.contains(cause), "{error}");
    }
    let tagged =
        builder(Device::Cpu).store(warpgrain::store::MemoryStore::new()).tagged_checkpoints();
    let tagged =
        tagged.resident_with::<Echo>(ResidentOptions::checkpointed()).start().await.unwrap();
    assert!(end(&tagged, feed.job(0)).await.contains("`tagged_checkpoints`"));

    // Each second count overflows, and then nothing may publish.
    let (failing, feed) = (
        builder(Device::Cpu).resident::<Echo>().dead_letter_bytes(1000).start().await.unwrap(),
        Feed::new(1, 100),
    );
    let route = |time, to: &mut Route| {
        to.send(Echo::COUNT, 1, u64::MAX);
        to.event(Echo::SEE, 0, time);
    };
    feed.add(0, 0..100);
    feed.end();
    let error =
        end(&failing, Job::new("failing", feed.clone(), route).event_time(|time| *time, 0)).await;
    assert!(error.contains("dead letters fill"), "{error}");

    let empty = builder(Device::Cpu).start().await.unwrap();
    assert!(end(&empty, feed.job(0)).await.contains("`Echo`, which is not registered"));
}

#[test]
fn a_partition_that_appears_is_read_from_its_stored_position() {
    warpgrain_tests::within(60, async || {
        let (feed, mut silo) = (Feed::new(2, 10), TestSilo::start(stored).await.unwrap());
        for (run, time) in [(0, 10), (1, 20)] {
            feed.shown.store(1, SeqCst);
            feed.add(0, [time]);
            let job = silo.start_job(feed.job(5)).await.unwrap();
            eventually(async || job.counts().records == 2 * run + 1).await;
            feed.add(1, [time - 1]);
            feed.shown.store(2, SeqCst);
            eventually(async || job.counts().records == 2 * run + 2).await;
            if run == 0 {
                silo.settle().await.unwrap();
                silo.restart().await.unwrap();
            } else {
                feed.end();
                let counts = job.finished().await.unwrap();
                assert_eq!((counts.records, counts.late), (4, 0));
            }
        }
        assert_eq!(silo.peek::<Echo>(0).await.unwrap().unwrap().0, 4);
    });
}

/// The ranks of its last events, by their values.
#[derive(DeviceData, Default)]
struct Ranks([u64; 2]);

#[resident]
impl Ranks {
    fn see(&mut self, event: Event<u64>) {
        self.0[event.value as usize % 2] = event.rank;
    }
}

#[test]
fn a_partition_keeps_its_rank_when_one_appears_whose_name_is_before_it() {
    warpgrain_tests::within(60, async || {
        let ranks = |silo: warpgrain::SiloBuilder| {
            silo.resident_with::<Ranks>(ResidentOptions::checkpointed())
        };
        let (feed, mut silo) = (Feed::new(11, 10), TestSilo::start(ranks).await.unwrap());
        let route = |time, to: &mut Route| to.event(Ranks::SEE, 0, time);
        let job = || Job::new("feed", feed.clone(), route).event_time(|time| *time, 5);
        feed.shown.store(3, SeqCst);
        feed.add(2, [10]);
        let first = silo.start_job(job()).await.unwrap();
        eventually(async || first.counts().records == 1).await;
        silo.settle().await.unwrap();
        silo.restart().await.unwrap();

        // The name "10" is before "2".
        feed.shown.store(11, SeqCst);
        feed.add(2, [20]);
        feed.add(10, [21]);
        feed.end();
        silo.start_job(job()).await.unwrap().finished().await.unwrap();
        assert_eq!(silo.peek::<Ranks>(0).await.unwrap().unwrap().0, [2, 3]);
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn volatile_grains_are_refused_where_a_restart_would_lose_records_or_repeat_rows() {
    let feed = Feed::new(1, 2);
    feed.add(0, [1]);
    feed.end();
    let run = async |silo: &TestSilo| silo.start_job(feed.job(0)).await.unwrap().finished().await;
    let is_refused = |ended| matches!(ended, Err(JobError::Refused(why)) if why.contains("`Echo`"));

    let volatile = |silo: warpgrain::SiloBuilder| silo.resident::<Echo>().named_streams();
    let with_positions =
        move |silo| volatile(silo).resident_with::<Trace>(ResidentOptions::checkpointed());
    assert!(is_refused(run(&TestSilo::start(with_positions).await.unwrap()).await));

    let mut silo = TestSilo::start(volatile).await.unwrap();
    silo.topic(LATE).named_stream("unrelated").await.unwrap();
    assert_eq!(run(&silo).await.unwrap().records, 1);
    silo.topic(SEEN).named_stream("rows").await.unwrap();
    silo.restart().await.unwrap();
    assert!(is_refused(run(&silo).await));
}
