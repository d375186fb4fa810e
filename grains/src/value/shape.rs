//! A fingerprint of how a value is built, which bincode's bytes do not say.
//!
//! It is a sum over the value's parts. Each adds a hash of its path: the names and places of the
//! fields and variants that lead to it, and its kind. So it does not depend on the order of a
//! `HashMap` or on the names of types, and a type can gain a variant at its end. Bytes that are
//! read under renamed, reordered or retyped fields give a value with another fingerprint.
//!
//! A value that was read by name has its old fingerprint under the old layout: with the old places,
//! and without the new fields.
//!
//! Fingerprints are stored, so nothing here may change within a format.

use serde::de::value::Error;
use serde::ser::{self, Serialize};

use super::layout::Cursor;

pub(super) fn of<S: Serialize>(value: &S, old: Cursor<'_>) -> Result<u64, Error> {
    let mut sum = 0;
    value.serialize(Path { sum: &mut sum, hash: 0xCBF2_9CE4_8422_2325, parts: 0, old })?;
    Ok(sum)
}

struct Path<'a> {
    sum: &'a mut u64,
    /// 64-bit FNV-1a of the steps so far.
    hash: u64,
    /// How many fields of this struct or tuple have been seen.
    parts: u32,
    old: Cursor<'a>,
}

impl Path<'_> {
    /// Takes a step, and counts the place that it leads to.
    fn step(mut self, name: &str, index: u32) -> Self {
        for byte in name.bytes().chain([0xFF]).chain(index.to_le_bytes()) {
            self.hash = (self.hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
        }
        // FNV is nearly linear, so sums of it would cancel; this is SplitMix64's finaliser.
        let mixed = (self.hash ^ (self.hash >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        *self.sum = self.sum.wrapping_add(mixed ^ (mixed >> 31));
        self
    }

    fn leaf(self, name: &str, index: u32) -> Result<(), Error> {
        self.step(name, index);
        Ok(())
    }

    fn variant(self, name: &str, index: u32) -> Result<Self, Error> {
        let number = self.old.number_of(name, index as usize);
        let number = number.ok_or_else(|| ser::Error::custom("the variant is new"))?;
        Ok(Self { old: self.old.part(number), ..self }.step(name, number as u32))
    }

    fn below(&mut self, number: usize) -> Path<'_> {
        Path { sum: self.sum, hash: self.hash, parts: 0, old: self.old.part(number) }
    }

    fn part<T: Serialize + ?Sized>(&mut self, index: u32, of: &T) -> Result<(), Error> {
        of.serialize(self.below(index as usize).step("", index))
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Error> {
        self.parts += 1;
        let Some(number) = self.old.number_of(name, self.parts as usize - 1) else { return Ok(()) };
        value.serialize(self.below(number).step(name, number as u32 + 1))
    }
}

macro_rules! leaves {
    ($($method:ident($kind:ty) = $name:literal,)*) => {$(
        fn $method(self, _: $kind) -> Result<(), Error> {
            self.leaf($name, 0)
        }
    )*};
}

impl ser::Serializer for Path<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    leaves! {
        serialize_bool(bool) = "bool", serialize_char(char) = "char",
        serialize_i8(i8) = "i8", serialize_i16(i16) = "i16", serialize_i32(i32) = "i32",
        serialize_i64(i64) = "i64", serialize_i128(i128) = "i128",
        serialize_u8(u8) = "u8", serialize_u16(u16) = "u16", serialize_u32(u32) = "u32",
        serialize_u64(u64) = "u64", serialize_u128(u128) = "u128",
        serialize_f32(f32) = "f32", serialize_f64(f64) = "f64",
        serialize_str(&str) = "str", serialize_bytes(&[u8]) = "bytes",
        serialize_unit_struct(&'static str) = "unit",
    }

    /// As bincode says, so that a type writes the same parts to both.
    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.leaf("unit", 0)
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.leaf("option", 0)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(Self { old: self.old.part(0), ..self }.step("option", 1))
    }

    fn serialize_unit_variant(self, _: &str, index: u32, name: &str) -> Result<(), Error> {
        self.variant(name, index).map(drop)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, of: &T) -> Result<(), Error> {
        of.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        index: u32,
        name: &str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self.variant(name, index)?)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self.step("sequence", 0))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self.step("map", 0))
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        at: u32,
        name: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.variant(name, at)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        at: u32,
        name: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.variant(name, at)
    }
}

macro_rules! compounds {
    ($($compound:ident: $(fn $method:ident($($key:ident)?) => $visit:ident($($step:expr),*)),*;)*) => {$(
        impl ser::$compound for Path<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T>(&mut self, $($key: &'static str,)? value: &T) -> Result<(), Error>
            where
                T: Serialize + ?Sized,
            {
                self.$visit($($step,)* value)
            })*

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq: fn serialize_element() => part(0);
    SerializeMap: fn serialize_key() => part(0), fn serialize_value() => part(1);
    SerializeTuple: fn serialize_element() => field("");
    SerializeTupleStruct: fn serialize_field() => field("");
    SerializeTupleVariant: fn serialize_field() => field("");
    SerializeStruct: fn serialize_field(name) => field(name);
    SerializeStructVariant: fn serialize_field(name) => field(name);
}
