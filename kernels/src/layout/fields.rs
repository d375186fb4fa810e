//! How fields are placed, for `#[derive(DeviceData)]`.

use super::DeviceData;

/// How many bytes the tag of an enum with so many variants takes.
pub const fn tag_size(variants: usize) -> usize {
    if variants <= 256 { 1 } else { 4 }
}

/// A size and an alignment.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The size in bytes.
    pub size: usize,
    /// The alignment. In an enum it is also where a variant's fields start.
    pub align: usize,
}

impl Shape {
    /// The shape of `T`.
    pub const fn of<T: DeviceData>() -> Self {
        Self { size: T::SIZE, align: T::ALIGN }
    }

    /// The shape of a struct with these fields.
    pub const fn record(mut fields: &[Shape]) -> Self {
        let (mut size, mut align) = (0usize, 1);
        while let [field, rest @ ..] = fields {
            size = size.next_multiple_of(field.align) + field.size;
            align = max(align, field.align);
            fields = rest;
        }
        Self { size: size.next_multiple_of(align), align }
    }

    /// The shape of an enum with these variants.
    pub const fn enumeration(mut variants: &[Shape]) -> Self {
        let (mut size, mut align) = (0, tag_size(variants.len()));
        while let [variant, rest @ ..] = variants {
            size = max(size, variant.size);
            align = max(align, variant.align);
            variants = rest;
        }
        Self { size: (align + size).next_multiple_of(align), align }
    }
}

const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

/// Stores fields one after another, with zeros between them.
pub struct Writer<'a> {
    bytes: &'a mut [u8],
    at: usize,
}

impl<'a> Writer<'a> {
    /// Starts on a value of type `T`.
    #[inline(always)]
    pub fn new<T: DeviceData>(bytes: &'a mut [u8]) -> Self {
        Self { bytes: &mut bytes[..T::SIZE], at: 0 }
    }

    /// Starts on a variant of the enum `T`.
    #[inline(always)]
    pub fn variant<T: DeviceData>(bytes: &'a mut [u8], tag: u64) -> Self {
        bytes[..T::ALIGN].copy_from_slice(&tag.to_le_bytes()[..T::ALIGN]);
        Self { bytes: &mut bytes[..T::SIZE], at: T::ALIGN }
    }

    /// Stores the next field.
    #[inline(always)]
    pub fn field<F: DeviceData>(self, field: &F) -> Self {
        let start = (self.at + F::ALIGN - 1) & !(F::ALIGN - 1);
        if start > self.at {
            self.bytes[self.at..start].fill(0);
        }
        field.store(&mut self.bytes[start..]);
        Self { bytes: self.bytes, at: start + F::SIZE }
    }

    /// Zeroes the rest.
    #[inline(always)]
    pub fn finish(self) {
        if self.at < self.bytes.len() {
            self.bytes[self.at..].fill(0);
        }
    }
}

/// Loads fields one after another.
pub struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    /// Starts on a value of type `T`.
    #[inline(always)]
    pub fn new<T: DeviceData>(bytes: &'a [u8]) -> Self {
        Self { bytes: &bytes[..T::SIZE], at: 0 }
    }

    /// Starts on the enum `T`, and gives its tag.
    #[inline(always)]
    pub fn variant<T: DeviceData>(bytes: &'a [u8], variants: usize) -> (Self, u64) {
        let tag = if tag_size(variants) == 1 { bytes[0].into() } else { u32::load(bytes).into() };
        (Self { bytes: &bytes[..T::SIZE], at: T::ALIGN }, tag)
    }

    /// Loads the next field.
    #[inline(always)]
    pub fn field<F: DeviceData>(&mut self) -> F {
        let start = (self.at + F::ALIGN - 1) & !(F::ALIGN - 1);
        self.at = start + F::SIZE;
        F::load(&self.bytes[start..])
    }
}
