//! One file for each part of the language, with the places where C would go wrong.
// The odd spellings are what is under test.
#![allow(clippy::all)]

pub mod budget;
pub mod casts;
pub mod collections;
pub mod comparisons;
pub mod data;
pub mod failures;
pub mod floats;
pub mod helpers;
pub mod integers;
pub mod items;
pub mod iterators;
pub mod library;
pub mod loops;
pub mod names;
pub mod order;
pub mod patterns;
pub mod references;
pub mod sorting;
pub mod turns;
