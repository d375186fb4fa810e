//! One printer for each target.

mod unit;

pub use unit::{CudaHandler, CudaUnit, Linker, TranslateError};
