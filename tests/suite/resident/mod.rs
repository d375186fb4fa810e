//! The resident runtime, through the bridge alone.

mod calls;
mod grains;
mod limits;
mod model;
mod neighbours;
mod nvrtc;
mod order;
mod registry;
mod sends;
mod slow;
mod steps;
mod topics;
