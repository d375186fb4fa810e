//! Metrics, readiness and the dashboard.
//!
//! An observed silo has one more thread. Once a period its `collector` reads the counters and
//! samples into a `snapshot`, which `report` hands to `metrics` recorders and `http` shows.
//! The `status` is never taken from a snapshot: it is read whenever somebody asks.

mod collector;
mod device;
mod hottest;
#[cfg(feature = "prometheus")]
mod http;
mod observer;
mod options;
mod report;
mod snapshot;
mod status;

pub(crate) use observer::Observer;
pub(crate) use options::Observation;
