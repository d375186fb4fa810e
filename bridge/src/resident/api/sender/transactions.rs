//! Sending transactions.

use warpgrain_kernels::grain::{Keys, Transaction};
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell::words_for;

use super::Sender;
use crate::CallErrorKind;
use crate::resident::api::call::{Call, CallMany, Sending, Sent};
use crate::resident::lane::Until;
use crate::resident::watch::Target;

#[doc(hidden)]
impl Sender {
    /// Runs a transaction, in order with this sender's calls.
    pub fn transact<K: Keys, A: DeviceData, R: DeviceData>(
        &self,
        transaction: Transaction<K, A, R>,
        keys: K,
        argument: A,
    ) -> Call<R> {
        Call::new(self.to_transaction(transaction, &[(keys, argument)], Until::Answered))
    }

    /// Runs many, as if one after the other.
    pub fn transact_many<K: Keys, A: DeviceData, R: DeviceData>(
        &self,
        transaction: Transaction<K, A, R>,
        messages: &[(K, A)],
    ) -> CallMany<R> {
        CallMany::new(self.to_transaction(transaction, messages, Until::Answered))
    }

    /// Starts one, as [`send`](Self::send) does a turn.
    pub fn start<K: Keys, A: DeviceData, R: DeviceData>(
        &self,
        transaction: Transaction<K, A, R>,
        keys: K,
        argument: A,
    ) -> Sending {
        Sending::new(self.to_transaction(transaction, &[(keys, argument)], Until::Written))
    }

    /// Waits until the device has run or stashed all that this sender has sent so far.
    pub async fn all_read(&self) -> Result<(), CallErrorKind> {
        self.port.all_read(self.number).await
    }

    fn to_transaction<K: Keys, A: DeviceData, R: DeviceData>(
        &self,
        transaction: Transaction<K, A, R>,
        messages: &[(K, A)],
        until: Until,
    ) -> Sent {
        let (hub, described, count) = (&self.port.hub, transaction.describe(), messages.len());
        let is_own = |&method: &usize| {
            let handler = &hub.program.methods[method].handler;
            handler.argument == Transaction::<K, A, R>::argument() && handler.reply.size == R::SIZE
        };
        let Some(method) = hub.program.transaction_number(&described).filter(is_own) else {
            return Sent::new(
                self.port.refuse(CallErrorKind::Unregistered),
                Target::Unknown(described.name.into()),
                count,
            );
        };
        let words = words_for(K::FIRST) + words_for(K::REST + A::SIZE);
        let pending = match self.to_method(method, words, words_for(R::SIZE), until) {
            Ok(request) => self.port.submit(self.own(request), count, |index, room| {
                let (keys, argument) = &messages[index];
                Transaction::<K, A, R>::encode(
                    keys,
                    argument,
                    room.split_at_mut(4 * words_for(K::FIRST)),
                );
            }),
            Err(kind) => self.port.refuse(kind),
        };
        Sent::new(pending, Target::Method(method as u32), count)
    }
}
