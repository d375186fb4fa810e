//! Describes calls, closures and iterators.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Expr, ExprCall, ExprMethodCall, ExprPath, Ident, Lit, Path};

use super::{Both, Describer, both, last_name, last_variable, line, unzip};
use crate::front::tags::Tag;
use crate::front::{bare, is_capitalized, iterators, refuse, start, untagged};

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
    Standard,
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
        Some(parent) if STANDARD.iter().any(|known| parent == known.0 && name == known.1) => {
            Called::Standard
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

/// An expression about the type that `#[device]` declares under a free function's name. Where
/// there is none, the import brings in only the function, and the outer alias shows through.
pub fn namesake(function: &Path, about: impl Fn(&Ident) -> TokenStream) -> TokenStream {
    let (k, owner) = (crate::paths::kernels(), Ident::new("__Callee", start(function)));
    let mut function = function.clone();
    function.segments.iter_mut().for_each(|segment| segment.arguments = syn::PathArguments::None);
    let about = about(&owner);
    let fallback =
        if is_imported_standard(&function) { quote!(Imported) } else { quote!(HostFunction) };
    quote!({ type #owner = #k::syntax::#fallback; { use #function as #owner; #about } })
}

impl Describer {
    pub(super) fn call(&mut self, call: &ExprCall, span: Span) -> syn::Result<Both> {
        let advice = "a device has no function pointers: call a `#[device]` function by its name";
        let Expr::Path(path) = bare(&call.func) else {
            return refuse(untagged(&call.func), advice);
        };
        let (name, called) = (last_name(&path.path), classify(path));
        let function = untagged(&call.func);
        let mut target = quote!(#function);
        let imported = (matches!(called, Called::Free) && is_imported_standard(&path.path))
            .then(|| self.tie(&mut target, span));
        if let [.., owner, _] = &path.path.segments.iter().collect::<Vec<_>>()[..]
            && path.qself.is_none()
            && matches!(called, Called::Associated)
            && TRAITS.split(' ').any(|name| owner.ident == name)
        {
            let advice =
                "on a device, call this as a method, or name the type in place of the trait";
            return refuse(function, advice);
        }
        let (slots, probes, trees) = self.arguments(call.args.iter(), span)?;
        let mut probe = quote_spanned!(span=> #target(#(#probes),*));
        let callee = match called {
            Called::Closure if Tag::Local.is_in(&path.attrs) => return refuse(function, advice),
            Called::Closure => {
                let name = last_variable(&path.path);
                return both(probe, quote!(__E::Apply(#name, &[#(#trees),*])));
            }
            Called::Constructor => {
                let names = (0..trees.len()).map(|index| index.to_string());
                let (probe, ty) = self.typed(probe, span);
                let tree = quote! {
                    __E::Build { name: #name, ty: #ty, names: &[#(#names),*], fields: &[#(#trees),*], rest: None }
                };
                return both(probe, tree);
            }
            other => other,
        };
        let result = self.peek(&mut probe, span);
        let resolve = |owner: &dyn quote::ToTokens, name: &str| quote_spanned!(span=> #owner.callee::<{ __s::name(#name) }, _, _>((#(#slots,)*), #result));
        let callee = match callee {
            Called::Standard => {
                let name = format!("std::{name}");
                quote!(__s::Fact::Callee(__s::Resolved::Builtin(#name)))
            }
            Called::Associated if name == "from" && slots.len() == 1 => {
                quote_spanned!(span=> #result.operator::<{ __s::name("from") }, _>(#(#slots)*))
            }
            Called::Associated => resolve(&owner_of(path), &name),
            _ => namesake(&path.path, |owner| {
                resolve(&quote_spanned!(span=> __s::Slot::<#owner>::new()), "")
            }),
        };
        let callee =
            imported.map_or_else(|| callee.clone(), |item| quote!(#item.or_standard(#callee)));
        let (callee, ty, at) = (self.fact(callee), self.type_fact(&result), line(span));
        let tree = quote! {
            __E::Call { method: false, callee: #callee, arguments: &[#(#trees),*], ty: #ty, line: #at }
        };
        both(probe, tree)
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
        let (slots, probes, trees) = match call.args.first().map(bare) {
            Some(Expr::Range(range)) if name == "get" || name == "get_mut" => {
                let Both { probe, tree } = self.range(range)?;
                (Vec::new(), vec![probe], vec![tree])
            }
            _ => self.arguments(call.args.iter(), span)?,
        };
        let mut probe = quote_spanned!(span=> #receiver.#method #turbofish(#(#probes),*));
        let result = self.peek(&mut probe, span);
        let callee = self.fact(match (&*name, probes.len()) {
            ("clone", 0) => quote!(__s::Fact::Callee(__s::Resolved::Builtin("clone"))),
            ("into", 0) => {
                quote_spanned!(span=> #result.operator::<{ __s::name("from") }, _>(#owner))
            }
            _ => quote_spanned! {span=>
                #owner.callee::<{ __s::name(#name) }, _, _>((#(#slots,)*), #result)
            },
        });
        let (ty, at, method) = (self.type_fact(&result), line(span), name != "into");
        let tree = quote! {
            __E::Call { method: #method, callee: #callee, arguments: &[#tree, #(#trees),*], ty: #ty, line: #at }
        };
        both(probe, tree)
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

    /// What a `for` loop or `zip` can run over.
    pub(super) fn iterable(&mut self, expr: &Expr) -> syn::Result<Both> {
        match bare(expr) {
            Expr::Range(range @ syn::ExprRange { end: None, limits, .. }) => {
                let (Both { probe, tree }, at) = (self.range(range)?, line(start(limits)));
                both(probe, quote!(__E::Adapt(&#tree, "..", &[], #at)))
            }
            Expr::Range(range) => self.range(range),

            chain if Tag::Iterator.is_on(chain) => self.any_expr(chain),
            _ => {
                let mut sequence = self.expr(expr)?;
                self.require(&mut sequence.probe, start(&untagged(expr)), "is_sequence");
                Ok(sequence)
            }
        }
    }

    fn iterator_call(&mut self, call: &ExprMethodCall) -> syn::Result<Both> {
        let ExprMethodCall { method, turbofish, .. } = call;
        let (name, span) = (method.to_string(), method.span());
        let receiver = match bare(&call.receiver) {
            Expr::Range(range) if name == "contains" => self.range(range)?,
            text if name == "bytes" => {
                let mut text = self.expr(text)?;
                self.require(&mut text.probe, span, "is_text");
                text
            }
            other => self.iterable(other)?,
        };
        let pays = iterators::pays_in_closure(call).then_some(span);
        let arguments = call.args.iter().map(|argument| match bare(argument) {
            Expr::Closure(closure) => self.closure(closure, pays),
            other if name == "zip" => self.iterable(other),
            other => self.expr(other),
        });
        let (probes, trees) = unzip(arguments.collect::<syn::Result<_>>()?);
        let (Both { probe, tree }, at) = (receiver, line(span));
        let mut probe = quote_spanned!(span=> #probe.#method #turbofish(#(#probes),*));
        if Tag::Iterator.is_in(&call.attrs) {
            return both(probe, quote!(__E::Adapt(&#tree, #name, &[#(#trees),*], #at)));
        }
        let result = self.peek(&mut probe, span);
        let ty = self.type_fact(&result);
        let tree = quote! {
            __E::Consume { of: &#tree, name: #name, arguments: &[#(#trees),*], ty: #ty, line: #at }
        };
        both(probe, tree)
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
    quote_spanned!(span=> #owner __slot())
}
