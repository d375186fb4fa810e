//! Models of the numbered rules in `bridge/src/resident/lane/{mod,slots}.rs`.
//!
//! The cells, the slots and the lock are the bridge's own source files, compiled here over loom's
//! atomics. Each model must hold, and must fail once the orderings that it relies on are weakened.

#![cfg(test)]

extern crate self as warpgrain_kernels;

mod resident;
mod weakening;

#[allow(dead_code)]
#[path = "../../../kernels/src/runtime"]
mod runtime {
    pub mod cell;
    pub mod limits;
}
