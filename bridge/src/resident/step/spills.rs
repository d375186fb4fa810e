//! The envelopes that the host orders and delivers.

use std::collections::HashMap;
use std::sync::Arc;

use warpgrain_kernels::runtime::cell::{self, words_for};
use warpgrain_kernels::runtime::merge_run;

use super::sweep::sweep;
use crate::resident::answer::Answer;
use crate::resident::batch::Run;
use crate::resident::executor::event::{self, Sender};
use crate::resident::hub::Hub;
use crate::resident::lane::Request;
use crate::resident::memory::home::new_sender;
use crate::resident::part::Part;
use crate::resident::sending::sent_flags;
use crate::resident::subscribers::{Queue, Subscribers};
use crate::resident::{Loss, To};
use crate::{CallErrorKind, Outcome};

/// Whom an envelope that the host delivers is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SpillTarget {
    Grain {
        method: usize,
    },
    Host {
        topic: u32,
        subscriber: u32,
    },
    /// A publish of a runtime that has shards, whose turns see no subscription.
    Output {
        topic: u32,
    },
    /// All grains of the method's type.
    All {
        method: usize,
    },
    /// An offer.
    Board {
        board: usize,
    },
}

/// An envelope that the host delivers. It sorts as envelopes are ordered.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spill {
    pub(super) grain: usize,
    /// Its most significant word first.
    pub(super) key: Vec<u32>,
    /// Its place among its sender's, and then among the copies that the host has made of one publish.
    pub(super) sequence: [u32; 2],
    pub(super) to: SpillTarget,
    pub(super) message: Vec<u32>,
}

impl Spill {
    pub(crate) fn new(from: &Sender<'_>, to: SpillTarget, message: &[u32]) -> Self {
        let key = from.key.iter().rev().copied().collect();
        Self { grain: from.grain, key, sequence: [from.sequence, 0], to, message: message.to_vec() }
    }

    pub(super) fn run(&self, hub: &Hub, generation: usize, words: usize) -> Run<'_> {
        Run::one(generation, sent_flags(&hub.plan, self.grain, 0), &self.message[..words])
    }

    /// Readdresses an envelope for one grain behind a queue, so that it is ordered among that
    /// grain's other envelopes, and never dropped.
    pub(super) fn pass_queue(&mut self, hosts: &Subscribers) {
        if let SpillTarget::Host { subscriber, .. } = self.to
            && let Some(queue) = hosts.get(subscriber)
            && let Some(feed) = queue.feed()
            && let To::Method(method) = feed.target()
        {
            (self.to, self.message) = (SpillTarget::Grain { method }, feed.message(&self.message));
        }
    }
}

/// A method, and a key and an argument for it.
pub(super) type Message = (usize, Vec<u32>);

/// The queues that have been given envelopes, by their ids.
pub(super) type Served = HashMap<u32, Arc<Queue>>;

/// Merges so many arguments for a grain into the first. One that cannot be merged fails.
pub(crate) fn merge_messages(
    hub: &Arc<Hub>,
    (method, key): (usize, &[u32]),
    (generation, flags): (usize, u32),
    (arguments, count): (&mut [u32], usize),
) {
    let handler = &hub.program.methods[method].handler;
    let (merge, words) =
        (handler.merge.expect("the method combines"), words_for(handler.argument.size));
    merge_run(count, |first, other| {
        let (before, rest) = arguments.split_at_mut(other * words);
        if let Err(fault) = (merge.run)(
            bytemuck::cast_slice_mut(&mut before[first * words..]),
            bytemuck::cast_slice(rest),
        ) {
            let (message, failure) =
                ([key, &rest[..words]].concat(), (CallErrorKind::Failed(fault), Outcome::Ran));
            event::fail(
                hub,
                method,
                Run::one(generation, flags, &message),
                failure,
                Answer::Nobody,
            );
        }
    });
}

/// Makes one message of each run of a receiver's that combine.
fn merged(hub: &Arc<Hub>, mut messages: Vec<Message>, round: (usize, u32)) -> Vec<Message> {
    let program = &hub.program;
    let key_words = |method: usize| program.grain_of(method).key_words;
    let by_receiver = |(a, first): &Message, (b, second): &Message| {
        (program.methods[*a].grain, &first[..key_words(*a)])
            .cmp(&(program.methods[*b].grain, &second[..key_words(*b)]))
    };
    messages.sort_by(by_receiver);
    let is_same_run = |a: &Message, b: &Message| {
        a.0 == b.0 && program.methods[a.0].handler.combines() && by_receiver(a, b).is_eq()
    };
    let merge = |run: &mut [Message]| {
        let (method, start) = (run[0].0, key_words(run[0].0));
        if run.len() > 1 {
            let mut arguments = Vec::from_iter(run.iter().flat_map(|it| &it.1[start..]).copied());
            let count = run.len();
            let (key, first) = run[0].1.split_at_mut(start);
            merge_messages(hub, (method, key), round, (&mut arguments, count));
            first.copy_from_slice(&arguments[..first.len()]);
        }
        (method, std::mem::take(&mut run[0].1))
    };
    messages.chunk_by_mut(is_same_run).map(merge).collect()
}

/// Runs messages in order through a lane, and gives their failures.
pub(super) async fn call_in_order(
    hub: &Arc<Hub>,
    messages: &[Message],
    (generation, flags): (usize, u32),
) -> Vec<Part> {
    let (port, sender, mut parts) = (hub.port(0), new_sender(), Vec::new());
    let send = |run: &[Message]| {
        let request = Request::new(cell::CALL, run[0].0 as u32, run[0].1.len(), 0);
        let request = Request { sender, ..request.in_generation(generation, flags) };
        port.submit_each(request, run.len(), |index| &run[index].1)
    };
    for pending in Vec::from_iter(messages.chunk_by(|a, b| a.0 == b.0).map(send)) {
        parts.extend(pending.await.into_parts().filter(|part| part.reply.is_err()));
    }
    parts
}

/// Delivers a round's spills, with the generation and the flags of its turns, and gives their failures.
pub(super) async fn deliver(
    hub: &Arc<Hub>,
    mut spills: Vec<Spill>,
    (generation, flags): (usize, u32),
    served: &mut Served,
) -> Result<Vec<Part>, CallErrorKind> {
    spills.sort_unstable();
    let (mut to_grains, mut to_hosts) = (Vec::new(), Vec::new());
    for spill in spills {
        match spill.to {
            SpillTarget::Grain { method } => to_grains.push((method, spill.message)),
            _ => to_hosts.push(spill),
        }
    }
    if hub.program.combines() {
        to_grains = merged(hub, to_grains, (generation, flags));
    }
    let mut parts = call_in_order(hub, &to_grains, (generation, flags)).await;

    for spill in to_hosts {
        let (topic, subscriber) = match spill.to {
            SpillTarget::Host { topic, subscriber } => (topic, subscriber),
            SpillTarget::Grain { .. } | SpillTarget::Board { .. } => {
                unreachable!("{:?} is no subscriber", spill.to)
            }
            SpillTarget::All { method } => {
                parts.extend(sweep(hub, method, &spill.message, generation, flags).await?.parts);
                continue;
            }
            SpillTarget::Output { topic } => {
                let run = spill.run(hub, generation, spill.message.len());
                let run = Run { flags: run.flags | cell::STEP, ..run };
                hub.outputs.send(To::Topic(hub.plan.topic_number(topic)), run);
                continue;
            }
        };
        let Some(queue) = hub.hosts.get(subscriber) else {
            hub.failures.lose(Loss::Undeliverable(hub.routing.names.of(topic)), 1);
            continue;
        };
        if let Some(feed) = queue.feed()
            && let To::All(method) = feed.target()
        {
            let argument = feed.message(&spill.message);
            parts.extend(sweep(hub, method, &argument, generation, flags).await?.parts);
        } else {
            queue.offer(&hub.hosts, topic, spill.run(hub, generation, queue.stride()), false);
            served.insert(subscriber, queue);
        }
    }
    Ok(parts)
}
