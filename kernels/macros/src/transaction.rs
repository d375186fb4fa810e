//! `#[transaction]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, Expr, FnArg, Ident, ItemFn, ReturnType, Type};

use crate::checked_once::{self, CheckedOnce};
use crate::types::is_unsized;
use crate::types::{is_named, ungrouped};
use crate::{device, front};

/// As `MAX_PARTICIPANTS` of the runtime.
const MOST_GRAINS: usize = 8;

pub fn expand(options: TokenStream, mut function: ItemFn) -> syn::Result<TokenStream> {
    let (mut is_host, mut budget) = (false, None);
    let option = syn::meta::parser(|meta| {
        if meta.path.is_ident("host") {
            is_host = true;
        } else if meta.path.is_ident("budget") {
            budget = Some(meta.value()?.parse::<Expr>()?.into_token_stream());
        } else {
            return Err(meta.error("the options are `host` and `budget = N`"));
        }
        Ok(())
    });
    option.parse2(options)?;
    if let Some(budget) = budget.as_ref().filter(|_| is_host) {
        return Err(Error::new_spanned(budget, "only a device counts loops: leave `budget` out"));
    }
    let parts = Parts::parse(&function, is_host)?;
    if is_host { Ok(parts.on_host(&mut function)) } else { parts.on_device(function, budget) }
}

/// What a function takes and gives.
struct Parts {
    /// Each grain's place among the parameters, its type, and whether it is taken by `&mut`.
    grains: Vec<(usize, Type, bool)>,
    /// The place of its `Turn` or `TransactionContext`.
    context: Option<usize>,
    arguments: Vec<(Ident, Type)>,
    /// What each parameter is given.
    passed: Vec<TokenStream>,
    reply: Type,
}

impl Parts {
    fn parse(function: &ItemFn, is_host: bool) -> syn::Result<Self> {
        let signature = &function.sig;
        if let Some(token) = signature.asyncness.filter(|_| !is_host) {
            let advice = "a transaction on a device cannot wait: leave out `async`";
            return Err(Error::new_spanned(token, advice));
        }
        if !signature.generics.params.is_empty() {
            return Err(Error::new_spanned(&signature.generics, "a transaction cannot be generic"));
        }
        let reply = match &signature.output {
            ReturnType::Default => syn::parse_quote!(()),
            ReturnType::Type(_, reply) => (**reply).clone(),
        };
        let (grains, arguments, passed) = Default::default();
        let mut parts = Self { grains, context: None, arguments, passed, reply };
        for (place, input) in signature.inputs.iter().enumerate() {
            let FnArg::Typed(input) = input else {
                let advice =
                    "a transaction is a free function: take each grain as `name: &mut Type`";
                return Err(Error::new_spanned(input, advice));
            };
            parts.parameter(place, &input.ty, is_host)?;
        }
        if !(1..=MOST_GRAINS).contains(&parts.grains.len()) {
            let advice = "a transaction takes one to eight grains, each by `&mut` or `&`";
            return Err(Error::new_spanned(&signature.ident, advice));
        }
        Ok(parts)
    }

    fn parameter(&mut self, place: usize, ty: &Type, is_host: bool) -> syn::Result<()> {
        let (context, other) = match is_host {
            true => ("TransactionContext", "Turn"),
            false => ("Turn", "TransactionContext"),
        };
        let passed = match ungrouped(ty) {
            Type::Reference(to) if is_named(&to.elem, context) => {
                self.context = Some(place);
                quote!(__context)
            }
            Type::Reference(to) if is_named(&to.elem, other) || is_named(&to.elem, "Context") => {
                let advice = "`#[transaction]` takes a `&mut Turn`, and `#[transaction(host)]` a `&TransactionContext`";
                return Err(Error::new_spanned(ty, advice));
            }
            Type::Reference(to) if is_unsized(&to.elem) => {
                let advice = "a reference is a grain here: take an argument by value";
                return Err(Error::new_spanned(ty, advice));
            }
            Type::Reference(to) => {
                let (index, mutability) = (syn::Index::from(self.grains.len()), to.mutability);
                self.grains.push((place, (*to.elem).clone(), mutability.is_some()));
                quote!(&#mutability __grains.#index)
            }
            _ => {
                let name = format_ident!("__argument{place}");
                self.arguments.push((name.clone(), ty.clone()));
                name.into_token_stream()
            }
        };
        self.passed.push(passed);
        Ok(())
    }

    /// The message's type, and the pattern of its parts.
    fn message(&self) -> (TokenStream, TokenStream) {
        let (names, types): (Vec<_>, Vec<_>) = self.arguments.iter().cloned().unzip();
        match (&types[..], &names[..]) {
            ([ty], [name]) => (quote!(#ty), quote!(#name)),
            _ => (quote!((#(#types),*)), quote!((#(#names),*))),
        }
    }

    /// For a device: statements that ask for resident grains, and for data in the message and the reply.
    fn checks(&self) -> impl Iterator<Item = TokenStream> {
        let mut grains = Vec::from_iter(self.grains.iter().map(|it| &it.1));
        grains.dedup();
        let grains = grains.into_iter().map(|ty| {
            let k = crate::paths::kernels_at(ty.span());
            quote_spanned!(ty.span()=> let _ = <#ty as #k::grain::Resident>::handlers;)
        });
        let data = self.arguments.iter().map(|(_, ty)| ty).chain([&self.reply]);
        grains.chain(data.map(checked_once::is_data))
    }

    /// For the host: the tuple of the grains' keys.
    fn keys(&self) -> TokenStream {
        let root = crate::paths::warpgrain();
        let key = |(_, ty, _): &(usize, Type, bool)| quote_spanned!(ty.span()=> <#ty as #root::Grain>::Key);
        let keys = self.grains.iter().map(key);
        quote!((#(#keys,)*))
    }

    /// Gives a bare context the type of the keys.
    fn key_context(&self, function: &mut ItemFn, keys: &TokenStream) {
        if let Some(FnArg::Typed(parameter)) =
            self.context.map(|place| &mut function.sig.inputs[place])
            && let Type::Reference(to) = &mut *parameter.ty
            && let Type::Path(path) = &mut *to.elem
            && let Some(last) = path.path.segments.last_mut().filter(|it| it.arguments.is_none())
        {
            let name = &last.ident;
            *last = syn::parse_quote!(#name<'_, #keys>);
        }
    }

    fn on_device(
        &self,
        mut function: ItemFn,
        budget: Option<TokenStream>,
    ) -> syn::Result<TokenStream> {
        let k = crate::paths::kernels();
        front::check_turn(&function.sig, &function.block)?;
        let (ident, constant) = (function.sig.ident.clone(), constant(&function));
        let checked = CheckedOnce(quote!(#ident::__CHECKED));
        let checks = checked_once::constant(self.checks());
        let types = Vec::from_iter(self.grains.iter().map(|it| checked.ty(&it.1)));
        let keys = quote!((#(<#types as #k::grain::Resident>::Key,)*));
        self.key_context(&mut function, &keys);
        let (name, budget) =
            (ident.unraw().to_string(), budget.unwrap_or(quote!(#k::cpu::DEFAULT_BUDGET)));
        let (Self { passed, reply, .. }, (message, parts)) = (self, self.message());
        let places = Vec::from_iter(self.grains.iter().map(|it| it.0));
        let writes = Vec::from_iter(self.grains.iter().map(|it| it.2));
        let callee = quote!(#k::syntax::describe::<#ident, { #k::syntax::name("") }>());
        let shown = quote!(#k::grain::Transaction<#keys, #message, #reply>);
        let (message, reply) = (checked.ty(message), checked.ty(reply));
        let ty = quote!(#k::grain::Transaction::<#keys, #message, #reply>);
        let function = device::free_function(function, None, Some(&checked))?;
        Ok(quote! {
            #function

            impl #ident { #checks }

            #constant: #shown = #ty::new(|| #k::grain::TransactionType {
                id: ::core::any::TypeId::of::<#ident>(),
                name: #name,
                grains: &[#((#k::grain::GrainType::of::<#types>, #writes)),*],
                states: #k::grain::TypeInfo::of::<(#(#types,)*)>(),
                keys: #k::grain::TypeInfo::of::<#keys>(),
                handler: || #k::grain::Handler {
                    name: #name,
                    argument: #ty::argument(),
                    reply: #k::grain::TypeInfo::of::<#reply>(),
                    read_only: false,
                    timer: ::core::option::Option::None,
                    merge: ::core::option::Option::None,
                    run: |__states, __argument, __reply, __world, __tables| {
                        #k::cpu::take_transaction::<(#(#types,)*), #keys, #message, #reply>(
                            (__states, __argument, __reply),
                            (__world, __tables),
                            #budget,
                            #[inline(always)]
                            |__grains, #parts, __context| #ident(#(#passed),*),
                        )
                    },
                    cuda: |unit| unit.transaction(#callee, &[#(#places),*], #budget),
                    msl: |unit| unit.transaction(#callee, &[#(#places),*], #budget),
                },
            });
        })
    }

    fn on_host(&self, function: &mut ItemFn) -> TokenStream {
        let root = crate::paths::warpgrain();
        let (private, keys) = (quote!(#root::__private), self.keys());
        self.key_context(function, &keys);
        let (ident, constant) = (&function.sig.ident, constant(function));
        let (Self { passed, reply, .. }, (message, parts)) = (self, self.message());
        let (name, sends) = (ident.unraw().to_string(), self.context.is_some());
        let types = Vec::from_iter(self.grains.iter().map(|it| &it.1));
        let writes = Vec::from_iter(self.grains.iter().map(|it| it.2));
        let indices = Vec::from_iter((0..types.len()).map(syn::Index::from));
        let mut call = quote!(#ident(#(#passed),*));
        if function.sig.asyncness.is_some() {
            call = quote!(#private::at_once(#call)?);
        }
        quote! {
            #function

            #constant: #root::HostTransaction<#keys, #message, #reply> = #root::HostTransaction::new(|| {
                #[allow(unused_imports)]
                use #private::{AsData as _, AsNothing as _, AsSerde as _, IsResult as _, IsOther as _};
                #private::HostFunction {
                    name: #name,
                    path: ::core::concat!(::core::module_path!(), "::", #name),
                    grains: ::std::vec![#((#private::GrainInfo::of::<#types>(), #writes)),*],
                    argument: (&&&#private::Carry::<#message>::new()).codec(),
                    reply: (&&&#private::Carry::<#reply>::new()).codec(),
                    sends: #sends,
                    run: |__copies, __argument| {
                        let __keys: #keys = (#(__copies.key::<#types>(#indices)?,)*);
                        #[allow(unused_mut)]
                        let mut __grains = (#(__copies.load::<#types>(#indices, &__keys.#indices)?,)*);
                        let #parts: #message = #private::unpack(__argument);
                        let __context = &__copies.context(&__keys);
                        let __reply: #reply = #call;
                        if !(&&#private::Reply(&__reply)).refuses() {
                            __copies.keep();
                            #(__copies.store(#indices, &__grains.#indices)?;)*
                        }
                        ::core::result::Result::Ok(::std::boxed::Box::new(__reply))
                    },
                }
            });
        }
    }
}

/// The start of the constant that names a function.
fn constant(function: &ItemFn) -> TokenStream {
    let (visibility, ident) = (&function.vis, &function.sig.ident);
    let name = crate::types::constant_name(ident);
    let about = format!("Names the transaction `{ident}`.");
    quote! {
        #[doc = #about]
        #[allow(dead_code, private_interfaces, clippy::type_complexity, clippy::let_unit_value)]
        #visibility const #name
    }
}
