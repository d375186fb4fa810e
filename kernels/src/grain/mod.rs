//! What a resident grain is made of. `#[resident]` writes the implementations.

mod fault;
mod method;
mod resident;
mod rows;
mod table;
mod time;
mod topic;
mod transaction;
mod turn;
mod wish;

pub use crate::key::DeviceKey;
pub(crate) use fault::message;
pub use fault::{Fault, FaultCause};
pub use method::{Method, Target};
pub use resident::Resident;
#[doc(hidden)]
pub use rows::StoredRows;
pub use table::Table;
pub use time::{Event, EventTimer, WallTimer};
pub use topic::Topic;
pub use transaction::{Keys, Transaction};
pub use turn::Turn;
#[doc(hidden)]
pub use {
    method::Destination,
    resident::{Caller, GrainType, Handler, TypeInfo},
    time::{Clock, TimerField, TimerMethod, clock_of},
    topic::TopicInfo,
    transaction::TransactionType,
    turn::{Tables, World},
    wish::{WISHES, Wish},
};
