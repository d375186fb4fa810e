//! The source and the sink for NATS JetStream.

use std::time::Duration;

use warpgrain::job::async_nats::jetstream::{self, stream::Config, stream::RetentionPolicy};
use warpgrain::job::{
    ConnectorError, Job, NatsSink, NatsSource, Route, Sink, check_sink, check_source,
};
use warpgrain::testing::TestSilo;
use warpgrain_tests::nats::Nats;
use warpgrain_tests::within;

use super::feed::{Echo, SEEN, stored};
use super::{eventually, read_all};

fn numbers(subject: &str, numbers: std::ops::Range<u64>) -> impl Iterator<Item = (String, String)> {
    numbers.map(move |number| (subject.to_owned(), number.to_string()))
}

async fn bounded<const N: usize>(nats: &Nats, subjects: [&str; N]) -> NatsSource {
    NatsSource::new(nats.client().await, subjects).bounded()
}

#[test]
#[ignore = "needs nats-server: see tests/run"]
fn both_conform() {
    within(120, async || {
        let nats = Nats::start();
        nats.stream("in", Config::default()).await;
        let texts =
            (0..9000).map(|number: u64| (format!("in.{}", number % 3 / 2), number.to_string()));
        nats.publish(
            texts.chain([
                ("in.1".into(), "\u{FEFF}9002\r\n".into()),
                ("in.1".into(), "nine".into()),
            ]),
        )
        .await;
        let source = bounded(&nats, ["in.0", "in.1", "in.none"]).await;
        let expected = [
            Vec::from_iter((0..9000).filter(|it| it % 3 < 2)),
            (2..9003).step_by(3).collect(),
            vec![],
        ];
        assert_eq!(check_source::<u64>(&source).await, expected);
        let bad = read_all::<u64>(&source, "in.1", None).await.unwrap().unreadable;
        assert!(
            bad.len() == 1
                && bad[0].bytes == b"nine"
                && bad[0].cause.starts_with("in.1, message 9002: "),
            "{bad:?}"
        );

        // Large ones end a chunk by their bytes.
        let (client, texts) = (
            nats.client().await,
            Vec::from_iter((0..12).map(|it| format!("{it}{}", "x".repeat(900_000)))),
        );
        check_sink(|| NatsSink::new(client.clone(), "in.out"), &texts).await;
        assert!(read_all::<String>(&source, "in.out", None).await.unwrap().records == texts);
    });
}

#[test]
#[ignore = "needs nats-server: see tests/run"]
fn what_would_lose_messages_is_refused() {
    within(120, async || {
        let nats = Nats::start();
        let failure = async |subject, position: Option<&[u8]>| {
            let read = read_all::<u64>(&bounded(&nats, [subject]).await, subject, position).await;
            let Err(ConnectorError::Failed(why)) = read else { panic!("{subject}: {read:?}") };
            why
        };
        assert!(failure("short.a", None).await.contains("no JetStream stream"));
        nats.stream("queue", Config { retention: RetentionPolicy::WorkQueue, ..Config::default() })
            .await;
        assert!(failure("queue.a", None).await.contains("retention"));

        nats.stream("last", Config { max_messages_per_subject: 5, ..Config::default() }).await;
        assert!(failure("last.a", None).await.contains("limits each subject"));

        nats.stream("short", Config { max_messages: 10, ..Config::default() }).await;
        nats.publish(numbers("short.a", 0..20)).await;
        let source = bounded(&nats, ["short.a"]).await;
        // A new job starts with whatever is left.
        let mut new = warpgrain::job::Source::<u64>::open(&source, "short.a", None).await.unwrap();
        nats.publish(numbers("short.a", 20..25)).await;
        assert_eq!(new.read().await.unwrap().unwrap().records[0], 15);
        let first = read_all::<u64>(&source, "short.a", None).await.unwrap();
        assert_eq!(first.records, Vec::from_iter(15..25));
        let mut open =
            warpgrain::job::Source::<u64>::open(&source, "short.a", Some(&first.position))
                .await
                .unwrap();
        nats.publish(numbers("short.a", 25..37)).await;
        assert!(open.read().await.unwrap_err().to_string().contains("dropped messages 26 to 27"));
        assert!(
            failure("short.a", Some(&first.position)).await.contains("dropped messages 26 to 27")
        );

        jetstream::new(nats.client().await).delete_stream("short").await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        nats.stream("short", Config::default()).await;
        nats.publish(numbers("short.a", 0..30)).await;
        assert!(failure("short.a", Some(&first.position)).await.contains("is not the one"));

        for (subject, cause) in [("nowhere", "no JetStream stream"), ("short.*", "no wildcard")] {
            let opened =
                Sink::<u64>::open(&mut NatsSink::new(nats.client().await, subject), None).await;
            assert!(
                matches!(&opened, Err(ConnectorError::Failed(why)) if why.contains(cause)),
                "{opened:?}"
            );
        }
    });
}

#[test]
#[ignore = "needs nats-server: see tests/run"]
fn a_job_outlasts_its_broker_and_a_quiet_subject_its_streams_limit() {
    within(120, async || {
        let (mut nats, mut silo) = (Nats::start(), TestSilo::start(stored).await.unwrap());
        nats.stream("in", Config { max_messages: 6000, ..Config::default() }).await;
        let (mut out, client) = (nats.stream("out", Config::default()).await, nats.client().await);
        for run in 0..2 {
            let seen = silo.topic(SEEN).named_stream("out").await.unwrap();
            seen.write_to(NatsSink::new(client.clone(), "out.seen")).await.unwrap();
            let source = NatsSource::new(client.clone(), ["in.busy", "in.quiet"]);
            let job = Job::new("echo", source, |time, to: &mut Route| to.event(Echo::SEE, 0, time));
            silo.start_job(job.event_time(|time| *time, 0).idle_after(Duration::from_millis(1500)))
                .await
                .unwrap();
            for end in [6000 * run + 3000, 6000 * run + 6000] {
                nats.publish(numbers("in.busy", end - 3000..end)).await;
                if end == 6000 {
                    nats.kill();
                    nats.resume();
                }
                eventually(async || {
                    out.info().await.is_ok_and(|info| info.state.messages >= end - 1)
                })
                .await;
            }
            silo.crash().await.unwrap();
        }
        let mut all = read_all::<u64>(&bounded(&nats, ["out.seen"]).await, "out.seen", None)
            .await
            .unwrap()
            .records;
        all.sort();
        assert_eq!(all, Vec::from_iter(0..11_999));
    });
}
