//! Nodes join and leave under load. No call fails, no state is lost, and order holds.

use std::time::Duration;

use futures::future::join_all;
use warpgrain::store::{Commit, Expect, PostgresStore, Store};
use warpgrain::{Device, Schedule, Silo};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::load::{Load, churn};
use super::nodes::*;
use super::with_postgres;

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn resident_grains_move_with_their_state(device: Device) within 180 {
        let site = Site::new();
        let (first, client) = (site.node(device).await, site.client().await);
        let calls = Load::start(&client, |silo, round| {
            let tallies = silo.call_many(Tally::NEXT, &Vec::from_iter((0..200).map(|key| (key, round))));
            let vaults = silo.call_many(Vault::ADD, &Vec::from_iter((0..8).map(|key| (name(key), 1))));
            async move {
                assert_eq!(tallies.await.into_result().unwrap(), [round; 200]);
                assert_eq!(vaults.await.into_result().unwrap(), [round; 8]);
            }
        });
        // Both the sender and the receiver of these move.
        let sends = Load::start(&client, |silo, _| {
            let passed = silo.call_many(Tally::PASS, &Vec::from_iter((1000..1100).map(|key| (key, key + 100))));
            async move { drop(passed.await.into_result().unwrap()) }
        });
        let last = churn(&site, first).await;
        let (calls, sends) = (calls.stop().await, sends.stop().await);
        client.settle().await.unwrap();
        for (key, count) in (0..200).map(|key| (key, calls)).chain((1100..1200).map(|key| (key, sends))) {
            assert_eq!(last.peek::<Tally>(key).await.unwrap(), Some(Tally { count, disorder: 0, passed: 0 }));
        }

        // When the last node has gone, only what is stored comes back.
        last.shutdown().await.unwrap();
        let _new = site.node(Device::Cpu).await;
        assert_eq!(client.peek::<Vault>(name(3)).await.unwrap(), Some(Vault(calls)));
        assert_eq!(client.peek::<Tally>(3).await.unwrap(), None);
    }
}

with_postgres! {
    async fn a_node_that_leaves_finds_a_peer_that_has_only_just_joined() {
        let site = Site::new();
        let (far, database) = site.through_proxy().await;
        let first = far.node(Device::Cpu).await;
        let keys = Vec::from_iter((0..50).map(|key| (key, 1)));
        first.call_many(Tally::NEXT, &keys).await.into_result().unwrap();
        database.set(warpgrain_tests::proxy::Link::Stalled);
        let second = site.node(Device::Cpu).await;
        let left = first.shutdown();
        tokio::time::sleep(Duration::from_millis(100)).await;
        database.set(warpgrain_tests::proxy::Link::Open);
        left.await.unwrap();
        for (key, _) in keys {
            assert_eq!(second.peek::<Tally>(key).await.unwrap().map(|tally| tally.count), Some(1));
        }
    }

    async fn host_grains_move_with_their_state() {
        let site = Site::new();
        let (first, client) = (site.node(Device::Cpu).await, site.client().await);
        // These have no message while they move several times.
        let quiet = |key| client.grain::<Notes>(format!("quiet {key}"));
        for key in 0..20 {
            quiet(key).note(key).await.unwrap();
        }
        let notes = Load::start(&client, |silo, round| {
            let sent = (0..20).map(|key| silo.grain::<Notes>(key.to_string()).one_way().note(round));
            let sent = join_all(Vec::from_iter(sent));
            async move { sent.await.into_iter().for_each(Result::unwrap) }
        });
        let nested = Load::start(&client, |silo, round| {
            let totals = silo.call_many(Ledger::FORWARD, &Vec::from_iter((0..6).map(|key| (key, 1))));
            let own = silo.call_many(Ledger::ADD, &[(100, 1), (101, 1)]);
            async move {
                totals.await.into_iter().for_each(|total| assert_eq!(total.unwrap().unwrap(), round));
                assert_eq!(own.await.into_result().unwrap(), [round; 2]);
            }
        });
        let last = churn(&site, first).await;
        let (rounds, nested) = (notes.stop().await, nested.stop().await);
        for key in 0..20 {
            let expected = Vec::from_iter((1..=rounds).map(|round| round.to_string()));
            assert_eq!(client.grain::<Notes>(key.to_string()).read().await.unwrap(), expected);
            assert_eq!(quiet(key).read().await.unwrap(), [key.to_string()]);
        }
        assert_eq!(last.grain::<Notes>("of 5").read().await.unwrap().len() as u64, nested);
    }

    async fn a_node_keeps_its_own_order_while_shards_come_and_go() {
        let site = Site::new();
        let [stays] = site.nodes(Device::Cpu).await;
        let load = Load::start(&stays, |silo, round| {
            let tallies = silo.call_many(Tally::NEXT, &Vec::from_iter((0..100).map(|key| (key, round))));
            let notes = silo.call_many(Notes::WRITE, &Vec::from_iter((0..20).map(|key| (key.to_string(), String::new()))));
            async move {
                assert_eq!(tallies.await.into_result().unwrap(), [round; 100]);
                assert_eq!(notes.await.into_result().unwrap(), [round as usize; 20]);
            }
        });
        for _ in 0..2 {
            let both = [stays.clone(), site.node(Device::Cpu).await];
            balanced(&both).await;
            both[1].shutdown().await.unwrap();
        }
        assert!(load.stop().await > 3);
    }

    async fn reminders_go_with_their_grains() {
        let site = Site::new();
        let [a, b] = site.nodes(Device::Cpu).await;
        let client = site.client().await;
        let often = Schedule::every(Duration::from_millis(200));
        for key in 0..6 {
            a.remind(Ledger::RING, key, often).await.unwrap();
            client.remind(Vault::RING, name(key), often).await.unwrap();
        }
        assert_eq!(b.reminders_of::<Vault>(name(2)).await.unwrap().len(), 1);
        let counts = async || {
            let both = async |key| [b.grain::<Ledger>(key).add(0).await, b.grain::<Vault>(name(key)).add(0).await];
            Vec::from_iter(join_all((0..6).map(both)).await.into_iter().flatten().map(Result::unwrap))
        };
        let all_ring = async || {
            let before = counts().await;
            while counts().await.iter().zip(&before).any(|(now, before)| *now < before + 2) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        all_ring().await;
        a.shutdown().await.unwrap();
        all_ring().await;
        for key in 0..6 {
            client.cancel_reminder(Ledger::RING, key).await.unwrap();
            client.delete::<Vault>(name(key)).await.unwrap();
            assert_eq!(b.reminders_of::<Ledger>(key).await.unwrap(), []);
            assert_eq!(b.reminders_of::<Vault>(name(key)).await.unwrap(), []);
        }
    }

    async fn all_nodes_can_leave_at_once() {
        let site = Site::new();
        let nodes: [Silo; 3] = site.nodes(Device::Cpu).await;
        let deposits = Vec::from_iter((0..50).map(|key| (name(key), 1)));
        nodes[0].call_many(Vault::ADD, &deposits).await.into_result().unwrap();
        join_all(nodes.iter().map(Silo::shutdown)).await.into_iter().for_each(Result::unwrap);
        let new = site.node(Device::Cpu).await;
        assert_eq!(new.members().len(), 1);
        assert_eq!(new.call_many(Vault::ADD, &deposits).await.into_result().unwrap(), [2; 50]);
    }

    async fn shards_that_do_not_fit_wait_while_the_others_serve() {
        let site = Site::new();
        let node = async |capacity| {
            let vaults = warpgrain::ResidentOptions::durable().capacity(capacity);
            let silo = builder(Device::Cpu).resident_with::<Vault>(vaults);
            silo.cluster(site.cluster().await).start().await.unwrap()
        };
        let all = |amount| Vec::from_iter((0..400).map(|key| (name(key), amount)));
        let large = node(1000).await;
        large.call_many(Vault::ADD, &all(7)).await.into_result().unwrap();
        large.shutdown().await.unwrap();

        let small = node(390).await;
        let hasty = small.with_timeout(Duration::from_millis(300));
        loop {
            let replies = hasty.call_many(Vault::ADD, &all(0)).await;
            let served = Vec::from_iter(replies.iter().flatten());
            assert!(served.len() <= 390 && served.iter().all(|&total| total == 7));
            if served.len() > 380 {
                break;
            }
        }
        let _large = node(1000).await;
        until(|| own(&small).resident_shards == 128).await;
        assert_eq!(small.call_many(Vault::ADD, &all(1)).await.into_result().unwrap(), [8; 400]);
    }

    async fn a_damaged_shard_stays_closed_and_whole_until_it_is_mended() {
        let site = Site::new();
        let all = |amount| Vec::from_iter((0..40).map(|key| (name(key), amount)));
        let [first] = site.nodes(Device::Cpu).await;
        first.call_many(Vault::ADD, &all(7)).await.into_result().unwrap();
        first.shutdown().await.unwrap();
        let (store, pages) = (PostgresStore::connect(&site.0).await.unwrap(), "warpgrain.pages.Vault");
        let page = store.scan(pages, &[], 1).await.unwrap().remove(0);
        let put = |value: &[u8]| store.commit(Commit::new().put(pages, &page.key, value, Expect::Any));
        put(&page.value[1..]).await.unwrap();

        let node = site.node(Device::Cpu).await;
        let hasty = node.with_timeout(Duration::from_millis(300));
        let served = async || Vec::from_iter(hasty.call_many(Vault::ADD, &all(0)).await.iter().flatten());
        while served().await.len() < 37 {}
        let served = served().await;
        assert!(served.len() < 40 && served.iter().all(|&total| total == 7), "{served:?}");
        put(&page.value).await.unwrap();
        assert_eq!(node.call_many(Vault::ADD, &all(1)).await.into_result().unwrap(), [8; 40]);
    }

    async fn a_turn_sets_its_own_reminder_while_its_shard_closes() {
        let site = Site::new();
        let start = async |cluster| builder(Device::Cpu).grain::<Sleeper>().cluster(cluster).start().await;
        let first = start(site.cluster().await).await.unwrap();
        for key in 0..8 {
            first.grain::<Sleeper>(key).count(5).await.unwrap();
        }
        let both = [first, start(site.cluster().await).await.unwrap()];
        until(|| both.iter().all(|node| node.members().len() == 2)).await;
        both[0].shutdown().await.unwrap();
        for key in 0..8 {
            assert_eq!(both[1].grain::<Sleeper>(key).count(1).await.unwrap(), 106);
            assert_eq!(both[1].reminders_of::<Sleeper>(key).await.unwrap().len(), 1);
        }
    }
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Sleeper(u64);

#[warpgrain::grain]
impl Sleeper {
    fn count(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }

    fn wake(&self) {}

    async fn on_deactivate(
        &mut self,
        cx: &warpgrain::Context<Self>,
    ) -> Result<(), warpgrain::ReminderError> {
        cx.remind(Self::WAKE, Schedule::after(Duration::from_secs(3600))).await?;
        self.0 += 100;
        Ok(())
    }
}
