//! Resident grains in the store.

mod callerless;
mod changes;
mod device_loss;
mod expiry;
mod fields;
mod files;
mod full_device;
mod grains;
mod identity;
mod kills;
mod options;
mod order;
mod outages;
mod renames;
mod restarts;
mod room;
mod steps;
mod tags;
mod unchanged;
mod versions;
mod virtual_time;
