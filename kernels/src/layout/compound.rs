//! The layouts of arrays, tuples, `Option`, `Result` and `Uuid`.

use uuid::Uuid;

use super::{DeviceData, DeviceType, Reader, Refusals, Shape, Writer};
use crate::ir::{Constant, RecordKind, Type};

impl<T: DeviceType, const N: usize> DeviceType for [T; N] {
    const REFUSALS: Refusals = T::REFUSALS;

    fn ty() -> Type {
        T::ty().array(N)
    }

    fn constant(&self) -> Constant {
        self.as_slice().constant()
    }

    #[inline]
    fn first_default(default: impl FnOnce() -> Self) -> Self {
        default().map(|element| T::first_default(|| element))
    }
}

// SAFETY: the elements lie side by side, as in the translator's array.
unsafe impl<T: DeviceData, const N: usize> DeviceData for [T; N] {
    const SIZE: usize = N * T::SIZE;
    const ALIGN: usize = T::ALIGN;

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        let bytes = &mut bytes[..Self::SIZE];
        for (element, bytes) in self.iter().zip(bytes.chunks_exact_mut(T::SIZE.max(1))) {
            element.store(bytes);
        }
    }

    #[inline]
    fn load(bytes: &[u8]) -> Self {
        let bytes = &bytes[..Self::SIZE];
        std::array::from_fn(|index| T::load(&bytes[index * T::SIZE..]))
    }

    fn view(bytes: &[u8]) -> Option<&[Self]> {
        let elements = T::view(bytes).filter(|_| N > 0)?;
        Some(elements.as_chunks().0)
    }
}

macro_rules! tuple {
    ($($field:ident $other:ident $index:tt)*) => {
        impl<$($field: DeviceType),*> DeviceType for ($($field,)*) {
            const REFUSALS: Refusals = Refusals::of(&[$($field::REFUSALS),*]);

            fn ty() -> Type {
                Type::tuple(vec![$($field::ty()),*])
            }

            fn constant(&self) -> Constant {
                Constant::Parts(vec![$(self.$index.constant()),*])
            }

            #[inline]
            #[allow(unused, clippy::unused_unit, reason = "the empty tuple has no fields")]
            fn first_default(default: impl FnOnce() -> Self) -> Self {
                let fields = default();
                ($($field::first_default(|| fields.$index),)*)
            }
        }

        // SAFETY: `Shape` and `Writer` place fields as the translator's record does.
        unsafe impl<$($field: DeviceData),*> DeviceData for ($($field,)*) {
            const SIZE: usize = Shape::record(&[$(Shape::of::<$field>()),*]).size;
            const ALIGN: usize = Shape::record(&[$(Shape::of::<$field>()),*]).align;

            #[inline]
            fn store(&self, bytes: &mut [u8]) {
                Writer::new::<Self>(bytes)$(.field(&self.$index))*.finish();
            }

            #[inline]
            #[allow(unused, clippy::unused_unit, reason = "the empty tuple reads nothing")]
            fn load(bytes: &[u8]) -> Self {
                let mut reader = Reader::new::<Self>(bytes);
                ($(reader.field::<$field>(),)*)
            }
        }
    };
}
tuple!();
crate::__for_tuples!(tuple);

impl<T: DeviceType> DeviceType for Option<T> {
    const REFUSALS: Refusals = T::REFUSALS;

    fn ty() -> Type {
        Type::option(T::ty())
    }

    fn constant(&self) -> Constant {
        Constant::variant(self.is_some().into(), self.iter().map(T::constant).collect())
    }
}

// SAFETY: the number, 0 or 1, is padded to the value's alignment, as in the translator's enum.
unsafe impl<T: DeviceData> DeviceData for Option<T> {
    const SIZE: usize = T::ALIGN + T::SIZE;
    const ALIGN: usize = T::ALIGN;

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        match self {
            None => Writer::variant::<Self>(bytes, 0).finish(),
            Some(value) => Writer::variant::<Self>(bytes, 1).field(value).finish(),
        }
    }

    #[inline]
    fn load(bytes: &[u8]) -> Self {
        let (mut reader, tag) = Reader::variant::<Self>(bytes, 2);
        (tag != 0).then(|| reader.field())
    }
}

impl<T: DeviceType, E: DeviceType> DeviceType for Result<T, E> {
    const REFUSALS: Refusals = Refusals::of(&[T::REFUSALS, E::REFUSALS]);

    fn ty() -> Type {
        Type::result(T::ty(), E::ty())
    }

    fn constant(&self) -> Constant {
        match self {
            Ok(value) => Constant::variant(0, vec![value.constant()]),
            Err(error) => Constant::variant(1, vec![error.constant()]),
        }
    }
}

// SAFETY: `Shape` and `Writer` place variants as the translator's enum does.
unsafe impl<T: DeviceData, E: DeviceData> DeviceData for Result<T, E> {
    const SIZE: usize = Shape::enumeration(&[Shape::of::<T>(), Shape::of::<E>()]).size;
    const ALIGN: usize = Shape::enumeration(&[Shape::of::<T>(), Shape::of::<E>()]).align;

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        match self {
            Ok(value) => Writer::variant::<Self>(bytes, 0).field(value).finish(),
            Err(error) => Writer::variant::<Self>(bytes, 1).field(error).finish(),
        }
    }

    #[inline]
    fn load(bytes: &[u8]) -> Self {
        let (mut reader, tag) = Reader::variant::<Self>(bytes, 2);
        if tag == 0 { Ok(reader.field()) } else { Err(reader.field()) }
    }
}

impl DeviceType for Uuid {
    fn ty() -> Type {
        Type::record("Uuid", RecordKind::Plain, vec![("bytes", <[u8; 16]>::ty())])
    }

    fn constant(&self) -> Constant {
        Constant::Parts(vec![self.as_bytes().constant()])
    }
}

// SAFETY: its layout is an array of 16 bytes.
unsafe impl DeviceData for Uuid {
    const SIZE: usize = 16;
    const ALIGN: usize = 1;

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        bytes[..16].copy_from_slice(self.as_bytes());
    }

    #[inline]
    fn load(bytes: &[u8]) -> Self {
        let mut own = [0; 16];
        own.copy_from_slice(&bytes[..16]);
        Self::from_bytes(own)
    }
}
