//! warpgrain.

fn main() {}
