//! Stores, and the durable state of host grains.

mod account;
mod disk;
mod durable;
mod expiry;
mod outside;
mod races;
mod reminders;
mod versions;

use crate::host::check;
