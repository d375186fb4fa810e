//! Describes closures.

use proc_macro2::Span;
use quote::quote;
use syn::visit::{self, Visit};
use syn::{Expr, ExprClosure, Ident, Pat};

use super::{Both, Describer, both, last_variable, line, unzip};
use crate::front::tags::Tag;
use crate::front::{refuse, start};

#[derive(Default)]
struct Uses {
    variables: Vec<String>,
    /// Whether `return` or `?` leaves the closure.
    exits: bool,
}

impl Uses {
    fn of(body: &Expr) -> Self {
        let mut uses = Self::default();
        uses.visit_expr(body);
        uses
    }
}

impl Visit<'_> for Uses {
    fn visit_expr(&mut self, expr: &Expr) {
        let exits = self.exits;
        visit::visit_expr(self, expr);
        match expr {
            Expr::Return(_) | Expr::Try(_) => self.exits = true,
            Expr::Closure(_) => self.exits = exits,
            Expr::Path(path) if Tag::Local.is_in(&path.attrs) => {
                let name = last_variable(&path.path);
                self.variables.retain(|known| *known != name);
                self.variables.push(name);
            }
            _ => {}
        }
    }
}

impl Describer {
    /// With `pays`, each call of the closure pays the loop budget, at that place.
    pub(super) fn closure(
        &mut self,
        closure: &ExprClosure,
        pays: Option<Span>,
    ) -> syn::Result<Both> {
        self.closure_into(closure, pays, None)
    }

    /// The same, with the slot `result` tied to what the closure gives.
    pub(super) fn closure_into(
        &mut self,
        closure: &ExprClosure,
        pays: Option<Span>,
        result: Option<&Ident>,
    ) -> syn::Result<Both> {
        if let Some(token) = closure.asyncness {
            return refuse(token, "a turn on a device cannot wait: leave out `async`");
        }
        let inputs = closure.inputs.iter().map(|input| {
            let Pat::Type(typed) = input else { return self.pattern(input, false) };
            let (Both { probe, tree }, ty) = (self.pattern(&typed.pat, false)?, &typed.ty);
            if quote!(#ty).to_string().split(' ').any(|token| token.ends_with('_')) {
                return both(quote!(#probe: #ty), tree);
            }
            let slot = self.slot_of(ty, start(ty));
            let fact = self.type_fact(&slot);
            both(quote!(#probe: #ty), quote!(__P::Typed(&#tree, #fact)))
        });
        let (bindings, patterns) = unzip(inputs.collect::<syn::Result<_>>()?);
        let (span, uses) = (start(&closure.or1_token), Uses::of(&closure.body));
        let own = self.slot(span);
        let outer = self.result.replace(own.clone());
        let Both { mut probe, mut tree } = self.expr(&closure.body)?;
        self.result = outer;
        if uses.exits {
            let ty = self.type_fact(&own);
            (probe, tree) = (quote!(#own.tie(#probe)), quote!(__E::Returning(&#tree, #ty)));
        } else {
            self.bounds.push(quote!(#own.tie(());));
        }
        if let Some(result) = result {
            probe = quote!(#result.tie(#probe));
        }
        let moved = closure.capture.map_or(&[][..], |_| &uses.variables);
        if let Some(at) = pays.map(line) {
            tree = quote!(__E::Paid(&#tree, #at));
        }
        let output = &closure.output;
        let probe = quote!(|#(#bindings),*| #output { loop {} #probe });
        both(
            probe,
            quote!(__E::Closure { parameters: &[#(#patterns),*], moved: &[#(#moved),*], body: &#tree }),
        )
    }
}
