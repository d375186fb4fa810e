//! What stands in an attribute's parentheses.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::{Expr, Ident, Type};

/// The options of `#[resident]` and `#[kernel]`.
pub struct Options {
    pub key: Option<Type>,
    pub active: Option<Ident>,
    pub budget: TokenStream,
}

impl Options {
    pub fn parse(tokens: TokenStream, keyed: bool) -> syn::Result<Self> {
        let k = crate::paths::kernels();
        let mut options = Self { key: None, active: None, budget: quote!(#k::cpu::DEFAULT_BUDGET) };
        let option = syn::meta::parser(|meta| {
            if keyed && meta.path.is_ident("key") {
                options.key = Some(meta.value()?.parse()?);
            } else if keyed && meta.path.is_ident("active") {
                options.active = Some(meta.value()?.parse()?);
            } else if meta.path.is_ident("budget") {
                options.budget = meta.value()?.parse::<Expr>()?.into_token_stream();
            } else if keyed && meta.path.is_ident("durable") {
                return Err(meta.error(
                    "a resident grain is made durable where it is registered: write \
                     `.resident_with::<Grain>(ResidentOptions::durable())` on the silo's builder",
                ));
            } else if keyed {
                return Err(
                    meta.error("the options are `key = Type`, `active = field` and `budget = N`")
                );
            } else {
                return Err(meta.error("the one option is `budget = N`"));
            }
            Ok(())
        });
        option.parse2(tokens)?;
        Ok(options)
    }
}
