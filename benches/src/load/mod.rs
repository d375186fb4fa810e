//! The traffic that benchmarks share: grains, keys, and senders on all cores.

mod account;
mod keys;
mod senders;

pub use account::{Account, Accounts, Deposit, Receipt};
pub use keys::Keys;
pub use senders::{Load, Workload};
