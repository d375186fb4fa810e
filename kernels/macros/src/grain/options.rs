//! The arguments of `#[grain(…)]`.

use proc_macro2::{Span, TokenStream};
use syn::parse::Parser;
use syn::{Error, Expr, Member, Token, Type};

/// What is stored of a durable grain.
pub enum State {
    Whole,
    Field(Member),
}

#[derive(Default)]
pub struct Options {
    pub key: Option<Type>,
    pub mailbox: Option<Expr>,
    pub idle: Option<Expr>,
    /// Every method that takes `&self` is reentrant.
    pub reentrant: bool,
    pub stateless: bool,
    pub workers: Option<Expr>,
    /// A volatile grain may start anew when it moves to another node.
    pub resettable: bool,
    pub durable: Option<State>,
    pub expire: Option<Expr>,
    pub name: Option<Expr>,
    pub version: Option<Expr>,
    pub migrate: Option<Expr>,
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
                "durable" if meta.input.peek(Token![=]) => {
                    options.durable.replace(State::Field(meta.value()?.parse()?)).is_some()
                }
                "durable" => options.durable.replace(State::Whole).is_some(),
                "stateless" => std::mem::replace(&mut options.stateless, true),
                "resettable" => std::mem::replace(&mut options.resettable, true),
                "workers" => options.workers.replace(meta.value()?.parse()?).is_some(),
                "expire" => options.expire.replace(meta.value()?.parse()?).is_some(),
                "name" => options.name.replace(meta.value()?.parse()?).is_some(),
                "version" => options.version.replace(meta.value()?.parse()?).is_some(),
                "migrate" => options.migrate.replace(meta.value()?.parse()?).is_some(),
                "reentrant" => std::mem::replace(&mut options.reentrant, true),
                _ => {
                    return Err(meta.error(
                        "`#[grain]` takes `key = Type`, `mailbox = size`, `idle = duration`, \
                         `reentrant`, `stateless`, `workers = number`, `resettable`, \
                         `durable` or `durable = field`, `name = \"…\"`, \
                         `expire = duration`, `version = number` and `migrate = function`",
                    ));
                }
            };
            if repeated { Err(meta.error(format!("`{name}` is given twice"))) } else { Ok(()) }
        });
        parser.parse2(arguments)?;
        options.check().map(|()| options)
    }

    fn check(&self) -> syn::Result<()> {
        let mut stored =
            [&self.name, &self.version, &self.migrate, &self.expire].into_iter().flatten();
        if let (Some(stored), None) = (stored.next(), &self.durable) {
            return Err(Error::new_spanned(stored, "this needs `durable` too"));
        }
        if let (Some(workers), false) = (&self.workers, self.stateless) {
            return Err(Error::new_spanned(workers, "this needs `stateless` too"));
        }
        if self.stateless && self.durable.is_some() {
            return Err(Error::new(Span::call_site(), "a stateless grain cannot be durable"));
        }
        if self.resettable && self.durable.is_some() {
            let why = "a durable grain keeps its state, and cannot be `resettable`";
            return Err(Error::new(Span::call_site(), why));
        }
        Ok(())
    }
}
