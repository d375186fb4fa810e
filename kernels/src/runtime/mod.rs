//! The resident kernel: its source, and the protocol that the host speaks with it.
//! `docs/architecture.md` explains the scheme.

pub mod cell;
pub mod launch;
pub mod limits;
mod links;
mod program;
mod source;
pub mod timers;
mod transactions;

pub use program::{GrainEntry, MethodEntry, Program, ProgramError};
pub use source::{KernelSource, MAINTAIN, REFILL, SERVE, START};
pub use transactions::{Participant, TransactionEntry};
