//! `#[derive(Key)]` and `#[derive(DeviceKey)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};

use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Generics, Member, parse_quote};

use crate::paths;
use crate::types::member_name;

/// The longest tuple that is a key.
const MOST_PARTS: usize = 12;

pub fn for_host(input: DeriveInput) -> syn::Result<TokenStream> {
    let (k, ident, fields) = (paths::kernels(), &input.ident, fields_of(&input)?);
    let bounded = bounded(&input, quote!(#k::key::Key));
    let key = key(&input, fields, &bounded);
    if fields.len() > MOST_PARTS {
        return Ok(key);
    }
    // A resident turn names it by its only field, or by the tuple of its fields. The bounds are
    // `for<…>` since they need not hold, and parameters name the types since fields may be private.
    let types = fields.iter().map(|field| &field.ty);
    let sent = match fields.len() {
        1 => quote!(#(#types)*),
        _ => quote!((#(#types,)*)),
    };
    let mut extended = input.generics.clone();
    let [whole, part] = ["__Whole", "__Part"].map(|name| format_ident!("{name}"));
    extended.params.push(parse_quote!(#whole: #k::key::DeviceKey));
    extended.params.push(parse_quote!(#part: #k::key::DeviceKey));
    let bound = parse_quote!(for<'__any> #sent: #k::key::SentKey<Whole = #whole, Part = #part>);
    extended.make_where_clause().predicates.push(bound);
    let ((generics, _, clause), (_, arguments, _)) =
        (extended.split_for_impl(), bounded.split_for_impl());
    Ok(quote! {
        #key

        #[automatically_derived]
        #[allow(private_bounds)]
        impl #generics #k::key::SentKey for #ident #arguments #clause {
            type Whole = #whole;
            type Part = #part;
        }
    })
}

pub fn for_device(input: DeriveInput) -> syn::Result<TokenStream> {
    let (k, ident, fields) = (paths::kernels(), &input.ident, fields_of(&input)?);
    let bounded = bounded(&input, quote!(#k::key::DeviceKey));
    let key = key(&input, fields, &bounded);
    let types = fields.iter().map(|field| &field.ty);
    let checks = types.map(|ty| quote_spanned!(ty.span()=> is_key::<#ty>();));
    let (generics, arguments, clause) = bounded.split_for_impl();
    Ok(quote! {
        #key

        #[automatically_derived]
        impl #generics #k::key::DeviceKey for #ident #arguments #clause {}

        #[automatically_derived]
        impl #generics #k::key::SentKey for #ident #arguments #clause {
            type Whole = Self;
            type Part = Self;
        }

        #[automatically_derived]
        impl #generics #k::key::KeyFrom<Self> for #ident #arguments #clause {
            #[inline]
            fn key_from(__key: Self) -> Self {
                #[allow(dead_code)]
                fn is_key<__Field: #k::key::DeviceKey>() {}
                #(#checks)*
                __key
            }
        }
    })
}

fn fields_of(input: &DeriveInput) -> syn::Result<&Fields> {
    match &input.data {
        Data::Struct(of) if input.generics.lifetimes().next().is_none() => Ok(&of.fields),
        _ => {
            let advice = "a derived key is a struct that owns its fields: \
                          for a choice, give it a field with the choice's number";
            Err(Error::new_spanned(&input.ident, advice))
        }
    }
}

fn bounded(input: &DeriveInput, bound: TokenStream) -> Generics {
    let mut generics = input.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(#bound));
    }
    generics
}

/// The `impl` of `Key`, and of `TopicKey` where the crate knows that.
fn key(input: &DeriveInput, fields: &Fields, generics: &Generics) -> TokenStream {
    let (k, ident) = (paths::kernels(), &input.ident);
    let (generics, arguments, clause) = generics.split_for_impl();
    let members: Vec<Member> = fields.members().collect();
    let labels = members.iter().map(member_name);
    let keys = fields.iter().map(|field| &field.ty);
    let keys = Vec::from_iter(keys.map(|ty| quote_spanned!(ty.span()=> <#ty as #k::key::Key>)));
    let is_last = |place| if place == fields.len() { quote!(__is_last) } else { quote!(false) };
    let is_last = Vec::from_iter((1..=fields.len()).map(is_last));
    let on_topics = paths::warpgrain_if_known().map(|root| {
        quote!(#[automatically_derived] impl #generics #root::TopicKey for #ident #arguments #clause {})
    });
    quote! {
        #on_topics

        #[automatically_derived]
        impl #generics #k::key::Key for #ident #arguments #clause {
            fn encode(&self) -> ::std::vec::Vec<u8> {
                #k::key::encode_parts(self)
            }

            fn decode(__bytes: &[u8]) -> ::core::option::Option<Self> {
                #k::key::decode_parts(__bytes)
            }

            fn encode_part(&self, __bytes: &mut ::std::vec::Vec<u8>, __is_last: bool) {
                #(#keys::encode_part(&self.#members, __bytes, #is_last);)*
            }

            fn decode_part(__bytes: &mut &[u8], __is_last: bool) -> ::core::option::Option<Self> {
                ::core::option::Option::Some(Self {
                    #(#members: #keys::decode_part(__bytes, #is_last)?),*
                })
            }

            fn key_shape() -> #k::key::KeyShape {
                let __path = ::core::any::type_name::<Self>();
                #k::key::KeyShape::Parts(__path, ::std::vec![#((#labels, #keys::key_shape())),*])
            }
        }
    }
}
