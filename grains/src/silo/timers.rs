//! Timers and reminders for any grain, host or resident.

use std::iter;
use std::time::Duration;

use super::Silo;
use crate::grain::{GrainMethod, IntoKey};
use crate::host::Timer;
use crate::reminders::{Remindable, ReminderError, Schedule};
use crate::time::Ticks;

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
        let (silo, site) = (self.own(), &self.hosts().site);
        let mut ticks = Ticks::new(&site.time, period, period);
        Timer::of(|is_cancelled| {
            self.hosts().spawn(async move {
                for argument in arguments {
                    ticks.next().await;
                    let _cause = silo.runtime().cause();
                    if is_cancelled() || !silo.hosts().is_serving() {
                        return;
                    }
                    if let Err(error) = method.call(&silo, key.clone(), argument).await {
                        silo.hosts().site.report_unless_stopping(error);
                    }
                }
            })
        })
    }

    /// Stores a reminder, which calls `method` of the grain with `key` by `schedule`, whether or not
    /// the grain is in memory, and after a restart too. A grain has one reminder for each method
    /// without arguments: this replaces an earlier one.
    ///
    /// A tick is called at least once: again after a crash before it was noted as done, and every
    /// ten seconds while the call fails for any reason but the turn's own panic or fault.
    ///
    /// ```
    /// use std::time::Duration;
    /// use warpgrain::{Schedule, grain, testing::TestSilo};
    ///
    /// #[derive(Default)]
    /// struct Lease(u32);
    ///
    /// #[grain]
    /// impl Lease {
    ///     fn renew(&mut self) -> u32 {
    ///         self.0 += 1;
    ///         self.0
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// const DAY: Duration = Duration::from_secs(24 * 3600);
    /// let mut silo = TestSilo::start(|silo| silo.grain::<Lease>()).await?;
    /// silo.remind(Lease::RENEW, 7, Schedule::every(DAY)).await?;
    /// silo.restart().await?;
    /// silo.advance(3 * DAY).await;
    /// assert_eq!(silo.grain::<Lease>(7).renew().await?, 4);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn remind<T: Remindable>(
        &self,
        method: T,
        key: impl IntoKey<T::Key>,
        schedule: Schedule,
    ) -> Result<(), ReminderError> {
        let reminders = self.reminders();
        reminders.change(self, reminders.id(method, &key.into_key())?, Some(schedule)).await
    }

    /// Removes a reminder, if there is one. A tick that has been sent still runs.
    pub async fn cancel_reminder<T: Remindable>(
        &self,
        method: T,
        key: impl IntoKey<T::Key>,
    ) -> Result<(), ReminderError> {
        let reminders = self.reminders();
        reminders.change(self, reminders.id(method, &key.into_key())?, None).await
    }
}
