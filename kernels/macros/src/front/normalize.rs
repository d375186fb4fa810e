//! Spells out shorthands, and resolves which names are variables.

use quote::format_ident;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Error, Expr, ExprCall, ExprMethodCall, Ident, Item, Local, Pat, PatIdent, Signature,
    Stmt, parse_quote_spanned,
};

use super::tags::Tag;
use super::{bare, host_only, is_capitalized, iterators, macros, start};

/// Rewrites `body` into the same program in fewer forms, with [`Tag`]s on it.
pub fn normalize(signature: &Signature, body: &mut Block) -> syn::Result<()> {
    let mut normalizer = Normalizer { scope: Vec::new(), error: None };
    for input in &signature.inputs {
        match input {
            syn::FnArg::Receiver(own) => normalizer.scope.push((own.self_token.into(), Tag::Local)),
            syn::FnArg::Typed(input) => normalizer.bind(&input.pat, false, Tag::Local),
        }
    }
    normalizer.visit_block_mut(body);
    normalizer.error.map_or(Ok(()), Err)
}

/// Whether a name in a pattern makes a variable. Only a pattern that can fail names constants.
pub fn binds(pattern: &PatIdent, refutable: bool) -> bool {
    let plain =
        pattern.by_ref.is_none() && pattern.mutability.is_none() && pattern.subpat.is_none();
    !(refutable && plain && is_capitalized(&pattern.ident))
}

struct Normalizer {
    scope: Vec<(Ident, Tag)>,
    error: Option<Error>,
}

impl Normalizer {
    fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        match (result, &mut self.error) {
            (Ok(value), _) => return Some(value),
            (Err(error), Some(earlier)) => earlier.combine(error),
            (Err(error), None) => self.error = Some(error),
        }
        None
    }

    fn bind(&mut self, pattern: &Pat, refutable: bool, tag: Tag) {
        struct Names<'a>(&'a mut Vec<(Ident, Tag)>, bool, Tag);

        impl Visit<'_> for Names<'_> {
            fn visit_pat_ident(&mut self, pattern: &PatIdent) {
                if binds(pattern, self.1) {
                    self.0.push((pattern.ident.clone(), self.2));
                }
                visit::visit_pat_ident(self, pattern);
            }
        }

        Names(&mut self.scope, refutable, tag).visit_pat(pattern);
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        let outer = self.scope.len();
        inside(self);
        self.scope.truncate(outer);
    }

    fn method_call(&mut self, call: &mut ExprMethodCall) {
        let span = call.method.span();
        if call.method == "unwrap_or_default" && call.args.is_empty() {
            call.method = Ident::new("unwrap_or", span);
            call.attrs.push(Tag::Defaulted.attribute());
            call.args.push(parse_quote_spanned!(span=> ::core::default::Default::default()));
        }
        self.visit_expr_mut(&mut call.receiver);
        let tag = self.keep(iterators::classify(call)).flatten();
        let arity = match &*call.method.to_string() {
            "map" | "map_or" | "map_err" | "and_then" | "filter" | "is_some_and" | "is_none_or"
            | "is_ok_and" => Some(1),
            // Outside an iterator, the other names are those of the user's own methods.
            _ if tag.is_none() => None,
            "fold" | "reduce" | "min_by" | "max_by" => Some(2),
            "filter_map" | "take_while" | "any" | "all" | "position" | "find" | "for_each"
            | "min_by_key" | "max_by_key" => Some(1),
            _ => None,
        };
        if let (Some(arity), Some(last)) = (arity, call.args.last_mut()) {
            self.function_as_closure(last, arity);
        }
        call.args.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
        call.attrs.extend(tag.map(Tag::attribute));
    }

    /// `f32::max` as an argument becomes `|a, b| f32::max(a, b)`.
    fn function_as_closure(&self, argument: &mut Expr, arity: usize) {
        let Expr::Path(path) = bare(argument) else { return };
        let last = path.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
        if last.contains(char::is_lowercase) && self.tag_of(path) != Some(Tag::Local) {
            let span = start(path);
            let names: Vec<_> = (0..arity).map(|n| format_ident!("item{n}", span = span)).collect();
            *argument = parse_quote_spanned!(span=> |#(#names),*| #path(#(#names),*));
        }
    }

    fn tag_of(&self, path: &syn::ExprPath) -> Option<Tag> {
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        self.scope.iter().rev().find(|(known, _)| known == name).map(|(_, tag)| *tag)
    }
}

/// `mem::take(x)` becomes `mem::replace(x, Default::default())`.
fn take_as_replace(call: &mut ExprCall) {
    if let Expr::Path(path) = &mut *call.func
        && let [.., module, name] = &mut path.path.segments.iter_mut().collect::<Vec<_>>()[..]
        && (module.ident == "mem" && name.ident == "take")
    {
        let span = name.ident.span();
        name.ident = Ident::new("replace", span);
        call.args.push(parse_quote_spanned!(span=> ::core::default::Default::default()));
    }
}

impl VisitMut for Normalizer {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_pat_mut(&mut self, _: &mut Pat) {}

    fn visit_attribute_mut(&mut self, attribute: &mut syn::Attribute) {
        if attribute.path().is_ident("cfg") {
            let advice = "`#[cfg]` cannot stand inside a device function: put it on the function";
            self.keep(super::refuse::<()>(attribute, advice));
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| visit_mut::visit_block_mut(this, block));
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        if let Stmt::Macro(call) = statement {
            let expr = syn::ExprMacro { attrs: call.attrs.clone(), mac: call.mac.clone() };
            *statement = Stmt::Expr(Expr::Macro(expr), call.semi_token);
        }
        visit_mut::visit_stmt_mut(self, statement);
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        visit_mut::visit_local_mut(self, local);
        let init = local.init.as_ref();
        let is = |tag: &Tag| init.is_some_and(|init| tag.is_on(&init.expr));
        let tag = [Tag::Iterator, Tag::Closure].into_iter().find(is).unwrap_or(Tag::Local);
        self.bind(&local.pat, init.is_some_and(|init| init.diverge.is_some()), tag);
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| {
            this.bind(&arm.pat, true, Tag::Local);
            visit_mut::visit_arm_mut(this, arm);
        });
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Expr::Macro(call) = expr {
            call.attrs.iter_mut().for_each(|attribute| self.visit_attribute_mut(attribute));
            let Some(spelled) = self.keep(macros::spell_out(&call.mac)) else { return };
            *expr = spelled;
        }
        match expr {
            Expr::Macro(_) | Expr::Const(_) => {}
            Expr::Path(path) => path.attrs.extend(self.tag_of(path).map(Tag::attribute)),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Call(call) => {
                self.keep(host_only::check(call));
                take_as_replace(call);
                visit_mut::visit_expr_call_mut(self, call);
            }
            Expr::Repeat(repeat) => self.visit_expr_mut(&mut repeat.expr),
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.bind(&test.pat, true, Tag::Local);
            }
            Expr::If(branch) => {
                branch.attrs.iter_mut().for_each(|attribute| self.visit_attribute_mut(attribute));
                self.scoped(|this| {
                    this.visit_expr_mut(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                if let Some((_, otherwise)) = &mut branch.else_branch {
                    self.visit_expr_mut(otherwise);
                }
            }
            Expr::While(repeat) => {
                self.scoped(|this| visit_mut::visit_expr_while_mut(this, repeat))
            }
            Expr::ForLoop(each) => self.scoped(|this| {
                each.attrs.iter_mut().for_each(|attribute| this.visit_attribute_mut(attribute));
                this.visit_expr_mut(&mut each.expr);
                this.bind(&each.pat, false, Tag::Local);
                this.visit_block_mut(&mut each.body);
            }),
            Expr::Closure(closure) => self.scoped(|this| {
                closure.inputs.iter().for_each(|input| this.bind(input, false, Tag::Local));
                this.visit_expr_mut(&mut closure.body);
            }),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}
