//! The resident runtime, through the bridge alone.

mod calls;
mod crowds;
mod cuts;
mod grains;
mod lifecycle;
mod limits;
mod model;
mod neighbours;
mod nvrtc;
mod order;
mod paging;
mod queued;
mod registry;
mod sends;
mod sharing;
mod singles;
mod slow;
mod steps;
mod topics;
mod undo;
