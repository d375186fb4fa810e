//! Every kind of sender to every kind of receiver, directly and through a keyed topic, through a
//! crash, a shutdown and a move.
//!
//! A turn of a sender numbers a token, and sends it by both routes to one grain of each kind. So one
//! run carries all 50 combinations, and [`verdict`] names those that broke their promise.

mod alone;
mod grains;
mod load;
mod postgres;
mod tokens;
mod verdict;
