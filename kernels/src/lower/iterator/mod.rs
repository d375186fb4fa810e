//! Iterators, as a count and a way to compute the element at each position.

mod consume;

use std::rc::Rc;

use super::call::Closure;
use super::emit::number;
use super::{Binding, Flow, Lower};
use crate::grain::message::{ZERO_CHUNK, ZERO_STEP, ZERO_WINDOW};
use crate::ir::{Block, Kind, Op, Stmt, Type, Value};
use crate::syntax::Expr;

/// No value in it changes once it is made, but for the cursor of neighbours.
#[derive(Clone)]
pub(super) struct Iter {
    /// How many positions there are: the upper bound of Rust's `size_hint`.
    count: Value,
    elements: Rc<Elements>,
}

enum Elements {
    /// The count of all 64-bit numbers saturates, so `rev` goes by the `last` of `start..=last`.
    Range {
        start: Value,
        last: Option<Value>,
    },
    /// `start..`, and its line. Rust computes the next element early, so the last one overflows.
    Open(Iter, u32),
    Of {
        sequence: Value,
        by_reference: bool,
    },
    /// Slices of up to `size` elements, which start `step` apart.
    Parts {
        sequence: Value,
        size: Value,
        step: Value,
        exact: bool,
    },
    /// A cursor over the offers around a position. It passes one at each position, and gives those that are near.
    Neighbours(Value),
    Enumerate(Iter),
    Zip(Iter, Iter),
    Rev(Iter),
    /// The element at `first + position * step`.
    Stride {
        of: Iter,
        first: Value,
        step: Value,
    },
    Copied(Iter),
    Map(Iter, Closure),
    Filter(Iter, Closure),
    FilterMap(Iter, Closure),
    TakeWhile(Iter, Closure),
}

impl Iter {
    fn is_filtered(&self) -> bool {
        match &*self.elements {
            Elements::Filter(..) | Elements::FilterMap(..) | Elements::TakeWhile(..) => true,
            Elements::Neighbours(_) => true,
            Elements::Rev(of) | Elements::Copied(of) | Elements::Map(of, _) => of.is_filtered(),
            _ => false,
        }
    }
}

impl Lower<'_> {
    /// An iterator, or what `IntoIterator` makes of a range or a sequence.
    pub(super) fn iterator(&mut self, expr: &Expr) -> Flow<Iter> {
        match *expr {
            Expr::Local(name) if let Binding::Iterator(named) = self.lookup(name)? => Ok(named),
            Expr::Range { .. } => self.range(expr),
            Expr::Adapt(of, "..", _, line) => {
                let of = self.range(of)?;
                Ok(self.over(of.count.clone(), Elements::Open(of, line)))
            }
            Expr::Adapt(of, "into_iter", ..) => self.iterator(of),
            Expr::Adapt(of, name, arguments, line) => self.adapt(of, name, arguments, line),
            _ => {
                let value = self.value(expr)?;
                if let Some(neighbours) = self.neighbours(&value) {
                    return Ok(neighbours);
                }
                let by_reference = matches!(value.ty, Type::Ref(_));
                let value = if by_reference { value } else { self.pin("elements", value) };
                let sequence = self.sequence(value)?;
                let sequence = self.pin_place(sequence);
                Ok(self.over(sequence.length(), Elements::Of { sequence, by_reference }))
            }
        }
    }

    /// The iterator of what `Turn::neighbours` has given, if that is what the value is.
    fn neighbours(&mut self, value: &Value) -> Option<Iter> {
        let value = value.peeled();
        matches!(&value.ty, Type::Record(it) if it.name == "Neighbours").then(|| {
            let cursor = self.accumulator("cursor", value);
            self.over(cursor.field(0), Elements::Neighbours(cursor))
        })
    }

    fn over(&mut self, count: Value, elements: Elements) -> Iter {
        Iter { count: self.pin("count", count), elements: Rc::new(elements) }
    }

    fn range(&mut self, range: &Expr) -> Flow<Iter> {
        let (start, end, inclusive) = self.ends(range)?;
        let Some(start @ Value { ty: Type::Int(int), .. }) = start else {
            return Err(self.unsupported("a range that is not of integers"));
        };
        let inclusive = inclusive || end.is_none();
        let end = end.unwrap_or_else(|| Value::scalar(&start.ty, int.max()));
        let start = self.pin("start", start);

        let last = inclusive.then(|| self.pin("last", end.clone()));
        let count = match (start.known(), end.known()) {
            (Some(start), Some(end)) => Value::scalar(
                &Type::USIZE,
                (end - start + i128::from(inclusive)).clamp(0, u64::MAX.into()),
            ),
            (Some(0), _) if !int.signed && !inclusive => end.convert(&Type::USIZE),
            _ => {
                let name = if inclusive { "inclusive_count" } else { "range_count" };
                Value::intrinsic(&Type::USIZE, name, &[start.clone(), end])
            }
        };
        Ok(self.over(count, Elements::Range { start, last }))
    }

    fn adapt(&mut self, of: &Expr, name: &str, arguments: &[Expr], line: u32) -> Flow<Iter> {
        if name.starts_with("iter")
            || name.starts_with("chunks")
            || name == "windows"
            || name == "bytes"
        {
            return self.source(of, name, arguments, line);
        }
        let of = self.iterator(of)?;
        let (count, mut filtered) = (of.count.clone(), of.is_filtered());
        let (count, elements) = match name {
            "rev" => return Ok(self.over(count, Elements::Rev(of))),
            "copied" | "cloned" => return Ok(self.over(count, Elements::Copied(of))),
            "map" | "filter" | "filter_map" | "take_while" => {
                let adaptor = match name {
                    "map" => Elements::Map,
                    "filter" => Elements::Filter,
                    "filter_map" => Elements::FilterMap,
                    _ => Elements::TakeWhile,
                };
                let closure = self.closure(&arguments[0])?;
                return Ok(self.over(count, adaptor(of, closure)));
            }
            "enumerate" => (count, Elements::Enumerate(of)),
            "zip" => {
                let other = self.iterator(&arguments[0])?;
                filtered |= other.is_filtered();
                (count.min(other.count.clone()), Elements::Zip(of, other))
            }
            _ => {
                let amount = self.value(&arguments[0])?;
                let amount = self.pin("amount", amount);
                let (zero, one) = (Value::usize(0), Value::usize(1));
                let (count, first, step) = match name {
                    "take" => (count.min(amount), zero, one),
                    "skip" => (count.clone().op(Op::Sub, count.min(amount.clone())), amount, one),
                    _ => {
                        self.panic_if(amount.clone().op(Op::Eq, zero.clone()), ZERO_STEP, line);
                        (
                            Value::intrinsic(&Type::USIZE, "div_ceil", &[count, amount.clone()]),
                            zero,
                            amount,
                        )
                    }
                };
                (count, Elements::Stride { of, first, step })
            }
        };
        if filtered {
            return Err(self.unsupported(format!("`{name}` after `filter`")));
        }
        Ok(self.over(count, elements))
    }

    fn source(&mut self, of: &Expr, name: &str, arguments: &[Expr], line: u32) -> Flow<Iter> {
        let place = self.place_for(of, name.ends_with("_mut"))?;
        if let Some(neighbours) = self.neighbours(&place) {
            return Ok(neighbours);
        }
        let sequence = self.sequence(place)?;
        let sequence = self.addressable(sequence, name.ends_with("_mut"));
        let sequence = self.pin_place(sequence);
        let length = sequence.length();
        let [size] = arguments else {
            return Ok(self.over(length, Elements::Of { sequence, by_reference: name != "bytes" }));
        };
        let size = self.value(size)?;
        let size = self.pin("size", size);
        let message = if name == "windows" { ZERO_WINDOW } else { ZERO_CHUNK };
        self.panic_if(size.clone().op(Op::Eq, Value::usize(0)), message, line);
        let (count, step, exact) = if name == "windows" {
            let count = Value::intrinsic(&Type::USIZE, "inclusive_count", &[size.clone(), length]);
            (count, Value::usize(1), true)
        } else if name.contains("exact") {
            (length.op(Op::Div, size.clone()), size.clone(), true)
        } else {
            (
                Value::intrinsic(&Type::USIZE, "div_ceil", &[length, size.clone()]),
                size.clone(),
                false,
            )
        };
        Ok(self.over(count, Elements::Parts { sequence, size, step, exact }))
    }

    /// A loop that calls `body` with its label and each element. With a line to be `prepaid` at,
    /// it first pays the loop budget for all of them.
    pub(super) fn run(
        &mut self,
        iterator: &Iter,
        prepaid: Option<u32>,
        body: impl FnOnce(&mut Self, usize, Value) -> Flow<()>,
    ) -> Flow<()> {
        if let Some(line) = prepaid {
            self.charge(iterator.count.clone(), line);
        }
        self.count_up(iterator.count.clone(), |this, label, position| {
            let element = this.element_at(iterator, position, label)?;
            body(this, label, element)
        })
    }

    fn element_at(&mut self, iterator: &Iter, position: Value, label: usize) -> Flow {
        Ok(match &*iterator.elements {
            Elements::Range { start, .. } if start.known() == Some(0) => {
                position.convert(&start.ty)
            }
            Elements::Range { start, .. } => {
                start.clone().convert(&Type::USIZE).op(Op::Add, position).convert(&start.ty)
            }
            Elements::Open(of, line) => {
                let element = self.element_at(of, position, label)?;
                self.arithmetic(Op::Add, &element, &Value::scalar(&element.ty, 1), *line);
                element
            }
            Elements::Of { sequence, by_reference: true } => sequence.index(position).address(),
            Elements::Of { sequence, .. } => sequence.index(position),
            Elements::Parts { sequence, size, step, exact } => {
                let start = self.pin("start", position.op(Op::Mul, step.clone()));
                let left = sequence.length().op(Op::Sub, start.clone());
                sequence
                    .part(start, if *exact { size.clone() } else { size.clone().min(left) })
                    .address()
            }
            Elements::Neighbours(cursor) => {
                let item = self.temporary("neighbour", cursor.field(2).ty.element().clone(), true);
                self.emit(Stmt::Let(number(&item), None));
                let [offset, _, value] = item.ty.fields() else {
                    unreachable!("that is a `Neighbour`")
                };
                let sizes = vec![offset.ty.size(), value.offset, value.ty.size()];
                let next =
                    Kind::Runtime("next_neighbour", sizes, vec![cursor.address(), item.address()]);
                let is_near = self.copy("is_near", Value::new(Type::Bool, next));
                self.emit(Stmt::If(is_near.not(), vec![Stmt::Continue(label)], Block::new()));
                item
            }
            Elements::Enumerate(of) => {
                Value::tuple(vec![position.clone(), self.element_at(of, position, label)?])
            }
            Elements::Zip(left, right) => {
                let left = self.element_at(left, position.clone(), label)?;
                let left = self.hold(left);
                let right = self.element_at(right, position, label)?;
                Value::tuple(vec![self.release(left), right])
            }
            Elements::Rev(of) if let Elements::Range { last: Some(last), .. } = &*of.elements => {
                last.clone().convert(&Type::USIZE).op(Op::Sub, position).convert(&last.ty)
            }
            Elements::Rev(of) => {
                let position = of.count.clone().op(Op::Sub, Value::usize(1)).op(Op::Sub, position);
                self.element_at(of, position, label)?
            }
            Elements::Stride { of, first, step } => self.element_at(
                of,
                first.clone().op(Op::Add, position.op(Op::Mul, step.clone())),
                label,
            )?,
            Elements::Copied(of) => self.element_at(of, position, label)?.deref(),
            Elements::Map(of, closure) => {
                let element = self.element_at(of, position, label)?;
                self.apply(closure, vec![element])?
            }
            Elements::FilterMap(of, closure) => {
                let element = self.element_at(of, position, label)?;
                let option = self.apply(closure, vec![element])?;
                let option = self.simple(option);
                self.emit(Stmt::If(option.is(0), vec![Stmt::Continue(label)], Block::new()));
                option.payload(1).field(0)
            }
            Elements::Filter(of, closure) | Elements::TakeWhile(of, closure) => {
                let ends = matches!(*iterator.elements, Elements::TakeWhile(..));
                let skip = if ends { Stmt::Break(label) } else { Stmt::Continue(label) };
                let element = self.element_at(of, position, label)?;
                let element = self.copy("element", element);
                let keeps = self.apply(closure, vec![element.address()])?;
                self.emit(Stmt::If(keeps.not(), vec![skip], Block::new()));
                element
            }
        })
    }
}
