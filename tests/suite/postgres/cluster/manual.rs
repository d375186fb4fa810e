//! The program of `docs/cluster.md`, which needs a database to run.

use std::error::Error;
use std::path::Path;

use warpgrain::cluster::{Cluster, Tls};
use warpgrain::store::PostgresStore;
use warpgrain::{DeviceData, ResidentOptions, Silo, resident};

#[derive(DeviceData, Default)]
struct Account(u64);

#[resident]
impl Account {
    fn deposit(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }
}

/// `url` is such as `postgres://app@db.internal/app?cluster=shop`.
async fn node(url: &str, address: &str, pems: [&Path; 3]) -> Result<(), Box<dyn Error>> {
    let store = PostgresStore::connect(url).await?;
    let [authority, certificate, key] = pems;
    let tls = Tls::from_files(authority, certificate, key)?;
    let silo = Silo::builder()
        .resident_with::<Account>(ResidentOptions::durable())
        .cluster(Cluster::new(store).listen(address.parse()?).tls(tls))
        .start()
        .await?;
    silo.grain::<Account>(7).deposit(100).await?; // on whichever node has account 7
    Ok(silo.shutdown().await?) // hands this node's grains to the others
}

super::with_postgres! {
    async fn the_program_of_the_manual_runs() {
        let page = include_str!("../../../../docs/cluster.md");
        let block = page.split_once("```rust\n").unwrap().1.split_once("```").unwrap().0;
        assert!(include_str!("manual.rs").contains(block), "the page has another program");

        let (url, folder) = (warpgrain_tests::postgres::url(), tempfile::tempdir().unwrap());
        let pems = warpgrain_tests::postgres::Certificates::create(folder.path(), "warpgrain").unwrap();
        node(&url, "127.0.0.1:0", [&pems.ca, &pems.certificate, &pems.key]).await.unwrap();
        let silo = Silo::builder().store(PostgresStore::connect(&url).await.unwrap());
        let silo = silo.resident_with::<Account>(ResidentOptions::durable()).start().await.unwrap();
        assert_eq!(silo.grain::<Account>(7).deposit(1).await.unwrap(), 101);
    }
}
