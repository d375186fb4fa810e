//! Functions and their statements.

use super::{Type, Value};
use crate::grain::Fault;

/// Functions, each after those that it calls, and the faults that they can end in.
#[derive(Default)]
pub struct Program {
    pub functions: Vec<Function>,
    pub faults: Vec<Fault>,
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// The parameters are the first locals.
    pub parameters: usize,
    pub locals: Vec<Local>,
    pub result: Type,
    pub code: Code,
}

#[derive(Clone)]
pub enum Code {
    Block(Block),
    Cuda(&'static str),
}

#[derive(Clone)]
pub struct Local {
    pub name: &'static str,
    pub ty: Type,
    pub mutable: bool,
    /// Whether it holds an intermediate value, and not one of the user's variables.
    pub temporary: bool,
    /// Whether it lives as long as its function: a reference to it may leave its block.
    pub hoisted: bool,
}

pub type Block = Vec<Stmt>;

/// A `usize` numbers a local, a function, a label or a fault.
#[derive(Clone)]
pub enum Stmt {
    Let(usize, Option<Value>),
    Assign(Value, Value),
    /// Has the turn note what a place holds, which may be a part of the state.
    Note(Value),
    /// Declares `result`, and fills it.
    Call {
        function: usize,
        arguments: Vec<Value>,
        result: usize,
    },
    If(Value, Block, Block),
    /// With a `counter`, that local counts from zero up to the value, which does not change.
    Loop {
        label: usize,
        counter: Option<(usize, Value)>,
        body: Block,
    },
    /// A block that `Break` can leave.
    Scope {
        label: usize,
        body: Block,
    },
    Break(usize),
    Continue(usize),
    Return(Value),
    Fail(usize),
    /// Takes rounds from the loop budget, or fails.
    Charge(Value, usize),
    Send {
        turn: Value,
        to: Value,
        key: Value,
        message: Value,
    },
}

impl Stmt {
    /// This statement and all those inside it.
    pub fn flattened(&self) -> Vec<&Stmt> {
        let inner = match self {
            Self::If(_, then, otherwise) => [&then[..], otherwise],
            Self::Loop { body, .. } | Self::Scope { body, .. } => [&body[..], &[]],
            _ => Default::default(),
        };
        [self].into_iter().chain(inner.into_iter().flatten().flat_map(Self::flattened)).collect()
    }

    /// Calls `visit` on this statement and all those inside it.
    pub fn walk(&mut self, visit: &mut impl FnMut(&mut Stmt)) {
        visit(self);
        match self {
            Self::If(_, then, otherwise) => {
                then.iter_mut().chain(otherwise).for_each(|inner| inner.walk(visit));
            }
            Self::Loop { body, .. } | Self::Scope { body, .. } => {
                body.iter_mut().for_each(|inner| inner.walk(visit));
            }
            _ => {}
        }
    }
}
