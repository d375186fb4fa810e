//! Places: variables, fields, elements and what references point to.

use super::{Binding, Flow, Lower};
use crate::grain::FaultCause;
use crate::ir::{Kind, Op, RecordKind, Type, Value};
use crate::syntax::{Expr, Fact, Resolved};

/// The ends of a range of indices.
pub(super) struct Span {
    /// Whether the range does not lie within its sequence.
    pub outside: Value,
    pub start: Value,
    pub length: Value,
}

impl Lower<'_> {
    /// The place that an expression names. Any other expression gives a value that is nobody's.
    pub(super) fn place(&mut self, expr: &Expr) -> Flow {
        self.place_for(expr, false)
    }

    /// `writes` chooses between `Index` and `IndexMut`.
    pub(super) fn place_for(&mut self, expr: &Expr, writes: bool) -> Flow {
        match *expr {
            Expr::Local(name) => match self.lookup(name)? {
                Binding::Value(value) => Ok(value),
                _ => Err(self.unsupported(format!("the closure or iterator `{name}` as a value"))),
            },
            Expr::Field(of, name) => {
                let of = self.place_for(of, writes)?.peeled();
                let index = self.field_number(&of.ty, name)?;
                Ok(of.field(index))
            }
            Expr::Deref(of) => {
                let of = self.place_for(of, writes)?;
                if matches!(of.ty, Type::Ref(_)) { Ok(of.deref()) } else { self.sequence(of) }
            }
            Expr::Index { of, index, callee, writer, line } => {
                let of = self.place_for(of, writes)?.peeled();
                let Resolved::Function(reads) = self.callee(callee) else {
                    let of = self.sequence(of)?;
                    return self.element(of, index, line);
                };
                let own = match self.source.facts[writer] {
                    _ if !writes => reads,
                    Fact::IndexMut(Some(writes)) => writes,
                    _ => return Err(self.unsupported("an `IndexMut` without `#[device]`")),
                };
                let of = self.borrow(of, writes);
                let arguments = self.after(Some(of), [index])?;
                Ok(self.call_with(own, arguments, line)?.deref())
            }
            _ => {
                let value = self.value(expr)?;
                let is_shared = match *value.root().kind {
                    Kind::Local(local) => !self.locals[local].temporary,
                    Kind::Deref(_) => true,
                    _ => false,
                };
                Ok(if is_shared { self.copy("t", value) } else { value })
            }
        }
    }

    pub(super) fn field_number(&self, ty: &Type, name: &str) -> Flow<usize> {
        let found = ty.fields().iter().position(|field| field.name == name);
        found.ok_or_else(|| {
            self.unsupported(format!("`Deref` to reach the field `{name}` of `{ty}`"))
        })
    }

    fn element(&mut self, of: Value, index: &Expr, line: u32) -> Flow {
        let held = self.hold(of.address());
        if let Expr::Range { .. } = index {
            let ends = self.ends(index)?;
            let of = self.release(held).deref();
            let span = self.span(&of, ends);
            self.fail_if(span.outside, FaultCause::IndexOutOfRange, line);
            return Ok(self.addressable(of, false).part(span.start, span.length));
        }
        let index = self.value(index)?;
        if index.ty != Type::USIZE {
            return Err(self.unsupported(format!("an index of type `{}`", index.ty)));
        }
        let (of, index) = (self.release(held).deref(), self.simple(index));
        self.fail_if(index.clone().op(Op::Ge, of.length()), FaultCause::IndexOutOfRange, line);
        Ok(of.index(index))
    }

    /// A range's start and end, each cheap to repeat, and whether it includes its end.
    pub(super) fn ends(&mut self, range: &Expr) -> Flow<(Option<Value>, Option<Value>, bool)> {
        let Expr::Range { start, end, inclusive } = *range else {
            return Err(self.unsupported("a range that is not written in place"));
        };
        let values = self.after(None, start.into_iter().chain(end))?;
        let mut values = values.into_iter().map(|value| self.simple(value));
        Ok((start.and_then(|_| values.next()), values.next(), inclusive))
    }

    pub(super) fn span(&mut self, of: &Value, ends: (Option<Value>, Option<Value>, bool)) -> Span {
        let (start, (past, end)) = match ends {
            (start, None, _) => (start, (Value::bool(false), of.length())),
            (start, Some(end), false) => (start, (end.clone().op(Op::Gt, of.length()), end)),
            (start, Some(last), true) => {
                (start, (last.clone().op(Op::Ge, of.length()), last.op(Op::Add, Value::usize(1))))
            }
        };
        let backwards = start.clone().map(|start| start.op(Op::Gt, end.clone()));
        let outside = past.op(Op::Or, backwards.unwrap_or(Value::bool(false)));
        let start = start.unwrap_or(Value::usize(0));
        Span { outside, length: end.op(Op::Sub, start.clone()), start }
    }

    /// The array or slice that a value is, or dereferences to.
    pub(super) fn sequence(&mut self, value: Value) -> Flow {
        let place = self.simple(value.peeled());
        elements(&place).ok_or_else(|| self.unsupported(format!("`{}` as a slice", place.ty)))
    }

    /// A place that holds the value for as long as a reference to it may live.
    pub(super) fn addressable(&mut self, value: Value, mutable: bool) -> Value {
        let root = value.root();
        match *root.kind {
            Kind::Deref(_) => value,
            Kind::Constant(..) if !mutable => value,
            Kind::Local(local) => {
                let local = &mut self.locals[local];
                local.hoisted |= local.temporary;
                local.mutable |= mutable;
                value
            }
            // A slice of a constant, such as the elements of a constant `FixedVec`.
            _ if matches!(value.ty, Type::Slice(_)) => match &*value.address().kind {
                Kind::Slice { of, start, length } => {
                    self.addressable(of.clone(), mutable).part(start.clone(), length.clone())
                }
                _ => value,
            },
            _ => {
                let copy = self.copy("t", value);
                self.addressable(copy, mutable)
            }
        }
    }

    pub(super) fn borrow(&mut self, value: Value, mutable: bool) -> Value {
        self.addressable(value, mutable).address()
    }
}

/// The array or slice that a place is, or holds. The length of a `FixedVec` is not trusted.
pub(super) fn elements(place: &Value) -> Option<Value> {
    match &place.ty {
        Type::Array(..) | Type::Slice(_) => Some(place.clone()),
        Type::Record(record) if record.kind == RecordKind::Vec => {
            let items = place.field(1);
            let length = place.field(0).convert(&Type::USIZE).min(items.length());
            Some(items.part(Value::usize(0), length))
        }
        Type::Record(record) if record.kind == RecordKind::String => {
            let bytes = place.field(0);
            let all = bytes.part(Value::usize(0), bytes.length()).address();
            let length = Value::intrinsic(&Type::USIZE, "text_length", &[all]);
            Some(bytes.part(Value::usize(0), length))
        }
        _ => None,
    }
}
