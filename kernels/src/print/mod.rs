//! Prints the IR as CUDA C or as Metal Shading Language.
//!
//! Both are dialects of C++, so one printer serves both, and asks its `Target` where they differ.

mod constants;
mod entry;
mod names;
mod prelude;
mod printer;
mod statements;
mod types;
mod unit;
mod values;

pub(crate) use entry::kernel;
pub(crate) use unit::Unlinked;
pub use unit::{CudaHandler, CudaUnit, Export, MslUnit};

pub use crate::lower::{Ability, Linker, Untranslatable};

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Cuda,
    /// Every pointer is in the `thread` address space.
    Msl,
}

impl Target {
    /// What stands before a function.
    fn function(self) -> &'static str {
        match self {
            Self::Cuda => "__device__ __forceinline__",
            Self::Msl => "inline",
        }
    }

    /// `to*` or `to&`, as `mark` says.
    fn pointer(self, to: &str, mark: char) -> String {
        match self {
            Self::Cuda => format!("{to}{mark}"),
            Self::Msl if to.ends_with('*') => format!("{to} thread{mark}"),
            Self::Msl => format!("thread {to}{mark}"),
        }
    }
}

type Printed<T = String> = Result<T, Untranslatable>;
