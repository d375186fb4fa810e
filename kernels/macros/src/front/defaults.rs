//! Leads each call of `Default::default` through `cpu::default`, which gives it one value.

use quote::quote_spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprCall, ExprPath};

use super::{bare, start};
use crate::paths::kernels_at;

/// Whether a call is written as `Type::default()` or `Default::default()`.
pub fn is_default(call: &ExprCall) -> bool {
    let Expr::Path(ExprPath { path, .. }) = bare(&call.func) else { return false };
    let name = path.segments.last().filter(|_| path.segments.len() > 1);
    call.args.is_empty() && name.is_some_and(|name| name.ident == "default")
}

/// Rewrites every such call that runs in a turn.
pub fn first_defaults() -> impl VisitMut {
    EachCall(|call: &mut ExprCall| {
        if is_default(call) {
            let span = start(&call.func);
            let k = kernels_at(span);
            let outer = Expr::Verbatim(quote_spanned!(span=> #k::cpu::default));
            call.args.push(std::mem::replace(&mut call.func, outer));
        }
    })
}

/// Visits the calls that rustc does not evaluate while it compiles, the inner ones first.
pub struct EachCall<F>(pub F);

impl<F: FnMut(&mut ExprCall)> VisitMut for EachCall<F> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}

    fn visit_expr_const_mut(&mut self, _: &mut syn::ExprConst) {}

    fn visit_expr_repeat_mut(&mut self, repeat: &mut syn::ExprRepeat) {
        self.visit_expr_mut(&mut repeat.expr);
    }

    fn visit_expr_call_mut(&mut self, call: &mut ExprCall) {
        visit_mut::visit_expr_call_mut(self, call);
        self.0(call);
    }
}
