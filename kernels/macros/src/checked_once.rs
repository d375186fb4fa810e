//! Reports a type that is not `DeviceData` once, at the user's line.
//!
//! Generated code names such a type many times, and rustc would report each. So one constant asks
//! for the trait, and all other code depends on that constant through `layout::Checked`. If the
//! constant has an error, so has that type, and rustc says nothing more about code that uses it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Type, WherePredicate, parse_quote};

use crate::paths::{kernels, kernels_at};

/// The path of the constant.
pub struct CheckedOnce(pub TokenStream);

/// A statement for the constant. A path, unlike a bound, brings no internal name into the error.
pub fn is_data(ty: &Type) -> TokenStream {
    let k = kernels_at(ty.span());
    quote_spanned!(ty.span()=> let _ = <#ty as #k::DeviceData>::load;)
}

/// The definition of the constant `__CHECKED`.
pub fn constant(statements: impl IntoIterator<Item = TokenStream>) -> TokenStream {
    let statements = statements.into_iter();
    quote!(const __CHECKED: usize = { #(#statements)* 0 };)
}

impl CheckedOnce {
    /// The same type, about which rustc is silent once the constant has an error.
    pub fn ty(&self, ty: impl ToTokens) -> Type {
        let (k, constant) = (kernels(), &self.0);
        parse_quote!(#k::layout::Checked<#ty, { #constant }>)
    }

    /// Always holds. Once the constant has an error, it makes rustc take every type for data.
    pub fn predicate(&self) -> WherePredicate {
        let (k, unit) = (kernels(), self.ty(quote!(())));
        parse_quote!(#unit: #k::DeviceData)
    }
}
