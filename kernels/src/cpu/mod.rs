//! What the code that the macros write for the CPU calls.

mod checked;
mod guard;
mod turn;

pub use checked::{Total, charge, check, each, metered, product, sum};
pub(crate) use guard::refill;
pub use guard::{DEFAULT_BUDGET, Stated, guard, in_turn};
pub use turn::take_turn;
