//! Timers for any grain, host or resident.

use std::iter;
use std::time::Duration;

use futures::FutureExt;

use super::Silo;
use crate::grain::GrainMethod;
use crate::host::Timer;
use crate::key::IntoKey;

impl Silo {
    /// Calls a method of a host or resident grain once, after `delay`. The timer lasts until the
    /// silo stops, and [`settle`](Self::settle) reports a call that failed.
    pub fn after<T: GrainMethod>(
        &self,
        delay: Duration,
        method: T,
        key: impl IntoKey<T::Key>,
        argument: T::Argument,
    ) -> Timer {
        self.start_timer(delay, method, key.into_key(), iter::once(argument))
    }

    /// As [`after`](Self::after), every `period`, which is a millisecond at least. Its calls never
    /// overlap or pile up: ticks that are missed are skipped.
    pub fn every<T: GrainMethod<Argument: Clone>>(
        &self,
        period: Duration,
        method: T,
        key: impl IntoKey<T::Key>,
        argument: T::Argument,
    ) -> Timer {
        self.start_timer(period, method, key.into_key(), iter::repeat(argument))
    }

    fn start_timer<T: GrainMethod>(
        &self,
        period: Duration,
        method: T,
        key: T::Key,
        arguments: impl Iterator<Item = T::Argument> + Send + 'static,
    ) -> Timer {
        let silo = self.own().with_timeout(self.hosts().settings.tick_timeout());
        let calls = arguments.map(move |argument| {
            let (silo, key) = (silo.same_sender(), key.clone());
            async move { method.call(&silo, key, argument).await }.boxed()
        });
        Timer::of_silo(self.hosts(), period, calls)
    }
}
