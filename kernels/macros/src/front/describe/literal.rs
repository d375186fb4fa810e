//! Gives each number without a suffix the type that rustc gives it in the CPU's function.
//!
//! rustc takes `i32` or `f64` only when nothing else decides. A description's bounds would decide,
//! in favour of the one `impl` that is marked, so the literals are settled before any is asked for.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, Lit};

use super::Describer;
use crate::front::{bare, start};

fn is_untyped(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(number) => number.suffix().is_empty(),
            Lit::Float(number) => number.suffix().is_empty(),
            _ => false,
        },
        Expr::Unary(unary) => is_untyped(&unary.expr),
        _ => false,
    }
}

impl Describer {
    /// The probe of a constant, and its slot.
    pub(super) fn settled(&mut self, mut constant: Expr) -> (TokenStream, Ident) {
        let (span, is_number) = (start(&constant), is_untyped(&constant));
        if !is_number {
            Inner(self).visit_expr_mut(&mut constant);
        }
        let mut probe = quote!((#constant));
        let slot = self.peek(&mut probe, span);
        self.literals.extend(is_number.then(|| slot.clone()));
        (probe, slot)
    }
}

/// Ties a slot to each number inside a constant.
struct Inner<'a>(&'a mut Describer);

impl VisitMut for Inner<'_> {
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if is_untyped(expr) {
            let span = start(expr);
            let slot = self.0.slot(span);
            *expr = Expr::Verbatim(quote_spanned!(span=> #slot.tie(#expr)));
            return self.0.literals.push(slot);
        }
        match expr {
            // A cast gives its literal a type, which it would not do through a slot.
            Expr::Cast(_) | Expr::Const(_) => {}
            Expr::Repeat(repeat) => self.visit_expr_mut(&mut repeat.expr),
            Expr::Array(array) if array.elems.iter().all(is_untyped) => {
                array.elems.iter_mut().take(1).for_each(|first| self.visit_expr_mut(first));
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}
