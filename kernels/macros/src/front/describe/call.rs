//! Describes calls.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Expr, ExprCall, ExprMethodCall, ExprPath, Ident, Lit, Path, QSelf};

use super::constant::is_constant;
use super::{Both, Describer, both, last_name, last_variable, line, unzip};
use crate::front::tags::Tag;
use crate::front::{bare, importable, is_capitalized, refuse, start, turn, untagged};

/// The free functions of the standard library that a device has.
const STANDARD: [(&str, &str); 5] =
    [("mem", "swap"), ("mem", "replace"), ("cmp", "min"), ("cmp", "max"), ("array", "from_fn")];
const PRIMITIVES: &str =
    "u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64 bool char str";

const TRAITS: &str =
    "From Into TryFrom TryInto Clone Ord PartialOrd PartialEq Iterator IntoIterator";

/// What the path of a call names, going by Rust's conventions for case.
enum Called {
    Closure,
    Constructor,
    /// One of the [`STANDARD`] functions, with its module.
    Standard(&'static str),
    Associated,
    Free,
}

fn classify(path: &ExprPath) -> Called {
    let mut names = path.path.segments.iter().rev().map(|segment| &segment.ident);
    let (Some(name), parent) = (names.next(), names.next()) else { return Called::Free };
    let is_type =
        |parent: &Ident| is_capitalized(parent) || PRIMITIVES.split(' ').any(|ty| parent == ty);
    match parent {
        _ if !path.attrs.is_empty() => Called::Closure,
        _ if is_capitalized(name) => Called::Constructor,
        _ if path.qself.is_some() || parent.is_some_and(is_type) => Called::Associated,
        Some(parent)
            if let Some((module, _)) =
                STANDARD.iter().find(|it| parent == it.0 && name == it.1) =>
        {
            Called::Standard(module)
        }
        _ => Called::Free,
    }
}

/// The path of the free function that a call names, if it names one.
pub fn free_function(call: &ExprCall) -> Option<&Path> {
    let Expr::Path(path) = bare(&call.func) else { return None };
    matches!(classify(path), Called::Free).then_some(&path.path)
}

/// Whether a bare name may be an import of one of the [`STANDARD`] functions.
fn is_imported_standard(path: &Path) -> bool {
    path.segments.len() == 1 && STANDARD.iter().any(|(_, name)| path.segments[0].ident == name)
}

/// The callee of a free function, through the type that `#[device]` declares under its name. Where
/// there is none, the import brings in only the function, and the outer alias shows through.
fn namesake(
    function: &Path,
    item: &Ident,
    slots: &[Ident],
    result: &Ident,
    span: Span,
) -> TokenStream {
    let (owner, import) = (Ident::new("__Callee", start(function)), importable(function));
    let callee =
        by_name(quote_spanned!(span=> __s::Slot::<#owner>::new()), item, "", slots, result, span);
    let fallback =
        if is_imported_standard(function) { quote!(Imported) } else { quote!(HostFunction) };
    quote!({ type #owner = __s::#fallback; { use #import as #owner; #callee } })
}

/// The callee that the type in the slot `owner` has under this name. An error names the function by
/// the type in the slot `shown`.
fn by_name(
    owner: impl ToTokens,
    shown: impl ToTokens,
    name: &str,
    slots: &[Ident],
    result: &Ident,
    span: Span,
) -> TokenStream {
    quote_spanned! {span=>
        #owner.calling::<{ __s::name(#name) }, _, _, _>((#(#slots,)*), #result, #shown)
            .resolve(<_ as __s::DeviceFunction>::PROOF)
    }
}

/// The callee, with a check of the traits that the builtin of this name would stand in for.
fn served(
    callee: TokenStream,
    name: &str,
    slots: &[Ident],
    result: &Ident,
    span: Span,
) -> TokenStream {
    let (slot, used): (_, &[&str]) = match (name, slots.last()) {
        ("clone" | "cloned", _) => (result, &["Clone"]),
        ("min" | "max", _) => (result, &["PartialOrd", "Ord"]),
        ("fill", Some(value)) => (value, &["Clone"]),
        ("contains" | "starts_with", Some(wanted)) => (wanted, &["PartialEq"]),
        _ => return callee,
    };
    used.iter().fold(callee, |callee, what| {
        let what = Ident::new(what, span);
        quote_spanned!(span=> #slot.serves(__Use::#what, #callee))
    })
}

/// Whether a call is written as `Ord::max`, which names no type.
fn is_through_standard_trait(path: &ExprPath) -> bool {
    let owner = path.path.segments.iter().nth_back(1).filter(|_| path.qself.is_none());
    owner.is_some_and(|owner| TRAITS.split(' ').any(|name| owner.ident == name))
}

impl Describer {
    pub(super) fn call(&mut self, call: &ExprCall, span: Span) -> syn::Result<Both> {
        let advice = "a device has no function pointers: call a `#[device]` function by its name";
        let function = untagged(&call.func);
        let Expr::Path(path) = bare(&call.func) else { return refuse(function, advice) };
        let (name, called) = (last_name(&path.path), classify(path));
        if matches!(called, Called::Associated) && is_through_standard_trait(path) {
            let advice =
                "on a device, call this as a method, or name the type in place of the trait";
            return refuse(function, advice);
        }
        let (slots, probes, trees) = self.arguments(call.args.iter(), span)?;
        let (mut target, result) = (quote!(#function), self.slot(span));
        let mut chosen = None;
        let callee = match called {
            Called::Closure if Tag::Local.is_in(&path.attrs) => return refuse(function, advice),
            Called::Closure => {
                // The result is of no interest here, but rustc wants a type for every slot.
                self.bounds.push(quote!(#result.tie(());));
                let name = last_variable(&path.path);
                let probe = quote_spanned!(span=> #target(#(#probes),*));
                return both(probe, quote!(__E::Apply(#name, &[#(#trees),*])));
            }
            Called::Constructor => {
                let (names, ty) =
                    ((0..trees.len()).map(|n| n.to_string()), self.type_fact(&result));
                if path.qself.is_none() {
                    self.is_constructor(function, &result, span);
                }
                let tree = quote! {
                    __E::Build { name: #name, ty: #ty, names: &[#(#names),*], fields: &[#(#trees),*], rest: None }
                };
                return both(quote_spanned!(span=> #result.tie(#target(#(#probes),*))), tree);
            }
            Called::Standard(module) => {
                let (module, own) = (Ident::new(module, span), Ident::new(&name, span));
                let item = self.tie(&mut target, span);
                self.bounds.push(quote_spanned!(span=> #item.is_function(::core::#module::#own);));
                let name = format!("std::{name}");
                quote!(__s::Resolved::Builtin(#name))
            }
            Called::Associated if name == "from" && slots.len() == 1 => {
                let item = self.tie(&mut target, span);
                let from = quote_spanned!(span=> ::core::convert::From::from);
                self.bounds.push(quote_spanned!(span=> #item.is_function(#from);));
                quote_spanned!(span=> #result.with(#(#slots)*).operator::<{ __s::name("from") }>())
            }
            Called::Associated => {
                let item = self.tie(&mut target, span);
                self.refuse_hidden(path, &item, span);
                by_name(owner_of(path), chosen.insert(item), &name, &slots, &result, span)
            }
            Called::Free => {
                let item = chosen.insert(self.tie(&mut target, span));
                let callee = namesake(&path.path, item, &slots, &result, span);
                if is_imported_standard(&path.path) {
                    quote!(#item.or_imported(#callee))
                } else {
                    callee
                }
            }
        };
        let chosen = chosen.map(|item| self.fact(quote!(#item.path())));
        let chosen = chosen.map_or(quote!(None), |fact| quote!(Some(#fact)));
        let callee = self.callee(served(callee, &name, &slots, &result, span));
        let (ty, at) = (self.type_fact(&result), line(span));
        let tree = quote! {
            __E::Call {
                method: false, callee: #callee, chosen: #chosen, arguments: &[#(#trees),*],
                ty: #ty, line: #at,
            }
        };
        both(quote_spanned!(span=> (*#result.peek(&#target(#(#probes),*)))), tree)
    }

    /// A function that is only named like a constructor is no pattern.
    pub(super) fn is_constructor(&mut self, function: impl ToTokens, result: &Ident, span: Span) {
        let check = quote_spanned!(span=> if let #function(..) = #result.tie(__s::any()) {});
        self.bounds.push(self.among_items(check));
    }

    /// A device runs `<Type>::function` for `<Type as Trait>::function`, so they must be the same.
    fn refuse_hidden(&mut self, path: &ExprPath, item: &Ident, span: Span) {
        let Some(QSelf { ty, as_token: Some(_), .. }) = &path.qself else { return };
        let (mut import, function) = (importable(&path.path), path.path.segments.last());
        import.segments.pop();
        import.segments.pop_punct();
        let check =
            quote_spanned!(span=> { use #import as _; #item.is_function(<#ty>::#function); });
        self.bounds.push(self.among_items(check));
    }

    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> syn::Result<Both> {
        if Tag::Iterator.is_on(&call.receiver) || Tag::Iterator.is_in(&call.attrs) {
            return self.iterator_call(call);
        }
        let ExprMethodCall { method, turbofish, .. } = call;
        let (name, span) = (method.unraw().to_string(), method.span());
        if let ("expect", Some(message)) = (&*name, call.args.first())
            && !matches!(bare(message), Expr::Lit(text) if matches!(text.lit, Lit::Str(_)))
        {
            return refuse(untagged(message), "on a device, a panic's message is a string literal");
        }
        let Both { probe: mut receiver, tree } = self.expr(&call.receiver)?;
        let owner = self.peek(&mut receiver, span);
        let (mut key, mut sent) = (None, Vec::new());
        let (slots, probes, trees) = match call.args.first().map(bare) {
            Some(Expr::Closure(closure))
                if name.starts_with("sort")
                    && name.ends_with("_by_key")
                    && call.args.len() == 1 =>
            {
                let key = key.insert(self.slot(span));
                let Both { probe, tree } = self.closure_into(closure, None, Some(key))?;
                (Vec::new(), vec![probe], vec![tree])
            }
            Some(named)
                if name.starts_with("sort")
                    && name.ends_with("_by_key")
                    && Tag::Closure.is_on(named) =>
            {
                return refuse(untagged(named), "on a device, write this closure in its place");
            }
            Some(Expr::Range(range)) if name == "get" || name == "get_mut" => {
                let Both { probe, tree } = self.range(range)?;
                (Vec::new(), vec![probe], vec![tree])
            }
            _ if self.is_sent(call) => self.sent_arguments(call, &mut sent)?,
            _ => self.arguments(call.args.iter(), span)?,
        };
        // What is compared: the keys, or else the elements.
        let compared = match &*name {
            "sort" | "sort_unstable" => Some((&owner, quote!(PartialOrd))),
            "binary_search" | "binary_search_by_key" => {
                slots.first().map(|wanted| (wanted, quote!(Ord)))
            }
            _ => key.as_ref().map(|key| (key, quote!(PartialOrd))),
        };
        let mut probe = quote_spanned!(span=> #receiver.#method #turbofish(#(#probes),*));
        if !sent.is_empty() {
            probe = quote_spanned!(span=> (#probe, #(#sent),*).0);
        }
        let result = self.peek(&mut probe, span);
        let shown = quote_spanned!(span=> #owner.method(#result));
        if Tag::Defaulted.is_in(&call.attrs) {
            let written = "unwrap_or_default";
            let has_it = by_name(&owner, &shown, written, &[], &result, span);
            self.bounds.push(quote!(#has_it;));
            self.look_up(&owner, &Ident::new(written, span), 0, &[]);
        }
        let all = [std::slice::from_ref(&result), &slots[..]].concat();
        let imports = self.look_up(
            &owner,
            method,
            probes.len(),
            if slots.len() == probes.len() { &all } else { &[] },
        );
        let callee = match (&*name, probes.len()) {
            ("clone", 0) => quote!(__s::Resolved::Builtin("clone")),
            ("into", 0) => {
                quote_spanned!(span=> #result.with(#owner).operator::<{ __s::name("from") }>())
            }
            _ => by_name(
                &owner,
                &shown,
                &name,
                &[std::slice::from_ref(&owner), &slots[..]].concat(),
                &result,
                span,
            ),
        };
        let callee = match compared {
            Some((slot, what)) => quote_spanned!(span=> #slot.serves(__Use::#what, #callee)),
            None => served(callee, &name, &slots, &result, span),
        };
        let callee = self.callee(callee);
        let (ty, at, method) = (self.type_fact(&result), line(span), name != "into");
        let imports = imports.map_or(quote!(None), |slot| quote!(Some(#slot.imports())));
        let types =
            quote!(__s::Fact::Method(::core::any::type_name_of_val(&(#(#all,)*)), #imports));
        let types = method.then(|| self.fact(types)).map_or(quote!(None), |it| quote!(Some(#it)));
        let tree = quote! {
            __E::Call {
                method: #method, callee: #callee, chosen: #types,
                arguments: &[#tree, #(#trees),*], ty: #ty, line: #at,
            }
        };
        both(probe, tree)
    }

    /// Whether a call is `turn.send(TARGET, …)` or `turn.publish(TARGET, …)`.
    fn is_sent(&self, call: &ExprMethodCall) -> bool {
        (call.method == "send" || call.method == "publish")
            && self.turn.as_ref().is_some_and(|turn| turn::is_receiver(turn, call))
            && call.args.first().is_some_and(is_constant)
    }

    /// [`Self::arguments`] for such a call, which coerces none. The probe passes other values, and
    /// `sent` ties the real ones to them, so only the CPU's function reports one of the wrong type.
    fn sent_arguments(
        &mut self,
        call: &ExprMethodCall,
        sent: &mut Vec<TokenStream>,
    ) -> syn::Result<(Vec<Ident>, Vec<TokenStream>, Vec<TokenStream>)> {
        let span = call.method.span();
        let (slots, mut probes, trees) = self.arguments(call.args.iter(), span)?;
        if slots.len() == probes.len() {
            for (slot, probe) in slots.iter().zip(&mut probes).skip(1) {
                let passed = self.slot(span);
                sent.push(quote_spanned!(span=> (#probe, #passed.with(#slot).agree())));
                *probe = quote_spanned!(span=> #passed.value());
            }
        }
        Ok((slots, probes, trees))
    }

    /// The arguments' slots, probes and trees.
    fn arguments<'a>(
        &mut self,
        arguments: impl Iterator<Item = &'a Expr>,
        span: Span,
    ) -> syn::Result<(Vec<Ident>, Vec<TokenStream>, Vec<TokenStream>)> {
        let (mut slots, mut all) = (Vec::new(), Vec::new());
        for argument in arguments {
            all.push(match bare(argument) {
                Expr::Closure(closure) => self.closure(closure, None)?,
                named if Tag::Closure.is_on(named) => self.any_expr(named)?,
                _ => {
                    let mut argument = self.expr(argument)?;
                    slots.push(self.tie(&mut argument.probe, span));
                    argument
                }
            });
        }
        let (probes, trees) = unzip(all);
        Ok((slots, probes, trees))
    }
}

/// The slot of the type in `Type::function`, whose generic arguments may be left to inference.
fn owner_of(path: &ExprPath) -> TokenStream {
    let span = start(path);
    if let Some(qualified) = &path.qself {
        let ty = &qualified.ty;
        return quote_spanned!(span=> __s::Slot::<#ty>::new());
    }
    let mut owner = path.path.clone();
    owner.segments.pop();
    quote_spanned!(span=> #owner __SLOT)
}
