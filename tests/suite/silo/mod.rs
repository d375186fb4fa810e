//! Host grains, resident grains and topics together, through a silo.

mod calls;
mod everyone;
mod filters;
mod fleet;
#[cfg(target_os = "linux")]
mod idle;
mod overload;
mod refusals;
mod settling;
mod spellings;
mod subscribers;
mod timers;
