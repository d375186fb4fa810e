//! Plain data of fixed size, with one layout for every device.

use super::{DeviceType, Operation};
use crate::ir::{Constant, Float, Int, Type};

/// A value that can be a grain's state, a message, a reply or a buffer's element.
///
/// Numbers, `bool`, arrays, tuples, `Option`, `Result`, `Uuid`, [`FixedVec`](crate::FixedVec) and
/// [`FixedString`](crate::FixedString) have it. Derive it for your own structs and enums.
///
/// The bytes are defined by this trait, not by how rustc lays the type out: fields in order, as C
/// would place them, little-endian. An enum is its variant's number, then that variant's fields.
///
/// ```
/// use warpgrain_kernels::DeviceData;
///
/// #[derive(DeviceData, Debug, PartialEq)]
/// struct Reading {
///     valid: bool,
///     value: u16,
/// }
///
/// let mut bytes = [0xFF; Reading::SIZE];
/// Reading { valid: true, value: 7 }.store(&mut bytes);
/// assert_eq!(bytes, [1, 0, 7, 0]);
/// assert_eq!(Reading::load(&bytes), Reading { valid: true, value: 7 });
/// ```
///
/// # Safety
///
/// Derive this trait. A kernel reaches into buffers by the layout that the translator has for the
/// type, while the host sizes them by [`Self::SIZE`]. So `SIZE` and `ALIGN` must be those of that
/// layout, and `store` must write a value of it: each enum's number names a variant, and each
/// length is within its capacity.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a state, a message or a reply on a device",
    label = "not plain data of a fixed size",
    note = "put `#[derive(DeviceData)]` on your own structs and enums",
    note = "a device has no heap: write an array or `FixedVec<T, N>` for `Vec<T>`, \
            `FixedString<N>` for `String`, and the value itself for `Box<T>` or `&T`"
)]
pub unsafe trait DeviceData: DeviceType + Sized + Send + Sync + 'static {
    /// How many bytes a value takes on a device; a multiple of [`Self::ALIGN`].
    const SIZE: usize;
    /// The alignment of those bytes on a device.
    const ALIGN: usize;

    /// Writes all of `bytes[..SIZE]`, padding as zeros.
    fn store(&self, bytes: &mut [u8]);

    /// Reads `bytes[..SIZE]`. Any bytes give a valid value.
    fn load(bytes: &[u8]) -> Self;

    /// Stored values as they lie, if the host can read them without a copy.
    #[doc(hidden)]
    fn view(_bytes: &[u8]) -> Option<&[Self]> {
        None
    }
}

macro_rules! numbers {
    ($($number:ty as $stored:ty),*) => {$(
        // SAFETY: a number has one size on every device, and any bytes are one.
        unsafe impl DeviceData for $number {
            const SIZE: usize = size_of::<$stored>();
            const ALIGN: usize = size_of::<$stored>();

            #[inline]
            fn store(&self, bytes: &mut [u8]) {
                bytes[..Self::SIZE].copy_from_slice(&(*self as $stored).to_le_bytes());
            }

            #[inline]
            fn load(bytes: &[u8]) -> Self {
                let mut own = [0; Self::SIZE];
                own.copy_from_slice(&bytes[..Self::SIZE]);
                <$stored>::from_le_bytes(own) as Self
            }

            fn view(bytes: &[u8]) -> Option<&[Self]> {
                // SAFETY: any bytes are a valid number.
                let (before, numbers, after) = unsafe { bytes.align_to() };
                let same = cfg!(target_endian = "little") && size_of::<Self>() == Self::SIZE;
                (same && before.is_empty() && after.is_empty()).then_some(numbers)
            }
        }
    )*};
}
numbers!(u8 as u8, u16 as u16, u32 as u32, u64 as u64, usize as u64, f32 as f32);
numbers!(i8 as i8, i16 as i16, i32 as i32, i64 as i64, isize as i64, f64 as f64);

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl DeviceType for $int {
            fn ty() -> Type {
                Type::Int(Int { signed: Self::MIN != 0, bits: 8 * Self::SIZE as u32 })
            }

            fn constant(&self) -> Constant {
                Constant::Scalar(*self as i128)
            }

            #[inline(always)]
            fn integer(&self) -> Option<i128> {
                Some(*self as i128)
            }

            #[inline(always)]
            fn overflows(&self, operation: Operation, right: i128) -> bool {
                match operation {
                    Operation::Add => self.overflowing_add(right as Self).1,
                    Operation::Sub => self.overflowing_sub(right as Self).1,
                    Operation::Mul => self.overflowing_mul(right as Self).1,
                    Operation::Shift => right < 0 || right >= Self::BITS as i128,
                    Operation::Neg => Self::MIN != 0 && *self == Self::MIN,
                    Operation::Pow => self.checked_pow(right as u32).is_none(),
                    Operation::NextPowerOfTwo => *self > Self::MAX / 2 + 1,
                    Operation::NextMultipleOf => {
                        right > 0 && (*self as i128 + right - 1) / right * right > Self::MAX as i128
                    }
                }
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

macro_rules! floats {
    ($($float:ty: $kind:ident),*) => {$(
        impl DeviceType for $float {
            fn ty() -> Type {
                Type::Float(Float::$kind)
            }

            fn constant(&self) -> Constant {
                Constant::Scalar(self.to_bits().into())
            }

            #[inline(always)]
            fn float(&self) -> Option<f64> {
                Some((*self).into())
            }
        }
    )*};
}
floats!(f32: F32, f64: F64);

impl DeviceType for bool {
    fn ty() -> Type {
        Type::Bool
    }

    fn constant(&self) -> Constant {
        Constant::Scalar((*self).into())
    }
}

// SAFETY: it is one byte, which is stored as 0 or 1.
unsafe impl DeviceData for bool {
    const SIZE: usize = 1;
    const ALIGN: usize = 1;

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        bytes[0] = (*self).into();
    }

    #[inline]
    fn load(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}
