//! A shared table's rows, for a host that has only their bytes.

use std::any::Any;
use std::sync::OnceLock;

use crate::layout::DeviceData;

/// Rows as they lie on a device. The first turn that reads them on the CPU knows their type.
#[doc(hidden)]
pub struct StoredRows {
    /// How many there are.
    pub count: usize,
    /// The bytes of all.
    pub bytes: Vec<u8>,
    loaded: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl StoredRows {
    /// `bytes` must have `count` rows of the type that turns read.
    pub fn new(count: usize, bytes: Vec<u8>) -> Self {
        Self { count, bytes, loaded: OnceLock::new() }
    }

    pub(super) fn get<T: DeviceData>(&self) -> Option<&Vec<T>> {
        let row = |row: usize| T::load(&self.bytes[row * T::SIZE..]);
        let load = || Box::new((0..self.count).map(row).collect::<Vec<T>>()) as _;
        self.loaded.get_or_init(load).downcast_ref()
    }
}
