//! Values as the words that they travel in.

use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell::words_for;

#[inline]
pub(crate) fn load<T: DeviceData>(words: &[u32]) -> T {
    T::load(bytemuck::cast_slice(words))
}

pub(crate) fn of<T: DeviceData>(value: &T) -> Vec<u32> {
    let mut words = vec![0; words_for(T::SIZE)];
    value.store(bytemuck::cast_slice_mut(&mut words));
    words
}

/// The words of a message with its key.
#[inline]
pub(crate) const fn count<K: DeviceData, M: DeviceData>() -> usize {
    words_for(K::SIZE) + words_for(M::SIZE)
}

/// Writes a key and a message into zeroed bytes.
#[inline]
pub(crate) fn encode<K: DeviceData, M: DeviceData>(key: &K, message: &M, room: &mut [u8]) {
    key.store(room);
    message.store(&mut room[4 * words_for(K::SIZE)..]);
}

/// Writes the bytes of a key of `key_words`, and those of an argument, into zeroed room.
#[inline]
pub(crate) fn join((key, argument): (&[u8], &[u8]), key_words: usize, room: &mut [u8]) {
    room[..key.len()].copy_from_slice(key);
    room[4 * key_words..][..argument.len()].copy_from_slice(argument);
}

/// Makes `words` those of a key and an argument.
pub(crate) fn set(words: &mut Vec<u32>, (key, argument): (&[u8], &[u8])) {
    let key_words = words_for(key.len());
    words.clear();
    words.resize(key_words + words_for(argument.len()), 0);
    join((key, argument), key_words, bytemuck::cast_slice_mut(words));
}

/// The bytes, with zeros up to a whole word.
pub(crate) fn padded(bytes: &[u8]) -> Vec<u32> {
    let mut words = vec![0; words_for(bytes.len())];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}
