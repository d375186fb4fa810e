//! The search itself: two kernels, and the pipeline that runs them over every shard.

use warpgrain::{
    BufferGrain, ComputeBuffer, ComputeError, ComputeKernel, DeviceData, Pipeline, Silo, kernel,
};

/// The length of an embedding.
pub const DIMENSIONS: usize = 64;

/// One thread compares one query with this many embeddings.
const RUN: usize = 256;

/// A point in the space that is searched.
pub type Embedding = [f32; DIMENSIONS];

/// Holds one shard of the embeddings on the device.
pub type Shard = BufferGrain<Embedding>;

/// The embedding that is nearest to a query. Of equally near ones, it is the first.
#[derive(DeviceData, Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    /// Its place among the embeddings of all shards.
    pub id: u64,
    /// The square of the distance.
    pub distance: f32,
}

impl Neighbour {
    /// Farther than any.
    pub const NONE: Self = Self { id: u64::MAX, distance: f32::INFINITY };
}

/// Finds each query's nearest in each run. Neighbouring threads share a run, so they read the same
/// embedding at the same time.
#[kernel]
fn scan(
    index: usize,
    queries: &[Embedding],
    shard: &[Embedding],
    first_id: u64,
    nearest: &mut Neighbour,
) {
    let query = queries[index % queries.len()];
    let start = index / queries.len() * RUN;
    let mut best = Neighbour::NONE;
    for (place, embedding) in shard[start..shard.len().min(start + RUN)].iter().enumerate() {
        let mut distance = 0.0;
        for axis in 0..DIMENSIONS {
            let difference = embedding[axis] - query[axis];
            distance += difference * difference;
        }
        if distance < best.distance {
            best = Neighbour { id: first_id + (start + place) as u64, distance };
        }
    }
    *nearest = best;
}

/// Keeps, for each query, the nearest of its candidates and of what it has already.
#[kernel]
fn merge(index: usize, candidates: &[Neighbour], queries: usize, nearest: &mut Neighbour) {
    for run in 0..candidates.len() / queries {
        let candidate = candidates[run * queries + index];
        if candidate.distance < nearest.distance {
            *nearest = candidate;
        }
    }
}

/// The key of a shard's grain.
pub fn shard_key(number: usize) -> String {
    format!("embeddings/{number}")
}

/// A pipeline from queries to their neighbours, in what the shards hold when it runs.
pub async fn pipeline(
    silo: Silo,
    shards: usize,
) -> Result<Pipeline<Embedding, Neighbour>, ComputeError> {
    let scan = ComputeKernel::new(silo.bridge(), scan::KERNEL).await?;
    let merge = ComputeKernel::new(silo.bridge(), merge::KERNEL).await?;
    let builder = Pipeline::builder(silo.bridge());
    let stage = move |queries| search(silo.clone(), shards, scan.clone(), merge.clone(), queries);
    builder.device("search", stage).build()
}

async fn search(
    silo: Silo,
    shards: usize,
    mut scan: ComputeKernel,
    mut merge: ComputeKernel,
    queries: ComputeBuffer<Embedding>,
) -> Result<ComputeBuffer<Neighbour>, Box<dyn std::error::Error + Send + Sync>> {
    let nearest =
        ComputeBuffer::from_slice(silo.bridge(), &vec![Neighbour::NONE; queries.len()]).await?;
    let mut first_id = 0;
    for number in 0..shards {
        let shard = silo.grain::<Shard>(shard_key(number)).buffer().await??;
        let threads = queries.len() * shard.len().div_ceil(RUN);
        let candidates = ComputeBuffer::<Neighbour>::zeroed(silo.bridge(), threads).await?;

        scan.set_argument(0, &queries)?.set_argument(1, &shard)?.set_argument(2, first_id)?;
        scan.set_argument(3, &candidates)?.launch().await?;
        merge.set_argument(0, &candidates)?.set_argument(1, queries.len())?;
        merge.set_argument(2, &nearest)?.launch().await?;
        first_id += shard.len() as u64;
    }
    Ok(nearest)
}
