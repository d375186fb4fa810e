//! The geometry crate's files, as a module.

#[path = "../../geometry/src/shapes.rs"]
pub mod shapes;
#[path = "../../geometry/src/vector.rs"]
mod vector;

pub use vector::Vec3;
