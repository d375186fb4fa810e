//! Runs an attribute macro, so that a refusal is the only error that it causes.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parse;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Block, FnArg, ImplItemFn, Item, ItemFn, Signature, parse_quote};

use crate::types::is_context_of;
use crate::{device, resident};

type Expand<T> = fn(TokenStream, T) -> syn::Result<TokenStream>;

/// A refused item is expanded again without its bodies, so that its users find its constants and
/// its traits. If that is refused too, the item is kept as it was written.
pub fn expand<T: Parse>(
    expand: Expand<T>,
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let (options, item) = (TokenStream::from(options), TokenStream::from(item));
    let attempt = |item| syn::parse2(item).and_then(|item| expand(options.clone(), item));
    let error = match attempt(item.clone()) {
        Ok(expanded) => return expanded.into(),
        Err(error) => error.into_compile_error(),
    };
    let Ok(written) = syn::parse2::<Item>(item) else { return error.into() };
    let mut emptied = written.clone();
    EmptyBodies.visit_item_mut(&mut emptied);
    let kept = attempt(emptied.into_token_stream()).unwrap_or_else(|_| unmarked(written));
    quote!(#error #kept).into()
}

fn unmarked(mut item: Item) -> TokenStream {
    if let Item::Impl(block) = &mut item {
        device::unmark(block);
        resident::unmark(block);
    }
    item.into_token_stream()
}

/// Empties the bodies of functions, and takes off what belongs only to a host grain's.
struct EmptyBodies;

impl VisitMut for EmptyBodies {
    fn visit_item_fn_mut(&mut self, function: &mut ItemFn) {
        empty(&mut function.attrs, &mut function.sig, &mut function.block);
    }

    fn visit_impl_item_fn_mut(&mut self, function: &mut ImplItemFn) {
        empty(&mut function.attrs, &mut function.sig, &mut function.block);
    }
}

/// Whether a parameter is a `&Context<Self>`, which is an error in any but a host grain.
fn is_own_context(input: &FnArg) -> bool {
    matches!(input, FnArg::Typed(input) if is_context_of(&input.ty, &parse_quote!(Self)))
}

fn empty(attributes: &mut Vec<Attribute>, signature: &mut Signature, body: &mut Block) {
    attributes.push(parse_quote!(#[allow(unused)]));
    signature.asyncness = None;
    let inputs = std::mem::take(&mut signature.inputs).into_iter();
    signature.inputs = inputs.filter(|input| !is_own_context(input)).collect();
    *body = parse_quote!({ unreachable!() });
}
