//! Describes expressions that are not calls or control flow.

use proc_macro2::Span;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{BinOp, Expr, ExprBinary, ExprRange, ExprStruct, ExprUnary, RangeLimits, UnOp};

use super::constant::{is_constant, is_promoted};
use super::{Both, Describer, both, last_variable, line, member_name, optional, unzip};
use crate::front::tags::Tag;
use crate::front::{bare, first, macros, refuse, start, untagged};

/// An operator's node, the method of its trait, and whether it assigns.
pub fn operator(op: BinOp) -> Option<(&'static str, &'static str, bool)> {
    Some(match op {
        BinOp::Add(_) => ("Add", "add", false),
        BinOp::Sub(_) => ("Sub", "sub", false),
        BinOp::Mul(_) => ("Mul", "mul", false),
        BinOp::Div(_) => ("Div", "div", false),
        BinOp::Rem(_) => ("Rem", "rem", false),
        BinOp::BitAnd(_) => ("BitAnd", "bitand", false),
        BinOp::BitOr(_) => ("BitOr", "bitor", false),
        BinOp::BitXor(_) => ("BitXor", "bitxor", false),
        BinOp::Shl(_) => ("Shl", "shl", false),
        BinOp::Shr(_) => ("Shr", "shr", false),
        BinOp::AddAssign(_) => ("Add", "add_assign", true),
        BinOp::SubAssign(_) => ("Sub", "sub_assign", true),
        BinOp::MulAssign(_) => ("Mul", "mul_assign", true),
        BinOp::DivAssign(_) => ("Div", "div_assign", true),
        BinOp::RemAssign(_) => ("Rem", "rem_assign", true),
        BinOp::BitAndAssign(_) => ("BitAnd", "bitand_assign", true),
        BinOp::BitOrAssign(_) => ("BitOr", "bitor_assign", true),
        BinOp::BitXorAssign(_) => ("BitXor", "bitxor_assign", true),
        BinOp::ShlAssign(_) => ("Shl", "shl_assign", true),
        BinOp::ShrAssign(_) => ("Shr", "shr_assign", true),
        _ => return None,
    })
}

impl Describer {
    /// Describes an expression that gives a value. Its probe binds as tightly as a name.
    pub(super) fn expr(&mut self, expr: &Expr) -> syn::Result<Both> {
        if Tag::Iterator.is_on(expr) {
            let advice = "on a device, a range or an iterator is not a value: loop over it, or \
                          consume it with `sum`, `fold` or the like, in this function";
            return refuse(untagged(expr), advice);
        }
        if Tag::Closure.is_on(expr) {
            let advice = "on a device, a closure is not a value: call it, hand it to `map` or the \
                          like, or write a `#[device]` function";
            return refuse(untagged(expr), advice);
        }
        let Both { probe, tree } = self.any_expr(bare(expr))?;
        both(quote_spanned!(first(expr)=> (#probe)), tree)
    }

    pub(super) fn exprs<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> syn::Result<Vec<Both>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn any_expr(&mut self, expr: &Expr) -> syn::Result<Both> {
        if is_constant(expr) {
            return self.constant(expr);
        }
        let span = first(expr);
        let at = line(span);
        match expr {
            Expr::Path(path) => {
                let name = last_variable(&path.path);
                let path = &path.path;
                let probe = if name == "self" { quote!(__self) } else { quote!(#path) };
                both(probe, quote!(__E::Local(#name)))
            }
            Expr::Field(field) => {
                let (Both { probe, tree }, member) = (self.expr(&field.base)?, &field.member);
                let name = member_name(member);
                both(quote!(#probe.#member), quote!(__E::Field(&#tree, #name)))
            }
            Expr::Index(index) => {
                let Both { probe: mut base, tree: of } = self.expr(&index.expr)?;
                let Both { mut probe, tree } = self.subscript(&index.index)?;
                let (owner, by) = (self.peek(&mut base, span), self.peek(&mut probe, span));
                let callee = self.callee(quote_spanned!(span=> #owner.with(#by).index()));
                let writer = self.fact(quote_spanned!(span=> #owner.with(#by).index_mut()));
                let tree = quote! {
                    __E::Index { of: &#of, index: &#tree, callee: #callee, writer: #writer, line: #at }
                };
                both(quote_spanned!(span=> #base[#probe]), tree)
            }
            Expr::Reference(to) => {
                let Both { probe, tree } = if is_promoted(expr) {
                    self.constant(bare(&to.expr))
                } else {
                    self.expr(&to.expr)
                }?;
                let (and, token, mutable) = (to.and_token, to.mutability, to.mutability.is_some());
                both(quote!(#and #token #probe), quote!(__E::Ref { of: &#tree, mutable: #mutable }))
            }
            Expr::Unary(unary) => self.unary(unary, span),
            Expr::Binary(binary) => self.binary(binary, span),
            Expr::Assign(assign) => {
                let Both { probe: place, tree: to } = self.assignee(&assign.left)?;
                let Both { probe, tree } = self.expr(&assign.right)?;
                both(quote!(#place = #probe), quote!(__E::Assign(&#to, &#tree)))
            }
            Expr::Cast(cast) => {
                let (Both { probe, tree }, ty) = (self.expr(&cast.expr)?, &cast.ty);
                let mut probe = quote!((#probe as #ty));
                let slot = self.peek(&mut probe, start(ty));
                let ty = self.type_fact(&slot);
                both(probe, quote!(__E::Cast(&#tree, #ty)))
            }
            Expr::Tuple(tuple) => {
                let (probes, trees) = unzip(self.exprs(&tuple.elems)?);
                both(quote!((#(#probes,)*)), quote!(__E::Tuple(&[#(#trees),*])))
            }
            Expr::Array(array) => {
                let (probes, trees) = unzip(self.exprs(&array.elems)?);
                let (probe, ty) = self.typed(quote!([#(#probes),*]), span);
                both(probe, quote!(__E::Array(&[#(#trees),*], #ty)))
            }
            Expr::Repeat(repeat) => {
                let (Both { probe, tree }, length) = (self.expr(&repeat.expr)?, &repeat.len);
                let (probe, ty) = self.typed(quote!([#probe; #length]), span);
                both(probe, quote!(__E::Repeat(&#tree, #ty)))
            }
            Expr::Struct(of) => self.structure(of, span),
            Expr::Call(call) => self.call(call, span),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Macro(panic) => {
                let message = macros::message(&panic.mac);
                both(quote!(loop {}), quote!(__E::Panic(#message, #at)))
            }
            Expr::Async(_) | Expr::Await(_) => refuse(
                span_token(span),
                "a turn on a device cannot wait: send a message, or do this in a host `#[grain]`",
            ),
            Expr::Unsafe(block) => refuse(
                block.unsafe_token,
                "a device runs no `unsafe` Rust: write safe code, or a helper in CUDA C with \
                 `#[device(unsafe(cuda = \"…\"))]`",
            ),
            Expr::RawAddr(_) => refuse(span_token(span), "a device has no raw pointers: use `&`"),
            _ => self.control(expr, span),
        }
    }

    /// Asks for the type of an expression that no coercion changes.
    pub(super) fn typed(
        &mut self,
        mut probe: proc_macro2::TokenStream,
        span: Span,
    ) -> (proc_macro2::TokenStream, usize) {
        let slot = self.tie(&mut probe, span);
        (probe, self.type_fact(&slot))
    }

    /// An index, or a range of them.
    pub(super) fn subscript(&mut self, index: &Expr) -> syn::Result<Both> {
        if let Expr::Range(range) = bare(index) { self.range(range) } else { self.expr(index) }
    }

    pub(super) fn range(&mut self, range: &ExprRange) -> syn::Result<Both> {
        let mut end = |end: &Option<Box<Expr>>| {
            let end = end.as_deref().map(|end| self.expr(end)).transpose()?;
            syn::Result::Ok(end.map(|end| (end.probe, end.tree)).unzip())
        };
        let ((from, start), (to, end)) = (end(&range.start)?, end(&range.end)?);
        let (start, end, limits) = (optional(start), optional(end), range.limits);
        let inclusive = matches!(limits, RangeLimits::Closed(_));
        let tree = quote!(__E::Range { start: #start, end: #end, inclusive: #inclusive });
        both(quote!((#from #limits #to)), tree)
    }

    /// The left side of `=`, which may take a tuple or an array apart.
    fn assignee(&mut self, left: &Expr) -> syn::Result<Both> {
        let parts = match bare(left) {
            Expr::Infer(_) => return both(quote!(_), quote!(__E::Tuple(&[]))),
            Expr::Tuple(tuple) => &tuple.elems,
            Expr::Array(array) => &array.elems,
            Expr::Call(_) | Expr::Struct(_) => {
                return refuse(untagged(left), "on a device, take this apart with `let`");
            }
            _ => return self.expr(left),
        };
        let parts = parts.iter().map(|part| self.assignee(part));
        let (probes, trees) = unzip(parts.collect::<syn::Result<_>>()?);
        let is_array = matches!(bare(left), Expr::Array(_));
        let probe = if is_array { quote!([#(#probes),*]) } else { quote!((#(#probes,)*)) };
        both(probe, quote!(__E::Tuple(&[#(#trees),*])))
    }

    fn unary(&mut self, unary: &ExprUnary, span: Span) -> syn::Result<Both> {
        let (Both { mut probe, tree }, op, at) = (self.expr(&unary.expr)?, unary.op, line(span));
        if let UnOp::Deref(_) = op {
            self.require(&mut probe, span, "is_reference");
            return both(quote!(#op #probe), quote!(__E::Deref(&#tree)));
        }
        let (negates, slot) = (matches!(op, UnOp::Neg(_)), self.peek(&mut probe, span));
        let name = if negates { "neg" } else { "not" };
        let callee = self
            .callee(quote_spanned!(span=> #slot.with(#slot).operator::<{ __s::name(#name) }>()));
        let tree = quote!(__E::Unary { negates: #negates, of: &#tree, callee: #callee, line: #at });
        both(quote!(#op #probe), tree)
    }

    fn binary(&mut self, binary: &ExprBinary, span: Span) -> syn::Result<Both> {
        let Both { probe: mut left, tree: a } = self.expr(&binary.left)?;
        let Both { probe: mut right, tree: b } = self.expr(&binary.right)?;
        let (op, at) = (binary.op, line(span));
        if let Some((node, name, assigns)) = operator(op) {
            let here = start(&op);
            let (owner, operand) = (self.peek(&mut left, here), self.peek(&mut right, here));
            let callee =
                quote_spanned!(here=> #owner.with(#operand).operator::<{ __s::name(#name) }>());
            let (callee, node) = (self.callee(callee), format_ident!("{node}"));
            let tree = quote! {
                __E::Arithmetic {
                    op: __s::Op::#node, assigns: #assigns, operands: &[#a, #b],
                    callee: #callee, line: #at,
                }
            };
            return both(quote!(#left #op #right), tree);
        }
        let (node, used) = match op {
            BinOp::And(_) => ("And", None),
            BinOp::Or(_) => ("Or", None),
            BinOp::Eq(_) => ("Eq", Some("PartialEq")),
            BinOp::Ne(_) => ("Ne", Some("PartialEq")),
            BinOp::Lt(_) => ("Lt", Some("PartialOrd")),
            BinOp::Le(_) => ("Le", Some("PartialOrd")),
            BinOp::Gt(_) => ("Gt", Some("PartialOrd")),
            _ => ("Ge", Some("PartialOrd")),
        };
        if let Some(used) = used {
            let slot = self.peek(&mut left, start(&op));
            self.uses(slot, used, start(&op));
        }
        let node = format_ident!("{node}");
        both(quote!(#left #op #right), quote!(__E::Test(__s::Op::#node, &[#a, #b])))
    }

    fn structure(&mut self, of: &ExprStruct, span: Span) -> syn::Result<Both> {
        let (probes, trees) = unzip(self.exprs(of.fields.iter().map(|field| &field.expr))?);
        let members: Vec<_> = of.fields.iter().map(|field| &field.member).collect();
        let names = members.iter().map(|member| member_name(member));
        let rest = of.rest.as_deref().map(|rest| self.expr(rest)).transpose()?;
        let (others, rest) = rest.map(|Both { probe, tree }| (quote!(..#probe), tree)).unzip();
        let (path, rest) = (&of.path, optional(rest));
        let name = path.segments.last().map(|last| last.ident.unraw().to_string());
        let (probe, ty) = self.typed(quote!(#path { #(#members: #probes,)* #others }), span);
        let tree = quote! {
            __E::Build { name: #name, ty: #ty, names: &[#(#names),*], fields: &[#(#trees),*], rest: #rest }
        };
        both(probe, tree)
    }
}

fn span_token(span: Span) -> syn::Ident {
    syn::Ident::new("here", span)
}
