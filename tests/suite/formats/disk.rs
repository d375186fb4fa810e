//! A lone silo's store on disk.

use warpgrain::Device;
use warpgrain_tests::on_both_devices;
use warpgrain_tests::process::open_store;

use super::contents::check;
use super::grains::builder;

on_both_devices! {
    async fn a_silo_opens_it_and_runs_each_message_once(device: Device) {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("warpgrain.redb");
        std::fs::write(file, include_bytes!("format_1.redb")).unwrap();
        // The second run reads what the first has made of the store.
        for _ in 0..2 {
            let silo = builder(device).store(open_store(directory.path()).unwrap());
            let silo = silo.start().await.unwrap();
            check(&silo).await;
            silo.shutdown().await.unwrap();
        }
    }
}
