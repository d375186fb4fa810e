//! Describes iterators.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, ExprMethodCall};

use super::{Both, Describer, both, line, unzip};
use crate::front::tags::Tag;
use crate::front::{bare, iterators, start, untagged};

/// For a method that borrows its range or iterator, the form of `self` that rustc tries before.
fn step_before(method: &str) -> Option<TokenStream> {
    match method {
        "contains" => Some(quote!(self)),
        "any" | "all" | "position" | "find" => Some(quote!(&self)),
        _ => None,
    }
}

impl Describer {
    /// What a `for` loop or `zip` can run over.
    pub(super) fn iterable(&mut self, expr: &Expr) -> syn::Result<Both> {
        match bare(expr) {
            Expr::Range(range @ syn::ExprRange { end: None, limits, .. }) => {
                let (Both { probe, tree }, at) = (self.range(range)?, line(start(limits)));
                both(probe, quote!(__E::Adapt(&#tree, "..", &[], #at)))
            }
            Expr::Range(range) => self.range(range),
            chain if Tag::Iterator.is_on(chain) => self.any_expr(chain),
            _ => {
                let mut sequence = self.expr(expr)?;
                self.require(&mut sequence.probe, start(&untagged(expr)), "is_sequence");
                Ok(sequence)
            }
        }
    }

    pub(super) fn iterator_call(&mut self, call: &ExprMethodCall) -> syn::Result<Both> {
        let ExprMethodCall { method, turbofish, .. } = call;
        let (name, span) = (method.to_string(), method.span());
        let mut receiver = match bare(&call.receiver) {
            Expr::Range(range) if name == "contains" => self.range(range)?,
            text if name == "bytes" => {
                let mut text = self.expr(text)?;
                self.require(&mut text.probe, span, "is_text");
                text
            }
            other => self.iterable(other)?,
        };
        if !Tag::Iterator.is_on(&call.receiver) {
            let owner = self.peek(&mut receiver.probe, span);
            self.look_up(&owner, method, call.args.len(), &[]);
        } else if let Some(earlier) = step_before(&name) {
            let owner = self.peek(&mut receiver.probe, span);
            self.look_up_on_iterator(&owner, method, earlier);
        }
        let pays = iterators::pays_in_closure(call).then_some(span);
        let key = name.ends_with("_by_key").then(|| self.slot(span));
        let arguments = call.args.iter().map(|argument| match bare(argument) {
            Expr::Closure(closure) => self.closure_into(closure, pays, key.as_ref()),
            other if name == "zip" => self.iterable(other),
            other => self.expr(other),
        });
        let (probes, trees) = unzip(arguments.collect::<syn::Result<_>>()?);
        let (Both { probe, tree }, at) = (receiver, line(span));
        let mut probe = quote_spanned!(span=> #probe.#method #turbofish(#(#probes),*));
        if name == "cloned" {
            let slot = self.tie(&mut probe, span);
            self.uses(quote_spanned!(span=> #slot.item()), "Clone", span);
        }
        if Tag::Iterator.is_in(&call.attrs) {
            return both(probe, quote!(__E::Adapt(&#tree, #name, &[#(#trees),*], #at)));
        }
        let result = self.peek(&mut probe, span);
        if key.is_some() || name == "min" || name == "max" {
            self.uses(key.as_ref().unwrap_or(&result), "Ord", span);
        }
        let ty = self.type_fact(&result);
        let tree = quote! {
            __E::Consume { of: &#tree, name: #name, arguments: &[#(#trees),*], ty: #ty, line: #at }
        };
        both(probe, tree)
    }
}
