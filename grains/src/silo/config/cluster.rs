//! Hands a builder the settings that need PostgreSQL.

use crate::cluster::{Cluster, Tls};
use crate::config::settings::{Maybe, Settings};
use crate::error::{ConfigError, StartError};
use crate::silo::SiloBuilder;
use crate::store::{DiskStore, PostgresStore};

impl Maybe for Cluster {}

pub fn is_concerned(builder: &SiloBuilder, it: &Settings) -> bool {
    wants_cluster(builder, it) || it.store.as_deref().is_some_and(DiskStore::names_a_database)
}

fn wants_cluster(builder: &SiloBuilder, it: &Settings) -> bool {
    builder.cluster.is_some() || it.given().iter().any(|name| name.starts_with("cluster."))
}

pub async fn with_postgres(
    mut builder: SiloBuilder,
    it: &Settings,
) -> Result<SiloBuilder, StartError> {
    let (wants_cluster, tls) = (wants_cluster(&builder, it), tls(it)?);
    if it.client == Some(true) && it.listen.is_some() {
        return refuse("cluster.listen", "is for a node, and `cluster.client` is true; keep one");
    }
    let cluster = match (it.store.as_deref(), builder.cluster.take()) {
        (None, Some(cluster)) => cluster,
        (Some(url), own) if DiskStore::names_a_database(url) => {
            let store = PostgresStore::connect(url).await?;
            match own {
                Some(cluster) => cluster.set_store(store),
                None if wants_cluster => Cluster::new(store),
                None => return Ok(builder.store(store)),
            }
        }
        _ => return refuse("silo.store", "must be a postgres:// URL, since there is a cluster"),
    };
    let cluster = cluster
        .maybe(it.listen, Cluster::listen)
        .maybe(it.client, Cluster::set_client)
        .maybe(it.advertise.as_ref(), Cluster::advertise)
        .maybe(it.name.as_ref(), Cluster::name)
        .maybe(tls, Cluster::tls)
        .maybe(it.insecure, Cluster::set_insecure)
        .maybe(it.weight, Cluster::weight)
        .maybe(it.resident_weight, Cluster::resident_weight)
        .maybe(it.residents_on_cpu, Cluster::set_residents_on_cpu)
        .maybe(it.lease, Cluster::lease);
    Ok(builder.cluster(cluster))
}

fn tls(it: &Settings) -> Result<Option<Tls>, StartError> {
    let files = [
        ("cluster.tls_ca", &it.tls_ca),
        ("cluster.tls_certificate", &it.tls_certificate),
        ("cluster.tls_key", &it.tls_key),
    ];
    if files.iter().all(|(_, path)| path.is_none()) && it.tls_server_name.is_none() {
        return Ok(None);
    }
    if it.insecure == Some(true) {
        return refuse("cluster.insecure", "is true beside the settings of TLS; keep one");
    }
    let [ca, certificate, key] = files.map(|(setting, path)| {
        let Some(path) = path else { return refuse(setting, "is missing; TLS needs three files") };
        std::fs::read(path).or_else(|error| refuse(setting, format!("cannot be read: {error}")))
    });
    let tls = Tls::from_pem(ca?, certificate?, key?);
    Ok(Some(it.tls_server_name.iter().fold(tls, Tls::server_name)))
}

fn refuse<T>(setting: &str, cause: impl ToString) -> Result<T, StartError> {
    Err(ConfigError::of_setting(setting, cause).into())
}
