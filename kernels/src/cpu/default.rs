//! Gives a `Default` one value on every device.
//!
//! A GPU cannot run a user's `Default`: its code holds the value as a constant. One that reads a
//! clock or a setting would give the CPU device another value later on. So each type keeps the first
//! value that device code has asked for, and the translator and the CPU device both use that.

use std::any::TypeId;
use std::sync::OnceLock;

use super::guard::in_turn;
use crate::layout::{DeviceData, DeviceType};

/// Stands for a call of `default`, which is the type's [`Default::default`].
#[inline(always)]
#[track_caller]
pub fn default<T: DeviceType>(default: impl FnOnce() -> T) -> T {
    // The host can call a device function too, and then it is plain Rust.
    if in_turn() { T::first_default(default) } else { default() }
}

/// The first default of each instance of one type, as a list that only grows.
#[derive(Default)]
pub struct FirstDefaults(OnceLock<Box<Instance>>);

struct Instance {
    id: TypeId,
    bytes: Box<[u8]>,
    later: FirstDefaults,
}

impl FirstDefaults {
    /// A list without an instance.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The first value of `T`, which is that of `default` if there is none yet.
    #[inline]
    pub fn get<T: DeviceData>(&self, default: impl FnOnce() -> T) -> T {
        let mut all = std::iter::successors(self.0.get(), |it| it.later.0.get());
        match all.find(|it| it.id == TypeId::of::<T>()) {
            Some(first) => T::load(&first.bytes),
            None => self.add(default()),
        }
    }

    /// Keeps `value`, unless another thread has come first.
    #[cold]
    fn add<T: DeviceData>(&self, value: T) -> T {
        let id = TypeId::of::<T>();
        let mut bytes = vec![0; T::SIZE].into_boxed_slice();
        value.store(&mut bytes);
        let new = || Box::new(Instance { id, bytes: bytes.clone(), later: Self::new() });
        let mut instance = self.0.get_or_init(new);
        while instance.id != id {
            instance = instance.later.0.get_or_init(new);
        }
        T::load(&instance.bytes)
    }
}
