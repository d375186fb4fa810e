//! The syntax that several macros read or write.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::visit_mut::VisitMut;
use syn::{Ident, Member, Type};

/// A type without the invisible parentheses that `macro_rules!` puts around it.
pub fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        _ => ty,
    }
}

/// Whether it is `str` or a slice.
pub fn is_unsized(ty: &Type) -> bool {
    is_named(ty, "str") || matches!(ungrouped(ty), Type::Slice(_))
}

/// A field's name, or its number.
pub fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(number) => number.index.to_string(),
    }
}

/// The last name of a path, as `Turn` is of `warpgrain::Turn<u32>`.
pub fn name_of(ty: &Type) -> Option<&Ident> {
    let Type::Path(path) = ungrouped(ty) else { return None };
    path.path.segments.last().map(|last| &last.ident)
}

pub fn is_named(ty: &Type, name: &str) -> bool {
    name_of(ty).is_some_and(|own| own == name)
}

/// Whether a type is a reference to the `Context<G>` of a grain, and not to data of that name.
pub fn is_context_of(ty: &Type, grain: &Type) -> bool {
    let Type::Reference(to) = ungrouped(ty) else { return false };
    let Type::Path(path) = ungrouped(&to.elem) else { return false };
    path.path.segments.last() == Some(&syn::parse_quote!(Context<#grain>))
}

/// Spells `Self` out, for use outside the grain's own block.
pub struct NameSelf<'a>(pub &'a Type);

impl VisitMut for NameSelf<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::Path(path) if path.path.is_ident("Self") => *ty = self.0.clone(),
            _ => syn::visit_mut::visit_type_mut(self, ty),
        }
    }

    fn visit_expr_path_mut(&mut self, path: &mut syn::ExprPath) {
        if let [first, item] = &path.path.segments.iter().collect::<Vec<_>>()[..]
            && first.ident == "Self"
        {
            let grain = self.0;
            *path = syn::parse_quote!(<#grain>::#item);
        }
    }
}

/// The expression for an `Option` of this value.
pub fn optional(value: &Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

/// One thing alone, or a tuple of any other number.
pub fn packed(parts: impl IntoIterator<Item = impl ToTokens>) -> TokenStream {
    match &parts.into_iter().collect::<Vec<_>>()[..] {
        [only] => only.to_token_stream(),
        parts => quote!((#(#parts),*)),
    }
}

/// The name of the constant that stands for a method or a transaction.
pub fn constant_name(function: &Ident) -> Ident {
    Ident::new(&function.unraw().to_string().to_uppercase(), function.span())
}
