//! One method of a host grain, checked.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::ext::IdentExt;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Error, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Pat, ReturnType, Type};
use syn::{Visibility, parse_quote};

use crate::types::{NameSelf, is_named};

/// Names that a `GrainRef` has itself, and that would hide a grain's method.
const TAKEN: [&str; 6] =
    ["key", "with_timeout", "with_request", "with_call_id", "one_way", "clone"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Message,
    Activate,
    Deactivate,
}

pub struct Method {
    pub role: Role,
    pub name: Ident,
    pub visibility: Visibility,
    pub docs: Vec<Attribute>,
    pub cfgs: Vec<Attribute>,
    pub is_async: bool,
    /// Whether it may wait for anything but one-way messages, or start a task.
    pub may_wait: bool,
    pub mutable: bool,
    pub reentrant: bool,
    /// Whether it is marked `#[reminder]`.
    pub reminded: bool,
    /// What a caller passes, with `Self` spelled out.
    pub arguments: Vec<(Ident, Type)>,
    /// Where the context goes among the arguments.
    pub context: Option<usize>,
    pub reply: Type,
}

/// Removes each `#[mark]`, which rustc does not know, and gives the names that had one.
pub fn take_marks(block: &mut ItemImpl, mark: &str) -> Vec<Ident> {
    let marked = block.items.iter_mut().filter_map(|item| {
        let ImplItem::Fn(function) = item else { return None };
        let before = function.attrs.len();
        function.attrs.retain(|attribute| !attribute.path().is_ident(mark));
        (function.attrs.len() < before).then(|| function.sig.ident.clone())
    });
    marked.collect()
}

/// Refuses each `&mut Context` and `&mut Turn`, and mends it so that the type still becomes a grain.
pub fn mend_contexts(root: &TokenStream, block: &mut ItemImpl) -> Vec<Error> {
    let mut errors = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(function) = item else { continue };
        if function.sig.receiver().is_none() {
            continue;
        }
        for input in &mut function.sig.inputs {
            let FnArg::Typed(input) = input else { continue };
            let Type::Reference(to) = &*input.ty else { continue };
            let why = match to.mutability {
                Some(_) if is_named(&to.elem, "Turn") => {
                    "a `Turn` is for a `#[resident]` grain: take `cx: &Context<Self>`"
                }
                Some(_) if is_context(&input.ty) => {
                    "a context is shared: take `&Context<Self>`, without `mut`"
                }
                _ => continue,
            };
            errors.push(Error::new_spanned(&input.ty, why));
            *input.ty = parse_quote!(&#root::Context<Self>);
            function.attrs.push(parse_quote!(#[allow(unused)]));
            function.block = parse_quote!({ ::core::unreachable!() });
        }
    }
    errors
}

impl Method {
    pub fn parse(
        function: &ImplItemFn,
        grain: &Type,
        marked: bool,
        all_reentrant: bool,
    ) -> syn::Result<Self> {
        let signature = &function.sig;
        let name = signature.ident.clone();
        let role = match name.unraw().to_string().as_str() {
            "on_activate" => Role::Activate,
            "on_deactivate" => Role::Deactivate,
            taken if TAKEN.contains(&taken) => {
                let why = format!("a grain reference has its own `{taken}`; rename this method");
                return Err(Error::new_spanned(name, why));
            }
            _ => Role::Message,
        };
        let receiver = signature.receiver().expect("only methods are parsed");
        let Type::Reference(this) = &*receiver.ty else {
            return Err(no_message(receiver, "a grain's method takes `&self` or `&mut self`"));
        };
        if !signature.generics.params.is_empty() {
            return Err(no_message(&signature.generics, "a grain's method cannot be generic"));
        }
        if let Some(keyword) = signature.unsafety {
            return Err(no_message(keyword, "a grain's method cannot be `unsafe`"));
        }
        let shared = this.mutability.is_none();
        if marked && (!shared || role != Role::Message) {
            let why = "a reentrant method is a message that takes `&self`, since other turns run \
                       while it waits; keep what it changes in a `Cell` or `RefCell`";
            return Err(Error::new_spanned(receiver, why));
        }

        let (mut arguments, mut context) = (Vec::new(), None);
        let mut context_name = None;
        for input in &signature.inputs {
            let FnArg::Typed(input) = input else { continue };
            if is_context(&input.ty) && context.is_none() {
                context = Some(arguments.len());
                if let Pat::Ident(plain) = &*input.pat {
                    context_name = Some(&plain.ident);
                }
            } else if role != Role::Message {
                return Err(Error::new_spanned(input, "a hook takes only a `&Context<Self>`"));
            } else {
                let name = match &*input.pat {
                    Pat::Ident(plain) => plain.ident.clone(),
                    _ => format_ident!("argument_{}", arguments.len()),
                };
                arguments.push((name, owned(&input.ty, grain)?));
            }
        }
        let reply = match &signature.output {
            ReturnType::Type(_, reply) if role == Role::Message => owned(reply, grain)?,
            _ => parse_quote!(()),
        };
        let attributes = |name| {
            function.attrs.iter().filter(|found| found.path().is_ident(name)).cloned().collect()
        };
        Ok(Self {
            role,
            name,
            visibility: function.vis.clone(),
            docs: attributes("doc"),
            cfgs: attributes("cfg"),
            is_async: signature.asyncness.is_some(),
            may_wait: super::waits::may_wait(function, context_name),
            mutable: !shared,
            reentrant: marked || (all_reentrant && shared),
            reminded: false,
            arguments,
            context,
            reply,
        })
    }

    /// Whether its message is `()`.
    pub fn takes_nothing(&self) -> bool {
        match &self.arguments[..] {
            [(_, Type::Tuple(only))] => only.elems.is_empty(),
            arguments => arguments.is_empty(),
        }
    }
}

fn no_message(place: impl ToTokens, why: &str) -> Error {
    Error::new_spanned(place, format!("{why}; a helper belongs in another `impl` block"))
}

fn is_context(written: &Type) -> bool {
    matches!(written, Type::Reference(to) if is_named(&to.elem, "Context"))
}

/// The type as it is written outside the `impl` block, if a message can carry it.
fn owned(written: &Type, grain: &Type) -> syn::Result<Type> {
    match written {
        Type::Reference(borrow) if borrow.lifetime.as_ref().is_none_or(|l| l.ident != "static") => {
            Err(no_message(written, "a message owns its data: use `String`, `Vec<T>` or `Arc<T>`"))
        }
        Type::ImplTrait(_) => Err(no_message(written, "a message has one type, not `impl Trait`")),
        _ => {
            let mut outside = written.clone();
            NameSelf(grain).visit_type_mut(&mut outside);
            Ok(outside)
        }
    }
}
