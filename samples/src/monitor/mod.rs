//! `monitor`: anomaly scores for many series of readings, with a resident grain for each.

#[allow(dead_code, unused_imports)]
mod sheet;
