//! Planes, and a room made of them.

use super::Vec3;
use crate::prelude::*;

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Plane {
    pub normal: Vec3,
    offset: f32,
}

pub const ROOM: [Plane; 3] = [
    Plane { normal: Vec3::new(0.0, 1.0, 0.0), offset: 0.0 },
    Plane { normal: Vec3::new(1.0, 0.0, 0.0), offset: 5.0 },
    Plane { normal: Vec3::new(-1.0, 0.0, 0.0), offset: 5.0 },
];

#[device]
impl Plane {
    pub fn distance(&self, point: Vec3) -> f32 {
        self.normal.dot(point) + self.offset
    }
}

#[device]
pub fn reflect(ray: Vec3, normal: &Vec3) -> Vec3 {
    ray - *normal * (2.0 * ray.dot(*normal))
}
