//! Turns a handler's panic into a [`Fault`].
//!
//! Only a panic hook learns where a panic happened, and only a hook can keep it off stderr. So the
//! first turn puts one in front of the application's, and passes on every panic outside a turn.

use std::any::Any;
use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{Mutex, Once, PoisonError};

use crate::grain::message::{BAD_CLAMP, UNWRAP_ERR};
use crate::grain::{Fault, FaultCause};

/// How many times a turn's loops may go round, unless its grain says otherwise.
pub const DEFAULT_BUDGET: u64 = 1 << 22;

pub(super) const OUT_OF_BUDGET: &str = "the loop budget ran out";

thread_local! {
    /// What is left of the running turn's budget; `None` outside a turn.
    pub(super) static BUDGET: Cell<Option<u64>> = const { Cell::new(None) };
    static PLACE: Cell<Option<(String, u32)>> = const { Cell::new(None) };
}

/// Whether this thread is inside [`guard`].
#[inline]
pub(super) fn in_turn() -> bool {
    BUDGET.get().is_some()
}

/// Runs device code on this thread, with a loop budget. It never unwinds, and prints nothing.
#[inline]
#[track_caller]
pub fn guard<R>(budget: u64, code: impl FnOnce() -> R) -> Result<R, Fault> {
    static HOOK: Once = Once::new();
    if !HOOK.is_completed() && !std::thread::panicking() {
        HOOK.call_once(install_hook);
    }
    let outer = BUDGET.replace(Some(budget));
    let result = panic::catch_unwind(AssertUnwindSafe(|| with_best_features(code)));
    BUDGET.set(outer);
    let caller = Location::caller();
    result.map_err(|payload| fault(&*payload, caller))
}

/// Device functions are inlined into this, so that `mul_add` is one instruction where it exists.
#[inline(always)]
fn with_best_features<R>(code: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_fma<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: the processor has both features.
        return unsafe { with_fma(code) };
    }
    code()
}

fn install_hook() {
    static SWAP: Mutex<()> = Mutex::new(());
    let _alone = SWAP.lock().unwrap_or_else(PoisonError::into_inner);
    let theirs = panic::take_hook();
    panic::set_hook(Box::new(move |info| match info.location() {
        Some(at) if in_turn() => PLACE.set(Some((at.file().to_owned(), at.line()))),
        _ => theirs(info),
    }));
}

#[cold]
fn fault(payload: &(dyn Any + Send), caller: &Location<'_>) -> Fault {
    let (file, line) = PLACE.take().unwrap_or_else(|| {
        // The application has replaced the hook since.
        if !std::thread::panicking() {
            install_hook();
        }
        (caller.file().to_owned(), caller.line())
    });
    let literal = payload.downcast_ref::<&str>().copied();
    let cause = match payload.downcast_ref::<Stated>() {
        Some(Stated(message)) => FaultCause::Panic(Cow::Borrowed(message)),
        None => cause(literal.or(payload.downcast_ref::<String>().map(String::as_str))),
    };
    Fault { cause, file: file.into(), line }
}

/// The message of a handler's own `panic!`, which is never taken for one of Rust's.
pub(super) struct Stated(pub &'static str);

/// Reads a message of the standard library. A device cannot format values, so they are cut off.
fn cause(message: Option<&str>) -> FaultCause {
    let message = message.unwrap_or("a panic without a message");
    let starts = |starts: &[&str]| starts.iter().any(|start| message.starts_with(start));
    if message == OUT_OF_BUDGET {
        FaultCause::LoopBudget
    } else if starts(&["attempt to"]) && message.ends_with("overflow") {
        FaultCause::Overflow
    } else if starts(&["attempt to"]) && message.ends_with("zero") {
        FaultCause::DivisionByZero
    } else if starts(&["index out of", "range start", "range end", "slice index", "mid > len"])
        || starts(&["attempted to index", "copy_from_slice", "source slice length"])
    {
        FaultCause::IndexOutOfRange
    } else {
        let known = [UNWRAP_ERR, BAD_CLAMP].into_iter().find(|known| message.starts_with(known));
        FaultCause::Panic(known.map_or_else(|| message.to_owned().into(), Cow::Borrowed))
    }
}

/// Gives the next thread of a kernel a budget of its own.
#[inline(always)]
pub(crate) fn refill(budget: u64) {
    BUDGET.set(Some(budget));
}
