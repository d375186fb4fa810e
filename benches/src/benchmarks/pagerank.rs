//! PageRank on a graph in which both the incoming and the outgoing edges follow a power law.

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use warpgrain_samples::pagerank::{self, Vertex};

use crate::harness::{Row, Setup};
use crate::load::Keys;

/// The vertex of rank `r` has a share of the edges in proportion to `1 / r^SKEW`.
const SKEW: f64 = 0.8;

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (vertices, mut random) = (setup.grains(), fastrand::Rng::with_seed(2));
    let keys = Keys::zipf(vertices, SKEW);
    let edges = Vec::from_iter(
        (0..16 * vertices).map(|_| (keys.of(random.u64(..)), keys.of(random.u64(..)))),
    );
    let (steps, mut plain) = (
        setup.size(if setup.on_gpu() { 20_u32 } else { 2 }, 2),
        Plain::new(vertices, edges.clone()),
    );
    let work = edges.len() as f64 * f64::from(steps);
    let by_loop = async || {
        let start = Instant::now();
        (0..steps).for_each(|_| plain.step(setup.threads));
        Ok(work / start.elapsed().as_secs_f64())
    };
    let baseline = setup.median(by_loop).await?;

    let silo = pagerank::start(setup.silo(), vertices, edges).await?;
    let by_grains = async || {
        let start = Instant::now();
        silo.steps_with(Vertex::TICK, vertices.into(), steps.into()).await?;
        Ok(work / start.elapsed().as_secs_f64())
    };
    let ours = setup.median(by_grains).await?;
    let ranks = pagerank::ranks(&silo).await?;
    let are_close =
        ranks.iter().zip(&plain.ranks).all(|(own, other)| (own / other - 1.0).abs() < 1e-9);
    ensure!(ranks.len() == plain.ranks.len() && are_close, "a rank is not the plain loop's");
    silo.shutdown().await?;
    Ok(vec![Row::rate("pagerank", ours, baseline, "a plain loop on all cores")])
}

/// Each vertex adds up the shares of its incoming edges.
struct Plain {
    /// The edges' sources, sorted by target, and where each target's start.
    sources: Vec<u32>,
    starts: Vec<usize>,
    outgoing: Vec<f64>,
    ranks: Vec<f64>,
}

impl Plain {
    fn new(vertices: u32, mut edges: Vec<(u32, u32)>) -> Self {
        edges.sort_unstable_by_key(|&(from, to)| (to, from));
        let mut outgoing = vec![0.0; vertices as usize];
        edges.iter().for_each(|edge| outgoing[edge.0 as usize] += 1.0);
        let starts =
            (0..=vertices).map(|vertex| edges.partition_point(|edge| edge.1 < vertex)).collect();
        let ranks = vec![1.0 / f64::from(vertices); vertices as usize];
        Self { sources: edges.iter().map(|edge| edge.0).collect(), starts, outgoing, ranks }
    }

    fn step(&mut self, threads: usize) {
        let Self { sources, starts, outgoing, ranks } = self;
        let (vertices, each) = (ranks.len() as f64, ranks.len().div_ceil(threads));
        let stranded: f64 =
            ranks.iter().zip(&*outgoing).filter(|it| *it.1 == 0.0).map(|it| it.0).sum();
        let shares = Vec::from_iter(ranks.iter().zip(&*outgoing).map(|(rank, edges)| rank / edges));
        let heard = |edges: &[usize]| {
            sources[edges[0]..edges[1]].iter().map(|&from| shares[from as usize]).sum::<f64>()
        };
        thread::scope(|scope| {
            for (part, ranks) in ranks.chunks_mut(each).enumerate() {
                let own = ranks.iter_mut().zip(starts[part * each..].windows(2));
                scope.spawn(|| {
                    own.for_each(|(rank, edges)| {
                        *rank = 0.15 / vertices + 0.85 * (heard(edges) + stranded / vertices)
                    })
                });
            }
        });
    }
}
