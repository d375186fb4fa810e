//! A CUDA translation unit that handlers are added to.
//!
//! A handler is printed as
//!
//! ```c++
//! __device__ u32 FUNCTION(wg::Turn& turn, STATE& self, const ARGUMENT& argument, REPLY& reply)
//! ```
//!
//! which returns 0, or `n + 1` for the fault at `faults[n]`. After a fault `self` may hold
//! anything: the runtime rolls it back. Whoever compiles the unit defines, before it:
//!
//! ```c++
//! namespace wg {
//! struct Table { const void* rows; unsigned long long length, version; };
//! struct Turn {
//!   __device__ const void* key() const;  // aligned to 8
//!   __device__ unsigned long long now() const;
//!   __device__ Table table(unsigned slot) const;
//!   template <unsigned KEY_BYTES, unsigned MESSAGE_BYTES>
//!   __device__ void send(unsigned destination, const void* key, const void* message);
//! };
//! }
//! ```

use crate::grain::{Destination, Fault, TypeInfo};

/// Gives numbers to what handlers name, while they are printed.
pub trait Linker {
    /// The number to pass to `wg::Turn::send`.
    fn destination(&mut self, to: &Destination) -> u32;

    /// The number to pass to `wg::Turn::table`.
    fn table(&mut self, name: &'static str, row: TypeInfo) -> u32;
}

/// Types, helpers and handlers as CUDA C, each printed once.
pub struct CudaUnit<'a> {
    #[allow(dead_code)]
    linker: &'a mut dyn Linker,
}

impl<'a> CudaUnit<'a> {
    /// An empty unit.
    pub fn new(linker: &'a mut dyn Linker) -> Self {
        Self { linker }
    }

    /// The source, and the faults that its handlers can return.
    pub fn finish(self) -> (String, Vec<Fault>) {
        (String::new(), Vec::new())
    }
}

/// The C++ names of a handler in its unit, usable at global scope.
#[derive(Clone, Debug)]
pub struct CudaHandler {
    /// The function.
    pub function: String,
    /// The type of the grain's state.
    pub state: String,
    /// The type of the argument; an empty struct for `()`.
    pub argument: String,
    /// The type of the reply; an empty struct for `()`.
    pub reply: String,
}

/// Why a handler cannot be printed for a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TranslateError(pub String);
