//! The translator's front end.
//!
//! A body is first [normalised](normalize). From that come two things: the function that the CPU
//! runs, with [checks](checked) added, and its [description](describe), which the kernels crate
//! lowers and prints at run time.

mod checked;
mod describe;
mod iterators;
mod macros;
mod normalize;
mod recursion;
mod tags;

pub use checked::add_checks;
pub use describe::{describe, describe_verbatim};
pub use normalize::normalize;
pub use recursion::{refuse_cycles, refuse_free_cycles};

use proc_macro2::Span;
use quote::ToTokens;
use tags::untagged;

/// The span of the first token, whose line is the one that rustc reports for a panic.
fn start(node: &impl ToTokens) -> Span {
    node.to_token_stream().into_iter().next().map_or_else(Span::call_site, |token| token.span())
}

fn refuse<T>(node: impl ToTokens, advice: &str) -> syn::Result<T> {
    Err(syn::Error::new_spanned(node, advice))
}

/// An expression without its parentheses.
fn bare(expr: &syn::Expr) -> &syn::Expr {
    match expr {
        syn::Expr::Paren(inner) => bare(&inner.expr),
        syn::Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

fn is_capitalized(ident: &syn::Ident) -> bool {
    syn::ext::IdentExt::unraw(ident).to_string().starts_with(char::is_uppercase)
}
