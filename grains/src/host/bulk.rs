//! Many calls to host grains as one future.

use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem, vec};

use warpgrain_bridge::CallError;

use super::HostCall;

/// A bulk call to host grains, already sent; see [`Silo::call_many`](crate::Silo::call_many).
#[must_use = "dropping it withdraws the messages that still wait for room"]
pub struct HostCallMany<R> {
    calls: vec::IntoIter<HostCall<R>>,
    replies: Vec<Result<R, CallError>>,
}

impl<R> HostCallMany<R> {
    pub(crate) fn new(calls: impl Iterator<Item = HostCall<R>>) -> Self {
        let calls = Vec::from_iter(calls).into_iter();
        Self { replies: Vec::with_capacity(calls.len()), calls }
    }
}

// The replies are only ever moved, never pinned.
impl<R> Unpin for HostCallMany<R> {}

impl<R: 'static> Future for HostCallMany<R> {
    type Output = HostReplies<R>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        while let Some(call) = self.calls.as_mut_slice().first_mut() {
            let reply = ready!(Pin::new(call).poll(cx));
            self.replies.push(reply);
            self.calls.next();
        }
        Poll::Ready(HostReplies(mem::take(&mut self.replies)))
    }
}

impl<R> fmt::Debug for HostCallMany<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostCallMany").field("pending", &self.calls.len()).finish()
    }
}

/// A reply or an error for each message of a bulk call to host grains, in the order of the
/// messages.
#[derive(Clone, Debug)]
#[must_use = "some of the messages may have failed"]
pub struct HostReplies<R>(Vec<Result<R, CallError>>);

impl<R> HostReplies<R> {
    /// All replies, or the first error.
    pub fn into_result(self) -> Result<Vec<R>, CallError> {
        self.into_iter().collect()
    }
}

impl<R> Deref for HostReplies<R> {
    type Target = [Result<R, CallError>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<R> IntoIterator for HostReplies<R> {
    type Item = Result<R, CallError>;
    type IntoIter = vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
