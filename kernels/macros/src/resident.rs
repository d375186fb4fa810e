//! `#[resident]`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, FnArg, Ident, ImplItem, ImplItemFn, Item, ItemImpl, Meta, Pat, ReturnType, Type};

use crate::checked_once::{self, CheckedOnce};
use crate::merge::{self, Merge};
use crate::options::Options;
use crate::types::is_unsized;
use crate::types::{NameSelf, is_context_of, is_named, name_of, ungrouped};
use crate::types::{constant_name, optional, packed};
use crate::{device, front};

pub fn expand_item(options: TokenStream, item: Item) -> syn::Result<TokenStream> {
    let Item::Impl(block) = item else {
        let advice = "`#[resident]` goes on the grain's `impl` block; the type takes \
                      `#[derive(DeviceData, Default)]`";
        return Err(Error::new(Span::call_site(), advice));
    };
    expand(options, block)
}

fn expand(options: TokenStream, mut block: ItemImpl) -> syn::Result<TokenStream> {
    let k = crate::paths::kernels();
    let Options { key, active, budget } = Options::parse(options, true)?;
    if let Some(key) = &key {
        KeyTurns(key).visit_item_impl_mut(&mut block);
    }
    let key = key.map_or_else(|| quote!(u64), |key| quote!(#key));
    let grain = &*block.self_ty.clone();
    let ident =
        name_of(grain).filter(|_| block.trait_.is_none() && block.generics.params.is_empty());
    let advice = "`#[resident]` goes on a plain `impl Name { … }`, without a trait or generics";
    let ident = ident.ok_or_else(|| Error::new_spanned(grain, advice))?;
    let (name, proxy) = (ident.unraw().to_string(), format_ident!("{}Methods", ident));

    let [mut constants, mut handlers, mut calls] = [(); 3].map(|()| Vec::new());
    let mut helpers = Vec::new();
    let mut checks = vec![checked_once::is_data(grain)];
    for item in &block.items {
        let ImplItem::Fn(function) = item else { continue };
        if !is_callable(function) {
            if let Some(mark) = function.attrs.iter().find(|each| merge::is_mark(each)) {
                return Err(Error::new_spanned(
                    mark,
                    "this goes on a method that takes `self`, and is no `#[device]` helper",
                ));
            }
            let Some(field) = timer_of(function)? else { continue };
            return Err(Error::new_spanned(
                field,
                "a timer runs a method that takes `self`, and is no `#[device]` helper",
            ));
        }
        let method = Method::parse(function, grain)?;
        front::check_turn(&function.sig, &function.block)?;
        checks.extend(method.types.iter().chain([&method.reply]).map(checked_once::is_data));
        let index = u16::try_from(handlers.len())
            .map_err(|_| Error::new_spanned(&function.sig, "a grain has at most 65,536 methods"))?;
        constants.push(method.constant(grain, index));
        let merge = Merge::of(function, !method.types.is_empty())?;
        let (helper, merge) = merge.map(|it| it.expand(method.message().0, &method.reply)).unzip();
        helpers.extend(helper);
        handlers.push(method.handler(&budget, merge));
        calls.push(method.call(grain));
    }
    unmark(&mut block);
    block.items.extend(helpers);
    let active = optional(&active.map(|field| {
        let name = field.unraw().to_string();
        quote_spanned!(field.span()=> {
            let _: fn(&Self) -> bool = |__grain| __grain.#field;
            #name
        })
    }));
    let checked = CheckedOnce(quote!(<#grain>::__CHECKED));
    let (checks, is_checked) = (checked_once::constant(checks), checked.predicate());
    let block = device::impl_block(block, Some(&checked))?;
    let about = format!("The methods of a `{name}` grain, as its callers see them.");
    let resident = quote_spanned!(grain.span()=> #k::grain::Resident for #grain);
    Ok(quote! {
        #block

        #[allow(dead_code, private_interfaces)]
        impl #grain { #checks #(#constants)* }

        #[doc = #about]
        #[derive(Clone, Debug)]
        pub struct #proxy<C>(C);

        #[allow(dead_code, private_bounds, private_interfaces, clippy::all)]
        impl<__Caller: #k::grain::Caller<#grain>> #proxy<__Caller> where #is_checked {
            #(#calls)*
        }

        impl #resident where #is_checked {
            type Key = #key;
            type Methods<__Caller> = #proxy<__Caller>;
            const NAME: &'static str = #name;
            const ACTIVE: ::core::option::Option<&'static str> = #active;

            fn handlers() -> ::std::vec::Vec<#k::grain::Handler> {
                ::std::vec![#(#handlers),*]
            }

            fn methods<__Caller>(caller: __Caller) -> #proxy<__Caller> {
                #proxy(caller)
            }

            fn caller<__Caller>(methods: &#proxy<__Caller>) -> &__Caller {
                &methods.0
            }
        }
    })
}

/// Removes the marks of methods, which rustc does not know.
pub fn unmark(block: &mut ItemImpl) {
    for item in &mut block.items {
        if let ImplItem::Fn(function) = item {
            function.attrs.retain(|mark| !mark.path().is_ident("timer") && !merge::is_mark(mark));
        }
    }
}

/// The field that a method's `#[timer]` names.
fn timer_of(function: &ImplItemFn) -> syn::Result<Option<Ident>> {
    let mut marks = function.attrs.iter().filter(|each| each.path().is_ident("timer"));
    let advice = "name one field of the state, as in `#[timer(deadline)]`";
    match (marks.next(), marks.next()) {
        (None, _) => Ok(None),
        (Some(mark), None) => {
            mark.parse_args().map(Some).map_err(|_| Error::new_spanned(mark, advice))
        }
        (_, Some(second)) => Err(Error::new_spanned(second, advice)),
    }
}

/// A method with `self`, unless a bare `#[device]` makes it a helper.
fn is_callable(function: &ImplItemFn) -> bool {
    let bare = |mark: &syn::Attribute| device::is_mark(mark) && matches!(mark.meta, Meta::Path(_));
    function.sig.receiver().is_some() && !function.attrs.iter().any(bare)
}

struct Method<'a> {
    function: &'a ImplItemFn,
    /// The arguments that travel, with the types that they travel as.
    names: Vec<Ident>,
    types: Vec<Type>,
    /// What each parameter after `self` is given.
    passed: Vec<TokenStream>,
    reply: Type,
    writes: bool,
    timer: Option<Ident>,
}

impl<'a> Method<'a> {
    fn parse(function: &'a ImplItemFn, grain: &Type) -> syn::Result<Self> {
        let mut signature = function.sig.clone();
        NameSelf(grain).visit_signature_mut(&mut signature);
        if let Some(cfg) = function.attrs.iter().find(|each| each.path().is_ident("cfg")) {
            let advice =
                "a grain has the same methods in every build: put `#[cfg]` on the whole block";
            return Err(Error::new_spanned(cfg, advice));
        }
        if !signature.generics.params.is_empty() {
            let advice = "a grain's method cannot be generic: mark a helper with `#[device]`";
            return Err(Error::new_spanned(&function.sig.generics, advice));
        }
        if let ReturnType::Type(_, reply) = &function.sig.output
            && matches!(ungrouped(reply), Type::Reference(_))
        {
            let advice = "a reply is a copy of fixed size: return a value, an array, a `FixedVec` \
                          or a `FixedString`, or mark a helper with `#[device]`";
            return Err(Error::new_spanned(reply, advice));
        }
        let reply = match signature.output {
            ReturnType::Default => syn::parse_quote!(()),
            ReturnType::Type(_, reply) => *reply,
        };
        let (names, types, passed) = Default::default();
        let timer = timer_of(function)?;
        let mut method = Self { function, names, types, passed, reply, writes: false, timer };
        for (index, input) in signature.inputs.into_iter().enumerate() {
            match input {
                FnArg::Receiver(receiver) if receiver.reference.is_some() => {
                    method.writes = receiver.mutability.is_some();
                }
                FnArg::Receiver(receiver) => {
                    let advice = "a grain outlives its turn: take `&self` or `&mut self`";
                    return Err(Error::new_spanned(receiver.self_token, advice));
                }
                FnArg::Typed(input) => method.parameter(index, &input.pat, &input.ty, grain)?,
            }
        }
        Ok(method)
    }

    fn parameter(
        &mut self,
        index: usize,
        pattern: &Pat,
        ty: &Type,
        grain: &Type,
    ) -> syn::Result<()> {
        let name = match pattern {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument{index}"),
        };
        let (passed, ty) = match ungrouped(ty) {
            Type::Reference(to) if is_named(&to.elem, "Turn") => {
                self.passed.push(quote!(__turn));
                return Ok(());
            }
            _ if is_context_of(ty, grain) => {
                let advice = "a `Context` is for a host `#[grain]`: take `turn: &mut Turn`";
                return Err(Error::new_spanned(pattern, advice));
            }
            Type::Reference(to) if to.mutability.is_none() && !is_unsized(&to.elem) => {
                (quote!(&#name), &*to.elem)
            }
            Type::Reference(_) => {
                let advice = "a message is a copy of fixed size: take a value, an array, a \
                              `FixedVec` or a `FixedString`, or mark a helper with `#[device]`";
                return Err(Error::new_spanned(ty, advice));
            }
            _ => (quote!(#name), ty),
        };
        self.passed.push(passed);
        self.names.push(name);
        self.types.push(ty.clone());
        Ok(())
    }

    /// The message's type, and the pattern or expression of its parts.
    fn message(&self) -> (TokenStream, TokenStream) {
        (packed(&self.types), packed(&self.names))
    }

    fn constant_name(&self) -> Ident {
        constant_name(&self.function.sig.ident)
    }

    fn constant(&self, grain: &Type, index: u16) -> TokenStream {
        let k = crate::paths::kernels();
        let (visibility, name, reply) = (&self.function.vis, self.constant_name(), &self.reply);
        let (message, _) = self.message();
        let about = format!("Names the method `{}`.", self.function.sig.ident);
        quote! {
            #[doc = #about]
            #visibility const #name: #k::grain::Method<#grain, #message, #reply> =
                #k::grain::Method::at(#index);
        }
    }

    fn handler(&self, budget: &TokenStream, merge: Option<TokenStream>) -> TokenStream {
        let k = crate::paths::kernels();
        let Self { passed, reply, writes, .. } = self;
        let ident = &self.function.sig.ident;
        let (name, (message, parts)) = (ident.unraw().to_string(), self.message());
        let timer = self.timer.as_ref().map(|field| {
            let (name, constant) = (field.unraw().to_string(), self.constant_name());
            let clock = quote_spanned!(field.span()=> #k::grain::clock_of(|__grain: &Self| &__grain.#field, Self::#constant));
            quote!((#name, #clock))
 });
        let (timer, merge) = (optional(&timer), optional(&merge));
        let callee = quote!(#k::syntax::describe::<Self, { #k::syntax::name(#name) }>());
        quote! {
            #k::grain::Handler {
                name: #name,
                argument: #k::grain::TypeInfo::of::<#message>(),
                reply: #k::grain::TypeInfo::of::<#reply>(),
                read_only: !#writes,
                timer: #timer,
                merge: #merge,
                run: |__state, __argument, __reply, __world, __tables| {
                    #k::cpu::take_turn::<Self, #message, #reply>(
                        (__state, __argument, __reply),
                        (__world, __tables),
                        #budget,
                        #writes,
                        #[inline(always)]
                        |__grain, #parts, __turn| Self::#ident(__grain, #(#passed),*),
                    )
                },
                cuda: |unit| unit.handler(#callee, #budget),
                msl: |unit| unit.handler(#callee, #budget),
            }
        }
    }

    fn call(&self, grain: &Type) -> TokenStream {
        let Self { function, names, types, reply, .. } = self;
        let (visibility, ident) = (&function.vis, &function.sig.ident);
        let docs = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        let (constant, (_, message)) = (self.constant_name(), self.message());
        quote_spanned! {ident.span()=>
            #(#docs)*
            #[inline]
            #[allow(missing_docs)]
            #visibility fn #ident(&self, #(#names: #types),*) -> __Caller::Call<#reply> {
                self.0.call(<#grain>::#constant, #message)
            }
        }
    }
}

/// Gives each parameter that is a bare `&mut Turn` the grain's key type.
struct KeyTurns<'a>(&'a Type);

impl VisitMut for KeyTurns<'_> {
    fn visit_fn_arg_mut(&mut self, parameter: &mut FnArg) {
        if let FnArg::Typed(parameter) = parameter
            && let Type::Reference(to) = &mut *parameter.ty
            && let Type::Path(path) = &mut *to.elem
            && let Some(last) = path.path.segments.last_mut()
            && last.ident == "Turn"
            && last.arguments.is_none()
        {
            let (turn, key) = (&last.ident, self.0);
            *last = syn::parse_quote!(#turn<'_, #key>);
        }
    }

    fn visit_block_mut(&mut self, _: &mut syn::Block) {}
}
