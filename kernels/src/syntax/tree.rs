//! The syntax tree. A `u32` in it is a line, and a `usize` is the number of a type, a callee or a
//! fact in the function's [`Description`](super::Description).

#![allow(missing_docs, reason = "the nodes are named after Rust's own syntax")]

pub use crate::ir::Op;

pub struct Tree {
    pub name: &'static str,
    /// The file, line and column.
    pub place: (&'static str, u32, u32),
    pub tracks_caller: bool,
    /// Whether it takes `&mut self`.
    pub changes_self: bool,
    pub parameters: &'static [(Pat, usize)],
    pub result: usize,
    pub body: Body,
}

pub enum Body {
    Rust(Node),
    Cuda(&'static str),
}

type Node = &'static Expr;
type Nodes = &'static [Expr];
type Name = &'static str;

/// A part of a condition: `let pattern = value`, or a `bool`.
pub type Clause = (Option<&'static Pat>, Expr);

/// A label is empty where there is none.
pub enum Expr {
    /// With the constant's name, if it has one.
    Constant(usize, Name),
    Local(Name),
    Field(Node, Name),
    /// `callee` is for `Index`, and the fact `writer` for `IndexMut`.
    Index {
        of: Node,
        index: Node,
        callee: usize,
        writer: usize,
        line: u32,
    },
    Range {
        start: Option<Node>,
        end: Option<Node>,
        inclusive: bool,
    },
    Ref {
        of: Node,
        mutable: bool,
    },
    Deref(Node),
    Unary {
        negates: bool,
        of: Node,
        callee: usize,
        line: u32,
    },
    Arithmetic {
        op: Op,
        assigns: bool,
        operands: &'static [Expr; 2],
        callee: usize,
        line: u32,
    },
    /// A comparison, `&&` or `||`.
    Test(Op, &'static [Expr; 2]),
    Assign(Node, Node),
    Cast(Node, usize),
    Tuple(Nodes),
    Array(Nodes, usize),
    Repeat(Node, usize),
    /// A struct, or the variant `name` of an enum.
    Build {
        name: Name,
        ty: usize,
        names: &'static [Name],
        fields: Nodes,
        rest: Option<Node>,
    },
    /// With `method`, the first argument is a receiver that is not yet borrowed or dereferenced.
    Call {
        method: bool,
        callee: usize,
        /// The fact that names the function which rustc chose, or that describes a method's call.
        chosen: Option<usize>,
        arguments: Nodes,
        ty: usize,
        line: u32,
    },
    /// A `move` closure has copies of the variables that are `moved`.
    Closure {
        parameters: &'static [Pat],
        moved: &'static [Name],
        body: Node,
    },
    /// The body of a closure that `return` or `?` leaves, and the type of its result.
    Returning(Node, usize),
    /// A call of a named closure.
    Apply(Name, Nodes),
    /// A method that gives an iterator.
    Adapt(Node, Name, Nodes, u32),
    /// A method that runs an iterator.
    Consume {
        of: Node,
        name: Name,
        arguments: Nodes,
        ty: usize,
        line: u32,
    },
    Block(Name, Nodes, Option<Node>),
    Let(&'static Pat, Node, Option<Node>),
    /// `let` without a value.
    Declare(Name, usize),
    /// `let` of an iterator or a closure.
    Alias {
        name: Name,
        is_iterator: bool,
        of: Node,
    },
    If(&'static [Clause], Node, Option<Node>),
    Match(Node, &'static [Arm]),
    /// `while`, or without clauses, `loop`.
    Loop(Name, &'static [Clause], Node),
    For {
        label: Name,
        pattern: &'static Pat,
        over: Node,
        body: Node,
        prepaid: bool,
        line: u32,
    },
    /// Takes one round from the loop budget first.
    Paid(Node, u32),
    Break(Name, Option<Node>),
    Continue(Name),
    Return(Option<Node>),
    /// `from` converts the error.
    Try {
        of: Node,
        from: usize,
        line: u32,
    },
    Panic(&'static str, u32),
}

pub struct Arm {
    pub pattern: Pat,
    pub guard: &'static [Clause],
    pub body: Expr,
}

pub enum Pat {
    Any,
    /// `..`.
    Rest,
    Bind {
        name: Name,
        by_ref: bool,
        mutable: bool,
        and: Option<&'static Pat>,
    },
    Typed(&'static Pat, usize),
    Equal(Bound),
    Range {
        start: Option<&'static Bound>,
        end: Option<&'static Bound>,
        inclusive: bool,
    },
    Deref(&'static Pat),
    Or(&'static [Pat]),
    Slice(&'static [Pat]),
    /// A struct or a variant without fields.
    Named(Name),
    /// A tuple, a struct, or the variant `name`. Without `names`, the fields go by position.
    Fields {
        name: Name,
        names: &'static [Name],
        fields: &'static [Pat],
    },
}

/// A value in a pattern.
pub enum Bound {
    Number(&'static str),
    Constant(usize),
}
