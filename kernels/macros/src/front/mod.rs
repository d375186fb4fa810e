//! The translator's front end.
//!
//! A body is first [normalised](normalize). From that come two things: the function that the CPU
//! runs, with [checks](checked) added, and its [description](describe), which the kernels crate
//! lowers and prints at run time.

mod checked;
mod defaults;
mod describe;
mod host_only;
mod iterators;
mod macros;
mod normalize;
mod ordering;
mod recursion;
mod tags;
mod turn;

pub use checked::add_checks;
pub use describe::{describe, describe_verbatim};
pub use normalize::normalize;
pub use ordering::name_on_cpu;
pub use recursion::{refuse_cycles, refuse_self_call};
pub use turn::check_turn;

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Expr, ExprAssign, ExprBinary, ExprCall, ExprCast, ExprField, ExprIndex};
use syn::{ExprMethodCall, ExprRange, ExprTry};
use tags::untagged;

/// The span of the first token, whose line is the one that rustc reports for a panic.
fn start(node: &impl ToTokens) -> Span {
    node.to_token_stream().into_iter().next().map_or_else(Span::call_site, |token| token.span())
}

/// [`start`] for a tagged expression, in time that does not grow with its size.
fn first(expr: &Expr) -> Span {
    match expr {
        Expr::Assign(ExprAssign { left: inner, .. })
        | Expr::Binary(ExprBinary { left: inner, .. })
        | Expr::Call(ExprCall { func: inner, .. })
        | Expr::Cast(ExprCast { expr: inner, .. })
        | Expr::Field(ExprField { base: inner, .. })
        | Expr::Index(ExprIndex { expr: inner, .. })
        | Expr::MethodCall(ExprMethodCall { receiver: inner, .. })
        | Expr::Range(ExprRange { start: Some(inner), .. })
        | Expr::Try(ExprTry { expr: inner, .. }) => first(inner),
        Expr::Path(path) if path.qself.is_none() => start(&path.path),
        Expr::Paren(inner) => inner.paren_token.span.open(),
        Expr::Block(inner) => inner.block.brace_token.span.open(),
        Expr::If(inner) => inner.if_token.span,
        Expr::Match(inner) => inner.match_token.span,
        Expr::ForLoop(inner) => inner.for_token.span,
        Expr::While(inner) => inner.while_token.span,
        Expr::Loop(inner) => inner.loop_token.span,
        Expr::Unary(inner) => start(&inner.op),
        _ => start(expr),
    }
}

fn refuse<T>(node: impl ToTokens, advice: &str) -> syn::Result<T> {
    Err(syn::Error::new_spanned(node, advice))
}

/// An expression without its parentheses.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

/// A path without its generic arguments, as `use` takes it.
pub fn importable(path: &syn::Path) -> syn::Path {
    let mut path = path.clone();
    path.segments.iter_mut().for_each(|segment| segment.arguments = syn::PathArguments::None);
    path
}

fn is_capitalized(ident: &syn::Ident) -> bool {
    syn::ext::IdentExt::unraw(ident).to_string().starts_with(char::is_uppercase)
}
