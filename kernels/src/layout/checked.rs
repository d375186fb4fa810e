//! A type that depends on a constant, so that the macros report each mistake once.

/// `T`, unless the constant has a compile error. Then rustc reports nothing about this type.
pub type Checked<T, const CONSTANT: usize> = <[(); CONSTANT] as Passes<T>>::Type;

/// See [`Checked`].
pub trait Passes<T> {
    /// `T`.
    type Type;
}

impl<T, const CONSTANT: usize> Passes<T> for [(); CONSTANT] {
    type Type = T;
}
