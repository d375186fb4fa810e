//! Handlers that cover the handler language, for the tests in `suite/corpus`.
//!
//! This crate is built with overflow checks off in every profile, as a release build is.
//! `reference/` builds the same files with rustc alone.

#[allow(missing_docs)]
pub mod language;
#[allow(missing_docs)]
pub mod realistic;

use warpgrain_kernels::grain::{Method, Resident};
use warpgrain_kernels::layout::DeviceData;

mod prelude {
    pub use warpgrain_bridge::{
        DeviceData, FixedString, FixedVec, Rng, Table, Topic, Turn, device, erf, erfc, resident,
    };
    pub use warpgrain_corpus_geometry as geometry;
}

/// How close the floats of two devices must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accuracy {
    /// The same bits, but for NaNs.
    Exact,
    /// Within a few units in the last place.
    Ulps,
    /// Differences of inexact terms, so that the error is relative to those terms.
    Cancelling,
}

/// Is shown each grain, and then each of its methods in order, with their types.
pub trait Visitor {
    /// A grain of the group `language`, `realistic` or `random`.
    fn grain<G: Resident<Key = u64>>(&mut self, group: &'static str, accuracy: Accuracy);

    /// A method of the grain that was shown last.
    fn method<G: Resident<Key = u64>, A: DeviceData, R: DeviceData>(
        &mut self,
        method: Method<G, A, R>,
    );
}

macro_rules! corpus {
    ($($accuracy:ident $group:ident::$file:ident::$grain:ident [$($method:ident)*])*) => {
        /// Shows the whole corpus to `visitor`.
        pub fn visit(visitor: &mut impl Visitor) {
            $(
                visitor.grain::<$group::$file::$grain>(stringify!($group), Accuracy::$accuracy);
                $(visitor.method($group::$file::$grain::$method);)*
            )*
            random::visit(visitor);
        }
    };
}
include!("list.rs");

macro_rules! random_grains {
    ($($grain:ident),*) => {
        pub fn visit(visitor: &mut impl crate::Visitor) {$(
            visitor.grain::<$grain>("random", crate::Accuracy::Exact);
            for index in 0..<$grain as crate::Resident>::handlers().len() as u16 {
                visitor.method(crate::Method::<$grain, Values, (Values, Values)>::at(index));
            }
        )*}
    };
}
mod random;

/// Plain Rust, which shows whether this crate has overflow checks.
pub fn increment(x: u8) -> u8 {
    x + 1
}
