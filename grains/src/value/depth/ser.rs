//! Writing a value within the limit.

use serde::ser::{self, Error, Serialize, Serializer};

use super::Level;

/// A value, a serializer or one of its compounds, at some level.
pub(in crate::value) struct Nested<'a, T>(pub(super) T, pub(super) Level<'a>);

impl<T: Serialize + ?Sized> Serialize for Nested<'_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Nested(serializer, self.1))
    }
}

macro_rules! leaves {
    ($($method:ident($($name:ident: $kind:ty),*);)*) => {$(
        #[inline]
        fn $method(self, $($name: $kind),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($name:ident: $kind:ty),*);)*) => {$(
        #[inline]
        fn $method<T>(self, $($name: $kind,)* value: &T) -> Result<S::Ok, S::Error>
        where
            T: Serialize + ?Sized,
        {
            let below = self.1.below(S::Error::custom)?;
            self.0.$method($($name,)* &Nested(value, below))
        }
    )*};
}

macro_rules! openers {
    ($($compound:ident: $method:ident($($name:ident: $kind:ty),*);)*) => {$(
        type $compound = Nested<'a, S::$compound>;

        #[inline]
        fn $method(self, $($name: $kind),*) -> Result<Self::$compound, S::Error> {
            let below = self.1.below(S::Error::custom)?;
            Ok(Nested(self.0.$method($($name),*)?, below))
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Nested<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    leaves! {
        serialize_bool(value: bool); serialize_char(value: char);
        serialize_i8(value: i8); serialize_i16(value: i16); serialize_i32(value: i32);
        serialize_i64(value: i64); serialize_i128(value: i128);
        serialize_u8(value: u8); serialize_u16(value: u16); serialize_u32(value: u32);
        serialize_u64(value: u64); serialize_u128(value: u128);
        serialize_f32(value: f32); serialize_f64(value: f64);
        serialize_str(value: &str); serialize_bytes(value: &[u8]);
        serialize_none(); serialize_unit(); serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    wrappers! {
        serialize_some();
        serialize_newtype_struct(name: Name);
        serialize_newtype_variant(name: Name, index: u32, variant: Name);
    }

    openers! {
        SerializeSeq: serialize_seq(length: Option<usize>);
        SerializeMap: serialize_map(length: Option<usize>);
        SerializeTuple: serialize_tuple(length: usize);
        SerializeTupleStruct: serialize_tuple_struct(name: Name, length: usize);
        SerializeStruct: serialize_struct(name: Name, length: usize);
        SerializeTupleVariant:
            serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize);
        SerializeStructVariant:
            serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize);
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

macro_rules! compounds {
    ($($compound:ident: $($method:ident($($key:ident)?)),*;)*) => {$(
        impl<C: ser::$compound> ser::$compound for Nested<'_, C> {
            type Ok = C::Ok;
            type Error = C::Error;

            $(#[inline]
            fn $method<T>(&mut self, $($key: Name,)? value: &T) -> Result<(), C::Error>
            where
                T: Serialize + ?Sized,
            {
                self.0.$method($($key,)? &Nested(value, self.1))
            })*

            #[inline]
            fn end(self) -> Result<C::Ok, C::Error> {
                self.0.end()
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeMap: serialize_key(), serialize_value();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeStruct: serialize_field(name);
    SerializeStructVariant: serialize_field(name);
}
