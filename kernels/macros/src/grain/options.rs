//! The arguments of `#[grain(…)]`.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{Expr, Type};

#[derive(Default)]
pub struct Options {
    pub key: Option<Type>,
    pub mailbox: Option<Expr>,
    pub idle: Option<Expr>,
    /// Every method that takes `&self` is reentrant.
    pub reentrant: bool,
}

impl Options {
    pub fn parse(arguments: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            let name = meta.path.get_ident().map(ToString::to_string).unwrap_or_default();
            let repeated = match name.as_str() {
                "key" => options.key.replace(meta.value()?.parse()?).is_some(),
                "mailbox" => options.mailbox.replace(meta.value()?.parse()?).is_some(),
                "idle" => options.idle.replace(meta.value()?.parse()?).is_some(),
                "reentrant" => std::mem::replace(&mut options.reentrant, true),
                _ => {
                    return Err(meta.error(
                        "`#[grain]` takes `key = Type`, `mailbox = size`, `idle = duration` \
                         and `reentrant`",
                    ));
                }
            };
            if repeated { Err(meta.error(format!("`{name}` is given twice"))) } else { Ok(()) }
        });
        parser.parse2(arguments)?;
        Ok(options)
    }
}
