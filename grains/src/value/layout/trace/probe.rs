//! A deserializer that follows a path into a type, and notes what it is asked for there.

use std::any::type_name;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::de::value::{BorrowedStrDeserializer, Error, MapDeserializer};
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error as _, MapAccess, SeqAccess, VariantAccess,
    Visitor,
};

use super::filler::Filler;

type Names = &'static [&'static str];

/// What a type asks of its deserializer.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Request {
    #[default]
    Unknown,
    Scalar(&'static str),
    Newtype,
    Option,
    Sequence,
    Map,
    Tuple(usize),
    TupleStruct(usize),
    Struct(Names),
    Enum(Names),
}

/// What lies at the end of a path.
#[derive(Default)]
pub struct Found {
    /// The paths of its Rust type, of its visitor, and of what that makes. `Box<T>` makes a `T`.
    pub ty: &'static str,
    pub visitor: &'static str,
    pub value: &'static str,
    pub request: Request,
    /// For a field or variant of a derived type, a number that its aliases share.
    pub member: Option<u64>,
    /// Fields to make up for the struct there, and what it says to having only those.
    pub offered: Option<Vec<&'static str>>,
    pub answer: Option<Result<(), Error>>,
}

/// Each step of `path` is the number of an element, or of a name in serde's list.
pub struct Probe<'a> {
    pub path: &'a [usize],
    pub found: &'a mut Found,
}

fn stop<T>() -> Result<T, Error> {
    Err(Error::custom(""))
}

impl<'a> Probe<'a> {
    pub fn enter<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        if self.path.is_empty() {
            self.found.ty = type_name::<S::Value>();
        }
        seed.deserialize(self)
    }

    /// The way to the next part. At the path's end, it notes the request and stops.
    fn step<'de, V: Visitor<'de>>(self, request: Request) -> Result<Step<'a>, Error> {
        let Self { path, found } = self;
        let Some((&to, path)) = path.split_first() else {
            if !found.ty.is_empty() {
                (found.visitor, found.value) = (type_name::<V>(), type_name::<V::Value>());
            }
            found.request = request;
            return stop();
        };
        let name = match request {
            Request::Struct(names) | Request::Enum(names) => names.get(to).copied(),
            _ => None,
        };
        Ok(Step { skipped: if name.is_some() { 0 } else { to }, name, path, found })
    }
}

macro_rules! scalars {
    ($($method:ident = $name:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            self.step::<V>(Request::Scalar($name)).and(stop())
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($name:tt: $kind:ty),*) = $request:expr => $visit:ident;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $kind,)* visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.step::<V>($request)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    scalars! {
        deserialize_bool = "bool", deserialize_char = "char", deserialize_unit = "unit",
        deserialize_i8 = "i8", deserialize_i16 = "i16", deserialize_i32 = "i32",
        deserialize_i64 = "i64", deserialize_i128 = "i128",
        deserialize_u8 = "u8", deserialize_u16 = "u16", deserialize_u32 = "u32",
        deserialize_u64 = "u64", deserialize_u128 = "u128",
        deserialize_f32 = "f32", deserialize_f64 = "f64",
        deserialize_str = "str", deserialize_string = "str",
        deserialize_bytes = "bytes", deserialize_byte_buf = "bytes",
    }

    compounds! {
        deserialize_seq() = Request::Sequence => visit_seq;
        deserialize_map() = Request::Map => visit_map;
        deserialize_tuple(length: usize) = Request::Tuple(length) => visit_seq;
        deserialize_tuple_struct(_: &'static str, length: usize) =
            Request::TupleStruct(length) => visit_seq;
        deserialize_enum(_: &'static str, names: Names) = Request::Enum(names) => visit_enum;
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        to: V,
    ) -> Result<V::Value, Error> {
        let Some(offered) = self.found.offered.take_if(|_| self.path.is_empty()) else {
            return to.visit_map(self.step::<V>(Request::Struct(names))?);
        };
        let fields = offered.into_iter().map(|name| (name, Filler::default()));
        self.found.answer = Some(to.visit_map(MapDeserializer::new(fields)).map(drop));
        stop()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, to: V) -> Result<V::Value, Error> {
        self.deserialize_unit(to)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self.step::<V>(Request::Option)?.inside::<V>())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        to: V,
    ) -> Result<V::Value, Error> {
        to.visit_newtype_struct(self.step::<V>(Request::Newtype)?.inside::<V>())
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        stop()
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    /// As bincode says.
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The way from a value to one of its parts.
struct Step<'a> {
    /// How many parts come before it, unless it has a name.
    skipped: usize,
    name: Option<&'static str>,
    path: &'a [usize],
    found: &'a mut Found,
}

impl<'a> Step<'a> {
    /// serde does not say which type an option or a newtype holds, but an option's name does.
    fn inside<'de, V: Visitor<'de>>(self) -> Probe<'a> {
        if self.path.is_empty() {
            let held = type_name::<V::Value>().strip_prefix("core::option::Option<");
            self.found.ty = held.and_then(|it| it.strip_suffix('>')).unwrap_or(super::UNNAMED);
        }
        self.probe()
    }

    fn probe(self) -> Probe<'a> {
        Probe { path: self.path, found: self.found }
    }

    fn next<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        if let Some(name) = self.name.take() {
            let member = seed.deserialize(BorrowedStrDeserializer::new(name))?;
            // The derive reads each name as a variant of this enum.
            if self.path.is_empty() && type_name::<S::Value>().ends_with("::__Field") {
                let hasher = BuildHasherDefault::<DefaultHasher>::default();
                self.found.member = Some(hasher.hash_one(std::mem::discriminant(&member)));
            }
            Ok(member)
        } else if self.skipped > 0 {
            self.skipped -= 1;
            seed.deserialize(Filler::default())
        } else {
            Probe { path: self.path, found: self.found }.enter(seed)
        }
    }
}

impl<'de> SeqAccess<'de> for Step<'_> {
    type Error = Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        self.next(seed).map(Some)
    }
}

impl<'de> MapAccess<'de> for Step<'_> {
    type Error = Error;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        self.next(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.next(seed)
    }
}

impl<'de> EnumAccess<'de> for Step<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((self.next(seed)?, self))
    }
}

impl<'de> VariantAccess<'de> for Step<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.found.request = Request::Scalar("unit");
        stop()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.probe().enter(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, to: V) -> Result<V::Value, Error> {
        self.probe().deserialize_tuple_struct("", length, to)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: Names, to: V) -> Result<V::Value, Error> {
        self.probe().deserialize_struct("", names, to)
    }
}
