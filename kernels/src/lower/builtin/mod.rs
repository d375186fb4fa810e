//! The meaning of each name in `syntax::builtin`.

mod float;
mod integer;
mod option;
mod ordering;
mod slice;
mod turn;

pub(super) use ordering::is_ordering;

use super::place::elements;
use super::{Flow, Lower};
use crate::grain::message::BAD_CLAMP;
use crate::ir::{Int, Kind, Op, Type, Value};
use crate::syntax::Expr;

/// A call, less its receiver.
#[derive(Clone, Copy)]
struct Call<'a> {
    name: &'static str,
    arguments: &'a [Expr],
    /// The result's type.
    ty: &'a Type,
    line: u32,
}

impl Lower<'_> {
    /// The first argument is taken for a receiver, since `f32::max(a, b)` is `a.max(b)`.
    pub(super) fn builtin(
        &mut self,
        name: &'static str,
        arguments: &[Expr],
        ty: &Type,
        line: u32,
    ) -> Flow {
        let [first, arguments @ ..] = arguments else { return Err(self.unsupported(name)) };
        let call = Call { name, arguments, ty, line };
        match name {
            "std::from_fn" => {
                let element = self.closure(first)?;
                return self.tabulate(ty, |this, index| this.apply(&element, vec![index]));
            }
            "from" => {
                let value = self.value(first)?;
                return Ok(if value.ty == *ty { value } else { value.peeled().convert(ty) });
            }
            "std::min" | "std::max" => {
                let values = self.after(None, [first, &arguments[0]])?;
                return self.either(&name["std::".len()..], values);
            }
            "std::swap" | "std::replace" => return self.exchange(first, call),
            _ => {}
        }
        let mut receiver = self.place_for(first, writes(name))?;
        if name == "clone" {
            while receiver.ty != *ty && matches!(receiver.ty, Type::Ref(_)) {
                receiver = receiver.deref();
            }
            return self.coerce(receiver, ty);
        }
        if matches!(name, "min" | "max" | "clamp") && !ty.is_scalar() {
            // `Ord` for references, which picks one of them.
            let receiver = self.adjust(receiver, ty, false)?;
            let values = self.after(Some(receiver), arguments)?;
            let values =
                values.into_iter().map(|value| self.coerce(value, ty)).collect::<Flow<_>>()?;
            let values = self.all_simple(values);
            let [value, min, max] = &values[..] else { return self.either(name, values) };
            let backwards = self.ordered(Op::Gt, min, max)?;
            self.panic_if(backwards, BAD_CLAMP, line);
            let raised = self.either("max", vec![min.clone(), value.clone()])?;
            return self.either("min", vec![raised, max.clone()]);
        }
        let receiver = receiver.peeled();
        match &receiver.ty {
            _ if name.starts_with("from_") => self.number_from(receiver, call),
            Type::Enum(_) if name.starts_with("try_") => Err(self.unknown(&receiver, call)),
            Type::Turn => self.turn(receiver, call),
            Type::Enum(of) if of.name == "Ordering" => self.ordering(receiver, call),
            Type::Enum(_) => self.option(receiver, call),
            Type::Bool if name.starts_with("then") => self.then(receiver, call),
            scalar if scalar.is_scalar() => self.number(receiver, call),
            _ if name == "retain" => self.retain(receiver, call),
            _ if elements(&receiver).is_some() => self.slice(receiver, call),
            _ => Err(self.unknown(&receiver, call)),
        }
    }

    fn unknown(&self, receiver: &Value, call: Call<'_>) -> super::Stop {
        self.unsupported(format!("`{}` on `{}`", call.name, receiver.ty))
    }

    /// `min` or `max` of any two values that are ordered.
    fn either(&mut self, name: &str, values: Vec<Value>) -> Flow {
        let values = self.all_simple(values);
        let second =
            self.ordered(if name == "min" { Op::Lt } else { Op::Ge }, &values[1], &values[0])?;
        Ok(second.select(values[1].clone(), values[0].clone()))
    }

    fn exchange(&mut self, first: &Expr, call: Call<'_>) -> Flow {
        let values = self.after(None, [first].into_iter().chain(call.arguments))?;
        let (place, new) = (self.pin_place(values[0].deref()), values[1].clone());
        if call.name == "std::swap" {
            let other = self.pin_place(new.deref());
            self.swap(&place, &other);
            return Ok(Value::unit());
        }
        let (new, old) = (self.coerce(new, &place.ty)?, self.copy("old", place.clone()));
        self.assign(&place, new);
        Ok(old)
    }

    fn swap(&mut self, a: &Value, b: &Value) {
        let old = self.copy("old", a.clone());
        self.assign(a, b.clone());
        self.assign(b, old);
    }

    /// What integers and floats have in common.
    fn number(&mut self, receiver: Value, call: Call<'_>) -> Flow {
        let values = self.after(Some(receiver), call.arguments)?;
        let values: Vec<Value> = values.iter().map(Value::peeled).collect();
        let value = values[0].clone();
        match call.name {
            "partial_cmp" => {
                let values = self.all_simple(values);
                let test = |op| values[0].clone().op(op, values[1].clone());
                let order = ordering(&call.ty.variant(1).fields()[0].ty, &values[0], &values[1]);
                Ok(integer::unless(test(Op::Le).op(Op::Or, test(Op::Gt)).not(), call.ty, order))
            }
            "to_bits" => Ok(Value::new(call.ty.clone(), Kind::Cast("bit_cast", value))),
            "to_le_bytes" | "to_be_bytes" => {
                let (size, bits) = (value.ty.size(), bits_type(&value.ty));
                let bits = self.simple(reinterpret(value, &bits));
                let byte = |index| {
                    bits.clone().op(Op::Shr, shift(call.name, index, size)).convert(&Type::U8)
                };
                Ok(Value::new(call.ty.clone(), Kind::Build((0..size).map(byte).collect())))
            }
            "clamp" => {
                let values = self.all_simple(values);
                self.panic_if(
                    values[1].clone().op(Op::Le, values[2].clone()).not(),
                    BAD_CLAMP,
                    call.line,
                );
                Ok(Value::intrinsic(call.ty, "clamp", &values))
            }
            _ => match value.ty {
                Type::Int(int) => self.integer(int, values, call),
                Type::Float(_) => self.float(values, call),
                _ => Err(self.unknown(&value, call)),
            },
        }
    }

    fn all_simple(&mut self, values: Vec<Value>) -> Vec<Value> {
        values.into_iter().map(|value| self.simple(value)).collect()
    }

    fn number_from(&mut self, from: Value, call: Call<'_>) -> Flow {
        if call.name == "from_bits" {
            return Ok(reinterpret(from, call.ty));
        }
        let (bytes, size, bits) = (self.simple(from), call.ty.size(), bits_type(call.ty));
        let byte = |index| {
            bytes
                .index(Value::usize(index))
                .convert(&bits)
                .op(Op::Shl, shift(call.name, index, size))
        };
        let all = (1..size).map(byte).fold(byte(0), |all, byte| all.op(Op::BitOr, byte));
        Ok(reinterpret(all, call.ty))
    }
}

/// Whether a method takes `&mut self`.
fn writes(name: &str) -> bool {
    let others = [
        "fill",
        "swap",
        "reverse",
        "copy_from_slice",
        "take",
        "replace",
        "get_or_insert",
        "retain",
    ];
    name.contains("mut") || name.starts_with("sort") || others.contains(&name)
}

/// The unsigned integer of a number's size.
fn bits_type(number: &Type) -> Type {
    Type::Int(Int { signed: false, bits: 8 * number.size() as u32 })
}

/// The same bits as another number of the same size.
fn reinterpret(value: Value, to: &Type) -> Value {
    match (&value.ty, to) {
        (Type::Int(_), Type::Int(_)) => value.convert(to),
        _ => Value::new(to.clone(), Kind::Cast("bit_cast", value)),
    }
}

/// How far the byte at `index` is shifted, in the order that the function's name gives.
fn shift(name: &str, index: usize, size: usize) -> Value {
    let place = if name.contains("_le_") { index } else { size - 1 - index };
    Value::scalar(&Type::U32, 8 * place as i128)
}

/// The `Ordering` of two integers.
fn ordering(ty: &Type, left: &Value, right: &Value) -> Value {
    let [less, equal, greater] = [0, 1, 2].map(|variant| Value::variant(ty, variant, Vec::new()));
    let not_less = left.clone().op(Op::Eq, right.clone()).select(equal, greater);
    left.clone().op(Op::Lt, right.clone()).select(less, not_less)
}
