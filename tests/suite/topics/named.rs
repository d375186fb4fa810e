//! Named streams keep their messages until they are acknowledged.

use std::time::Duration;

use futures::FutureExt;
use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{
    CallErrorKind, Context, DeviceData, NamedStream, Overflow, Overload, QueueOptions,
    ResidentOptions, Silo, SiloBuilder, Topic, Turn, grain, resident,
};

use super::pair_and_client;
use crate::host::check;

const COUNTS: Topic<u64> = Topic::new("counts");
const FULL: &CallErrorKind = &CallErrorKind::Overloaded(Overload::Receiver);

#[derive(Default)]
struct Clerk(u64);

#[grain(durable = 0)]
impl Clerk {
    async fn count(&mut self, cx: &Context<Self>) -> u64 {
        self.0 += 1;
        cx.topic(COUNTS).publish(self.0).await.unwrap();
        self.0
    }
}

#[derive(Default, DeviceData)]
struct Meter(u64);

#[resident]
impl Meter {
    fn count(&mut self, turn: &mut Turn) -> u64 {
        self.0 += 1;
        turn.publish(COUNTS, self.0);
        self.0
    }
}

fn office(silo: SiloBuilder) -> SiloBuilder {
    silo.named_streams()
        .grain::<Clerk>()
        .resident_with::<Meter>(ResidentOptions::durable().capacity(16))
}

async fn open(silo: &Silo, capacity: usize, overflow: Overflow) -> NamedStream<u64> {
    let options = QueueOptions::new().capacity(capacity).overflow(overflow);
    silo.topic(COUNTS).named_stream_with("audit", options).await.unwrap()
}

/// The positions and messages of the next `count`.
async fn read(stream: &mut NamedStream<u64>, count: usize) -> Vec<(u64, u64)> {
    let mut entries = Vec::new();
    while entries.len() < count {
        let left = count - entries.len();
        assert_ne!(stream.recv_many(&mut entries, left).await.unwrap(), 0);
    }
    entries.into_iter().map(|entry| (entry.position, entry.message)).collect()
}

fn numbers(all: std::ops::RangeInclusive<u64>) -> Vec<((), u64)> {
    all.map(|number| ((), number)).collect()
}

#[test]
fn a_reader_goes_on_after_what_it_has_acknowledged() {
    check(async || {
        let mut silo = TestSilo::start(office).await.unwrap();
        drop(open(&silo, 100, Overflow::Wait).await);
        for round in 0..4 {
            silo.grain::<Clerk>(0).count().await.unwrap();
            silo.grain::<Clerk>(0).count().await.unwrap();
            silo.crash().await.unwrap();
            let mut audit = open(&silo, 100, Overflow::Wait).await;
            assert_eq!(
                read(&mut audit, round + 2).await,
                Vec::from_iter((round as u64 + 1..=2 * round as u64 + 2).map(|it| (it, it)))
            );
            audit.acknowledge(round as u64 + 1).await.unwrap();
        }
        let mut audit = open(&silo, 100, Overflow::Wait).await;
        assert!(audit.acknowledge(9).await.unwrap_err().to_string().contains("its last is 8"));
        audit.acknowledge(8).await.unwrap();

        // A resident grain's messages come in order and once, also to a reader that waits for them.
        assert!(audit.recv().now_or_never().is_none());
        silo.call_many(Meter::COUNT, &[(0, ()); 50]).await.into_result().unwrap();
        assert_eq!(read(&mut audit, 20).await, Vec::from_iter((9..).zip(1..=20)));
        audit.acknowledge(28).await.unwrap();
        silo.grain::<Meter>(0).count().await.unwrap();
        silo.crash().await.unwrap();
        assert!(
            audit.recv_many(&mut Vec::new(), 100).await.is_ok() && audit.recv().await.is_none()
        );
        let mut audit = open(&silo, 100, Overflow::Wait).await;
        assert_eq!(read(&mut audit, 31).await, Vec::from_iter((29..).zip(21..=51)));
    });
}

#[test]
fn reading_waits_out_a_store_that_fails() {
    check(async || {
        let silo = TestSilo::start(office).await.unwrap();
        let mut audit = open(&silo, 100, Overflow::Wait).await;
        silo.topic(COUNTS).publish(7).await.unwrap();
        silo.store().fail_next(StoreFault::RefuseRead);
        assert_eq!(read(&mut audit, 1).await, [(1, 7)]);
    });
}

#[test]
fn it_can_hear_several_topics_and_be_deleted() {
    check(async || {
        let mut silo = TestSilo::start(office).await.unwrap();
        let others = Topic::<u64>::new("others.*");
        drop(silo.topic(&others).named_stream("audit").await.unwrap());
        let mut audit = open(&silo, 100, Overflow::Wait).await;
        silo.topic(Topic::<u64>::new("others.a")).publish(1).await.unwrap();
        audit.unsubscribe(&others).await.unwrap();
        assert_eq!(silo.topic(Topic::<u64>::new("others.a")).publish(2).await.unwrap(), 0);
        silo.topic(COUNTS).publish(3).await.unwrap();
        assert_eq!(&*audit.recv().await.unwrap().unwrap().topic, "others.a");
        assert_eq!(read(&mut audit, 1).await, [(2, 3)]);

        let texts = Topic::<String>::new("texts");
        let error = silo.topic(&texts).named_stream("audit").await.unwrap_err();
        assert!(error.to_string().contains("other types"), "{error}");
        silo.delete_stream("audit").await.unwrap();
        assert!(audit.recv().await.is_none());
        silo.crash().await.unwrap();
        assert_eq!(silo.topic(COUNTS).publish(4).await.unwrap(), 0);
        let mut audit = silo.topic(&texts).named_stream("audit").await.unwrap();
        silo.topic(&texts).publish("new".into()).await.unwrap();
        assert_eq!(audit.recv().await.unwrap().unwrap().message, "new");

        let error = silo.topic(&texts).named_stream("").await.unwrap_err();
        assert!(error.to_string().contains("between 1 and 512"), "{error}");
        let bare = TestSilo::start(|silo| silo).await.unwrap();
        let error = bare.topic(&texts).named_stream("audit").await.unwrap_err();
        assert!(error.to_string().contains(".named_streams()"), "{error}");
    });
}

#[test]
fn a_reader_of_a_deleted_one_cannot_touch_the_next_of_its_name() {
    check(async || {
        let silo = TestSilo::start(office).await.unwrap();
        let mut old = open(&silo, 100, Overflow::Wait).await;
        silo.delete_stream("audit").await.unwrap();
        let mut new = open(&silo, 100, Overflow::Wait).await;
        silo.topic(COUNTS).publish(7).await.unwrap();
        assert!(old.acknowledge(1).await.unwrap_err().to_string().contains("deleted"));
        assert!(old.recv().await.is_none());
        assert_eq!(read(&mut new, 1).await, [(1, 7)]);
    });
}

#[test]
fn deleting_one_ends_at_the_handles_timeout() {
    check(async || {
        let silo = TestSilo::start(office).await.unwrap();
        drop(open(&silo, 100, Overflow::Wait).await);
        silo.store().fail_all(StoreFault::Hang);
        let soon = Duration::from_millis(30);
        let error = silo.with_timeout(soon).delete_stream("audit").await.unwrap_err();
        assert_eq!(error.kind(), &CallErrorKind::Timeout(soon));
    });
}

/// `reader` has the stream, which holds four messages, and `publisher` sends it ten.
async fn policies_hold(publisher: &Silo, reader: &Silo) {
    for (overflow, kept) in
        [(Overflow::Refuse, 1..=4), (Overflow::DropNewest, 1..=4), (Overflow::DropOldest, 7..=10)]
    {
        let mut audit = open(reader, 4, overflow).await;
        let mut outcomes =
            Vec::from_iter(publisher.topic(COUNTS).publish_many(&numbers(1..=7)).await.iter());
        outcomes.extend(publisher.topic(COUNTS).publish_many(&numbers(8..=10)).await.iter());
        let refused = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
        assert!(refused.iter().all(|error| error.kind() == FULL));
        assert!(read(&mut audit, 4).await.iter().map(|it| it.1).eq(kept), "{overflow:?}");
        let lost = if overflow == Overflow::Refuse { (6, 0) } else { (0, 6) };
        assert_eq!((refused.len(), audit.dropped()), lost);
        reader.delete_stream("audit").await.unwrap();
    }

    let mut audit = open(reader, 4, Overflow::Wait).await;
    publisher.topic(COUNTS).publish_many(&numbers(1..=4)).await.into_result().unwrap();
    let fifth = tokio::spawn(publisher.topic(COUNTS).publish(5));
    assert_eq!(read(&mut audit, 5).await.len(), 5);
    let sixth = tokio::spawn(publisher.grain::<Clerk>(0).count());
    assert_eq!(read(&mut audit, 1).await, [(6, 1)]);
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(!fifth.is_finished() && !sixth.is_finished());
    audit.acknowledge(2).await.unwrap();
    assert_eq!((fifth.await.unwrap().unwrap(), sixth.await.unwrap().unwrap()), (1, 1));
}

fn patient(silo: SiloBuilder) -> SiloBuilder {
    office(silo).stall_timeout(Duration::from_secs(600))
}

#[test]
fn a_full_stream_waits_refuses_or_drops_as_it_chose() {
    check(async || {
        let silo = TestSilo::start(patient).await.unwrap();
        policies_hold(&silo, &silo).await;
        assert_eq!(silo.stats().await.unwrap().dropped, 12);

        // Once nothing has been acknowledged for too long, callers fail. A stored message is still taken.
        silo.advance(Duration::from_secs(600)).await;
        assert_eq!(silo.topic(COUNTS).publish(0).await.unwrap_err().kind(), FULL);
        let mut audit = open(&silo, 5, Overflow::Refuse).await;
        silo.grain::<Clerk>(0).count().await.unwrap();
        silo.settle().await.unwrap();
        // One that a stream refuses is a dead letter.
        silo.grain::<Clerk>(0).count().await.unwrap();
        _ = silo.settle().await;
        let letter = silo.dead_letters().list(10).await.unwrap().pop().unwrap();
        audit.acknowledge(7).await.unwrap();
        silo.dead_letters().resend(&letter).await.unwrap();
        assert_eq!(read(&mut audit, 1).await, [(8, 3)]);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_client_reads_one_while_its_node_leaves_postgres() {
    warpgrain_tests::within(180, async || {
        let [a, b, client] = pair_and_client(patient).await;
        policies_hold(&a, &client).await;
        // Some of these are on each node.
        let names = Vec::from_iter((0..8).map(|number| format!("reader {number}")));
        let mut readers = Vec::new();
        client.delete_stream("audit").await.unwrap();
        for name in &names {
            readers.push(client.topic(COUNTS).named_stream(name).await.unwrap());
        }
        let read_all = futures::future::join_all(readers.iter_mut().map(|reader| read(reader, 20)));
        let count = async {
            for _ in 0..20 {
                b.grain::<Clerk>(1).count().await.unwrap();
            }
        };
        let (all, (), left) = tokio::join!(read_all, count, a.shutdown());
        left.unwrap();
        assert!(all.iter().all(|read| read.iter().copied().eq((1..=20).zip(1..))));
    });
}
