//! The traffic that benchmarks share: grains, keys, and senders on all cores.

mod account;
pub mod auctions;
mod calls;
mod keys;
mod payer;
mod senders;

pub use account::{Account, Accounts, Deposit, Receipt};
pub use calls::{awaited_calls, send_awaited};
pub use keys::Keys;
pub use payer::{Payer, Payers, Payment, wrapping_sum};
pub use senders::{Load, Workload};
