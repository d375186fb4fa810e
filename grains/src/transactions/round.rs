//! The coordinator: takes each round from its holds to its commit, and answers its callers.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Instant;

use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use warpgrain_bridge::{CallErrorKind, Outcome};

use super::acquiring::{Grains, Slot, Standing, State};
use super::execution::{Ending, Executed, execute};
use super::ids::Found;
use super::limits::{BACK_OFF, VERDICT_LIFETIME};
use super::queue::{Due, Grain, Pending, Round};
use super::verdict::{RoundId, VERDICTS};
use crate::durable::outbox::{Packing, insist};
use crate::envelope::Kind;
use crate::host::state::start_sweeping;
use crate::limits::SCAN_PAGE;
use crate::silo::Silo;
use crate::store::{Commit, Expect, StoreError};

/// Begins the rounds of a silo's queue, until its outbox stops.
pub fn coordinate(silo: &Silo) {
    let (weak, queue) = (silo.downgrade(), silo.transactions().queue.clone());
    silo.outbox().spawn(async move {
        let mut alarm = None::<Instant>;
        loop {
            tokio::select! {
                () = queue.changed.notified() => {}
                Some(()) = OptionFuture::from(alarm.map(|at| tokio::time::sleep_until(at.into()))) => {}
            }
            let Some(silo) = weak.upgrade() else { return };
            let Due { rounds, expired, messages, next } = queue.take_due(Instant::now());
            alarm = next;
            expired.into_iter().for_each(|pending| expire(&silo, pending));
            messages.into_iter().for_each(|(tell, place)| drop(tell.send(place)));
            for round in rounds {
                silo.outbox().spawn(run(silo.same_sender(), round));
            }
        }
    });
}

fn expire(silo: &Silo, Pending { request, obstacle, .. }: Pending) {
    let timeout = CallErrorKind::Timeout(request.deadline().expect("it has passed").allowed);
    request.fail(&silo.hosts().site, (obstacle.unwrap_or(timeout), Outcome::DidNotRun));
}

async fn run(silo: Silo, mut round: Round) {
    let entries = std::mem::take(&mut round.entries);
    #[cfg(feature = "cluster")]
    let entries = super::forwarding::forward(&silo, entries);
    if entries.is_empty() {
        return;
    }
    let grains = Grains::acquire(&silo, &entries, round.slow.as_ref()).await;
    let standings = grains.standings(&entries);
    let is_chosen = |&entry: &usize| {
        standings[entry] == Standing::Ready
            && !entries[entry].request.deadline().is_some_and(|it| it.has_passed())
    };
    let chosen = Vec::from_iter((0..entries.len()).filter(is_chosen));

    let (found, own) = (find_ids(&silo, &entries, &chosen).await, silo.same_sender());
    let work = tokio::task::spawn_blocking(move || {
        let mut grains = grains;
        let executed = found.map(|known| execute(&own, &entries, &chosen, &mut grains, known));
        (entries, chosen, grains, executed)
    });
    let (entries, chosen, grains, executed) = work.await.expect("it catches the user's panics");

    // The grains of a commit go on only once they have looked at the store, so its callers need not wait for that.
    let (verdict, release) = match executed {
        Err(error) => (Err(Some(error)), Some(false)),
        Ok(Executed { outcomes, commit, packing })
            if commit.writes.is_empty() && packing.weight() == 0 =>
        {
            (grains.release(&silo, false).await.then_some(outcomes).ok_or(None), None)
        }
        Ok(Executed { outcomes, commit, packing }) => (
            store(&silo, grains.round, commit, packing).await.map(|()| outcomes).map_err(Some),
            Some(true),
        ),
    };
    let released = release.map(|may_have_changed| grains.release(&silo, may_have_changed));
    let answered = async {
        let (mut verdict, mut chosen) =
            (verdict.map(Vec::into_iter), chosen.iter().copied().peekable());
        let jitter = Jitter::new();
        let is_store_up = is_store_up(&silo, &grains).await;
        for (number, (pending, standing)) in entries.into_iter().zip(standings).enumerate() {
            match (chosen.next_if_eq(&number), &mut verdict, standing) {
                (Some(_), Ok(outcomes), _) => {
                    match outcomes.next().expect("each that was chosen has one") {
                        Ending::Reply(reply) => pending.request.succeed(reply),
                        Ending::Failure(failure) => {
                            pending.request.fail(&silo.hosts().site, failure)
                        }
                        Ending::Dead(dead) => pending.request.buried(dead.0, &dead.1),
                    }
                }
                (Some(_), Err(error), _) => {
                    after_failed_commit(&silo, pending, error.as_ref(), jitter).await
                }
                (None, Ok(_), Standing::Lacks(slot)) => {
                    after_lack(&silo, pending, &grains.slots[slot], (is_store_up, jitter))
                }
                (None, ..) => silo.transactions().queue.put_back(pending),
            }
        }
        drop(round);
    };
    futures::join!(OptionFuture::from(released), answered);
}

async fn find_ids(
    silo: &Silo,
    entries: &[Pending],
    chosen: &[usize],
) -> Result<HashMap<Arc<str>, Found>, StoreError> {
    let ids = HashSet::<Arc<str>>::from_iter(
        chosen.iter().filter_map(|&entry| entries[entry].request.id.clone()),
    );
    let find = |id: Arc<str>| async move {
        Ok((id.clone(), silo.transactions().ids.find(silo, &id).await?))
    };
    stream::iter(ids).map(find).buffer_unordered(SCAN_PAGE).try_collect().await
}

/// After an error the commit has not been applied, and never will be.
async fn store(
    silo: &Silo,
    round: RoundId,
    commit: Commit,
    packing: Packing,
) -> Result<(), StoreError> {
    let (outbox, time) = (silo.outbox(), &silo.hosts().site.time);
    let (store, transactions) = (outbox.store()?, silo.transactions());
    transactions.sweeps_verdicts.get_or_init(|| start_sweeping(silo, VERDICTS, VERDICT_LIFETIME));
    outbox.store_memory().await?;
    let spent = std::mem::take(&mut *transactions.spent.lock());
    let commit =
        spent.iter().fold(commit, |commit, it| commit.remove(VERDICTS, &it.key(), Expect::Any));
    let _held = transactions.holders.keep_for(round);
    let (commit, sending) = outbox.send(packing, round.commit(commit, time.now()));
    let stored = match store.commit(commit).await {
        Err(error @ StoreError::Uncertain(_)) => {
            let decided = insist(|| round.decide(&store, time.now())).await;
            decided.ok_or_else(|| StoreError::Unavailable(error.to_string()))
        }
        known => known,
    };
    match stored {
        Ok(etag) => {
            sending.stored(Some(etag)).until_taken().await;
            transactions.spent.lock().push(round);
            Ok(())
        }
        Err(error) => {
            sending.not_stored();
            Err(error)
        }
    }
}

/// Whether a grain that could not be activated is to blame for that, and not the store.
async fn is_store_up(silo: &Silo, grains: &Grains) -> bool {
    let has_failed = grains
        .slots
        .iter()
        .any(|slot| matches!(slot.state, State::Failed(CallErrorKind::Activation(_))));
    let read = async { silo.outbox().store()?.read(VERDICTS, &[]).await };
    has_failed && read.await.is_ok()
}

fn after_lack(silo: &Silo, pending: Pending, slot: &Slot, (is_store_up, jitter): (bool, Jitter)) {
    use CallErrorKind as Is;
    let (site, has_caller) = (&silo.hosts().site, pending.request.deadline().is_some());
    let definitions = &site.transactions.definitions;
    let State::Failed(kind) = &slot.state else {
        let is_host = definitions.types[slot.grain.0].kind() == Kind::Host;
        return match pending.request.cycle(definitions) {
            Some(cycle) => pending.request.fail(site, (cycle, Outcome::DidNotRun)),
            None => jitter.retry(silo, pending, None, is_host.then(|| slot.grain.clone())),
        };
    };
    let is_passing = match kind {
        Is::Timeout(_) | Is::Unreachable(_) | Is::Overloaded(_) => true,
        Is::ShutDown | Is::DeviceLost(_) => !has_caller || !silo.topics().router.is_alone(),
        Is::Mismatch(_) | Is::Unregistered | Is::Failed(_) => false,
        Is::Activation(_) => !(has_caller || is_store_up && pending.tries >= 3),
        _ => !has_caller,
    };
    match is_passing {
        true => jitter.retry(silo, pending, Some(kind.clone()), None),
        false => {
            let Pending { request, place, .. } = pending;
            let outbox = request.receipt().map(|_| site.outbox.clone());
            request.fail(site, (kind.clone(), Outcome::DidNotRun));
            // Later ones wait for its dead letter, or a crash could run it again after them.
            if let Some(outbox) = outbox {
                site.outbox.spawn(async move {
                    outbox.flush().await;
                    drop(place);
                });
            }
        }
    }
}

/// Without an error, a grain has been let go too early.
async fn after_failed_commit(
    silo: &Silo,
    pending: Pending,
    error: Option<&StoreError>,
    jitter: Jitter,
) {
    let is_conflict =
        matches!(error, None | Some(StoreError::Conflict { .. } | StoreError::Fenced { .. }));
    let obstacle = error.map(|error| CallErrorKind::NotStored(error.to_string()));
    // Its shard may have moved, and another node has run it.
    let record = pending.request.receipt().filter(|_| is_conflict);
    if OptionFuture::from(record.map(|it| silo.outbox().has_record(it.key)))
        .await
        .is_some_and(|it| matches!(it, Ok(false)))
    {
        return pending.request.succeed(Box::new(()));
    }
    match obstacle {
        Some(kind) if !is_conflict && pending.request.deadline().is_some() => {
            pending.request.fail(&silo.hosts().site, (kind, Outcome::DidNotRun));
        }
        obstacle => jitter.retry(silo, pending, obstacle, None),
    }
}

/// Makes silos that have stood in each other's way come back at different times, and a round's transactions together.
#[derive(Clone, Copy)]
pub(super) struct Jitter(Instant, u32);

impl Jitter {
    pub(super) fn new() -> Self {
        Self(Instant::now(), RandomState::new().hash_one(()) as u32 % 256)
    }

    pub(super) fn retry(
        self,
        silo: &Silo,
        mut pending: Pending,
        obstacle: Option<CallErrorKind>,
        slow: Option<Grain>,
    ) {
        let pause =
            BACK_OFF.start().saturating_mul(1 << pending.tries.min(16)).min(*BACK_OFF.end());
        pending.not_before = Some(self.0 + pause * (256 + self.1) / 512);
        (pending.tries, pending.obstacle, pending.slow) =
            (pending.tries.saturating_add(1), obstacle, slow);
        silo.transactions().queue.put_back(pending);
    }
}
