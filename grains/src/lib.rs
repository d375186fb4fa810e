//! warpgrain.
