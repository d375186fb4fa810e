//! Handlers as an application would have them.

pub mod cache;
pub mod hyperloglog;
pub mod kalman;
pub mod network;
pub mod neuron;
pub mod option_pricer;
pub mod order_book;
pub mod packet;
pub mod particle;
pub mod token_bucket;
