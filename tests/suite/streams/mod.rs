//! Grains that keep time and end themselves, and the jobs that feed them.

mod cluster;
mod deleting;
mod event_time;
mod feed;
mod files;
mod jobs;
#[cfg(feature = "kafka")]
mod kafka;
mod nats;
mod nexmark;
mod nvrtc;
mod timers;

use std::time::Duration;

use futures::TryStreamExt;
use warpgrain::cluster::Cluster;
use warpgrain::job::{Chunk, ConnectorError, Source};
use warpgrain::store::PostgresStore;
use warpgrain::{Deliveries, Device, Resident, Silo, SiloBuilder};

fn builder(device: Device) -> SiloBuilder {
    Silo::builder().device(device).threads(2).queue_bytes(1 << 20).timeout(Duration::from_secs(90))
}

async fn cluster(url: &str) -> Cluster {
    let cluster = Cluster::new(PostgresStore::connect(url).await.unwrap()).insecure();
    cluster
        .listen(([127, 0, 0, 1], 0).into())
        .lease(Duration::from_secs(20))
        .residents_on_cpu()
        .resident_weight(1)
}

/// All that a source has, which must end.
async fn read_all<R: 'static>(
    source: &dyn Source<R>,
    partition: &str,
    position: Option<&[u8]>,
) -> Result<Chunk<R>, ConnectorError> {
    let (mut partition, mut all) =
        (source.open(partition, position).await?, Chunk::new(Vec::new(), Vec::new()));
    while let Some(chunk) = partition.read().await? {
        all.records.extend(chunk.records);
        all.unreadable.extend(chunk.unreadable);
        all.position = chunk.position;
    }
    Ok(all)
}

/// The keys of a type's grains, in order.
async fn keys<G: Resident>(silo: &Silo) -> Vec<G::Key> {
    let mut keys: Vec<_> =
        silo.scan::<G>().await.unwrap().map_ok(|(key, _)| key).try_collect().await.unwrap();
    keys.sort();
    keys
}

/// All that a stream holds now.
async fn waiting<M>(stream: &mut Deliveries<M>) -> Vec<M> {
    let mut all = Vec::new();
    while futures::FutureExt::now_or_never(tokio::task::unconstrained(
        stream.recv_many(&mut all, usize::MAX),
    ))
    .is_some_and(|count| count > 0)
    {}
    all.into_iter().map(|((), message)| message).collect()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
