//! Stores, and the durable state of host grains.

mod account;
pub(crate) mod bounds;
mod disk;
mod durable;
mod expiry;
pub(crate) mod gated;
pub(crate) mod identity;
mod named_reminders;
mod outside;
mod races;
mod reminders;
mod renames;
mod sends;
mod versions;

use crate::host::check;
