//! Stand-ins for warpgrain's attributes, which hand every token of an item to rustc unchanged.

use proc_macro::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{FnArg, ImplItem, ItemImpl};

/// Does nothing.
#[proc_macro_attribute]
pub fn device(_: TokenStream, item: TokenStream) -> TokenStream {
    item
}

/// Keeps the block, and adds a way to call each of its methods on bytes.
#[proc_macro_attribute]
pub fn resident(_: TokenStream, mut item: TokenStream) -> TokenStream {
    let block: ItemImpl = syn::parse(item.clone()).expect("an impl block");
    let grain = &block.self_ty;
    let (mut targets, mut methods) = (Vec::new(), Vec::new());
    for item in &block.items {
        let ImplItem::Fn(function) = item else { continue };
        let name = &function.sig.ident;
        let (mut names, mut types, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for (index, input) in function.sig.inputs.iter().enumerate() {
            let FnArg::Typed(input) = input else { continue };
            if input.ty.to_token_stream().to_string().ends_with("mut Turn") {
                arguments.push(format_ident!("turn"));
            } else {
                names.push(format_ident!("argument_{index}"));
                arguments.push(format_ident!("argument_{index}"));
                types.push(&input.ty);
            }
        }

        let constant = format_ident!("{}", name.to_string().to_uppercase());
        targets.push(quote! {
            const #constant: crate::prelude::Topic<(#(#types),*), u64> =
                crate::prelude::Topic::new(concat!(stringify!(#grain), "::", stringify!(#name)));
        });
        methods.push(quote! {
            |state, argument, reply, turn| {
                let mut grain: Self = DeviceData::load(state);
                let (#(#names),*) = DeviceData::load(argument);
                grain.#name(#(#arguments),*).store(reply);
                grain.store(state);
            }
        });
    }
    item.extend(TokenStream::from(quote! {
        #[allow(dead_code, unused, clippy::all)]
        impl #grain {
            #(#targets)*
            pub(crate) const PLAIN_METHODS: &[crate::Method] = &[#(#methods),*];
        }
    }));
    item
}
