//! Writes the constant that describes a device function.
//!
//! A description is a syntax tree, and the facts about it that only rustc knows: types, values of
//! constants, and what each call resolves to. To learn them, a *probe* repeats the body with a
//! typed slot tied to each expression of interest. It stands in a closure that is never called,
//! behind `loop {}`, so that rustc infers its types and does not check its borrows. A type that a
//! device lacks fails a slot's trait bound, at the user's line.

mod call;
mod closure;
mod constant;
mod control;
mod expr;
mod iterator;
mod literal;
mod lookup;
mod pattern;

pub use call::free_function;
pub use constant::is_promoted;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Attribute, Block, FnArg, Ident, Item, ReturnType, Signature};

use super::{refuse, start};
use crate::paths::kernels;
use crate::types::member_name;

/// An expression, statement or pattern: its part of the probe, and its node of the tree.
struct Both {
    probe: TokenStream,
    tree: TokenStream,
}

fn both(probe: TokenStream, tree: TokenStream) -> syn::Result<Both> {
    Ok(Both { probe, tree })
}

fn unzip(all: Vec<Both>) -> (Vec<TokenStream>, Vec<TokenStream>) {
    all.into_iter().map(|both| (both.probe, both.tree)).unzip()
}

#[derive(Default)]
struct Describer {
    slots: Vec<TokenStream>,
    /// Expressions that give the description's lists, in the order that the tree numbers them.
    types: Vec<TokenStream>,
    callees: Vec<TokenStream>,
    facts: Vec<TokenStream>,
    /// The slots of the numbers without a suffix.
    literals: Vec<Ident>,
    /// Statements that only ask for a trait bound, and never run.
    bounds: Vec<TokenStream>,
    lookups: lookup::Lookups,
    /// Statements that fail the constant if a type lacks a trait on a device.
    uses: Vec<TokenStream>,
    /// The items of each block around the current expression, outermost first.
    items: Vec<Vec<Item>>,
    /// Those of the body itself, which all else can see.
    outermost: Vec<Item>,
    /// The slot of what the innermost function or closure returns.
    result: Option<Ident>,
    /// The parameter that is a `Turn`.
    turn: Option<Ident>,
}

impl Describer {
    /// An expression for outside the probe, with the items that the current place can see.
    fn among_items(&self, expr: TokenStream) -> TokenStream {
        let inner = self.items.iter().skip(1).filter(|items| !items.is_empty());
        inner.rfold(expr, |expr, items| quote!({ #(#items)* #expr }))
    }

    fn slot_of(&mut self, ty: impl ToTokens, span: Span) -> Ident {
        let name = format!("__slot{}", self.slots.len());
        let slot = Ident::new(&name, span);
        let new = self.among_items(quote!(__s::Slot::<#ty>::new()));
        self.slots.push(quote!(let #slot = #new;));
        slot
    }

    fn slot(&mut self, span: Span) -> Ident {
        self.slot_of(quote!(_), span)
    }

    /// Ties a slot to an expression that stays a place, and is not coerced.
    fn peek(&mut self, probe: &mut TokenStream, span: Span) -> Ident {
        let slot = self.slot(span);
        *probe = quote_spanned!(span=> (*#slot.peek(&#probe)));
        slot
    }

    /// Ties a slot to an expression after its coercion.
    fn tie(&mut self, probe: &mut TokenStream, span: Span) -> Ident {
        let slot = self.slot(span);
        *probe = quote_spanned!(span=> #slot.tie(#probe));
        slot
    }

    fn fact(&mut self, fact: TokenStream) -> usize {
        self.facts.push(self.among_items(fact));
        self.facts.len() - 1
    }

    fn type_fact(&mut self, slot: &Ident) -> usize {
        self.types.push(quote_spanned!(slot.span()=> #slot.ty(<_ as __s::DeviceType>::HELD)));
        self.types.len() - 1
    }

    fn callee(&mut self, callee: TokenStream) -> usize {
        self.callees.push(self.among_items(callee));
        self.callees.len() - 1
    }

    /// Notes that the device stands in for a trait of the slot's type.
    fn uses(&mut self, slot: impl ToTokens, what: &str, span: Span) {
        let what = Ident::new(what, span);
        self.uses.push(quote_spanned!(span=> #slot.allows(__Use::#what);));
    }

    fn require(&mut self, probe: &mut TokenStream, span: Span, bound: &str) {
        let (slot, bound) = (self.peek(probe, span), Ident::new(bound, span));
        self.bounds.push(quote_spanned!(span=> #slot.#bound();));
    }

    fn function(
        mut self,
        attributes: &[Attribute],
        signature: &Signature,
        body: impl FnOnce(&mut Self) -> syn::Result<Both>,
    ) -> syn::Result<TokenStream> {
        let (k, span) = (kernels(), signature.ident.span());
        let (returns, at) = match &signature.output {
            ReturnType::Default => (quote!(()), span),
            ReturnType::Type(_, ty) => (quote!(#ty), start(ty)),
        };
        let slot = self.slot_of(&returns, at);
        let result = self.type_fact(&slot);
        self.result = Some(slot);
        self.turn = super::turn::parameter(signature).cloned();
        let parameters = signature.inputs.iter().map(|input| self.parameter(input));
        let (bindings, parameters) = unzip(parameters.collect::<syn::Result<_>>()?);
        let Both { probe, tree } = body(&mut self)?;

        let Self { slots, types, callees, facts, literals, bounds, lookups, uses, .. } = self;
        let (items, lookups) = (self.outermost, lookups.statements());
        let name = signature.ident.unraw().to_string();
        let tracks_caller = attributes.iter().any(|each| each.path().is_ident("track_caller"));
        let changes_self = signature.receiver().is_some_and(
            |own| matches!(&*own.ty, syn::Type::Reference(to) if to.mutability.is_some()),
        );
        let place = quote_spanned!(span=> (::core::file!(), ::core::line!(), ::core::column!()));
        Ok(quote! {
            use #k::syntax::{self as __s, Expr as __E, Otherwise as _, Owner as _, Pat as __P};
            use #k::syntax::{Unchecked as _, Unresolved as _};
            use #k::layout::Use as __Use;
            #(#items)*
            #(#slots)*
            let _ = || -> #returns { loop {} #(#bindings)* #probe };
            let _ = || { loop {} #(#literals.settle();)* #(#bounds)* #lookups };
            #(#uses)*
            const __TREE: __s::Tree = __s::Tree {
                name: #name,
                place: #place,
                tracks_caller: #tracks_caller,
                changes_self: #changes_self,
                parameters: &[#(#parameters),*],
                result: #result,
                body: #tree,
            };
            __s::Resolved::Function(&__s::Description {
                tree: &__TREE,
                types: &[#(#types),*],
                callees: &[#(#callees),*],
                late: __s::late(move || __s::Late {
                    instance: __instance(),
                    facts: ::std::vec![#(#facts),*],
                }),
            })
        })
    }

    fn parameter(&mut self, input: &FnArg) -> syn::Result<Both> {
        let (ty, Both { probe, tree }) = match input {
            FnArg::Typed(input) => (&input.ty, self.pattern(&input.pat, false)?),
            FnArg::Receiver(own) => {
                let mutable = own.reference.is_none() && own.mutability.is_some();
                let tree =
                    quote!(__P::Bind { name: "self", by_ref: false, mutable: #mutable, and: None });
                (&own.ty, Both { probe: quote!(__self), tree })
            }
        };
        let slot = self.slot_of(ty, start(ty));
        let fact = self.type_fact(&slot);
        both(quote!(let #probe: #ty = __s::any();), quote!((#tree, #fact)))
    }
}

/// Statements and a last expression, which give a `Resolved`. `__instance()` must be in scope.
pub fn describe(
    attributes: &[Attribute],
    signature: &Signature,
    body: &Block,
) -> syn::Result<TokenStream> {
    Describer::default().function(attributes, signature, |this| {
        let Both { probe, tree } = this.block(body, None)?;
        both(probe, quote!(__s::Body::Rust(&#tree)))
    })
}

/// [`describe`], for a function whose body on the device is `cuda`.
pub fn describe_verbatim(signature: &Signature, cuda: &syn::Expr) -> syn::Result<TokenStream> {
    for input in &signature.inputs {
        if matches!(input, FnArg::Typed(input) if !matches!(*input.pat, syn::Pat::Ident(_))) {
            return refuse(input, "CUDA C needs a plain name for each parameter");
        }
    }
    Describer::default()
        .function(&[], signature, |_| both(quote!(loop {}), quote!(__s::Body::Cuda(#cuda))))
}

fn line(span: Span) -> TokenStream {
    quote_spanned!(span=> ::core::line!())
}

fn optional(tree: Option<impl ToTokens>) -> TokenStream {
    tree.map_or_else(|| quote!(None), |tree| quote!(Some(&#tree)))
}

/// A variable's name. Where `macro_rules!` wrote it, `#` and a number tell it from its namesakes.
fn variable_name(ident: &Ident) -> String {
    // Only a span's debug form shows its hygiene. Without that, names alone decide.
    let (name, span) = (ident.unraw().to_string(), format!("{:?}", ident.span()));
    match span.split(' ').next() {
        Some(context) if context.starts_with('#') && context != "#0" && name != "self" => {
            name + context
        }
        _ => name,
    }
}

fn last_variable(path: &syn::Path) -> String {
    path.get_ident().map(variable_name).unwrap_or_default()
}

fn last_name(path: &syn::Path) -> String {
    path.segments.last().map(|last| last.ident.unraw().to_string()).unwrap_or_default()
}
