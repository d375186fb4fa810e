//! Steps in which some grains get far more messages than the others.

use warpgrain_bridge::resident::Runtime;
use warpgrain_bridge::{Device, DeviceData, Turn, device, resident};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::start_with;

const EDGES_EACH: u64 = 4;

#[derive(DeviceData, Clone, Copy)]
struct Graph {
    vertices: u64,
    /// Vertex 0 gets the share `vertices^(-1 / skew)` of all edges.
    skew: u32,
}

#[device]
impl Graph {
    fn target(self, vertex: u64, edge: u64) -> u64 {
        let random = (vertex * EDGES_EACH + edge + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let mut target = self.vertices << 8;
        for _ in 0..self.skew {
            if target < 1 << 8 {
                break;
            }
            target = (target * random) >> 32;
        }
        target >> 8
    }
}

/// Any other order of the values gives another digest.
#[device]
fn mixed(digest: u64, value: u64) -> u64 {
    digest.wrapping_mul(1_000_003).wrapping_add(value)
}

#[derive(DeviceData, Default)]
struct Vertex(u64);

#[resident]
impl Vertex {
    fn spread(&mut self, _step: u64, graph: Graph, turn: &mut Turn) -> u64 {
        for edge in 0..EDGES_EACH {
            turn.send(Vertex::HEAR, graph.target(turn.key(), edge), self.0 ^ edge);
        }
        self.0
    }

    fn hear(&mut self, value: u64) {
        self.0 = mixed(self.0, value);
    }
}

/// Compares three steps with a plain loop. Returns how many messages vertex 0 gets in each.
async fn compare(device: Device, graph: Graph) -> usize {
    let builder = Runtime::builder().grain_with_capacity::<Vertex>(graph.vertices as usize);
    let runtime = start_with(device, builder).await;
    let mut digests: Vec<u64> = (0..graph.vertices).collect();
    let mut first: Vec<_> = digests.iter().map(|&key| (key, key)).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut first);
    runtime.sender().call_many(Vertex::HEAR, &first).await.into_result().unwrap();

    let edges = (0..graph.vertices).flat_map(|from| (0..EDGES_EACH).map(move |it| (from, it)));
    let edges: Vec<_> = edges.map(|(from, edge)| (from, edge, graph.target(from, edge))).collect();
    for number in 0..3 {
        let step = runtime.step_with(Vertex::SPREAD, graph).await.unwrap();
        assert!(step.replies().map(|(_, digest)| digest).eq(digests.clone()), "step {number}");
        let before = digests.clone();
        for &(from, edge, to) in &edges {
            let digest = &mut digests[to as usize];
            *digest = mixed(*digest, before[from as usize] ^ edge);
        }
    }
    runtime.settle().await.unwrap();
    edges.iter().filter(|&&(_, _, to)| to == 0).count()
}

/// The full size takes a GPU moments.
fn vertices(device: Device) -> u64 {
    match device {
        Device::Cpu => sized(4000, 1 << 20),
        _ if on_emulator() => 1000,
        _ => 1 << 20,
    }
}

on_both_devices! {
    async fn a_power_law_graph_gives_the_digests_of_a_plain_loop(device: Device) within 200 {
        let vertices = vertices(device);
        let (skew, least) = if vertices < 1 << 20 { (12, 2000) } else { (3, 30_000) };
        assert!(compare(device, Graph { vertices, skew }).await > least);
    }

    /// Its messages take far longer than one time slice of a GPU.
    async fn one_grain_can_get_nearly_all_messages(device: Device) within 200 {
        let graph = Graph { vertices: vertices(device) / 4, skew: 200 };
        assert!(compare(device, graph).await as u64 > graph.vertices * EDGES_EACH * 9 / 10);
    }
}
