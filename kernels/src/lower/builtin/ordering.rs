//! Sorting and searching a slice, by the steps of `cpu::ordering`.

use super::Call;
use crate::ir::{Op, Stmt, Type, Value};
use crate::lower::order::By;
use crate::lower::{Flow, Lower};

/// Whether a builtin is one of these. The CPU runs them only where they are called as methods.
pub(in crate::lower) fn is_ordering(name: &str) -> bool {
    name.starts_with("sort") || name.starts_with("binary_search") || name == "partition_point"
}

/// The variants of `Ordering`.
const LESS: usize = 0;
const EQUAL: usize = 1;
const GREATER: usize = 2;

impl Lower<'_> {
    /// `all` is a place that stays put.
    pub(super) fn sort(
        &mut self,
        all: &Value,
        Call { name, arguments, line, .. }: Call<'_>,
    ) -> Flow {
        let closure = arguments.first().map(|closure| self.closure(closure)).transpose()?;
        let is_less = |this: &mut Self, a: &Value, b: &Value| match &closure {
            None => this.ordered(Op::Lt, a, b),
            Some(key) if name.ends_with("_key") => {
                let first = this.apply(key, vec![a.address()])?;
                let first = this.copy("key", first);
                let second = this.apply(key, vec![b.address()])?;
                let second = this.copy("key", second);
                this.ordered(Op::Lt, &first, &second)
            }
            Some(compare) => {
                let order = this.apply(compare, vec![a.address(), b.address()])?;
                Ok(this.simple(order).is(LESS))
            }
        };
        let (length, gap) =
            (self.pin("length", all.length()), self.accumulator("gap", Value::usize(1)));
        if name.contains("unstable") {
            self.repeat_while(
                gap.clone().op(Op::Lt, length.clone().op(Op::Div, Value::usize(3))),
                |this, _| {
                    this.assign(
                        &gap,
                        gap.clone().op(Op::Mul, Value::usize(3)).op(Op::Add, Value::usize(1)),
                    );
                    Ok(())
                },
            )?;
        }
        self.repeat_while(gap.clone().op(Op::Gt, Value::usize(0)), |this, _| {
            this.count_up(length, |this, _, first| {
                let at = this.accumulator("at", first);
                this.repeat_while(at.clone().op(Op::Ge, gap.clone()), |this, label| {
                    this.charge(Value::usize(1), line);
                    let here = this.copy("here", at.clone());
                    let before = this.copy("before", at.clone().op(Op::Sub, gap.clone()));
                    let (here, earlier) = (all.index(here), all.index(before.clone()));
                    let is_less = is_less(this, &here, &earlier)?;
                    this.emit(Stmt::If(is_less.not(), vec![Stmt::Break(label)], Vec::new()));
                    this.swap(&here, &earlier);
                    this.assign(&at, before);
                    Ok(())
                })
            })?;
            this.assign(&gap, gap.clone().op(Op::Div, Value::usize(3)));
            Ok(())
        })?;
        Ok(Value::unit())
    }

    pub(super) fn bisect(
        &mut self,
        all: &Value,
        Call { name, arguments, ty, .. }: Call<'_>,
    ) -> Flow {
        let (wanted, closure) = match name {
            "binary_search" | "binary_search_by_key" => (arguments.first(), arguments.get(1)),
            _ => (None, arguments.first()),
        };
        let wanted =
            wanted.map(|wanted| self.value(wanted)).transpose()?.map(|it| self.copy("wanted", it));
        let closure = closure.map(|closure| self.closure(closure)).transpose()?;
        let (low, high) =
            (self.accumulator("low", Value::usize(0)), self.accumulator("high", all.length()));
        let is_found = self.accumulator("found", Value::bool(false));
        self.repeat_while(low.clone().op(Op::Lt, high.clone()), |this, _| {
            let half = high.clone().op(Op::Sub, low.clone()).op(Op::Div, Value::usize(2));
            let middle = this.copy("middle", low.clone().op(Op::Add, half));
            let mut probe = all.index(middle.clone());
            if let Some(closure) = &closure {
                let given = this.apply(closure, vec![probe.address()])?;
                probe = this.copy("probe", given);
            }
            let (is_past, is_equal) = match &wanted {
                Some(wanted) => {
                    let order = this.order(By::Ord, &probe, wanted)?;
                    let is = |op| order.clone().op(op, Value::scalar(&order.ty, 0));
                    (is(Op::Gt), is(Op::Eq))
                }
                None if probe.ty == Type::Bool => (probe.not(), Value::bool(false)),
                None => (probe.is(GREATER), probe.is(EQUAL)),
            };
            let next = middle.clone().op(Op::Add, Value::usize(1));
            let goes_up =
                vec![Stmt::Assign(low.clone(), next), Stmt::Assign(is_found.clone(), is_equal)];
            this.emit(Stmt::If(is_past, vec![Stmt::Assign(high.clone(), middle)], goes_up));
            Ok(())
        })?;
        if name == "partition_point" {
            return Ok(low);
        }
        let last = low.clone().op(Op::Sub, Value::usize(1));
        Ok(is_found.select(self.wrap(ty, 0, last)?, self.wrap(ty, 1, low)?))
    }

    /// A loop that calls `body` with its label.
    fn repeat_while(
        &mut self,
        holds: Value,
        body: impl FnOnce(&mut Self, usize) -> Flow<()>,
    ) -> Flow<()> {
        let label = self.label();
        let (body, _) = self.nested(|this| {
            this.emit(Stmt::If(holds.not(), vec![Stmt::Break(label)], Vec::new()));
            body(this, label)
        })?;
        self.emit(Stmt::Loop { label, counter: None, body });
        Ok(())
    }
}
