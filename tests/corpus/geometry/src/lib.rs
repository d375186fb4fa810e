//! Vectors and planes, as a library that handlers in another crate call.
#![allow(missing_docs)]

pub mod shapes;
mod vector;

pub use vector::Vec3;

mod prelude {
    pub use warpgrain_bridge::{DeviceData, device};
}
