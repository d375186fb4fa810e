//! The queries from a broker to a broker, alone and on three nodes.

use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::Value;
use warpgrain::job::async_nats::{self, jetstream::stream::Config};
use warpgrain::job::{Job, NatsSink, NatsSource, Route};
use warpgrain::{Bridge, Device};
use warpgrain_samples::nexmark::{self, Args, LAG, Record, q4, q5, q8, q11, q17};
use warpgrain_tests::nats::Nats;
use warpgrain_tests::process::{again, given_directory};
use warpgrain_tests::{postgres, sized, within};

use super::batch::{assert_rows, batch, in_time, records};
use super::{QUERIES, QUERY, kill_until_it_ends};
use crate::streams::{builder, cluster, eventually, read_all};

const BROKER: &str = "WARPGRAIN_TEST_BROKER";
const STORE: &str = "WARPGRAIN_TEST_CLUSTER";

fn text(record: &Record) -> String {
    serde_json::to_string(record).unwrap()
}

async fn rows(nats: &Nats, subject: &str) -> Vec<u8> {
    let source = NatsSource::new(nats.client().await, [subject]).bounded();
    let rows = read_all::<Value>(&source, subject, None).await.unwrap().records;
    String::from_iter(rows.iter().map(Value::to_string)).into()
}

#[test]
#[ignore = "needs nats-server: see tests/run"]
fn each_row_reaches_nats_once_through_kill_9() {
    within(300, async || {
        if let Some(directory) = given_directory() {
            let (run, url) = (std::env::var(QUERY).unwrap(), std::env::var(BROKER).unwrap());
            let (from, to) =
                (Some(format!("{url}/in.all").into()), Some(format!("{url}/out.{run}").into()));
            let query = QUERIES[run.parse::<usize>().unwrap() % QUERIES.len()];
            let args = Args {
                query,
                from,
                to,
                store: Some(directory.join(run)),
                events: 0,
                bounded: true,
            };
            return nexmark::run(args, Bridge::new(Device::Cpu).unwrap(), Vec::new())
                .await
                .unwrap();
        }
        let (nats, directory, records) =
            (Nats::start(), tempfile::tempdir().unwrap(), records(3, 6000));
        nats.stream("in", Config::default()).await;
        nats.stream("out", Config::default()).await;
        nats.publish(records.iter().map(|record| ("in.all".to_owned(), text(record)))).await;
        let (mut kills, mut rng, mut run) = (0, fastrand::Rng::with_seed(3), 0);
        while kills < sized(10, 200) || run < QUERIES.len() {
            let mut command = again(directory.path(), "");
            kills += kill_until_it_ends(
                &mut rng,
                command.env(QUERY, run.to_string()).env(BROKER, nats.url()),
            )
            .await;
            assert_rows(
                QUERIES[run % QUERIES.len()],
                &rows(&nats, &format!("out.{run}")).await,
                &records,
            );
            run += 1;
        }
    });
}

#[cfg(feature = "kafka")]
#[test]
fn a_query_goes_from_kafka_to_kafka() {
    within(120, async || {
        let (kafka, records) = (crate::streams::kafka::Kafka::start(), records(4, 3000));
        let (from, to) = (kafka.topic(1).await, kafka.topic(1).await);
        kafka.produce(&from, records.iter().map(|record| (0, text(record)))).await;
        let url = |topic| Some(format!("kafka://{}/{topic}", kafka.servers).into());
        let args = Args {
            query: QUERIES[1],
            from: url(&from),
            to: url(&to),
            store: None,
            events: 0,
            bounded: true,
        };
        nexmark::run(args, Bridge::new(Device::Cpu).unwrap(), Vec::new()).await.unwrap();
        let rows = String::from_iter(kafka.without_repeats(&to).into_iter().map(|(_, row)| row));
        assert_rows(QUERIES[1], rows.as_bytes(), &records);
    });
}

const PARTITIONS: u64 = 8;

/// Runs all five queries, until its input is closed.
async fn serve() {
    let grains = [
        q4::QUERY.grains,
        q5::QUERY.grains,
        q8::QUERY.grains,
        q11::QUERY.grains,
        q17::QUERY.grains,
    ];
    let silo =
        grains.iter().fold(builder(Device::Cpu).named_streams(), |silo, add| add(silo, true));
    let cluster = cluster(&std::env::var(STORE).unwrap()).await.lease(Duration::from_secs(4));
    let silo = silo.cluster(cluster).start().await.unwrap();
    let options = async_nats::ConnectOptions::new().retry_on_initial_connect();
    let client = options.connect(std::env::var(BROKER).unwrap()).await.unwrap();
    macro_rules! write {
        ($($query:ident)*) => {$(
            let rows = silo.topic($query::QUERY.rows).named_stream(stringify!($query)).await.unwrap();
            rows.write_to(NatsSink::new(client.clone(), concat!("out.", stringify!($query)))).await.unwrap();
        )*};
    }
    write!(q4 q5 q8 q11 q17);
    let routes =
        [q4::QUERY.route, q5::QUERY.route, q8::QUERY.route, q11::QUERY.route, q17::QUERY.route];
    let source = NatsSource::new(client, (0..PARTITIONS).map(|it| format!("in.{it}")));
    let job = Job::new("all", source, move |record, to: &mut Route| {
        routes.iter().for_each(|route| route(record, to))
    });
    let job = silo.start_job(job.event_time(Record::time, LAG).drop_late()).await.unwrap();
    let closed = tokio::task::spawn_blocking(|| std::io::stdin().lines().count());
    tokio::select! {
        ended = job.finished() => panic!("{ended:?}"),
        _ = closed => {}
    }
}

/// A drop is `kill -9`.
struct Node(Child);

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs PostgreSQL and nats-server: see tests/run"]
fn three_nodes_give_each_row_once_while_one_dies_one_joins_and_nats_restarts_postgres() {
    within(300, async || {
        if given_directory().is_some() {
            return serve().await;
        }
        let (mut nats, url, records) =
            (Nats::start(), postgres::url(), in_time(&records(5, sized(6000, 200_000))));
        nats.stream("in", Config::default()).await;
        let (mut out, broker) = (nats.stream("out", Config::default()).await, nats.url());
        let start = || {
            Node(
                again(&std::env::temp_dir(), "")
                    .env(STORE, &url)
                    .env(BROKER, &broker)
                    .stdin(Stdio::piped())
                    .spawn()
                    .unwrap(),
            )
        };
        let (mut nodes, mut count) = (vec![start(), start(), start()], 0);
        let mut until = async |least: u64| {
            eventually(async || out.info().await.is_ok_and(|info| info.state.messages >= least))
                .await;
            out.cached_info().state.messages
        };
        // An auction's bids keep their order.
        let message = |record: &Record| {
            let (Record::Person { id, .. }
            | Record::Auction { id, .. }
            | Record::Bid { auction: id, .. }) = record;
            (format!("in.{}", id % PARTITIONS), text(record))
        };
        for (stage, part) in records.chunks(records.len().div_ceil(4)).enumerate() {
            nats.publish(part.iter().map(message)).await;
            // The first of this part's rows are out, and the others on their way.
            count = until(count + part.len() as u64 / 2).await;
            match stage {
                0 => drop(nodes.remove(0)),
                1 => nodes.push(start()),
                2 => {
                    nats.kill();
                    nats.resume();
                }
                _ => {}
            }
        }
        // These close all windows, and never run themselves.
        let last = |auction| Record::Bid { auction, bidder: 0, price: 0, time: 1 << 50 };
        nats.publish((0..PARTITIONS).map(|auction| message(&last(auction)))).await;
        until(QUERIES.iter().map(|&query| batch(query, &records).len() as u64).sum()).await;
        for query in QUERIES {
            assert_rows(
                query,
                &rows(&nats, &format!("out.{query:?}").to_lowercase()).await,
                &records,
            );
        }
    });
}
