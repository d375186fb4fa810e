//! Jobs and sinks on several nodes.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use warpgrain::job::{Job, JobError, JsonLinesSink, Route, Running, Writing};
use warpgrain::{Device, Silo};
use warpgrain_tests::proxy::{Link, Proxy};
use warpgrain_tests::{postgres, within};

use super::feed::{Echo, Feed, List, SEEN, stored};
use super::{builder, cluster, eventually};

async fn node(url: &str, job: Job<u64>, list: &List) -> (Silo, Running, Writing) {
    let silo = stored(builder(Device::Cpu)).cluster(cluster(url).await).start().await.unwrap();
    let writing =
        silo.topic(SEEN).named_stream("list").await.unwrap().write_to(list.clone()).await.unwrap();
    let job = silo.start_job(job).await.unwrap();
    (silo, job, writing)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn partitions_and_the_sink_move_with_the_nodes_postgres() {
    within(180, async || {
        let (url, feed, list, mut rng) =
            (postgres::url(), Feed::new(12, 40), List::default(), fastrand::Rng::with_seed(5));
        let mut nodes = vec![node(&url, feed.job(30), &list).await];
        for round in 0..6 {
            for part in 0..36 {
                let mut times =
                    Vec::from_iter(720 * round + 20 * part..720 * round + 20 * part + 20);
                rng.shuffle(&mut times);
                feed.add(part as usize % 12, times);
            }
            if round == 2 || round == 4 {
                nodes.remove(0).0.shutdown().await.unwrap();
            } else if round < 5 {
                nodes.push(node(&url, feed.job(30), &list).await);
            }
            eventually(async || list.messages.lock().unwrap().len() as u64 > 720 * round).await;
        }
        feed.end();
        // One that comes after the end sees it too.
        nodes[0].1.finished().await.unwrap();
        nodes.push(node(&url, feed.job(30), &list).await);
        for (_, job, writing) in &nodes {
            assert_eq!(job.finished().await.unwrap().records, 4320);
            writing.flush().await.unwrap();
        }
        assert_eq!(*list.messages.lock().unwrap(), Vec::from_iter(0..4320));
        futures::future::try_join_all(nodes.iter().map(|node| node.0.shutdown())).await.unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_node_reads_its_share_and_idle_partitions_follow_the_others_postgres() {
    within(180, async || {
        let (url, list) = (postgres::url(), List::default());
        // Each node has a copy, which shows what it has read.
        let feeds = [(); 2].map(|()| Feed::new(16, 10));
        let job = |feed: &Feed| feed.job(0).drop_late().idle_after(Duration::from_millis(100));
        let nodes =
            [node(&url, job(&feeds[0]), &list).await, node(&url, job(&feeds[1]), &list).await];
        let has_read = |feed: &Feed| feed.partitions.iter().any(|log| log.read.load(SeqCst) > 0);
        let mut time = 0;
        while !feeds.iter().all(has_read) {
            time += 1;
            feeds.iter().for_each(|feed| (0..16).for_each(|partition| feed.add(partition, [time])));
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        feeds.iter().for_each(|feed| feed.add(3, [1_000_000, 1_000_001]));
        eventually(async || list.messages.lock().unwrap().last() == Some(&1_000_000)).await;
        feeds.iter().for_each(Feed::end);
        let counts = nodes[1].1.finished().await.unwrap();
        assert_eq!(counts.records + counts.late, 16 * time + 2);
        assert_eq!(nodes[0].0.peek::<Echo>(0).await.unwrap().unwrap().0, counts.records);
        futures::future::try_join_all(nodes.iter().map(|node| node.0.shutdown())).await.unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cluster_and_a_lone_silo_go_on_with_each_others_job_postgres() {
    within(180, async || {
        let (url, feed) = (postgres::url(), Feed::new(4, 2));
        feed.end();
        for run in 1..=3 {
            (0..4).for_each(|partition| feed.add(partition, [3, 1, 2]));
            let silo = match run {
                2 => stored(builder(Device::Cpu))
                    .store(warpgrain::store::PostgresStore::connect(&url).await.unwrap()),
                _ => stored(builder(Device::Cpu)).cluster(cluster(&url).await),
            };
            let silo = silo.start().await.unwrap();
            let job = Job::new("sum", feed.clone(), |amount, to: &mut Route| {
                to.send(Echo::COUNT, 1, amount)
            });
            assert_eq!(
                silo.start_job(job).await.unwrap().finished().await.unwrap().records,
                12 * run
            );
            assert_eq!(silo.peek::<Echo>(1).await.unwrap().unwrap().0, 24 * run);
            silo.shutdown().await.unwrap();
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn all_nodes_hear_of_a_failure_and_of_more_partitions_postgres() {
    within(180, async || {
        let (url, feed, list) = (postgres::url(), Feed::new(16, 10), List::default());
        feed.shown.store(1, SeqCst);
        let (silo, job, writing) = node(&url, feed.job(0), &list).await;
        feed.add(0, [0]);
        eventually(async || job.counts().records == 1).await;

        feed.shown.store(16, SeqCst);
        let broken = Job::new("feed", feed.clone(), |_, _: &mut Route| panic!("on purpose"));
        let (other, failed, _) = node(&url, broken.event_time(|time| *time, 0), &list).await;
        let mut time = 0;
        let error = loop {
            time += 1;
            (0..16).for_each(|partition| feed.add(partition, [time]));
            if let Ok(ended) =
                tokio::time::timeout(Duration::from_millis(100), job.finished()).await
            {
                break ended.unwrap_err();
            }
        };
        assert_eq!(
            (error, failed.finished().await),
            (JobError::OnAnotherNode(JobError::Panicked.to_string()), Err(JobError::Panicked))
        );

        other.shutdown().await.unwrap();
        feed.end();
        eventually(async || job.finished().await.is_ok()).await;
        writing.flush().await.unwrap();
        let expected = [0].into_iter().chain((1..=time).flat_map(|time| [time; 16]));
        assert_eq!(*list.messages.lock().unwrap(), Vec::from_iter(expected));
        silo.shutdown().await.unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_that_was_cut_off_lets_go_of_its_file_and_stands_by_postgres() {
    within(180, async || {
        let (url, directory) = (postgres::url(), tempfile::tempdir().unwrap());
        let address = url.split(['@', '/']).find_map(|part| part.parse().ok()).unwrap();
        let (proxy, path) = (Proxy::to(address).await, directory.path().join("out"));
        let start = async |url: &str| {
            let cluster = cluster(url).await.lease(Duration::from_secs(3));
            let silo = stored(builder(Device::Cpu)).cluster(cluster).start().await.unwrap();
            let writing = silo
                .topic(SEEN)
                .named_stream("file")
                .await
                .unwrap()
                .write_to(JsonLinesSink::new(&path))
                .await
                .unwrap();
            (silo, writing)
        };
        let first = start(&url.replace(&address.to_string(), &proxy.address.to_string())).await;
        let second = start(&url).await;
        proxy.set(Link::Cut);
        eventually(async || second.0.members().len() == 1).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        proxy.set(Link::Open);
        eventually(async || second.0.members().len() == 2).await;
        second.0.topic(SEEN).publish(1).await.unwrap();
        second.1.flush().await.unwrap();
        second.0.shutdown().await.unwrap();
        first.0.topic(SEEN).publish(2).await.unwrap();
        first.1.flush().await.unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "1\n2\n");
        first.0.shutdown().await.unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn partitions_that_appear_are_read_by_the_running_nodes_postgres() {
    within(90, async || {
        let (url, feed, list) = (postgres::url(), Feed::new(16, 10), List::default());
        feed.shown.store(1, SeqCst);
        let nodes = [node(&url, feed.job(0), &list).await, node(&url, feed.job(0), &list).await];
        // A node counts only once it has listed the partitions.
        feed.add(0, [0]);
        eventually(async || nodes.iter().all(|node| node.1.counts().records == 1)).await;
        (1..16).for_each(|partition| feed.add(partition, [partition as u64]));
        feed.shown.store(16, SeqCst);
        eventually(async || nodes[0].1.counts().records == 16).await;
        feed.end();
        nodes[1].1.finished().await.unwrap();
        nodes[1].2.flush().await.unwrap();
        assert_eq!(*list.messages.lock().unwrap(), Vec::from_iter(0..16));
        futures::future::try_join_all(nodes.iter().map(|node| node.0.shutdown())).await.unwrap();
    });
}
