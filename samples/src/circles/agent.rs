//! The model: an agent is pushed from near neighbours, and pulled to far ones.

use std::f32::consts::PI;

use futures::TryStreamExt;
use warpgrain::{CallError, DeviceData, Silo, Space, Turn, resident};

/// Agents closer than this are neighbours.
pub const RADIUS: f32 = 2.0;

const AGENTS: Space<(), 3> = Space::new("agents", RADIUS);

/// A point in unbounded space.
#[derive(DeviceData, Default)]
pub struct Agent {
    position: [f32; 3],
}

#[resident(key = u32)]
impl Agent {
    /// Moves among the positions that the last step has offered, and offers the new one.
    pub fn tick(&mut self, turn: &mut Turn) {
        let (mut force, mut count) = ([0.0_f32; 3], 0.0_f32);
        for other in turn.neighbours(AGENTS, self.position) {
            if other.distance_squared > 0.0 {
                let distance = other.distance_squared.sqrt();
                let pull = -0.05 * (PI * distance).sin() / distance;
                for axis in 0..3 {
                    force[axis] += pull * other.offset[axis];
                }
                count += 1.0;
            }
        }
        for axis in 0..3 {
            self.position[axis] += force[axis] / count.max(1.0);
        }
        turn.offer(AGENTS, self.position, ());
    }
}

/// Gives a silo without agents one for each position, and has them offer those.
pub async fn place(silo: &Silo, positions: &[[f32; 3]]) -> Result<(), CallError> {
    silo.load((0..).zip(positions.iter().map(|&position| Agent { position }))).await?;
    silo.step(Agent::TICK).await.map(drop)
}

/// The agents' positions, in the order in which they were placed.
pub async fn positions(silo: &Silo) -> Result<Vec<[f32; 3]>, CallError> {
    let mut agents: Vec<_> = silo.scan::<Agent>().await?.try_collect().await?;
    agents.sort_unstable_by_key(|(key, _)| *key);
    Ok(agents.into_iter().map(|(_, agent)| agent.position).collect())
}

/// So many positions at random, in a cube with one for each unit of volume.
pub fn scattered(count: u32, seed: u64) -> Vec<[f32; 3]> {
    let (side, mut random) = ((count as f32).cbrt(), fastrand::Rng::with_seed(seed));
    (0..count).map(|_| [(); 3].map(|()| side * random.f32())).collect()
}
