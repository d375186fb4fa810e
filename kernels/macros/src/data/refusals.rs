//! The constant that says which traits of a type a device cannot run.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Field};

/// The traits that a device calls, with the constant that finds a `#[device]` one.
const COMPARISONS: [(&str, &str); 3] =
    [("PartialEq", "EQ"), ("PartialOrd", "PARTIAL_CMP"), ("Ord", "CMP")];

/// The value of `DeviceType::REFUSALS`, for a type with these standard derives.
pub fn refusals(input: &DeriveInput, derived: &[String], is_whole: bool) -> TokenStream {
    let (k, name) = (crate::paths::kernels(), input.ident.unraw());
    let fields: Vec<&Field> = match &input.data {
        Data::Struct(of) => of.fields.iter().collect(),
        Data::Enum(of) => of.variants.iter().flat_map(|variant| &variant.fields).collect(),
        Data::Union(_) => Vec::new(),
    };
    let fields = fields.iter().map(|field| &field.ty);
    let how = match is_whole {
        true => "derive it",
        false => "derive it in a second `#[derive(…)]`, after the one with `DeviceData`",
    };
    let unless_derived = |what: &str, allowed: TokenStream, otherwise: &str| {
        let refusal = format!("a device cannot run the `{what}` of `{name}`: {how}, {otherwise}");
        let used = format_ident!("{what}");
        (!derived.iter().any(|each| each == what))
            .then(|| quote!(.with(#k::layout::Use::#used, #allowed, #refusal)))
    };
    let clone =
        unless_derived("Clone", quote!(false), "and give any other meaning a method of its own");
    let mark = match input.generics.params.is_empty() {
        true => "or put `#[device]` on its `impl`",
        false => "or put `#[device]` on an `impl` whose only bounds are `DeviceData`",
    };
    let comparisons = COMPARISONS.map(|(what, marked)| {
        let marked = format_ident!("{marked}");
        unless_derived(what, quote!(#k::syntax::Slot::<Self>::#marked.is_some()), mark)
    });
    let [deref, drop] = ["Deref", "Drop"].map(|what| {
        format!(
            "a device does not call the `{what}` of `{name}`: write a method with a name of its own"
        )
    });
    quote!({
        #[allow(unused_imports)]
        use #k::syntax::Unmarked as _;
        #k::layout::Refusals::of(&[#(<#fields as #k::layout::DeviceType>::REFUSALS),*])
            .never_if(#k::syntax::Slot::<Self>::HAS_DEREF, #deref)
            .never_if(::core::mem::needs_drop::<Self>(), #drop)
            #clone
            #(#comparisons)*
    })
}
