//! What the code that the macros write for the CPU calls.

mod checked;
mod default;
mod guard;
mod ordering;
mod transaction;
mod turn;

pub use checked::{
    Expect, Greatest, Total, charge, check, check_clamp, check_divisor, fail_turn, metered,
    product, step, sum, up_from,
};
pub use default::{FirstDefaults, default};
pub(crate) use guard::refill;
pub use guard::{DEFAULT_BUDGET, guard};
pub use ordering::Ordered;
pub use transaction::take_transaction;
pub use turn::{merge, take_turn};
