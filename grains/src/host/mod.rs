//! Host grains: async actors on actix arbiters.
//!
//! A call looks its grain up in a `directory`, puts a message in the grain's `mailbox`, and watches
//! a `ticket`. The first message makes an `activation`, which takes the turns on one of the
//! `arbiters`. The mailbox is ours, not actix's, because actix's capacity is no real bound.
//! A durable grain's turns end in a `commit`, and `sharing` lets several have one.

mod activation;
mod arbiters;
mod bulk;
mod call;
mod calling;
#[cfg(feature = "cluster")]
mod cluster;
mod commit;
mod context;
mod crossings;
mod current;
mod cycle;
mod directory;
mod executor;
mod failed;
mod filtered;
mod grain;
#[cfg(feature = "cluster")]
mod guest;
#[cfg(feature = "cluster")]
mod holds;
mod hosts;
mod idle;
mod interleave;
mod lifecycle;
mod loan;
mod mailbox;
mod meter;
mod method;
mod once;
pub(crate) mod outgoing;
mod post;
mod receiver;
#[cfg(feature = "cluster")]
mod shards;
mod sharing;
mod site;
pub(crate) mod state;
#[cfg(feature = "cluster")]
mod term;
mod terms;
mod ticket;
mod tickets;
mod timer;
mod turn;
mod waking;

pub(crate) use arbiters::Arbiters;
pub use bulk::{HostCallMany, HostReplies};
pub(crate) use call::Posted;
pub use call::{HostCall, HostSend};
pub(crate) use calling::CallingTurn;
#[cfg(feature = "cluster")]
pub(crate) use cluster::{Cluster, Places, Routed};
pub use context::Context;
pub use crossings::{AsData, AsNothing, AsSerde, Carry, Crossings};
pub(crate) use current::{deadline_of_turn, in_recovered_turn, in_turn};
pub(crate) use directory::{AnyDirectory, Directory};
pub use filtered::IncomingCall;
pub(crate) use filtered::rejection;
pub use grain::{HookResult, HostGrain, Options, TurnFuture, no_such_method, unpack};
#[cfg(feature = "cluster")]
pub(crate) use guest::{Caller, Guest, Waiting, urge};
#[cfg(feature = "cluster")]
pub(crate) use holds::Holds;
pub(crate) use hosts::Hosts;
pub(crate) use loan::Loan;
pub(crate) use mailbox::AnyKey;
pub(crate) use meter::Meter;
pub use method::{HostCaller, HostMethod};
pub(crate) use receiver::{Waits, known_keys};
pub(crate) use site::Site;
#[cfg(feature = "cluster")]
pub(crate) use term::{Phase, Term};
pub(crate) use terms::Terms;
pub use timer::Timer;
pub(crate) use waking::wake_all;
