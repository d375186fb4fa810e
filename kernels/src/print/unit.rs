//! Translation units that handlers are added to.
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
//!   template <class T> __device__ T padded_key() const;  // only if a handler subscribes
//!   __device__ unsigned long long now() const;
//!   __device__ Table table(unsigned slot) const;
//!   template <unsigned KEY_BYTES, unsigned MESSAGE_BYTES>
//!   __device__ void send(unsigned destination, const void* key, const void* message);
//! };
//! }
//! ```
//!
//! Handlers that use boards or make keys also need the functions of `boards.cuh` and `new_keys.cuh`.
//!
//! All else is in the namespace `warpgrain`. An MSL unit has the same functions, without the turn.

use super::Target;
use super::printer::Printer;
use crate::grain::{Destination, Fault, TypeInfo};
use crate::lower::{Linker, Untranslatable};
use crate::syntax::Resolved;

/// Types, helpers and handlers as CUDA C, each printed once.
pub struct CudaUnit<'a> {
    linker: &'a mut dyn Linker,
    printer: Printer,
}

impl<'a> CudaUnit<'a> {
    /// An empty unit.
    pub fn new(linker: &'a mut dyn Linker) -> Self {
        Self { linker, printer: Printer::new(Target::Cuda) }
    }

    /// Lets handlers of states of this size or more note their writes, through `turn.undo`.
    pub fn noting_from(mut self, state_bytes: usize) -> Self {
        self.printer.notes_from = state_bytes;
        self
    }

    /// Adds a grain's method.
    pub fn handler(
        &mut self,
        method: Resolved,
        budget: u64,
    ) -> Result<CudaHandler, Untranslatable> {
        self.printer.handler(method, budget, self.linker)
    }

    /// Adds a transaction, whose parameters at the places `grains` are its grains.
    pub fn transaction(
        &mut self,
        function: Resolved,
        grains: &[usize],
        budget: u64,
    ) -> Result<CudaHandler, Untranslatable> {
        self.printer.transaction(function, grains, budget, self.linker)
    }

    /// Adds a device function, with the default loop budget.
    pub fn function(&mut self, function: Resolved) -> Result<Export, Untranslatable> {
        self.printer.export(function, crate::cpu::DEFAULT_BUDGET, self.linker)
    }

    pub(crate) fn large_constants(&self) -> Vec<String> {
        self.printer.constants.large()
    }

    /// The source, and the faults that its handlers can return.
    pub fn finish(self) -> (String, Vec<Fault>) {
        self.printer.finish()
    }
}

/// Types, helpers and handlers as Metal Shading Language, each printed once.
pub struct MslUnit {
    printer: Printer,
}

impl Default for MslUnit {
    fn default() -> Self {
        Self::new()
    }
}

impl MslUnit {
    /// An empty unit.
    pub fn new() -> Self {
        Self { printer: Printer::new(Target::Msl) }
    }

    /// Adds a grain's method.
    pub fn handler(
        &mut self,
        method: Resolved,
        budget: u64,
    ) -> Result<CudaHandler, Untranslatable> {
        self.printer.handler(method, budget, &mut Unlinked)
    }

    /// Adds a transaction, whose parameters at the places `grains` are its grains.
    pub fn transaction(
        &mut self,
        function: Resolved,
        grains: &[usize],
        budget: u64,
    ) -> Result<CudaHandler, Untranslatable> {
        self.printer.transaction(function, grains, budget, &mut Unlinked)
    }

    /// Adds a device function, with the default loop budget.
    pub fn function(&mut self, function: Resolved) -> Result<Export, Untranslatable> {
        self.printer.export(function, crate::cpu::DEFAULT_BUDGET, &mut Unlinked)
    }

    /// The source, and the faults that its handlers can return.
    pub fn finish(self) -> (String, Vec<Fault>) {
        self.printer.finish()
    }
}

/// For code that has no turn, and so can use no number.
pub(crate) struct Unlinked;

impl Linker for Unlinked {
    fn destination(&mut self, _: &Destination) -> u32 {
        0
    }

    fn table(&mut self, _: &'static str, _: TypeInfo) -> u32 {
        0
    }
}

/// The C++ names of a handler in its unit, usable at global scope.
#[derive(Clone, Debug)]
pub struct CudaHandler {
    /// The function.
    pub function: String,
    /// The type of the grain's state.
    pub state: String,
    /// Those of a transaction's other grains, which its function takes after the first.
    pub other_states: Vec<String>,
    /// The type of the argument; an empty struct for `()`.
    pub argument: String,
    /// The type of the reply; an empty struct for `()`.
    pub reply: String,
    /// If it notes each word of the state before it writes it: the most that it notes in a turn.
    pub notes: Option<usize>,
}

/// The C++ names of `u32 FUNCTION(PARAMETERS…, RESULT& result)`, usable at global scope.
///
/// It returns 0, or `n + 1` for the fault at `faults[n]`. A slice is `{T* at; u64 len}`.
#[derive(Clone, Debug)]
pub struct Export {
    /// The function.
    pub function: String,
    /// The types of its parameters.
    pub parameters: Vec<String>,
    /// The type of its result.
    pub result: String,
}
