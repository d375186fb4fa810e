//! A deserializer that makes up a small value of any type.

use serde::de::value::{BorrowedStrDeserializer, Error, MapDeserializer};
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error as _, IntoDeserializer, SeqAccess,
    VariantAccess, Visitor,
};

type Names = &'static [&'static str];

/// An enum whose first variant holds the enum itself has no such value.
const DEEPEST: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Filler {
    depth: usize,
}

impl Filler {
    fn below(self) -> Result<Self, Error> {
        if self.depth < DEEPEST { Ok(Self { depth: self.depth + 1 }) } else { Err(refusal()) }
    }
}

impl IntoDeserializer<'_> for Filler {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn refusal() -> Error {
    Error::custom("no value can be made up")
}

macro_rules! answers {
    ($($method:ident => $visit:ident($($value:expr)?),)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Filler {
    type Error = Error;

    // Ones suit `NonZero`, and 16 bytes a UUID.
    answers! {
        deserialize_bool => visit_bool(false), deserialize_char => visit_char('1'),
        deserialize_i8 => visit_i8(1), deserialize_i16 => visit_i16(1),
        deserialize_i32 => visit_i32(1), deserialize_i64 => visit_i64(1),
        deserialize_u8 => visit_u8(1), deserialize_u16 => visit_u16(1),
        deserialize_u32 => visit_u32(1), deserialize_u64 => visit_u64(1),
        deserialize_i128 => visit_i128(1), deserialize_u128 => visit_u128(1),
        deserialize_f32 => visit_f32(1.0), deserialize_f64 => visit_f64(1.0),
        deserialize_str => visit_str("1"), deserialize_string => visit_str("1"),
        deserialize_bytes => visit_bytes(&[1; 16]), deserialize_byte_buf => visit_bytes(&[1; 16]),
        deserialize_option => visit_none(), deserialize_unit => visit_unit(),
        deserialize_seq => visit_seq(Elements(0, Filler::default())),
        deserialize_map => visit_map(MapDeserializer::new(std::iter::empty::<((), ())>())),
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, to: V) -> Result<V::Value, Error> {
        to.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        to: V,
    ) -> Result<V::Value, Error> {
        to.visit_newtype_struct(self.below()?)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, to: V) -> Result<V::Value, Error> {
        to.visit_seq(Elements(length, self.below()?))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(Variant(variants.first().ok_or_else(refusal)?, self.below()?))
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(refusal())
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// So many more elements.
struct Elements(usize, Filler);

impl<'de> SeqAccess<'de> for Elements {
    type Error = Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        let Some(left) = self.0.checked_sub(1) else { return Ok(None) };
        self.0 = left;
        seed.deserialize(self.1).map(Some)
    }
}

struct Variant(&'static str, Filler);

impl<'de> EnumAccess<'de> for Variant {
    type Error = Error;
    type Variant = Filler;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Filler), Error> {
        Ok((seed.deserialize(BorrowedStrDeserializer::new(self.0))?, self.1))
    }
}

impl<'de> VariantAccess<'de> for Filler {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, to: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, to)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, to: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(fields.len(), to)
    }
}
