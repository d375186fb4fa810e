//! Values that the host knows when it prints a handler.

use crate::grain::{Destination, TypeInfo};

/// A value, to be read with its [`Type`](super::Type).
#[derive(Clone, Debug)]
pub enum Constant {
    /// An integer or a `bool`, or the bits of a float.
    Scalar(i128),
    /// The fields of a record, or the elements of an array or a slice.
    Parts(Vec<Constant>),
    /// A variant's number, and its fields as [`Constant::Parts`].
    Variant(usize, Box<Constant>),
    /// A method or a topic. It is a `u32` that the linker chooses.
    Destination(Box<Destination>),
    /// A table's name and the type of its rows. It is a `u32` that the linker chooses.
    Table(&'static str, Box<TypeInfo>),
}

impl Constant {
    /// Whether two constants of one type have the same data.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => a == b,
            (Self::Parts(a), Self::Parts(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_same(b))
            }
            (Self::Variant(m, a), Self::Variant(n, b)) => m == n && a.is_same(b),
            // Destinations and tables are no data, and have no `Default`.
            _ => true,
        }
    }

    /// Whether all its bytes are zero.
    pub(crate) fn is_zero(&self) -> bool {
        match self {
            Self::Scalar(value) => *value == 0,
            Self::Parts(parts) => parts.iter().all(Self::is_zero),
            Self::Variant(index, fields) => *index == 0 && fields.is_zero(),
            Self::Destination(_) | Self::Table(..) => false,
        }
    }

    /// A variant of an enum.
    pub fn variant(index: usize, fields: Vec<Constant>) -> Self {
        Self::Variant(index, Box::new(Self::Parts(fields)))
    }
}
