//! What `#[grain]` tells the silo about a type.

use std::fmt::Display;
use std::time::Duration;

use futures::future::LocalBoxFuture;

use super::Context;
use crate::durable::host_state::Durable;
use crate::grain::Grain;
use crate::key::Key;
use crate::timers::Callable;
use crate::topics::Inlet;
use crate::value::Payload;

/// A turn that has not been polled yet.
pub type TurnFuture<'a, T = Payload> = LocalBoxFuture<'a, T>;

/// A grain that is an ordinary async actor. Write [`#[grain]`](macro@crate::grain) on its `impl`.
pub trait HostGrain: Grain<Key: Key> {
    /// What the attribute's arguments say.
    #[doc(hidden)]
    fn options() -> Options;

    /// What `#[grain(durable)]` says.
    #[doc(hidden)]
    fn durable() -> Option<Durable<Self>> {
        None
    }

    /// The methods that a resident turn could send to.
    #[doc(hidden)]
    fn inlets() -> Vec<Inlet>;

    /// The methods that a reminder could call.
    #[doc(hidden)]
    fn remindable() -> Vec<Callable>;

    /// How its values become bytes.
    #[doc(hidden)]
    fn crossings() -> crate::host::Crossings;

    /// Runs the method numbered `method`, which is not reentrant.
    #[doc(hidden)]
    fn turn<'a>(&'a mut self, method: u16, input: Payload, cx: &'a Context<Self>)
    -> TurnFuture<'a>;

    /// Runs the reentrant method numbered `method`.
    #[doc(hidden)]
    fn reentrant_turn<'a>(
        &'a self,
        method: u16,
        input: Payload,
        cx: &'a Context<Self>,
    ) -> TurnFuture<'a>;

    /// Runs the type's `on_activate`, if it has one.
    #[doc(hidden)]
    fn activated<'a>(&'a mut self, _: &'a Context<Self>) -> TurnFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// Runs the type's `on_deactivate`, if it has one.
    #[doc(hidden)]
    fn deactivating<'a>(&'a mut self, _: &'a Context<Self>) -> TurnFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }
}

/// The arguments of `#[grain(…)]` that are values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The mailbox's size, if not the silo's.
    pub mailbox: Option<usize>,
    /// How long a grain may be idle before it leaves memory.
    pub idle: Option<Duration>,
    /// Whether a key may have several activations.
    pub stateless: bool,
    /// How many, if not one for each core.
    pub workers: Option<usize>,
    /// Whether a volatile grain may start anew when it moves to another node.
    pub resettable: bool,
}

/// What a hook may return.
#[diagnostic::on_unimplemented(
    message = "a hook returns `()` or `Result<(), impl Display>`, not `{Self}`"
)]
pub trait HookResult {
    /// The failure's text, if the hook failed.
    fn into_result(self) -> Result<(), String>;
}

impl HookResult for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

impl<E: Display> HookResult for Result<(), E> {
    fn into_result(self) -> Result<(), String> {
        self.map_err(|error| format!("{error:#}"))
    }
}

/// Takes a value out of its payload.
pub fn unpack<T: 'static>(payload: Payload) -> T {
    *payload.downcast().expect("`#[grain]` gives a method's constant the method's own types")
}

/// The turn for a method's number that `#[grain]` did not give out.
pub fn no_such_method<G: HostGrain>(_: Payload, _: &Context<G>) -> TurnFuture<'static> {
    Box::pin(async { panic!("{} has no such method", G::NAME) })
}
