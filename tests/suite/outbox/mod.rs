//! One-way messages and publishes that leave a turn: none is lost, repeated or passed.

mod back_pressure;
mod bursts;
mod clearing;
mod crashes;
mod dead_letters;
mod device_loss;
mod device_memory;
mod full_tables;
mod hooks;
mod interior_changes;
mod leaving;
mod matrix;
mod reminders;
mod renames;
mod restarts;
pub mod rig;
mod shutdown;
mod slow_receivers;
mod store_faults;
mod subscriptions;
mod tags;
mod volatile_moves;
