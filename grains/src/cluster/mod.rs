//! Several silos as one.

#[allow(dead_code)]
mod membership;
