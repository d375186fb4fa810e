//! What a resident grain is made of. `#[resident]` writes the implementations.

mod fault;
mod key;
mod method;
mod resident;
mod table;
mod topic;
mod turn;

pub(crate) use fault::message;
pub use fault::{Fault, FaultCause};
pub use key::DeviceKey;
pub use method::{Destination, Method, Target};
pub use resident::{Caller, GrainType, Handler, Resident, TypeInfo};
pub use table::Table;
pub use topic::{Topic, TopicInfo};
pub use turn::{Tables, Turn, World};
