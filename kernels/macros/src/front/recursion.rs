//! Refuses the recursion that one function or one block shows, at the call and in plain words.
//!
//! rustc finds every longer cycle, since a function's description is a constant that holds those
//! of its callees.

use syn::visit::{self, Visit};
use syn::{Block, Expr, ExprCall, ExprMethodCall, Ident};

use super::describe::free_function;
use super::{bare, refuse};

const ADVICE: &str = "a device cannot run recursion: write a loop, with a `FixedVec` as its stack";

#[derive(Default)]
struct Calls {
    /// Functions of the same type.
    own: Vec<Ident>,
    free: Vec<syn::Path>,
}

impl Visit<'_> for Calls {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_expr_const(&mut self, _: &syn::ExprConst) {}

    fn visit_expr_repeat(&mut self, repeat: &syn::ExprRepeat) {
        self.visit_expr(&repeat.expr);
    }

    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        if matches!(bare(&call.receiver), Expr::Path(path) if path.path.is_ident("self")) {
            self.own.push(call.method.clone());
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_call(&mut self, call: &ExprCall) {
        if let Expr::Path(path) = bare(&call.func)
            && let [owner, name] = &path.path.segments.iter().collect::<Vec<_>>()[..]
            && owner.ident == "Self"
        {
            self.own.push(name.ident.clone());
        }
        self.free.extend(free_function(call).cloned());
        visit::visit_expr_call(self, call);
    }
}

fn calls(body: &Block) -> Calls {
    let mut calls = Calls::default();
    calls.visit_block(body);
    calls
}

/// Refuses a cycle among the functions of one inherent `impl` block.
pub fn refuse_cycles(functions: &[(&Ident, &Block)]) -> syn::Result<()> {
    let graph: Vec<_> = functions.iter().map(|(name, body)| (*name, calls(body).own)).collect();
    for (origin, callees) in &graph {
        let mut reached: Vec<&Ident> = callees.iter().collect();
        let mut next = 0;
        while let Some(&name) = reached.get(next) {
            if name == *origin {
                return refuse(name, ADVICE);
            }
            let onward = graph.iter().filter(|(known, _)| *known == name).flat_map(|(_, to)| to);
            let new: Vec<_> = onward.filter(|callee| !reached.contains(callee)).collect();
            reached.extend(new);
            next += 1;
        }
    }
    Ok(())
}

/// Refuses a free function that calls itself.
pub fn refuse_self_call(name: &Ident, body: &Block) -> syn::Result<()> {
    let itself = calls(body).free.into_iter().find(|callee| callee.is_ident(name));
    itself.map_or(Ok(()), |call| refuse(call, ADVICE))
}
