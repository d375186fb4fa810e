//! Rust's coercions, and values that come from one of several branches.

use super::emit::number;
use super::place::elements;
use super::{Flow, Lower, Stop};
use crate::ir::{Kind, Stmt, Type, Value};

/// Where branches leave their value. Its type is settled once all of them are lowered.
#[derive(Clone, Copy)]
pub(super) struct Sink {
    local: usize,
    /// Where its declaration goes.
    position: usize,
}

impl Lower<'_> {
    pub(super) fn coerce(&self, value: Value, to: &Type) -> Flow {
        let from = value.ty.clone();
        coerced(value, to).ok_or_else(|| self.unsupported(format!("`{from}` as `{to}`")))
    }

    pub(super) fn sink(&mut self) -> Sink {
        let local = number(&self.temporary("value", Type::Bool, false));
        Sink { local, position: self.block.len() }
    }

    pub(super) fn deliver(&mut self, sink: Sink, value: Value) {
        self.assign(&Value::new(value.ty.clone(), Kind::Local(sink.local)), value);
    }

    /// Declares the sink before the branches, and gives its value.
    pub(super) fn collect(&mut self, sink: Sink) -> Flow {
        let mut values = Vec::new();
        self.deliveries(sink, |_, value| values.push(value.clone()));
        let takes_all =
            |ty: &&Type| values.iter().all(|value| coerced(value.clone(), ty).is_some());
        let mut types: Vec<Type> = values.iter().map(|value| value.ty.clone()).collect();
        let sequence = elements(&values.first().ok_or(Stop::Diverged)?.peeled());
        types.extend(sequence.map(|all| all.ty.element().clone().slice().reference()));
        let Some(ty) = types.iter().find(takes_all) else {
            return Err(self
                .unsupported(format!("branches that only agree once `{}` is coerced", types[0])));
        };
        let result = Value::new(ty.clone(), Kind::Local(sink.local));
        self.deliveries(sink, |place, value| {
            *place = result.clone();
            *value = coerced(value.clone(), ty).unwrap_or_else(|| value.clone());
        });
        self.locals[sink.local].ty = ty.clone();
        self.block.insert(sink.position, Stmt::Let(sink.local, None));
        Ok(result)
    }

    fn deliveries(&mut self, sink: Sink, mut visit: impl FnMut(&mut Value, &mut Value)) {
        for statement in &mut self.block[sink.position..] {
            statement.walk(&mut |statement| match statement {
                Stmt::Assign(place, value) if matches!(*place.kind, Kind::Local(n) if n == sink.local) => {
                    visit(place, value);
                }
                _ => {}
            });
        }
    }

    /// One of two values, each of which may need statements.
    pub(super) fn branch(
        &mut self,
        test: Value,
        then: impl FnOnce(&mut Self) -> Flow,
        otherwise: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        let sink = self.sink();
        let (mut first, a) = self.nested(then)?;
        let (mut second, b) = self.nested(otherwise)?;
        if let (Some(a), Some(b), true) = (&a, &b, first.is_empty() && second.is_empty())
            && a.ty == b.ty
            && (a.ty.is_scalar() || a.ty.is_empty())
        {
            return Ok(test.select(a.clone(), b.clone()));
        }
        for (block, value) in [(&mut first, a), (&mut second, b)] {
            let place = |value: &Value| Value::new(value.ty.clone(), Kind::Local(sink.local));
            block.extend(value.map(|value| Stmt::Assign(place(&value), value)));
        }
        self.emit(Stmt::If(test, first, second));
        self.collect(sink)
    }
}

fn coerced(value: Value, to: &Type) -> Option<Value> {
    match (&value.ty, to) {
        (from, to) if from == to => Some(value),
        (Type::Ref(_), Type::Ref(target)) => {
            let place = value.deref();
            if matches!(place.ty, Type::Ref(_)) {
                return coerced(place, to);
            }
            let all =
                elements(&place).filter(|all| **target == all.ty.element().clone().slice())?;
            Some(all.part(Value::usize(0), all.length()).address())
        }
        (Type::Record(from), Type::Record(target))
            if from.name.is_empty() && target.name.is_empty() =>
        {
            let fields = target.fields.iter().enumerate().take(from.fields.len());
            let fields = fields.map(|(index, field)| coerced(value.field(index), &field.ty));
            Some(Value::tuple(fields.collect::<Option<_>>()?)).filter(|tuple| tuple.ty == *to)
        }
        _ => None,
    }
}
