//! `#[kernel]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Error, FnArg, ItemFn, Pat, ReturnType, Type};

use crate::options::Options;
use crate::types::{is_named, ungrouped};

/// The pieces of the descriptor, gathered parameter by parameter.
#[derive(Default)]
struct Pieces {
    parameters: Vec<TokenStream>,
    /// Once for a launch, once for a range, and in each thread's call.
    launch: Vec<TokenStream>,
    range: Vec<TokenStream>,
    passed: Vec<TokenStream>,
    outputs: Vec<syn::Ident>,
}

pub fn expand(options: TokenStream, function: ItemFn) -> syn::Result<TokenStream> {
    let k = crate::paths::kernels();
    let Options { budget, .. } = Options::parse(options, false)?;
    let (signature, visibility) = (&function.sig, &function.vis);
    if !signature.generics.params.is_empty() {
        let advice = "a kernel cannot be generic: call a generic `#[device]` function from it";
        return Err(Error::new_spanned(&signature.generics, advice));
    }
    if let ReturnType::Type(_, ty) = &signature.output {
        let advice = "a kernel returns nothing: write the result to a `&mut` parameter";
        return Err(Error::new_spanned(ty, advice));
    }
    let mut inputs = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(input) => Some(input),
        FnArg::Receiver(_) => None,
    });
    if signature.receiver().is_some()
        || !inputs.next().is_some_and(|first| is_named(&first.ty, "usize"))
    {
        let advice = "a kernel's first parameter is its thread's index: write `index: usize`";
        return Err(Error::new_spanned(signature, advice));
    }
    let mut pieces = Pieces::default();
    for input in inputs {
        pieces.add(&input.pat, &input.ty)?;
    }
    let Pieces { parameters, launch, range, passed, outputs } = pieces;
    let (ident, name) = (&signature.ident, signature.ident.unraw().to_string());
    let device = crate::device::free_function(function.clone(), None, None)?;
    let about = format!("The kernel `{name}`, for a `ComputeKernel`.");
    Ok(quote! {
        #device

        impl #ident {
            #[doc = #about]
            #visibility const KERNEL: #k::kernel::KernelFn = #k::kernel::KernelFn {
                name: #name,
                parameters: || ::std::vec![#(#parameters),*],
                source: || #k::syntax::describe::<#ident, { #k::syntax::name("") }>(),
                budget: #budget,
                cpu: |__shared| {
                    #(#launch)*
                    ::std::boxed::Box::new(move |__indices, __outputs| {
                        let [#(#outputs),*] = __outputs else {
                            ::core::panic!("the launch did not pass each output of `{}`", #name)
                        };
                        #(#range)*
                        #k::kernel::run_threads(__indices, #budget, #[inline(always)] |__index, __place| {
                            #ident(__index, #(#passed),*);
                        })
                    })
                },
            };
        }
    })
}

impl Pieces {
    fn add(&mut self, pattern: &Pat, ty: &Type) -> syn::Result<()> {
        let k = crate::paths::kernels();
        let own = format_ident!("__parameter{}", self.parameters.len());
        let shared = self.launch.len();
        let (kind, ty) = match ungrouped(ty) {
            Type::Reference(to) => match (ungrouped(&to.elem), to.mutability) {
                (Type::Slice(slice), None) => {
                    let ty = &*slice.elem;
                    let input = quote!(#k::kernel::Input::<#ty>::new(__shared[#shared]));
                    self.launch.push(quote!(let #own = #input;));
                    self.range.push(quote!(let #own = &*#own;));
                    self.passed.push(quote!(#own));
                    (quote!(Input), ty)
                }
                (Type::Slice(slice), Some(_)) => {
                    let ty = &*slice.elem;
                    let chunks = quote!(#k::kernel::Chunks::<#ty>::new(#own, __indices.len()));
                    self.range.push(quote!(let mut #own = #chunks;));
                    self.passed.push(quote!(#own.load(__place).elements));
                    self.outputs.push(own);
                    (quote!(Chunk), ty)
                }
                (ty, Some(_)) => {
                    let element = quote!(#k::kernel::Element::<#ty>::load(#own, __place));
                    self.passed.push(quote!(&mut #element.value));
                    self.outputs.push(own);
                    (quote!(Element), ty)
                }
                (_, None) => {
                    let advice = "take a buffer as `&[T]`, and anything else by value";
                    return Err(Error::new_spanned(ty, advice));
                }
            },
            ty => {
                self.launch.push(quote!(let #own = __shared[#shared];));
                self.passed.push(quote!(<#ty as #k::DeviceData>::load(#own)));
                (quote!(Value), ty)
            }
        };
        let name = match pattern {
            Pat::Ident(pattern) => pattern.ident.unraw().to_string(),
            _ => "_".to_owned(),
        };
        self.parameters.push(quote! {
            #k::kernel::Parameter {
                name: #name,
                kind: #k::kernel::ParameterKind::#kind,
                ty: #k::grain::TypeInfo::of::<#ty>(),
            }
        });
        Ok(())
    }
}
