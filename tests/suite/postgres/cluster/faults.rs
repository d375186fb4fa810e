//! A node loses the database, or a link. The `bank` tests kill and stop whole processes.

use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use warpgrain::{CallErrorKind, Device, Outcome, Silo};
use warpgrain_tests::proxy::{Link, reserved_address};

use super::grains::*;
use super::nodes::*;
use super::with_postgres;

const LEASE: Duration = Duration::from_secs(3);

/// Adds to 16 durable grains of each kind, and gives their totals.
async fn add(silo: &Silo, amount: u64) -> Vec<Result<u64, warpgrain::CallError>> {
    let vaults =
        silo.call_many(Vault::ADD, &Vec::from_iter((0..16).map(|key| (name(key), amount))));
    let ledgers = silo.call_many(Ledger::ADD, &Vec::from_iter((0..16).map(|key| (key, amount))));
    vaults.await.into_iter().chain(ledgers.await).collect()
}

async fn totals(silo: &Silo, amount: u64) -> Vec<u64> {
    add(silo, amount).await.into_iter().map(Result::unwrap).collect()
}

with_postgres! {
    async fn a_node_without_the_database_stops_and_comes_back() {
        let site = Site::new();
        let (far, proxy) = site.through_proxy().await;
        let cut_off = start(Device::Cpu, far.cluster().await.lease(LEASE)).await;
        let nodes = [cut_off, start(Device::Cpu, site.cluster().await).await];
        balanced(&nodes).await;
        let [cut_off, other] = &nodes;
        assert_eq!(totals(cut_off, 1).await, [1; 32]);

        // These writes reach the database only when the other node has had the grains.
        proxy.set(Link::Stalled);
        let stale = cut_off.clone();
        let stale = tokio::spawn(async move { add(&stale, 1000).await });
        until(|| own(other).resident_shards + own(other).host_shards == 512).await;
        assert!(!cut_off.is_serving());
        let taken_over = totals(other, 1).await;
        proxy.set(Link::Open);

        let stale = stale.await.unwrap();
        assert!(stale.iter().any(Result::is_err));
        balanced(&nodes).await;
        assert!(cut_off.is_serving());
        for ((now, then), stale) in totals(cut_off, 0).await.into_iter().zip(taken_over).zip(stale) {
            assert_eq!((now, then % 1000), (if stale.is_ok() { 1002 } else { 2 }, 2));
        }
    }

    async fn a_lone_node_outlasts_a_pause_of_the_database() {
        let (site, proxy) = Site::new().through_proxy().await;
        let node = start(Device::Cpu, site.cluster().await.lease(Duration::from_secs(1))).await;
        node.grain::<Tally>(1).add(1).await.unwrap();
        node.grain::<Notes>("a").note(1).await.unwrap();
        proxy.set(Link::Cut);
        until(|| !node.is_serving()).await;
        let hasty = node.with_timeout(Duration::from_millis(50));
        let error = hasty.grain::<Tally>(1).add(100).await.unwrap_err();
        assert!(error.to_string().contains("lost the database"), "{error}");
        assert_eq!(error.outcome(), Outcome::DidNotRun);

        // Nobody has had its shards, so even volatile grains are as they were.
        let waiting = (node.grain::<Tally>(1).add(1), node.grain::<Notes>("a").write("b".into()));
        proxy.set(Link::Open);
        assert_eq!((waiting.0.await.unwrap(), waiting.1.await.unwrap()), (2, 2));
    }

    async fn a_frame_of_a_link_that_was_given_up_does_not_run_after_later_ones() {
        let site = Site::new();
        let address = reserved_address();
        let door = TcpListener::bind(any_port()).await.unwrap();
        let cluster = site.cluster().await.listen(address).advertise(door.local_addr().unwrap().to_string());
        let node = start(Device::Cpu, cluster).await;
        let connect = async || (door.accept().await.unwrap().0, TcpStream::connect(address).await.unwrap());
        let (client, (mut near, mut old)) = {
            let first = async {
                let client = site.client().await;
                client.grain::<Notes>("a").note(1).await.unwrap();
                client
            };
            let mut first = std::pin::pin!(first);
            let mut ends = tokio::select! { ends = connect() => ends, _ = &mut first => unreachable!() };
            let carried = copy_bidirectional(&mut ends.0, &mut ends.1);
            (tokio::select! { client = first => client, _ = carried => unreachable!() }, ends)
        };

        // The network keeps this call, and breaks the connection only for the client.
        let notes = client.grain::<Notes>("a");
        let (late, mut kept) = (notes.write("late".into()), Vec::new());
        while !kept.windows(4).any(|it| it == b"late") {
            near.read_buf(&mut kept).await.unwrap();
        }
        drop(near);
        assert_eq!(late.await.unwrap_err().outcome(), Outcome::MayHaveRun);
        let (mut near, mut new) = connect().await;
        tokio::spawn(async move { copy_bidirectional(&mut near, &mut new).await });
        notes.note(2).await.unwrap();

        // The node either ends the old stream, with HTTP/2's last headers, or runs the call.
        old.write_all(&kept).await.unwrap();
        let (mut said, read) = (Vec::new(), async || node.grain::<Notes>("a").read().await.unwrap());
        let is_trailer = |frame: &[u8]| frame[..2] == [0, 0] && frame[3..] == [1, 5, 0, 0, 0, 1];
        while !said.windows(9).any(is_trailer) && read().await.len() == 2 {
            _ = tokio::time::timeout(Duration::from_millis(10), old.read_buf(&mut said)).await;
        }
        assert_eq!(read().await, ["1", "2"]);
    }

    async fn only_a_call_that_was_not_sent_is_tried_again() {
        let site = Site::new();
        let (cluster, proxy) = site.behind_proxy().await;
        let (node, client) = (start(Device::Cpu, cluster).await, site.client().await);
        let notes = client.grain::<Notes>("a");
        notes.note(1).await.unwrap();

        // The node has these when the link is cut, since it has answered a later call.
        let (ran, napping) = (notes.one_way().note(2), notes.nap(Duration::from_secs(2)));
        ran.await.unwrap();
        let queued = notes.note(3);
        client.grain::<Tally>(1).add(0).await.unwrap();
        proxy.set(Link::Cut);
        for error in join_all([napping, queued]).await.into_iter().filter_map(Result::err) {
            assert!(matches!(error.kind(), CallErrorKind::Unreachable(_)), "{error}");
            assert_eq!(error.outcome(), Outcome::MayHaveRun);
        }
        let hasty = notes.with_timeout(Duration::from_millis(100));
        while hasty.read().await.unwrap_err().outcome() != Outcome::DidNotRun {}
        assert_eq!(hasty.note(99).await.unwrap_err().outcome(), Outcome::DidNotRun);

        let held = notes.note(4);
        proxy.set(Link::Open);
        held.await.unwrap();
        assert_eq!(node.grain::<Notes>("a").read().await.unwrap(), ["1", "2", "3", "4"]);
    }
}
