//! Turns runs of elements into their device bytes, and back.

use std::any::TypeId;
use std::mem::MaybeUninit;
use std::slice;

use warpgrain_kernels::layout::DeviceData;

use crate::device::CHUNK_BYTES;
use crate::device::cpu::{copy_past_cache, share};

/// One core copies at a fifth of the link's rate, so a large run is split into parts of this size.
const PART_BYTES: usize = 64 << 10;

/// A run of fewer parts is not worth waking threads for.
const FEWEST_PARTS: usize = 16;

/// Whether a `T` in Rust is its bytes on the device, and any bytes are a `T`.
pub(crate) fn is_plain<T: DeviceData>() -> bool {
    macro_rules! ids {
        ($($number:ty),*) => { [$(TypeId::of::<$number>()),*] };
    }
    let numbers = ids![u8, u16, u32, u64, i8, i16, i32, i64, f32, f64];
    cfg!(target_endian = "little") && numbers.contains(&TypeId::of::<T>())
}

/// Writes `from` as `from.len() * T::SIZE` bytes.
pub(crate) fn store<T: DeviceData>(from: &[T], to: &mut [u8]) {
    let store_part = |(from, to): (&[T], &mut [u8])| {
        if is_plain::<T>() {
            // SAFETY: a plain element has no padding.
            to.copy_from_slice(unsafe {
                slice::from_raw_parts(from.as_ptr().cast(), size_of_val(from))
            });
        } else {
            from.iter().zip(to.chunks_exact_mut(T::SIZE)).for_each(|(from, to)| from.store(to));
        }
    };
    match split::<T>(from.len()) {
        Some(part) => {
            let is_step = is_step(to.len());
            share(from.chunks(part).zip(to.chunks_mut(part * T::SIZE)), is_step, store_part);
        }
        None => store_part((from, to)),
    }
}

/// Initialises all of `to` from `to.len() * T::SIZE` bytes.
pub(crate) fn load<T: DeviceData>(from: &[u8], to: &mut [MaybeUninit<T>]) {
    assert_eq!(from.len(), to.len() * T::SIZE, "a transfer moves whole elements");
    let is_step = is_step(from.len());
    let load_part = |(from, to): (&[u8], &mut [MaybeUninit<T>])| {
        if is_plain::<T>() && is_step {
            // SAFETY: the sizes are equal, and any bytes are a plain element.
            unsafe { copy_past_cache(from, to.as_mut_ptr().cast()) };
        } else if is_plain::<T>() {
            // SAFETY: as above.
            unsafe {
                to.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(from.as_ptr(), from.len())
            };
        } else {
            from.chunks_exact(T::SIZE).zip(to).for_each(|(from, to)| _ = to.write(T::load(from)));
        }
    };
    match split::<T>(to.len()) {
        Some(part) => {
            share(from.chunks(part * T::SIZE).zip(to.chunks_mut(part)), is_step, load_part)
        }
        None => load_part((from, to)),
    }
}

/// The elements in each part, if the run is to be shared among threads.
fn split<T: DeviceData>(len: usize) -> Option<usize> {
    let part = (PART_BYTES / T::SIZE).max(1);
    (len / part >= FEWEST_PARTS).then_some(part)
}

/// Whether a run is likely one step of a longer transfer.
fn is_step(bytes: usize) -> bool {
    bytes > CHUNK_BYTES - PART_BYTES
}
