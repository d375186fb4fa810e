//! The `impl` of `Callee` or `Operator` that leads from a call to a function's description.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{
    Attribute, Error, FnArg, GenericParam, Generics, Ident, ImplItem, ImplItemFn, ItemImpl, Path,
    PathArguments, ReturnType, Signature, parse_quote,
};

use crate::checked_once::CheckedOnce;

const OPERATORS: &str = "Add Sub Mul Div Rem BitAnd BitOr BitXor Shl Shr Neg Not From Index";

/// `block` is the function's `impl` block, if it has one.
pub fn implement(
    block: Option<&ItemImpl>,
    attributes: &[Attribute],
    signature: &Signature,
    description: &TokenStream,
    checked: Option<&CheckedOnce>,
) -> syn::Result<TokenStream> {
    let k = crate::paths::kernels();
    let (owner, name) = match block {
        Some(block) => (block.self_ty.to_token_stream(), signature.ident.unraw().to_string()),
        None => (signature.ident.to_token_stream(), String::new()),
    };
    let mut generics = merged(block.map(|block| &block.generics), &signature.generics);
    generics.make_where_clause().predicates.extend(checked.map(CheckedOnce::predicate));
    let instance: Vec<_> = generics.params.iter().filter_map(instance_name).collect();
    let name = quote!({ #k::syntax::name(#name) });
    let operand = block.and_then(operand);
    let home = Some(quote!(
        type Home = Self;
    ));
    let (implemented, home) = match &operand {
        Some(operand) if signature.ident.to_string().starts_with("index") => (
            quote!(#k::syntax::Indexed<#name, #operand>),
            Some(quote!(#home type References = ();)),
        ),
        Some(operand) => (quote!(#k::syntax::Operator<#name, #operand>), None),
        None => {
            let (arguments, result) = call_types(block, signature, &mut generics)?;
            (quote!(#k::syntax::Callee<#name, #arguments, #result>), home)
        }
    };
    let description = block.map_or_else(|| description.clone(), |of| spell_types(of, description));
    let kept = kept(block, attributes);
    let is_called_by_name = operand.is_none();
    let is_standard = block.and_then(|of| super::namesakes::is_standard(of, &signature.ident));
    let path = if is_called_by_name { path(block, signature) } else { quote!("") };
    let types =
        block.and_then(|of| Some(spell_types(of, &super::namesakes::types(of, signature)?)));
    let types = types.map_or(quote!(None), |it| quote!(Some(::core::any::type_name::<#it>())));
    // In its own `impl` a trait is in scope without an import, so the probe must see it too.
    let own_trait = block.and_then(|of| of.trait_.as_ref()).map(|(_, path, _)| {
        let import = crate::front::importable(path);
        quote!(use #import as _;)
    });
    let has_trait = block
        .and_then(|of| of.trait_.as_ref())
        .is_some_and(|(_, path, _)| path.leading_colon.is_none() && path.segments.len() == 1);
    // rustc evaluates an associated constant only where it is used. Generics and operators are
    // reached from their callers.
    let is_plain = instance.is_empty() && block.is_none_or(|of| of.generics.params.is_empty());
    let evaluated = (is_called_by_name && is_plain)
        .then(|| quote!(#(#kept)* const _: () = _ = #k::syntax::describe::<#owner, #name>();));
    let operand = operand.unwrap_or_else(|| quote!(()));
    let acyclic = quote_spanned! {signature.ident.span()=>
        const A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP: __Resolved =
            <Self as #implemented>::RESOLVED;
    };
    let (parameters, _, clause) = generics.split_for_impl();
    Ok(quote! {
        #evaluated

        #(#kept)*
        #[allow(warnings, unused, non_snake_case, clippy::all, clippy::pedantic)]
        const _: () = {
            use #k::syntax::Resolved as __Resolved;
            struct __Here;

            #[doc(hidden)]
            #[automatically_derived]
            impl #parameters #implemented for #owner #clause {
                #home
                #acyclic

                const RESOLVED: __Resolved = {
                    #own_trait
                    #is_standard
                    let __instance = || #k::syntax::Instance {
                        owner: ::core::any::type_name::<Self>(),
                        path: #path,
                        signature: #types,
                        generics: ::std::vec![
                            ::core::any::type_name::<#operand>().into(), #(#instance),*
                        ],
                        scope: #k::syntax::Scope {
                            module: ::core::module_path!(),
                            here: ::core::any::type_name::<__Here>(),
                            has_trait: #has_trait,
                        },
                    };
                    { #description }
                };
            }
        };
    })
}

/// A method once more under the [name](crate::front::name_on_cpu) by which the CPU calls it, if that is
/// another.
pub fn alias(block: &ItemImpl, function: &ImplItemFn) -> Option<TokenStream> {
    let mut signature = function.sig.clone();
    signature.receiver()?;
    signature.ident = crate::front::name_on_cpu(&signature.ident, signature.inputs.len() - 1)?;
    let mut passed = Vec::new();
    for input in &mut signature.inputs {
        passed.push(match input {
            FnArg::Receiver(receiver) => receiver.self_token.to_token_stream(),
            FnArg::Typed(input) => {
                let name = format_ident!("argument{}", passed.len());
                *input.pat = parse_quote!(#name);
                quote!(#name)
            }
        });
    }
    let signature = spell_types(block, &signature.to_token_stream());
    let (owner, name, kept) =
        (&block.self_ty, &function.sig.ident, kept(Some(block), &function.attrs));
    let (visibility, implemented) = match &block.trait_ {
        Some((_, path, _)) => (quote!(pub), quote!(as #path)),
        None => (function.vis.to_token_stream(), quote!()),
    };
    let (parameters, _, clause) = block.generics.split_for_impl();
    Some(quote! {
        #(#kept)*
        #[doc(hidden)]
        #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::restriction)]
        impl #parameters #owner #clause {
            #[inline(always)]
            #[track_caller]
            #visibility #signature {
                <Self #implemented>::#name(#(#passed),*)
            }
        }
    })
}

/// The attributes of a function and its block that go on what is generated for it.
pub fn kept<'a>(block: Option<&'a ItemImpl>, attributes: &'a [Attribute]) -> Vec<&'a Attribute> {
    let all = block.into_iter().flat_map(|block| &block.attrs).chain(attributes);
    all.filter(|each| each.path().is_ident("cfg") || each.path().is_ident("allow")).collect()
}

/// An expression for rustc's name of the function.
fn path(block: Option<&ItemImpl>, signature: &Signature) -> TokenStream {
    let owner = block.map(|block| {
        let implemented = block.trait_.iter().map(|(_, path, _)| path);
        quote!(<Self #(as #implemented)*>::)
    });
    let name = &signature.ident;
    let generics = signature.generics.params.iter().filter_map(generic_name);
    quote!(::core::any::type_name_of_val(&#owner #name::<#(#generics),*>))
}

/// For a block of `PartialEq`, `PartialOrd` or `Ord`, the `impl` by which the derive finds it.
pub fn comparison(block: &ItemImpl) -> Option<TokenStream> {
    let name = match &*block.trait_.as_ref()?.1.segments.last()?.ident.to_string() {
        "PartialEq" => "eq",
        "PartialOrd" => "partial_cmp",
        "Ord" => "cmp",
        _ => return None,
    };
    let (k, owner) = (crate::paths::kernels(), &block.self_ty);
    let (parameters, _, clause) = block.generics.split_for_impl();
    let name = quote!({ #k::syntax::name(#name) });
    let conditions = block.attrs.iter().filter(|each| each.path().is_ident("cfg"));
    Some(quote! {
        #(#conditions)*
        #[doc(hidden)]
        #[automatically_derived]
        impl #parameters #k::syntax::Operator<#name, Self> for #owner #clause {
            const RESOLVED: #k::syntax::Resolved = #k::syntax::describe::<Self, #name>();
        }
    })
}

fn merged(outer: Option<&Generics>, inner: &Generics) -> Generics {
    let mut all = outer.cloned().unwrap_or_default();
    all.params.extend(inner.params.iter().cloned());
    let predicates = inner.where_clause.iter().flat_map(|clause| clause.predicates.iter().cloned());
    all.make_where_clause().predicates.extend(predicates);
    all
}

pub fn generic_name(parameter: &GenericParam) -> Option<&Ident> {
    match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    }
}

/// Text that tells one instance of a generic function from another.
fn instance_name(parameter: &GenericParam) -> Option<TokenStream> {
    let name = generic_name(parameter)?;
    Some(match parameter {
        GenericParam::Type(_) => quote!(::core::any::type_name::<#name>().into()),
        _ => quote!(::std::string::ToString::to_string(&#name)),
    })
}

/// Whether a trait is named like an operator's, or `From`.
pub fn is_operator(implemented: &Path) -> bool {
    let name = implemented.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
    OPERATORS.split(' ').any(|it| it == name.trim_end_matches("Assign").trim_end_matches("Mut"))
}

/// The right operand's type, if the block implements an operator or `From`.
fn operand(block: &ItemImpl) -> Option<TokenStream> {
    let (_, implemented, _) = block.trait_.as_ref().filter(|(_, path, _)| is_operator(path))?;
    let implemented = implemented.segments.last()?;
    Some(match &implemented.arguments {
        PathArguments::AngleBracketed(generic) => generic.args.first().to_token_stream(),
        _ => block.self_ty.to_token_stream(),
    })
}

/// The argument and result types that the `impl` is for. A type is spelled out only where a call
/// must infer generics from it, and is otherwise left open.
fn call_types(
    block: Option<&ItemImpl>,
    signature: &Signature,
    generics: &mut Generics,
) -> syn::Result<(TokenStream, TokenStream)> {
    let k = crate::paths::kernels();
    let own: Vec<&Ident> = signature.generics.params.iter().filter_map(generic_name).collect();
    let mut inferred: Vec<Ident> = own.iter().map(|&name| name.clone()).collect();
    if let Some(block) = block.filter(|_| signature.receiver().is_none()) {
        let outer: Vec<_> =
            block.generics.params.iter().filter_map(generic_name).cloned().collect();
        inferred.extend((!outer.is_empty()).then(|| format_ident!("Self")));
        inferred.extend(outer);
    }
    let mut open = |name: Ident| {
        generics.params.push(parse_quote!(#name));
        quote!(#name)
    };
    if inferred.is_empty() {
        return Ok((open(format_ident!("__Arguments")), open(format_ident!("__Result"))));
    }
    let result = match &signature.output {
        ReturnType::Type(_, ty) => quote!(#ty),
        ReturnType::Default => quote!(()),
    };
    let inputs = signature.inputs.iter().map(|input| match input {
        FnArg::Typed(input) => input.ty.to_token_stream(),
        // It is left open, since a method call has not yet borrowed or dereferenced it.
        FnArg::Receiver(_) => TokenStream::new(),
    });
    let types: Vec<TokenStream> = [result].into_iter().chain(inputs).collect();
    if let Some(hidden) = own.iter().find(|name| !types.iter().any(|ty| mentions(ty, name))) {
        let advice = "on a device, a generic parameter must appear in a parameter or the result";
        return Err(Error::new_spanned(hidden, advice));
    }
    let mut slots = types.iter().enumerate().map(|(index, ty)| {
        if inferred.iter().any(|name| mentions(ty, name)) {
            quote!(#k::syntax::Slot<#ty>)
        } else {
            open(format_ident!("__Open{index}"))
        }
    });
    let result = slots.next().unwrap_or_default();
    Ok((quote!((#(#slots,)*)), result))
}

pub fn mentions(tokens: &TokenStream, name: &Ident) -> bool {
    tokens.clone().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Group(group) => mentions(&group.stream(), name),
        _ => false,
    })
}

/// Replaces `Self::Output` and the like, which mean nothing outside their own block.
fn spell_types(block: &ItemImpl, tokens: &TokenStream) -> TokenStream {
    let associated = |name: &Ident| {
        block.items.iter().find_map(|item| match item {
            ImplItem::Type(item) if item.ident == *name => Some(&item.ty),
            _ => None,
        })
    };
    if !block.items.iter().any(|item| matches!(item, ImplItem::Type(_))) {
        return tokens.clone();
    }
    let tokens: Vec<TokenTree> = tokens.clone().into_iter().collect();
    let (mut rest, mut spelled) = (&tokens[..], TokenStream::new());
    while let [first, after @ ..] = rest {
        rest = after;
        match (first, after) {
            (
                TokenTree::Ident(own),
                [TokenTree::Punct(a), _, TokenTree::Ident(name), after @ ..],
            ) if own == "Self" && a.as_char() == ':' && associated(name).is_some() => {
                associated(name).to_tokens(&mut spelled);
                rest = after;
            }
            (TokenTree::Group(group), _) => {
                let inner = spell_types(block, &group.stream());
                let mut new = proc_macro2::Group::new(group.delimiter(), inner);
                new.set_span(group.span());
                new.to_tokens(&mut spelled);
            }
            _ => first.to_tokens(&mut spelled),
        }
    }
    spelled
}
