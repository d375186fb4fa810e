//! Calls of device functions and of closures.

use super::builtin::is_ordering;
use super::emit::number;
use super::{Binding, Flow, Lower, Scope, Stop, evaluate};
use crate::ir::{Stmt, Type, Value};
use crate::syntax::{Description, Expr, Fact, Pat, Resolved, Source};

/// A closure, and the names that it sees.
#[derive(Clone)]
pub(super) struct Closure {
    parameters: &'static [Pat],
    body: &'static Expr,
    scope: Scope,
}

impl Lower<'_> {
    pub(super) fn call(
        &mut self,
        callee: Resolved,
        method: bool,
        chosen: Option<usize>,
        arguments: &[Expr],
        ty: &Type,
        line: u32,
    ) -> Flow {
        let (chosen, types, imports) = match chosen.map(|fact| &self.source.facts[fact]) {
            None => (None, None, None),
            Some(&Fact::Path(path)) => (Some(path), None, None),
            Some(&Fact::Method(types, imports)) => (None, Some(types), imports),
            _ => unreachable!("the front end numbers a call's fact"),
        };
        let description = match callee {
            Resolved::Function(description) => description,
            Resolved::Builtin(_) if let Some(path) = chosen.filter(|it| !is_builtin(it)) => {
                return Err(self.hidden_by(path));
            }
            Resolved::Builtin(name) if !method && is_ordering(name) => {
                return Err(self
                    .unsupported(format!("`{name}` by its path, in the place of `x.{name}(…)`")));
            }
            Resolved::Builtin(name) => return self.call_builtin(name, arguments, ty, line),
            Resolved::Imported(path) => {
                let name = standard(path()).ok_or_else(|| {
                    self.unsupported(format!("`{}`, a function without `#[device]`", path()))
                })?;
                return self.call_builtin(name, arguments, ty, line);
            }
        };
        let source = evaluate(description).map_err(Stop::Error)?;
        if let Some(path) = chosen.filter(|path| *path != source.instance.path) {
            return Err(self.hidden_by(path));
        }
        if source.instance.signature.is_some_and(|own| method && types != Some(own)) {
            return Err(self.hidden_by(source.tree.name));
        }
        if method && !matches!(source.tree.parameters, [(Pat::Bind { name: "self", .. }, _), ..]) {
            return Err(self.hidden_by(source.tree.name));
        }
        if let Some(path) =
            imports.and_then(|it| self.source.instance.may_lack_trait_of(&source.instance, it))
        {
            return Err(self.refused(format!(
                "calls `{}` of `{path}`, which may not be in scope there: put `#[device]` on the trait's definition, and import it",
                source.tree.name
            )));
        }
        let function = self.lower_callee(&source, line)?;
        let arguments = match arguments {
            [receiver, rest @ ..] if method => {
                let receiver = self.place_for(receiver, source.tree.changes_self)?;
                let wanted = self.all.program.functions[function].locals[0].ty.clone();
                let receiver = self.adjust(receiver, &wanted, source.tree.changes_self)?;
                self.after(Some(receiver), rest)?
            }
            _ => self.after(None, arguments)?,
        };
        let result = self.invoke(function, arguments)?;
        self.result_of(source.tree.name, result, ty)
    }

    fn call_builtin(
        &mut self,
        name: &'static str,
        arguments: &[Expr],
        ty: &Type,
        line: u32,
    ) -> Flow {
        let result = self.builtin(name, arguments, ty, line)?;
        self.result_of(name, result, ty)
    }

    /// A method is found by its name. If rustc inferred another type, it found another method.
    fn result_of(&self, name: &str, result: Value, ty: &Type) -> Flow {
        self.coerce(result, ty).map_err(|_| self.hidden_by(name))
    }

    pub(super) fn hidden_by(&self, function: &str) -> Stop {
        self.unsupported(format!("a `{function}` that hides the device's own"))
    }

    pub(super) fn call_with(
        &mut self,
        description: &Description,
        arguments: Vec<Value>,
        line: u32,
    ) -> Flow {
        let function = self.lower_callee(&evaluate(description).map_err(Stop::Error)?, line)?;
        self.invoke(function, arguments)
    }

    fn lower_callee(&mut self, source: &Source, line: u32) -> Flow<usize> {
        let site = self.site(line);
        self.all.function(source, Some(site), self.linker).map_err(Stop::Error)
    }

    fn invoke(&mut self, function: usize, arguments: Vec<Value>) -> Flow {
        let callee = &self.all.program.functions[function];
        let arguments = arguments.into_iter().zip(&callee.locals);
        let arguments = arguments.map(|(argument, parameter)| self.coerce(argument, &parameter.ty));
        let arguments = arguments.collect::<Flow<_>>()?;
        let result = self.temporary("result", callee.result.clone(), false);
        self.emit(Stmt::Call { function, arguments, result: number(&result) });
        Ok(result)
    }

    /// Dereferences and borrows a method's receiver until it is what the method takes.
    pub(super) fn adjust(&mut self, receiver: Value, wanted: &Type, mutable: bool) -> Flow {
        match (wanted, &receiver.ty) {
            (wanted, ty) if wanted == ty => Ok(receiver),
            (Type::Ref(to), ty) if **to == *ty => Ok(self.borrow(receiver, mutable)),
            (_, Type::Ref(_)) => self.adjust(receiver.deref(), wanted, mutable),
            (_, ty) => Err(self.unsupported(format!("`{ty}` as `{wanted}`"))),
        }
    }

    pub(super) fn closure(&mut self, expr: &Expr) -> Flow<Closure> {
        match *expr {
            Expr::Closure { parameters, moved, body } => {
                let mut scope = self.scope.clone();
                for &name in moved {
                    if let Ok(Binding::Value(variable)) = self.lookup(name)
                        && self.locals[number(&variable)].mutable
                    {
                        let own = self.variable(name, variable.ty.clone(), true);
                        self.emit(Stmt::Let(number(&own), Some(variable)));
                        scope.push((name, Binding::Value(own)));
                    }
                }
                Ok(Closure { parameters, body, scope })
            }
            Expr::Local(name) if let Binding::Closure(closure) = self.lookup(name)? => Ok(closure),
            _ => Err(self.unsupported("something other than a closure as a function")),
        }
    }

    /// Spells out a closure's body, here.
    pub(super) fn apply(&mut self, closure: &Closure, arguments: Vec<Value>) -> Flow {
        let outer = std::mem::replace(&mut self.scope, closure.scope.clone());
        let flow = (closure.parameters.iter().zip(&arguments))
            .try_for_each(|(pattern, argument)| self.bind_irrefutable(pattern, argument))
            .and_then(|()| self.value(closure.body));
        self.scope = outer;
        flow
    }
}

/// Whether rustc's name for a function is one of the standard library's, or of this crate's.
fn is_builtin(path: &str) -> bool {
    let owner = path.split_once(" as ").map_or(path, |(_, implemented)| implemented);
    ["core::", "std::", "warpgrain_kernels::"].iter().any(|known| owner.starts_with(known))
}

/// The builtin that a function of the standard library is.
fn standard(path: &str) -> Option<&'static str> {
    Some(match path.split('<').next()? {
        "core::cmp::min" => "std::min",
        "core::cmp::max" => "std::max",
        "core::mem::swap" => "std::swap",
        "core::mem::replace" => "std::replace",
        "core::array::from_fn" => "std::from_fn",
        _ => return None,
    })
}
