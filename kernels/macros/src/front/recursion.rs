//! Refuses recursion while compiling, where the syntax shows it. Lowering finds what is left.
//!
//! A macro sees one function or one block. For longer cycles, a function gets a constant that needs
//! that of each callee, so that rustc finds them.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Block, Expr, ExprCall, ExprMethodCall, FnArg, Ident, ImplItemFn, ItemImpl};
use syn::{Pat, PatIdent, Signature, Type};

use super::describe::{free_function, namesake};
use super::{bare, is_capitalized, refuse};

const ADVICE: &str = "a device cannot run recursion: write a loop, with a `FixedVec` as its stack";

/// rustc's error quotes this name.
const CONSTANT: &str = "A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP";

#[derive(Default)]
struct Calls {
    /// Functions of the same type.
    own: Vec<Ident>,
    free: Vec<syn::Path>,
    /// Variables other than `self`, and the methods called on them.
    on_variables: Vec<(Ident, Ident)>,
    /// The names that patterns bind, which may hide a parameter.
    bound: Vec<Ident>,
    /// Whether the body has items of its own, which a constant outside it cannot see.
    has_items: bool,
}

impl Visit<'_> for Calls {
    fn visit_item(&mut self, item: &syn::Item) {
        self.has_items |= !matches!(item, syn::Item::Use(_) | syn::Item::Const(_));
    }

    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        self.bound.push(pattern.ident.clone());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_expr_const(&mut self, _: &syn::ExprConst) {}

    fn visit_expr_repeat(&mut self, repeat: &syn::ExprRepeat) {
        self.visit_expr(&repeat.expr);
    }

    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        if let Expr::Path(path) = bare(&call.receiver)
            && let Some(name) = path.path.get_ident()
        {
            match name == "self" {
                true => self.own.push(call.method.clone()),
                false => self.on_variables.push((name.clone(), call.method.clone())),
            }
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_call(&mut self, call: &ExprCall) {
        if let Expr::Path(path) = bare(&call.func)
            && let [owner, name] = &path.path.segments.iter().collect::<Vec<_>>()[..]
            && owner.ident == "Self"
        {
            self.own.push(name.ident.clone());
        }
        self.free.extend(free_function(call).cloned());
        visit::visit_expr_call(self, call);
    }
}

fn calls(body: &Block) -> Calls {
    let mut calls = Calls::default();
    calls.visit_block(body);
    calls
}

/// Refuses a cycle among the functions of one inherent `impl` block.
pub fn refuse_cycles(functions: &[(&Ident, &Block)]) -> syn::Result<()> {
    let graph: Vec<_> = functions.iter().map(|(name, body)| (*name, calls(body).own)).collect();
    for (origin, callees) in &graph {
        let mut reached: Vec<&Ident> = callees.iter().collect();
        let mut next = 0;
        while let Some(&name) = reached.get(next) {
            if name == *origin {
                return refuse(name, ADVICE);
            }
            let onward = graph.iter().filter(|(known, _)| *known == name).flat_map(|(_, to)| to);
            let new: Vec<_> = onward.filter(|callee| !reached.contains(callee)).collect();
            reached.extend(new);
            next += 1;
        }
    }
    Ok(())
}

/// Refuses a free function that calls itself, and gives its constant.
pub fn refuse_free_cycles(signature: &Signature, body: &Block) -> syn::Result<TokenStream> {
    let (name, calls) = (&signature.ident, calls(body));
    if let Some(itself) = calls.free.iter().find(|callee| callee.is_ident(name)) {
        return refuse(itself, ADVICE);
    }
    let (constant, needs) = (Ident::new(CONSTANT, name.span()), needs(signature, body, &calls));
    Ok(quote_spanned! {name.span()=>
        #[allow(warnings, clippy::all)]
        impl #name {
            #[doc(hidden)]
            pub const #constant: () = { #needs };
        }
        const _: () = #name::#constant;
    })
}

/// The constant of a function in a plain `impl` block, if it calls anything that may have one.
pub fn refuse_method_cycles(
    block: &ItemImpl,
    function: &ImplItemFn,
    body: &Block,
) -> Option<TokenStream> {
    let (calls, owner, name) = (calls(body), &block.self_ty, &function.sig.ident);
    if block.trait_.is_some() || !block.generics.params.is_empty() || calls.has_items {
        return None;
    }
    let mut needs = needs(&function.sig, body, &calls);
    needs.extend(calls.own.iter().map(|method| need(owner, method)));
    let constant = constant_of(name);
    let conditions = block.attrs.iter().chain(&function.attrs);
    let conditions = conditions.filter(|each| each.path().is_ident("cfg"));
    (!needs.is_empty()).then(|| {
        quote_spanned! {name.span()=>
            #(#conditions)*
            #[allow(warnings, clippy::all)]
            const _: () = {
                impl #owner {
                    #[doc(hidden)]
                    pub const #constant: () = { #needs };
                }
                <#owner>::#constant
            };
        }
    })
}

/// Statements that need the constants of free functions, and of the parameters' methods.
fn needs(signature: &Signature, body: &Block, calls: &Calls) -> TokenStream {
    let constant = Ident::new(CONSTANT, signature.ident.span());
    let free = calls.free.iter().map(|path| namesake(path, |owner| quote!(#owner::#constant)));
    let imports = if calls.free.is_empty() { Vec::new() } else { super::describe::imports(body) };
    let methods = calls.on_variables.iter().filter_map(|(variable, method)| {
        let is_known = !calls.bound.contains(variable) && signature.generics.params.is_empty();
        Some(need(parameter_type(signature, variable).filter(|_| is_known)?, method))
    });
    quote!(#(#imports)* #(#free;)* #(#methods)*)
}

/// The type of a parameter without its references, if that may be one of the user's.
fn parameter_type<'a>(signature: &'a Signature, name: &Ident) -> Option<&'a Type> {
    let mut ty = signature.inputs.iter().find_map(|input| match input {
        FnArg::Typed(it) if matches!(&*it.pat, Pat::Ident(own) if own.ident == *name) => {
            Some(&*it.ty)
        }
        _ => None,
    })?;
    while let Type::Reference(to) = ty {
        ty = &to.elem;
    }
    let Type::Path(path) = ty else { return None };
    let name = &path.path.segments.last()?.ident;
    (is_capitalized(name) && name != "Turn").then_some(ty)
}

/// A statement that needs a method's constant. Where there is none, the trait's shows through.
fn need(owner: &Type, method: &Ident) -> TokenStream {
    let constant = constant_of(method);
    quote!({
        trait __Otherwise { const #constant: () = (); }
        impl<__T: ?Sized> __Otherwise for __T {}
        <#owner>::#constant
    };)
}

fn constant_of(method: &Ident) -> Ident {
    format_ident!("{CONSTANT}_{}", method.unraw(), span = method.span())
}
