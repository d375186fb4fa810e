//! Virtual actors whose state and handlers can live on a GPU.
//!
//! A *grain* exists by its key: nobody creates it, its first message activates it, and it takes
//! one *turn* at a time. A [`Silo`] runs grains. A *host* grain ([`#[grain]`](macro@grain)) is an
//! ordinary async actor on actix. A *resident* grain ([`#[resident]`](macro@resident)) keeps its
//! state and takes its turns on the device: a GPU, or else the CPU. Both are called alike, and both
//! can publish and subscribe on [`Topic`]s.
//!
//! ```
//! use warpgrain::{Silo, grain};
//!
//! #[derive(Default)]
//! struct Counter {
//!     total: u64,
//! }
//!
//! #[grain(key = String)]
//! impl Counter {
//!     async fn add(&mut self, amount: u64) -> u64 {
//!         self.total += amount;
//!         self.total
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let silo = Silo::builder().grain::<Counter>().start().await?;
//!     silo.grain::<Counter>("visits").add(2).await?;
//!     assert_eq!(silo.grain::<Counter>("visits").add(3).await?, 5);
//!     Ok(silo.shutdown().await?)
//! }
//! ```
//!
//! # Where to look
//!
//! | to | start at |
//! |---|---|
//! | start a silo, and call grains | [`SiloBuilder`], [`Silo`], [`GrainRef`], [`CallError`] |
//! | write a host grain | [`#[grain]`](macro@grain), [`Context`] |
//! | write a resident grain | [`#[resident]`](macro@resident), [`DeviceData`](trait@DeviceData), [`Turn`] |
//! | change several grains at once | [`#[transaction]`](macro@transaction), [`Silo::transact`], [`GrainRef::with_call_id`] |
//! | publish and subscribe | [`Topic`], [`TopicRef`], [`Subscriber`] |
//! | keep state, or get it in and out | [`store`], [`ResidentOptions`], [`Silo::scan`], [`Silo::load`] |
//! | run a stream job | [`job`], [`Event`], [`EventTimer`], [`WallTimer`] |
//! | launch kernels | [`#[kernel]`](macro@kernel), [`ComputeKernel`], [`ComputeBuffer`], [`Pipeline`] |
//! | take settings from a file or the environment | [`Config`] |
//! | test your grains | [`testing`] |
//!
//! | cargo feature | adds |
//! |---|---|
//! | `cuda`, a default | the GPU device; its libraries are loaded at run time |
//! | `cluster` | the module `cluster`, and `store::PostgresStore` |
//! | `prometheus` | `SiloBuilder::prometheus`: metrics and health over HTTP |
//! | `dashboard` | `SiloBuilder::dashboard`: a live page |
//! | `nats`, `kafka` | sources and sinks for those brokers, in [`job`] |
//!
//! Items that this documentation does not show are for the macros, and change without notice. So
//! leave it to the macros to implement [`Grain`], [`HostGrain`], [`Resident`], [`Stateful`] and
//! [`DeviceData`](trait@DeviceData). The traits for you to implement are [`Key`](trait@Key),
//! [`IntoKey`], [`store::Store`] and those of [`job`]; any other may gain required items.

// The macros name this crate from outside, and it has grains of its own.
extern crate self as warpgrain;

#[cfg(feature = "cluster")]
pub mod cluster;
mod compute;
mod config;
mod directory;
mod durable;
mod envelope;
mod error;
pub mod filter;
mod format;
mod grain;
mod host;
pub mod job;
mod key;
mod limits;
mod observe;
mod router;
mod silo;
pub mod store;
pub mod testing;
mod time;
mod timers;
mod topics;
mod transactions;
mod value;

// rustc names these in errors, by the shortest path that they have.
#[doc(hidden)]
pub use __kernels::syntax::{DeviceFunction, DeviceType};
pub use compute::{BatchError, BatchGrain, Batcher, BufferGrain, StreamError, StreamGrain};
pub use config::Config;
pub use durable::options::ResidentOptions;
pub use durable::outbox::{DeadLetter, DeadLetterError, DeadLetters};
pub use durable::resident_state::Health;
pub use envelope::RequestContext;
pub use error::{CatalogError, CheckpointError, ConfigError, ShutdownError, StartError};
pub use grain::{Flight, Grain, GrainMethod, GrainRef, Stateful};
pub use host::state::Stored;
pub use host::{
    Context, HostCall, HostCallMany, HostGrain, HostMethod, HostReplies, HostSend, Timer,
};
pub use key::{IntoKey, Key};
pub use silo::{Silo, SiloBuilder, Streamed};
pub use timers::{Remindable, Reminder, ReminderError, Schedule};
/// The tokio that a silo runs on, so that a program needs no other dependency.
#[doc(no_inline)]
pub use tokio;
pub use topics::{
    Entry, HostTopicRef, KeyedReceiver, NamedStream, Publisher, Receiver, Subscriber, TopicKey,
    TopicRef,
};
pub use transactions::{
    BulkTransaction, GrainTransaction, HostTransaction, IntoKeys, TransactionContext,
};
pub use uuid::Uuid;
pub use value::{OldState, StateError};
#[doc(hidden)]
pub use warpgrain_bridge::__kernels;
pub use warpgrain_bridge::resident::{
    Answers, Deliveries, Delivery, Loss, Overflow, QueueOptions, Replies, Responder, SettleError,
    Stats, Step, StepNumber, StepReplies, Subscription, TableError,
};
pub use warpgrain_bridge::topic::TopicError;
// Launched kernels.
pub use warpgrain_bridge::{
    Argument, ArgumentProblem, Catalog, ComputeBuffer, ComputeError, ComputeKernel, CpuTwin,
    Dimensions, KernelFn, KernelSource, LaunchSize, PinnedBuffer, Pipeline, PipelineBuilder,
    PlainNumber, kernel,
};
// Simulations.
pub use warpgrain_bridge::{Board, Neighbour, NeighbourIter, Neighbours, OfferTarget, Space};
#[cfg(feature = "cuda")]
pub use warpgrain_bridge::{BorrowedBuffer, CudaNumber, LentBuffer, cudarc};
// Devices.
pub use warpgrain_bridge::{
    Bridge, CompileError, CudaSource, Device, DeviceError, ParseDeviceError, Survey,
};
// Calls.
pub use warpgrain_bridge::{CallError, CallErrorKind, Fault, FaultCause, Outcome, Overload};
// Resident grains, and the language of their handlers. `resident` is a macro and a module.
pub use warpgrain_bridge::{
    CapacityError, DeviceData, DeviceKey, Event, EventTimer, FixedString, FixedStringError,
    FixedVec, Keys, Method, Real, Resident, Rng, Table, Target, Topic, Transaction, Turn,
    WallTimer, device, erf, erfc, f16, handler, resident, service, topic, transaction,
};
pub use warpgrain_macros::grain;

/// What `#[grain]` expands to.
#[doc(hidden)]
pub mod __private {
    pub use crate::__crossings as crossings;
    pub use crate::durable::host_state::Durable;
    pub use crate::durable::outbox::Access;
    pub use crate::grain::deletion::{Deletion, of_host as delete_host};
    pub use crate::grain::state::InStore;
    pub use crate::host::{
        AsData, AsNothing, AsSerde, Carry, Crossings, HookResult, HostCaller, Options, TurnFuture,
        no_such_method, unpack,
    };
    pub use crate::timers::Callable;
    pub use crate::topics::{Inlet, Probe, Reachable, Unreachable};
    pub use crate::transactions::{
        Copier, GrainInfo, HostFunction, IsOther, IsResult, Reply, at_once,
    };
    pub use crate::value::Payload;
}
