//! The methods that run an iterator.

use super::Iter;
use crate::ir::{Op, Stmt, Type, Value};
use crate::lower::call::Closure;
use crate::lower::emit::number;
use crate::lower::order::By;
use crate::lower::{Flow, Lower};
use crate::syntax::Expr;

impl Lower<'_> {
    pub(in crate::lower) fn consume(
        &mut self,
        of: &Expr,
        name: &str,
        arguments: &[Expr],
        ty: &Type,
        line: u32,
    ) -> Flow {
        if name == "contains" {
            return self.range_contains(of, &arguments[0]);
        }
        let iterator = self.iterator(of)?;
        if let "any" | "all" | "position" | "find" = name {
            let test = self.closure(&arguments[0])?;
            return self.search(&iterator, name, &test, ty);
        }
        self.charge(iterator.count.clone(), line);
        let closure = arguments.last().map(|last| self.closure(last)).transpose()?;
        let start = match (name, ty) {
            ("sum", Type::Float(_)) => Value::float(ty, -0.0),
            ("product", Type::Float(_)) => Value::float(ty, 1.0),
            ("sum" | "count", _) => Value::scalar(ty, 0),
            ("product", _) => Value::scalar(ty, 1),
            ("fold", _) => self.value(&arguments[0]).and_then(|start| self.coerce(start, ty))?,
            ("for_each", _) => Value::unit(),
            ("reduce" | "min_by" | "max_by", _) => Value::variant(ty, 0, Vec::new()),
            _ => return self.extreme(&iterator, name.starts_with("min"), closure, ty),
        };
        let total = self.accumulator("total", start);
        self.run(&iterator, None, |this, _, element| {
            let next = match (name, &closure) {
                ("sum", _) => this.arithmetic(Op::Add, &total, &element, line),
                ("product", _) => this.arithmetic(Op::Mul, &total, &element, line),
                ("fold", Some(closure)) => this.apply(closure, vec![total.clone(), element])?,
                ("reduce", Some(closure)) => {
                    let (so_far, element) =
                        (total.payload(1).field(0), this.pin("element", element));
                    let reduced =
                        |this: &mut Self| this.apply(closure, vec![so_far, element.clone()]);
                    let next = this.branch(total.is(1), reduced, |_| Ok(element.clone()))?;
                    this.wrap(ty, 1, next)?
                }
                ("min_by" | "max_by", Some(order)) => {
                    let (so_far, element) =
                        (total.payload(1).field(0), this.copy("element", element));
                    let replaces = this.lazy(Op::Or, total.is(0), |this| {
                        let order = this.apply(order, vec![so_far.address(), element.address()])?;
                        let greater = this.simple(order).is(2);
                        Ok(if name == "min_by" { greater } else { greater.not() })
                    })?;
                    replaces.select(this.wrap(ty, 1, element)?, total.clone())
                }
                (_, Some(closure)) => this.apply(closure, vec![element])?,
                _ => total.clone().op(Op::Add, Value::usize(1)),
            };
            let next = this.coerce(next, ty)?;
            this.assign(&total, next);
            Ok(())
        })?;
        Ok(total)
    }

    fn search(&mut self, iterator: &Iter, name: &str, test: &Closure, ty: &Type) -> Flow {
        let nothing = if *ty == Type::Bool {
            Value::bool(name == "all")
        } else {
            Value::variant(ty, 0, Vec::new())
        };
        let found = self.accumulator("found", nothing);
        let passed = (name == "position").then(|| self.accumulator("passed", Value::usize(0)));
        self.run(iterator, None, |this, label, element| {
            let (argument, answer) = match &passed {
                Some(passed) => (element, Value::variant(ty, 1, vec![passed.clone()])),
                None if name == "find" => {
                    let element = this.copy("element", element);
                    (element.address(), this.wrap(ty, 1, element)?)
                }
                None => (element, Value::bool(name == "any")),
            };
            let holds = this.apply(test, vec![argument])?;
            let stop = vec![Stmt::Assign(found.clone(), answer), Stmt::Break(label)];
            this.emit(Stmt::If(if name == "all" { holds.not() } else { holds }, stop, Vec::new()));
            if let Some(passed) = &passed {
                this.assign(passed, passed.clone().op(Op::Add, Value::usize(1)));
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// The first of the least elements, or the last of the greatest.
    fn extreme(&mut self, iterator: &Iter, least: bool, key: Option<Closure>, ty: &Type) -> Flow {
        let best = self.accumulator("best", Value::variant(ty, 0, Vec::new()));
        let (position, mut record) = (self.block.len(), None);
        self.run(iterator, None, |this, _, element| {
            let element = this.copy("element", element);
            let key = match &key {
                Some(key) => this.apply(key, vec![element.address()])?.peeled(),
                None => element.peeled(),
            };
            if matches!(key.ty, Type::Slice(_)) {
                return Err(this.unsupported("a slice as what is least or greatest"));
            }
            let key = this.simple(key);
            let record = record.insert(this.temporary("record", key.ty.clone(), true));
            let op = if least { Op::Lt } else { Op::Ge };
            let better =
                this.lazy(Op::Or, best.is(0), |this| this.ordered_by(By::Ord, op, &key, record))?;
            let keep = vec![
                Stmt::Assign(record.clone(), key),
                Stmt::Assign(best.clone(), this.wrap(ty, 1, element)?),
            ];
            this.emit(Stmt::If(better, keep, Vec::new()));
            Ok(())
        })?;
        if let Some(record) = record {
            self.block.insert(position, Stmt::Let(number(&record), None));
        }
        Ok(best)
    }

    fn range_contains(&mut self, range: &Expr, item: &Expr) -> Flow {
        let (start, end, inclusive) = self.ends(range)?;
        let (start, end) =
            (start.map(|start| self.pin("start", start)), end.map(|end| self.pin("end", end)));
        let item = self.value(item)?.peeled();
        if !item.ty.is_scalar() {
            return Err(self.unsupported(format!("the order of `{}`", item.ty)));
        }
        let item = self.simple(item);
        let ends = [(Op::Ge, start), (if inclusive { Op::Le } else { Op::Lt }, end)];
        let tests =
            ends.into_iter().filter_map(|(op, end)| Some(item.clone().op(op, end?.peeled())));
        Ok(tests.fold(Value::bool(true), |all, test| all.op(Op::And, test)))
    }
}
