//! `==`: a type's own, or field by field, as `#[derive(PartialEq)]` has it.

use super::place::elements;
use super::{Flow, Lower, Stop};
use crate::ir::{Constant, Op, RecordKind, Stmt, Type, Value};
use crate::syntax::Resolved;

impl Lower<'_> {
    pub(super) fn equal(&mut self, left: Value, right: Value) -> Flow {
        let (left, right) = (left.peeled(), right.peeled());
        if left.ty.is_scalar() && left.ty == right.ty {
            return Ok(left.op(Op::Eq, right));
        }
        let (left, right) = (self.simple(left), self.simple(right));
        if let Some((left, right)) = elements(&left).zip(elements(&right)) {
            let same_length = left.length().op(Op::Eq, right.length());
            return self.lazy(Op::And, same_length, |this| {
                this.equal_elements(&left, &right, left.length())
            });
        }
        if let Some(equal) = self.own_comparison(left.ty.comparisons().eq, &left, &right)? {
            return Ok(equal);
        }
        let Type::Enum(of) = &left.ty else {
            return (0..left.ty.fields().len()).try_fold(Value::bool(true), |so_far, index| {
                self.lazy(Op::And, so_far, |this| this.equal(left.field(index), right.field(index)))
            });
        };
        let mut with_fields =
            (0..of.variants.len()).filter(|&each| !left.ty.variant(each).is_empty());
        with_fields.try_fold(left.tag().op(Op::Eq, right.tag()), |so_far, variant| {
            self.lazy(Op::And, so_far, |this| {
                let fields =
                    |this: &mut Self| this.equal(left.payload(variant), right.payload(variant));
                this.lazy(Op::Or, left.is(variant).not(), fields)
            })
        })
    }

    /// The result of a type's own comparison, or none if it goes field by field.
    pub(super) fn own_comparison(
        &mut self,
        marked: Option<fn() -> Resolved>,
        left: &Value,
        right: &Value,
    ) -> Flow<Option<Value>> {
        if left.ty != right.ty || left.ty.comparisons().of != right.ty.comparisons().of {
            return Err(self.unlike(&left.ty, &right.ty));
        }
        let Some(Resolved::Function(own)) = marked.map(|find| find()) else { return Ok(None) };
        let operands = [left, right].map(|each| self.borrow(each.clone(), false));
        self.call_with(own, operands.into(), self.source.tree.place.1).map(Some)
    }

    /// No derive compares two types, so such a comparison is written by hand.
    pub(super) fn unlike(&self, left: &Type, right: &Type) -> Stop {
        self.unsupported(format!("a comparison of `{left}` with another type, `{right}`"))
    }

    /// Whether the first `count` elements of two sequences are equal.
    pub(super) fn equal_elements(&mut self, left: &Value, right: &Value, count: Value) -> Flow {
        let same = self.accumulator("same", Value::bool(true));
        self.count_up(count, |this, label, index| {
            let differ = this.equal(left.index(index.clone()), right.index(index))?.not();
            let stop = vec![Stmt::Assign(same.clone(), Value::bool(false)), Stmt::Break(label)];
            this.emit(Stmt::If(differ, stop, Vec::new()));
            Ok(())
        })?;
        Ok(same)
    }
}

/// The same for a pattern, whose test may have no statements.
pub(super) fn equals_constant(place: &Value, constant: &Constant) -> Option<Value> {
    let place = place.peeled();
    let mut parts = match (constant, &place.ty) {
        (Constant::Scalar(value), ty) => {
            return Some(place.clone().op(Op::Eq, Value::scalar(ty, *value)));
        }
        (Constant::Variant(variant, fields), _) => {
            let fields = equals_constant(&place.payload(*variant), fields)?;
            return Some(place.is(*variant).op(Op::And, fields));
        }
        (_, Type::Record(record)) if record.kind == RecordKind::Vec => return None,
        (Constant::Parts(parts), _) => parts.iter().enumerate(),
        _ => return None,
    };
    let is_record = matches!(place.ty, Type::Record(_));
    let fits = if is_record {
        Value::bool(true)
    } else {
        place.length().op(Op::Eq, Value::usize(parts.len()))
    };
    parts.try_fold(fits, |so_far, (index, part)| {
        let own = if is_record { place.field(index) } else { place.index(Value::usize(index)) };
        Some(so_far.op(Op::And, equals_constant(&own, part)?))
    })
}
