//! Stores, and the durable state of host grains.

mod account;
pub(crate) mod bounds;
#[cfg(unix)]
mod creation;
mod deleting;
mod disk;
mod durable;
mod expiry;
mod far_reminders;
pub(crate) mod fields;
pub(crate) mod gated;
pub(crate) mod identity;
mod named_reminders;
mod outside;
mod races;
pub(crate) mod releases;
mod reminders;
pub(crate) mod renames;
mod savepoints;
mod sends;
mod shared_commits;
mod versions;

use crate::host::check;
