//! One commit of a durable grain, with all that its turns have sent and taken in.

use std::sync::Arc;

use futures::FutureExt;
use tokio::task::JoinHandle;
use warpgrain_bridge::Overload;

use super::mailbox::Mailbox;
use super::outgoing::Held;
use super::ticket::Ticket;
use super::{CallingTurn, current, cycle};
use crate::durable::outbox::{Backlog, Packing, RETRY_PAUSE, Rider, Sending};
use crate::limits::SHARED_COMMIT_BYTES;
use crate::store::{Commit, Etag, Expect, StoreError, Timed, Write};
use crate::topics::{Lasting, Topics, Wish};
use crate::value::StateError;

/// Ends once it is known what became of the messages of a commit whose outcome was not.
pub(super) type Unsure = Option<JoinHandle<Option<()>>>;

/// What some turns of one grain add to the commit of its state.
#[derive(Default)]
pub(super) struct TurnCommit {
    /// In order, each with whether it has a part of `packing`.
    turns: Vec<(Arc<Ticket>, bool)>,
    /// Records beside the grain's own, and the removal of the messages that caused the turns.
    writes: Commit,
    /// The weight of those messages.
    taken_in: usize,
    /// The bytes of those records.
    written: usize,
    has_unrecorded: bool,
    packing: Option<Packing>,
    wishes: Vec<Wish>,
}

/// Stores `change` together with the running turn. See [`TurnCommit::store`].
pub(super) async fn commit_turn(
    to: (&Timed, &Arc<Topics>),
    change: Commit,
    unsure: impl FnOnce(Unsure),
) -> Result<Option<Etag>, StateError> {
    let Some(turn) = current::turn() else {
        let why = "a grain is saved by its own turn, and not by a task that the turn has spawned";
        return Err(StoreError::Misconfigured(why.to_owned()).into());
    };
    let (mut commit, mut held) = (TurnCommit::default(), turn.outgoing.take());
    if let Some(held) = &mut held {
        held.pass_filters().await;
    }
    commit.add(&turn, held)?;
    commit.store(to, change, unsure).await
}

impl TurnCommit {
    /// Whether the turns have left nothing to store or to send.
    pub fn is_empty(&self) -> bool {
        self.writes.writes.is_empty() && self.packing.is_none()
    }

    /// Whether the messages of another turn might make the commit slow, or find no room.
    pub fn is_full(&self, backlog: &Backlog) -> bool {
        let weight = self.weight();
        weight + self.written > SHARED_COMMIT_BYTES
            || (weight > self.taken_in && backlog.bytes() + weight > backlog.limit() / 2)
    }

    /// Whether it has the turn of a one-way message that is in no record, so that only the grain's state can show
    /// whether a commit of unknown outcome has taken the message in.
    pub fn has_unrecorded(&self) -> bool {
        self.has_unrecorded
    }

    fn weight(&self) -> usize {
        self.packing.as_ref().map_or(0, Packing::weight)
    }

    /// Adds a turn, with what it has `held`. After an error nothing was added.
    pub fn add(&mut self, turn: &Arc<Ticket>, held: Option<Box<Held>>) -> Result<(), StateError> {
        let taken_in = taken_in(turn).unwrap_or(0);
        if let Some(held) = &held {
            self.check_room(turn, held, taken_in)?;
        }
        self.taken_in += taken_in;
        self.has_unrecorded |= turn.is_one_way() && turn.with_rider(|rider| rider.is_none());
        turn.with_rider(|rider| {
            if let Some(rider) = rider {
                self.writes = rider.add_to(std::mem::take(&mut self.writes), false);
            }
        });
        self.turns.push((turn.clone(), held.is_some()));
        if let Some(held) = held {
            let Held { mut packing, mut wishes, writes: Commit { mut writes, .. }, .. } = *held;
            self.written += writes.iter().flat_map(|it| &it.value).map(Vec::len).sum::<usize>();
            self.writes.writes.append(&mut writes);
            self.wishes.append(&mut wishes);
            packing.end_part();
            match &mut self.packing {
                Some(earlier) => earlier.append(packing),
                none => *none = Some(packing),
            }
        }

        Ok(())
    }

    /// A turn may always send as much as it has `taken_in`, so that a full outbox can drain.
    fn check_room(&self, turn: &Ticket, held: &Held, taken_in: usize) -> Result<(), StateError> {
        let (backlog, weight) = (&turn.mailbox.site.outbox.backlog, held.packing.weight());
        if let Some(overload) = held.overload {
            return Err(StateError::Messages(overload));
        }
        let after = (backlog.bytes() + self.weight() + weight).saturating_sub(self.taken_in);
        if weight > taken_in && after > backlog.limit() {
            return Err(StateError::Messages(Overload::Unstored));
        }
        if backlog.has_too_many_dead() && !turn.is_one_way() && !held.routes.is_empty() {
            return Err(StateError::Messages(Overload::DeadLetters));
        }
        Ok(())
    }

    /// Stores `change` together with the turns' messages, and with the removal of the messages that
    /// caused them. Gives no tag if there was nothing to store. After a commit of unknown outcome, the
    /// grain must wait for what `unsure` is given before it takes another turn.
    pub async fn store(
        mut self,
        (store, topics): (&Timed, &Arc<Topics>),
        mut change: Commit,
        unsure: impl FnOnce(Unsure),
    ) -> Result<Option<Etag>, StateError> {
        let mailbox = self.turns.first().expect("a commit has a turn").0.mailbox.clone();
        let outbox = &mailbox.site.outbox;
        let is_guarded = |write: &Write| write.value.is_some() && write.expect != Expect::Any;
        let has_state = change.writes.first().is_some_and(is_guarded);
        change.writes.append(&mut self.writes.writes);
        change.epochs.append(&mut self.writes.epochs);
        let mut underway = Underway { sending: None, lasting: None, unsure: Some(unsure) };
        if let Some(mut packing) = self.packing.take() {
            outbox.store_memory().await.inspect_err(|error| self.note_failure(error, false))?;
            if let Some((lasting, is_known)) =
                topics.prepare(std::mem::take(&mut self.wishes)).await
            {
                if !is_known {
                    let error = StoreError::Unavailable(
                        "not every node has confirmed a subscription in time".to_owned(),
                    );
                    self.note_failure(&error, false);
                    return Err(error.into());
                }
                change = underway.lasting.insert(lasting).add_to(change);
                packing.ensure_record(mailbox.shard());
            }
            packing.sender = CallingTurn::now().and_then(|turn| turn.lasting_sender());
            let (with_messages, messages) = outbox.send(packing, change);
            (change, underway.sending) = (with_messages, Some(messages));
        }
        let written = match change.writes.is_empty() {
            true => Ok(None),
            false if has_state && self.has_unrecorded() => {
                commit_until_known(store, change, &mailbox).await.map(Some)
            }
            false => store.commit(change).await.map(Some),
        };
        let etag = written.inspect_err(|error| {
            self.note_failure(error, true);
            if !matches!(error, StoreError::Uncertain(_)) {
                underway.sending.take().into_iter().for_each(Sending::not_stored);
            }
        })?;
        for (turn, _) in &self.turns {
            turn.outgoing.note_committed();
            turn.take_rider().into_iter().for_each(Rider::stored);
        }
        let handed = underway.sending.take().map(|sending| sending.stored(etag));
        if let Some(lasting) = underway.lasting.take() {
            lasting.stored().await;
        }
        if let Some(mut handed) = handed {
            handed.until_taken().await;
            // Each turn's caller waits for room for that turn's messages, and for no other's.
            let senders = self.turns.iter().filter(|(_, has_part)| *has_part);
            for ((turn, _), mut rooms) in senders.zip(handed.parts) {
                rooms.extend(outbox.backlog.is_congested().then(|| outbox.backlog.room().boxed()));
                if !rooms.is_empty() {
                    cycle::entrance_of(turn).owe(rooms);
                }
            }
        }
        Ok(etag)
    }

    /// If a commit that `was_sent` removes a turn's message, the store will say whether it was applied.
    fn note_failure(&self, error: &StoreError, was_sent: bool) {
        // A refusal for good may be the fault of one turn among many.
        let is_shared = self.turns.len() > 1;
        for (turn, _) in &self.turns {
            match error {
                StoreError::Uncertain(_) => {
                    turn.outgoing.note_failure(was_sent && taken_in(turn).is_some());
                }
                _ if is_shared && !error.may_pass() => turn.outgoing.note_refusal_of_group(),
                _ => turn.outgoing.note_failure(error.may_pass()),
            }
        }
    }
}

/// Repeats a commit whose outcome is unknown. Its first write replaces the grain's record as that was loaded, so it is
/// applied at most once, and the record shows whether it was.
async fn commit_until_known(
    store: &Timed,
    change: Commit,
    mailbox: &Mailbox,
) -> Result<Etag, StoreError> {
    let unknown = match store.commit(change.clone()).await {
        Err(unknown @ StoreError::Uncertain(_)) => unknown,
        known => return known,
    };
    let Write { collection, key, value, .. } = &change.writes[0];
    while !mailbox.is_closed() {
        tokio::time::sleep(RETRY_PAUSE).await;
        match store.commit(change.clone()).await {
            Ok(etag) => return Ok(etag),
            Err(StoreError::Conflict { .. }) => match store.read(collection, key).await {
                Ok(Some(record)) if Some(&record.value) == value.as_ref() => return Ok(record.etag),
                Ok(_) => break,
                Err(_) => {}
            },
            Err(StoreError::Unavailable(_) | StoreError::Uncertain(_)) => {}
            Err(_) => break,
        }
    }
    Err(unknown)
}

/// The weight of the stored message that has caused a turn, if one has.
fn taken_in(turn: &Ticket) -> Option<usize> {
    turn.with_rider(|rider| match rider? {
        Rider::Record(receipt) => Some(receipt.weight()),
        Rider::Tick(..) => None,
    })
}

/// What depends on a commit that is under way. If it is dropped so, nobody knows whether that was applied.
struct Underway<F: FnOnce(Unsure)> {
    sending: Option<Sending>,
    lasting: Option<Lasting>,
    unsure: Option<F>,
}

impl<F: FnOnce(Unsure)> Drop for Underway<F> {
    fn drop(&mut self) {
        let Some((sending, unsure)) = self.sending.take().zip(self.unsure.take()) else { return };
        unsure(match self.lasting.take() {
            Some(lasting) => Some(lasting.unsure(sending.unsure())),
            None => sending.unsure(),
        });
    }
}
