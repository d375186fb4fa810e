//! Describes patterns.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::VisitMut;
use syn::{Lit, Pat, Path, RangeLimits, parse_quote};

use super::{Both, Describer, both, last_name, member_name, optional, variable_name};
use crate::front::normalize::binds;
use crate::front::{refuse, start};

/// Writes `name @ _` for each name that is taken for a variable, which rustc refuses if the name
/// is in fact a constant in small letters.
struct OnlyVariables;

impl VisitMut for OnlyVariables {
    fn visit_field_pat_mut(&mut self, field: &mut syn::FieldPat) {
        if field.colon_token.is_some() {
            self.visit_pat_mut(&mut field.pat);
        }
    }

    fn visit_pat_ident_mut(&mut self, name: &mut syn::PatIdent) {
        let is_variable = binds(name, true);
        match &mut name.subpat {
            Some((_, inner)) => self.visit_pat_mut(inner),
            None if is_variable => name.subpat = Some((parse_quote!(@), parse_quote!(_))),
            None => {}
        }
    }
}

impl Describer {
    pub(super) fn pattern(&mut self, pattern: &Pat, refutable: bool) -> syn::Result<Both> {
        let mut probe = pattern.clone();
        if refutable {
            OnlyVariables.visit_pat_mut(&mut probe);
        }
        both(quote!(#probe), self.pattern_tree(pattern, refutable)?)
    }

    fn pattern_tree(&mut self, pattern: &Pat, refutable: bool) -> syn::Result<TokenStream> {
        Ok(match pattern {
            Pat::Wild(_) => quote!(__P::Any),
            Pat::Rest(_) => quote!(__P::Rest),
            Pat::Paren(inner) => self.pattern_tree(&inner.pat, refutable)?,
            Pat::Ident(name) if !binds(name, refutable) => self.named(&name.ident.clone().into()),
            Pat::Ident(name) => {
                let and = name.subpat.as_ref().map(|(_, and)| self.pattern_tree(and, refutable));
                let (and, text) = (optional(and.transpose()?), variable_name(&name.ident));
                let (by_ref, mutable) = (name.by_ref.is_some(), name.mutability.is_some());
                quote!(__P::Bind { name: #text, by_ref: #by_ref, mutable: #mutable, and: #and })
            }
            Pat::Path(path) if path.qself.is_none() => self.named(&path.path),
            Pat::Path(_) | Pat::Lit(_) => {
                let value = self.bound(&syn::parse2(quote!(#pattern))?)?;
                quote!(__P::Equal(#value))
            }
            Pat::Range(range) => {
                let start = range.start.as_deref().map(|end| self.bound(end)).transpose()?;
                let end = range.end.as_deref().map(|end| self.bound(end)).transpose()?;
                let (start, end) = (optional(start), optional(end));
                let inclusive = matches!(range.limits, RangeLimits::Closed(_));
                quote!(__P::Range { start: #start, end: #end, inclusive: #inclusive })
            }
            Pat::Reference(to) => {
                let inner = self.pattern_tree(&to.pat, refutable)?;
                quote!(__P::Deref(&#inner))
            }
            Pat::Or(or) => {
                let cases = self.patterns(&or.cases, true)?;
                quote!(__P::Or(#cases))
            }
            Pat::Slice(slice) => {
                let elements = self.patterns(&slice.elems, refutable)?;
                quote!(__P::Slice(#elements))
            }
            Pat::Tuple(tuple) => {
                let fields = self.patterns(&tuple.elems, refutable)?;
                quote!(__P::Fields { name: "", names: &[], fields: #fields })
            }
            Pat::TupleStruct(of) => {
                let (name, fields) = (last_name(&of.path), self.patterns(&of.elems, refutable)?);
                quote!(__P::Fields { name: #name, names: &[], fields: #fields })
            }
            Pat::Struct(of) => {
                let names = of.fields.iter().map(|field| member_name(&field.member));
                let fields = self.patterns(of.fields.iter().map(|field| &*field.pat), refutable)?;
                let name = last_name(&of.path);
                quote!(__P::Fields { name: #name, names: &[#(#names),*], fields: #fields })
            }
            _ => return refuse(pattern, "a device cannot match this kind of pattern"),
        })
    }

    fn patterns<'a>(
        &mut self,
        patterns: impl IntoIterator<Item = &'a Pat>,
        refutable: bool,
    ) -> syn::Result<TokenStream> {
        let trees = patterns.into_iter().map(|pattern| self.pattern_tree(pattern, refutable));
        let trees = trees.collect::<syn::Result<Vec<_>>>()?;
        Ok(quote!(&[#(#trees),*]))
    }

    /// A variant without fields, or a constant. One in capitals is evaluated, and may be either.
    fn named(&mut self, path: &Path) -> TokenStream {
        let name = last_name(path);
        if name.contains(char::is_lowercase) {
            return quote!(__P::Named(#name));
        }
        let value = self.evaluated(path);
        quote!(__P::Equal(#value))
    }

    /// A value in a pattern. A number takes its type from what is matched, so it goes as written.
    fn bound(&mut self, value: &syn::Expr) -> syn::Result<TokenStream> {
        let (sign, magnitude) = match crate::front::bare(value) {
            syn::Expr::Unary(negative) => ("-", &*negative.expr),
            other => ("", other),
        };
        let digits = match magnitude {
            syn::Expr::Lit(literal) => match &literal.lit {
                Lit::Int(number) => number.base10_digits(),
                Lit::Float(number) => number.base10_digits(),
                _ => return Ok(self.evaluated(value)),
            },
            _ => return Ok(self.evaluated(value)),
        };
        let text = format!("{sign}{digits}");
        Ok(quote!(__s::Bound::Number(#text)))
    }

    fn evaluated(&mut self, value: &impl ToTokens) -> TokenStream {
        let span = start(value);
        let slot = self.slot(span);
        let fact = self.fact(quote_spanned!(span=> #slot.constant(&#value)));
        quote!(__s::Bound::Constant(#fact))
    }
}
