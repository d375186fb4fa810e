//! Adds to a function the checks that a device makes, and that rustc may leave out.
//!
//! An operation stays as it was written, with its check before it, so that rustc infers the same
//! types. New tokens take the operation's span, which gives a panic the user's line.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, BinOp, Block, Expr, ExprCall, ExprMethodCall, Ident, Signature, UnOp, parse_quote,
};

use super::defaults::first_defaults;
use super::tags::{Tag, Untag};
use super::{bare, first, iterators, macros, name_on_cpu, refuse, start};
use crate::paths::{kernels, kernels_at};

/// Rewrites a normalised body, and gives the function the attributes that go with that.
pub fn add_checks(
    attributes: &mut Vec<Attribute>,
    signature: &Signature,
    body: &mut Block,
) -> syn::Result<()> {
    let (k, mut plain) = (kernels(), signature.constness.map(|_| body.clone()));
    plain.iter_mut().for_each(|plain| Untag.visit_block_mut(plain));
    first_defaults().visit_block_mut(body);
    Checker { renames: plain.is_none() }.visit_block_mut(body);
    if let Some((token, plain)) = signature.constness.zip(plain) {
        let advice = "a `const fn` cannot check arithmetic, loops or panics as a device does: \
                      leave out `const`, or keep this function in a block without the attribute";
        return if *body == plain { Ok(()) } else { refuse(token, advice) };
    }
    body.stmts.insert(
        0,
        parse_quote!(#[allow(unused_imports)] use #k::cpu::{Expect as _, Ordered as _};),
    );
    attributes.push(parse_quote! {
        #[allow(unused_parens, unused_braces, clippy::style, clippy::complexity, clippy::pedantic)]
    });
    if !attributes.iter().any(|attribute| attribute.path().is_ident("inline")) {
        // Only inlined code is compiled for the processor's features.
        attributes.push(parse_quote!(#[cfg_attr(not(debug_assertions), inline(always))]));
    }
    Ok(())
}

struct Checker {
    /// A `const fn` cannot call a slice's methods that have [another name](name_on_cpu).
    renames: bool,
}

impl VisitMut for Checker {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_pat_mut(&mut self, _: &mut syn::Pat) {}

    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}

    fn visit_expr_const_mut(&mut self, _: &mut syn::ExprConst) {}

    fn visit_expr_repeat_mut(&mut self, repeat: &mut syn::ExprRepeat) {
        self.visit_expr_mut(&mut repeat.expr);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if super::describe::is_promoted(expr) {
            return;
        }
        let span = first(expr);
        let (ends_early, pays_in_closure) = match expr {
            Expr::ForLoop(each) => (iterators::may_end_early(&each.body), false),
            Expr::MethodCall(call) => (false, iterators::pays_in_closure(call)),
            _ => (false, false),
        };
        visit_mut::visit_expr_mut(self, expr);
        if let (Expr::MethodCall(call), true) = (&mut *expr, self.renames)
            && let Some(own) = name_on_cpu(&call.method, call.args.len())
        {
            call.method = own;
        }
        if let Some(checked) = rewrite(expr, span, ends_early, pays_in_closure) {
            *expr = Expr::Verbatim(quote_spanned!(span=> (#checked)));
        }
    }
}

fn rewrite(expr: &mut Expr, span: Span, ends_early: bool, pays: bool) -> Option<TokenStream> {
    if let Expr::MethodCall(call) = expr {
        let consumes = Tag::Consumer.is_in(&call.attrs);
        let adapts = Tag::Iterator.is_in(&call.attrs);
        call.attrs.clear();
        return method_call(call, consumes, adapts, pays);
    }
    if let Expr::Path(path) = expr {
        path.attrs.clear();
    }
    let k = kernels_at(span);
    match expr {
        Expr::Binary(syn::ExprBinary { left, op, right, .. }) => {
            let (operation, assigns) = match op {
                BinOp::Add(_) => ("Add", false),
                BinOp::Sub(_) => ("Sub", false),
                BinOp::Mul(_) => ("Mul", false),
                BinOp::Shl(_) | BinOp::Shr(_) => ("Shift", false),
                BinOp::AddAssign(_) => ("Add", true),
                BinOp::SubAssign(_) => ("Sub", true),
                BinOp::MulAssign(_) => ("Mul", true),
                BinOp::ShlAssign(_) | BinOp::ShrAssign(_) => ("Shift", true),
                _ => return None,
            };
            let check = check(operation, span, quote_spanned!(span=> &__right));
            Some(if assigns {
                quote_spanned!(span=> match (#right, &mut #left) {
                    (__right, __left) => { #check; *__left #op __right }
                })
            } else {
                quote_spanned!(span=> match (#left, #right) {
                    (__left, __right) => { #check; __left #op __right }
                })
            })
        }
        Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr: operand, .. })
            if !matches!(bare(operand), Expr::Lit(_)) =>
        {
            let check = check("Neg", span, quote!(&0u8));
            Some(quote_spanned!(span=> match (#operand,) { (__left,) => { #check; -__left } }))
        }
        Expr::Call(call) => path_call(call, span),
        Expr::Macro(panic) => {
            let message = macros::message(&panic.mac);
            Some(quote_spanned!(span=> { #k::cpu::fail_turn(#message); #panic }))
        }
        Expr::Loop(each) => pay_first(&mut each.body, each.loop_token.span),
        Expr::While(each) => pay_first(&mut each.body, each.while_token.span),
        Expr::ForLoop(each) => {
            close(&mut each.expr);
            if ends_early {
                return pay_first(&mut each.body, each.for_token.span);
            }
            *each.expr = metered(&each.expr, each.for_token.span);
            None
        }
        _ => None,
    }
}

fn method_call(
    call: &mut ExprMethodCall,
    consumes: bool,
    adapts: bool,
    pays_in_closure: bool,
) -> Option<TokenStream> {
    let (method, span) = (call.method.clone(), call.method.span());
    let k = kernels_at(span);
    if consumes || adapts {
        close(&mut call.receiver);
        call.args.iter_mut().for_each(close);
    }
    if pays_in_closure {
        if let Some(Expr::Closure(closure)) = call.args.last_mut() {
            let body = &closure.body;
            *closure.body = Expr::Verbatim(quote_spanned!(span=> { #k::cpu::charge(1); #body }));
        }
    } else if consumes {
        *call.receiver = metered(&call.receiver, span);
    }

    let (receiver, arguments) = (&call.receiver, &call.args);
    match (&*method.to_string(), arguments.len()) {
        ("sum" | "product", 0) if consumes => {
            let total = call.turbofish.as_ref().and_then(|types| types.args.first());
            let total = total.map(|total| quote!(::<#total, _>));
            return Some(quote_spanned!(span=> #k::cpu::#method #total(#receiver)));
        }
        ("step_by", 1) if adapts => {
            return Some(quote_spanned!(span=> #receiver.#method(#k::cpu::step(#arguments))));
        }
        ("expect", 1) => return Some(quote_spanned!(span=> #receiver.or_fail_turn(#arguments))),
        _ => {}
    }
    let check = precondition(&method, arguments.len(), span)?;
    let names = argument_names(arguments.len(), span);
    Some(if arguments.is_empty() {
        // On a reference, rustc might find another method than on the receiver as it was written.
        quote_spanned!(span=> match &(#receiver) { __left => { #check; (*__left).#method() } })
    } else {
        quote_spanned!(span=> match (#receiver, #arguments) {
            (__left, #(#names),*) => { #check; __left.#method(#(#names),*) }
        })
    })
}

/// The same for a method that is called by its path, as in `i32::abs(x)`.
fn path_call(call: &ExprCall, span: Span) -> Option<TokenStream> {
    let ExprCall { func, args, .. } = call;
    let Expr::Path(path) = bare(func) else { return None };
    let method = path.path.segments.last().filter(|_| path.path.get_ident().is_none())?;
    let others = args.len().checked_sub(1)?;
    let (check, names) = (precondition(&method.ident, others, span)?, argument_names(others, span));
    let arguments = args.iter();
    Some(quote_spanned!(span=> match (#(#arguments,)*) {
        (__left, #(#names),*) => { #check; #func(__left, #(#names),*) }
    }))
}

fn argument_names(count: usize, span: Span) -> Vec<Ident> {
    ["__right", "__third"].into_iter().take(count).map(|name| Ident::new(name, span)).collect()
}

/// The check for a method of numbers that panics only in some profiles, or at a line of the
/// standard library. It passes for any other type.
fn precondition(method: &Ident, arguments: usize, span: Span) -> Option<TokenStream> {
    let (k, name) = (kernels_at(span), method.to_string());
    let right = quote_spanned!(span=> &__right);
    let divisor = quote_spanned!(span=> #k::cpu::check_divisor(&__left, #right));
    let flavours = ["wrapping_", "overflowing_", "saturating_"];
    let operation = flavours.iter().find_map(|flavour| name.strip_prefix(flavour)).unwrap_or("");
    Some(match (&*name, arguments) {
        ("abs", 0) => check("Neg", span, quote!(&0u8)),
        ("next_power_of_two", 0) => check("NextPowerOfTwo", span, quote!(&0u8)),
        ("pow", 1) => check("Pow", span, right),
        ("next_multiple_of", 1) => {
            let check = check("NextMultipleOf", span, right);
            quote!(#divisor; #check)
        }
        ("clamp", 2) => quote_spanned!(span=> #k::cpu::check_clamp(&__left, #right, &__third)),
        ("div_ceil", 1) => divisor,
        (_, 1) if operation.starts_with("div") || operation.starts_with("rem") => divisor,
        _ => return None,
    })
}

fn check(operation: &str, span: Span, right: TokenStream) -> TokenStream {
    let (k, operation): (_, Ident) = (kernels_at(span), format_ident!("{operation}"));
    quote_spanned!(span=> #k::cpu::check(#k::layout::Operation::#operation, &__left, #right))
}

/// Makes `start..` fail where it would overflow.
fn close(iterator: &mut Expr) {
    if let Expr::Range(syn::ExprRange { start: Some(from), end: None, limits, .. }) = bare(iterator)
    {
        let span = start(limits);
        let (k, check) = (kernels_at(span), check("Add", span, quote!(&1u8)));
        *iterator =
            Expr::Verbatim(quote_spanned!(span=> #k::cpu::up_from(#from).inspect(|__left| #check)));
    }
}

fn metered(iterator: &Expr, span: Span) -> Expr {
    let k = kernels_at(span);
    Expr::Verbatim(quote_spanned!(span=> #k::cpu::metered(#iterator)))
}

fn pay_first(body: &mut Block, span: Span) -> Option<TokenStream> {
    let k = kernels_at(span);
    body.stmts.insert(0, syn::parse_quote_spanned!(span=> #k::cpu::charge(1);));
    None
}
