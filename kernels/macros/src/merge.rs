//! `#[combine]` and `#[reduce]`, on the methods of a resident grain.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Ident, ImplItem, ImplItemFn, Path, ReturnType, Type, parse_quote_spanned,
};

/// How two messages or two replies of a method become one.
pub struct Merge {
    of_messages: bool,
    function: Path,
    /// The name of the helper that calls it.
    helper: Ident,
}

pub fn is_mark(attribute: &Attribute) -> bool {
    attribute.path().is_ident("combine") || attribute.path().is_ident("reduce")
}

impl Merge {
    /// `has_argument` says whether the method's message has anything in it.
    pub fn of(method: &ImplItemFn, has_argument: bool) -> syn::Result<Option<Self>> {
        let mut marks = method.attrs.iter().filter(|each| is_mark(each));
        let Some(mark) = marks.next() else { return Ok(None) };
        let of_messages = mark.path().is_ident("combine");
        let replies = match &method.sig.output {
            ReturnType::Default => false,
            ReturnType::Type(_, reply) => {
                !matches!(&**reply, Type::Tuple(it) if it.elems.is_empty())
            }
        };
        let problem = match (marks.next(), of_messages, replies) {
            (Some(_), ..) => "a method has one `#[combine]` or one `#[reduce]`",
            (None, true, true) => {
                "merged messages have no reply each: leave the reply out, or `#[combine]`"
            }
            (None, true, false) if !has_argument => {
                "`#[combine]` merges arguments, and this method has none"
            }
            (None, false, false) => "`#[reduce]` folds replies, and this method has none",
            _ => {
                let advice = "write `sum`, `min`, `max`, or the path of a device function from two values to one";
                let function = mark.parse_args().map_err(|_| Error::new_spanned(mark, advice))?;
                let helper =
                    format_ident!("__merge_{}", method.sig.ident.unraw(), span = mark.span());
                return Ok(Some(Self { of_messages, function, helper }));
            }
        };
        Err(Error::new_spanned(mark, problem))
    }

    /// A device function for the grain's `impl` block, and the `Merge` that describes it.
    pub fn expand(&self, message: TokenStream, reply: &Type) -> (ImplItem, TokenStream) {
        let (k, Self { of_messages, function, helper }) = (crate::paths::kernels(), self);
        let (ty, span) = (if *of_messages { message } else { quote!(#reply) }, function.span());
        let body: syn::Expr = match function.get_ident().map(Ident::to_string).as_deref() {
            Some("sum") => parse_quote_spanned!(span=> earlier + later),
            Some("min" | "max") => parse_quote_spanned!(span=> earlier.#function(later)),
            _ => parse_quote_spanned!(span=> #function(earlier, later)),
        };
        let item =
            parse_quote_spanned!(span=> fn #helper(earlier: #ty, later: #ty) -> #ty { #body });
        let name = helper.to_string();
        let merge = quote!(#k::grain::Merge {
            of_messages: #of_messages,
            run: |__first, __second| #k::cpu::merge(__first, __second, Self::#helper),
            cuda: |unit| unit.function(#k::syntax::describe::<Self, { #k::syntax::name(#name) }>()),
        });
        (item, merge)
    }
}
