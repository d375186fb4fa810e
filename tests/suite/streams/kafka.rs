//! The source and the sink for Kafka, on librdkafka's mock cluster or on the brokers in `WARPGRAIN_TEST_KAFKA`.

use std::collections::BTreeMap;
use std::time::Duration;

use warpgrain::job::rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use warpgrain::job::rdkafka::consumer::{BaseConsumer, Consumer};
use warpgrain::job::rdkafka::message::Headers;
use warpgrain::job::rdkafka::mocking::MockCluster;
use warpgrain::job::rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use warpgrain::job::rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use warpgrain::job::{
    ConnectorError, Job, KafkaSink, KafkaSource, Route, Source, check_sink, check_source,
};
use warpgrain::testing::TestSilo;
use warpgrain_tests::within;

use super::feed::{Echo, SEEN, stored};
use super::{eventually, read_all};

pub struct Kafka {
    mock: Option<MockCluster<'static, DefaultProducerContext>>,
    pub servers: String,
}

impl Kafka {
    pub fn start() -> Self {
        match std::env::var("WARPGRAIN_TEST_KAFKA") {
            Ok(servers) => Self { mock: None, servers },
            Err(_) => {
                let mock = MockCluster::new(1).unwrap();
                Self { servers: mock.bootstrap_servers(), mock: Some(mock) }
            }
        }
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::new()
            .set("bootstrap.servers", &self.servers)
            .set("fetch.wait.max.ms", "10")
            .clone()
    }

    pub async fn topic(&self, partitions: i32) -> String {
        let name = format!("warpgrain-test-{:x}", fastrand::u64(..));
        if let Some(mock) = &self.mock {
            mock.create_topic(&name, partitions, 1).unwrap();
        } else {
            let admin: AdminClient<_> = self.config().create().unwrap();
            let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(1));
            admin.create_topics([&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
        }
        name
    }

    pub async fn produce(&self, topic: &str, messages: impl IntoIterator<Item = (i32, String)>) {
        let producer: FutureProducer =
            self.config().set("enable.idempotence", "true").create().unwrap();
        let send = |(partition, text): (i32, String)| {
            producer
                .send_result(FutureRecord::<(), _>::to(topic).partition(partition).payload(&text))
                .unwrap()
        };
        for answer in Vec::from_iter(messages.into_iter().map(send)) {
            answer.await.unwrap().unwrap();
        }
    }

    /// The keys and values of a topic with one partition, in the order of their ids. A repeat must be the same.
    pub fn without_repeats(&self, topic: &str) -> Vec<(Option<String>, String)> {
        let consumer: BaseConsumer = self
            .config()
            .set("group.id", "test")
            .set("enable.partition.eof", "true")
            .create()
            .unwrap();
        let (mut list, mut all) = (TopicPartitionList::new(), BTreeMap::new());
        list.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
        consumer.assign(&list).unwrap();
        while let Some(Ok(message)) = consumer.poll(Duration::from_secs(20)) {
            let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
            let (header, record) = (
                message.headers().unwrap().get(0),
                (message.key().map(text), text(message.payload().unwrap())),
            );
            let id = text(header.value.unwrap());
            assert_eq!(header.key, "warpgrain-id");
            assert_eq!(*all.entry((id.len(), id)).or_insert(record.clone()), record);
        }
        all.into_values().collect()
    }
}

#[test]
fn both_conform() {
    within(120, async || {
        let kafka = Kafka::start();
        let (from, to) = (kafka.topic(3).await, kafka.topic(1).await);
        kafka
            .produce(
                &from,
                (0..3000).map(|it| (it % 2, it.to_string())).chain([(1, "nine".to_owned())]),
            )
            .await;
        let source = KafkaSource::new(kafka.config(), &from).bounded();
        assert_eq!(
            check_source::<u64>(&source).await,
            [Vec::from_iter((0..3000).step_by(2)), (1..3000).step_by(2).collect(), vec![]]
        );
        let name = format!("{from}/0001");
        let bad = read_all::<u64>(&source, &name, None).await.unwrap().unreadable;
        assert!(
            bad.len() == 1 && bad[0].cause.starts_with(&format!("{name}, message 1500: ")),
            "{bad:?}"
        );

        check_sink(
            || KafkaSink::new(kafka.config(), &to).key(|number: &u64| (number % 2).to_string()),
            &Vec::from_iter(0..30),
        )
        .await;
        assert_eq!(
            kafka.without_repeats(&to),
            Vec::from_iter((0..30).map(|it| (Some((it % 2).to_string()), it.to_string())))
        );
    });
}

#[test]
fn a_lost_offset_and_a_bad_setting_are_refused() {
    within(120, async || {
        let kafka = Kafka::start();
        let topic = kafka.topic(1).await;
        let source = KafkaSource::new(kafka.config(), &topic).bounded();
        let read =
            read_all::<u64>(&source, &format!("{topic}/0000"), Some(&7_i64.to_le_bytes())).await;
        assert!(
            matches!(&read, Err(ConnectorError::Failed(why)) if why.contains("no longer has")),
            "{read:?}"
        );

        let source = KafkaSource::new(kafka.config().set("sasl.pasword", "secret").clone(), &topic);
        let error = Source::<u64>::partitions(&source).await.unwrap_err();
        assert!(
            matches!(&error, ConnectorError::Failed(why) if why.contains("sasl.pasword") && !why.contains("secret")),
            "{error}"
        );
        assert!(!format!("{source:?}").contains("secret"));
    });
}

#[test]
fn each_message_counts_once_through_crashes_and_an_outage() {
    within(120, async || {
        let (kafka, mut silo) = (Kafka::start(), TestSilo::start(stored).await.unwrap());
        let (from, to) = (kafka.topic(3).await, kafka.topic(1).await);
        for run in 0..=3 {
            let seen = silo.topic(SEEN).named_stream("out").await.unwrap();
            let writing = seen.write_to(KafkaSink::new(kafka.config(), &to)).await.unwrap();
            let source = KafkaSource::new(kafka.config(), &from);
            let job = Job::new(
                "echo",
                if run == 3 { source.bounded() } else { source },
                |time, to: &mut Route| to.event(Echo::SEE, 0, time),
            );
            let job = silo.start_job(job.event_time(|time| *time, 0)).await.unwrap();
            if run == 3 {
                assert_eq!(job.finished().await.unwrap().records, 3000);
                writing.flush().await.unwrap();
                break;
            }
            if let Some(mock) = kafka.mock.as_ref().filter(|_| run == 1) {
                mock.broker_down(1).unwrap();
                tokio::time::sleep(Duration::from_millis(300)).await;
                mock.broker_up(1).unwrap();
            }
            kafka
                .produce(&from, (1000 * run..1000 * run + 1000).map(|it| (it % 3, it.to_string())))
                .await;
            eventually(async || job.counts().records > 1000 * run as u64).await;
            silo.crash().await.unwrap();
        }
        assert_eq!(
            kafka.without_repeats(&to),
            Vec::from_iter((0..3000).map(|it| (None, it.to_string())))
        );
    });
}
