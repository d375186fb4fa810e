//! The sample `pagerank`, and breadth-first search.

use std::collections::{BTreeMap, VecDeque};

use warpgrain::{Bridge, Device, DeviceData, Table, Turn, resident};
use warpgrain_samples::pagerank::{self, Args};
use warpgrain_tests::on_both_devices;

use super::{builder, room, size};
use crate::outbox::rig::all;

/// Low numbers have far more edges, both ways.
pub fn edges(vertices: u32, count: usize) -> Vec<(u32, u32)> {
    let mut random = fastrand::Rng::with_seed(vertices.into());
    let mut vertex = || (random.f64().powi(3) * f64::from(vertices)) as u32;
    let mut edges = Vec::from_iter((0..count).map(|_| (vertex(), vertex())));
    edges.sort_unstable();
    edges
}

async fn rank(device: Device, text: &[u8], steps: u64) -> Result<String, String> {
    let (folder, mut out) = (tempfile::tempdir().unwrap(), Vec::new());
    let file = folder.path().join("edges.txt");
    std::fs::write(&file, text).unwrap();
    let ran = pagerank::run(Args { file, steps }, Bridge::new(device).unwrap(), &mut out).await;
    ran.map(|()| String::from_utf8(out).unwrap()).map_err(|error| format!("{error:#}"))
}

fn plain_ranks(edges: &[(u32, u32)], steps: u64) -> BTreeMap<u32, f64> {
    let mut outgoing = BTreeMap::from_iter(edges.iter().flat_map(|&(a, b)| [(a, 0.0), (b, 0.0)]));
    edges.iter().for_each(|edge| *outgoing.get_mut(&edge.0).unwrap() += 1.0);
    let n = outgoing.len() as f64;
    let mut ranks = BTreeMap::from_iter(outgoing.keys().map(|&vertex| (vertex, 1.0 / n)));
    for _ in 0..steps {
        let stranded: f64 = ranks.iter().filter(|it| outgoing[it.0] == 0.0).map(|it| it.1).sum();
        let mut next =
            BTreeMap::from_iter(ranks.keys().map(|&it| (it, 0.15 / n + 0.85 * stranded / n)));
        edges.iter().for_each(|(from, to)| {
            *next.get_mut(to).unwrap() += 0.85 * ranks[from] / outgoing[from]
        });
        ranks = next;
    }
    ranks
}

const TARGETS: Table<u32> = Table::new("targets");

#[derive(DeviceData, Default, Debug)]
pub struct Node {
    first: u32,
    end: u32,
    depth: Option<u32>,
    is_new: bool,
    turns: u32,
}

#[resident(key = u32, active = is_new)]
impl Node {
    fn expand(&mut self, turn: &mut Turn) {
        self.is_new = false;
        self.turns += 1;
        for &target in &turn.table(TARGETS)[self.first as usize..self.end as usize] {
            turn.send(Node::REACH, target, self.depth.unwrap() + 1);
        }
    }

    #[combine(min)]
    fn reach(&mut self, depth: u32) {
        if self.depth.is_none() {
            self.depth = Some(depth);
            self.is_new = true;
        }
    }
}

async fn search(device: Device, vertices: u32, on_device: u32) {
    let edges = edges(vertices, 2 * vertices as usize);
    let first = |vertex| edges.partition_point(|edge| edge.0 < vertex);
    let (mut depths, mut open) = (vec![None; vertices as usize], VecDeque::from([(1, 0)]));
    while let Some((vertex, depth)) = open.pop_front() {
        if depths[vertex as usize].is_none() {
            depths[vertex as usize] = Some(depth);
            open.extend(
                edges[first(vertex)..first(vertex + 1)].iter().map(|edge| (edge.1, depth + 1)),
            );
        }
    }

    let silo =
        builder(device).resident_with::<Node>(room(on_device as usize)).start().await.unwrap();
    let node = |key| {
        (key, Node { first: first(key) as u32, end: first(key + 1) as u32, ..Node::default() })
    };
    silo.load((0..vertices).map(node)).await.unwrap();
    silo.set_table(TARGETS, edges.iter().map(|edge| edge.1).collect()).await.unwrap();
    assert_eq!(silo.steps(Node::EXPAND, 5).await.unwrap().steps(), 0);
    silo.grain::<Node>(1_u32).reach(0).await.unwrap();
    let last = silo.steps(Node::EXPAND, u64::MAX).await.unwrap();

    let deepest = depths.iter().flatten().max().copied().unwrap();
    assert!(deepest > 2 && depths.contains(&None));
    assert_eq!((last.steps(), last.number()), (u64::from(deepest) + 1, u64::from(deepest)));
    assert_eq!(last.grains(), depths.iter().filter(|&&it| it == Some(deepest)).count());
    let found = all::<Node>(&silo).await;
    assert!(found.values().map(|node| node.depth).eq(depths));
    assert!(found.values().all(|node| node.turns == u32::from(node.depth.is_some())));
}

on_both_devices! {
    async fn ranks_are_those_of_a_plain_loop_and_have_the_same_bits_everywhere(device: Device) within 300 {
        let (vertices, count) = size(device, [(150, 700), (2000, 12_000), (5000, 60_000)]);
        let edges = edges(vertices, count);
        let text = String::from_iter(edges.iter().map(|(from, to)| format!("{from} {to}\n")));
        let out = rank(device, text.as_bytes(), 4).await.unwrap();
        let expected = plain_ranks(&edges, 4);
        assert_eq!((out.lines().next(), out.lines().count()), (Some("vertex,rank"), expected.len() + 1));
        for (line, (vertex, rank)) in out.lines().skip(1).zip(expected) {
            let own: f64 = line.strip_prefix(&format!("{vertex},")).unwrap().parse().unwrap();
            assert!((own / rank - 1.0).abs() < 1e-10, "{line} is not {rank}");
        }
        assert!(out == rank(Device::Cpu, text.as_bytes(), 4).await.unwrap());
    }

    async fn a_search_visits_each_vertex_once_and_ends_by_itself(device: Device) within 200 {
        let vertices = size(device, [400, 5000, 300_000]);
        search(device, vertices, 2 * vertices).await;
    }

    async fn a_search_wakes_grains_that_are_paged_out(device: Device) within 200 {
        search(device, 150, 20).await;
    }
}

#[tokio::test]
async fn edges_may_be_written_in_many_ways_and_a_bad_line_is_named() {
    let clean = rank(Device::Cpu, b"1 2\n2 -7\n1 2\n", 3).await.unwrap();
    assert!(clean.starts_with("vertex,rank\n-7,"));
    let saved = b"\xEF\xBB\xBF# caf\xE9\r\n1\t2\r\n\r\n  2, -7 \r\n\"1\";\"2\"";
    assert_eq!(rank(Device::Cpu, saved, 3).await, Ok(clean));
    assert_eq!(rank(Device::Cpu, b"# none\n", 3).await.unwrap(), "vertex,rank\n");
    assert_eq!(rank(Device::Cpu, b"4 5\n", 0).await.unwrap(), "vertex,rank\n4,0.5\n5,0.5\n");
    for bad in ["1 2\n\n3\n", "1 2\n\n3 4 5\n", "1 2\n\n3 4.5\n"] {
        let error = rank(Device::Cpu, bad.as_bytes(), 1).await.unwrap_err();
        assert!(error.contains("edges.txt: line 3: expected two integers"), "{error}");
    }
}
