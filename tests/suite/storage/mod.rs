//! Stores, and the durable state of host grains.

mod account;
mod disk;
mod durable;
mod expiry;
pub(crate) mod gated;
mod named_reminders;
mod outside;
mod races;
mod reminders;
mod sends;
mod versions;

use crate::host::check;
