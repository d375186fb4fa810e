//! `#[handler]`.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::{Error, Expr, FnArg, ImplItem, ItemImpl, ReturnType, Signature, Type};

use crate::types::{is_named, name_of, ungrouped};

const SHAPES: &str = "write `fn process_message(input: &[u8], output: &mut [u8]) -> bool`, or \
                      `fn process_message(request: Request) -> Response`";

pub fn expand(options: TokenStream, block: ItemImpl) -> syn::Result<TokenStream> {
    let k = crate::paths::kernels();
    let sizes = sizes(options)?;
    let (owner, name) = (&block.self_ty, name(&block)?);
    let stem = name.strip_suffix("Handler").unwrap_or(&name).to_snake_case();

    let (form, process, resident) = match (form(signature(&block)?)?, sizes) {
        (Form::Raw, None) => (quote!(Raw { largest: 0 }), quote!(<#owner>::process_message), None),
        (Form::Raw, Some((request, response))) => (
            quote!(Raw { largest: if #request > #response { #request } else { #response } }),
            quote!(<#owner>::process_message),
            Some(resident(owner, &request, &response)),
        ),
        (Form::Typed { request, borrowed, response }, None) => {
            let borrow = borrowed.then(|| quote!(&));
            (
                quote!(Typed {
                    request: #k::grain::TypeInfo::of::<#request>,
                    response: #k::grain::TypeInfo::of::<#response>,
                    borrowed: #borrowed,
                }),
                quote!(|input, output| #k::service::on_bytes(input, output, |request: #request| {
                    <#owner>::process_message(#borrow request)
                })),
                None,
            )
        }
        (Form::Typed { .. }, Some((request, _))) => {
            let advice = "a typed handler has the sizes of its types: leave these options out, \
                          and call it from a `#[resident]` method to run it resident";
            return Err(Error::new_spanned(request, advice));
        }
    };
    let callee = quote!(#k::syntax::describe::<#owner, { #k::syntax::name("process_message") }>());
    Ok(quote! {
        #[#k::device]
        #block

        #resident

        impl #k::service::MessageHandler for #owner {
            const INFO: #k::service::HandlerInfo = #k::service::HandlerInfo::new(#k::service::Parts {
                id: ::core::any::TypeId::of::<#owner>(),
                name: #name,
                stem: #stem,
                module: ::core::module_path!(),
                form: #k::service::Form::#form,
                process: #process,
                cuda: |unit| unit.function(#callee),
                msl: |unit| unit.function(#callee),
            });
        }

        const _: () = {
            #[#k::service::linkme::distributed_slice(#k::service::LINKED)]
            #[linkme(crate = #k::service::linkme)]
            static HANDLER: #k::service::HandlerInfo = <#owner as #k::service::MessageHandler>::INFO;
        };
    })
}

/// The method through which a raw handler is called as a grain, or subscribed to a topic.
fn resident(owner: &Type, request: &Expr, response: &Expr) -> TokenStream {
    let k = crate::paths::kernels();
    quote! {
        #[#k::resident]
        impl #owner {
            /// Runs `process_message`, and replies with its output unless it returned false.
            pub fn process(
                &self,
                input: #k::FixedVec<u8, { #request }>,
            ) -> Option<[u8; #response]> {
                let mut output = [0; #response];
                if Self::process_message(&input, &mut output) { Some(output) } else { None }
            }
        }
    }
}

fn sizes(options: TokenStream) -> syn::Result<Option<(Expr, Expr)>> {
    const ADVICE: &str = "give both sizes in bytes, or neither: `request = N, response = M`";
    let (mut request, mut response) = (None, None);
    let option = syn::meta::parser(|meta| {
        let size = match &meta.path {
            path if path.is_ident("request") => &mut request,
            path if path.is_ident("response") => &mut response,
            _ => return Err(meta.error(ADVICE)),
        };
        *size = Some(meta.value()?.parse()?);
        Ok(())
    });
    option.parse2(options.clone())?;
    if request.is_some() != response.is_some() {
        return Err(Error::new_spanned(options, ADVICE));
    }
    Ok(request.zip(response))
}

fn name(block: &ItemImpl) -> syn::Result<String> {
    let refuse = |advice| Err(Error::new_spanned(&block.self_ty, advice));
    let (Some(name), None, true) =
        (name_of(&block.self_ty), &block.trait_, block.generics.params.is_empty())
    else {
        return refuse(
            "`#[handler]` goes on a plain `impl Name { … }`, without a trait or generics",
        );
    };
    let name = name.to_string();
    if !name.is_ascii() || name.strip_suffix("Handler").is_none_or(str::is_empty) {
        return refuse(
            "a handler is found by its name, which is ASCII and ends in `Handler`: \
             `VectorAddRequest` belongs to `VectorAddHandler`",
        );
    }
    Ok(name)
}

fn signature(block: &ItemImpl) -> syn::Result<&Signature> {
    let found = block.items.iter().find_map(|item| match item {
        ImplItem::Fn(function) if function.sig.ident == "process_message" => Some(&function.sig),
        _ => None,
    });
    let missing = format!("this handler has no `process_message`: {SHAPES}");
    found.ok_or_else(|| Error::new_spanned(&block.self_ty, missing))
}

enum Form<'a> {
    Raw,
    Typed { request: &'a Type, borrowed: bool, response: &'a Type },
}

fn form(signature: &Signature) -> syn::Result<Form<'_>> {
    let refuse = |place: &dyn ToTokens, reason: &str| {
        Err(Error::new_spanned(place, format!("{reason}: {SHAPES}")))
    };
    if signature.generics.type_params().count() + signature.generics.const_params().count() > 0 {
        return refuse(&signature.generics, "a handler cannot be generic");
    }
    let mut inputs = Vec::new();
    for input in &signature.inputs {
        match input {
            FnArg::Receiver(receiver) => return refuse(receiver, "a handler has no `self`"),
            FnArg::Typed(input) => inputs.push(ungrouped(&input.ty)),
        }
    }
    let ReturnType::Type(_, result) = &signature.output else {
        return refuse(signature, "this handler returns nothing");
    };
    match inputs[..] {
        [input, _] if !is_bytes(input, false) => refuse(input, "the input is not `&[u8]`"),
        [_, output] if !is_bytes(output, true) => refuse(output, "the output is not `&mut [u8]`"),
        [_, _] if !is_named(result, "bool") => refuse(result, "the result is not `bool`"),
        [_, _] => Ok(Form::Raw),
        [input] if is_bytes(input, false) => refuse(input, "this raw handler has no output"),
        [Type::Reference(to)] if to.mutability.is_some() => {
            refuse(to, "a handler cannot change its request")
        }
        [Type::Reference(to)] => {
            Ok(Form::Typed { request: &to.elem, borrowed: true, response: result })
        }
        [request] => Ok(Form::Typed { request, borrowed: false, response: result }),
        _ => refuse(signature, &format!("this handler has {} parameters", inputs.len())),
    }
}

fn is_bytes(ty: &Type, mutable: bool) -> bool {
    let Type::Reference(to) = ty else { return false };
    let Type::Slice(slice) = ungrouped(&to.elem) else { return false };
    to.mutability.is_some() == mutable && is_named(&slice.elem, "u8")
}
