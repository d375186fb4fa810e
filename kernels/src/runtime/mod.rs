//! The resident kernel: its source, and the protocol that the host speaks with it.
//! `docs/architecture.md` explains the scheme.

pub mod cell;
pub mod launch;
pub mod limits;
mod links;
pub mod new_keys;
mod program;
mod source;
mod steps;
pub mod timers;
mod transactions;
mod wish;

pub use program::{GrainEntry, MethodEntry, Program, ProgramError};
pub use source::{KernelSource, MAINTAIN, REFILL, SERVE, START, STEP, StepSource};
pub use steps::merge_run;
pub use transactions::{Participant, TransactionEntry};
pub use wish::{WISHES, Wish};
