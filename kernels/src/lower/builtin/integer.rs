//! The methods of integers.

use super::{Call, ordering};
use crate::grain::FaultCause;
use crate::grain::message::{BAD_LOGARITHM, BAD_ROOT};
use crate::ir::{Int, Op, Type, Value};
use crate::lower::{Flow, Lower};

impl Lower<'_> {
    pub(super) fn integer(&mut self, int: Int, values: Vec<Value>, call: Call<'_>) -> Flow {
        let Call { name, ty, line, .. } = call;
        let own = values[0].ty.clone();
        match name {
            "min" => return Ok(Value::intrinsic(ty, "lesser", &values)),
            "max" => return Ok(Value::intrinsic(ty, "greater", &values)),
            "cast_signed" | "cast_unsigned" => return Ok(values[0].clone().convert(ty)),
            "abs_diff" | "unsigned_abs" => {
                return Ok(Value::intrinsic(&Type::USIZE, name, &values).convert(ty));
            }
            "count_zeros" => {
                return Ok(Value::intrinsic(ty, "count_ones", &[values[0].clone().not()]));
            }
            "leading_ones" => {
                return Ok(Value::intrinsic(ty, "leading_zeros", &[values[0].clone().not()]));
            }
            "trailing_ones" => {
                return Ok(Value::intrinsic(ty, "trailing_zeros", &[values[0].clone().not()]));
            }
            "wrapping_add_signed" | "wrapping_add_unsigned" | "wrapping_sub_unsigned" => {
                let operands = [values[0].clone(), values[1].clone().convert(ty)];
                return Ok(Value::intrinsic(ty, &name[.."wrapping_add".len()], &operands));
            }
            "signum" | "is_power_of_two" | "is_multiple_of" | "count_ones" | "leading_zeros"
            | "trailing_zeros" | "rotate_left" | "rotate_right" | "swap_bytes" | "reverse_bits"
            | "wrapping_add" | "wrapping_sub" | "wrapping_mul" => {
                return Ok(Value::intrinsic(ty, name, &values));
            }
            _ => {}
        }
        let values = self.all_simple(values);
        let against_zero = |op| values[0].clone().op(op, Value::scalar(&own, 0));
        Ok(match name {
            "cmp" => ordering(ty, &values[0], &values[1]),
            "is_positive" => against_zero(Op::Gt),
            "is_negative" => against_zero(Op::Lt),
            "ilog2" | "ilog10" => {
                self.panic_if(against_zero(Op::Le), BAD_LOGARITHM, line);
                Value::intrinsic(ty, name, &values)
            }
            "checked_ilog2" | "checked_ilog10" => {
                let logarithm = Value::intrinsic(&Type::U32, &name["checked_".len()..], &values);
                unless(against_zero(Op::Le), ty, logarithm)
            }
            "isqrt" => {
                if int.signed {
                    self.panic_if(against_zero(Op::Lt), BAD_ROOT, line);
                }
                Value::intrinsic(ty, name, &values)
            }
            "div_ceil" => {
                self.check_divisor(&values[1], line);
                Value::intrinsic(ty, name, &values)
            }
            "try_from" | "try_into" => self.narrow(int, &values[0], call)?,
            _ => self.overflowing(&values, call),
        })
    }

    /// An operation that can overflow, in each of its flavours. The prelude has its wrapping
    /// form, its test for overflow, and the bound that it saturates to.
    fn overflowing(&mut self, values: &[Value], Call { name, ty, line, .. }: Call<'_>) -> Value {
        let flavours = ["wrapping_", "checked_", "overflowing_", "saturating_"];
        let flavour = flavours.into_iter().find(|flavour| name.starts_with(flavour)).unwrap_or("");
        let (operation, own) = (&name[flavour.len()..], &values[0].ty);
        let divides =
            ["div", "rem", "next_multiple_of"].iter().any(|start| operation.starts_with(start));
        let test = if operation.starts_with("div") || operation.starts_with("rem") {
            "div"
        } else {
            operation
        };
        let wrapped = Value::intrinsic(own, format!("wrapping_{operation}"), values);
        let mut overflows = Value::intrinsic(&Type::Bool, format!("{test}_overflows"), values);
        if divides && flavour == "checked_" {
            overflows = values[1].clone().op(Op::Eq, Value::scalar(own, 0)).op(Op::Or, overflows);
        } else if divides {
            self.check_divisor(&values[1], line);
        }
        match flavour {
            "wrapping_" => wrapped,
            "checked_" => unless(overflows, ty, wrapped),
            "overflowing_" => Value::tuple(vec![wrapped, overflows]),
            "saturating_" => {
                let (zero, last) = (Value::scalar(own, 0), &values[values.len() - 1]);
                let negative =
                    |value: &Value| value.clone().op(Op::Lt, Value::scalar(&value.ty, 0));
                let Type::Int(int) = own else { unreachable!("the receiver is an integer") };
                let downwards = match operation {
                    "add_signed" => negative(last),
                    "sub" => last.clone().op(Op::Gt, zero),
                    _ if !int.signed => Value::bool(false),
                    "add" => negative(last),
                    "mul" => negative(&values[0]).op(Op::Ne, negative(last)),
                    "pow" => {
                        let one = Value::scalar(&Type::U32, 1);
                        negative(&values[0])
                            .op(Op::And, last.clone().op(Op::BitAnd, one.clone()).op(Op::Eq, one))
                    }
                    _ => Value::bool(false),
                };
                let bound =
                    downwards.select(Value::scalar(own, int.min()), Value::scalar(own, int.max()));
                overflows.select(bound, wrapped)
            }
            _ => {
                self.fail_if(overflows, FaultCause::Overflow, line);
                wrapped
            }
        }
    }

    fn narrow(&mut self, from: Int, value: &Value, call: Call<'_>) -> Flow {
        let [target, error] = [0, 1].map(|variant| &call.ty.variant(variant).fields()[0].ty);
        let (Type::Int(to), true) = (target, error.is_empty()) else {
            return Err(self.unsupported(format!("`TryFrom` for `{target}`")));
        };
        let ends =
            [(Op::Lt, to.min(), to.min() > from.min()), (Op::Gt, to.max(), to.max() < from.max())];
        let outside = ends
            .into_iter()
            .filter(|(.., binds)| *binds)
            .fold(Value::bool(false), |any, (op, end, _)| {
                any.op(Op::Or, value.clone().op(op, Value::scalar(&value.ty, end)))
            });
        let fits = Value::variant(call.ty, 0, vec![value.clone().convert(target)]);
        Ok(outside.select(Value::variant(call.ty, 1, vec![Value::unit()]), fits))
    }
}

/// `Some(value)` of type `option`, or `None` if `fails`.
pub(super) fn unless(fails: Value, option: &Type, value: Value) -> Value {
    fails.select(Value::variant(option, 0, Vec::new()), Value::variant(option, 1, vec![value]))
}
