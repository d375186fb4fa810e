//! The `bank` sample on real node processes and a real PostgreSQL, through faults.
//!
//! A `Load` records what its clients saw in a `History`, and the `checker` judges that.

mod api;
mod checker;
pub mod client;
mod faults;
mod fencing;
mod history;
mod load;
mod nodes;
mod version_1;
