//! Plain data of fixed size, with one layout for every device.

/// A value that can be a grain's state, a message, a reply or a buffer's element.
///
/// Its bytes are defined by this trait, not by how rustc lays the type out: fields in order, as C
/// would place them, little-endian.
pub trait DeviceData: Sized + Send + Sync + 'static {
    /// How many bytes a value takes on a device; a multiple of [`Self::ALIGN`].
    const SIZE: usize;
    /// The alignment of those bytes on a device.
    const ALIGN: usize;

    /// Writes all of `bytes[..SIZE]`, padding as zeros.
    fn store(&self, bytes: &mut [u8]);

    /// Reads `bytes[..SIZE]`. Any bytes give a valid value.
    fn load(bytes: &[u8]) -> Self;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl DeviceData for $number {
            const SIZE: usize = size_of::<Self>();
            const ALIGN: usize = size_of::<Self>();

            #[inline]
            fn store(&self, bytes: &mut [u8]) {
                bytes[..Self::SIZE].copy_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn load(bytes: &[u8]) -> Self {
                let mut own = [0; Self::SIZE];
                own.copy_from_slice(&bytes[..Self::SIZE]);
                Self::from_le_bytes(own)
            }
        }
    )*};
}
numbers!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

impl DeviceData for () {
    const SIZE: usize = 0;
    const ALIGN: usize = 1;

    fn store(&self, _: &mut [u8]) {}

    fn load(_: &[u8]) -> Self {}
}
