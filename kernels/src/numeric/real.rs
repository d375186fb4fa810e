//! The error function. These are functions because the standard library reserves the methods.

use crate::syntax::{Callee, Resolved, name};

/// `f32` or `f64`.
pub trait Real: sealed::Sealed {}

mod sealed {
    pub trait Sealed: Sized {
        const ERF: fn(Self) -> Self;
        const ERFC: fn(Self) -> Self;
    }
}

impl Real for f32 {}
impl sealed::Sealed for f32 {
    const ERF: fn(f32) -> f32 = libm::erff;
    const ERFC: fn(f32) -> f32 = libm::erfcf;
}

impl Real for f64 {}
impl sealed::Sealed for f64 {
    const ERF: fn(f64) -> f64 = libm::erf;
    const ERFC: fn(f64) -> f64 = libm::erfc;
}

/// The error function.
///
/// ```
/// assert!((warpgrain_kernels::erf(1.0_f64) - 0.8427).abs() < 1e-4);
/// ```
#[inline]
pub fn erf<F: Real>(x: F) -> F {
    F::ERF(x)
}

/// `1 - erf(x)`, without the loss of precision for a large `x`.
#[inline]
pub fn erfc<F: Real>(x: F) -> F {
    F::ERFC(x)
}

/// Declares the type that `#[device]` would give a function.
macro_rules! namesakes {
    ($($function:ident),*) => {$(
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        pub struct $function {}

        impl<A, R> Callee<{ name("") }, A, R> for $function {
            type Home = Self;
            const RESOLVED: Resolved = Resolved::Builtin(stringify!($function));
        }
    )*};
}
namesakes!(erf, erfc);
