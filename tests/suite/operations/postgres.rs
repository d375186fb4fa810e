//! A cluster that is set up from files, and observed.

use std::path::Path;
use std::sync::Arc;

use tracing_subscriber::fmt::format::FmtSpan;
use warpgrain::cluster::Cluster;
use warpgrain::store::MemoryStore;
use warpgrain::{Config, ResidentOptions};
use warpgrain_tests::postgres::{self, Certificates};
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::within;

use super::*;

async fn start(url: &str, cluster: &str) -> Silo {
    let config = Config::from_toml(&format!("silo.store = {url:?}\n[cluster]\n{cluster}")).unwrap();
    let silo = observed(Device::Cpu).resident_with::<Counter>(ResidentOptions::durable());
    // The setting takes the place of this store, in a cluster too.
    silo.store(MemoryStore::new()).config(config).start().await.unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_url_alone_is_a_store_and_no_cluster() {
    within(90, || async {
        let url = postgres::url();
        for expected in [1, 2] {
            let silo = start(&url, "").await;
            assert_eq!(silo.grain::<Counter>(1).add(1).await.unwrap(), expected);
            assert!(silo.members().is_empty());
            silo.shutdown().await.unwrap();
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_connection_string_is_postgres_and_no_directory() {
    within(90, || async {
        let url = postgres::url();
        let [_, _, _, user, password, host, port, database, cluster] =
            url.split([':', '/', '@', '?']).collect::<Vec<_>>()[..]
        else {
            panic!("{url}")
        };
        let words = format!(
            "host={host} port={port} user={user} password={password} dbname={database} {cluster}"
        );
        for (store, expected) in [(&words, 1), (&url, 2)] {
            let silo = start(store, "").await;
            let left = std::fs::remove_dir_all(store);
            assert!(left.is_err(), "a directory was made");
            assert_eq!(silo.grain::<Counter>(1).add(1).await.unwrap(), expected);
            silo.shutdown().await.unwrap();
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_setting_takes_back_the_programs_insecure() {
    within(90, || async {
        let cluster = Cluster::new(postgres::store().await).client().insecure();
        let config = Config::from_toml("cluster.insecure = false").unwrap();
        let silo = Silo::builder().device(Device::Cpu).cluster(cluster).config(config);
        let error = silo.start().await.unwrap_err().to_string();
        assert!(error.contains("tls"), "{error}");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nodes_show_each_other_and_a_span_crosses_between_them() {
    let Some(url) = given_directory() else { return pass_again(Path::new(&postgres::url()), "") };
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap()));
    subscriber.with_max_level(tracing::Level::DEBUG).with_span_events(FmtSpan::CLOSE).init();
    within(120, move || async move {
        let (url, folder) = (url.to_str().unwrap(), tempfile::tempdir().unwrap());
        let Certificates { ca, certificate, key } =
            Certificates::create(folder.path(), "ours").unwrap();
        let tls = format!(
            "tls_ca = {ca:?}\ntls_certificate = {certificate:?}\ntls_key = {key:?}\n\
             tls_server_name = 'ours'\n"
        );
        let node = |name| format!("{tls}listen = '127.0.0.1:0'\nname = '{name}'");
        let (a, b) = (start(url, &node("a")).await, start(url, &node("b")).await);
        let shown = snapshot_once(&a, |it| it["members"][1].is_object()).await;
        let members = shown["members"].as_array().unwrap().iter();
        let mut members: Vec<_> =
            members.map(|it| (it["name"].as_str(), it["is_self"] == true)).collect();
        members.sort();
        assert_eq!(members, [(Some("a"), true), (Some("b"), false)]);
        body_once(&b, "/ready", |body| body == "ready").await;

        let client = start(url, &format!("{tls}client = true")).await;
        let clerk = client.grain::<Clerk>("far").with_request("traceparent", "00-ab");
        tracing::info_span!("request").in_scope(|| clerk.note(1)).await.unwrap();
        for silo in [client, a, b] {
            silo.shutdown().await.unwrap();
        }
    });
    let log = std::fs::read_to_string(&log).unwrap();
    let ours: Vec<_> = log.lines().filter(|line| line.contains("forward")).collect();
    let turn = r#"}:turn{grain=Clerk("far") method="note" traceparent="00-ab"}"#;
    let hops = ours.iter().filter_map(|line| line.split_once(turn)?.0.split_once("hop="));
    let mut sent = hops.map(|(_, hop)| format!("request:forward{{hop={hop}}}"));
    assert!(sent.any(|span| log.contains(&span)), "{ours:#?}");
}
