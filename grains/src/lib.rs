//! Virtual actors whose state and handlers can live on a GPU.
//!
//! A *grain* exists by its key: nobody creates it, its first message activates it, and it takes
//! one *turn* at a time. A [`Silo`] runs grains. A *host* grain ([`#[grain]`](macro@grain)) is an
//! ordinary async actor on actix.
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

// The macros name this crate from outside, and it has grains of its own.
extern crate self as warpgrain;

mod compute;
mod grain;
mod host;
mod limits;
mod silo;
mod state;
pub mod store;

pub use compute::{BatchError, BatchGrain, Batcher, BufferGrain, StreamError, StreamGrain};
pub use grain::{Grain, GrainRef, IntoKey, Key};
pub use host::{Context, HostCall, HostGrain, HostMethod, HostSend, Timer};
pub use silo::{ShutdownError, Silo, SiloBuilder, StartError};
pub use state::{OldState, StateError};
pub use uuid::Uuid;
pub use warpgrain_bridge::*;
pub use warpgrain_macros::grain;

/// What `#[grain]` expands to.
#[doc(hidden)]
pub mod __private {
    pub use crate::host::{Access, HookResult, HostCaller, Options, Payload, TurnFuture};
    pub use crate::host::{no_such_method, unpack};
    pub use crate::state::Durable;
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/storage.md")]
struct StoragePage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/compute.md")]
struct ComputePage;
