//! The types that a device knows, and their layouts.

use std::fmt;
use std::sync::Arc;

use crate::syntax::Resolved;

/// A type of the handler language.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// One byte; anything but zero is true.
    Bool,
    /// An integer. `usize` is `u64`.
    Int(Int),
    /// A float.
    Float(Float),
    /// `[T; N]`.
    Array(Arc<Type>, usize),
    /// A struct, a tuple, or the fields of a variant.
    Record(Arc<Record>),
    /// A tag, then the fields of one variant.
    Enum(Arc<Enum>),
    /// `&T` or `&mut T`: rustc has checked the difference.
    Ref(Arc<Type>),
    /// `[T]`, or `str` as its bytes. It is only found behind a reference.
    Slice(Arc<Type>),
    /// The runtime's turn. It is only found behind a reference.
    Turn,
}

/// An integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Int {
    /// Whether it has negative values.
    pub signed: bool,
    /// 8, 16, 32 or 64.
    pub bits: u32,
}

impl Int {
    /// The least value.
    pub fn min(self) -> i128 {
        if self.signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    /// The greatest value.
    pub fn max(self) -> i128 {
        (1 << (self.bits - u32::from(self.signed))) - 1
    }
}

/// A float type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float {
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

/// Fields in order, placed as C would place them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// The type's name without its module; empty for a tuple.
    pub name: String,
    /// What the fields stand for.
    pub kind: RecordKind,
    /// The fields.
    pub fields: Vec<Field>,
    size: usize,
    align: usize,
    comparisons: Comparisons,
}

/// A type's comparisons that are marked `#[device]`. Any other goes field by field.
///
/// They are no part of a layout, so all values of this are equal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparisons {
    /// The path of the Rust type, which tells it from a namesake with the same fields.
    pub of: &'static str,
    /// `PartialEq::eq`.
    pub eq: Option<fn() -> Resolved>,
    /// `PartialOrd::partial_cmp`.
    pub partial_cmp: Option<fn() -> Resolved>,
    /// `Ord::cmp`.
    pub cmp: Option<fn() -> Resolved>,
    /// Writes the bytes of the type's `Default`, if it has one.
    pub store_default: Option<fn(&mut [u8])>,
}

impl PartialEq for Comparisons {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Comparisons {}

impl std::hash::Hash for Comparisons {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// What a [`Record`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordKind {
    /// Its fields and no more.
    Plain,
    /// A `FixedVec`: a length, and an array of which that many elements count.
    Vec,
    /// A `FixedString`: an array of UTF-8, padded with zeros.
    String,
}

/// A field of a [`Record`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Its name, or its number.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Where its bytes start.
    pub offset: usize,
}

/// A tag that counts variants from 0, then the fields of one of them. A tag past the last variant
/// stands for the last.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Enum {
    /// The type's name without its module.
    pub name: String,
    /// The tag's type.
    pub tag: Int,
    /// Where the fields of every variant start.
    pub payload: usize,
    /// The variants; at least one.
    pub variants: Vec<Variant>,
    comparisons: Comparisons,
}

/// A variant of an [`Enum`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// Its name.
    pub name: &'static str,
    /// What `as` makes of it, and what a derived order goes by.
    pub discriminant: i128,
    /// Its fields, as a [`Type::Record`].
    pub fields: Type,
}

impl Type {
    pub(crate) const U8: Self = Self::Int(Int { signed: false, bits: 8 });
    pub(crate) const U32: Self = Self::Int(Int { signed: false, bits: 32 });
    pub(crate) const USIZE: Self = Self::Int(Int { signed: false, bits: 64 });

    /// A struct.
    pub fn record(name: &str, kind: RecordKind, fields: Vec<(&str, Type)>) -> Self {
        let (mut end, mut align) = (0usize, 1);
        let place = |(name, ty): (&str, Type)| {
            let offset = end.next_multiple_of(ty.align());
            (end, align) = (offset + ty.size(), align.max(ty.align()));
            Field { name: name.to_owned(), ty, offset }
        };
        let fields = fields.into_iter().map(place).collect();
        let size = end.next_multiple_of(align);
        Self::Record(Arc::new(Record {
            name: name.to_owned(),
            kind,
            fields,
            size,
            align,
            comparisons: Comparisons::default(),
        }))
    }

    /// A tuple.
    pub fn tuple(fields: Vec<Type>) -> Self {
        let names: Vec<String> = (0..fields.len()).map(|index| index.to_string()).collect();
        Self::record("", RecordKind::Plain, names.iter().map(String::as_str).zip(fields).collect())
    }

    /// An enum.
    pub fn enumeration(name: &str, variants: Vec<Variant>) -> Self {
        let tag = crate::layout::tag_size(variants.len());
        let payload = variants.iter().map(|variant| variant.fields.align()).fold(tag, usize::max);
        let tag = Int { signed: false, bits: 8 * tag as u32 };
        Self::Enum(Arc::new(Enum {
            name: name.to_owned(),
            tag,
            payload,
            variants,
            comparisons: Comparisons::default(),
        }))
    }

    /// Adds its comparisons to a new struct or enum.
    pub fn compared(mut self, comparisons: Comparisons) -> Self {
        let place = match &mut self {
            Self::Record(record) => Arc::get_mut(record).map(|record| &mut record.comparisons),
            Self::Enum(of) => Arc::get_mut(of).map(|of| &mut of.comparisons),
            _ => None,
        };
        *place.expect("the type is a new struct or enum") = comparisons;
        self
    }

    /// The path of a derived type; empty for any other.
    pub fn path(&self) -> &'static str {
        self.comparisons().of
    }

    /// Stores the `Default` of a derived type that has one.
    pub fn store_default(&self) -> Option<fn(&mut [u8])> {
        self.comparisons().store_default
    }

    pub(crate) fn comparisons(&self) -> Comparisons {
        match self {
            Self::Record(record) => record.comparisons,
            Self::Enum(of) => of.comparisons,
            _ => Comparisons::default(),
        }
    }

    pub(crate) fn option(some: Type) -> Self {
        Self::either("Option", ("None", vec![]), ("Some", vec![some]))
    }

    pub(crate) fn result(ok: Type, error: Type) -> Self {
        Self::either("Result", ("Ok", vec![ok]), ("Err", vec![error]))
    }

    fn either(name: &str, a: (&'static str, Vec<Type>), b: (&'static str, Vec<Type>)) -> Self {
        let variant = |((name, fields), discriminant)| Variant {
            name,
            discriminant,
            fields: Self::tuple(fields),
        };
        Self::enumeration(name, [a, b].into_iter().zip(0..).map(variant).collect())
    }

    pub(crate) fn reference(self) -> Self {
        Self::Ref(Arc::new(self))
    }

    pub(crate) fn slice(self) -> Self {
        Self::Slice(Arc::new(self))
    }

    pub(crate) fn array(self, length: usize) -> Self {
        Self::Array(Arc::new(self), length)
    }

    /// The fields of a record.
    pub(crate) fn fields(&self) -> &[Field] {
        if let Self::Record(record) = self { &record.fields } else { &[] }
    }

    /// The record of an enum's variant.
    pub(crate) fn variant(&self, index: usize) -> &Type {
        let Self::Enum(of) = self else { unreachable!("only an enum has variants") };
        &of.variants[index].fields
    }

    /// The element of an array or a slice.
    pub(crate) fn element(&self) -> &Type {
        match self {
            Self::Array(element, _) | Self::Slice(element) => element,
            _ => unreachable!("only arrays and slices have elements"),
        }
    }

    pub(crate) fn is_scalar(&self) -> bool {
        matches!(self, Self::Bool | Self::Int(_) | Self::Float(_))
    }

    /// Whether a value takes no bytes.
    pub(crate) fn is_empty(&self) -> bool {
        !matches!(self, Self::Slice(_)) && self.size() == 0
    }

    pub(crate) fn holds_references(&self) -> bool {
        match self {
            Self::Ref(_) => true,
            Self::Array(element, _) | Self::Slice(element) => element.holds_references(),
            Self::Enum(of) => of.variants.iter().any(|variant| variant.fields.holds_references()),
            _ => self.fields().iter().any(|field| field.ty.holds_references()),
        }
    }

    /// How many bytes a value takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Array(element, length) => element.size() * length,
            Self::Record(record) => record.size,
            Self::Enum(of) => {
                let largest = of.variants.iter().map(|variant| variant.fields.size()).max();
                (of.payload + largest.unwrap_or(0)).next_multiple_of(of.payload)
            }
            Self::Ref(to) if matches!(**to, Self::Slice(_)) => 16,
            _ => self.align(),
        }
    }

    /// The alignment of those bytes.
    pub fn align(&self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Int(int) => int.bits as usize / 8,
            Self::Float(Float::F32) => 4,
            Self::Float(Float::F64) | Self::Ref(_) | Self::Turn => 8,
            Self::Array(element, _) | Self::Slice(element) => element.align(),
            Self::Record(record) => record.align,
            Self::Enum(of) => of.payload,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Int(int) => write!(f, "{}{}", if int.signed { 'i' } else { 'u' }, int.bits),
            Self::Float(Float::F32) => f.write_str("f32"),
            Self::Float(Float::F64) => f.write_str("f64"),
            Self::Array(element, length) => write!(f, "[{element}; {length}]"),
            Self::Record(record) if record.name.is_empty() => {
                let fields: Vec<_> = record.fields.iter().map(|f| f.ty.to_string()).collect();
                write!(f, "({})", fields.join(", "))
            }
            Self::Record(record) => f.write_str(&record.name),
            Self::Enum(of) => f.write_str(&of.name),
            Self::Ref(to) => write!(f, "&{to}"),
            Self::Slice(element) => write!(f, "[{element}]"),
            Self::Turn => f.write_str("Turn"),
        }
    }
}
