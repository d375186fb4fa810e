//! Sending a batch: each message goes its way, or is held.

use std::collections::btree_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Waker};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::{Level, Span};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::op::{Gathering, Op, Room, Slice};
use super::remarks::{Awaited, is_for_host_grains};
use super::{Link, Routes, Way};
use crate::cluster::Node;
use crate::cluster::limits::{CALL_WEIGHT, MOST_IN_FLIGHT};
use crate::cluster::membership::{NodeId, SHARDS};
use crate::cluster::observed::sample_forwarded;
use crate::envelope::Kind;
use crate::host::Caller;
use crate::router::{Admission, Batch, Callee, Chore, Gathered, Run, Source, Verb};
use crate::time::Deadline;

/// The rest of some work that has been admitted on this node.
pub type Rest = BoxFuture<'static, ()>;

impl Node {
    /// Sends a batch at once. It goes on if the future is dropped, and `settle` reports its failures.
    pub fn send(
        self: &Arc<Self>,
        mut batch: Batch,
        source: Source,
    ) -> impl Future<Output = Gathered> + Send + use<> {
        let (total, (caller, gathered)) = (batch.len(), oneshot::channel());
        let mut shards = Vec::with_capacity(total);
        for run in batch.runs() {
            shards
                .extend(run.iter().map(|(key, _)| run.callee.shard(key).unwrap_or(SHARDS) as u16));
        }
        let (number, mut span) = (self.next_op.fetch_add(1, Relaxed), Span::none());
        if tracing::enabled!(Level::DEBUG) {
            batch.terms.hop = RandomState::new().hash_one(number);
            span = tracing::debug_span!("forward", hop = batch.terms.hop);
        }
        let has_host_calls = batch.runs().any(|it| is_for_host_grains(&it));
        let is_ordered = |it: &Callee| {
            matches!(it.verb, Verb::Call | Verb::Accept | Verb::CallAll | Verb::Queue { .. })
        };
        let turn = self.hosts.caller().filter(|_| batch.callees.iter().any(is_ordered));
        let sender_stays = turn.as_ref().and_then(Caller::hold_shard);
        let turn = turn.filter(|_| has_host_calls);
        if has_host_calls {
            batch.terms.call = self.new_number() ^ u64::from(turn.is_none());
        }
        batch.terms.from_turn = source.from_turn;
        let of_turn = source.cause.as_ref().filter(|_| source.from_turn);
        batch.terms.after = of_turn.map_or(0, |cause| self.cuts.cut_before(cause));
        batch.terms.recovered |= crate::host::in_recovered_turn();
        batch.terms.claims = total == 1 && batch.callees.len() == 1;
        let room = Room(self.in_flight.clone(), CALL_WEIGHT + batch.weight());
        let is_refused = room.0.fetch_add(room.1, SeqCst) > MOST_IN_FLIGHT && !batch.is_of_step();
        if self.is_dozing.load(SeqCst) {
            self.wake.notify_one();
        }
        let Source { deadline, cause, from_turn, sender } = source;
        let follows =
            if crate::host::outgoing::holds_sends() { self.written.load(SeqCst) } else { 0 };
        let caller = Some((caller, cause.as_ref().map(|_| self.hosts.site.clone())));
        let gathering = Gathering { left: total, pieces: Vec::new(), cause, caller, sender_stays };
        let gathering = Mutex::new(gathering);
        let op = Op {
            node: Arc::downgrade(self),
            number,
            batch,
            shards,
            deadline,
            from_turn,
            sender,
            follows,
            _span: span,
            _room: room,
            gathering,
        };
        let slice = Slice { op: Arc::new(op), messages: (0..total as u32).collect() };
        let sent = turn.map(|turn| (turn, Arc::downgrade(&slice.op)));
        let awaited = has_host_calls.then(|| Awaited(Arc::downgrade(&slice.op)));
        if total == 0 {
            slice.end(Default::default());
        } else if is_refused {
            slice.fail(CallErrorKind::Overloaded(Overload::Waiting), Outcome::DidNotRun);
        } else {
            let rest = self.dispatch(&self.routes.read(), slice);
            rest.into_iter().for_each(|rest| self.finish(rest));
        }
        if let Some((turn, op)) = sent {
            turn.has_routed(op);
        }
        async move {
            let _awaited = awaited;
            gathered.await.ok().and_then(|mut unheard| unheard.0.take()).unwrap_or_else(|| {
                let error = CallError::new(CallErrorKind::ShutDown, Outcome::MayHaveRun, "a call");
                Gathered::failed(total, error)
            })
        }
    }

    /// Runs `rest` to its end. A quick turn has ended already, which spares a change of threads.
    pub fn finish(&self, mut rest: Rest) {
        let _runtime = self.tasks.enter();
        if rest.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.tasks.spawn(rest);
        }
    }

    pub(super) fn dispatch(&self, routes: &Routes, slice: Slice) -> Option<Rest> {
        if routes.stopped {
            slice.fail(CallErrorKind::ShutDown, Outcome::DidNotRun);
            return None;
        }
        let (serves, Slice { op, messages }) = (routes.serving(), slice);
        let (mut here, mut held, mut cut_off) = (Vec::new(), Vec::new(), Vec::new());
        let mut away: Vec<(&Arc<Link>, Vec<u32>)> = Vec::new();
        let (mut runs, mut run) = (op.batch.runs(), None);
        for message in messages {
            let shard = usize::from(op.shards[message as usize]);
            let link = match routes.ways.get(shard) {
                Some(Way::To(link)) => Ok(link),
                Some(Way::Here) if serves(shard) => Err(&mut here),
                Some(_) => Err(&mut held),
                None => {
                    let has = |run: &Run<'_>| run.messages.end > message as usize;
                    run = run.filter(has).or_else(|| runs.find(has));
                    match run.as_ref().map(|run| run.callee.verb) {
                        Some(
                            Verb::Chore(node, _)
                            | Verb::Queue { node: Some(node), .. }
                            | Verb::Room { node: Some(node), .. }
                            | Verb::Release { node: Some(node) },
                        ) if Some(node) != routes.view.me => {
                            routes.links.get(&node).ok_or(&mut cut_off)
                        }
                        _ => Err(&mut here),
                    }
                }
            };
            match link {
                Ok(link) => match away.iter_mut().find(|(known, _)| Arc::ptr_eq(known, link)) {
                    Some((_, messages)) => messages.push(message),
                    None => away.push((link, vec![message])),
                },
                Err(list) => list.push(message),
            }
        }

        let slice = |messages| Slice { op: op.clone(), messages };
        if op.from_turn && op.batch.terms.after == 0 && !(away.is_empty() && held.is_empty()) {
            self.sent_by_turns.fetch_add(1, SeqCst);
        }
        away.iter().for_each(|(_, messages)| {
            sample_forwarded(&self.hosts.site, &self.catalog, &op.batch, messages)
        });
        away.into_iter().for_each(|(link, messages)| link.send(slice(messages)));
        if !held.is_empty() {
            self.hold(slice(held));
        }
        if !cut_off.is_empty() {
            let why = CallErrorKind::Unreachable("one of the nodes cannot be reached".to_owned());
            slice(cut_off).fail(why, Outcome::DidNotRun);
        }
        (!here.is_empty()).then(|| self.serve_own(routes, slice(here)))
    }

    fn serve_own(&self, routes: &Routes, slice: Slice) -> Rest {
        let op = &slice.op;
        let batch = slice.batch();
        let cause = op.gathering.lock().cause.clone();
        let admission = Admission {
            routes: Some(routes),
            deadline: op.deadline,
            sender: op.sender.as_ref().unwrap_or(&self.router().sender),
            cause,
        };
        let served = self.router().serve(&batch, &admission);
        Box::pin(async move { slice.end(served.await) })
    }

    pub(super) fn hold(&self, slice: Slice) {
        if slice.op.batch.callees.iter().any(|it| it.verb == Verb::Hold) {
            // Its round may have grains that the move waits for.
            let why =
                CallErrorKind::Unreachable("the shard of one of its grains is moving".to_owned());
            return slice.fail(why, Outcome::DidNotRun);
        }
        match self.held.lock().entry(slice.op.number) {
            Entry::Vacant(entry) => drop(entry.insert(slice)),
            Entry::Occupied(mut entry) => {
                entry.get_mut().messages.extend(slice.messages);
                entry.get_mut().messages.sort();
            }
        }
    }

    /// Gives each of these nodes a chore. No `settle` waits for it.
    pub fn tell(
        self: &Arc<Self>,
        nodes: &[NodeId],
        chore: Chore,
        deadline: Deadline,
    ) -> impl Future<Output = Gathered> + Send + use<> {
        self.tell_with(nodes, (chore, &[]), deadline)
    }

    pub(in crate::cluster) fn tell_with(
        self: &Arc<Self>,
        nodes: &[NodeId],
        (chore, argument): (Chore, &[u8]),
        deadline: Deadline,
    ) -> impl Future<Output = Gathered> + Send + use<> {
        let mut batch = Batch::default();
        let argument = batch.add_argument(argument);
        for (place, &node) in nodes.iter().enumerate() {
            batch.callees.push(Callee::new(
                Verb::Chore(node, chore),
                Kind::Host,
                format!("node {node}"),
            ));
            batch.add(place, &[], argument);
        }
        self.send(batch, Source::aside(deadline))
    }
}
