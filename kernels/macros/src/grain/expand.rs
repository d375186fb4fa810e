//! The code that `#[grain]` writes.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Ident, ItemImpl, Type, parse_quote};

use super::method::{Method, Role};
use super::options::{Options, State};
use crate::types::{constant_name, optional, packed};

pub fn grain(
    root: &TokenStream,
    block: &ItemImpl,
    options: &Options,
    methods: &[Method],
) -> TokenStream {
    let grain = &block.self_ty;
    let name = crate::types::name_of(grain).map(|name| name.unraw().to_string());
    let name = name.unwrap_or_else(|| grain.to_token_stream().to_string());
    let key = options.key.clone().unwrap_or_else(|| parse_quote!(u64));
    let (generics, _, bounds) = block.generics.split_for_impl();
    let mut with_caller = block.generics.clone();
    with_caller.params.push(parse_quote!(__C: #root::__private::HostCaller<#grain>));
    let (with_caller, _, _) = with_caller.split_for_impl();

    let messages = || (0u16..).zip(methods.iter().filter(|method| method.role == Role::Message));
    let constants = messages().map(|(index, method)| constant(root, index, method));
    let stubs = messages().map(|(_, method)| stub(root, grain, method));
    let arms = |reentrant| {
        let chosen = messages().filter(move |(_, method)| method.reentrant == reentrant);
        chosen.map(|(index, method)| arm(root, index, method)).collect::<TokenStream>()
    };
    let (arms, reentrant_arms) = (arms(false), arms(true));
    let inlets = messages().map(|(_, method)| {
        let (cfgs, constant) = (&method.cfgs, constant_name(&method.name));
        quote!(#(#cfgs)* inlets.extend((&#root::__private::Probe(Self::#constant)).inlet());)
    });
    let crossings = messages().map(|(_, method)| {
        let (cfgs, constant) = (&method.cfgs, constant_name(&method.name));
        quote!(#(#cfgs)* Self::#constant)
    });
    let reminded = messages().filter(|(_, method)| method.reminded || method.takes_nothing());
    let reminded = reminded.map(|(_, method)| {
        let (cfgs, constant) = (&method.cfgs, constant_name(&method.name));
        let of = quote_spanned!(method.name.span()=> #root::__private::Callable::of);
        quote!(#(#cfgs)* #of(Self::#constant.ignoring_reply()))
    });
    let hooks = methods.iter().filter_map(|method| hook(root, method));
    let (mailbox, idle) = (optional(&options.mailbox), optional(&options.idle));
    let (stateless, workers) = (options.stateless, optional(&options.workers));
    let resettable = options.resettable;
    let durable = durable(root, &name, options);
    let stateful = matches!(options.durable, Some(State::Whole)).then(|| {
    quote!(impl #generics #root::Stateful for #grain #bounds { type Place = #root::__private::InStore; })
});
    let (input, cx) = (local("input"), local("cx"));

    quote! {
        #[allow(dead_code, clippy::type_complexity)]
        impl #generics #grain #bounds { #(#constants)* }

        #[allow(dead_code, missing_docs, private_interfaces, clippy::all)]
        const _: () = {
            pub struct __Methods<G, C>(C, ::core::marker::PhantomData<fn() -> G>);

            impl #with_caller __Methods<#grain, __C> #bounds { #(#stubs)* }

            impl #generics #root::Grain for #grain #bounds {
                type Key = #key;
                type Methods<__C> = __Methods<Self, __C>;
                const NAME: &'static str = #name;

                fn methods<__C>(caller: __C) -> Self::Methods<__C> {
                    __Methods(caller, ::core::marker::PhantomData)
                }

                fn caller<__C>(methods: &Self::Methods<__C>) -> &__C {
                    &methods.0
                }

                fn delete_in(silo: &#root::Silo, keys: ::std::vec::Vec<Self::Key>) -> #root::__private::Deletion {
                    #root::__private::delete_host::<Self>(silo, keys)
                }

                #[inline]
                fn copier() -> #root::__private::Copier<Self> {
                    #root::__private::Copier::of_host()
                }
            }

            impl #generics #root::HostGrain for #grain #bounds {
                fn options() -> #root::__private::Options {
                    #root::__private::Options {
                        mailbox: #mailbox,
                        idle: #idle,
                        stateless: #stateless,
                        workers: #workers,
                        resettable: #resettable,
                    }
                }

                #[allow(unused_imports, unused_mut)]
                fn inlets() -> ::std::vec::Vec<#root::__private::Inlet> {
                    use #root::__private::{Reachable as _, Unreachable as _};
                    let mut inlets = ::std::vec::Vec::new();
                    #(#inlets)*
                    inlets
                }

                fn remindable() -> ::std::vec::Vec<#root::__private::Callable> {
                    ::std::vec::Vec::from([#(#reminded),*])
                }

                fn turn<'__a>(
                    &'__a mut self,
                    method: u16,
                    #input: #root::__private::Payload,
                    #cx: &'__a #root::Context<Self>,
                ) -> #root::__private::TurnFuture<'__a> {
                    match method { #arms _ => #root::__private::no_such_method(#input, #cx) }
                }

                fn reentrant_turn<'__a>(
                    &'__a self,
                    method: u16,
                    #input: #root::__private::Payload,
                    #cx: &'__a #root::Context<Self>,
                ) -> #root::__private::TurnFuture<'__a> {
                    match method {
                        #reentrant_arms
                        _ => #root::__private::no_such_method(#input, #cx),
                    }
                }

                #root::__private::crossings! { #(#crossings),* }
                #durable
                #(#hooks)*
            }

            #stateful
        };
    }
}

fn durable(root: &TokenStream, name: &str, options: &Options) -> Option<TokenStream> {
    let place = match options.durable.as_ref()? {
        State::Whole => quote!(*grain),
        State::Field(field) => quote!(grain.#field),
    };
    let name = options.name.clone().unwrap_or_else(|| parse_quote!(#name));
    let version = options.version.clone().unwrap_or_else(|| parse_quote!(1));
    let (migrate, expire) = (optional(&options.migrate), optional(&options.expire));
    Some(quote! {
        fn durable() -> ::core::option::Option<#root::__private::Durable<Self>> {
            ::core::option::Option::Some(#root::__private::Durable::<Self>::new(
                #name,
                #expire,
                #version,
                |grain| &#place,
                |grain, state| #place = state,
                #migrate,
            ))
        }
    })
}

/// A name that none of the user's can clash with.
fn local(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::call_site())
}

fn constant(root: &TokenStream, index: u16, method: &Method) -> TokenStream {
    let Method { name: function, visibility, cfgs, reply, may_wait, .. } = method;
    let access = match (method.mutable, method.reentrant) {
        (true, _) => quote!(Mutable),
        (false, false) => quote!(Shared),
        (false, true) => quote!(Reentrant),
    };
    let (constant, name) = (constant_name(&method.name), method.name.unraw().to_string());
    let argument = packed(method.arguments.iter().map(|(_, written)| written));
    let doc = format!("Names the method `{name}`, for bulk calls, timers and subscriptions.");
    quote! {
        #(#cfgs)*
        #[doc = #doc]
        #visibility const #constant: #root::HostMethod<Self, #argument, #reply> =
            #root::HostMethod::at(#index, #name, #root::__private::Access::#access, #may_wait, || {
                ::core::any::type_name_of_val(&Self::#function)
            });
    }
}

/// The method as a reference has it.
fn stub(root: &TokenStream, grain: &Type, method: &Method) -> TokenStream {
    let Method { name, visibility, docs, cfgs, reply, .. } = method;
    let constant = constant_name(&method.name);
    let parameters = method.arguments.iter().map(|(name, written)| quote!(#name: #written));
    let argument = packed(method.arguments.iter().map(|(name, _)| name));
    let send = quote_spanned!(name.span()=> #root::__private::HostCaller::call);
    quote! {
        #(#cfgs)*
        #(#docs)*
        #visibility fn #name(&self, #(#parameters),*) -> __C::Call<#reply> {
            #send(&self.0, <#grain>::#constant, #argument)
        }
    }
}

/// The call of the user's method, with the arguments under their own names.
fn invocation(method: &Method) -> TokenStream {
    let name = &method.name;
    let mut values: Vec<_> = method.arguments.iter().map(|(name, _)| name.clone()).collect();
    if let Some(place) = method.context {
        values.insert(place, local("cx"));
    }
    let wait = method.is_async.then(|| quote!(.await));
    quote!(Self::#name(self, #(#values),*) #wait)
}

fn arm(root: &TokenStream, index: u16, method: &Method) -> TokenStream {
    let cfgs = &method.cfgs;
    let pattern = packed(method.arguments.iter().map(|(name, _)| name));
    let types = packed(method.arguments.iter().map(|(_, written)| written));
    let (input, invocation) = (local("input"), invocation(method));
    quote! {
        #(#cfgs)*
        #index => ::std::boxed::Box::pin(async move {
            let #pattern: #types = #root::__private::unpack(#input);
            ::std::boxed::Box::new(#invocation) as #root::__private::Payload
        }),
    }
}

fn hook(root: &TokenStream, method: &Method) -> Option<TokenStream> {
    let name = match method.role {
        Role::Message => return None,
        Role::Activate => quote!(activated),
        Role::Deactivate => quote!(deactivating),
    };
    let (cfgs, cx, invocation) = (&method.cfgs, local("cx"), invocation(method));
    Some(quote! {
        #(#cfgs)*
        fn #name<'__a>(
            &'__a mut self,
            #cx: &'__a #root::Context<Self>,
        ) -> #root::__private::TurnFuture<'__a, ::core::result::Result<(), ::std::string::String>> {
            ::std::boxed::Box::pin(async move {
                #root::__private::HookResult::into_result(#invocation)
            })
        }
    })
}
