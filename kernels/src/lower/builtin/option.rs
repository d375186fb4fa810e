//! The methods of `Option`, `Result` and `Ordering`, and those of `bool` that make an `Option`.

use super::Call;
use crate::grain::FaultCause;
use crate::grain::message::{UNWRAP_ERR, UNWRAP_NONE};
use crate::ir::{Constant, Op, Type, Value};
use crate::lower::{Flow, Lower};
use crate::syntax::Expr;

impl Lower<'_> {
    /// The number of `Some` or of `Ok`.
    pub(in crate::lower) fn success(&self, ty: &Type) -> usize {
        usize::from(ty.variant(0).fields().is_empty())
    }

    /// The variant of `ty` that holds `value` alone.
    pub(in crate::lower) fn wrap(&self, ty: &Type, variant: usize, value: Value) -> Flow {
        let value = self.coerce(value, &ty.variant(variant).fields()[0].ty)?;
        Ok(Value::variant(ty, variant, vec![value]))
    }

    fn callback(&mut self, closure: &Expr, arguments: Vec<Value>) -> Flow {
        let closure = self.closure(closure)?;
        self.apply(&closure, arguments)
    }

    pub(super) fn then(&mut self, test: Value, Call { name, arguments, ty, .. }: Call<'_>) -> Flow {
        let none = Value::variant(ty, 0, Vec::new());
        if name == "then_some" {
            let values = self.after(Some(test), arguments)?;
            return Ok(values[0].clone().select(self.wrap(ty, 1, values[1].clone())?, none));
        }
        let some = |this: &mut Self| {
            this.callback(&arguments[0], Vec::new()).and_then(|value| this.wrap(ty, 1, value))
        };
        self.branch(test, some, |_| Ok(none))
    }

    pub(super) fn ordering(
        &mut self,
        order: Value,
        Call { name, arguments, ty, .. }: Call<'_>,
    ) -> Flow {
        let eager = usize::from(name == "then");
        let values = self.after(Some(order), &arguments[..eager])?;
        let order = self.simple(values[0].clone());
        let [less, equal, greater] = [0, 1, 2].map(|variant| order.is(variant));
        let variant = |variant| Value::variant(ty, variant, Vec::new());
        Ok(match name {
            "is_lt" => less,
            "is_eq" => equal,
            "is_gt" => greater,
            "is_ge" => less.not(),
            "is_ne" => equal.not(),
            "is_le" => greater.not(),
            "reverse" => less.select(variant(2), greater.select(variant(0), order)),
            "then" => equal.select(values[1].clone(), order),
            _ => {
                self.branch(equal, |this| this.callback(&arguments[0], Vec::new()), |_| Ok(order))?
            }
        })
    }

    pub(super) fn option(&mut self, receiver: Value, call: Call<'_>) -> Flow {
        let Call { name, arguments, ty, line } = call;
        if let "take" | "replace" | "get_or_insert" | "as_ref" | "as_mut" = name {
            return self.option_in_place(receiver, call);
        }
        // What is not a closure or a message is evaluated first, needed or not.
        let eager = usize::from(matches!(name, "unwrap_or" | "map_or" | "or" | "ok_or"));
        let values = self.after(Some(receiver), &arguments[..eager])?;
        let (whole, given) = (self.simple(values[0].clone()), values[eager].clone());
        let good = self.success(&whole.ty);
        let (bad, holds, value) = (1 - good, whole.is(good), whole.payload(good).field(0));
        let error = Vec::from_iter((good == 0).then(|| whole.payload(bad).field(0)));
        let none = || Value::variant(ty, 0, Vec::new());
        let failure = || Value::variant(ty, bad, error.clone());
        let mapped = |this: &mut Self| this.callback(&arguments[eager], vec![value.clone()]);
        match name {
            "is_some" | "is_ok" => Ok(holds),
            "is_none" | "is_err" => Ok(whole.is(bad)),
            "is_some_and" | "is_ok_and" => self.lazy(Op::And, holds, mapped),
            "is_none_or" => self.lazy(Op::Or, whole.is(bad), mapped),
            "unwrap" => {
                self.panic_if(
                    whole.is(bad),
                    if good == 0 { UNWRAP_ERR } else { UNWRAP_NONE },
                    line,
                );
                Ok(value)
            }
            "expect" => {
                let message = self.text(&arguments[0])?;
                self.fail_if(whole.is(bad), FaultCause::Panic(message.into()), line);
                Ok(value)
            }
            "unwrap_or" => Ok(holds.select(value, self.coerce(given, ty)?)),
            "unwrap_or_else" => {
                self.branch(holds, |_| Ok(value), |this| this.callback(&arguments[0], error))
            }
            "map" => self.branch(
                holds,
                |this| mapped(this).and_then(|new| this.wrap(ty, good, new)),
                |_| Ok(failure()),
            ),
            "map_or" => self.branch(holds, mapped, |_| Ok(given)),
            "map_err" => {
                let converted = |this: &mut Self| {
                    this.callback(&arguments[0], error).and_then(|new| this.wrap(ty, bad, new))
                };
                self.branch(holds, |this| this.wrap(ty, good, value), converted)
            }
            "and_then" => self.branch(holds, mapped, |_| Ok(failure())),
            "filter" => {
                let whole = self.copy("option", whole.clone());
                let value = whole.payload(good).field(0).address();
                let keeps = self.lazy(Op::And, whole.is(good), |this| {
                    this.callback(&arguments[0], vec![value])
                })?;
                Ok(keeps.select(whole, none()))
            }
            "or" => Ok(holds.select(whole, given)),
            "or_else" => {
                self.branch(holds, |_| Ok(whole), |this| this.callback(&arguments[0], error))
            }
            "ok_or" => Ok(holds.select(self.wrap(ty, 0, value)?, self.wrap(ty, 1, given)?)),
            "ok_or_else" => {
                let made = |this: &mut Self| {
                    this.callback(&arguments[0], error).and_then(|error| this.wrap(ty, 1, error))
                };
                self.branch(holds, |this| this.wrap(ty, 0, value), made)
            }
            "map_or_else" => self.branch(
                holds,
                |this| this.callback(&arguments[1], vec![value]),
                |this| this.callback(&arguments[0], error),
            ),
            "ok" => Ok(holds.select(self.wrap(ty, 1, value)?, none())),
            "err" => Ok(holds.select(none(), Value::variant(ty, 1, error))),
            // Only an option of a reference has these in Rust.
            "copied" | "cloned" if !matches!(value.ty, Type::Ref(_)) => Err(self.hidden_by(name)),
            "copied" | "cloned" => Ok(holds.select(self.wrap(ty, good, value.deref())?, failure())),
            _ => Err(self.unknown(&whole, call)),
        }
    }

    fn option_in_place(
        &mut self,
        receiver: Value,
        Call { name, arguments, ty, .. }: Call<'_>,
    ) -> Flow {
        let address = self.borrow(receiver, name != "as_ref");
        let values = self.after(Some(address), arguments)?;
        let place = self.pin_place(values[0].deref());
        let borrowed = |variant: usize| {
            let payload = place.payload(variant);
            let fields = (0..payload.ty.fields().len()).map(|index| payload.field(index).address());
            Value::variant(ty, variant, fields.collect())
        };
        let new = match values.get(1) {
            Some(value) => self.wrap(&place.ty, 1, value.clone())?,
            None if name == "take" => Value::variant(ty, 0, Vec::new()),
            None => return Ok(place.is(0).select(borrowed(0), borrowed(1))),
        };
        if name == "get_or_insert" {
            self.when(place.is(0), |this| {
                this.assign(&place, new);
                Ok(())
            })?;
            return Ok(place.payload(1).field(0).address());
        }
        let old = self.copy("old", place.clone());
        self.assign(&place, new);
        Ok(old)
    }

    fn text(&self, literal: &Expr) -> Flow<String> {
        if let Expr::Constant(fact, _) = *literal
            && let (_, Constant::Parts(parts)) = self.evaluated(fact)
        {
            let byte = |part: &Constant| {
                if let Constant::Scalar(byte) = part { *byte as u8 } else { b'?' }
            };
            return Ok(
                String::from_utf8_lossy(&parts.iter().map(byte).collect::<Vec<_>>()).into_owned()
            );
        }
        Err(self.unsupported("a message that is not a string literal"))
    }
}
