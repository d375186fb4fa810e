//! Describes blocks, branches and loops.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{BinOp, Block, Expr, ExprMatch, Item, Label, Lifetime, Local, Pat, Stmt};

use super::{Both, Describer, both, line, optional, unzip, variable_name};
use crate::front::tags::Tag;
use crate::front::{bare, iterators, refuse, start, untagged};

fn label_name(label: Option<&Lifetime>) -> String {
    label.map(|label| label.ident.to_string()).unwrap_or_default()
}

fn declared(label: &Option<Label>) -> String {
    label_name(label.as_ref().map(|label| &label.name))
}

fn is_allowed(item: &Item) -> bool {
    matches!(item, Item::Const(_) | Item::Use(_) | Item::Type(_) | Item::Static(_))
}

impl Describer {
    pub(super) fn control(&mut self, expr: &Expr, span: Span) -> syn::Result<Both> {
        match expr {
            Expr::Block(block) => self.block(&block.block, block.label.as_ref()),
            Expr::If(branch) => {
                let Both { probe: test, tree: condition } = self.condition(&branch.cond)?;
                let Both { probe, tree } = self.block(&branch.then_branch, None)?;
                let otherwise = branch.else_branch.as_ref().map(|(_, other)| &**other);
                let (other, otherwise) = self.maybe(otherwise)?;
                let other = other.map(|other| quote!(else { #other }));
                both(
                    quote!(if #test #probe #other),
                    quote!(__E::If(#condition, &#tree, #otherwise)),
                )
            }
            Expr::Match(choice) => self.choice(choice),
            Expr::Loop(each) => {
                let Both { probe, tree } = self.paid(&each.body, each.loop_token.span)?;
                let (label, name) = (&each.label, declared(&each.label));
                both(quote!(#label loop #probe), quote!(__E::Loop(#name, &[], &#tree)))
            }
            Expr::While(each) => {
                let Both { probe: test, tree: condition } = self.condition(&each.cond)?;
                let Both { probe, tree } = self.paid(&each.body, each.while_token.span)?;
                let (label, name) = (&each.label, declared(&each.label));
                both(
                    quote!(#label while #test #probe),
                    quote!(__E::Loop(#name, #condition, &#tree)),
                )
            }
            Expr::ForLoop(each) => {
                let Both { probe: source, tree: over } = self.iterable(&each.expr)?;
                let Both { probe: binding, tree: pattern } = self.pattern(&each.pat, false)?;
                let (prepaid, at) = (!iterators::may_end_early(&each.body), each.for_token.span);
                let Both { probe, tree } =
                    if prepaid { self.block(&each.body, None) } else { self.paid(&each.body, at) }?;
                let (label, name, at) = (&each.label, declared(&each.label), line(at));
                let tree = quote! {
                    __E::For {
                        label: #name, pattern: &#pattern, over: &#over, body: &#tree,
                        prepaid: #prepaid, line: #at,
                    }
                };
                both(quote!(#label for #binding in #source #probe), tree)
            }
            Expr::Break(exit) => {
                let (label, name) = (&exit.label, label_name(exit.label.as_ref()));
                let (probe, tree) = self.maybe(exit.expr.as_deref())?;
                both(quote!(break #label #probe), quote!(__E::Break(#name, #tree)))
            }
            Expr::Continue(next) => {
                let (label, name) = (&next.label, label_name(next.label.as_ref()));
                both(quote!(continue #label), quote!(__E::Continue(#name)))
            }
            Expr::Return(exit) => {
                let (probe, tree) = self.maybe(exit.expr.as_deref())?;
                both(quote!(return #probe), quote!(__E::Return(#tree)))
            }
            Expr::Try(attempt) => {
                let Both { mut probe, tree } = self.expr(&attempt.expr)?;
                let (mark, span) = (attempt.question_token, attempt.question_token.span);
                let (slot, result) = (self.peek(&mut probe, span), self.result.clone());
                let (from, at) =
                    (self.callee(quote_spanned!(span=> #slot.fails_as(#result))), line(span));
                both(quote!(#probe #mark), quote!(__E::Try { of: &#tree, from: #from, line: #at }))
            }
            _ => Err(syn::Error::new(span, "a device cannot run this kind of expression")),
        }
    }

    fn maybe(&mut self, expr: Option<&Expr>) -> syn::Result<(Option<TokenStream>, TokenStream)> {
        let expr = expr.map(|expr| self.expr(expr)).transpose()?;
        let (probe, tree) = expr.map(|both| (both.probe, both.tree)).unzip();
        Ok((probe, optional(tree)))
    }

    /// The body of a loop that pays for each round.
    fn paid(&mut self, body: &Block, span: Span) -> syn::Result<Both> {
        let (Both { probe, tree }, at) = (self.block(body, None)?, line(span));
        both(probe, quote!(__E::Paid(&#tree, #at)))
    }

    /// The clauses between the `&&` of a condition, as a slice.
    fn condition(&mut self, condition: &Expr) -> syn::Result<Both> {
        fn clauses<'a>(expr: &'a Expr, all: &mut Vec<&'a Expr>) {
            match expr {
                Expr::Binary(and) if matches!(and.op, BinOp::And(_)) => {
                    clauses(&and.left, all);
                    clauses(&and.right, all);
                }
                _ => all.push(expr),
            }
        }

        let mut all = Vec::new();
        clauses(condition, &mut all);
        if !all.iter().any(|clause| matches!(clause, Expr::Let(_))) {
            all = vec![condition];
        }
        let clause = |clause: &Expr| {
            let Expr::Let(test) = clause else {
                let Both { probe, tree } = self.expr(clause)?;
                return both(probe, quote!((None, #tree)));
            };
            let Both { probe, tree } = self.expr(&test.expr)?;
            let Both { probe: binding, tree: pattern } = self.pattern(&test.pat, true)?;
            let token = test.let_token;
            both(quote!(#token #binding = #probe), quote!((Some(&#pattern), #tree)))
        };
        let (probes, trees) = unzip(all.into_iter().map(clause).collect::<syn::Result<_>>()?);
        both(quote!(#(#probes)&&*), quote!(&[#(#trees),*]))
    }

    fn choice(&mut self, choice: &ExprMatch) -> syn::Result<Both> {
        let Both { probe: subject, tree: of } = self.expr(&choice.expr)?;
        let arms = choice.arms.iter().map(|arm| {
            let Both { probe: binding, tree: pattern } = self.pattern(&arm.pat, true)?;
            let (test, guard) = match &arm.guard {
                Some((_, guard)) => {
                    let Both { probe, tree } = self.condition(guard)?;
                    (quote!(if #probe), tree)
                }
                None => (quote!(), quote!(&[])),
            };
            let Both { probe, tree } = self.expr(&arm.body)?;
            let tree = quote!(__s::Arm { pattern: #pattern, guard: #guard, body: #tree });
            both(quote!(#binding #test => #probe,), tree)
        });
        let (probes, trees) = unzip(arms.collect::<syn::Result<_>>()?);
        both(quote!(match #subject { #(#probes)* }), quote!(__E::Match(&#of, &[#(#trees),*])))
    }

    pub(super) fn block(&mut self, block: &Block, label: Option<&Label>) -> syn::Result<Both> {
        let items = block.stmts.iter().filter_map(|statement| match statement {
            Stmt::Item(item) if is_allowed(item) => Some(item.clone()),
            _ => None,
        });
        self.items.push(items.collect());
        let (mut steps, mut tail) = (Vec::new(), None);
        for (index, statement) in block.stmts.iter().enumerate() {
            match statement {
                Stmt::Expr(expr, None) if index + 1 == block.stmts.len() => tail = Some(expr),
                Stmt::Expr(expr, _) => {
                    let Both { probe, tree } = self.expr(expr)?;
                    steps.push(Both { probe: quote!(#probe;), tree });
                }
                Stmt::Local(local) => steps.push(self.local(local)?),
                Stmt::Item(item) if is_allowed(item) => {}
                _ => {
                    let advice = "a device function cannot hold this item: move it outside";
                    return refuse(statement, advice);
                }
            }
        }
        let ((probes, trees), (probe, tail)) = (unzip(steps), self.maybe(tail)?);
        let mut items = self.items.pop().unwrap_or_default();
        if self.items.is_empty() {
            self.outermost.append(&mut items);
        }
        let name = label_name(label.map(|label| &label.name));
        let tree = quote!(__E::Block(#name, &[#(#trees),*], #tail));
        both(quote!(#label { #(#items)* #(#probes)* #probe }), tree)
    }

    fn local(&mut self, local: &Local) -> syn::Result<Both> {
        let (pattern, annotation) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
            pattern => (pattern, None),
        };
        let otherwise = local.init.as_ref().and_then(|init| init.diverge.as_ref());
        let Both { probe: binding, tree: mut bound } =
            self.pattern(pattern, otherwise.is_some())?;
        let Some(init) = &local.init else {
            let Pat::Ident(syn::PatIdent { ident, .. }) = pattern else {
                return refuse(
                    pattern,
                    "on a device, declare each variable with a `let` of its own",
                );
            };
            let (annotation, mut name) = (annotation.map(|ty| quote!(: #ty)), quote!(#ident));
            let slot = self.peek(&mut name, ident.span());
            let (ty, text) = (self.type_fact(&slot), variable_name(ident));
            return both(
                quote!(let #binding #annotation; &#name;),
                quote!(__E::Declare(#text, #ty)),
            );
        };
        if Tag::Iterator.is_on(&init.expr) || Tag::Closure.is_on(&init.expr) {
            return self.alias(pattern, &init.expr);
        }
        let Both { mut probe, tree } = self.expr(&init.expr)?;
        if let Some(annotation) = annotation {
            let slot = self.slot_of(annotation, start(annotation));
            let ty = self.type_fact(&slot);
            (probe, bound) = (quote!(#slot.tie(#probe)), quote!(__P::Typed(&#bound, #ty)));
        }
        let (other, otherwise) = self.maybe(otherwise.map(|(_, otherwise)| &**otherwise))?;
        let other = other.map(|other| quote!(else { #other }));
        both(quote!(let #binding = #probe #other;), quote!(__E::Let(&#bound, &#tree, #otherwise)))
    }

    /// A `let` that names an iterator or a closure.
    fn alias(&mut self, pattern: &Pat, init: &Expr) -> syn::Result<Both> {
        let is_iterator = Tag::Iterator.is_on(init);
        let name = match pattern {
            Pat::Ident(name) if name.mutability.is_none() || !is_iterator => &name.ident,
            _ => {
                let advice = "on a device, an iterator or a closure is bound to one name, and an \
                              iterator is used once: leave out `mut`, or keep an index instead";
                return refuse(pattern, advice);
            }
        };
        let Both { probe, tree } = match bare(init) {
            Expr::Closure(closure) => self.closure(closure, None)?,
            Expr::Range(range) if range.start.is_none() || range.end.is_none() => {
                return refuse(untagged(init), "on a device, write this range where it is used");
            }
            named if !is_iterator => self.any_expr(named)?,
            iterator => self.iterable(iterator)?,
        };
        let text = variable_name(name);
        let tree = quote!(__E::Alias { name: #text, is_iterator: #is_iterator, of: &#tree });
        both(quote!(let #name = #probe;), tree)
    }
}
