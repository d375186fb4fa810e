//! Values that the host knows when it prints a handler.

/// A value, to be read with its [`Type`](super::Type).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// An integer or a `bool`, or the bits of a float.
    Scalar(i128),
    /// The fields of a record, or the elements of an array or a slice.
    Parts(Vec<Constant>),
    /// A variant's number, and its fields as [`Constant::Parts`].
    Variant(usize, Box<Constant>),
}

impl Constant {
    /// A variant of an enum.
    pub fn variant(index: usize, fields: Vec<Constant>) -> Self {
        Self::Variant(index, Box::new(Self::Parts(fields)))
    }
}
