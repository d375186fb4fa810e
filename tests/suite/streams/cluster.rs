//! Jobs and sinks on several nodes.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use warpgrain::job::{Job, Route, Running, Writing};
use warpgrain::{Device, Silo};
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
        let job = |feed: &Feed| feed.job(0).idle_after(Duration::from_millis(100));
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
