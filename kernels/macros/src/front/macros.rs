//! The macros that a device runs, spelled out in terms of `panic!`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::{Expr, LitStr, Macro, Pat, Token};

use super::{refuse, start};

/// The expression that a macro stands for. The only macro left in it is `panic!`.
pub fn spell_out(mac: &Macro) -> syn::Result<Expr> {
    let span = start(mac);
    let name = mac.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
    let parser = |input: ParseStream<'_>| match name.trim_start_matches("debug_") {
        "panic" => panic(span, "explicit panic", "", input),
        "todo" => panic(span, "not yet implemented", ": ", input),
        "unimplemented" => panic(span, "not implemented", ": ", input),
        "unreachable" => panic(span, "internal error: entered unreachable code", ": ", input),
        "assert" => {
            let condition = argument(input)?;
            let text = mac.tokens.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
            let failed = format!("assertion failed: {}", text.trim_end_matches(','));
            let panic = panic(span, &failed, "", input)?;
            Ok(quote_spanned!(span=> if !(#condition) { #panic }))
        }
        name @ ("assert_eq" | "assert_ne") => {
            let operator = match name {
                "assert_eq" => quote_spanned!(span=> ==),
                _ => quote_spanned!(span=> !=),
            };
            let (left, right) = (argument(input)?, argument(input)?);
            let failed = format!("assertion `left {operator} right` failed");
            let panic = panic(span, &failed, ": ", input)?;
            Ok(quote_spanned!(span=> if !((#left) #operator (#right)) { #panic }))
        }
        "matches" => {
            let (value, pattern) = (argument(input)?, Pat::parse_multi_with_leading_vert(input)?);
            let guard = match input.parse::<Option<Token![if]>>()? {
                Some(token) => Some(argument(input).map(|guard| quote!(#token #guard))?),
                None => input.parse::<Option<Token![,]>>().map(|_| None)?,
            };
            Ok(quote_spanned!(span=> match (#value) { #pattern #guard => true, _ => false }))
        }
        "vec" => refuse(mac, "a device has no heap for a `Vec`: write an array or a `FixedVec`"),
        "format" => refuse(mac, "a device has no heap for a `String`: use a `FixedString`"),
        "print" | "println" | "eprint" | "eprintln" | "dbg" => {
            refuse(mac, "a device cannot print: return the value, or publish it on a topic")
        }
        _ => refuse(
            mac,
            "a device knows only the macros `assert!`, `panic!`, `matches!` and their kin: \
             write a `#[device]` function instead",
        ),
    };
    syn::parse2(parser.parse2(mac.tokens.clone())?)
}

fn argument(input: ParseStream<'_>) -> syn::Result<Expr> {
    let argument = input.parse()?;
    input.parse::<Option<Token![,]>>()?;
    Ok(argument)
}

/// With a `separator`, the user's message follows the `standard` one; without, it replaces it.
fn panic(
    span: Span,
    standard: &str,
    separator: &str,
    input: ParseStream<'_>,
) -> syn::Result<TokenStream> {
    let (text, at) = if input.is_empty() {
        (standard.replace('{', "{{").replace('}', "}}"), span)
    } else {
        let advice = "on a device, a panic's message is a string literal";
        let own: LitStr = input.parse().map_err(|error| syn::Error::new(error.span(), advice))?;
        let standard = if separator.is_empty() { "" } else { standard };
        (format!("{standard}{separator}{}", own.value()), own.span())
    };
    let (text, arguments) = (LitStr::new(&text, at), input.parse::<TokenStream>()?);
    Ok(quote_spanned!(span=> ::core::panic!(#text #arguments)))
}

/// The message of a spelled-out `panic!`. A device cannot format, so placeholders stay as they are.
pub fn message(panic: &Macro) -> String {
    let first = panic.tokens.clone().into_iter().take(1).collect();
    let text = syn::parse2::<LitStr>(first).map(|text| text.value()).unwrap_or_default();
    text.replace("{{", "{").replace("}}", "}")
}
