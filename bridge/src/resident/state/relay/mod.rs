//! Messages between grains that pass through the host: those of durable grains, until their turns
//! are stored; those of hooks; and those for all grains of a type that a restart delivers again.
//!
//! A message stays here until the device has read it, so that every cut finds it in one place.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::Notify;
use warpgrain_kernels::runtime::cell::{self, cells_for_turns};

use super::embargo::Embargo;
use crate::resident::hub::Hub;
use crate::resident::lane::{Request, Until};
use crate::resident::limits::{LATE_WINDOW, MAX_HELD};
use crate::resident::memory::Shared;
use crate::resident::settle::Cause;
use crate::resident::snapshot::Target;
use crate::resident::sweep;

pub(in crate::resident) struct Relay {
    messages: Mutex<Messages>,
    /// Shut while there are too many.
    gate: Shared,
    released: Notify,
    /// What takes its place in a step.
    pub embargo: Embargo,
}

#[derive(Default)]
struct Messages {
    queue: VecDeque<Message>,
    /// The last cut that is stored.
    stored: u64,
    /// In a cluster, those that leave with the next cut, and how many they will become.
    post: (Vec<Message>, usize),
    /// Whether the cluster's store has no room for more.
    refuses: bool,
}

impl Messages {
    fn count(&self) -> usize {
        self.queue.len() + self.post.1
    }
}

struct Message {
    target: Target,
    words: Vec<u32>,
    /// The cut that must be stored first: 0 for none, and `NEXT_CUT` until one has it.
    after: u64,
    cause: Cause,
}

const NEXT_CUT: u64 = u64::MAX;

impl Relay {
    pub(in crate::resident) fn new(gates: &Shared) -> Self {
        let at = 8 * cell::DEFERRAL_GATE as usize;
        let (messages, released, embargo) = Default::default();
        Self { messages, gate: gates.part(at..at + 8), released, embargo }
    }

    /// Takes a message. With `waits`, it goes on once the next cut is stored.
    pub(in crate::resident) fn push(
        &self,
        hub: &Arc<Hub>,
        target: Target,
        words: &[u32],
        epoch: usize,
        waits: bool,
    ) {
        let (words, after) = (words.to_vec(), if waits { NEXT_CUT } else { 0 });
        let mut messages = self.messages.lock();
        messages.queue.push_back(Message {
            target,
            words,
            after,
            cause: hub.epochs.cause_in(epoch),
        });
        self.set_gate(&messages);
        drop(messages);
        if waits {
            hub.commits.want();
        } else {
            self.released.notify_one();
        }
    }

    fn set_gate(&self, messages: &Messages) {
        let has_room = messages.count() < MAX_HELD && !messages.refuses;
        let mode = if has_room { cell::GATE_OPEN } else { cell::GATE_REFUSES };
        self.gate[0].store(u64::from(mode) << 32, Relaxed);
    }

    /// Shows every message to a cut, which those that wait for the next one now wait for.
    pub(super) fn cut(&self, number: u64, mut show: impl FnMut(Target, &[u32])) {
        for message in &mut self.messages.lock().queue {
            message.after = message.after.min(number);
            show(message.target, &message.words);
        }
    }

    pub(super) fn release(&self, cut: u64) {
        let mut messages = self.messages.lock();
        messages.stored = messages.stored.max(cut);
        self.released.notify_one();
    }

    pub(in crate::resident) fn clear(&self) {
        self.embargo.clear();
        let mut messages = self.messages.lock();
        messages.queue.clear();
        messages.post = Default::default();
        self.set_gate(&messages);
    }

    /// The target of the first message, if it may go on.
    fn next(&self) -> Option<Target> {
        let messages = self.messages.lock();
        messages.queue.front().filter(|it| it.after <= messages.stored).map(|it| it.target)
    }

    /// Takes up to `most` messages that may go on, as long as they are for `target` and one epoch.
    fn take(&self, target: Target, most: usize) -> Vec<Message> {
        let mut messages = self.messages.lock();
        let (stored, epoch) = (messages.stored, messages.queue.front().map(|it| it.cause.epoch()));
        let alike = |it: &&Message| {
            it.after <= stored && (it.target, Some(it.cause.epoch())) == (target, epoch)
        };
        let count = messages.queue.iter().take(most).take_while(alike).count();
        let taken = messages.queue.drain(..count).collect();
        self.set_gate(&messages);
        taken
    }

    /// Passes messages on as they are released.
    pub(in crate::resident) async fn run(hub: Arc<Hub>) {
        let relay = &hub.relay;
        loop {
            match relay.next() {
                None => relay.released.notified().await,
                Some(Target::All(_)) => {
                    // One hold of the lock for them all, so that no newer sweep comes between.
                    let _alone = hub.walks.lock().await;
                    while let Some(target @ Target::All(method)) = relay.next() {
                        for Message { words, cause, .. } in relay.take(target, 1) {
                            let swept = sweep::sweep(&hub, method, &words, cause.epoch(), 0).await;
                            swept
                                .into_iter()
                                .for_each(|swept| hub.failures.record_all(swept.parts));
                        }
                    }
                }
                Some(_) => relay.pass_on(&hub).await,
            }
        }
    }

    /// Sends a window of messages, and keeps cuts off until the device has read them.
    async fn pass_on(&self, hub: &Arc<Hub>) {
        let _uncut = hub.cuts.read().await;
        let (port, mut sender, mut sent, mut left) =
            (hub.port(0), None, Vec::new(), LATE_WINDOW / 2);
        while let Some(target) = self.next().filter(|_| left > 0) {
            let (kind, number, cells) = match target {
                Target::Method(method) => (cell::CALL, method as u32, 0),
                Target::Topic(id) => {
                    (cell::PUBLISH, id, cells_for_turns(hub.routing.matches_of(id)))
                }
                Target::All(_) => break,
            };
            let run = self.take(target, left);
            let Some(first) = run.first() else { break };
            let mut request = Request::new(kind, number, first.words.len(), 0)
                .in_epoch(first.cause.epoch(), cell::RELAYED);
            request.header.cells = request.header.cells.max(cells);
            (request.sender, request.until) = (*sender.get_or_insert(request.sender), Until::Read);
            left -= run.len();
            sent.push(port.submit_each(request, run.len(), |index| &run[index].words));
        }
        for pending in sent {
            pending.await;
        }
    }
}
