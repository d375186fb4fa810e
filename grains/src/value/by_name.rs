//! Reading a user's value from bincode, which an earlier layout may have written.
//!
//! Where a struct's fields or an enum's variants were others, this hands them to the type by name, as
//! JSON would, and serde fills in the defaults. All else is read as today's type asks for it. So only
//! the value's fingerprint shows that the layout was the right one.

use bincode::de::Decoder;
use bincode::error::DecodeError as Error;
use bincode::serde::OwnedSerdeDecoder;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error as _, IntoDeserializer,
    MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::codec::LARGEST_DECODED;
use super::layout::Cursor;

type Names = &'static [&'static str];

pub(super) struct ByName<'a, D: Decoder> {
    pub bytes: &'a mut OwnedSerdeDecoder<D>,
    pub old: Cursor<'a>,
}

impl<'a, D: Decoder> ByName<'a, D> {
    fn number<T: Deserialize<'static>>(&mut self) -> Result<T, Error> {
        T::deserialize(self.bytes.as_deserializer())
    }

    /// Elements may take no bytes, so a misread length would not end with the record.
    fn length(&mut self) -> Result<usize, Error> {
        let length = self.number()?;
        if length <= LARGEST_DECODED { Ok(length) } else { Err(Error::LimitExceeded) }
    }

    fn part(self, number: usize) -> Self {
        Self { old: self.old.part(number), ..self }
    }

    fn parts(self, count: usize, names: Option<Names>) -> Parts<'a, D> {
        Parts { whole: self, next: 0, count, names }
    }

    /// Today's names, if the members were others. A type that has not changed need not know names.
    fn changed(&self, names: Names) -> Option<Names> {
        let old = self.old.members()?.iter().flat_map(|it| &it.names);
        old.ne(names).then_some(names)
    }
}

macro_rules! leaves {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.bytes.as_deserializer().$method(visitor)
        }
    )*};
}

impl<'de, D: Decoder> Deserializer<'de> for ByName<'_, D> {
    type Error = Error;

    leaves! {
        deserialize_bool deserialize_char deserialize_f32 deserialize_f64 deserialize_unit
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
        deserialize_any deserialize_identifier deserialize_ignored_any
    }

    fn deserialize_option<V: Visitor<'de>>(mut self, to: V) -> Result<V::Value, Error> {
        if self.number()? { to.visit_some(self.part(0)) } else { to.visit_none() }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, to: V) -> Result<V::Value, Error> {
        to.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        to: V,
    ) -> Result<V::Value, Error> {
        to.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, to: V) -> Result<V::Value, Error> {
        let length = self.length()?;
        to.visit_seq(self.parts(length, None))
    }

    fn deserialize_map<V: Visitor<'de>>(mut self, to: V) -> Result<V::Value, Error> {
        let length = self.length()?;
        to.visit_map(self.parts(2 * length, None))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, to: V) -> Result<V::Value, Error> {
        to.visit_seq(self.parts(length, None))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        to: V,
    ) -> Result<V::Value, Error> {
        to.visit_seq(self.parts(length, None))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        to: V,
    ) -> Result<V::Value, Error> {
        match self.changed(fields).and(self.old.members()) {
            Some(old) => to.visit_map(self.parts(old.len(), Some(fields))),
            None => to.visit_seq(self.parts(fields.len(), None)),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _: &str,
        variants: Names,
        to: V,
    ) -> Result<V::Value, Error> {
        let (next, names) = (self.number::<u32>()? as usize, self.changed(variants));
        to.visit_enum(Parts { next, ..self.parts(0, names) })
    }

    /// As bincode says.
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// A value's elements or fields, or of an enum's variants the `next`.
struct Parts<'a, D: Decoder> {
    whole: ByName<'a, D>,
    next: usize,
    count: usize,
    /// Today's, if the parts go by name.
    names: Option<Names>,
}

impl<D: Decoder> Parts<'_, D> {
    #[inline]
    fn read<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let old = self.whole.old.part(self.next);
        self.next += 1;
        seed.deserialize(ByName { bytes: self.whole.bytes, old })
    }

    /// serde would pass over a name that it does not know.
    fn name<'de, S: DeserializeSeed<'de>>(&self, seed: S, names: Names) -> Result<S::Value, Error> {
        let member = self.whole.old.members().and_then(|members| members.get(self.next));
        let name =
            member.and_then(|it| it.names.iter().find(|name| names.contains(&name.as_str())));
        let name = name.ok_or_else(|| Error::custom("a field or a variant is gone"))?;
        seed.deserialize(name.as_str().into_deserializer())
    }
}

impl<'de, D: Decoder> SeqAccess<'de> for Parts<'_, D> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        if self.next < self.count { self.read(seed).map(Some) } else { Ok(None) }
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.count - self.next)
    }
}

impl<'de, D: Decoder> MapAccess<'de> for Parts<'_, D> {
    type Error = Error;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        match self.names {
            Some(names) if self.next < self.count => self.name(seed, names).map(Some),
            _ => self.next_element_seed(seed),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.read(seed)
    }

    fn size_hint(&self) -> Option<usize> {
        let left = self.count.saturating_sub(self.next);
        Some(if self.names.is_some() { left } else { left / 2 })
    }
}

impl<'a, 'de, D: Decoder> EnumAccess<'de> for Parts<'a, D> {
    type Error = Error;
    type Variant = ByName<'a, D>;

    fn variant_seed<S>(self, seed: S) -> Result<(S::Value, Self::Variant), Error>
    where
        S: DeserializeSeed<'de>,
    {
        let variant = match self.names {
            Some(names) => self.name(seed, names),
            None => seed.deserialize((self.next as u32).into_deserializer()),
        };
        Ok((variant?, self.whole.part(self.next)))
    }
}

impl<'de, D: Decoder> VariantAccess<'de> for ByName<'_, D> {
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
        self.deserialize_struct("", fields, to)
    }
}
