//! Blocks, branches and loops.

use super::coerce::Sink;
use super::pattern::Capture;
use super::{Flow, Lower, Stop};
use crate::ir::{Block, Op, Stmt, Value};
use crate::syntax::{Arm, Clause, Expr, Pat, Resolved};

/// A loop or a labelled block that the code being lowered is inside of.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    name: &'static str,
    label: usize,
    is_loop: bool,
    sink: Sink,
}

/// The label of a closure's body, which no label of the user's can be.
const CLOSURE: &str = "return";

impl Lower<'_> {
    pub(super) fn control(&mut self, expr: &Expr) -> Flow {
        match *expr {
            Expr::Block("", steps, tail) => self.steps(steps, tail),
            Expr::Block(name, steps, tail) => self.labelled(name, |this| this.steps(steps, tail)),
            Expr::Returning(body, ty) => {
                let outer = std::mem::replace(&mut self.result, ty);
                let value = self.labelled(CLOSURE, |this| this.value(body));
                self.result = outer;
                self.coerce(value?, &self.ty(ty))
            }
            Expr::Let(pattern, init, otherwise) => self.declare(pattern, init, otherwise),
            Expr::If(clauses, then, otherwise) => self.conditional(clauses, then, otherwise),
            Expr::Match(of, arms) => self.choose(of, arms),
            Expr::Loop(name, clauses, body) => self.repeat(name, clauses, body),
            Expr::For { label: name, pattern, over, body, prepaid, line } => {
                let (iterator, sink) = (self.iterator(over)?, self.sink());
                self.run(&iterator, prepaid.then_some(line), |this, label, element| {
                    this.bind_irrefutable(pattern, &element)?;
                    this.inside(Exit { name, label, is_loop: true, sink }, |this| {
                        this.value(body).map(drop)
                    })
                })?;
                Ok(Value::unit())
            }
            Expr::Paid(body, line) => {
                self.charge(Value::usize(1), line);
                self.value(body)
            }
            Expr::Break(name, value) => {
                let (value, exit) = (self.value_or_unit(value)?, self.exit(name)?);
                self.deliver(exit.sink, value);
                self.emit(Stmt::Break(exit.label));
                Err(Stop::Diverged)
            }
            Expr::Continue(name) => {
                self.emit(Stmt::Continue(self.exit(name)?.label));
                Err(Stop::Diverged)
            }
            Expr::Return(value) => self.value_or_unit(value).and_then(|value| self.leave(value)),
            Expr::Try { of, from, line } => self.attempt(of, from, line),
            _ => Err(self.unsupported("a range, an iterator or a closure as a value")),
        }
    }

    fn labelled(&mut self, name: &'static str, body: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let (label, sink) = (self.label(), self.sink());
        let exit = Exit { name, label, is_loop: false, sink };
        let (body, _) = self.nested(|this| {
            this.inside(exit, |this| body(this).map(|value| this.deliver(sink, value)))
        })?;
        self.emit(Stmt::Scope { label, body });
        self.collect(sink)
    }

    /// Returns from the innermost function or closure.
    pub(super) fn leave(&mut self, value: Value) -> Flow {
        let value = self.coerce(value, &self.ty(self.result))?;
        if let Ok(exit) = self.exit(CLOSURE) {
            self.deliver(exit.sink, value);
            self.emit(Stmt::Break(exit.label));
        } else {
            self.emit(Stmt::Return(value));
        }
        Err(Stop::Diverged)
    }

    fn value_or_unit(&mut self, expr: Option<&Expr>) -> Flow {
        expr.map_or_else(|| Ok(Value::unit()), |expr| self.value(expr))
    }

    /// A block of Rust is no block in the IR, so its value may name its variables.
    fn steps(&mut self, steps: &[Expr], tail: Option<&Expr>) -> Flow {
        let names = self.scope.len();
        steps.iter().try_for_each(|step| self.value(step).map(drop))?;
        let value = self.value_or_unit(tail);
        self.scope.truncate(names);
        value
    }

    fn inside(&mut self, exit: Exit, body: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<()> {
        self.exits.push(exit);
        let flow = body(self);
        self.exits.pop();
        flow
    }

    fn exit(&self, name: &str) -> Flow<Exit> {
        let named = |exit: &&Exit| if name.is_empty() { exit.is_loop } else { exit.name == name };
        self.exits.iter().rev().find(named).copied().ok_or_else(|| self.unsupported("this label"))
    }

    fn declare(&mut self, pattern: &Pat, init: &Expr, otherwise: Option<&Expr>) -> Flow {
        let value = match pattern {
            Pat::Bind { by_ref: false, and: None, .. } => self.value(init)?,
            _ => self.place(init)?,
        };
        let Some(otherwise) = otherwise else {
            return self.bind_irrefutable(pattern, &value).map(|()| Value::unit());
        };
        let subject = self.subject(value, [pattern]);
        let (test, captures) = self.test(pattern, &subject)?;
        self.when(test.not(), |this| this.value(otherwise).map(drop))?;
        self.bind(captures);
        Ok(Value::unit())
    }

    /// A clause's test, and the variables to make if it holds.
    fn clause(&mut self, (pattern, expr): &Clause) -> Flow<(Value, Vec<Capture>)> {
        let Some(pattern) = *pattern else { return Ok((self.value(expr)?, Vec::new())) };
        let place = self.place(expr)?;
        let subject = self.subject(place, [pattern]);
        self.test(pattern, &subject)
    }

    /// Runs `then` if all the clauses hold.
    fn provided(
        &mut self,
        clauses: &[Clause],
        then: &mut dyn FnMut(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        let [first, rest @ ..] = clauses else { return then(self) };
        let (test, captures) = self.clause(first)?;
        self.when(test, |this| {
            this.bind(captures);
            this.provided(rest, then)
        })
    }

    fn conditional(&mut self, clauses: &[Clause], then: &Expr, otherwise: Option<&Expr>) -> Flow {
        if let [only] = clauses {
            let (test, captures) = self.clause(only)?;
            let then = |this: &mut Self| {
                this.bind(captures);
                this.value(then)
            };
            return self.branch(test, then, |this| this.value_or_unit(otherwise));
        }
        let (sink, open) = (self.sink(), self.accumulator("open", Value::bool(true)));
        self.provided(clauses, &mut |this| this.take(&open, sink, then))?;
        self.when(open, |this| {
            this.value_or_unit(otherwise).map(|value| this.deliver(sink, value))
        })?;
        self.collect(sink)
    }

    /// Takes a branch, and closes those after it.
    fn take(&mut self, open: &Value, sink: Sink, body: &Expr) -> Flow<()> {
        self.assign(open, Value::bool(false));
        self.value(body).map(|value| self.deliver(sink, value))
    }

    fn choose(&mut self, of: &Expr, arms: &[Arm]) -> Flow {
        let place = self.place(of)?;
        let subject = self.subject(place, arms.iter().map(|arm| &arm.pattern));
        let sink = self.sink();
        match self.arms(&subject, arms, sink) {
            Err(Stop::Error(error)) => Err(Stop::Error(error)),
            _ => self.collect(sink),
        }
    }

    /// The arms are exhaustive, so the last needs no test.
    fn arms(&mut self, subject: &Value, arms: &[Arm], sink: Sink) -> Flow<()> {
        let [arm, rest @ ..] = arms else { return Ok(()) };
        if arm.guard.is_empty() {
            let (test, captures) = self.test(&arm.pattern, subject)?;
            let (then, _) = self.nested(|this| {
                this.bind(captures);
                this.value(&arm.body).map(|value| this.deliver(sink, value))
            })?;
            if rest.is_empty() || test.known() == Some(1) {
                self.block.extend(then);
            } else {
                let (otherwise, _) = self.nested(|this| this.arms(subject, rest, sink))?;
                self.emit(Stmt::If(test, then, otherwise));
            }
            return Ok(());
        }
        // A guard is tried for each alternative that matches.
        let cases = if let Pat::Or(cases) = arm.pattern {
            cases
        } else {
            std::slice::from_ref(&arm.pattern)
        };
        let subject = &self.pin_place(subject.clone());
        let open = self.accumulator("open", Value::bool(true));
        for (index, case) in cases.iter().enumerate() {
            let (test, captures) = self.test(case, subject)?;
            let test = if index == 0 { test } else { open.clone().op(Op::And, test) };
            self.when(test, |this| {
                this.bind(captures);
                this.provided(arm.guard, &mut |this| this.take(&open, sink, &arm.body))
            })?;
        }
        self.when(open, |this| this.arms(subject, rest, sink))
    }

    fn repeat(&mut self, name: &'static str, clauses: &[Clause], body: &Expr) -> Flow {
        let (label, sink) = (self.label(), self.sink());
        let round = |this: &mut Self| {
            for clause in clauses {
                let (test, captures) = this.clause(clause)?;
                this.emit(Stmt::If(test.not(), vec![Stmt::Break(label)], Block::new()));
                this.bind(captures);
            }
            this.value(body).map(drop)
        };
        let (body, _) =
            self.nested(|this| this.inside(Exit { name, label, is_loop: true, sink }, round))?;
        self.emit(Stmt::Loop { label, counter: None, body });
        if clauses.is_empty() { self.collect(sink) } else { Ok(Value::unit()) }
    }

    fn attempt(&mut self, of: &Expr, from: usize, line: u32) -> Flow {
        let value = self.value(of)?;
        let value = self.simple(value);
        let success = self.success(&value.ty);
        let (failure, returned) = (1 - success, self.ty(self.result));
        self.when(value.is(failure), |this| {
            let mut error = Vec::from_iter((success == 0).then(|| value.payload(failure).field(0)));
            if let Some(wanted) = returned.variant(failure).fields().first() {
                error = vec![match this.callee(from) {
                    Resolved::Function(from) => this.call_with(from, error, line)?,
                    _ => error.remove(0).convert(&wanted.ty),
                }];
            }
            this.leave(Value::variant(&returned, failure, error)).map(drop)
        })?;
        Ok(value.payload(success).field(0))
    }
}
