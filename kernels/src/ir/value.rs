//! Expressions without effects.

use std::rc::Rc;

use super::{Constant, Float, Type};

/// An operator with two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Op {
    Add, Sub, Mul, Div, Rem, BitAnd, BitOr, BitXor, Shl, Shr, Eq, Ne, Lt, Le, Gt, Ge, And, Or,
}

/// A typed expression. If it is a local, a dereference, or a part of one, it is also a place.
#[derive(Clone)]
pub struct Value {
    pub ty: Type,
    pub kind: Rc<Kind>,
}

pub enum Kind {
    /// Without references, and with its name if it has one.
    Constant(Constant, &'static str),
    Local(usize),
    Field(Value, usize),
    /// The fields of a variant, which must be the one that the enum holds.
    Payload(Value, usize),
    /// An enum's tag as it is stored, which may lie past the last variant.
    Tag(Value),
    /// An element of an array or a slice, which must be there.
    Index(Value, Value),
    Deref(Value),
    Address(Value),
    /// A reference to a part of an array or a slice.
    Slice {
        of: Value,
        start: Value,
        length: Value,
    },
    /// The length behind a reference to a slice.
    Length(Value),
    Neg(Value),
    Not(Value),
    /// C's operator, on operands for which it is defined. `And` and `Or` are lazy.
    Binary(Op, Value, Value),
    /// Lazy.
    Select(Value, Value, Value),
    /// C's cast.
    Convert(Value),
    /// A function of the prelude.
    Intrinsic(String, Vec<Value>),
    /// A function of the prelude that is told its result type.
    Cast(&'static str, Value),
    /// A function of the target's math library, by its name for `double` in C.
    Math(&'static str, Vec<Value>),
    /// A record or an array.
    Build(Vec<Value>),
    Variant(usize, Value),
    /// A method of a turn: `key`, `padded_key`, `now`, or with a table's number, `table` or `table_version`.
    Turn(&'static str, Value, Option<Value>),
    /// A function of the resident kernel, which is told its result type and some sizes. It may have effects, so it is
    /// only ever the value of a new local.
    Runtime(&'static str, Vec<usize>, Vec<Value>),
}

impl Value {
    pub fn new(ty: Type, kind: Kind) -> Self {
        Self { ty, kind: Rc::new(kind) }
    }

    pub fn scalar(ty: &Type, value: i128) -> Self {
        Self::new(ty.clone(), Kind::Constant(Constant::Scalar(value), ""))
    }

    pub fn float(ty: &Type, value: f64) -> Self {
        let single = *ty == Type::Float(Float::F32);
        Self::scalar(
            ty,
            if single { (value as f32).to_bits().into() } else { value.to_bits().into() },
        )
    }

    pub fn usize(value: usize) -> Self {
        Self::scalar(&Type::USIZE, value as i128)
    }

    pub fn bool(value: bool) -> Self {
        Self::scalar(&Type::Bool, value.into())
    }

    pub fn unit() -> Self {
        Self::tuple(Vec::new())
    }

    pub fn tuple(fields: Vec<Value>) -> Self {
        let ty = Type::tuple(fields.iter().map(|field| field.ty.clone()).collect());
        Self::new(ty, Kind::Build(fields))
    }

    /// The variant `index` of the enum `ty`.
    pub fn variant(ty: &Type, index: usize, fields: Vec<Value>) -> Self {
        let payload = Self::new(ty.variant(index).clone(), Kind::Build(fields));
        Self::new(ty.clone(), Kind::Variant(index, payload))
    }

    pub fn intrinsic(ty: &Type, name: impl Into<String>, arguments: &[Value]) -> Self {
        Self::new(ty.clone(), Kind::Intrinsic(name.into(), arguments.to_vec()))
    }

    /// The value of a constant integer or `bool`.
    pub fn known(&self) -> Option<i128> {
        match (&*self.kind, &self.ty) {
            (Kind::Constant(Constant::Scalar(value), _), Type::Int(_) | Type::Bool) => Some(*value),
            _ => None,
        }
    }

    pub fn field(&self, index: usize) -> Self {
        let ty = self.ty.fields()[index].ty.clone();
        match &*self.kind {
            Kind::Build(fields) => fields[index].clone(),
            Kind::Constant(Constant::Parts(fields), name) => {
                Self::new(ty, Kind::Constant(fields[index].clone(), name))
            }
            _ => Self::new(ty, Kind::Field(self.clone(), index)),
        }
    }

    pub fn payload(&self, variant: usize) -> Self {
        Self::new(self.ty.variant(variant).clone(), Kind::Payload(self.clone(), variant))
    }

    /// The number of the variant that an enum holds.
    pub fn tag(&self) -> Self {
        let (stored, last) = self.stored_tag();
        stored.clone().min(Self::scalar(&stored.ty, last as i128))
    }

    /// Whether an enum holds this variant.
    pub fn is(&self, variant: usize) -> Self {
        let (stored, last) = self.stored_tag();
        let number = Self::scalar(&stored.ty, variant as i128);
        match variant {
            _ if last == 0 => Self::bool(true),
            _ if variant < last => stored.op(Op::Eq, number),
            _ => stored.op(Op::Ge, number),
        }
    }

    fn stored_tag(&self) -> (Self, usize) {
        let Type::Enum(of) = &self.ty else { unreachable!("only an enum has a tag") };
        (Self::new(Type::Int(of.tag), Kind::Tag(self.clone())), of.variants.len() - 1)
    }

    pub fn index(&self, index: Value) -> Self {
        if let Some((of, start, _)) = self.as_part() {
            return of.index(start.clone().op(Op::Add, index));
        }
        Self::new(self.ty.element().clone(), Kind::Index(self.clone(), index))
    }

    /// How many elements an array or a slice has.
    pub fn length(&self) -> Self {
        match (&self.ty, self.as_part()) {
            (Type::Array(_, length), _) => Self::usize(*length),
            (_, Some((.., length))) => length.clone(),
            _ => Self::new(Type::USIZE, Kind::Length(self.address())),
        }
    }

    /// A part of an array or a slice, as a place.
    pub fn part(&self, start: Value, length: Value) -> Self {
        if let Some((of, outer, _)) = self.as_part() {
            return of.part(outer.clone().op(Op::Add, start), length);
        }
        let ty = self.ty.element().clone().slice().reference();
        Self::new(ty, Kind::Slice { of: self.clone(), start, length }).deref()
    }

    fn as_part(&self) -> Option<(&Value, &Value, &Value)> {
        let Kind::Deref(reference) = &*self.kind else { return None };
        let Kind::Slice { of, start, length } = &*reference.kind else { return None };
        Some((of, start, length))
    }

    pub fn deref(&self) -> Self {
        match (&*self.kind, &self.ty) {
            (Kind::Address(place), _) => place.clone(),
            (_, Type::Ref(to)) => Self::new((**to).clone(), Kind::Deref(self.clone())),
            _ => unreachable!("only a reference is dereferenced"),
        }
    }

    /// What is behind all references.
    pub fn peeled(&self) -> Self {
        if matches!(self.ty, Type::Ref(_)) { self.deref().peeled() } else { self.clone() }
    }

    /// The address of a place, or of a constant.
    pub fn address(&self) -> Self {
        match &*self.kind {
            Kind::Deref(reference) => reference.clone(),
            _ => Self::new(self.ty.clone().reference(), Kind::Address(self.clone())),
        }
    }

    /// What this is a part of.
    pub fn root(&self) -> &Value {
        match &*self.kind {
            Kind::Field(of, _) | Kind::Payload(of, _) | Kind::Index(of, _) => of.root(),
            _ => self.as_part().map_or(self, |(of, ..)| of.root()),
        }
    }

    pub fn not(self) -> Self {
        match (&*self.kind, self.known()) {
            (_, Some(value)) if self.ty == Type::Bool => Self::bool(value == 0),
            (Kind::Not(inner), _) => inner.clone(),
            _ => Self::new(self.ty.clone(), Kind::Not(self)),
        }
    }

    /// Folds what lengths and patterns make plenty of.
    pub fn op(self, op: Op, right: Value) -> Self {
        let fits = |value: i128| matches!(self.ty, Type::Int(of) if (of.min()..=of.max()).contains(&value));
        match (op, self.known(), right.known()) {
            (Op::Add, Some(a), Some(b)) if fits(a + b) => Self::scalar(&self.ty, a + b),
            (Op::Sub, Some(a), Some(b)) if fits(a - b) => Self::scalar(&self.ty, a - b),
            (Op::Eq, Some(a), Some(b)) => Self::bool(a == b),
            (Op::Ne, Some(a), Some(b)) => Self::bool(a != b),
            (Op::Lt, Some(a), Some(b)) => Self::bool(a < b),
            (Op::Le, Some(a), Some(b)) => Self::bool(a <= b),
            (Op::Gt, Some(a), Some(b)) => Self::bool(a > b),
            (Op::Ge, Some(a), Some(b)) => Self::bool(a >= b),
            (Op::Add | Op::Or, Some(0), _) | (Op::And, Some(1), _) | (Op::And, _, Some(0)) => right,
            (Op::Add | Op::Sub | Op::Or, _, Some(0)) | (Op::And | Op::Mul, _, Some(1)) => self,
            (Op::And, Some(0), _) => self,
            (Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge, ..) => {
                Self::new(Type::Bool, Kind::Binary(op, self, right))
            }
            _ => Self::new(self.ty.clone(), Kind::Binary(op, self, right)),
        }
    }

    /// The lesser of two integers.
    pub fn min(self, other: Value) -> Self {
        match (self.known(), other.known()) {
            (Some(a), Some(b)) => Self::scalar(&self.ty, a.min(b)),
            _ => Self::intrinsic(&self.ty.clone(), "lesser", &[self, other]),
        }
    }

    pub fn select(self, then: Value, otherwise: Value) -> Self {
        match self.known() {
            Some(0) => otherwise,
            Some(_) => then,
            None => Self::new(then.ty.clone(), Kind::Select(self, then, otherwise)),
        }
    }

    pub fn convert(self, ty: &Type) -> Self {
        match (self.known(), ty) {
            _ if self.ty == *ty => self,
            (Some(value), Type::Int(to)) if (to.min()..=to.max()).contains(&value) => {
                Self::scalar(ty, value)
            }
            _ => Self::new(ty.clone(), Kind::Convert(self)),
        }
    }

    /// The values that this one is made of.
    pub fn operands(&self) -> Vec<&Value> {
        use Kind::*;
        match &*self.kind {
            Constant(..) | Local(_) => Vec::new(),
            Field(a, _) | Payload(a, _) | Tag(a) | Deref(a) | Address(a) | Length(a) => vec![a],
            Neg(a) | Not(a) | Convert(a) | Cast(_, a) | Variant(_, a) => vec![a],
            Index(a, b) | Binary(_, a, b) => vec![a, b],
            Slice { of: a, start: b, length: c } | Select(a, b, c) => vec![a, b, c],
            Intrinsic(_, all) | Math(_, all) | Build(all) | Runtime(_, _, all) => {
                all.iter().collect()
            }
            Turn(_, turn, table) => [turn].into_iter().chain(table).collect(),
        }
    }
}
