//! Resident grains in the store.

mod callerless;
mod changes;
mod device_loss;
mod expiry;
mod files;
mod full_device;
mod grains;
mod kills;
mod options;
mod order;
mod outages;
mod restarts;
mod room;
mod steps;
mod tags;
mod versions;
mod virtual_time;
