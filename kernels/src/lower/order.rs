//! `<` and its kin: a type's own, or field by field, as `#[derive(PartialOrd)]` has them.

use super::place::elements;
use super::{Flow, Lower};
use crate::ir::{Int, Op, Stmt, Type, Value};

/// An order is -1, 0 or 1, or for a NaN, this.
const UNORDERED: i128 = 2;
const ORDER: Type = Type::Int(Int { signed: true, bits: 32 });

fn number(order: i128) -> Value {
    Value::scalar(&ORDER, order)
}

impl Lower<'_> {
    /// `left op right`, for `<`, `<=`, `>` and `>=`.
    pub(super) fn ordered(&mut self, op: Op, left: &Value, right: &Value) -> Flow {
        let (left, right) = (left.peeled(), right.peeled());
        if left.ty.is_scalar() {
            return Ok(left.op(op, right));
        }
        let (order, left, right) =
            (self.accumulator("order", number(0)), self.simple(left), self.simple(right));
        self.break_tie(&order, &left, &right)?;
        let holds = order.clone().op(op, number(0));
        Ok(holds.op(Op::And, order.op(Op::Ne, number(UNORDERED))))
    }

    /// Sets `order`, which is 0, to that of two places.
    fn break_tie(&mut self, order: &Value, left: &Value, right: &Value) -> Flow<()> {
        let (left, right) = (&left.peeled(), &right.peeled());
        let tied = order.clone().op(Op::Eq, number(0));
        if left.ty.is_scalar() {
            let test = |op| left.clone().op(op, right.clone());
            let rest = test(Op::Eq).select(number(0), number(UNORDERED));
            self.assign(
                order,
                test(Op::Lt).select(number(-1), test(Op::Gt).select(number(1), rest)),
            );
            return Ok(());
        }
        if let Some((left, right)) = elements(left).zip(elements(right)) {
            self.count_up(left.length().min(right.length()), |this, label, index| {
                this.break_tie(order, &left.index(index.clone()), &right.index(index))?;
                this.emit(Stmt::If(tied.clone().not(), vec![Stmt::Break(label)], Vec::new()));
                Ok(())
            })?;
            return self.when(tied, |this| this.break_tie(order, &left.length(), &right.length()));
        }
        let comparison = ("PartialOrd", left.ty.comparisons().order);
        if let Some(own) = self.own_comparison(comparison, left, right)? {
            let known = own.payload(1).field(0).tag().convert(&ORDER).op(Op::Sub, number(1));
            self.assign(order, own.is(1).select(known, number(UNORDERED)));
            return Ok(());
        }
        let Type::Enum(of) = &left.ty else {
            return (0..left.ty.fields().len()).try_for_each(|index| {
                self.when(tied.clone(), |this| {
                    this.break_tie(order, &left.field(index), &right.field(index))
                })
            });
        };
        self.break_tie(order, &left.tag(), &right.tag())?;
        (0..of.variants.len()).filter(|&each| !left.ty.variant(each).is_empty()).try_for_each(
            |variant| {
                self.when(tied.clone().op(Op::And, left.is(variant)), |this| {
                    this.break_tie(order, &left.payload(variant), &right.payload(variant))
                })
            },
        )
    }
}
