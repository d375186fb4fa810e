//! Calls that nobody waits for, from other nodes and through a move.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use warpgrain::{Context, Device, Outcome, Silo, Subscriber, Topic, grain};
use warpgrain_tests::proxy::Link;

use super::nodes::*;
use super::with_postgres;

/// For each key: lets one held turn end.
static GATES: [Semaphore; 2] = [const { Semaphore::const_new(0) }; 2];
/// The key of each turn that has started, its entry and its node.
static TURNS: Mutex<Vec<(u64, u32, u64)>> = Mutex::new(Vec::new());

#[derive(Default, Serialize, Deserialize)]
struct Desk;

#[grain]
impl Desk {
    /// The entry 0 holds the grain.
    async fn note(&self, entry: u32, cx: &Context<Self>) {
        TURNS.lock().unwrap().push((*cx.key(), entry, own(cx.silo()).id));
        if entry == 0 {
            GATES[*cx.key() as usize].acquire().await.unwrap().forget();
        }
    }

    async fn outwait(&self, cx: &Context<Self>) {
        while !cx.caller_has_gone() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

/// The entries of one key that have run on `node`.
fn entries(key: u64, node: &Silo) -> Vec<u32> {
    let (turns, id) = (TURNS.lock().unwrap().clone(), own(node).id);
    turns.iter().filter(|it| (it.0, it.2) == (key, id)).map(|it| it.1).collect()
}

async fn desks(cluster: warpgrain::cluster::Cluster) -> Silo {
    builder(Device::Cpu).grain::<Desk>().cluster(cluster).start().await.unwrap()
}

with_postgres! {
    async fn late_calls_and_asks_from_another_node_do_not_start() {
        const NOTES: Topic<u32> = Topic::new("notes");
        let site = Site::new();
        let node = desks(site.cluster().await).await;
        node.subscribe(&NOTES, Subscriber::grain(Desk::NOTE, 0)).await.unwrap();
        let client = desks(site.cluster().await.client()).await;
        let (desk, hasty) = (client.grain::<Desk>(0), client.with_timeout(Duration::from_millis(100)));
        while client.topic(NOTES).publish(0).await.unwrap() == 0 {}
        until(|| entries(0, &node) == [0]).await;

        let mut errors = vec![hasty.grain::<Desk>(0).note(1).await.unwrap_err()];
        let bulk = hasty.call_many(Desk::NOTE, &[(0, 2), (0, 3)]).await;
        errors.extend(bulk.into_iter().map(Result::unwrap_err));
        errors.push(hasty.topic(NOTES).ask(4).await.and_then(|mut it| it.remove(0)).unwrap_err());
        assert!(errors.iter().all(|error| error.outcome() != Outcome::Ran));
        // The node has all of them once it has this one, and their time is up there once it has waited.
        desk.one_way().note(5).await.unwrap();
        tokio::time::sleep(Duration::from_millis(100)).await;
        GATES[0].add_permits(1);
        desk.note(6).await.unwrap();
        assert_eq!(entries(0, &node), [0, 5, 6]);

        _ = hasty.grain::<Desk>(0).outwait().await;
        desk.note(7).await.unwrap();
    }

    async fn a_turn_learns_that_a_caller_on_another_node_has_dropped_its_call() {
        let site = Site::new();
        let _node = desks(site.cluster().await).await;
        let client = desks(site.cluster().await.client()).await;
        let desk = client.grain::<Desk>(2);
        drop(desk.with_timeout(Duration::from_secs(3600)).outwait());
        desk.with_timeout(Duration::from_secs(30)).note(1).await.unwrap();
        client.settle().await.unwrap();
    }

    async fn a_call_whose_deadline_passes_while_its_shard_moves_does_not_start() {
        let site = Site::new();
        let first = desks(site.cluster().await.weight(1000)).await;
        let (behind, database) = site.through_proxy().await;
        let heir = desks(behind.cluster().await.lease(Duration::from_secs(60))).await;
        until(|| first.members().len() == 2 && own(&first).host_shards == 256).await;
        let desk = first.grain::<Desk>(1);
        desk.one_way().note(0).await.unwrap();
        until(|| entries(1, &first) == [0]).await;

        // The heir cannot take the shard before the call has ended. The pause makes it likely that
        // the call has left with the shard; if it has run here or expired here, all still holds.
        database.set(Link::Stalled);
        let call = desk.with_timeout(Duration::from_secs(3)).note(1);
        let left = tokio::spawn(async move { first.shutdown().await });
        tokio::time::sleep(Duration::from_secs(1)).await;
        GATES[1].add_permits(1);
        _ = call.await;
        database.set(Link::Open);
        // The shutdown may report the call, of which it has heard no more.
        _ = left.await.unwrap();
        heir.grain::<Desk>(1).note(2).await.unwrap();
        assert_eq!(entries(1, &heir), [2]);
    }
}
