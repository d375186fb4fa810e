//! Which grains the dashboard calls hot, and how it shows their keys.

use std::collections::BTreeSet;

use warpgrain_tests::on_both_devices;

use super::*;

/// The keys that are listed once there are as many as were called.
async fn listed(keys: &[String]) -> BTreeSet<String> {
    let silo = observed(Device::Cpu).metrics_every(Duration::from_millis(200));
    let silo = silo.start().await.unwrap();
    let load = async || {
        for key in keys {
            silo.grain::<Clerk>(key.as_str()).note(1).await.unwrap();
        }
    };
    let has_all = |it: &Value| it["hottest"][keys.len() - 1].is_object();
    let shown = under_load(load, snapshot_once(&silo, has_all)).await;
    let rows = shown["hottest"].as_array().unwrap().iter();
    rows.map(|row| row["key"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn long_keys_that_differ_anywhere_have_a_row_each() {
    for (before, after) in [(119, 0), (1000, 0), (500, 500)] {
        let key = |number| format!("{}{number}{}", "क".repeat(before), "x".repeat(after));
        let shown = listed(&Vec::from_iter((0..10).map(key))).await;
        assert_eq!(shown.len(), 10);
        assert!(shown.iter().all(|key| key.chars().count() < 300));
        assert!(after > 0 || shown.iter().any(|key| key.contains("क7\"")), "{shown:?}");
    }
}

#[tokio::test]
async fn keys_are_shown_as_typed() {
    let typed =
        ["हिन्दी", "น้ำดื่ม", "cafe\u{301}", "café", "O'Neil's \"x\"", r"C:\new\u{41}", "👩\u{200d}🔧"];
    let mut keys = Vec::from(typed.map(str::to_owned));
    let mut expected: BTreeSet<_> = keys.iter().map(|key| format!("\"{key}\"")).collect();
    keys.push("two\nlines\u{7}".into());
    expected.insert("\"two␊lines␇\"".into());
    assert_eq!(listed(&keys).await, expected);
}

#[derive(DeviceData, Default)]
struct Branch;

#[resident(key = (u8, warpgrain::FixedString<8>, u64))]
impl Branch {
    fn visit(&self) {}
}

#[tokio::test]
async fn a_key_of_several_parts_is_shown_whole() {
    let silo = observed(Device::Cpu).resident::<Branch>().start().await.unwrap();
    let key = (1, "a\"b".try_into().unwrap(), 2);
    let load = async || silo.grain::<Branch>(key).visit().await.unwrap();
    let shown = under_load(load, snapshot_once(&silo, |it| it["hottest"][0].is_object())).await;
    assert_eq!(shown["hottest"][0]["key"], r#"(1, "a"b", 2)"#);
}

on_both_devices! {
    async fn nothing_stands_out_of_an_even_load_until_one_grain_does(device) {
        let silo = observed(device).metrics_every(Duration::from_millis(100));
        let silo = silo.resident::<Counter>().start().await.unwrap();
        // The keys repeat with a period that divides the sampler's stride.
        let even: Vec<_> = (0..4096).map(|at| (at % 128, 1)).collect();
        let even = async || _ = silo.call_many(Counter::ADD, &even).await;
        let watch = async {
            let end = 15 + snapshot_once(&silo, |_| true).await["history"].as_array().unwrap().len();
            snapshot_once(&silo, |it| {
                assert_eq!(it["hottest"], serde_json::json!([]));
                it["history"][end].is_object() && it["grains"][1]["turns"].as_u64() > Some(0)
            }).await
        };
        under_load(even, watch).await;

        let uneven: Vec<_> = (0..4096).map(|at| (if at % 4 == 0 { 7 } else { at % 61 }, 1)).collect();
        let uneven = async || _ = silo.call_many(Counter::ADD, &uneven).await;
        let shown = under_load(uneven, snapshot_once(&silo, |it| it["hottest"][0].is_object())).await;
        assert_eq!(shown["hottest"][0]["key"], "7");
    }
}
