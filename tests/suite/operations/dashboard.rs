//! What the dashboard's server gives, and refuses.

use serde_json::json;
use warpgrain::{Subscriber, Topic};
use warpgrain_tests::on_both_devices;

use super::*;

const SALES: Topic<u64, u64> = Topic::new("shop.sales");
const NOTES: Topic<u64> = Topic::new("shop.notes");

on_both_devices! {
    async fn the_hottest_grain_is_found_behind_a_topic(device) {
        let silo = observed(device).resident::<Counter>().start().await.unwrap();
        silo.subscribe(&SALES, Subscriber::keyed(Counter::ADD)).await.unwrap();
        silo.subscribe(&NOTES, Subscriber::grain(Clerk::NOTE, "a")).await.unwrap();
        silo.subscribe(&NOTES, Subscriber::grain(Counter::ADD, 5)).await.unwrap();
        let key = |number| if fastrand::bool() { 4242 } else { number };
        let sales: Vec<_> = (0..256).map(|number| (key(number), 1)).collect();
        let sell = async {
            loop {
                silo.topic(SALES).publish_many(&sales).await.into_result().unwrap();
            }
        };
        let is_busy = |it: &Value| it["hottest"][0].is_object() && it["topics"]["busiest"][0]["name"] == "shop.sales";
        let shown = tokio::select! {
            shown = snapshot_once(&silo, is_busy) => shown,
            () = sell => unreachable!(),
        };
        let hottest = &shown["hottest"][0];
        assert_eq!((&hottest["grain"], &hottest["key"]), (&json!("Counter"), &json!("4242")));
        let topics = &shown["topics"]["busiest"];
        assert_eq!(topics[0]["subscribers"], json!([["Counter::add, by key", "resident"]]));
        let both = json!([["Clerk(\"a\").note", "host"], ["Counter(5).add", "resident"]]);
        assert_eq!((&topics[1]["name"], &topics[1]["subscribers"]), (&json!("shop.notes"), &both));
    }
}

#[tokio::test]
async fn it_changes_nothing_and_answers_to_local_names_only() {
    let silo = observed(Device::Cpu).start().await.unwrap();
    let address = silo.dashboard_address().unwrap();
    snapshot_once(&silo, |_| true).await;
    for path in ["/", "/snapshot.json"] {
        for (method, host, status) in [
            ("GET", "localhost:80", 200),
            ("GET", "[::1]:80", 200),
            ("GET", "127.0.0.1", 200),
            ("GET", "localhost.example", 403),
            ("POST", "localhost", 405),
            ("DELETE", "localhost", 405),
        ] {
            let (got, head, _) = request(address, &format!("{method} {path}"), host).await;
            assert_eq!(got, status, "{method} {path} as {host}");
            assert!(status != 200 || head.contains("default-src 'none'"), "{head}");
        }
    }
}
