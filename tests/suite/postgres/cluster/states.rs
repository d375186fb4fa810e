//! Getting state in and out, and shared tables.

use futures::TryStreamExt;
use warpgrain::{Device, Silo};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::nodes::*;

async fn vaults(silo: &Silo) -> Vec<u64> {
    let all: Vec<_> = silo.scan::<Vault>().await.unwrap().try_collect().await.unwrap();
    assert!(all.iter().all(|(key, vault)| *key == name(vault.0)));
    let mut numbers = Vec::from_iter(all.into_iter().map(|(_, vault)| vault.0));
    numbers.sort_unstable();
    numbers
}

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn states_are_reached_from_anywhere(device: Device) within 180 {
        let site = Site::new();
        let [a, b] = site.nodes(device).await;
        let client = site.client().await;
        let stale = (0..10).map(|key| (name(key), Vault(7)));
        client.load(stale.chain((0..500).map(|key| (name(key), Vault(key))))).await.unwrap();
        assert_eq!(vaults(&a).await, Vec::from_iter(0..500));
        for key in 0..6 {
            a.deactivate::<Vault>(name(key)).await.unwrap();
            assert_eq!(b.peek::<Vault>(name(key)).await.unwrap(), Some(Vault(key)));
            a.delete::<Vault>(name(key)).await.unwrap();
            assert_eq!(client.peek::<Vault>(name(key)).await.unwrap(), None);
        }

        client.stored::<Ledger>().load((0..6).map(|key| (key, Ledger::default()))).await.unwrap();
        for key in 0..6 {
            a.grain::<Ledger>(key).add(5).await.unwrap();
            b.delete::<Ledger>(key).await.unwrap();
            assert_eq!(client.grain::<Ledger>(key).add(1).await.unwrap(), 1);
        }

        b.shutdown().await.unwrap();
        assert_eq!(vaults(&client).await, Vec::from_iter(6..500));
        let both = [a, site.node(Device::Cpu).await];
        balanced(&both).await;
        assert_eq!(client.clear::<Vault>().await.unwrap(), 494);
        both[0].shutdown().await.unwrap();
        assert!(vaults(&client).await.is_empty());
    }

    #[ignore = "needs PostgreSQL"]
    async fn a_table_reaches_all_nodes_and_those_that_join(device: Device) within 180 {
        let site = Site::new();
        let (first, client) = (site.node(Device::Cpu).await, site.client().await);
        let factors = async |row| {
            let reads = Vec::from_iter((0..40).map(|key| (key, row)));
            client.call_many(Tally::FACTOR, &reads).await.into_result().unwrap()
        };
        // Two records in the store.
        assert_eq!(first.set_table(FACTORS, (0..600_000).collect()).await.unwrap(), 1);
        let both = [first, site.node(device).await];
        balanced(&both).await;
        assert_eq!(factors(599_999).await, [(599_999, 1); 40]);
        assert_eq!(client.set_table(FACTORS, vec![4, 5]).await.unwrap(), 2);
        assert_eq!(factors(1).await, [(5, 2); 40]);
    }
}
