//! Refuses signatures and `impl` blocks that a device cannot have.

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Error, Ident, ImplItem, ItemImpl, PathSegment, Signature, Type};

/// The methods that the front end knows by their name alone, whatever their receiver is.
const TAKEN: [&str; 3] = ["clone", "into", "unwrap_or_default"];

fn refuse(node: impl ToTokens, advice: &str) -> syn::Result<()> {
    Err(Error::new_spanned(node, advice))
}

pub fn check(signature: &Signature) -> syn::Result<()> {
    if let Some(token) = signature.asyncness {
        let advice =
            "a turn on a device cannot wait: leave out `async`, or write a host `#[grain]`";
        return refuse(token, advice);
    }
    if let Some(token) = signature.unsafety {
        let advice = "a device runs no `unsafe` Rust: write safe code, or a helper in CUDA C with \
                      `#[device(unsafe(cuda = \"…\"))]`";
        return refuse(token, advice);
    }
    let mut types = Types(Ok(()));
    types.visit_signature(signature);
    types.0
}

struct Types(syn::Result<()>);

impl Visit<'_> for Types {
    fn visit_type(&mut self, ty: &Type) {
        let advice = match ty {
            Type::TraitObject(_) => "a device has no `dyn`: write an enum, and `match` on it",
            Type::ImplTrait(_) => "a device has no `impl Trait`: name the type, or take a slice",
            Type::BareFn(_) => {
                "a device has no function pointers: write an enum, and `match` on it"
            }
            Type::Ptr(_) => "a device has no raw pointers: use a reference or a slice",
            Type::Never(_) => "a device function returns: write `panic!` where it is needed",
            _ => return visit::visit_type(self, ty),
        };
        self.0 = refuse(ty, advice);
    }
}

pub fn check_block(block: &ItemImpl) -> syn::Result<()> {
    let name = block.trait_.as_ref().and_then(|(_, path, _)| path.segments.last());
    let Some(PathSegment { ident: name, arguments }) = name else {
        let advice = "a device takes this name for the standard library's: choose another";
        return named(block, |name| TAKEN.contains(&name)).map_or(Ok(()), |it| refuse(it, advice));
    };
    match &*name.to_string() {
        "PartialEq" | "PartialOrd" if !arguments.is_none() => {
            refuse(arguments, "a device compares a type only with itself: write a method for this")
        }
        "PartialEq" | "PartialOrd" | "Ord" => {
            let advice = "a device works this out from `eq`, `partial_cmp` or `cmp`: leave it out";
            let provided = named(block, |name| !["eq", "partial_cmp", "cmp"].contains(&name));
            provided.map_or(Ok(()), |it| refuse(it, advice))
        }
        "Clone" => refuse(
            name,
            "a device copies values field by field: derive this trait, and give any other meaning \
             a method of its own",
        ),
        "Deref" | "DerefMut" | "Drop" | "Iterator" | "IntoIterator" => {
            refuse(name, "a device does not call this trait: write a method with a name of its own")
        }
        _ => Ok(()),
    }
}

/// The first function of a block whose name is `chosen`.
fn named(block: &ItemImpl, chosen: impl Fn(&str) -> bool) -> Option<&Ident> {
    block.items.iter().find_map(|item| match item {
        ImplItem::Fn(it) if chosen(&it.sig.ident.to_string()) => Some(&it.sig.ident),
        _ => None,
    })
}
