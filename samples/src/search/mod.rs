//! `search`: exact nearest-neighbour search. Buffer grains hold the embeddings on the device, and a
//! batch grain merges the queries of many callers into each launch.

mod nearest;

use std::io::Write;
use std::time::Instant;

use anyhow::ensure;
use clap::value_parser;
use futures::{StreamExt, TryStreamExt, stream};
use nearest::{Embedding, Neighbour, Shard, shard_key};
use warpgrain::{BatchGrain, Bridge, Device, Silo};

/// How many queries are under way at once.
const CALLERS: usize = 1000;

type Index = BatchGrain<Embedding, Neighbour>;

/// Finds the nearest of many generated embeddings for each query, and prints them as CSV
#[derive(clap::Args, Debug)]
pub struct Args {
    /// How many embeddings [default: 1,000,000 on a GPU, 50,000 on the CPU]
    #[arg(long, value_parser = value_parser!(u32).range(1..=20_000_000))]
    pub embeddings: Option<u32>,
    /// How many queries
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(..=10_000_000))]
    pub queries: u32,
    /// How many grains share the embeddings
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    pub shards: u16,
    /// How many of the answers are compared with a plain search on the host
    #[arg(long, default_value_t = 20)]
    pub check: usize,
}

/// Runs the sample.
pub async fn run(args: Args, bridge: Bridge, mut out: impl Write) -> anyhow::Result<()> {
    let usual = if bridge.device() == Device::Cuda { 1_000_000 } else { 50_000 };
    let embeddings = generate(args.embeddings.unwrap_or(usual), 1);
    let (queries, shards) = (generate(args.queries, 2), usize::from(args.shards));

    let index = move |_: &String| {
        Index::on_activation(async move |silo| nearest::pipeline(silo, shards).await)
    };
    let silo = Silo::builder().bridge(bridge).grain::<Shard>().grain_with(index).start().await?;
    for (number, shard) in embeddings.chunks(embeddings.len().div_ceil(shards)).enumerate() {
        silo.grain::<Shard>(shard_key(number)).write(shard.to_vec()).await??;
    }
    let index = silo.grain::<Index>("embeddings").batcher().await?;

    let start = Instant::now();
    let calls = stream::iter(&queries).map(|query| index.submit(*query)).buffered(CALLERS);
    let found: Vec<Neighbour> = calls.try_collect().await?;
    let time = start.elapsed();

    writeln!(out, "query,neighbour,squared_distance")?;
    for (query, Neighbour { id, distance }) in found.iter().enumerate() {
        writeln!(out, "{query},{id},{distance:?}")?;
    }
    let checked = args.check.min(queries.len());
    for (number, (query, found)) in queries.iter().zip(&found).take(checked).enumerate() {
        let expected = plain_search(&embeddings, query);
        ensure!(
            *found == expected,
            "query {number} gave {found:?}, and a plain search {expected:?}"
        );
    }
    eprintln!(
        "{} queries over {} embeddings in {time:.1?}; {checked} compared with a plain search",
        queries.len(),
        embeddings.len(),
    );
    Ok(silo.shutdown().await?)
}

fn generate(count: u32, seed: u64) -> Vec<Embedding> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| std::array::from_fn(|_| random.f32())).collect()
}

fn plain_search(embeddings: &[Embedding], query: &Embedding) -> Neighbour {
    let all = (0..).zip(embeddings).map(|(id, embedding)| {
        let distance = embedding.iter().zip(query).map(|(a, b)| (a - b) * (a - b)).sum();
        Neighbour { id, distance }
    });
    all.min_by(|a, b| a.distance.total_cmp(&b.distance)).unwrap_or(Neighbour::NONE)
}
