//! `#[device]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ImplItem, Item, ItemImpl};

pub fn expand(_options: TokenStream, item: Item) -> syn::Result<TokenStream> {
    Ok(quote!(#item))
}

/// Takes `#[device]` off the functions of a block.
pub fn unmark(block: &mut ItemImpl) {
    for item in &mut block.items {
        if let ImplItem::Fn(function) = item {
            function.attrs.retain(|attribute| !is_mark(attribute));
        }
    }
}

pub fn is_mark(attribute: &syn::Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == "device")
}
