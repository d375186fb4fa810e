//! Refuses the usual wrong uses of a `Turn`, for which rustc could not name the way out.

use syn::visit::{self, Visit};
use syn::{Block, Expr, ExprMethodCall, FnArg, Ident, Pat, PatIdent, Signature, Type};

use super::{bare, is_capitalized, refuse};
use crate::types::{is_named, ungrouped};

/// The name of the parameter that is a reference to a `Turn`.
pub fn parameter(signature: &Signature) -> Option<&Ident> {
    signature.inputs.iter().find_map(|input| {
        let FnArg::Typed(input) = input else { return None };
        match (&*input.pat, ungrouped(&input.ty)) {
            (Pat::Ident(name), Type::Reference(to)) if is_named(&to.elem, "Turn") => {
                Some(&name.ident)
            }
            _ => None,
        }
    })
}

/// Whether a method is called on the variable `turn`.
pub fn is_receiver(turn: &Ident, call: &ExprMethodCall) -> bool {
    matches!(bare(&call.receiver), Expr::Path(path) if path.path.is_ident(turn))
}

/// For a handler or a transaction. In a helper, `Turn` may be a type of the user's.
pub fn check_turn(signature: &Signature, body: &Block) -> syn::Result<()> {
    let Some(turn) = parameter(signature) else { return Ok(()) };
    let mut uses = Uses { turn, is_shadowed: false, first: Ok(()) };
    uses.visit_block(body);
    if uses.is_shadowed { Ok(()) } else { uses.first }
}

struct Uses<'a> {
    turn: &'a Ident,
    is_shadowed: bool,
    first: syn::Result<()>,
}

impl Visit<'_> for Uses<'_> {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        self.is_shadowed |= pattern.ident == *self.turn;
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        if self.first.is_ok() && is_receiver(self.turn, call) {
            self.first = check_call(call);
        }
        visit::visit_expr_method_call(self, call);
    }
}

fn check_call(call: &ExprMethodCall) -> syn::Result<()> {
    match (&*call.method.to_string(), call.args.len()) {
        ("call" | "ask" | "grain", _) => refuse(
            &call.method,
            "a turn on a device cannot wait for another grain: write a `#[transaction]` over both \
             grains, or `turn.send(Grain::METHOD, key, message)` and have the answer sent back",
        ),
        ("send", 3) => check_target(&call.args[0]),
        ("send", _) => refuse(
            &call.method,
            "write `turn.send(Grain::METHOD, key, message)`: the message is the tuple of several \
             arguments, or `()` for none",
        ),
        _ => Ok(()),
    }
}

/// Refuses `Grain::method` in the place of `Grain::METHOD`.
fn check_target(target: &Expr) -> syn::Result<()> {
    let Expr::Path(path) = bare(target) else { return Ok(()) };
    match &Vec::from_iter(path.path.segments.iter().map(|each| &each.ident))[..] {
        [.., grain, method] if is_capitalized(grain) && !is_capitalized(method) => {
            let constant = method.to_string().to_uppercase();
            refuse(path, &format!("a method is named by its constant: write `{grain}::{constant}`"))
        }
        _ => Ok(()),
    }
}
