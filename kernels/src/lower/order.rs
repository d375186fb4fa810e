//! `<` and its kin: a type's own, or field by field, as the derives have them.

use super::place::elements;
use super::{Flow, Lower};
use crate::ir::{Enum, Int, Op, Stmt, Type, Value};

/// An order is -1, 0 or 1, or for a NaN, this.
const UNORDERED: i128 = 2;
const ORDER: Type = Type::Int(Int { signed: true, bits: 32 });

fn number(order: i128) -> Value {
    Value::scalar(&ORDER, order)
}

/// The trait that Rust goes by. A type may derive one, and have the other written by hand.
#[derive(Clone, Copy)]
pub(super) enum By {
    PartialOrd,
    Ord,
}

impl Lower<'_> {
    /// `left op right`, for `<`, `<=`, `>` and `>=`.
    pub(super) fn ordered(&mut self, op: Op, left: &Value, right: &Value) -> Flow {
        self.ordered_by(By::PartialOrd, op, left, right)
    }

    pub(super) fn ordered_by(&mut self, by: By, op: Op, left: &Value, right: &Value) -> Flow {
        let (left, right) = (left.peeled(), right.peeled());
        if left.ty.is_scalar() {
            return Ok(left.op(op, right));
        }
        let order = self.order(by, &left, &right)?;
        let holds = order.clone().op(op, number(0));
        Ok(holds.op(Op::And, order.op(Op::Ne, number(UNORDERED))))
    }

    /// -1, 0 or 1, or [`UNORDERED`].
    pub(super) fn order(&mut self, by: By, left: &Value, right: &Value) -> Flow {
        let (order, left, right) = (
            self.accumulator("order", number(0)),
            self.simple(left.peeled()),
            self.simple(right.peeled()),
        );
        self.break_tie(by, &order, &left, &right).map(|()| order)
    }

    /// Sets `order`, which is 0, to that of two places.
    fn break_tie(&mut self, by: By, order: &Value, left: &Value, right: &Value) -> Flow<()> {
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
                this.break_tie(by, order, &left.index(index.clone()), &right.index(index))?;
                this.emit(Stmt::If(tied.clone().not(), vec![Stmt::Break(label)], Vec::new()));
                Ok(())
            })?;
            return self
                .when(tied, |this| this.break_tie(by, order, &left.length(), &right.length()));
        }
        let marked = left.ty.comparisons();
        let marked = if let By::Ord = by { marked.cmp } else { marked.partial_cmp };
        if let Some(own) = self.own_comparison(marked, left, right)? {
            let of = |ordering: &Value| ordering.tag().convert(&ORDER).op(Op::Sub, number(1));
            let own = match by {
                By::Ord => of(&own),
                By::PartialOrd => own.is(1).select(of(&own.payload(1).field(0)), number(UNORDERED)),
            };
            self.assign(order, own);
            return Ok(());
        }
        let Type::Enum(of) = &left.ty else {
            return (0..left.ty.fields().len()).try_for_each(|index| {
                self.when(tied.clone(), |this| {
                    this.break_tie(by, order, &left.field(index), &right.field(index))
                })
            });
        };
        let ranks = [left, right].map(|value| self.rank(of, value));
        self.break_tie(by, order, &ranks[0], &ranks[1])?;
        (0..of.variants.len()).filter(|&each| !left.ty.variant(each).is_empty()).try_for_each(
            |variant| {
                self.when(tied.clone().op(Op::And, left.is(variant)), |this| {
                    this.break_tie(by, order, &left.payload(variant), &right.payload(variant))
                })
            },
        )
    }

    /// A number that orders the variants of an enum as their discriminants do.
    fn rank(&mut self, of: &Enum, value: &Value) -> Value {
        if of.variants.is_sorted_by_key(|variant| variant.discriminant) {
            return value.tag();
        }
        let rank = of.variants.iter().enumerate().fold(number(0), |rest, (index, own)| {
            let lesser = of.variants.iter().filter(|other| other.discriminant < own.discriminant);
            value.is(index).select(number(lesser.count() as i128), rest)
        });
        self.copy("rank", rank)
    }
}
