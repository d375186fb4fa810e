//! Turns a device function's syntax tree into [IR](crate::ir).
//!
//! rustc has accepted the function, so this checks nothing that rustc checks. It works types out
//! from the leaves up, and asks the function's facts where that is not enough.

mod builtin;
mod call;
mod coerce;
mod constant;
mod control;
mod emit;
mod equality;
mod expr;
mod flatten;
mod iterator;
mod operator;
mod order;
mod pattern;
mod place;

use std::collections::HashMap;

use crate::grain::{Destination, Fault, FaultCause, TypeInfo};
use crate::ir::{Block, Code, Function, Kind, Local, Program, Type, Value};
use crate::syntax::{Body, Description, Instance, Pat, Resolved, Source};

/// Gives numbers to what handlers name, while they are printed.
pub trait Linker {
    /// The number to pass to `wg::Turn::send`.
    fn destination(&mut self, to: &Destination) -> u32;

    /// The destination of a turn's [`Wish`](crate::runtime::Wish), and the words of its key. Only a runtime
    /// has one. The wish is for this method, if that is a constant.
    fn wishes(&mut self, _method: Option<u32>) -> Option<(u32, usize)> {
        None
    }

    /// The destination by which a turn deletes its grain. Only a runtime has one.
    fn deletion(&mut self) -> Option<u32> {
        None
    }

    /// Notes what a turn does that only a runtime has. Returns whether this is one.
    fn allows(&mut self, _what: Ability) -> bool {
        false
    }

    /// The number to pass to `wg::Turn::table`.
    fn table(&mut self, name: &'static str, row: TypeInfo) -> u32;
}

/// See [`Linker::allows`]. The numbers are those of destinations.
#[derive(Clone, Copy, Debug)]
pub enum Ability {
    /// It offers on this board.
    Offer(u32),
    /// It reads a space or a board.
    Read,
    /// It reads the total of this method.
    Total(u32),
    /// It makes a new key.
    NewKey,
}

/// Why a handler cannot be printed for a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Untranslatable(pub(crate) String);

/// Half of what CUDA gives a thread, which leaves room for the functions that this one calls.
const MAX_FRAME_BYTES: usize = 256 << 10;

/// A file and a line.
type Site = (&'static str, u32);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    name: &'static str,
    place: (&'static str, u32, u32),
    instance: Instance,
    caller: Option<Site>,
}

/// A program, and what has been lowered into it.
#[derive(Default)]
pub(crate) struct Lowered {
    pub program: Program,
    done: HashMap<Identity, usize>,
    under_way: Vec<Identity>,
}

impl Lowered {
    /// Lowers a function and all that it calls, and gives its number.
    pub fn add(
        &mut self,
        entry: Resolved,
        linker: &mut dyn Linker,
    ) -> Result<usize, Untranslatable> {
        let Resolved::Function(description) = entry else {
            return Err(Untranslatable("only a `#[device]` function can be translated".into()));
        };
        self.under_way.clear();
        self.function(&evaluate(description)?, None, linker)
    }

    fn function(
        &mut self,
        source: &Source,
        caller: Option<Site>,
        linker: &mut dyn Linker,
    ) -> Result<usize, Untranslatable> {
        let (tree, instance) = (source.tree, source.instance.clone());
        let identity = Identity { name: tree.name, place: tree.place, instance, caller: None };
        if self.under_way.contains(&identity) {
            let (name, (file, line, _)) = (tree.name, tree.place);
            return Err(Untranslatable(format!(
                "`{name}` at {file}:{line} ends up calling itself, and a device cannot run \
                 recursion: write a loop, with a `FixedVec` as its stack"
            )));
        }
        let caller = caller.filter(|_| tree.tracks_caller);
        let key = Identity { caller, ..identity.clone() };
        if let Some(&number) = self.done.get(&key) {
            return Ok(number);
        }
        self.under_way.push(identity);
        let (locals, block, scope, exits) = Default::default();
        let lower = Lower {
            all: self,
            linker,
            source,
            caller,
            locals,
            block,
            scope,
            exits,
            labels: 0,
            result: tree.result,
        };
        let function = lower.function()?;
        self.under_way.pop();
        self.program.functions.push(function);
        self.done.insert(key, self.program.functions.len() - 1);
        Ok(self.program.functions.len() - 1)
    }
}

/// A description evaluates the function's constants, and `Default::default()` may panic.
fn evaluate(description: &Description) -> Result<Source, Untranslatable> {
    crate::cpu::guard(u64::MAX, || description.source())
        .map_err(|fault| Untranslatable(format!("a handler's constant has no value: {fault}")))
}

/// A variable's name without the mark of the macro that wrote it.
fn spelled(name: &str) -> &str {
    name.split('#').next().unwrap_or(name)
}

fn snake_case(name: &str) -> String {
    name.chars()
        .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()))
        .collect()
}

/// Why lowering an expression gave no value.
enum Stop {
    /// Control never comes out of it, so what follows is left out.
    Diverged,
    Error(Untranslatable),
}

type Flow<T = Value> = Result<T, Stop>;

/// What a name stands for. Closures and iterators are spelled out where they are used.
#[derive(Clone)]
enum Binding {
    Value(Value),
    Closure(call::Closure),
    Iterator(iterator::Iter),
}

type Scope = Vec<(&'static str, Binding)>;

/// One function while it is lowered.
struct Lower<'a> {
    all: &'a mut Lowered,
    linker: &'a mut dyn Linker,
    source: &'a Source,
    /// Where faults are reported, for a function that tracks its caller.
    caller: Option<Site>,
    locals: Vec<Local>,
    /// The innermost block so far.
    block: Block,
    scope: Scope,
    exits: Vec<control::Exit>,
    labels: usize,
    /// The number of the type that the innermost function or closure returns.
    result: usize,
}

impl Lower<'_> {
    fn function(mut self) -> Result<Function, Untranslatable> {
        let tree = self.source.tree;
        let parameters: Vec<Value> = (tree.parameters.iter())
            .map(|(pattern, ty)| match *pattern {
                Pat::Bind { name, by_ref: false, mutable, and: None } => {
                    let parameter = self.variable(name, self.ty(*ty), mutable);
                    self.scope.push((name, Binding::Value(parameter.clone())));
                    parameter
                }
                _ => self.variable("argument", self.ty(*ty), true),
            })
            .collect();
        let code = match tree.body {
            Body::Cuda(text) => Code::Cuda(text),
            Body::Rust(body) => {
                let flow = (tree.parameters.iter().zip(&parameters))
                    .filter(|((pattern, _), _)| {
                        !matches!(pattern, Pat::Bind { by_ref: false, and: None, .. })
                    })
                    .try_for_each(|((pattern, _), value)| self.bind_irrefutable(pattern, value))
                    .and_then(|()| self.value(body))
                    .and_then(|value| self.leave(value));
                if let Err(Stop::Error(error)) = flow {
                    return Err(error);
                }
                self.block.iter_mut().for_each(|each| each.walk(&mut flatten::lift_check));
                Code::Block(std::mem::take(&mut self.block))
            }
        };
        let frame: usize = self.locals.iter().map(|local| local.ty.size()).sum();
        if frame > MAX_FRAME_BYTES {
            let (name, (file, line, _)) = (tree.name, tree.place);
            return Err(Untranslatable(format!(
                "the variables of `{name}` at {file}:{line} take {frame} bytes, and the limit is \
                 {MAX_FRAME_BYTES}: borrow large values, or keep them in a constant or a table"
            )));
        }
        // The owner of a free function is the type of the same name.
        let owner = self.source.instance.owner.split('<').next().unwrap_or_default();
        let owner = owner.rsplit([':', '&', ' ']).next().unwrap_or_default();
        let name = if owner == tree.name {
            owner.to_owned()
        } else {
            format!("{}_{}", snake_case(owner), tree.name)
        };
        let result = self.ty(tree.result);
        Ok(Function { name, parameters: parameters.len(), locals: self.locals, result, code })
    }

    fn ty(&self, number: usize) -> Type {
        self.source.types[number].clone()
    }

    fn callee(&self, number: usize) -> Resolved {
        self.source.callees[number]
    }

    fn variable(&mut self, name: &'static str, ty: Type, mutable: bool) -> Value {
        self.locals.push(Local {
            name: spelled(name),
            ty: ty.clone(),
            mutable,
            temporary: false,
            hoisted: false,
        });
        Value::new(ty, Kind::Local(self.locals.len() - 1))
    }

    fn lookup(&self, name: &str) -> Flow<Binding> {
        let innermost = || self.scope.iter().rev();
        let found = innermost()
            .find(|(known, _)| *known == name)
            .or_else(|| innermost().find(|(known, _)| spelled(known) == spelled(name)));
        found
            .map(|(_, binding)| binding.clone())
            .ok_or_else(|| self.unsupported(format!("the name `{name}`")))
    }

    fn site(&self, line: u32) -> Site {
        self.caller.unwrap_or((self.source.tree.place.0, line))
    }

    /// The number of a fault at a line of this function.
    fn fault(&mut self, cause: FaultCause, line: u32) -> usize {
        let (file, line) = self.site(line);
        let (fault, faults) =
            (Fault { cause, file: file.into(), line }, &mut self.all.program.faults);
        faults.iter().position(|known| *known == fault).unwrap_or_else(|| {
            faults.push(fault);
            faults.len() - 1
        })
    }

    /// For the little that the macros cannot refuse, since it takes types to see it.
    fn unsupported(&self, what: impl std::fmt::Display) -> Stop {
        self.refused(format!("uses {what}, which a device cannot run"))
    }

    fn refused(&self, why: String) -> Stop {
        let (name, (file, line, _)) = (self.source.tree.name, self.source.tree.place);
        Stop::Error(Untranslatable(format!(
            "`{name}` at {file}:{line} {why}: see docs/handlers.md"
        )))
    }
}
