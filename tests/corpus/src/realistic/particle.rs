//! A ball that bounces in a box, on the vectors of another crate.

use crate::prelude::*;
use geometry::{Vec3, shapes};

const GRAVITY: Vec3 = Vec3::new(0.0, -9.81, 0.0);
const RESTITUTION: f32 = 0.8;

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Particle {
    position: Vec3,
    velocity: Vec3,
    bounces: u32,
}

#[resident]
impl Particle {
    pub fn push(&mut self, impulse: Vec3, mass: f32) -> f32 {
        self.velocity += impulse / mass;
        0.5 * mass * self.velocity.dot(self.velocity)
    }

    pub fn advance(&mut self, dt: f32) -> Particle {
        let drag = -self.velocity * (0.01 * self.velocity.length());
        self.velocity += (GRAVITY + drag) * dt;
        self.position = self.position + dt * self.velocity;
        for wall in &shapes::ROOM {
            let depth = wall.distance(self.position);
            if depth < 0.0 {
                self.position -= wall.normal * depth;
                self.velocity = shapes::reflect(self.velocity, &wall.normal) * RESTITUTION;
                self.bounces += 1;
            }
        }
        *self
    }

    /// The axis about which the particle moves, as seen from `origin`.
    pub fn axis(&self, origin: Vec3) -> Option<Vec3> {
        let axis = (self.position - origin).cross(self.velocity).normalized()?;
        (axis != Vec3::ZERO).then_some(axis)
    }
}
