//! What a resident grain is made of. `#[resident]` writes the implementations.

mod board;
mod fault;
mod grid;
mod method;
mod offers;
mod resident;
mod rows;
mod table;
mod time;
mod topic;
mod transaction;
mod turn;

pub use board::{Board, OfferTarget, Space};
pub(crate) use fault::message;
pub use fault::{Fault, FaultCause};
pub use method::{Method, Target};
pub use offers::{Neighbour, NeighbourIter, Neighbours};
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
    board::{BoardInfo, BoardKind},
    grid::{Extent, FARTHEST_CELL, Grid, MAX_AXIS_BUCKETS},
    method::Destination,
    offers::Offers,
    resident::{Caller, GrainType, Handler, Merge, TypeInfo},
    time::{Clock, TimerField, TimerMethod, clock_of},
    topic::TopicInfo,
    transaction::TransactionType,
    turn::{Tables, World},
};

pub use crate::key::DeviceKey;
