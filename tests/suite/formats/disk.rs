//! A lone silo's store on disk.

use serde::{Deserialize, Serialize};
use warpgrain::{Device, DeviceData, ResidentOptions, Silo, grain, resident};
use warpgrain_tests::process::open_store;
use warpgrain_tests::{on_both_devices, within};

use super::contents::check;
use super::grains::{Herald, Ledger, Meter, Vault, builder};
use crate::storage::identity::refused;

fn directory() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("warpgrain.redb");
    std::fs::write(file, include_bytes!("format_1.redb")).unwrap();
    directory
}

on_both_devices! {
    async fn a_silo_opens_it_and_runs_each_message_once(device: Device) {
        let directory = directory();
        // The second run reads what the first has made of the store.
        for _ in 0..2 {
            let silo = builder(device).store(open_store(directory.path()).unwrap());
            let silo = silo.start().await.unwrap();
            check(&silo).await;
            silo.shutdown().await.unwrap();
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct NewLedger {
    limit: Option<u8>,
    note: Option<String>,
    entries: Vec<i64>,
}

#[grain(key = String, durable, name = "Ledger")]
impl NewLedger {}

#[derive(Debug, Default, PartialEq, DeviceData)]
struct NewHerald {
    heard: u8,
    said: u64,
}

#[resident]
impl NewHerald {
    fn nothing(&self) {}
}

#[test]
fn new_fields_are_refused_at_the_first_start_and_read_after_it() {
    within(90, || async {
        let directory = directory();
        let store = || open_store(directory.path()).unwrap();
        let base = || {
            let silo = Silo::builder().device(Device::Cpu).threads(1).store(store());
            silo.resident_with::<Vault>(ResidentOptions::durable().capacity(256))
                .resident_with::<Meter>(ResidentOptions::checkpointed().capacity(256))
        };
        let heralds = || ResidentOptions::<NewHerald>::durable().capacity(256).name("Herald");
        let ledgers =
            base().grain::<NewLedger>().resident_with::<Herald>(ResidentOptions::durable());
        refused(ledgers.start().await, &["`Ledger`", "start once"]);
        let silo = base().grain::<Ledger>().resident_with(heralds());
        refused(silo.start().await, &["`Herald`", "start once"]);

        let silo = builder(Device::Cpu).store(store()).start().await.unwrap();
        check(&silo).await;
        silo.shutdown().await.unwrap();
        let silo = base().grain::<NewLedger>().resident_with(heralds()).start().await.unwrap();
        assert_eq!(silo.peek(7).await.unwrap(), Some(NewHerald { heard: 0, said: 6 }));
        let ada: NewLedger = silo.stored::<NewLedger>().peek("ada").await.unwrap().unwrap();
        assert_eq!((ada.limit, ada.entries), (None, vec![18, -15, 41]));
    });
}
