//! Call filters: tower layers around the turns of grains.
//!
//! A filter sees each call and one-way message. It can refuse it, change its request context, and act
//! when the turn has ended. Messages from topics, timers, reminders and resident turns pass none.
//!
//! For a host grain it runs just before the turn, on the grain's own thread, and sees deletions and
//! loads too. For a resident grain it runs before the message is sent, once for each message of a
//! bulk call, on one thread of the silo. That takes far longer than such a turn, so keep the types
//! that need none [`unfiltered`](crate::SiloBuilder::unfiltered).
//!
//! ```
//! use tower::filter::FilterLayer;
//! use warpgrain::filter::IncomingCall;
//! use warpgrain::{CallErrorKind, Silo, grain};
//!
//! #[derive(Default)]
//! struct Vault;
//!
//! #[grain]
//! impl Vault {
//!     fn open(&self) {}
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let only_ada = |call: IncomingCall| match call.request().get("user") {
//!     Some("ada") => Ok(call),
//!     _ => Err("only ada may call"),
//! };
//! let silo = Silo::builder().grain::<Vault>().layer(FilterLayer::new(only_ada)).start().await?;
//! silo.with_request("user", "ada").grain::<Vault>(1).open().await?;
//! let refused = silo.grain::<Vault>(1).open().await.unwrap_err();
//! assert_eq!(refused.kind(), &CallErrorKind::Rejected("only ada may call".into()));
//! # Ok(())
//! # }
//! ```

mod next;
mod resident;

pub use next::{BoxError, Next};
pub(crate) use next::{Chain, Filters};
pub(crate) use resident::{Door, Passage};

pub use crate::host::IncomingCall;
