//! `#[device]`: a function that both devices run, and the trait `impl` by which calls find it.

mod callee;
mod namesakes;
mod signature;

pub use callee::{generic_name, mentions};
pub use namesakes::{imports_of, no_inherent};

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{
    Attribute, Block, Error, Expr, ImplItem, Item, ItemFn, ItemImpl, Meta, Signature, Token,
};

use crate::checked_once::CheckedOnce;
use crate::front;

pub fn expand(options: TokenStream, item: Item) -> syn::Result<TokenStream> {
    match item {
        Item::Fn(function) => free_function(function, cuda_body(options)?, None),
        Item::Impl(block) if options.is_empty() => impl_block(block, None),
        Item::Trait(definition) if options.is_empty() => Ok(namesakes::mark_trait(definition)),
        Item::Impl(_) | Item::Trait(_) => {
            Err(Error::new_spanned(options, "put this on one function of the block"))
        }
        other => Err(Error::new_spanned(
            other,
            "`#[device]` goes on a function, an `impl` block or a trait; a type takes `#[derive(DeviceData)]`",
        )),
    }
}

/// A free function, and a type of the same name, which every import of the function brings along.
pub fn free_function(
    mut function: ItemFn,
    cuda: Option<Expr>,
    checked: Option<&CheckedOnce>,
) -> syn::Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block } = &mut function;
    if let Some(receiver) = sig.receiver() {
        return Err(Error::new_spanned(receiver, "put `#[device]` on this method's `impl` block"));
    }
    let normal = normalized(sig, block, &cuda)?;
    let name = &sig.ident;
    front::refuse_self_call(name, &normal)?;
    let description = description(attrs, sig, &normal, &cuda)?;
    let callee = callee::implement(None, attrs, sig, &description, checked)?;
    let namesake = quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis struct #name {}
    };
    if cuda.is_none() {
        **block = normal;
        front::add_checks(attrs, sig, block)?;
    }
    Ok(quote!(#function #namesake #callee))
}

/// Every function of a block. A `#[device]` on one of them is taken off.
pub fn impl_block(mut block: ItemImpl, checked: Option<&CheckedOnce>) -> syn::Result<TokenStream> {
    let header = block.clone();
    signature::check_block(&header)?;
    let (mut callees, mut bodies) = (Vec::new(), Vec::new());
    for item in &mut block.items {
        let ImplItem::Fn(function) = item else { continue };
        let cuda = match function.attrs.iter().find(|each| is_mark(each)).map(|mark| &mark.meta) {
            Some(Meta::List(options)) => cuda_body(options.tokens.clone())?,
            _ => None,
        };
        let normal = normalized(&function.sig, &function.block, &cuda)?;
        let description = description(&function.attrs, &function.sig, &normal, &cuda)?;
        callees.push(callee::implement(
            Some(&header),
            &function.attrs,
            &function.sig,
            &description,
            checked,
        )?);
        callees.push(namesakes::guard(&header, function)?);
        callees.extend(callee::alias(&header, function));
        bodies.push((function.sig.ident.clone(), normal.clone()));
        if cuda.is_none() {
            function.block = normal;
            front::add_checks(&mut function.attrs, &function.sig, &mut function.block)?;
        }
    }
    if header.trait_.is_none() {
        front::refuse_cycles(&bodies.iter().map(|(name, body)| (name, body)).collect::<Vec<_>>())?;
    }
    callees.extend(callee::comparison(&header));
    unmark(&mut block);
    Ok(quote!(#block #(#callees)*))
}

/// The normalised body; empty if the device runs CUDA C in its place.
fn normalized(signature: &Signature, body: &Block, cuda: &Option<Expr>) -> syn::Result<Block> {
    signature::check(signature)?;
    let mut body = if cuda.is_some() { syn::parse_quote!({}) } else { body.clone() };
    front::normalize(signature, &mut body).map(|()| body)
}

fn description(
    attributes: &[Attribute],
    signature: &Signature,
    body: &Block,
    cuda: &Option<Expr>,
) -> syn::Result<TokenStream> {
    match cuda {
        Some(cuda) => front::describe_verbatim(signature, cuda),
        None => front::describe(attributes, signature, body),
    }
}

/// Reads `unsafe(cuda = "…")`.
fn cuda_body(options: TokenStream) -> syn::Result<Option<Expr>> {
    mod keyword {
        syn::custom_keyword!(cuda);
    }

    if options.is_empty() {
        return Ok(None);
    }
    let parser = |input: ParseStream<'_>| {
        let inner;
        input.parse::<Token![unsafe]>()?;
        syn::parenthesized!(inner in input);
        inner.parse::<keyword::cuda>()?;
        inner.parse::<Token![=]>()?;
        let body = inner.parse()?;
        inner.parse::<Option<Token![,]>>().map(|_| Some(body))
    };
    let advice = "nothing checks CUDA C, so it is written `#[device(unsafe(cuda = \"…\"))]`";
    parser.parse2(options.clone()).map_err(|_| Error::new_spanned(options, advice))
}

/// Takes `#[device]` off the functions of a block.
pub fn unmark(block: &mut ItemImpl) {
    for item in &mut block.items {
        if let ImplItem::Fn(function) = item {
            function.attrs.retain(|attribute| !is_mark(attribute));
        }
    }
}

pub fn is_mark(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == "device")
}
