//! For testing your grains: a silo with virtual time and a store that fails on demand.
//!
//! ```
//! use std::time::Duration;
//! use serde::{Deserialize, Serialize};
//! use warpgrain::grain;
//! use warpgrain::testing::{StoreFault, TestSilo};
//!
//! const DAY: Duration = Duration::from_secs(24 * 3600);
//!
//! #[derive(Default, Serialize, Deserialize)]
//! struct Cart(u32);
//!
//! #[grain(durable, expire = 30 * DAY)]
//! impl Cart {
//!     fn add(&mut self) -> u32 {
//!         self.0 += 1;
//!         self.0
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut silo = TestSilo::start(|silo| silo.grain::<Cart>()).await?;
//! silo.grain::<Cart>(1).add().await?;
//!
//! silo.store().fail_next(StoreFault::RefuseCommit);
//! assert!(silo.grain::<Cart>(1).add().await.is_err());
//!
//! silo.crash().await?;
//! assert_eq!(silo.grain::<Cart>(1).add().await?, 2);
//!
//! silo.advance(31 * DAY).await;
//! assert_eq!(silo.grain::<Cart>(1).add().await?, 1);
//! # Ok(())
//! # }
//! ```

mod flaky;
mod silo;

pub use flaky::{FlakyStore, StoreFault};
pub use silo::TestSilo;

pub use crate::time::VirtualClock;
