//! What a function of an `impl` block needs so that a device never takes a namesake for it.
//!
//! `syntax::lookup` in the kernels crate explains how callers use it.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{
    Error, FnArg, Generics, Ident, ImplItemFn, ItemImpl, ItemTrait, Path, ReturnType, Signature,
    TraitItem, Type, Visibility, parse_quote,
};

use super::callee::{generic_name, is_operator, kept, mentions};
use crate::paths::{kernels, kernels_at};

/// The items for one function. An operator needs none, since its types alone decide.
pub fn guard(block: &ItemImpl, function: &ImplItemFn) -> syn::Result<TokenStream> {
    let implemented = block.trait_.as_ref().map(|(_, path, _)| path);
    if implemented.is_some_and(is_operator) {
        return Ok(TokenStream::new());
    }
    let inherent = implemented
        .map(|_| no_inherent(&block.generics, peeled(&block.self_ty), &function.sig.ident));
    let receiver = receiver(block, function, implemented.and_then(standard_trait).is_some())?;
    let kept = kept(Some(block), &function.attrs);
    Ok(quote! {
        #(#kept)*
        #[allow(warnings, unused, refining_impl_trait, clippy::all, clippy::pedantic)]
        const _: () = { #inherent #receiver };
    })
}

/// The hidden method of a marked trait that stands for `method`.
pub fn imports_of(method: &Ident) -> Ident {
    format_ident!("__imports_{}", method)
}

/// Adds such a method for each of a trait's own.
pub fn mark_trait(mut definition: ItemTrait) -> TokenStream {
    let (k, own) = (kernels(), format!("::{}", definition.ident.unraw()));
    let hidden = definition.items.iter().filter_map(|item| {
        let TraitItem::Fn(function) = item else { return None };
        let (name, kept) = (imports_of(&function.sig.ident), kept(None, &function.attrs));
        function.sig.receiver()?;
        Some(parse_quote! {
            #(#kept)*
            #[doc(hidden)]
            #[allow(dead_code, non_snake_case)]
            fn #name(&self) -> #k::syntax::Imports<{ #k::syntax::name(::core::concat!(::core::module_path!(), #own)) }> {
                #k::syntax::Imports
            }
        })
    });
    let hidden: Vec<TraitItem> = hidden.collect();
    definition.items.extend(hidden);
    definition.into_token_stream()
}

/// Refuses an inherent function of this name on any instance of `owner`, in any module.
pub fn no_inherent(generics: &Generics, owner: impl ToTokens, name: &Ident) -> TokenStream {
    let (k, mut generics) = (kernels(), generics.clone());
    let never = parse_quote!(for<'__a> #k::syntax::Skip: #k::syntax::NoInherentNamesake<'__a>);
    generics.make_where_clause().predicates.push(never);
    let (parameters, _, clause) = generics.split_for_impl();
    let function = quote_spanned!(name.span()=> fn #name() {});
    quote! {
        #[doc(hidden)]
        #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::restriction)]
        impl #parameters #owner #clause { #function }
    }
}

fn peeled(ty: &Type) -> &Type {
    match ty {
        Type::Reference(to) => peeled(&to.elem),
        Type::Group(group) => peeled(&group.elem),
        _ => ty,
    }
}

/// The standard trait that a device takes this one for, going by its name.
fn standard_trait(implemented: &Path) -> Option<TokenStream> {
    let last = implemented.segments.last()?;
    match &*last.ident.to_string() {
        "PartialEq" | "PartialOrd" | "Ord" => Some(quote!(::core::cmp::#last)),
        "From" => Some(quote!(::core::convert::#last)),
        _ => is_operator(implemented).then(|| quote!(::core::ops::#last)),
    }
}

/// A statement that refuses a trait of the user's which is only named like a standard one.
pub fn is_standard(block: &ItemImpl, name: &Ident) -> Option<TokenStream> {
    let (_, own, _) = block.trait_.as_ref()?;
    let (k, standard) = (kernels_at(name.span()), standard_trait(own)?);
    Some(quote_spanned! {name.span()=>
        let _ = || {
            let __own = #k::syntax::Slot::new();
            __own.tie(<Self as #own>::#name);
            __own.is_function(<Self as #standard>::#name);
        };
    })
}

/// The `impl` of `Receiver` for a method, with its witness.
fn receiver(block: &ItemImpl, function: &ImplItemFn, compares: bool) -> syn::Result<TokenStream> {
    let (k, signature, owner) = (kernels(), &function.sig, &block.self_ty);
    let Some(own) = signature.receiver() else { return Ok(TokenStream::new()) };
    let steps = match &*own.ty {
        _ if compares => quote!(Compared),
        Type::Reference(_) if signature.ident == "try_into" => {
            let advice = "rustc takes this name for the standard library's: choose another";
            return Err(Error::new_spanned(&signature.ident, advice));
        }
        Type::Reference(to) if matches!(*to.elem, Type::Reference(_)) => quote!(Refused),
        Type::Reference(to) if to.mutability.is_some() => quote!(ByMut),
        Type::Reference(_) => quote!(ByRef),
        _ => quote!(ByValue),
    };
    let (method, name) = (&signature.ident, signature.ident.unraw().to_string());
    let name = quote!({ #k::syntax::name(#name) });
    let (parameters, _, clause) = block.generics.split_for_impl();
    let (witness, items) = match (&block.trait_, &function.vis) {
        (Some((_, implemented, _)), _) if !compares => {
            let ties = ties(signature);

            let items = quote! {
                #[doc(hidden)]
                impl #parameters #k::syntax::Witness<#name> for #owner #clause {

                    type Ties = #ties;

                    fn witness(_: &Self) -> impl #implemented {
                        #k::syntax::any::<Self>()
                    }
                }
            };
            (quote!(Self), items)
        }
        (Some(_), _) | (_, Visibility::Public(_)) => (quote!(#k::syntax::Public), quote!()),
        (None, visibility) => {
            let others = signature.inputs.iter().skip(1).map(|_| quote!(_: ()));
            let items = quote! {
                pub struct __Method;
                impl __Method {
                    #visibility fn #method(self, #(#others),*) -> #k::syntax::Passed {
                        #k::syntax::Passed
                    }
                }
            };
            (quote!(#k::syntax::Inherent<__Method>), items)
        }
    };
    Ok(quote! {
        #items

        #[doc(hidden)]
        #[automatically_derived]
        impl #parameters #k::syntax::Receiver<#name> for #owner #clause {
            type Steps = #k::syntax::#steps<Self>;
            type Witness = #witness;
        }
    })
}

/// For a method of a user's trait, the type that `Instance::signature` names.
pub fn types(block: &ItemImpl, signature: &Signature) -> Option<TokenStream> {
    let (k, (_, implemented, _)) = (kernels(), block.trait_.as_ref()?);
    let all = result_and_arguments(signature);
    (signature.receiver().is_some() && standard_trait(implemented).is_none())
        .then(|| quote!((#(#k::syntax::Slot<#all>,)*)))
}

fn result_and_arguments(signature: &Signature) -> Vec<TokenStream> {
    let result = match &signature.output {
        ReturnType::Type(_, ty) => quote!(#ty),
        ReturnType::Default => quote!(()),
    };
    let inputs = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(input) => Some(input.ty.to_token_stream()),
        FnArg::Receiver(_) => None,
    });
    [result].into_iter().chain(inputs).collect()
}

/// For the result and each argument, whether the method's own generics are inferred from it.
fn ties(signature: &Signature) -> TokenStream {
    let k = kernels();
    let own: Vec<_> = signature.generics.params.iter().filter_map(generic_name).collect();
    result_and_arguments(signature).iter().rfold(quote!(#k::syntax::Free), |rest, ty| {
        match own.iter().any(|name| mentions(ty, name)) {
            true => quote!((#k::syntax::Tied, #rest)),
            false => quote!((#k::syntax::Free, #rest)),
        }
    })
}
