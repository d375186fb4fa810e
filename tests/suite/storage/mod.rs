//! Stores, and the durable state of host grains.

mod account;
mod disk;
mod durable;
mod flaky;
mod versions;

use crate::host::check;
