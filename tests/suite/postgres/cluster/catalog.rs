//! Nodes whose programs differ from the store, or from each other; and values too deep to cross.

use futures::future::try_join_all;
use warpgrain::{Device, DeviceData, ResidentOptions, Silo, SiloBuilder, grain, resident};

use super::nodes::{Site, builder, until};
use super::with_postgres;
use crate::storage::bounds::Link;
use crate::storage::identity::{Purse, Wallet, refused};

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

with_postgres! {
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
        let store = warpgrain::store::PostgresStore::connect(&site.0).await.unwrap();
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
