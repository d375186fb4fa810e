//! A burst that outgrows the device's queues arrives whole.

use std::time::Duration;

use warpgrain::store::MemoryStore;
use warpgrain::{Device, DeviceData, ResidentOptions, Silo, SiloBuilder, Table, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::rig::*;

const WAYS: u64 = 16;
const TARGETS: Table<u32> = Table::new("targets");
const LONG: Duration = Duration::from_secs(300);

#[derive(Default, DeviceData)]
struct Branch {
    leaves: u64,
}

#[resident]
impl Branch {
    fn spread(&mut self, depth: u32, turn: &mut Turn) {
        if depth == 0 {
            self.leaves += 1;
            return;
        }
        for way in 0..WAYS {
            turn.send(Branch::SPREAD, (turn.key() * WAYS + way) % 4096, depth - 1);
        }
    }
}

/// The last level is many times as large as the queues.
async fn fan_out(silo: SiloBuilder, branches: ResidentOptions<Branch>) {
    let (depth, queue_bytes) = sized((4, 64 << 10), (6, 64 << 20));
    let silo = silo.queue_bytes(queue_bytes).timeout(LONG).resident_with(branches);
    let silo = silo.start().await.unwrap();
    silo.grain::<Branch>(0).spread(depth).await.unwrap();
    let settled = silo.settle().await;
    let leaves: u64 = all::<Branch>(&silo).await.values().map(|it| it.leaves).sum();
    assert_eq!(leaves, WAYS.pow(depth), "messages that arrived");
    settled.unwrap();
    silo.shutdown().await.unwrap();
}

#[derive(Default, DeviceData)]
struct Vertex {
    heard: u64,
}

#[resident]
impl Vertex {
    fn shout(&self, turn: &mut Turn) {
        for edge in 0..WAYS {
            let target = turn.table(TARGETS)[(turn.key() * WAYS + edge) as usize];
            turn.send(Vertex::HEAR, target as u64, 1);
        }
    }

    fn hear(&mut self, count: u64) {
        self.heard += count;
    }
}

on_both_devices! {
    async fn a_call_fans_out_among_volatile_grains(device: Device) within 300 {
        fan_out(builder(device), volatile()).await;
    }

    async fn a_call_fans_out_among_durable_grains(device: Device) within 300 {
        fan_out(builder(device).store(MemoryStore::new()), durable()).await;
    }

    /// A GPU always gets all 4.2M edges, of which 30,000 lead to vertex 0.
    async fn a_step_sends_along_the_edges_of_a_power_law_graph(device: Device) within 300 {
        let is_gpu = device == Device::Cuda && !on_emulator();
        let vertices: usize = if is_gpu { 1 << 18 } else { sized(1 << 12, 1 << 18) };
        let mut random = fastrand::Rng::with_seed(14);
        let mut target = |_| (vertices as f64 * random.f64().powf(2.5)) as u32;
        let targets = Vec::from_iter((0..vertices * WAYS as usize).map(&mut target));
        let mut degrees = vec![0; vertices];
        targets.iter().for_each(|&target| degrees[target as usize] += 1);

        let silo = Silo::builder().device(device).timeout(LONG);
        let silo = silo.resident_with::<Vertex>(volatile().capacity(vertices)).start().await.unwrap();
        silo.set_table(TARGETS, targets).await.unwrap();
        silo.load((0..vertices as u64).map(|key| (key, Vertex::default()))).await.unwrap();
        silo.step(Vertex::SHOUT).await.unwrap();
        silo.settle().await.unwrap();
        assert!(all::<Vertex>(&silo).await.values().map(|it| it.heard).eq(degrees));
    }
}

mod postgres {
    use warpgrain_tests::postgres::url;
    use warpgrain_tests::within;

    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_call_fans_out_among_a_nodes_durable_grains() {
        within(300, || async {
            fan_out(builder(Device::Cpu).cluster(nodes::cluster(&url()).await), durable()).await;
        });
    }
}
