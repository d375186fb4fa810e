//! Tuples and derived structs as keys, between nodes.

use warpgrain::{CallErrorKind, Device, Key, ResidentOptions, grain};
use warpgrain_tests::on_both_devices;

use super::nodes::*;
use super::with_postgres;
use crate::keys::grains::*;

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn each_key_finds_its_grain_on_any_node(device: Device) within 180 {
        for options in [ResidentOptions::volatile, ResidentOptions::durable] {
            let (site, mut nodes) = (Site::new(), Vec::new());
            for device in [device, Device::Cpu] {
                let silo = with_receivers(builder(device)).resident_with::<Spending>(options());
                nodes.push(silo.cluster(site.cluster().await).start().await.unwrap());
            }
            balanced(&nodes).await;
            check_reports(&nodes[0]).await;

            let sent = Vec::from_iter((0..40).map(|number| (card(10, number, "ab"), number)));
            nodes[0].call_many(Spending::PASS, &sent).await.into_result().unwrap();
            nodes[0].settle().await.unwrap();
            nodes.remove(0).shutdown().await.unwrap();
            for number in 0..40 {
                let card = nodes[0].grain::<Spending>(card(11, number, "ab"));
                assert_eq!(card.add(0).await.unwrap(), number);
                assert_eq!(nodes[0].grain::<Total>((10, number)).add(0).await.unwrap(), number);
            }
            nodes[0].shutdown().await.unwrap();
        }
    }
}

struct Door<K>(std::marker::PhantomData<K>);

#[grain(key = K)]
impl<K: Key> Door<K> {
    fn knock(&self) {}
}

with_postgres! {
    async fn nodes_whose_keys_differ_in_one_part_refuse_each_others_calls() {
        fn doors<K: Key>() -> warpgrain::SiloBuilder {
            builder(Device::Cpu).grain_with::<Door<K>>(|_| Door(Default::default()))
        }
        let site = Site::new();
        let _node = doors::<(u32, String)>().cluster(site.cluster().await).start().await.unwrap();
        let client = doors::<(i32, String)>().cluster(site.cluster().await.client());
        let client = client.start().await.unwrap();
        let error = client.grain::<Door<(i32, String)>>((1, "a")).knock().await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Mismatch(_)), "{error}");
    }
}
