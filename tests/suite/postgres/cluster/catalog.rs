//! Nodes whose programs differ from the store, or from each other; and values too deep to cross.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::try_join_all;
use serde_json::json;
use warpgrain::store::{Commit, Expect, PostgresStore, Store};
use warpgrain::{
    Device, DeviceData, Resident, ResidentOptions, Silo, SiloBuilder, grain, resident,
};
use warpgrain_tests::proxy;

use super::nodes::{Site, balanced, builder, until};
use super::with_postgres;
use crate::storage::bounds::Link;
use crate::storage::fields::{New, Old};
use crate::storage::identity::{Purse, State, Wallet, refused};
use crate::storage::releases::{first, order, parse, third};

#[derive(Default)]
struct Later(u64);

#[grain(key = u32, durable = 0, name = "Wallet", version = 2, migrate = |old| old.decode())]
impl Later {}

#[derive(DeviceData, Default)]
struct Meter(u64);

#[resident]
impl Meter {
    fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }
}

async fn node(site: &Site) -> SiloBuilder {
    builder(Device::Cpu).cluster(site.cluster().await)
}

/// A live node, which has stored wallet 7.
async fn with_wallet(site: &Site) -> Silo {
    let silo = node(site).await.grain::<Wallet<u32>>().start().await.unwrap();
    silo.grain::<Wallet<u32>>(7).set(5).await.unwrap();
    silo
}

fn with_states<S: State, G: Resident>(silo: SiloBuilder) -> SiloBuilder {
    silo.grain::<Wallet<u8, S>>().resident_with::<G>(ResidentOptions::durable().capacity(256))
}

with_postgres! {
    async fn a_new_field_is_refused_beside_old_nodes_and_read_by_new_ones() {
        let (site, random) = (Site::new(), &mut fastrand::Rng::with_seed(1));
        let old = with_states::<Old, first::Order>(node(&site).await).start().await.unwrap();
        let orders = (0..100).map(|key| (key, parse::<first::Order>(&order(random, 1))));
        let orders = BTreeMap::from_iter(orders);
        old.load(orders.clone()).await.unwrap();
        old.stored::<Wallet<u8, Old>>().load((0..9).map(|key| (key, Old { total: 5 }))).await.unwrap();

        let store = PostgresStore::connect(&site.0).await.unwrap();
        let catalog = store.read("warpgrain.catalog", b"").await.unwrap();
        let new_wallets = with_states::<New, first::Order>(node(&site).await);
        refused(new_wallets.start().await, &["`Wallet`", "stop them"]);
        let new_orders = with_states::<Old, third::Order>(node(&site).await);
        refused(new_orders.start().await, &["`Order`", "stop them"]);
        assert!(store.read("warpgrain.catalog", b"").await.unwrap() == catalog);
        old.shutdown().await.unwrap();

        let new = async || with_states::<New, third::Order>(node(&site).await).start().await;
        let nodes = try_join_all([new(), new()]).await.unwrap();
        balanced(&nodes).await;
        let client = builder(Device::Cpu).cluster(site.cluster().await.client());
        let client = with_states::<New, third::Order>(client).start().await.unwrap();
        let peeked: New = client.stored::<Wallet<u8, New>>().peek(0).await.unwrap().unwrap();
        assert_eq!((peeked.level, peeked.total), (7, 5));
        for key in 0..9 {
            assert_eq!(nodes[0].grain::<Wallet<u8, New>>(key).get().await.unwrap().level, 7);
        }
        nodes[0].shutdown().await.unwrap();
        balanced(&nodes[1..]).await;
        let found = nodes[1].scan::<third::Order>().await.unwrap().try_collect::<BTreeMap<_, _>>().await;
        let expected = parse::<BTreeMap<u64, third::Order>>(&json!(orders));
        assert_eq!(json!(found.unwrap()), json!(expected));
        refused(with_states::<Old, third::Order>(node(&site).await).start().await, &["`level`"]);
    }

    async fn a_new_field_is_refused_beside_a_node_that_the_catalog_does_not_list() {
        let site = Site::new();
        let old = async || node(&site).await.grain::<Wallet<u8, Old>>().start().await.unwrap();
        old().await.shutdown().await.unwrap();
        let store = PostgresStore::connect(&site.0).await.unwrap();
        let unlisted = store.read("warpgrain.catalog", b"").await.unwrap().unwrap().value;
        // A node is dropped from the list if another starts while its lease has run out.
        let _old = old().await;
        store.commit(Commit::new().put("warpgrain.catalog", b"", unlisted, Expect::Any)).await.unwrap();
        refused(node(&site).await.grain::<Wallet<u8, New>>().start().await, &["stop them"]);
    }

    async fn a_node_whose_type_has_changed_while_it_had_no_lease_serves_no_more() {
        let site = Site::new();
        let (far, proxy) = site.through_proxy().await;
        let old = builder(Device::Cpu).cluster(far.cluster().await.lease(Duration::from_secs(3)));
        let old = old.grain::<Wallet<u8, Old>>().start().await.unwrap();
        old.grain::<Wallet<u8, Old>>(0).set(Old { total: 5 }).await.unwrap();
        proxy.set(proxy::Link::Cut);
        let new = loop {
            match node(&site).await.grain::<Wallet<u8, New>>().start().await {
                Ok(new) => break new,
                other => refused(other, &["stop them"]),
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        proxy.set(proxy::Link::Open);
        until(|| old.is_serving() || old.members().is_empty()).await;
        assert!(!old.is_serving());
        let hasty = old.with_timeout(Duration::from_millis(50));
        hasty.grain::<Wallet<u8, Old>>(0).set(Old { total: 6 }).await.unwrap_err();
        let state = new.grain::<Wallet<u8, New>>(0).get().await.unwrap();
        assert_eq!((state.level, state.total), (7, 5));
        old.shutdown().await.unwrap();
    }

    async fn a_type_that_a_node_lacks_is_a_difference_once_nobody_hosts_it() {
        let site = Site::new();
        let old = with_wallet(&site).await;
        let _new = node(&site).await.grain::<Purse>().start().await.unwrap();
        old.shutdown().await.unwrap();
        refused(node(&site).await.grain::<Purse>().start().await, &["`Wallet`", "retired"]);

        let client = async || builder(Device::Cpu).cluster(site.cluster().await.client());
        client().await.grain::<Purse>().start().await.unwrap();
        refused(client().await.grain::<Wallet<String>>().start().await, &["`u32`"]);
        node(&site).await.grain::<Purse>().retired("Wallet").start().await.unwrap();
    }

    async fn a_name_a_key_or_a_version_changes_once_the_old_nodes_have_stopped() {
        let site = Site::new();
        let old = with_wallet(&site).await;
        let purses = async || node(&site).await.grain::<Purse>().renamed("Wallet", "Purse").start().await;
        let wide = node(&site).await.grain::<Wallet<u64>>().rekeyed::<Wallet<u64>, u32>(u64::from);
        refused(purses().await, &["`Wallet`", "stop them"]);
        refused(wide.start().await, &["stop them"]);
        refused(node(&site).await.grain::<Later>().start().await, &["stop them"]);
        let store = PostgresStore::connect(&site.0).await.unwrap();
        let alone = Silo::builder().store(store).grain::<Purse>().renamed("Wallet", "Purse");
        refused(alone.start().await, &["is running"]);
        assert_eq!(old.grain::<Wallet<u32>>(7).get().await.unwrap(), 5);
        old.shutdown().await.unwrap();

        for silo in try_join_all([purses(), purses()]).await.unwrap() {
            assert_eq!(silo.stored::<Purse>().peek(7).await.unwrap(), Some(5u64));
        }
    }

    async fn nodes_of_host_types_and_nodes_of_resident_types_restart_in_any_order() {
        let site = Site::new();
        let meters = async || {
            let options = ResidentOptions::<Meter>::durable().capacity(64);
            node(&site).await.resident_with(options).start().await.unwrap()
        };
        let (hosts, residents) = (with_wallet(&site).await, meters().await);
        residents.grain::<Meter>(1).add(2).await.unwrap();
        hosts.shutdown().await.unwrap();
        residents.shutdown().await.unwrap();
        let residents = meters().await;
        assert_eq!(residents.grain::<Meter>(1).add(2).await.unwrap(), 4);
        residents.shutdown().await.unwrap();
        with_wallet(&site).await;
    }

    async fn an_argument_or_a_reply_that_is_too_deep_does_not_cross() {
        let site = Site::new();
        let _node = node(&site).await.grain::<Link>().start().await.unwrap();
        let client = builder(Device::Cpu).cluster(site.cluster().await.client()).grain::<Link>();
        let client = client.start().await.unwrap();
        until(|| client.members().iter().any(|it| it.host_shards == 256)).await;
        let link = client.grain::<Link>(1);
        for error in [link.replace(Link::chain(5_000)).await.err(), link.make(5_000).await.err()] {
            assert!(error.unwrap().to_string().contains("512 levels"));
        }
        link.replace(link.make(256).await.unwrap()).await.unwrap();
        assert_eq!(link.links().await.unwrap(), 256);
    }
}
