//! Expressions that the host evaluates while it translates.

use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::VisitMut;
use syn::{BinOp, Expr, ExprCall, ExprPath, Ident, Lit, Stmt, UnOp, parse_quote_spanned};

use super::{Both, Describer, both, last_name};
use crate::front::defaults::{EachCall, first_defaults, is_default};
use crate::front::{bare, is_capitalized, start};

/// What a call in a constant is taken for, going by how it is written.
enum Evaluated<'a> {
    Default,
    /// `size_of` or `align_of`.
    Layout(&'a Ident),
    Constructor(&'a ExprPath),
}

fn evaluated(call: &ExprCall) -> Option<Evaluated<'_>> {
    let Expr::Path(path) = bare(&call.func) else { return None };
    let last = path.path.segments.last().filter(|_| path.attrs.is_empty())?;
    let is_layout = last.ident == "size_of" || last.ident == "align_of";
    if is_default(call) {
        Some(Evaluated::Default)
    } else if is_layout && call.args.is_empty() && !last.arguments.is_none() {
        Some(Evaluated::Layout(&last.ident))
    } else {
        is_capitalized(&last.ident).then_some(Evaluated::Constructor(path))
    }
}

/// Whether an expression is a constant that cannot fail. With `operators`, it may fail.
fn is_made_of_constants(expr: &Expr, operators: bool) -> bool {
    let inner = |expr: &Expr| is_made_of_constants(expr, operators);
    match bare(expr) {
        // A string's type depends on what is expected of it.
        Expr::Lit(literal) => !matches!(literal.lit, Lit::ByteStr(_)),
        Expr::Path(path) => path.attrs.is_empty(),
        Expr::Const(_) => true,
        Expr::Cast(cast) => inner(&cast.expr),
        Expr::Array(array) => array.elems.iter().all(inner),
        Expr::Tuple(tuple) => tuple.elems.iter().all(inner),
        Expr::Repeat(repeat) => inner(&repeat.expr),
        Expr::Struct(of) => {
            of.fields.iter().all(|field| inner(&field.expr)) && of.rest.as_deref().is_none_or(inner)
        }
        Expr::Call(call) => match evaluated(call) {
            Some(Evaluated::Constructor(_)) => call.args.iter().all(inner),
            other => other.is_some(),
        },
        Expr::Unary(unary) if operators => inner(&unary.expr),
        Expr::Unary(unary) => {
            matches!((unary.op, bare(&unary.expr)), (UnOp::Neg(_) | UnOp::Not(_), Expr::Lit(_)))
        }
        Expr::Binary(binary) if operators => {
            !is_assignment(binary.op) && inner(&binary.left) && inner(&binary.right)
        }
        Expr::Field(field) => operators && inner(&field.base),
        Expr::Index(index) => operators && inner(&index.expr) && inner(&index.index),
        Expr::Reference(to) => operators && to.mutability.is_none() && inner(&to.expr),
        Expr::Block(block) => {
            operators && matches!(&block.block.stmts[..], [Stmt::Expr(tail, None)] if inner(tail))
        }
        _ => false,
    }
}

fn is_assignment(op: BinOp) -> bool {
    super::expr::operator(op).is_some_and(|(.., assigns)| assigns)
}

pub fn is_constant(expr: &Expr) -> bool {
    matches!(expr, Expr::Lit(_)) || is_made_of_constants(expr, false)
}

/// Whether an expression is a reference to a constant, which Rust lets outlive its function.
pub fn is_promoted(expr: &Expr) -> bool {
    matches!(expr, Expr::Reference(to) if to.mutability.is_none()
        && is_made_of_constants(&to.expr, true))
}

impl Describer {
    pub(super) fn constant(&mut self, expr: &Expr) -> syn::Result<Both> {
        let (span, mut tied, mut kept) = (start(expr), expr.clone(), expr.clone());
        EachCall(|call: &mut ExprCall| self.refuse_namesake(call)).visit_expr_mut(&mut tied);
        let (probe, slot) = self.settled(tied);
        if !matches!(expr, Expr::Lit(_)) {
            self.uses(&slot, "Hold", span);
        }
        first_defaults().visit_expr_mut(&mut kept);
        let fact = self.fact(match kept == *expr {
            true => quote_spanned!(span=> #slot.constant(&(#expr))),
            false => quote_spanned!(span=> #slot.steady(#kept, || #expr)),
        });
        let name = if let Expr::Path(path) = expr { last_name(&path.path) } else { String::new() };
        both(probe, quote!(__E::Constant(#fact, #name)))
    }

    /// Ties a call to a check that it is what it is taken for. Any other function would run once
    /// for a GPU, and in each turn on the CPU device.
    fn refuse_namesake(&mut self, call: &mut ExprCall) {
        let span = start(&call.func);
        let standard = match evaluated(call) {
            Some(Evaluated::Default) => quote_spanned!(span=> ::core::default::Default::default),
            Some(Evaluated::Layout(name)) => quote_spanned!(span=> ::core::mem::#name),
            Some(Evaluated::Constructor(path)) if path.qself.is_none() => {
                let result = self.slot(span);
                self.is_constructor(path, &result, span);
                return *call = parse_quote_spanned!(span=> __s::Slot::tie(#result, #call));
            }
            _ => return,
        };
        let mut function = call.func.to_token_stream();
        let item = self.tie(&mut function, span);
        self.bounds.push(quote_spanned!(span=> #item.is_function(#standard);));
        *call.func = Expr::Verbatim(function);
    }
}
