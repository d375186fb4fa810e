//! Call filters: tower layers around the turns of host grains.
//!
//! A filter sees each call, one-way message and deletion just before its turn, on the grain's own
//! thread. It can refuse it, change its request context, and act when the turn has ended. Messages
//! from topics, timers and reminders pass no filter, and neither do calls to resident grains.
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

pub use crate::host::IncomingCall;
pub(crate) use next::Filters;
pub use next::{BoxError, Next};
