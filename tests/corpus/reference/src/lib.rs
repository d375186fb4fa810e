//! The corpus's own files once more, under attributes that change nothing and with overflow checks
//! on in every profile. What this crate computes is, by definition, right.
#![allow(dead_code, missing_docs, clippy::assign_op_pattern)]

#[path = "../../src/language/mod.rs"]
mod language;
#[path = "../../src/realistic/mod.rs"]
mod realistic;

mod geometry;
mod panics;

pub use language::turns::Edge;
pub use panics::{Panic, catch};

mod prelude {
    pub use warpgrain_bridge::{
        DeviceData, FixedString, FixedVec, Rng, Table, Topic, Turn, erf, erfc,
    };
    pub use warpgrain_corpus_plain::{device, resident};

    pub(crate) use crate::geometry;
}

/// A method on bytes: state, argument, reply. It stores the state only if it returns.
pub type Method = fn(&mut [u8], &[u8], &mut [u8], &mut prelude::Turn);

/// The methods of the grain `name`, in the order of its source.
pub fn methods(name: &str) -> &'static [Method] {
    let found = WRITTEN.iter().chain(random::GRAINS).find(|grain| grain.0 == name);
    found.unwrap_or_else(|| panic!("the corpus has no grain {name}")).1
}

macro_rules! corpus {
    ($($accuracy:ident $group:ident::$file:ident::$grain:ident $methods:tt)*) => {
        const WRITTEN: &[(&str, &[Method])] =
            &[$((stringify!($grain), $group::$file::$grain::PLAIN_METHODS)),*];
    };
}
include!("../../src/list.rs");

macro_rules! random_grains {
    ($($grain:ident),*) => {
        pub const GRAINS: &[(&str, &[crate::Method])] =
            &[$((stringify!($grain), $grain::PLAIN_METHODS)),*];
    };
}
#[path = "../../src/random.rs"]
mod random;

/// Plain Rust, which shows whether this crate has overflow checks.
pub fn increment(x: u8) -> u8 {
    x + 1
}
