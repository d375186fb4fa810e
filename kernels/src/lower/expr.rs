//! Expressions that give a value.

use super::emit::number;
use super::{Binding, Flow, Lower, Stop};
use crate::grain::FaultCause;
use crate::ir::{Constant, Field, Kind, Op, Stmt, Type, Value};
use crate::syntax::Expr;

impl Lower<'_> {
    pub(super) fn value(&mut self, expr: &Expr) -> Flow {
        match *expr {
            Expr::Local(_) | Expr::Field(..) | Expr::Index { .. } | Expr::Deref(_) => {
                self.place(expr)
            }
            Expr::Constant(fact, name) => {
                let (ty, constant) = self.evaluated(fact);
                self.constant(ty, constant, name)
            }
            Expr::Ref { of, mutable } => {
                let place = self.place_for(of, mutable)?;
                if matches!(of, Expr::Constant(..)) && !mutable {
                    return self.borrow_constant(place);
                }
                Ok(self.borrow(place, mutable))
            }
            Expr::Unary { negates, of, callee, line } => self.unary(negates, of, callee, line),
            Expr::Arithmetic { op, assigns: false, operands, callee, line } => {
                self.binary(op, operands, callee, line)
            }
            Expr::Arithmetic { op, operands, callee, line, .. } => {
                self.update(op, operands, callee, line)
            }
            Expr::Test(op @ (Op::And | Op::Or), [left, right]) => {
                let left = self.value(left)?;
                self.lazy(op, left, |this| this.value(right))
            }
            Expr::Test(op, operands) => self.compare(op, operands),
            Expr::Assign(to, from) => {
                let value = self.value(from)?;
                self.store(to, value).map(|()| Value::unit())
            }
            Expr::Cast(of, ty) => {
                let value = self.value(of)?;
                self.cast(value, &self.ty(ty))
            }
            Expr::Tuple(fields) => Ok(Value::tuple(self.after(None, fields)?)),
            Expr::Array(elements, ty) => {
                let (ty, elements) = (self.ty(ty), self.after(None, elements)?);
                let elements = elements.into_iter().map(|each| self.coerce(each, ty.element()));
                Ok(Value::new(ty.clone(), Kind::Build(elements.collect::<Flow<_>>()?)))
            }
            Expr::Repeat(element, ty) => {
                let element = self.value(element)?;
                let element = self.pin("element", element);
                self.tabulate(&self.ty(ty), |_, _| Ok(element))
            }
            Expr::Build { name, ty, names, fields, rest } => {
                self.build(name, &self.ty(ty), names, fields, rest)
            }
            Expr::Call { method, callee, chosen, arguments, ty, line } => {
                self.call(self.callee(callee), method, chosen, arguments, &self.ty(ty), line)
            }
            Expr::Apply(name, arguments) => {
                let (closure, arguments) =
                    (self.closure(&Expr::Local(name))?, self.after(None, arguments)?);
                self.apply(&closure, arguments)
            }
            Expr::Consume { of, name, arguments, ty, line } => {
                self.consume(of, name, arguments, &self.ty(ty), line)
            }
            Expr::Declare(name, ty) => {
                let variable = self.variable(name, self.ty(ty), true);
                self.emit(Stmt::Let(number(&variable), None));
                self.scope.push((name, Binding::Value(variable)));
                Ok(Value::unit())
            }
            Expr::Alias { name, is_iterator, of } => {
                let binding = match is_iterator {
                    true => Binding::Iterator(self.iterator(of)?),
                    false => Binding::Closure(self.closure(of)?),
                };
                self.scope.push((name, binding));
                Ok(Value::unit())
            }
            Expr::Panic(message, line) => {
                let fault = self.fault(FaultCause::Panic(message.into()), line);
                self.emit(Stmt::Fail(fault));
                Err(Stop::Diverged)
            }
            _ => self.control(expr),
        }
    }

    /// Assigns to a place, or to a tuple of them.
    fn store(&mut self, to: &Expr, value: Value) -> Flow<()> {
        if let Expr::Tuple(parts) = to {
            let whole = self.pin("parts", value);
            return parts.iter().enumerate().try_for_each(|(index, part)| match whole.ty {
                Type::Array(..) => self.store(part, whole.index(Value::usize(index))),
                _ => self.store(part, whole.field(index)),
            });
        }
        let held = self.hold(value);
        let place = self.place_for(to, true)?;
        let value = self.release(held);
        let (value, place) = (self.coerce(value, &place.ty)?, self.writable(place));
        self.assign(&place, value);
        Ok(())
    }

    /// A write to a constant or an intermediate value goes to a copy.
    pub(super) fn writable(&mut self, place: Value) -> Value {
        self.addressable(place, true)
    }

    /// An array whose element at each index is made by `element`.
    pub(super) fn tabulate(
        &mut self,
        ty: &Type,
        element: impl FnOnce(&mut Self, Value) -> Flow,
    ) -> Flow {
        let array = self.temporary("array", ty.clone(), true);
        self.emit(Stmt::Let(number(&array), None));
        self.count_up(array.length(), |this, _, index| {
            let value = element(this, index.clone())?;
            let value = this.coerce(value, ty.element())?;
            this.assign(&array.index(index), value);
            Ok(())
        })?;
        Ok(array)
    }

    pub(super) fn variant_number(&self, ty: &Type, name: &str) -> Flow<Option<usize>> {
        let Type::Enum(of) = ty else { return Ok(None) };
        let found = of.variants.iter().position(|variant| variant.name == name);
        found.map(Some).ok_or_else(|| self.unsupported(format!("`{name}` for a variant of `{ty}`")))
    }

    fn build(
        &mut self,
        name: &str,
        ty: &Type,
        names: &[&str],
        fields: &[Expr],
        rest: Option<&Expr>,
    ) -> Flow {
        let variant = self.variant_number(ty, name)?;
        let record = variant.map_or(ty, |variant| ty.variant(variant));
        let mut values = self.after(None, fields.iter().chain(rest))?;
        let rest = rest.and_then(|_| values.pop()).map(|rest| self.simple(rest));
        let field = |(index, field): (usize, &Field)| {
            let given = names.iter().position(|name| *name == field.name);
            let value =
                given.map(|at| values[at].clone()).or_else(|| Some(rest.as_ref()?.field(index)));
            let value =
                value.ok_or_else(|| self.unsupported(format!("`{name}` as a constructor")))?;
            self.coerce(value, &field.ty)
        };
        if !matches!(record, Type::Record(_)) {
            return Err(self.unsupported(format!("`{name}` as a constructor")));
        }
        let fields = record.fields().iter().enumerate().map(field).collect::<Flow<_>>()?;
        Ok(match variant {
            Some(variant) => Value::variant(ty, variant, fields),
            None => Value::new(ty.clone(), Kind::Build(fields)),
        })
    }

    pub(super) fn cast(&mut self, value: Value, to: &Type) -> Flow {
        match (&value.ty, to) {
            (Type::Float(_), Type::Int(_)) => {
                Ok(Value::new(to.clone(), Kind::Cast("saturate", value)))
            }
            (from, _) if from.is_scalar() => Ok(value.convert(to)),
            (Type::Enum(of), Type::Int(int)) => {
                let numbers: Vec<i128> = of.variants.iter().map(|each| each.discriminant).collect();
                let tag = self.simple(value.clone()).tag();
                if numbers.iter().zip(0..).all(|(number, index)| *number == index) {
                    return Ok(tag.convert(to));
                }
                let wrapped =
                    |number: i128| (number - int.min()).rem_euclid(1 << int.bits) + int.min();
                let numbers = numbers.into_iter().map(|number| Constant::Scalar(wrapped(number)));
                let table = Constant::Parts(numbers.collect());
                let table = Value::new(
                    to.clone().array(of.variants.len()),
                    Kind::Constant(table, "DISCRIMINANTS"),
                );
                Ok(table.index(tag.convert(&Type::USIZE)))
            }
            _ => self.coerce(value, to),
        }
    }
}
