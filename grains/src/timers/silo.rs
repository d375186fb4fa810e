//! Setting, cancelling and listing the reminders of any grain, host or resident.

use super::changes::stored;
use super::record::Entry;
use super::{Callable, Remindable, Reminder, ReminderError, Schedule};
use crate::durable::host_state::check_key;
use crate::format::reminder::Id;
use crate::grain::Grain;
use crate::key::IntoKey;
use crate::limits::{LARGEST_REMINDER_ARGUMENT, LONGEST_REMINDER_NAME};
use crate::silo::Silo;

type KeyOf<T> = <<T as Remindable>::Grain as Grain>::Key;

impl Silo {
    /// Stores a reminder, which calls `method` of the grain with `key` by `schedule`, whether or not
    /// the grain is in memory, and after a restart too. It has the method's name, and replaces the
    /// grain's earlier reminder of that name.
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
    pub async fn remind<T: Remindable<Argument = ()>>(
        &self,
        method: T,
        key: impl IntoKey<KeyOf<T>>,
        schedule: Schedule,
    ) -> Result<(), ReminderError> {
        let key = key.into_key();
        let name = self.callable(method, &key)?.0.name;
        self.remind_named(name, method, key, (), schedule).await
    }

    /// As [`remind`](Self::remind), under a name of up to 256 bytes, so that a grain can have many
    /// reminders for one method. Each tick gets `argument`, of up to 4 KiB. A host grain's method
    /// that has arguments must be marked `#[reminder]`.
    ///
    /// ```
    /// use std::time::Duration;
    /// use warpgrain::{Schedule, grain, testing::TestSilo};
    ///
    /// #[derive(Default)]
    /// struct Customer(Vec<u32>);
    ///
    /// #[grain]
    /// impl Customer {
    ///     #[reminder]
    ///     fn chase(&mut self, invoice: u32) {
    ///         self.0.push(invoice);
    ///     }
    ///
    ///     fn chased(&self) -> Vec<u32> {
    ///         self.0.clone()
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// const DAY: Duration = Duration::from_secs(24 * 3600);
    /// let silo = TestSilo::start(|silo| silo.grain::<Customer>()).await?;
    /// for invoice in [17, 18] {
    ///     let name = format!("invoice {invoice}");
    ///     silo.remind_named(&name, Customer::CHASE, 7, invoice, Schedule::after(DAY)).await?;
    /// }
    /// silo.cancel_named_reminder::<Customer>("invoice 17", 7).await?;
    /// silo.advance(DAY).await;
    /// assert_eq!(silo.grain::<Customer>(7).chased().await?, [18]);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn remind_named<T: Remindable>(
        &self,
        name: &str,
        method: T,
        key: impl IntoKey<KeyOf<T>>,
        argument: T::Argument,
        schedule: Schedule,
    ) -> Result<(), ReminderError> {
        let (callable, grain) = self.callable(method, &key.into_key())?;
        let argument = T::stored(argument)?;
        within("name", name.len(), LONGEST_REMINDER_NAME)?;
        within("argument", argument.bytes.len(), LARGEST_REMINDER_ARGUMENT)?;
        let due = schedule.starting(self.hosts().site.time.now());
        let entry = Entry { due, method: callable.name.to_owned(), argument };
        let id = Id { grain, name: name.to_owned() };
        check_key(id.parts().1)?;
        self.reminders().change(self, id, Some(entry)).await
    }

    /// Removes the reminder that [`remind`](Self::remind) set, if there is one. A tick that has been
    /// sent still runs.
    pub async fn cancel_reminder<T: Remindable<Argument = ()>>(
        &self,
        method: T,
        key: impl IntoKey<KeyOf<T>>,
    ) -> Result<(), ReminderError> {
        let key = key.into_key();
        let name = self.callable(method, &key)?.0.name;
        self.cancel_named_reminder::<T::Grain>(name, key).await
    }

    /// Removes a grain's reminder of that name, if there is one. A tick that has been sent still
    /// runs.
    pub async fn cancel_named_reminder<G: Grain>(
        &self,
        name: &str,
        key: impl IntoKey<G::Key>,
    ) -> Result<(), ReminderError> {
        let (_, grain) = self.reminders().targets.grain::<G>(&key.into_key())?;
        within("name", name.len(), LONGEST_REMINDER_NAME)?;
        self.reminders().change(self, Id { grain, name: name.to_owned() }, None).await
    }

    /// A grain's stored reminders, in the order of their names. This does not activate it.
    pub async fn reminders_of<G: Grain>(
        &self,
        key: impl IntoKey<G::Key>,
    ) -> Result<Vec<Reminder>, ReminderError> {
        let (_, grain) = self.reminders().targets.grain::<G>(&key.into_key())?;
        stored(self, grain, |id, value| Some(Entry::decode(value)?.describe(id.name))).await
    }

    /// The method, and what the keys of the grain's reminders start with.
    fn callable<T: Remindable>(
        &self,
        method: T,
        key: &KeyOf<T>,
    ) -> Result<(&Callable, Vec<u8>), ReminderError> {
        let (target, grain) = self.reminders().targets.grain::<T::Grain>(key)?;
        let callable = target.methods.iter().find(|it| it.number == method.number());
        Ok((callable.ok_or(ReminderError::Unmarked(<T::Grain as Grain>::NAME))?, grain))
    }
}

fn within(what: &'static str, size: usize, limit: usize) -> Result<(), ReminderError> {
    if size > limit { Err(ReminderError::TooLarge { what, size, limit }) } else { Ok(()) }
}
