//! Holds this silo's grains for a round, which any silo may coordinate.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{join_all, ready};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{timeout, timeout_at};
use warpgrain_bridge::resident::{Cause, Hold, Sender};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::definition::Place;
use super::limits::ANSWER_TIME;
use super::verdict::RoundId;
use crate::durable::outbox::{HostType, insist};
use crate::host::Loan;
use crate::router::{Admission, Outcomes, Router, Run, Served, garbled};
use crate::store::{Etag, Expect};
use crate::time::{Deadline, after};
use crate::value::portable;

/// The argument of a request for grains.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Terms {
    pub round: RoundId,
    pub patience: Duration,
    /// How long they are kept without a word from the coordinator.
    pub lease: Duration,
    /// Whether stored messages that this silo has yet to read must run first.
    pub follows: bool,
}

/// The answer for one grain.
pub struct Grant<'a> {
    pub node: Option<u64>,
    /// Tells the requests to one silo apart.
    pub request: u64,
    /// The epoch of its shard in a cluster, what its record must be, and its state; unless it was not to be had in time.
    pub held: Option<(u64, Expect, &'a [u8])>,
}

type Header = (Option<u64>, u64, Option<(u64, Option<u64>)>);

impl<'a> Grant<'a> {
    fn encode(&self) -> Vec<u8> {
        let etag = |expect| if let Expect::Etag(Etag(etag)) = expect { Some(etag) } else { None };
        let header: Header =
            (self.node, self.request, self.held.map(|(epoch, expect, _)| (epoch, etag(expect))));
        let header = portable::to_bytes(&header);
        [&[header.len() as u8][..], &header[..], self.held.map_or(&[][..], |held| held.2)].concat()
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first()?;
        let (header, state) = rest.split_at_checked(usize::from(*length))?;
        let (node, request, held): Header = portable::from_bytes(header)?;
        let held = held.map(|(epoch, etag)| {
            (epoch, etag.map_or(Expect::Absent, |it| Expect::Etag(Etag(it))), state)
        });
        Some(Self { node, request, held })
    }
}

#[derive(Default)]
pub struct Holders {
    rounds: Mutex<HashMap<RoundId, Holding>>,
    /// Locked while host grains are asked, so that all their mailboxes have the rounds in one order.
    asking: Mutex<()>,
    /// This silo's own rounds that may be stored, and whose new states it has not handed on yet.
    committing: watch::Sender<HashSet<RoundId>>,
}

impl Holders {
    /// Keeps this silo's grains for one of its own rounds until the result is dropped, however long that takes.
    pub(super) fn keep_for(&self, round: RoundId) -> impl Drop + use<'_> {
        struct Committing<'a>(&'a Holders, RoundId);

        impl Drop for Committing<'_> {
            fn drop(&mut self) {
                self.0.committing.send_if_modified(|rounds| rounds.remove(&self.1));
            }
        }

        self.committing.send_if_modified(|rounds| rounds.insert(round));
        Committing(self, round)
    }
}

/// The requests of one round.
struct Holding {
    /// Set to whether the store may have new states.
    released: watch::Sender<Option<bool>>,
    /// Each request that has kept its grains until then sends its number.
    kept: (mpsc::UnboundedSender<u64>, mpsc::UnboundedReceiver<u64>),
}

/// What keeps the grains of one request.
enum Kept {
    Nothing,
    Residents(#[expect(dead_code)] Hold),
    Hosts(Vec<oneshot::Sender<bool>>),
}

/// A grain's state and what its record must be, if it was to be had in time.
type State = Result<Option<(Expect, Vec<u8>)>, CallErrorKind>;

/// The shards of a request's grains, which stay on this node meanwhile.
struct Shards {
    node: Option<u64>,
    /// For each grain.
    epochs: Vec<u64>,
    are_owned: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Shards {
    #[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
    fn of(run: &Run<'_>, admission: &Admission<'_>) -> Self {
        #[cfg(feature = "cluster")]
        if let Some(routes) = admission.routes {
            let term = |(key, _)| {
                routes
                    .term(run.callee.address.kind.shard_of(key))
                    .cloned()
                    .expect("an open shard has a term")
            };
            let mut terms = Vec::from_iter(run.iter().map(term));
            let (epochs, stay) =
                (terms.iter().map(|term| term.epoch.number).collect(), routes.holds_for(run));
            terms.sort_unstable_by_key(|term| term.shard());
            terms.dedup_by_key(|term| term.shard());
            let are_owned = move || {
                let _stay = &stay;
                terms.iter().all(|term| term.has_lease())
            };
            return Self { node: routes.node(), epochs, are_owned: Box::new(are_owned) };
        }
        Self { node: None, epochs: vec![0; run.messages.len()], are_owned: Box::new(|| true) }
    }
}

impl Router {
    /// Stops the grains whose keys a run has, and answers with their states.
    pub(crate) fn hold(
        self: &Arc<Self>,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Result<Served, CallError> {
        let (site, callee, count) = (&self.hosts.site, run.callee.clone(), run.messages.len());
        let (outbox, transactions) = (site.outbox.clone(), &site.transactions);
        let place = transactions.definitions.to_hold(run.callee)?;
        let terms: Terms = run
            .iter()
            .next()
            .and_then(|(_, terms)| portable::from_bytes(terms))
            .ok_or_else(garbled)?;
        let keys = Vec::from_iter(run.iter().map(|(key, _)| key.to_vec()));
        if matches!(transactions.definitions.types[place].place, Place::Resident(grain) if keys.iter().any(|it| it.len() != grain.key.size))
        {
            return Err(callee.mismatch("has another size for the key"));
        }
        let (shards, request) = (Shards::of(run, admission), outbox.new_id());
        let (mut released, kept) = {
            let mut rounds = transactions.holders.rounds.lock();
            let new =
                || Holding { released: watch::Sender::new(None), kept: mpsc::unbounded_channel() };
            let holding = rounds.entry(terms.round).or_insert_with(new);
            (holding.released.subscribe(), holding.kept.0.clone())
        };
        let is_own = terms.round.0 == request.0;
        let lease = if is_own {
            terms.lease.saturating_add(self.hosts.settings.timeout)
        } else {
            terms.lease
        };
        let (router, sender, (answer, answered)) =
            (self.clone(), admission.sender.clone(), oneshot::channel());
        let (cause, own) =
            (admission.cause.clone().unwrap_or_else(|| site.runtime.cause()), callee.clone());
        site.outbox.spawn(async move {
            let (grains, states) = router.take_grains(place, &keys, terms, (&sender, &cause)).await;
            let grant = |(state, &epoch): (&State, _)| {
                let state =
                    state.as_ref().map_err(|kind| own.error(kind.clone(), Outcome::DidNotRun))?;
                let held = state.as_ref().map(|(expect, state)| (epoch, *expect, &state[..]));
                Ok(Grant { node: shards.node, request: request.1, held }.encode())
            };
            _ = answer.send(Outcomes::from_iter(states.iter().zip(&shards.epochs).map(grant)));
            drop(states);

            let word = timeout(lease, released.wait_for(Option::is_some).map(|word| *word.ok()?))
                .await
                .ok()
                .flatten();
            if word.is_none() {
                router.hosts.site.transactions.holders.rounds.lock().remove(&terms.round);
                insist(async || {
                    terms.round.decide(&outbox.store()?, router.hosts.site.time.now()).await
                })
                .await;
                // A reading of the store passes over what this silo is still committing.
                let mut committing = router.hosts.site.transactions.holders.committing.subscribe();
                _ = committing.wait_for(|rounds| !rounds.contains(&terms.round)).await;
            } else if (shards.are_owned)() {
                _ = kept.send(request.1);
            }
            let may_have_changed = word != Some(false);
            match grains {
                // A silo hands its own records on as it commits them.
                Kept::Residents(_) if may_have_changed && !(is_own && word.is_some()) => {
                    drop(kept);
                    insist(|| outbox.read()).await;
                }
                Kept::Hosts(loans) => {
                    loans.into_iter().for_each(|loan| _ = loan.send(may_have_changed))
                }
                Kept::Residents(_) | Kept::Nothing => {}
            }
            drop((shards, cause));
        });
        let stopped = move |_| {
            Outcomes::failed(count, callee.error(CallErrorKind::ShutDown, Outcome::DidNotRun))
        };
        Ok(answered.map(|answer| answer.unwrap_or_else(stopped)).boxed())
    }

    /// Lets a round's grains go on. Answers with the numbers of the requests whose grains have taken no turn until now.
    pub(crate) fn release(&self, run: &Run<'_>) -> Result<Served, CallError> {
        let said = run
            .iter()
            .next()
            .filter(|_| run.messages.len() == 1)
            .and_then(|(_, it)| portable::from_bytes(it));
        let (round, may_have_changed): (RoundId, bool) = said.ok_or_else(garbled)?;
        let answer = |requests: &Vec<u64>| Outcomes::from_iter([Ok(portable::to_bytes(requests))]);
        let holding = self.hosts.site.transactions.holders.rounds.lock().remove(&round);
        let Some(Holding { released, kept: (_, mut kept) }) = holding else {
            return Ok(ready(answer(&Vec::new())).boxed());
        };
        released.send_replace(Some(may_have_changed));
        Ok(Box::pin(async move {
            let mut requests = Vec::new();
            while kept.recv_many(&mut requests, usize::MAX).await > 0 {}
            answer(&requests)
        }))
    }

    async fn take_grains(
        &self,
        place: usize,
        keys: &[Vec<u8>],
        terms: Terms,
        (sender, cause): (&Sender, &Cause),
    ) -> (Kept, Vec<State>) {
        let (site, patience) = (&self.hosts.site, after(terms.patience));
        let all = |state| (Kept::Nothing, vec![state; keys.len()]);
        let own = &site.transactions.definitions.types[place].place;
        let earlier = async {
            if terms.follows {
                site.outbox.catch_up().await;
            }
            if let Place::Resident(_) = own { sender.all_read().await } else { Ok(()) }
        };
        match (timeout_at((patience + ANSWER_TIME / 2).into(), earlier).await, own) {
            (Err(_), _) => all(Ok(None)),
            (Ok(Err(kind)), _) => all(Err(kind)),
            (Ok(Ok(())), Place::Host(host)) => {
                self.borrow_hosts(host, keys, terms.patience, cause).await
            }
            (Ok(Ok(())), Place::Resident(_)) => {
                let keys = Vec::from_iter(keys.iter().map(Vec::as_slice));
                let patience = patience.max(Instant::now() + terms.patience / 2);
                match site.runtime.hold(place, &keys, [patience, patience + terms.lease / 4]).await
                {
                    Err(kind) => all(Err(kind)),
                    Ok(None) => all(Ok(None)),
                    Ok(Some((hold, states))) => {
                        let state = |state: Option<Box<[u8]>>| {
                            state.map(|state| (Expect::Any, state.into_vec()))
                        };
                        (
                            Kept::Residents(hold),
                            states.into_iter().map(|held| held.map(state)).collect(),
                        )
                    }
                }
            }
        }
    }

    async fn borrow_hosts(
        &self,
        host: &HostType,
        keys: &[Vec<u8>],
        patience: Duration,
        cause: &Cause,
    ) -> (Kept, Vec<State>) {
        let asked = {
            let _in_order = self.hosts.site.transactions.holders.asking.lock();
            let deadline = Deadline::after(patience);
            Vec::from_iter(
                keys.iter().map(|key| Loan::ask(&self.hosts, host, key, deadline, cause)),
            )
        };
        let mut loans = Vec::new();
        let state = |lent: Result<Option<_>, _>| {
            Ok(lent?.map(|(expect, record, back)| {
                loans.push(back);
                (expect, record)
            }))
        };
        let states = join_all(asked).await.into_iter().map(state).collect();
        (Kept::Hosts(loans), states)
    }
}
