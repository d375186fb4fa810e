//! Emits statements, and keeps values from changing under them.
//!
//! A [`Value`] is read where it is printed, not where it was made. So one that must wait while
//! other code runs is *held*, and is copied if that code turns out to write anything.

use super::{Flow, Lower, Stop};
use crate::grain::FaultCause;
use crate::ir::{Block, Kind, Op, Stmt, Type, Value};
use crate::syntax::Expr;

/// A value, and how far the block and the locals had got when it was made.
pub(super) struct Held {
    value: Value,
    position: usize,
    locals: usize,
}

pub(super) fn number(local: &Value) -> usize {
    let Kind::Local(number) = *local.kind else { unreachable!("the value is a local") };
    number
}

impl Lower<'_> {
    pub(super) fn emit(&mut self, statement: Stmt) {
        self.block.push(statement);
    }

    /// A temporary that is not yet declared.
    pub(super) fn temporary(&mut self, name: &'static str, ty: Type, mutable: bool) -> Value {
        let local = self.variable(name, ty, mutable);
        self.locals[number(&local)].temporary = true;
        local
    }

    /// A temporary that starts as `value`, and may be assigned.
    pub(super) fn accumulator(&mut self, name: &'static str, value: Value) -> Value {
        let local = self.copy(name, value);
        self.locals[number(&local)].mutable = true;
        local
    }

    pub(super) fn copy(&mut self, name: &'static str, value: Value) -> Value {
        let local = self.temporary(name, value.ty.clone(), false);
        self.emit(Stmt::Let(number(&local), Some(value)));
        local
    }

    pub(super) fn assign(&mut self, place: &Value, value: Value) {
        self.emit(Stmt::Assign(place.clone(), value));
    }

    /// The same value or place, in a form that is cheap to repeat.
    pub(super) fn simple(&mut self, value: Value) -> Value {
        match &*value.root().kind {
            Kind::Local(_) | Kind::Constant(..) => value,
            Kind::Deref(reference) if is_short(reference) => value,
            Kind::Deref(_) => self.copy("at", value.address()).deref(),
            _ if is_short(&value) => value,
            _ => self.copy("t", value),
        }
    }

    /// The same value, in a form that is cheap to repeat and that no later write changes.
    pub(super) fn pin(&mut self, name: &'static str, value: Value) -> Value {
        if self.is_stable(&value) && is_short(&value) { value } else { self.copy(name, value) }
    }

    /// The same place, whatever is written later.
    pub(super) fn pin_place(&mut self, place: Value) -> Value {
        let place = self.simple(place);
        if self.stays_put(&place) { place } else { self.copy("at", place.address()).deref() }
    }

    fn is_stable(&self, value: &Value) -> bool {
        match &*value.kind {
            Kind::Local(local) => !self.locals[*local].mutable,
            Kind::Deref(_) => false,
            Kind::Address(place) => self.stays_put(place),
            Kind::Slice { of, start, length } => {
                self.stays_put(of) && self.is_stable(start) && self.is_stable(length)
            }
            _ => value.operands().into_iter().all(|operand| self.is_stable(operand)),
        }
    }

    fn stays_put(&self, place: &Value) -> bool {
        match &*place.kind {
            Kind::Field(of, _) | Kind::Payload(of, _) => self.stays_put(of),
            Kind::Index(of, index) => self.stays_put(of) && self.is_stable(index),
            Kind::Deref(reference) => self.is_stable(reference),
            _ => true,
        }
    }

    pub(super) fn hold(&self, value: Value) -> Held {
        Held { value, position: self.block.len(), locals: self.locals.len() }
    }

    /// The value as it was when it was held. Later holds must be released first.
    pub(super) fn release(&mut self, Held { value, position, locals }: Held) -> Value {
        let mut written = false;
        for statement in &mut self.block[position..] {
            statement.walk(&mut |statement| match statement {
                Stmt::Assign(place, _) => {
                    written |= !matches!(*place.root().kind, Kind::Local(local) if local >= locals);
                }
                Stmt::Call { arguments, .. } => {
                    written |= arguments.iter().any(|argument| argument.ty.holds_references());
                }
                _ => {}
            });
        }
        if !written || self.is_stable(&value) {
            return value;
        }
        let earlier = self.temporary("earlier", value.ty.clone(), false);
        self.block.insert(position, Stmt::Let(number(&earlier), Some(value)));
        earlier
    }

    /// `first`, which is already lowered, and then each of `rest`, in that order.
    pub(super) fn after<'e>(
        &mut self,
        first: Option<Value>,
        rest: impl IntoIterator<Item = &'e Expr>,
    ) -> Flow<Vec<Value>> {
        let mut held = Vec::from_iter(first.map(|first| self.hold(first)));
        for expr in rest {
            let value = self.value(expr)?;
            held.push(self.hold(value));
        }
        let mut values: Vec<_> = held.into_iter().rev().map(|held| self.release(held)).collect();
        values.reverse();
        Ok(values)
    }

    /// Lowers into a block and a scope of their own. Gives no result if control never comes out.
    pub(super) fn nested<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<(Block, Option<T>)> {
        let (outer, names) = (std::mem::take(&mut self.block), self.scope.len());
        let flow = inside(self);
        self.scope.truncate(names);
        let block = std::mem::replace(&mut self.block, outer);
        match flow {
            Ok(result) => Ok((block, Some(result))),
            Err(Stop::Diverged) => Ok((block, None)),
            Err(error) => Err(error),
        }
    }

    pub(super) fn when(
        &mut self,
        test: Value,
        then: impl FnOnce(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        let (then, _) = self.nested(then)?;
        self.emit(Stmt::If(test, then, Block::new()));
        Ok(())
    }

    /// `first && second` or `first || second`.
    pub(super) fn lazy(
        &mut self,
        op: Op,
        first: Value,
        second: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        let (mut block, second) = self.nested(second)?;
        if let (true, Some(second)) = (block.is_empty(), &second) {
            return Ok(first.op(op, second.clone()));
        }
        let holds = self.accumulator("holds", first);
        block.extend(second.map(|second| Stmt::Assign(holds.clone(), second)));
        let test = if op == Op::And { holds.clone() } else { holds.clone().not() };
        self.emit(Stmt::If(test, block, Block::new()));
        Ok(holds)
    }

    pub(super) fn fail_if(&mut self, test: Value, cause: FaultCause, line: u32) {
        if test.known() != Some(0) {
            let fault = self.fault(cause, line);
            self.emit(Stmt::If(test, vec![Stmt::Fail(fault)], Block::new()));
        }
    }

    pub(super) fn panic_if(&mut self, test: Value, message: &'static str, line: u32) {
        self.fail_if(test, FaultCause::Panic(message.into()), line);
    }

    pub(super) fn charge(&mut self, rounds: Value, line: u32) {
        let fault = self.fault(FaultCause::LoopBudget, line);
        self.emit(Stmt::Charge(rounds, fault));
    }

    /// A loop that calls `body` with its label and each number below `count`.
    pub(super) fn count_up(
        &mut self,
        count: Value,
        body: impl FnOnce(&mut Self, usize, Value) -> Flow<()>,
    ) -> Flow<()> {
        if count.known() == Some(0) {
            return Ok(());
        }
        let count = self.pin("count", count);
        let (label, counter) = (self.label(), self.temporary("n", Type::USIZE, false));
        let (body, _) = self.nested(|this| body(this, label, counter.clone()))?;
        self.emit(Stmt::Loop { label, counter: Some((number(&counter), count)), body });
        Ok(())
    }

    pub(super) fn label(&mut self) -> usize {
        self.labels += 1;
        self.labels
    }
}

/// Whether a value is a name, a constant, or a path from one.
fn is_short(value: &Value) -> bool {
    match &*value.kind {
        Kind::Local(_) | Kind::Constant(..) => true,
        Kind::Field(of, _) | Kind::Payload(of, _) | Kind::Deref(of) => is_short(of),
        Kind::Address(of) | Kind::Length(of) => is_short(of),
        Kind::Index(of, index) => is_short(of) && is_short(index),
        _ => false,
    }
}
