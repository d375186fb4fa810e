//! A shared table's rows.

use std::any::Any;
use std::sync::Arc;

use warpgrain_kernels::grain::StoredRows;
use warpgrain_kernels::layout::DeviceData;

/// A table's rows: a `Vec`, or the bytes from a store.
pub(crate) trait Rows: Any + Send + Sync {
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    fn count(&self) -> usize;

    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    fn to_bytes(&self) -> Vec<u8>;
}

impl<T: DeviceData> Rows for Vec<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len() * T::SIZE];
        let rooms = bytes.chunks_exact_mut(T::SIZE.max(1));
        self.iter().zip(rooms).for_each(|(row, room)| row.store(room));
        bytes
    }
}

/// Memory on a GPU.
#[derive(Clone)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) struct Uploaded {
    pub _owner: Arc<dyn Send + Sync>,
    pub address: u64,
    pub length: usize,
}

impl Rows for StoredRows {
    fn count(&self) -> usize {
        self.count
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.bytes.clone()
    }
}
