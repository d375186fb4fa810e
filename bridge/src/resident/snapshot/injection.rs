//! Injections: batches of messages that enter the runtime with no caller.
//!
//! One task takes them in order, and keeps snapshots off until each of an injection's messages has
//! run, is stashed or is a dead letter. So a snapshot has all of an injection, or no trace of it.
//! Messages for all grains of a type wait here for their sweeps.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::{Notify, oneshot, watch};
use warpgrain_kernels::runtime::cell::{self, DIRTY, ONE_STASHED};

use crate::resident::answer::Answer;
use crate::resident::batch::Run;
use crate::resident::executor::event;
use crate::resident::executor::paused::{Paused, Pick};
use crate::resident::hub::Hub;
use crate::resident::memory::home::new_sender;
use crate::resident::pause::paused;
use crate::resident::records::Shape;
use crate::resident::sending::one_way_flags;
use crate::resident::stash::grains_of;
use crate::resident::step::sweep::sweep;
use crate::resident::{Batch, Cause, Durability, Runtime, To};
use crate::{CallErrorKind, DeviceError};

type Verdict = Result<(), CallErrorKind>;

/// Messages for the runtime's grains.
#[derive(Debug)]
pub struct Injection {
    /// The messages, in order. Each batch is for a method, for all grains of a type, or has states.
    pub batches: Vec<Batch>,
    /// Comes back in the first snapshot that has any trace of the messages. That one has them all:
    /// applied, in flight, or as dead letters. It asks for that snapshot, unless the senders are checkpointed.
    pub receipt: Option<u64>,
    /// Whether they are from before a restart. They hand that on to all that they cause.
    pub recovered: bool,
    /// That of their senders.
    pub from: Durability,
    /// What `settle` waits for, until they have run.
    pub cause: Cause,
}

/// How far an injection has come. Neither future needs to be polled. An error says that the device
/// was lost or closed, or that the messages were forgotten.
pub struct Injected {
    /// Ends when nothing that is sent later can overtake the messages.
    pub taken: BoxFuture<'static, Verdict>,
    /// Ends when each has had its turn, or is a dead letter.
    pub ran: BoxFuture<'static, Verdict>,
}

/// Ends a future of [`Injected`] when it is dropped.
pub(crate) struct Milestone {
    done: Option<oneshot::Sender<Verdict>>,
    loss: Arc<OnceLock<CallErrorKind>>,
    _cause: Option<Cause>,
}

impl Drop for Milestone {
    fn drop(&mut self) {
        if let Some(done) = self.done.take() {
            done.send(self.loss.get().cloned().map_or(Ok(()), Err)).ok();
        }
    }
}

/// An injection, or one of its batches for all grains.
struct Entering {
    batches: Vec<Batch>,
    receipt: Option<u64>,
    generation: usize,
    flags: u32,
    taken: Option<Arc<Milestone>>,
    ran: Arc<Milestone>,
}

#[derive(Default)]
pub(crate) struct Injector {
    state: Mutex<State>,
    has_injections: Notify,
    has_broadcasts: Notify,
    /// How many injections have entered, or are lost.
    entered: watch::Sender<u64>,
}

#[derive(Default)]
struct State {
    made: u64,
    waiting: Vec<Entering>,
    broadcasts: VecDeque<Entering>,
    receipts: Vec<u64>,
    /// Set when the present injections are lost.
    loss: Arc<OnceLock<CallErrorKind>>,
}

impl Runtime {
    /// Runs messages after those of all earlier injections, with no deadline. In a paused runtime
    /// they are stashed, and so run before anything else that is queued for their grains.
    ///
    /// # Panics
    /// If a batch is not for a method of the program, with that method's sizes.
    #[doc(hidden)]
    pub fn inject(&self, injection: Injection) -> Injected {
        let Injection { mut batches, receipt, recovered, from, cause } = injection;
        let hub = self.hub();
        for Batch { to, count, key_size, argument_size, bytes } in &batches {
            assert!(
                matches!(to, To::Method(_) | To::All(_) | To::States(_)),
                "only an output goes to {to:?}"
            );
            let own = Batch::new(&hub.program, *to);
            assert_eq!((own.key_size, own.argument_size), (*key_size, *argument_size), "{to:?}");
            assert_eq!(bytes.len(), count * (key_size + argument_size), "{to:?}");
        }
        batches.retain(|batch| batch.count > 0);
        let flags = one_way_flags(recovered) | from.flags();

        let mut state = hub.injector.state.lock();
        let failure = hub.status.failure();
        let loss = failure.clone().map_or_else(|| state.loss.clone(), |it| Arc::new(it.into()));
        let milestone = |cause| {
            let (done, verdict) = oneshot::channel();
            let verdict = verdict.map(|verdict| verdict.unwrap_or(Err(CallErrorKind::ShutDown)));
            (
                Arc::new(Milestone { done: Some(done), loss: loss.clone(), _cause: cause }),
                verdict.boxed(),
            )
        };
        let generation = cause.generation();
        let (taken, ran) = (milestone(None), milestone(Some(cause)));
        if failure.is_none() {
            let (taken, ran) = (Some(taken.0), ran.0);
            state.waiting.push(Entering { batches, receipt, generation, flags, taken, ran });
            state.made += 1;
            hub.injector.has_injections.notify_one();
        }
        Injected { taken: taken.1, ran: ran.1 }
    }

    /// Waits until no later call can overtake the injections so far, other than those for all grains of a type.
    #[doc(hidden)]
    pub async fn injections_taken(&self) {
        self.hub().injector.all_entered().await;
    }
}

impl Injector {
    pub(crate) fn start(hub: &Arc<Hub>) {
        let own = hub.clone();
        hub.tasks.spawn(async move {
            loop {
                own.injector.has_injections.notified().await;
                own.injector.let_in(&own).await;
            }
        });
        let own = hub.clone();
        hub.tasks.spawn(async move {
            loop {
                own.injector.has_broadcasts.notified().await;
                let _alone = own.pauses.begin_walk().await;
                own.injector.broadcast(&own).await;
            }
        });
    }

    /// Waits until the injections so far have entered.
    pub(crate) async fn all_entered(&self) {
        let made = self.state.lock().made;
        let mut entered = self.entered.subscribe();
        entered.wait_for(|&entered| entered >= made).await.expect("the injector has the sender");
    }

    /// For a snapshot.
    pub(crate) fn take_receipts(&self) -> Vec<u64> {
        std::mem::take(&mut self.state.lock().receipts)
    }

    /// The batches that wait for their sweeps, in order.
    pub(crate) fn broadcasts(&self) -> Vec<Batch> {
        self.state.lock().broadcasts.iter().flat_map(|it| it.batches.clone()).collect()
    }

    /// Notes that the runtime is paused, so that no sweep can overtake those that wait here.
    pub(crate) fn note_pause(&self) {
        self.state.lock().broadcasts.iter_mut().for_each(|broadcast| broadcast.taken = None);
    }

    /// Fails every injection that has not run. Their messages elsewhere must be dropped next.
    pub(crate) fn clear(&self, why: &CallErrorKind) {
        let mut state = self.state.lock();
        let made = state.made;
        let lost = std::mem::replace(&mut *state, State { made, ..State::default() });
        lost.loss.get_or_init(|| why.clone());
        self.entered.send_replace(made);
    }

    /// Runs the sweeps that wait, for the holder of the `walks` lock.
    pub(crate) async fn broadcast(&self, hub: &Arc<Hub>) {
        let next = || self.state.lock().broadcasts.pop_front();
        let mut argument = Vec::new();
        while let Some(broadcast) = next() {
            for batch in &broadcast.batches {
                let To::All(method) = batch.to else { unreachable!("only these wait here") };
                for index in 0..batch.count {
                    batch.words(index, &mut argument);
                    let Entering { generation, flags, .. } = broadcast;
                    if let Err(kind) = sweep(hub, method, &argument, generation, flags).await {
                        return hub.lose_device(format!("a sweep failed: {kind}"));
                    }
                }
            }
        }
    }

    async fn let_in(&self, hub: &Arc<Hub>) {
        let halted = hub.pauses.halted.lock().await;
        let is_paused = halted.is_some();
        let _no_snapshot = if is_paused { None } else { Some(hub.pauses.transfers.read().await) };
        let _stays_paused = Some(halted).filter(|_| is_paused);
        let (mut all, made, loss) = {
            let mut state = self.state.lock();
            (std::mem::take(&mut state.waiting), state.made, state.loss.clone())
        };
        let receipts = Vec::from_iter(all.iter().filter_map(|injection| injection.receipt));
        let (mut broadcasts, mut states) = (Vec::new(), Vec::new());
        let is_urgent = all
            .iter()
            .any(|it| it.receipt.is_some() && it.flags & cell::FROM != cell::FROM_CHECKPOINTED);
        for injection in &mut all {
            states.extend(injection.batches.extract_if(.., |it| matches!(it.to, To::States(_))));
            let recovered = injection.flags & cell::RECOVERED != 0;
            injection
                .batches
                .iter_mut()
                .for_each(|batch| hub.waiting_events.take_early(&hub.shards, batch, recovered));
            injection.batches.retain(|batch| batch.count > 0);
            let batches = injection.batches.extract_if(.., |it| matches!(it.to, To::All(_)));
            let batches = Vec::from_iter(batches);
            if !batches.is_empty() {
                let (taken, ran) = (injection.taken.clone(), injection.ran.clone());
                let taken = taken.filter(|_| !is_paused);
                broadcasts.push(Entering { batches, taken, ran, ..*injection });
            }
        }
        let all = Arc::new(all);
        let own = all.clone();
        let placed = match states.is_empty() {
            true => Ok(()),
            false => paused(hub, move |hub, device| place(hub, device, &states)).await,
        };
        let entered = match is_paused {
            _ if placed.is_err() => placed,
            true => paused(hub, move |hub, device| Ok(stash(hub, device, &own)?)).await,
            false if all.iter().all(|it| it.batches.is_empty()) => Ok(()),
            false => send(hub, own).await,
        };
        if let Err(kind) = entered {
            hub.lose_device(format!("messages could not be brought to the device: {kind}"));
            loss.get_or_init(|| hub.status.why_closed());
        }

        let mut state = self.state.lock();
        if loss.get().is_none() {
            if is_urgent {
                hub.commits.want();
            }
            if !broadcasts.is_empty() {
                self.has_broadcasts.notify_one();
            }
            state.receipts.extend(receipts);
            state.broadcasts.extend(broadcasts);
        }
        hub.activity.note();
        self.entered.send_modify(|entered| *entered = made.max(*entered));
    }
}

/// Each batch's method, and the batch.
fn by_method(injection: &Entering) -> impl Iterator<Item = (usize, &Batch)> {
    injection.batches.iter().map(|batch| match batch.to {
        To::Method(method) => (method, batch),
        _ => unreachable!("the others wait for their sweeps"),
    })
}

/// Sends the messages through a lane, and waits until each has run or is stashed.
async fn send(hub: &Arc<Hub>, all: Arc<Vec<Entering>>) -> Verdict {
    let (port, sender) = (hub.own_port(), new_sender());
    for injection in all.iter() {
        let submit =
            |batch| port.submit_batch(sender, (injection.generation, injection.flags), batch);
        let (sent, ran) =
            (Vec::from_iter(injection.batches.iter().map(submit)), injection.ran.clone());
        hub.tasks.spawn(async move {
            for pending in sent {
                if let Some(end) = pending.await.end {
                    ran.loss.get_or_init(|| end.kind);
                }
            }
        });
    }
    port.all_read(sender).await
}

/// Replaces states.
fn place(hub: &Arc<Hub>, device: &mut dyn Paused, batches: &[Batch]) -> Verdict {
    for (grain, entry) in hub.program.grains.iter().enumerate() {
        let (shape, mut records) = (Shape::of(entry), Vec::new());
        for (key, state) in
            batches.iter().filter(|it| it.to == To::States(grain)).flat_map(Batch::iter)
        {
            shape.push(&mut records, DIRTY, &shape.padded(key), state);
        }
        if !records.is_empty() {
            let records = shape.without_repeats(records);
            hub.state.cold_tier(grain).put(device, &records, hub.stash.awaits_grains(grain))?;
        }
    }
    Ok(())
}

/// Stashes the messages, as if each had found its grain waiting.
fn stash(hub: &Arc<Hub>, device: &mut dyn Paused, all: &[Entering]) -> Result<(), DeviceError> {
    let (program, mut words) = (&hub.program, Vec::new());
    // By type, how many messages each receiver has. Those on the device are taken out.
    let mut absent = vec![HashMap::<SmallVec<[u32; 4]>, u32>::new(); program.grains.len()];
    for (method, batch) in all.iter().flat_map(by_method) {
        for index in 0..batch.count {
            batch.words(index, &mut words);
            for (_, (grain, key)) in
                grains_of(program, method, &words).into_iter().filter(|_| hub.owns(method, &words))
            {
                *absent[grain].entry(key).or_default() += 1;
            }
        }
    }
    for (grain, counts) in absent.iter_mut().enumerate().filter(|it| !it.1.is_empty()) {
        let shape = Shape::of(&program.grains[grain]);
        let keys = Vec::from_iter(counts.keys().flatten().copied());
        let found =
            device.select(grain, Pick { keys: Some((&keys, counts.len())), ..Pick::ALL })?;
        let mut records = found.read_all()?;
        for record in records.chunks_exact_mut(shape.stride) {
            let count = counts.remove(shape.key(record));
            let count = count.expect("only these keys were selected");
            record[1] = count * ONE_STASHED + (record[1] & DIRTY);
        }
        device.place(grain, &records)?;
    }

    for injection in all {
        for (method, batch) in by_method(injection) {
            for index in 0..batch.count {
                batch.words(index, &mut words);
                let is_foreign = !hub.owns(method, &words);
                let own = grains_of(program, method, &words).into_iter();
                let own =
                    own.filter(|(_, (grain, key))| is_foreign || absent[*grain].contains_key(key));
                let absent = own.fold(0, |all, (place, _)| all | 1 << place);
                let message = Run::one(injection.generation, injection.flags, &words);
                event::stash(
                    hub,
                    method,
                    message,
                    absent,
                    Answer::Injection(injection.ran.clone()),
                );
            }
        }
    }
    Ok(())
}
