//! `#[derive(DeviceData)]`.

mod derives;
mod refusals;

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DataEnum, DeriveInput, Error, Field, Fields, Member, parse_quote};

use crate::checked_once::{self, CheckedOnce};
use crate::device::{generic_name, mentions};
use crate::types::member_name;

/// The bodies of the items that the derive writes.
struct Bodies {
    shape: TokenStream,
    ty: TokenStream,
    constant: TokenStream,
    store: TokenStream,
    load: TokenStream,
}

pub fn derive(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let k = crate::paths::kernels();
    let name = input.ident.unraw().to_string();
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let advice = "device data cannot hold references: store the value, or an index";
        return Err(Error::new_spanned(lifetime, advice));
    }
    let checks = check_fields_once(&mut input);
    let Bodies { shape, ty, constant, store, load } = match &input.data {
        Data::Struct(of) => {
            let Parts { shape, ty, pattern, constants, stores, loads } = parts(&name, &of.fields);
            Bodies {
                shape,
                ty,
                constant: quote!(let Self #pattern = self; #k::ir::Constant::Parts(#constants)),
                store: quote! {
                    let Self #pattern = self;
                    #k::layout::Writer::new::<Self>(__bytes) #stores.finish()
                },
                load: quote!(let mut __reader = #k::layout::Reader::new::<Self>(__bytes); Self #loads),
            }
        }
        Data::Enum(of) if !of.variants.is_empty() => enumeration(&name, of, &input.attrs),
        _ => {
            let advice = "device data is a struct, or an enum with at least one variant";
            return Err(Error::new_spanned(&input.ident, advice));
        }
    };
    let (derived, is_whole) = derives::standard(&input);
    let refusals = refusals::refusals(&input, &derived, is_whole);
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(#k::DeviceData));
    }
    let (ident, (generics, arguments, clause)) = (&input.ident, input.generics.split_for_impl());
    // A device copies for `x.clone()`, where rustc would prefer an inherent method.
    let only_clone = derived.iter().any(|each| each == "Clone").then(|| {
        let clone = format_ident!("clone", span = ident.span());
        crate::device::no_inherent(&input.generics, quote!(#ident #arguments), &clone)
    });
    Ok(quote!(const _: () = {
        #checks
        #only_clone

        #[doc(hidden)]
        #[automatically_derived]
        impl #generics #k::syntax::Operator<{ #k::syntax::name("from") }, Self> for #ident #arguments #clause {
            const RESOLVED: #k::syntax::Resolved = #k::syntax::Resolved::Builtin("from");
        }

        #[automatically_derived]
        impl #generics #k::layout::DeviceType for #ident #arguments #clause {
            const REFUSALS: #k::layout::Refusals = #refusals;

            fn ty() -> #k::ir::Type {
                #[allow(unused_imports)]
                use #k::syntax::Unmarked as _;
                #ty.compared(#k::ir::Comparisons {
                    of: ::core::any::type_name::<Self>(),
                    eq: #k::syntax::Slot::<Self>::EQ,
                    partial_cmp: #k::syntax::Slot::<Self>::PARTIAL_CMP,
                    cmp: #k::syntax::Slot::<Self>::CMP,
                    store_default: #k::syntax::Slot::<Self>::STORE_DEFAULT,
                })
            }

            fn constant(&self) -> #k::ir::Constant { #constant }

            #[inline]
            fn first_default(__default: impl ::core::ops::FnOnce() -> Self) -> Self {
                static __FIRST: #k::cpu::FirstDefaults = #k::cpu::FirstDefaults::new();
                __FIRST.get(__default)
            }
        }

        // SAFETY: the shape, the type and the stores all follow one list of fields, in one order.
        #[automatically_derived]
        unsafe impl #generics #k::DeviceData for #ident #arguments #clause {
            const SIZE: usize = #shape.size;
            const ALIGN: usize = #shape.align;

            #[inline]
            fn store(&self, __bytes: &mut [u8]) { #store }

            #[inline]
            fn load(__bytes: &[u8]) -> Self { #load }
        }
    };))
}

/// Has each field's type [checked once](checked_once), unless a constant cannot name that type.
fn check_fields_once(input: &mut DeriveInput) -> TokenStream {
    let generics = input.generics.params.iter().filter_map(generic_name).cloned();
    let unknown = Vec::from_iter(generics.chain([format_ident!("Self")]));
    let fields: Vec<&mut Field> = match &mut input.data {
        Data::Struct(of) => of.fields.iter_mut().collect(),
        Data::Enum(of) => of.variants.iter_mut().flat_map(|variant| &mut variant.fields).collect(),
        Data::Union(_) => Vec::new(),
    };
    let mut checks = Vec::new();
    for Field { ty, .. } in fields {
        if !unknown.iter().any(|name| mentions(&ty.to_token_stream(), name)) {
            checks.push(checked_once::is_data(ty));
            *ty = CheckedOnce(quote!(__CHECKED)).ty(&ty);
        }
    }
    checked_once::constant(checks)
}

fn enumeration(name: &str, of: &DataEnum, attributes: &[Attribute]) -> Bodies {
    let k = crate::paths::kernels();
    let count = of.variants.len();
    let [mut shapes, mut types, mut constant, mut store, mut load] = [(); 5].map(|()| Vec::new());
    for (index, variant) in of.variants.iter().enumerate() {
        let (ident, tag) = (&variant.ident, index as u64);
        let label = ident.unraw().to_string();
        let Parts { shape, ty, pattern, constants, stores, loads } =
            parts(&format!("{name}_{label}"), &variant.fields);
        let value = discriminant(of, index, attributes);
        let tags = if index + 1 == count { quote!(_) } else { quote!(#tag) };
        shapes.push(shape);
        types.push(quote!(#k::ir::Variant { name: #label, discriminant: #value, fields: #ty }));
        constant
            .push(quote!(Self::#ident #pattern => #k::ir::Constant::variant(#index, #constants)));
        store.push(quote! {
            Self::#ident #pattern => #k::layout::Writer::variant::<Self>(__bytes, #tag) #stores.finish()
        });
        load.push(quote!(#tags => Self::#ident #loads));
    }
    Bodies {
        shape: quote!(#k::layout::Shape::enumeration(&[#(#shapes),*])),
        ty: quote!(#k::ir::Type::enumeration(#name, ::std::vec![#(#types),*])),
        constant: quote!(match self { #(#constant),* }),
        store: quote!(match self { #(#store),* }),
        load: quote! {
            let (mut __reader, __tag) = #k::layout::Reader::variant::<Self>(__bytes, #count);
            match __tag { #(#load),* }
        },
    }
}

/// A variant counts on from the last one before it that states its discriminant.
fn discriminant(of: &DataEnum, index: usize, attributes: &[Attribute]) -> TokenStream {
    let mut earlier = of.variants.iter().take(index + 1).rev().enumerate();
    let Some((since, (_, stated))) =
        earlier.find_map(|(since, variant)| Some((since, variant.discriminant.as_ref()?)))
    else {
        return quote!(#index as i128);
    };
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    let mut hints =
        lists.filter(|list| list.path.is_ident("repr")).flat_map(|it| it.tokens.clone());
    let integer = hints.find(|hint| hint.to_string().starts_with(['u', 'i']));
    let integer = integer.map_or_else(|| quote!(isize), |integer| quote!(#integer));
    quote!(const { let __stated: #integer = #stated; __stated as i128 + #since as i128 })
}

/// What a struct and a variant have in common.
struct Parts {
    shape: TokenStream,
    ty: TokenStream,
    pattern: TokenStream,
    constants: TokenStream,
    stores: TokenStream,
    loads: TokenStream,
}

fn parts(name: &str, fields: &Fields) -> Parts {
    let k = crate::paths::kernels();
    let members: Vec<Member> = fields.members().collect();
    let bound: Vec<_> = (0..members.len()).map(|index| format_ident!("__field{index}")).collect();
    let labels = members.iter().map(member_name);
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let shapes = types.iter().map(|ty| quote_spanned!(ty.span()=> #k::layout::Shape::of::<#ty>()));
    Parts {
        shape: quote!(#k::layout::Shape::record(&[#(#shapes),*])),
        ty: quote! {
            #k::ir::Type::record(#name, #k::ir::RecordKind::Plain, ::std::vec![
                #((#labels, <#types as #k::layout::DeviceType>::ty())),*
            ])
        },
        pattern: quote!({ #(#members: #bound),* }),
        constants: quote!(::std::vec![#(<#types as #k::layout::DeviceType>::constant(#bound)),*]),
        stores: quote!(#(.field::<#types>(#bound))*),
        loads: quote!({ #(#members: __reader.field::<#types>()),* }),
    }
}
