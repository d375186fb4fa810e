//! Takes transactions from their sender to the queue.

use std::fmt::Debug;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Either, OptionFuture, ready, select};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use warpgrain_bridge::resident::{Cause, Sender};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::definition::Definition;
use super::limits::{LAST_WORD, MOST_WAITING};
use super::order::stand_in_for_stored;
use super::queue::Place;
use super::request::{Caller, Order, Request};
use crate::envelope::Kind;
use crate::filter::Passage;
use crate::host::outgoing::{self, Route};
use crate::host::{CallingTurn, in_recovered_turn};
use crate::silo::Silo;
use crate::time::Deadline;
use crate::value::Payload;

pub type Reply = BoxFuture<'static, Result<Payload, CallError>>;

/// What the sender waits for.
#[derive(Clone)]
pub enum Wants {
    /// With an id, if the call has one.
    Reply(Option<Arc<str>>),
    /// Only that it is accepted.
    Nothing,
}

pub fn refusal(definition: &Definition, kind: CallErrorKind) -> CallError {
    CallError::new(kind, Outcome::DidNotRun, definition.name)
}

/// Why this sender cannot send a transaction now, if it cannot.
pub fn obstacle(silo: &Silo, order: &Order, wants: &Wants) -> Option<CallErrorKind> {
    let types = &silo.transactions().definitions.types;
    match wants {
        Wants::Nothing => silo.refusal_of_sends(),
        Wants::Reply(_) => order.grains().find_map(|(place, key)| {
            silo.refusal_of_call(|| Route::Grain(types[place].id, key.to_vec()))
        }),
    }
}

/// The filters that a sender's transaction passes, if there are any.
pub fn passage(silo: &Silo, definition: &Definition, wants: &Wants) -> Option<Passage> {
    let types = &silo.transactions().definitions.types;
    let grains = definition.grains.iter().map(|&(place, _)| (types[place].kind(), types[place].id));
    let mut passage = Passage::to_all(silo, (definition.first, definition.name), grains)?;
    if let Wants::Nothing = wants {
        passage.afterwards = Outcome::MayHaveRun;
    }
    Some(passage)
}

/// Keeps a one-way transaction for the commit of the running turn.
pub fn hold<K: Clone + Debug + Send + Sync + 'static, A: Send + 'static>(
    silo: &Silo,
    order: Order,
    message: (K, A),
) -> Result<(), CallErrorKind> {
    if order.repeats_grain() {
        return Err(CallErrorKind::SameGrain);
    } else if !outgoing::holds_sends_for(silo.outbox()) {
        let why = "a durable turn can start a transaction only in its own silo; call a grain of the other";
        return Err(CallErrorKind::Unsupported(why.to_owned()));
    }
    let types = &silo.transactions().definitions.types;
    let routes = order.grains().map(|(place, key)| Route::Grain(types[place].id, key.to_vec()));
    let (envelope, to) = (order.envelope(), types[order.definition.grains[0].0].durability);
    match passage(silo, &order.definition, &Wants::Nothing) {
        Some(passage) => passage.hold(routes, message, (envelope, to)),
        None => outgoing::hold_all(routes, |packing| packing.add(&envelope, to)),
    }
}

/// What the transactions of one call share.
#[derive(Clone)]
struct Source {
    silo: Silo,
    wants: Wants,
    cause: Cause,
    recovered: bool,
    deadline: Deadline,
    turn: Option<CallingTurn>,
    follows: bool,
}

/// Queues transactions of one definition, in order. `encode` gives each one's order.
pub fn submit<K: Clone + Debug + Send + Sync + 'static, A: Send + 'static>(
    silo: &Silo,
    definition: &Definition,
    messages: Vec<(K, A)>,
    wants: Wants,
    encode: impl Fn(&K, &A) -> Result<Order, CallErrorKind> + Send + Sync + 'static,
) -> Vec<Reply> {
    let (site, unfinished) = (&silo.hosts().site, &silo.terms().unfinished);
    let (definitions, queue) = (&site.transactions.definitions, &site.transactions.queue);
    let source = Source {
        silo: silo.own(),
        wants,
        cause: site.cause_of_turn().unwrap_or_else(|| site.runtime.cause()),
        recovered: in_recovered_turn(),
        deadline: silo.terms().deadline(),
        turn: CallingTurn::now(),
        follows: outgoing::holds_sends(),
    };
    let (sender, is_full) = (unfinished.sender(), queue.len() + messages.len() > MOST_WAITING);
    let reserve = |(keys, argument): &(K, A)| {
        let order = encode(keys, argument).map_err(|kind| refusal(definition, kind))?;
        let refused = obstacle(silo, &order, &source.wants)
            .or(order.repeats_grain().then_some(CallErrorKind::SameGrain))
            .or(is_full.then_some(CallErrorKind::Overloaded(Overload::Waiting)));
        let (request, reply) = source.request(order);
        if let Some(kind) = refused.or_else(|| request.cycle(definitions)) {
            return Err(request.order.error(definitions, (kind, Outcome::DidNotRun)));
        }
        let tokens = request.order.tokens(definitions, sender);
        if source.follows {
            stand_in_for_stored(site, silo.terms(), &request.order.named(definitions), &tokens);
        }
        Ok((queue.reserve(tokens, Some(unfinished)), request, reply))
    };
    let reserved = Vec::from_iter(messages.iter().map(reserve));
    let has_residents = definition
        .grains
        .iter()
        .any(|&(place, _)| definitions.types[place].kind() == Kind::Resident);
    match passage(silo, definition, &source.wants) {
        Some(passage) => {
            source.filter(passage, messages.into_iter().zip(reserved), has_residents, encode)
        }
        None => source.fill(reserved, silo.used_sender().filter(|_| has_residents)),
    }
}

type Reserved = Result<(Place, Request, Reply), CallError>;

impl Source {
    fn request(&self, order: Order) -> (Request, Reply) {
        let (cause, recovered) = (self.cause.clone(), self.recovered);
        let Wants::Reply(id) = &self.wants else {
            let request =
                Request { order, id: None, cause, recovered, caller: Caller::Nobody(None) };
            return (request, Box::pin(ready(Ok(Box::new(()) as Payload))));
        };
        let (reply, mut outcome) = oneshot::channel();
        let (clock, deadline, name) =
            (self.silo.hosts().site.clock.clone(), self.deadline, order.definition.name);
        let outcome = async move {
            let kind = match outcome.try_recv() {
                Ok(outcome) => return outcome,
                Err(oneshot::error::TryRecvError::Closed) => CallErrorKind::ShutDown,
                Err(oneshot::error::TryRecvError::Empty) => {
                    match select(outcome, clock.sleep_until(deadline.at + LAST_WORD)).await {
                        Either::Left((Ok(outcome), _)) => return outcome,
                        Either::Left((Err(_), _)) => CallErrorKind::ShutDown,
                        Either::Right(_) => CallErrorKind::Timeout(deadline.allowed),
                    }
                }
            };
            Err(CallError::new(kind, Outcome::MayHaveRun, name))
        };
        let caller =
            Caller::Waits { reply, deadline, turn: self.turn.clone(), follows: self.follows };
        (Request { order, id: id.clone(), cause, recovered, caller }, Box::pin(outcome))
    }

    /// Waits until the device has read what the sender has put into a lane before, or the callers have gone.
    fn after_lane(&self, lane: Option<Sender>) -> impl Future<Output = ()> + use<> {
        let deadline = matches!(self.wants, Wants::Reply(_)).then_some(self.deadline.at);
        async move {
            let Some(lane) = lane else { return };
            tokio::select! {
                _ = lane.all_read() => {}
                Some(()) = OptionFuture::from(deadline.map(|at| tokio::time::sleep_until(at.into()))) => {}
            }
        }
    }

    fn fill(&self, reserved: Vec<Reserved>, lane: Option<Sender>) -> Vec<Reply> {
        let mut places = Vec::with_capacity(reserved.len());
        let reply = |reserved| match reserved {
            Ok((place, request, reply)) => {
                places.push((place, request));
                reply
            }
            Err(refusal) => ready(Err(refusal)).boxed(),
        };
        let replies = reserved.into_iter().map(reply).collect();
        let fill =
            move || places.into_iter().for_each(|(place, request): (Place, _)| place.fill(request));
        match lane {
            Some(_) => drop(self.silo.outbox().spawn(self.after_lane(lane).map(|()| fill()))),
            None => fill(),
        }
        replies
    }

    fn filter<K: Clone + Debug + Send + Sync + 'static, A: Send + 'static>(
        self,
        passage: Passage,
        messages: impl Iterator<Item = ((K, A), Reserved)>,
        has_residents: bool,
        encode: impl Fn(&K, &A) -> Result<Order, CallErrorKind> + Send + Sync + 'static,
    ) -> Vec<Reply> {
        let (mut places, mut passing, mut tellers, mut replies) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::<Reply>::new());
        for (message, reserved) in messages {
            let Ok((place, request, _)) =
                reserved.inspect_err(|refusal| replies.push(ready(Err(refusal.clone())).boxed()))
            else {
                continue;
            };
            let ((tell, told), name) = (oneshot::channel(), request.order.definition.name);
            let stopped =
                move |_| Err(CallError::new(CallErrorKind::ShutDown, Outcome::MayHaveRun, name));
            replies.push(told.map(move |told| told.unwrap_or_else(stopped)).boxed());
            places.push((place, request.order.definition));
            passing.push(message);
            tellers.push(tell);
        }
        let (site, places) =
            (self.silo.hosts().site.clone(), Mutex::new(places.into_iter().enumerate()));
        // The filters decide in order, so those before a message that passes have been refused.
        let passed = passage.start(passing, move |lane, index, keys, argument| {
            let (_, (place, definition)) =
                places.lock().find(|it| it.0 == index).expect("each passes once");
            let request = encode(&keys, &argument).map(|order| self.request(order));
            let (request, reply) = match request {
                Ok(request) => request,
                Err(kind) => return ready(Err(refusal(&definition, kind))).boxed(),
            };
            self.fill(vec![Ok((place, request, reply))], has_residents.then(|| lane.clone()))
                .remove(0)
        });
        site.clock.runtime().clone().spawn(async move {
            for (tell, outcome) in tellers.into_iter().zip(passed.await) {
                if let Err(Err(unheard)) = tell.send(outcome) {
                    site.report(unheard);
                }
            }
        });
        replies
    }
}
