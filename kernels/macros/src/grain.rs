//! `#[grain]`: turns the methods of an `impl` block into a host grain's messages.

mod expand;
mod method;
mod options;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, ImplItem, ItemImpl};

use method::Method;
use options::Options;

/// The `impl` block as the user wrote it, and what makes its type a grain. `root` is the path of
/// the `warpgrain` crate.
pub fn expand(root: &TokenStream, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut block: ItemImpl = match syn::parse2(item) {
        Ok(block) => block,
        Err(error) => {
            return Error::new(error.span(), "`#[grain]` goes on an `impl` block")
                .to_compile_error();
        }
    };
    let marked = method::take_reentrant_marks(&mut block);
    let grain = parse(arguments, &block, &marked)
        .map(|(options, methods)| expand::grain(root, &block, &options, &methods))
        .unwrap_or_else(Error::into_compile_error);
    quote!(#block #grain)
}

fn parse(
    arguments: TokenStream,
    block: &ItemImpl,
    marked: &[syn::Ident],
) -> syn::Result<(Options, Vec<Method>)> {
    if let Some((_, name, _)) = &block.trait_ {
        return Err(Error::new_spanned(name, "`#[grain]` goes on `impl Type`, without a trait"));
    }
    let options = Options::parse(arguments)?;
    let functions = block.items.iter().filter_map(|item| match item {
        ImplItem::Fn(function) if function.sig.receiver().is_some() => Some(function),
        _ => None,
    });
    let methods = functions.map(|function| {
        let marked = marked.contains(&function.sig.ident);
        Method::parse(function, &block.self_ty, marked, options.reentrant)
    });
    let methods = methods.collect::<syn::Result<_>>()?;
    Ok((options, methods))
}
