//! Host grains, resident grains and topics together, through a silo.

mod calls;
mod fleet;
mod overload;
mod refusals;
mod settling;
mod subscribers;
mod timers;
