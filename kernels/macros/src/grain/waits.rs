//! Whether a method may wait for something, or start a task, as far as its text shows.
//!
//! A durable grain's turn that does neither can run before the turns ahead of it are stored. Its
//! one-way messages do not count, since those wait for the commit and their futures end at once.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ImplItemFn;

/// Macros that await nothing but what their arguments show. Any other may, as `join!` does.
const PLAIN_MACROS: &str = "anyhow assert assert_eq assert_ne bail debug debug_assert \
    debug_assert_eq debug_assert_ne ensure eprintln error format info matches panic println todo \
    trace unimplemented unreachable vec warn write writeln";

/// Keywords that a negation can follow.
const KEYWORDS: [&str; 5] = ["break", "if", "match", "return", "while"];

/// `context` is the name of the method's `&Context<Self>`.
pub fn may_wait(function: &ImplItemFn, context: Option<&Ident>) -> bool {
    shows_wait(function.block.to_token_stream(), function.sig.asyncness.is_some(), context)
}

fn shows_wait(tokens: TokenStream, is_async: bool, context: Option<&Ident>) -> bool {
    let tokens = Vec::from_iter(tokens);
    let word = |token: &TokenTree| match token {
        TokenTree::Group(_) => "()".to_owned(),
        TokenTree::Ident(name) if Some(name) == context => "$cx".to_owned(),
        other => other.to_string(),
    };
    let words = Vec::from_iter(tokens.iter().map(word));
    let words = Vec::from_iter(words.iter().map(String::as_str));
    tokens.iter().enumerate().any(|(at, token)| match (token, &words[at..]) {
        (TokenTree::Group(group), _) => shows_wait(group.stream(), is_async, context),
        (_, ["await", ..]) => !is_one_way(&words[..at]),
        (TokenTree::Ident(_), [name, "!", "()", ..]) if is_async => {
            !PLAIN_MACROS.split_whitespace().chain(KEYWORDS).any(|plain| plain == *name)
        }
        (_, words) => words[0].starts_with("spawn"),
    })
}

/// Whether the words before an `await` end in a one-way send or a publish.
fn is_one_way(words: &[&str]) -> bool {
    matches!(
        words,
        [.., ".", "one_way", "()", ".", _, "()", "."]
            | [.., "$cx", ".", "topic", "()", ".", "publish" | "publish_many", "()", "."]
    )
}

#[cfg(test)]
mod tests {
    use quote::{format_ident, quote};

    use super::*;

    fn waits(body: TokenStream) -> bool {
        let function = syn::parse_quote!(async fn method(&self) { #body });
        may_wait(&function, Some(&format_ident!("cx")))
    }

    #[test]
    fn only_one_way_messages_are_no_wait() {
        assert!(!waits(quote!(if !(self.0 != 1) {
            panic!("no")
        })));
        assert!(!waits(quote!(cx.grain::<A>(1).one_way().add(2).await?)));
        assert!(!waits(quote!(assert!(cx.topic(SALES).publish(1).await.is_ok()))));

        assert!(waits(quote!(cx.grain::<A>(1).add(2).await)));
        assert!(waits(quote!(peer.one_way().add(self.price().await).await)));
        assert!(waits(quote!(broker.topic("sales").publish(1).await)));
        assert!(waits(quote!(assert!(peer.is_open().await))));
        assert!(waits(quote!(tokio::join!(first, second))));
        assert!(waits(quote!(actix::spawn(report);)));
    }
}
