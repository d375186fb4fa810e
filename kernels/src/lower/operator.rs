//! Operators, with Rust's checks.

use super::place::elements;
use super::{Flow, Lower};
use crate::grain::FaultCause;
use crate::ir::{Int, Kind, Op, Type, Value};
use crate::syntax::{Expr, Resolved};

impl Lower<'_> {
    pub(super) fn unary(&mut self, negates: bool, of: &Expr, callee: usize, line: u32) -> Flow {
        let value = self.value(of)?;
        if let Resolved::Function(own) = self.callee(callee) {
            return self.call_with(own, vec![value], line);
        }
        let mut value = value.peeled();
        if !negates {
            return Ok(value.not());
        }
        if let Type::Int(int) = value.ty {
            value = self.simple(value);
            let least = value.clone().op(Op::Eq, Value::scalar(&value.ty, int.min()));
            self.fail_if(least, FaultCause::Overflow, line);
        }
        Ok(Value::new(value.ty.clone(), Kind::Neg(value)))
    }

    pub(super) fn binary(
        &mut self,
        op: Op,
        operands: &[Expr; 2],
        callee: usize,
        line: u32,
    ) -> Flow {
        let values = self.after(None, operands)?;
        match self.callee(callee) {
            Resolved::Function(own) => self.call_with(own, values, line),
            _ => Ok(self.arithmetic(op, &values[0], &values[1], line)),
        }
    }

    /// `+=` and its kin. The right side runs first.
    pub(super) fn update(
        &mut self,
        op: Op,
        operands: &[Expr; 2],
        callee: usize,
        line: u32,
    ) -> Flow {
        let right = self.value(&operands[1])?;
        let held = self.hold(right);
        let place = self.place_for(&operands[0], true)?;
        let (right, place) = (self.release(held), self.writable(place));
        if let Resolved::Function(own) = self.callee(callee) {
            return self.call_with(own, vec![place.address(), right], line);
        }
        let place = self.simple(place);
        let value = self.arithmetic(op, &place, &right, line);
        self.assign(&place, value);
        Ok(Value::unit())
    }

    /// An operator on numbers, or on references to them.
    pub(super) fn arithmetic(&mut self, op: Op, left: &Value, right: &Value, line: u32) -> Value {
        let (left, right) = (left.peeled(), right.peeled());
        let ty = left.ty.clone();
        let int = match (&ty, op) {
            (Type::Float(_), Op::Rem) => {
                return Value::new(ty, Kind::Math("fmod", vec![left, right]));
            }
            (Type::Int(int), _) if !matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor) => *int,
            _ => return left.op(op, right),
        };
        if let Op::Shl | Op::Shr = op {
            let right = self.simple(right);
            let amount = right.clone().convert(&Type::USIZE);
            self.fail_if(
                amount.op(Op::Ge, Value::usize(int.bits as usize)),
                FaultCause::Overflow,
                line,
            );
            let amount = right.convert(&Type::U32);
            return match op {
                Op::Shl if int.signed => Value::intrinsic(&ty, "wrapping_shl", &[left, amount]),
                _ => left.op(op, amount),
            };
        }
        let (left, right) = (self.simple(left), self.simple(right));
        if let Op::Div | Op::Rem = op {
            self.check_divisor(&right, line);
        }
        let name = match op {
            Op::Add => "add_overflows",
            Op::Sub => "sub_overflows",
            Op::Mul => "mul_overflows",
            _ if int.signed && right.known().is_none_or(|divisor| divisor == -1) => "div_overflows",
            _ => return left.op(op, right),
        };
        let result = left.clone().op(op, right.clone());
        if result.known().is_none() {
            let overflows = beyond_limit(int, op, &left, &right)
                .unwrap_or_else(|| Value::intrinsic(&Type::Bool, name, &[left, right]));
            self.fail_if(overflows, FaultCause::Overflow, line);
        }
        result
    }

    pub(super) fn check_divisor(&mut self, divisor: &Value, line: u32) {
        let zero = divisor.clone().op(Op::Eq, Value::scalar(&divisor.ty, 0));
        self.fail_if(zero, FaultCause::DivisionByZero, line);
    }

    pub(super) fn compare(&mut self, op: Op, [left, right]: &[Expr; 2]) -> Flow {
        // Only a number is copied before the right side runs; anything else is borrowed.
        let left = self.place(left)?;
        let (written, left) = (left.ty.clone(), left.peeled());
        let by_value = left.ty.is_scalar();
        let left = if by_value { left } else { self.simple(left).address() };
        let held = self.hold(left);
        let right = self.place(right)?;
        let left = self.release(held).peeled();
        if elements(&left).is_none() && written != right.ty {
            return Err(self.unlike(&written, &right.ty));
        }
        let right = right.peeled();
        match op {
            _ if by_value => Ok(left.op(op, right)),
            Op::Eq => self.equal(left, right),
            Op::Ne => Ok(self.equal(left, right)?.not()),
            _ => self.ordered(op, &left, &right),
        }
    }
}

/// Whether adding or subtracting a constant overflows, as one comparison with another constant.
fn beyond_limit(int: Int, op: Op, left: &Value, right: &Value) -> Option<Value> {
    let (value, step) = match (op, left.known(), right.known()) {
        (Op::Add, _, Some(step)) => (left, step),
        (Op::Add, Some(step), _) => (right, step),
        (Op::Sub, _, Some(step)) => (left, -step),
        _ => return None,
    };
    let (past, end) = if step < 0 { (Op::Lt, int.min()) } else { (Op::Gt, int.max()) };
    (step != 0).then(|| value.clone().op(past, Value::scalar(&value.ty, end - step)))
}
