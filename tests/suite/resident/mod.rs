//! The resident runtime, through the bridge alone.

mod backpressure;
mod bulks;
mod calls;
mod crowds;
mod grains;
mod injections;
mod lifecycle;
mod limits;
mod model;
mod neighbours;
mod nvrtc;
mod order;
mod outputs;
mod paging;
mod queued;
mod registry;
mod sends;
mod shards;
mod sharing;
mod singles;
mod slow;
mod snapshots;
mod steps;
mod store;
mod topics;
mod undo;
