//! Where generated code finds `warpgrain-kernels`.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::Ident;

thread_local! {
    /// The last answer, and the package that it was for: an editor expands many in one process.
    static FOUND: std::cell::RefCell<Option<(String, Option<String>, String)>> =
        const { std::cell::RefCell::new(None) };
}

/// The path of the kernels crate, through whichever warpgrain crate the user depends on.
pub fn kernels() -> TokenStream {
    kernels_at(Span::call_site())
}

/// [`kernels`], as if written at `span`.
pub fn kernels_at(span: Span) -> TokenStream {
    let package = std::env::var("CARGO_MANIFEST_DIR").unwrap_or_default();
    FOUND.with_borrow_mut(|found| {
        found.take_if(|(known, ..)| *known != package);
        let (_, facade, kernels) = found.get_or_insert_with(|| {
            let facade = dependency("warpgrain").or_else(|| dependency("warpgrain-bridge"));
            let kernels = dependency("warpgrain-kernels");
            // warpgrain's own crates have the kernels crate at hand.
            let facade = facade.filter(|_| kernels.is_none());
            (package, facade, kernels.unwrap_or_else(|| "warpgrain_kernels".to_owned()))
        });
        let root = Ident::new(facade.as_ref().unwrap_or(kernels), span);
        match facade {
            Some(_) => quote_spanned!(span=> ::#root::__kernels),
            None => quote_spanned!(span=> ::#root),
        }
    })
}

/// The path of the `warpgrain` crate, under whatever name the user gave it.
pub fn warpgrain() -> TokenStream {
    let name = dependency("warpgrain").unwrap_or_else(|| "warpgrain".to_owned());
    let root = Ident::new(&name, Span::call_site());
    quote::quote!(::#root)
}

/// The same, unless the user depends only on a crate below it.
pub fn warpgrain_if_known() -> Option<TokenStream> {
    crate_name("warpgrain").is_ok().then(warpgrain)
}

fn dependency(package: &str) -> Option<String> {
    match crate_name(package).ok()? {
        FoundCrate::Name(name) => Some(name),
        FoundCrate::Itself => None,
    }
}
