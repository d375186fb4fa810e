//! Writes the calls which prove that no namesake hides a device's method.
//!
//! `syntax::lookup` in the kernels crate explains them.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;
use syn::ext::IdentExt;

use super::Describer;
use crate::device::imports_of;

/// The calls of one function, by the method's name and its number of arguments.
#[derive(Default)]
pub(super) struct Lookups(BTreeMap<(String, usize), Calls>);

/// Calls that share their two markers.
struct Calls {
    method: Ident,
    near_and_far: Vec<TokenStream>,
    middle: Vec<TokenStream>,
}

impl Lookups {
    pub(super) fn statements(self) -> TokenStream {
        let blocks = self.0.into_iter().map(|((name, arity), calls)| {
            let Calls { method, near_and_far, middle } = calls;
            let ends = quote!(__s::Receiver<__NAME, Steps: __s::End>);
            // Without `Receiver`, rustc would offer the marker for a misspelt method.
            let [outer, inner] = [ends, quote!(__s::MiddleEnd + __s::Receiver<__NAME>)]
                .map(|bound| marker(&method, quote!(self), arity, bound));
            let imports = imports_of(&method);
            quote!({
                trait __Unmarked: ::core::marker::Sized {
                    fn #imports(self) -> __s::Imports<0> { __s::Imports }
                }
                impl<__T> __Unmarked for &&__T {}
                const __NAME: u64 = __s::name(#name);
                { #outer #(#near_and_far)* }
                { #inner #(#middle)* }
            })
        });
        blocks.collect()
    }
}

/// A trait with this method for the types that have `bound`. rustc shows its name to the user.
fn marker(method: &Ident, receiver: TokenStream, arity: usize, bound: TokenStream) -> TokenStream {
    let parameters = std::iter::repeat_n(quote!(_: ()), arity);
    quote! {
        trait ADeviceHasAMethodOfThisNameSoRenameTheOther: ::core::marker::Sized {
            fn #method(#receiver, #(#parameters),*) -> __s::Passed { __s::Passed }
        }
        impl<__T: #bound> ADeviceHasAMethodOfThisNameSoRenameTheOther for __T {}
    }
}

/// A call that must reach its marker.
fn unhidden(receiver: TokenStream, method: &Ident, arity: usize) -> TokenStream {
    let span = method.span();
    let arguments = std::iter::repeat_n(quote_spanned!(span=> __s::any()), arity);
    quote_spanned!(span=> __s::unhidden(#receiver.#method(#(#arguments),*));)
}

/// The call on the witness. `real` has the slots of the real call's result and arguments.
fn witnessed(method: &Ident, real: &[Ident], imports: &Ident) -> TokenStream {
    let (span, hidden) = (method.span(), imports_of(method));
    let own: Vec<_> = (0..real.len()).map(|n| format_ident!("__own{n}", span = span)).collect();
    let (result, arguments) = (&own[0], &own[1..]);
    let [real, pairs] = [real, &own].map(|slots| {
        slots.iter().rfold(quote!(()), |rest, slot| quote_spanned!(span=> (#slot, #rest)))
    });
    quote_spanned! {span=>
        #(let #own = __s::Slot::new();)*
        let __witness = __s::Witness::<__NAME>::witness(__lookup.witness());
        #imports.tie((&__witness).#hidden());
        #result.tie(__witness.#method(#(#arguments.value()),*));
        __lookup.ties(#real, #pairs);
    }
}

impl Describer {
    /// Refuses a call of `method` on the type in `owner`, unless rustc chose the device's method.
    ///
    /// `slots` are those of the result and of every argument, or none if an argument has no slot.
    /// Only a builtin takes such an argument, and every caller sees a builtin. Gives the slot of the call's
    /// `Imports`, if it may be one of a marked trait.
    pub(super) fn look_up(
        &mut self,
        owner: &Ident,
        method: &Ident,
        arity: usize,
        slots: &[Ident],
    ) -> Option<Ident> {
        let (name, span) = (method.unraw().to_string(), method.span());
        match (&*name, arity) {
            ("clone", 0) => self.only_in_the_standard_trait(method, quote!(&())),
            ("into_iter", 0) => self.only_in_the_standard_trait(method, quote!([(); 0])),
            // These two fit every type at the first step, where only an inherent method wins.
            ("try_into", 0) => {}
            ("into", 0) => self
                .bounds
                .push(quote_spanned!(span=> let _: __s::Converted = #owner.value().into();)),
            _ => return self.walk_steps(owner, method, arity, slots),
        }
        None
    }

    fn walk_steps(
        &mut self,
        owner: &Ident,
        method: &Ident,
        arity: usize,
        slots: &[Ident],
    ) -> Option<Ident> {
        let (name, span) = (method.unraw().to_string(), method.span());
        let lookup = quote_spanned!(span=> let __lookup = #owner.call::<__NAME>().lookup(););
        let [near, far, middle] = [
            quote_spanned!(span=> (*__lookup.near())),
            quote_spanned!(span=> __lookup.far()),
            quote_spanned!(span=> __lookup.middle()),
        ]
        .map(|receiver| unhidden(receiver, method, arity));
        let imports = (!slots.is_empty()).then(|| self.slot(span));
        let witnessed = imports.as_ref().map(|imports| witnessed(method, slots, imports));
        let near_and_far = self.among_items(quote!({ #lookup #near #far }));
        let middle = self.among_items(quote!({ #lookup #middle #witnessed }));
        let calls = self.lookups.0.entry((name, arity)).or_insert_with(|| Calls {
            method: method.clone(),
            near_and_far: Vec::new(),
            middle: Vec::new(),
        });
        calls.near_and_far.push(near_and_far);
        calls.middle.push(middle);
        imports
    }

    /// The same for a range or an iterator, which is never a reference. `earlier` is the form of
    /// `self` at the step before the standard method's.
    pub(super) fn look_up_on_iterator(
        &mut self,
        owner: &Ident,
        method: &Ident,
        earlier: TokenStream,
    ) {
        let span = method.span();
        let marker = marker(method, earlier, 1, quote!(::core::marker::Sized));
        let call = unhidden(quote_spanned!(span=> #owner.value()), method, 1);
        self.bounds.push(self.among_items(quote!({ #marker #call })));
    }

    /// A path without a type is ambiguous if a second trait in scope has the name.
    fn only_in_the_standard_trait(&mut self, method: &Ident, parameter: TokenStream) {
        let span = method.span();
        let check = quote_spanned!(span=> { let _: fn(#parameter) -> _ = <_>::#method; });
        self.bounds.push(self.among_items(check));
    }
}
