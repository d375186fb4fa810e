//! The most that a loop can take from the budget, in terms that are known before it starts.
//!
//! A loop whose whole cost the budget covers needs no check inside it.

use std::collections::HashMap;

use super::{Block, Code, Function, Kind, Op, Stmt, Type, Value};

/// What a counted loop's rounds take from the budget.
pub struct Cost {
    /// An upper bound, which saturates.
    pub rounds: Value,
    /// The statements of the loop, with those of the functions that it calls.
    pub statements: usize,
}

/// The cost of `count` runs of `body`, whose counter is that local of `function`. None if the body
/// has a loop whose length is not bounded from outside.
pub fn loop_cost(
    all: &[Function],
    function: &Function,
    (counter, count): &(usize, Value),
    body: &Block,
) -> Option<Cost> {
    let bounds = HashMap::from([(*counter, Some(count.clone()))]);
    let mut walk = Walk { all, function, bounds, statements: 0 };
    let rounds = product(count.clone(), walk.block(body)?);
    Some(Cost { rounds, statements: walk.statements })
}

struct Walk<'a> {
    all: &'a [Function],
    function: &'a Function,
    /// For each local that is declared inside the loop, or in a function that the loop calls: the
    /// most that it is, or that its length is.
    bounds: HashMap<usize, Option<Value>>,
    statements: usize,
}

impl Walk<'_> {
    fn block(&mut self, block: &Block) -> Option<Value> {
        block
            .iter()
            .try_fold(Value::usize(0), |total, each| Some(sum(total, self.statement(each)?)))
    }

    fn statement(&mut self, statement: &Stmt) -> Option<Value> {
        self.statements += 1;
        match statement {
            Stmt::Charge(rounds, _) => self.bound(rounds),
            Stmt::If(_, then, otherwise) => Some(sum(self.block(then)?, self.block(otherwise)?)),
            Stmt::Scope { body, .. } => self.block(body),
            Stmt::Loop { counter: None, .. } => None,
            Stmt::Loop { counter: Some((counter, count)), body, .. } => {
                let count = self.bound(count);
                self.bounds.insert(*counter, count.clone());
                let round = self.block(body)?;
                if round.known() == Some(0) { Some(round) } else { Some(product(count?, round)) }
            }
            Stmt::Call { function, arguments, result } => {
                self.bounds.insert(*result, None);
                let function = &self.all[*function];
                let Code::Block(body) = &function.code else { return Some(Value::usize(0)) };
                let bounds = arguments.iter().map(|each| self.bound(each)).enumerate().collect();
                let mut callee = Walk { function, bounds, ..*self };
                let rounds = callee.block(body);
                self.statements = callee.statements;
                rounds
            }
            Stmt::Let(local, value) => {
                self.bounds.insert(*local, value.as_ref().and_then(|value| self.bound(value)));
                Some(Value::usize(0))
            }
            Stmt::Assign(..)
            | Stmt::Note(_)
            | Stmt::Break(_)
            | Stmt::Continue(_)
            | Stmt::Return(_)
            | Stmt::Fail(_)
            | Stmt::Send { .. } => Some(Value::usize(0)),
        }
    }

    /// The most that an unsigned number is, or that a slice's length is, as a `usize`.
    fn bound(&self, value: &Value) -> Option<Value> {
        let is_slice = matches!(&value.ty, Type::Ref(to) if matches!(**to, Type::Slice(_)));
        if !is_slice && !matches!(value.ty, Type::Int(int) if !int.signed) {
            return None;
        }
        match &*value.kind {
            Kind::Constant(..) if !is_slice => Some(value.clone().convert(&Type::USIZE)),
            Kind::Local(local) if self.function.locals[*local].mutable => None,
            Kind::Local(local) => match self.bounds.get(local) {
                Some(bound) => bound.clone(),
                None if is_slice => Some(value.deref().length()),
                None => Some(value.clone().convert(&Type::USIZE)),
            },
            Kind::Length(of) | Kind::Slice { length: of, .. } => self.bound(of),
            Kind::Convert(of) if !is_slice && matches!(of.ty, Type::Int(_)) => self.bound(of),
            // A subtraction that would wrap has failed before its value is used.
            Kind::Binary(Op::Sub | Op::Div, of, _) | Kind::Binary(Op::Rem, _, of) => self.bound(of),
            Kind::Intrinsic(name, of) if name == "range_count" => self.bound(&of[1]),
            Kind::Intrinsic(name, of) if name == "lesser" => {
                match (self.bound(&of[0]), self.bound(&of[1])) {
                    (Some(first), Some(second)) => Some(first.min(second)),
                    (first, second) => first.or(second),
                }
            }
            _ => None,
        }
    }
}

fn sum(left: Value, right: Value) -> Value {
    match (left.known(), right.known()) {
        (Some(0), _) => right,
        (_, Some(0)) => left,
        (Some(left), Some(right)) => saturated(left + right),
        _ => Value::intrinsic(&Type::USIZE, "rounds_and", &[left, right]),
    }
}

fn product(left: Value, right: Value) -> Value {
    match (left.known(), right.known()) {
        (_, Some(0)) => right,
        (_, Some(1)) => left,
        (Some(left), Some(right)) => saturated(left.saturating_mul(right)),
        _ => Value::intrinsic(&Type::USIZE, "rounds_times", &[left, right]),
    }
}

fn saturated(rounds: i128) -> Value {
    Value::scalar(&Type::USIZE, rounds.min(u64::MAX.into()))
}
