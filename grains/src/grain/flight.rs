//! The future of messages to resident grains or to a topic.

use std::fmt;
use std::future::ready;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;

/// Messages to resident grains or to a topic, already sent. It ends as the bridge's future `F` does.
#[must_use = "dropping it gives up the messages that still wait for room"]
pub struct Flight<F: Future>(Way<F>);

enum Way<F: Future> {
    Straight(F),
    /// Through filters, say.
    Round(BoxFuture<'static, F::Output>),
}

impl<F: Future<Output: Send + 'static>> Flight<F> {
    #[inline]
    pub(crate) fn straight(sent: F) -> Self {
        Self(Way::Straight(sent))
    }

    pub(crate) fn round(outcome: impl Future<Output = F::Output> + Send + 'static) -> Self {
        Self(Way::Round(Box::pin(outcome)))
    }

    pub(crate) fn ended(outcome: F::Output) -> Self {
        Self::round(ready(outcome))
    }
}

impl<F: Future + Unpin> Future for Flight<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        match &mut self.get_mut().0 {
            Way::Straight(sent) => Pin::new(sent).poll(cx),
            Way::Round(outcome) => outcome.as_mut().poll(cx),
        }
    }
}

impl<F: Future + fmt::Debug> fmt::Debug for Flight<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Way::Straight(sent) => sent.fmt(f),
            Way::Round(_) => f.debug_struct("Flight").finish_non_exhaustive(),
        }
    }
}
