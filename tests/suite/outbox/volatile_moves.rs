//! A volatile host grain keeps its state when a node joins, or its type is refused at start.

mod postgres {
    use serde::{Deserialize, Serialize};
    use warpgrain::{Device, Silo, SiloBuilder, grain};
    use warpgrain_tests::postgres::url;
    use warpgrain_tests::{sized, within};

    use crate::outbox::rig::*;

    #[derive(Default)]
    struct Plain(u64);

    #[grain]
    impl Plain {
        fn count(&mut self) -> u64 {
            self.0 += 1;
            self.0
        }
    }

    #[derive(Default, Serialize, Deserialize)]
    struct Document(serde_json::Value);

    #[grain]
    impl Document {
        fn count(&mut self) -> u64 {
            let count = self.0["count"].as_u64().unwrap_or(0) + 1;
            self.0 = serde_json::json!({ "count": count });
            count
        }
    }

    async fn kept_or_refused(
        name: &str,
        register: fn(SiloBuilder) -> SiloBuilder,
        count: impl AsyncFn(&Silo, &[(u64, ())]) -> Vec<u64>,
    ) {
        let url = url();
        let node = async || {
            register(builder(Device::Cpu).cluster(nodes::cluster(&url).await)).start().await
        };
        let first = match node().await {
            Ok(first) => first,
            Err(refusal) => return assert!(refusal.to_string().contains(name), "{refusal}"),
        };
        let keys = Vec::from_iter((0..sized(200, 1000)).map(|key| (key, ())));
        count(&first, &keys).await;
        let second = node().await.unwrap();
        nodes::shared_out(&first, 2, |it| it.host_shards).await;
        let reset = count(&first, &keys).await.into_iter().filter(|&it| it != 2).count();
        assert_eq!(reset, 0, "grains that were reset, of {}", keys.len());
        for node in [second, first] {
            node.shutdown().await.unwrap();
        }
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_type_without_serde() {
        within(180, || {
            kept_or_refused("Plain", SiloBuilder::grain::<Plain>, async |silo, keys| {
                silo.call_many(Plain::COUNT, keys).await.into_result().unwrap()
            })
        });
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_type_with_a_json_value() {
        within(180, || {
            kept_or_refused("Document", SiloBuilder::grain::<Document>, async |silo, keys| {
                silo.call_many(Document::COUNT, keys).await.into_result().unwrap()
            })
        });
    }
}
