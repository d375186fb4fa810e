//! The model: a grain for each vertex, which sends a share of its rank along each edge.

use anyhow::Result;
use futures::TryStreamExt;
use warpgrain::{DeviceData, Silo, SiloBuilder, Table, Turn, device, resident};

/// The edges' targets, with each vertex's together.
const TARGETS: Table<u32> = Table::new("targets");

/// The most messages of one turn, since a turn has one thread.
const WIDEST: u32 = 16;

/// Some rows of `TARGETS`.
#[derive(DeviceData, Clone, Copy, Default)]
struct Edges {
    first: u32,
    count: u32,
}

#[device]
impl Edges {
    fn send(self, share: f64, turn: &mut Turn<u32>) {
        if self.count <= WIDEST {
            for &target in &turn.table(TARGETS)[self.first as usize..][..self.count as usize] {
                turn.send(Vertex::HEAR, target, share);
            }
            return;
        }
        let mut each = WIDEST;
        while self.count.div_ceil(each) > WIDEST {
            each *= WIDEST;
        }
        for before in (0..self.count).step_by(each as usize) {
            turn.send(Fan::SPREAD, self.first + before, (each.min(self.count - before), share));
        }
    }
}

/// A vertex, by its number from 0.
#[derive(DeviceData, Default)]
pub struct Vertex {
    edges: Edges,
    rank: f64,
    heard: f64,
}

#[resident(key = u32)]
impl Vertex {
    /// Finds its rank from what the last step has sent, and sends that on. A vertex without edges replies with its
    /// rank, which the next step shares among all.
    #[reduce(sum)]
    pub fn tick(&mut self, _step: u64, vertices: f64, turn: &mut Turn) -> f64 {
        self.rank = match turn.total(Self::TICK) {
            Some(stranded) => 0.15 / vertices + 0.85 * (self.heard + stranded / vertices),
            None => 1.0 / vertices,
        };
        self.heard = 0.0;
        if self.edges.count == 0 {
            return self.rank;
        }
        self.edges.send(self.rank / f64::from(self.edges.count), turn);
        0.0
    }

    #[combine(sum)]
    fn hear(&mut self, share: f64) {
        self.heard += share;
    }
}

/// Sends along a part of a hub's edges. Its key is the first of those.
#[derive(DeviceData, Default)]
struct Fan;

#[resident(key = u32)]
impl Fan {
    fn spread(&self, count: u32, share: f64, turn: &mut Turn) {
        Edges { first: turn.key(), count }.send(share, turn);
    }
}

/// Starts a silo with a graph, and takes the step that gives each vertex its first rank.
pub async fn start(silo: SiloBuilder, vertices: u32, mut edges: Vec<(u32, u32)>) -> Result<Silo> {
    let bytes = 32 * (edges.len() + vertices as usize).max(1 << 14);
    let silo = silo.resident::<Vertex>().resident::<Fan>().step_bytes(bytes).start().await?;
    edges.sort_unstable();
    let first = |vertex: u32| edges.partition_point(|edge| edge.0 < vertex) as u32;
    let vertex = |key| {
        let edges = Edges { first: first(key), count: first(key + 1) - first(key) };
        (key, Vertex { edges, ..Vertex::default() })
    };
    silo.load((0..vertices).map(vertex)).await?;
    silo.set_table(TARGETS, edges.iter().map(|edge| edge.1).collect()).await?;
    silo.step_with(Vertex::TICK, vertices.into()).await?;
    Ok(silo)
}

/// Each vertex's rank.
pub async fn ranks(silo: &Silo) -> Result<Vec<f64>> {
    let mut vertices: Vec<_> = silo.scan::<Vertex>().await?.try_collect().await?;
    vertices.sort_unstable_by_key(|(key, _)| *key);
    Ok(vertices.into_iter().map(|(_, vertex)| vertex.rank).collect())
}
