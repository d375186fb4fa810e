//! Expressions that the host evaluates while it translates.

use quote::{quote, quote_spanned};
use syn::visit::Visit;
use syn::{BinOp, Expr, ExprPath, Lit, Stmt, UnOp};

use super::{Both, Describer, both, last_name};
use crate::front::{bare, is_capitalized, start};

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
        Expr::Call(call) => matches!(bare(&call.func), Expr::Path(path) if path.attrs.is_empty()
        && path.path.segments.last().is_some_and(|last| {
            (last.ident == "default" && call.args.is_empty() && path.path.segments.len() > 1)
                || ((last.ident == "size_of" || last.ident == "align_of") && call.args.is_empty())
                    || (is_capitalized(&last.ident) && call.args.iter().all(inner))
        })),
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

/// Whether a constant runs a `Default`, the only function in one that may give a new value.
fn calls_default(expr: &Expr) -> bool {
    struct Found(bool);

    impl Visit<'_> for Found {
        fn visit_expr_path(&mut self, path: &ExprPath) {
            self.0 |= last_name(&path.path) == "default";
        }
    }

    let mut found = Found(false);
    found.visit_expr(expr);
    found.0
}

impl Describer {
    pub(super) fn constant(&mut self, expr: &Expr) -> syn::Result<Both> {
        let (span, mut probe) = (start(expr), quote!((#expr)));
        let slot = self.peek(&mut probe, span);
        if !matches!(expr, Expr::Lit(_)) {
            self.uses(&slot, "Hold", span);
        }
        let fact = self.fact(match calls_default(expr) {
            true => quote_spanned!(span=> #slot.steady(|| #expr)),
            false => quote_spanned!(span=> #slot.constant(&(#expr))),
        });
        let name = if let Expr::Path(path) = expr { last_name(&path.path) } else { String::new() };
        both(probe, quote!(__E::Constant(#fact, #name)))
    }
}
