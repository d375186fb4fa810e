//! `#[grain]`: turns the methods of an `impl` block into a host grain's messages.

mod expand;
mod method;
mod options;
mod waits;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, ImplItem, ItemImpl};

use method::Method;
use options::Options;

/// The `impl` block as the user wrote it, and what makes its type a grain. `root` is the path of
/// the `warpgrain` crate.
pub fn expand(root: &TokenStream, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut block: ItemImpl = match syn::parse2(item) {
        Ok(block) => block,
        Err(error) => {
            return Error::new(error.span(), "`#[grain]` goes on an `impl` block")
                .to_compile_error();
        }
    };
    let marked = method::take_marks(&mut block, "reentrant");
    let reminded = method::take_marks(&mut block, "reminder");
    let mended = method::mend_contexts(root, &mut block).into_iter().map(Error::into_compile_error);
    let grain = parse(arguments, &block, &marked, &reminded)
        .map(|(options, methods)| expand::grain(root, &block, &options, &methods))
        .unwrap_or_else(Error::into_compile_error);
    quote!(#(#mended)* #block #grain)
}

fn parse(
    arguments: TokenStream,
    block: &ItemImpl,
    marked: &[syn::Ident],
    reminded: &[syn::Ident],
) -> syn::Result<(Options, Vec<Method>)> {
    if let Some((_, name, _)) = &block.trait_ {
        return Err(Error::new_spanned(name, "`#[grain]` goes on `impl Type`, without a trait"));
    }
    let options = Options::parse(arguments)?;
    let functions = block.items.iter().filter_map(|item| match item {
        ImplItem::Fn(function) if function.sig.receiver().is_some() => Some(function),
        _ => None,
    });
    let methods = functions.map(|function| {
        let marked = marked.contains(&function.sig.ident);
        let method = Method::parse(function, &block.self_ty, marked, options.reentrant)?;
        Ok(Method { reminded: reminded.contains(&method.name), ..method })
    });
    let methods = methods.collect::<syn::Result<_>>()?;
    Ok((options, methods))
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_cannot_be_a_grain_is_refused_with_the_reason() {
        let cases = [
            ("", "struct G;", "goes on an `impl` block"),
            ("", "impl Clone for G {}", "without a trait"),
            ("size = 1", "impl G {}", "takes `key = Type`"),
            ("key = u8, key = u16", "impl G {}", "`key` is given twice"),
            ("version = 2", "impl G {}", "needs `durable` too"),
            ("workers = 2", "impl G {}", "needs `stateless` too"),
            ("resettable, durable", "impl G {}", "cannot be `resettable`"),
            ("stateless, durable", "impl G {}", "cannot be durable"),
            ("", "impl G { fn m(self) {} }", "takes `&self` or `&mut self`"),
            ("", "impl G { fn m<T>(&self, t: T) {} }", "cannot be generic"),
            ("", "impl G { unsafe fn m(&self) {} }", "cannot be `unsafe`"),
            ("", "impl G { fn m(&self, name: &str) {} }", "a message owns its data"),
            ("", "impl G { fn m(&self) -> &[u8] { &[] } }", "a message owns its data"),
            ("", "impl G { fn m(&self, n: impl Copy) {} }", "not `impl Trait`"),
            ("", "impl G { fn key(&self) {} }", "has its own `key`"),
            ("", "impl G { #[reentrant] fn m(&mut self) {} }", "a message that takes `&self`"),
            ("", "impl G { fn on_activate(&mut self, n: u8) {} }", "a hook takes only"),
        ];
        for (arguments, item, reason) in cases {
            let [root, arguments, tokens] =
                ["w", arguments, item].map(|text| text.parse().unwrap());
            let expanded = super::expand(&root, arguments, tokens).to_string();
            assert!(expanded.contains("compile_error") && expanded.contains(reason), "{item}");
        }
    }
}
