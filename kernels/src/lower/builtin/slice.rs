//! The methods of slices, and of what dereferences to one.

use super::Call;
use super::integer::unless;
use crate::grain::FaultCause::IndexOutOfRange;
use crate::ir::{Op, Stmt, Type, Value};
use crate::lower::{Flow, Lower};
use crate::syntax::Expr;

impl Lower<'_> {
    pub(super) fn slice(&mut self, receiver: Value, call: Call<'_>) -> Flow {
        let Call { name, arguments, ty, line } = call;
        let all = self.sequence(receiver)?;
        let (zero, one) = (Value::usize(0), Value::usize(1));
        match name {
            "len" => return Ok(all.length()),
            "is_empty" => return Ok(all.length().op(Op::Eq, zero)),
            "map" => {
                let (all, closure) = (self.pin("elements", all), self.closure(&arguments[0])?);
                return self
                    .tabulate(ty, |this, index| this.apply(&closure, vec![all.index(index)]));
            }
            _ => {}
        }
        let all = self.addressable(all, super::writes(name));
        let all = self.pin_place(all);
        if name.starts_with("sort") {
            return self.sort(&all, call);
        } else if super::is_ordering(name) {
            return self.bisect(&all, call);
        }
        let length = all.length();
        if let [range @ Expr::Range { .. }] = arguments {
            let ends = self.ends(range)?;
            let span = self.span(&all, ends);
            return Ok(unless(span.outside, ty, all.part(span.start, span.length).address()));
        }
        let values = self.after(None, arguments)?;
        let values: Vec<Value> =
            values.into_iter().map(|value| self.pin("argument", value)).collect();
        let get = |index: Value| {
            unless(index.clone().op(Op::Ge, all.length()), ty, all.index(index).address())
        };
        match name {
            "as_slice" | "as_mut_slice" | "as_bytes" | "as_str" => {
                return Ok(all.part(zero, length).address());
            }
            "get" | "get_mut" => return Ok(get(values[0].clone())),
            "first" | "first_mut" => return Ok(get(zero)),
            "last" | "last_mut" => {
                let last = all.index(length.clone().op(Op::Sub, one)).address();
                return Ok(unless(length.op(Op::Eq, zero), ty, last));
            }
            "contains" => return self.contains(&all, &values[0]),
            "starts_with" => {
                let start = self.sequence(values[0].clone())?;
                let fits = start.length().op(Op::Le, length);
                return self
                    .lazy(Op::And, fits, |this| this.equal_elements(&all, &start, start.length()));
            }
            "split_at" | "split_at_mut" => {
                let middle = values[0].clone();
                self.fail_if(middle.clone().op(Op::Gt, length.clone()), IndexOutOfRange, line);
                let rest = all.part(middle.clone(), length.op(Op::Sub, middle.clone()));
                return Ok(Value::tuple(vec![all.part(zero, middle).address(), rest.address()]));
            }
            "try_from" | "try_into" => return self.as_array(&all, call),
            "swap" => {
                for index in &values {
                    self.fail_if(index.clone().op(Op::Ge, length.clone()), IndexOutOfRange, line);
                }
                self.swap(&all.index(values[0].clone()), &all.index(values[1].clone()));
            }
            "reverse" => {
                self.count_up(length.clone().op(Op::Div, Value::usize(2)), |this, _, index| {
                    let mirrored = length.op(Op::Sub, one).op(Op::Sub, index.clone());
                    this.swap(&all.index(index), &all.index(mirrored));
                    Ok(())
                })?
            }
            "fill" => {
                let value = self.coerce(values[0].clone(), all.ty.element())?;
                self.set_each(&all, |_| value)?;
            }
            "copy_from_slice" => {
                let from = self.sequence(values[0].clone())?;
                self.fail_if(from.length().op(Op::Ne, length), IndexOutOfRange, line);
                self.set_each(&all, |index| from.index(index))?;
            }
            _ => return Err(self.unknown(&all, call)),
        }
        Ok(Value::unit())
    }

    /// As `FixedVec::retain`.
    pub(super) fn retain(&mut self, vector: Value, call: Call<'_>) -> Flow {
        let vector = self.addressable(vector, true);
        let vector = self.pin_place(vector);
        let (all, keeps) = (self.sequence(vector.clone())?, self.closure(&call.arguments[0])?);
        let (items, kept) = (vector.field(1), self.accumulator("kept", Value::usize(0)));
        self.count_up(all.length(), |this, _, index| {
            let keeps = this.apply(&keeps, vec![items.index(index.clone()).address()])?;
            this.when(keeps, |this| {
                this.swap(&items.index(kept.clone()), &items.index(index));
                this.assign(&kept, kept.clone().op(Op::Add, Value::usize(1)));
                Ok(())
            })
        })?;
        self.assign(&vector.field(0), kept.convert(&Type::U32));
        Ok(Value::unit())
    }

    fn set_each(&mut self, all: &Value, value: impl FnOnce(Value) -> Value) -> Flow<()> {
        self.count_up(all.length(), |this, _, index| {
            this.assign(&all.index(index.clone()), value(index));
            Ok(())
        })
    }

    fn contains(&mut self, all: &Value, wanted: &Value) -> Flow {
        let found = self.accumulator("found", Value::bool(false));
        self.count_up(all.length(), |this, label, index| {
            let same = this.equal(all.index(index), wanted.clone())?;
            let stop = vec![Stmt::Assign(found.clone(), Value::bool(true)), Stmt::Break(label)];
            this.emit(Stmt::If(same, stop, Vec::new()));
            Ok(())
        })?;
        Ok(found)
    }

    /// A slice as an array or a reference to one, if it has that length.
    fn as_array(&mut self, all: &Value, call: Call<'_>) -> Flow {
        let target = &call.ty.variant(0).fields()[0].ty;
        let array = if let Type::Ref(array) = target { array } else { target };
        let Type::Array(_, length) = array else {
            return Err(self.unsupported(format!("`TryFrom` for `{target}`")));
        };
        let converted = |this: &mut Self| {
            let value = match target {
                Type::Ref(_) => all.index(Value::usize(0)).address().convert(target),
                _ => this.tabulate(array, |_, index| Ok(all.index(index)))?,
            };
            this.wrap(call.ty, 0, value)
        };
        let refused = |_: &mut Self| Ok(Value::variant(call.ty, 1, vec![Value::unit()]));
        self.branch(all.length().op(Op::Eq, Value::usize(*length)), converted, refused)
    }
}
