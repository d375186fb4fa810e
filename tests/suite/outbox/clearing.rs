//! `Stored::clear` reaches every grain of a cluster, with a record or without.

mod postgres {
    use warpgrain::{Device, grain};
    use warpgrain_tests::postgres::url;
    use warpgrain_tests::within;

    use crate::outbox::rig::*;

    #[derive(Default)]
    struct Cart {
        items: u64,
        views: u64,
    }

    #[grain(durable = items)]
    impl Cart {
        /// Adding nothing leaves the grain without a record.
        fn add(&mut self, items: u64) -> (u64, u64) {
            self.items += items;
            self.views += 1;
            (self.items, self.views)
        }
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn grains_without_a_record_on_another_node_are_cleared() {
        within(180, || async {
            let url = url();
            let node = async || {
                let silo = builder(Device::Cpu).cluster(nodes::cluster(&url).await);
                silo.grain::<Cart>().start().await.unwrap()
            };
            let (first, second) = (node().await, node().await);
            nodes::shared_out(&first, 2, |it| it.host_shards).await;
            let additions = Vec::from_iter((0..100).map(|key| (key, key % 2)));
            let add = async || first.call_many(Cart::ADD, &additions).await.into_result().unwrap();
            let fresh = add().await;
            first.stored::<Cart>().clear().await.unwrap();
            let stayed = add().await.iter().zip(&fresh).filter(|(now, fresh)| now != fresh).count();
            assert_eq!(stayed, 0, "grains that were not cleared, of 100");
            for node in [second, first] {
                node.shutdown().await.unwrap();
            }
        });
    }
}
