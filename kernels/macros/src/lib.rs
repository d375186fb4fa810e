//! warpgrain.

mod grain;

/// Makes a type a host grain: an async actor that a silo activates by key.
///
/// Every method in the block that takes `self` is a message. It may be `async`, its arguments and
/// reply are owned and `Send`, and it may also take a `&Context<Self>`. Each gets a constant that
/// names it: `Type::METHOD`. Helpers belong in another `impl` block. Methods named `on_activate`
/// and `on_deactivate` are hooks, not messages.
///
/// | argument | meaning |
/// |---|---|
/// | `key = String` | the key's type; `u64` by default |
/// | `mailbox = 64` | how many messages may queue before senders wait |
/// | `idle = Duration::from_secs(60)` | drop the grain after this long without a message |
/// | `reentrant` | as `#[reentrant]` on every method that takes `&self` |
/// | `durable`, `durable = field` | keep the grain, or that field, in the silo's store |
/// | `name = "Account"` | the name that it is stored under; the type's by default |
/// | `version = 2`, `migrate = function` | the state's version, and what reads earlier ones |
///
/// Turns of methods marked `#[reentrant]` run side by side, switching where they await.
#[proc_macro_attribute]
pub fn grain(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    grain::expand(&quote::quote!(::warpgrain), arguments.into(), item.into()).into()
}
