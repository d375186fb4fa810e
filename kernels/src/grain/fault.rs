//! Why a turn failed, and where.

use std::borrow::Cow;

/// A failed turn or kernel thread: the cause, and the place in the Rust source.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} at {file}:{line}")]
#[non_exhaustive]
pub struct Fault {
    /// What went wrong.
    pub cause: FaultCause,
    /// The Rust file.
    pub file: Cow<'static, str>,
    /// The line in that file.
    pub line: u32,
}

impl Fault {
    /// A fault that another process has told of.
    #[doc(hidden)]
    pub fn at(cause: FaultCause, file: String, line: u32) -> Self {
        Self { cause, file: file.into(), line }
    }
}

/// What made a turn fail.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FaultCause {
    /// An integer operation overflowed.
    #[error("arithmetic overflow")]
    Overflow,
    /// An integer was divided by zero.
    #[error("division by zero")]
    DivisionByZero,
    /// An index or range lay outside its array or slice.
    #[error("index out of range")]
    IndexOutOfRange,
    /// The turn's loops ran past their budget.
    #[error("the loop budget ran out")]
    LoopBudget,
    /// `panic!`, a failed `assert!` or the like, with its message.
    #[error("panic: {0}")]
    Panic(Cow<'static, str>),
}

/// The panics of the standard library, without the values that they go on to show.
pub(crate) mod message {
    pub const UNWRAP_NONE: &str = "called `Option::unwrap()` on a `None` value";
    pub const UNWRAP_ERR: &str = "called `Result::unwrap()` on an `Err` value";
    pub const BAD_CLAMP: &str = "min > max";
    pub const ZERO_STEP: &str = "assertion failed: step != 0";
    pub const ZERO_CHUNK: &str = "chunk size must be non-zero";
    pub const ZERO_WINDOW: &str = "window size must be non-zero";
    pub const BAD_LOGARITHM: &str = "argument of integer logarithm must be positive";
    pub const BAD_ROOT: &str = "argument of integer square root cannot be negative";
}
