//! The methods of a `Turn`.

use super::Call;
use crate::ir::{Kind, Op, Stmt, Type, Value};
use crate::lower::{Ability, Flow, Lower};

impl Lower<'_> {
    pub(super) fn turn(&mut self, turn: Value, call: Call<'_>) -> Flow {
        let values = self.after(Some(turn.address()), call.arguments)?;
        if let "neighbours" | "offered" | "total" | "new_key" = call.name {
            return self.ask_runtime(values, call);
        } else if call.name == "offer" {
            let board = self.constant_number(&values[1], call)?;
            self.require(Ability::Offer(board), call)?;
        }
        let mut values = values.into_iter();
        let (turn, named) = (values.next().unwrap_or(turn), values.next());
        match (named, values.next_back()) {
            (None, _) if call.name == "delete" => {
                let to = self.linker.deletion().ok_or_else(|| self.unsupported(call.name))?;
                let to = Value::scalar(&Type::U32, to.into());
                self.emit(Stmt::Send { turn, to, key: Value::unit(), message: Value::unit() });
                Ok(Value::unit())
            }
            (Some(topic), Some(method)) if call.name.ends_with("subscribe") => {
                let number = method.known().map(|number| number as u32);
                let (to, words) =
                    self.linker.wishes(number).ok_or_else(|| self.unsupported(call.name))?;
                let (to, turn) = (Value::scalar(&Type::U32, to.into()), self.simple(turn));
                let key = match words {
                    0 => Value::unit(),
                    _ => self.copy(
                        "key",
                        Value::new(
                            Type::U32.array(words),
                            Kind::Turn("padded_key", turn.clone(), None),
                        ),
                    ),
                };
                let is_wanted = Value::scalar(&Type::U32, (call.name == "subscribe").into());
                let message =
                    Value::new(Type::U32.array(3), Kind::Build(vec![topic, method, is_wanted]));
                self.emit(Stmt::Send { turn, to, key, message });
                Ok(Value::unit())
            }
            (Some(to), Some(message)) => {
                let key = values.next().unwrap_or_else(Value::unit);
                self.emit(Stmt::Send { turn, to, key, message });
                Ok(Value::unit())
            }
            (table, _) => Ok(self
                .copy(call.name, Value::new(call.ty.clone(), Kind::Turn(call.name, turn, table)))),
        }
    }

    fn ask_runtime(&mut self, values: Vec<Value>, call: Call<'_>) -> Flow {
        let (ability, sizes) = match call.name {
            "new_key" => (Ability::NewKey, Vec::new()),
            "total" => (Ability::Total(self.constant_number(&values[1], call)?), Vec::new()),
            _ => (Ability::Read, vec![values[2].ty.size()]),
        };
        self.require(ability, call)?;
        let kind = Kind::Runtime(call.name, sizes, values);
        if call.name != "total" {
            return Ok(self.copy(call.name, Value::new(call.ty.clone(), kind)));
        }
        let rows = call.ty.variant(1).fields()[0].ty.clone().slice().reference();
        let rows = self.copy("total", Value::new(rows, kind)).deref();
        let some = Value::variant(call.ty, 1, vec![rows.index(Value::usize(0))]);
        let is_there = rows.length().op(Op::Ne, Value::usize(0));
        Ok(is_there.select(some, Value::variant(call.ty, 0, Vec::new())))
    }

    fn constant_number(&self, named: &Value, call: Call<'_>) -> Flow<u32> {
        let what = || format!("`{}` of something that is not named as a constant", call.name);
        named.known().map(|number| number as u32).ok_or_else(|| self.unsupported(what()))
    }

    fn require(&mut self, ability: Ability, call: Call<'_>) -> Flow<()> {
        if self.linker.allows(ability) { Ok(()) } else { Err(self.unsupported(call.name)) }
    }
}
