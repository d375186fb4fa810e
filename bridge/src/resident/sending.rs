//! Where the messages of a turn or a hook go: into a ring, to queues on the host, or out of the
//! runtime. `sends.cuh` has the same rules for a GPU.

use warpgrain_kernels::runtime::cell::{self, Header, cells_for, cells_for_turns, words_for};
use warpgrain_kernels::runtime::launch::Span;

use super::failures::Failures;
use super::outputs::Outputs;
use super::shards::Shards;
use super::subscribers::Subscribers;
use crate::resident::batch::Run;
use crate::resident::plan::{Plan, Target};
use crate::resident::routing::version::{Route, Routes};
use crate::resident::{Durability, To};

/// A grain that sends.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub plan: &'a Plan,
    pub shards: &'a Shards,
    pub outputs: &'a Outputs,
    pub hosts: &'a Subscribers,
    pub failures: &'a Failures,
    /// The routing that its turn has seen.
    pub routes: &'a Routes,
    pub generation: usize,
    /// The `SENDER_FLAGS` of its messages.
    pub flags: u32,
}

/// The flags of a one-way message from the host, which may come of what the last run has left.
pub(crate) fn one_way_flags(is_recovered: bool) -> u32 {
    cell::ONE_WAY | if is_recovered { cell::RECOVERED } else { 0 }
}

/// The flags of what a grain of this type sends, in a turn whose message has the flags `cause`.
#[inline]
pub(crate) fn sent_flags(plan: &Plan, grain: usize, cause: u32) -> u32 {
    cell::ONE_WAY | plan.durability(grain).flags() | cause & cell::RECOVERED
}

impl Source<'_> {
    /// The header of a message in the grain's ring, if it goes there.
    #[inline]
    pub(crate) fn ring_header(&self, to: Target, words: &[u32]) -> Option<Header> {
        let (kind, target, cells) = match to {
            Target::Method(method) if self.leaves(method, words) => return None,
            Target::Method(method) => (cell::CALL, method as u32, 0),
            Target::Topic(topic) => {
                let span = self.span(topic);
                let cells = (self.on_device(span) > 0).then(|| cells_for_turns(span.count.into()));
                (cell::PUBLISH, topic, cells?)
            }
        };
        let cells = cells_for(words.len()).max(cells);
        Some(Header { kind, generation: self.generation, cells, flags: self.flags, target })
    }

    /// Whether a message becomes an output whatever the host's subscribers are.
    #[inline]
    pub(crate) fn exports(&self, to: Target, words: &[u32]) -> bool {
        match to {
            Target::Method(method) => self.leaves(method, words),
            Target::Topic(topic) => {
                let span = self.span(topic);
                self.exports_publishes() || span.hosts + self.on_device(span) < span.count
            }
        }
    }

    /// The host subscribers of a topic.
    #[inline]
    pub(crate) fn hosts(&self, topic: u32) -> impl Iterator<Item = u32> {
        let any = self.span(topic).hosts > 0;
        let routes = self.routes.of(topic).take_while(move |_| any);
        routes.filter(|route| route.kind == cell::ROUTE_HOST).map(|route| route.operand)
    }

    /// Does all with a message but put it in a ring. With `debited`, it has used its subscribers'
    /// credit.
    #[inline]
    pub(crate) fn send_beside_ring(&self, to: Target, words: &[u32], debited: bool) {
        let run = Run::one(self.generation, self.flags, words);
        match to {
            Target::Method(method) if self.leaves(method, words) => {
                self.outputs.send(To::Method(method), run);
            }
            Target::Method(_) => {}
            Target::Topic(topic) => {
                if self.span(topic).count == 0 && !self.exports_publishes() {
                    self.failures.count_unheard(1);
                }
                self.publish(topic, run, debited);
            }
        }
    }

    /// Gives publishes to all whom no ring reaches.
    pub(crate) fn publish(&self, topic: u32, run: Run<'_>, debited: bool) {
        let span = self.span(topic);
        if self.exports_publishes() && self.plan.has_outputs {
            self.outputs.send(To::Topic(self.plan.topic_number(topic)), run);
        }
        if self.on_device(span) == span.count {
            return;
        }
        for route in self.routes.of(topic) {
            if route.kind == cell::ROUTE_HOST {
                self.hosts.offer(route.operand, topic, run, debited);
            } else if self.plan.outlasts_receiver(self.flags, route.method) {
                self.export_for(route, run);
            }
        }
    }

    fn export_for(&self, route: &Route, run: Run<'_>) {
        let to = To::Method(route.method);
        if route.kind == cell::ROUTE_KEYED {
            return self.outputs.send(to, run);
        }
        let key = self.routes.key_at(route.operand);
        let key = &key[..self.plan.program.grain_of(route.method).key_words];
        let messages = run.iter().flat_map(|message| key.iter().chain(&message[route.key_words..]));
        self.outputs.send(to, Run { words: &Vec::from_iter(messages.copied()), ..run });
    }

    #[inline]
    fn leaves(&self, method: usize, key: &[u32]) -> bool {
        self.plan.outlasts_receiver(self.flags, method)
            || self.plan.in_shards && self.plan.program.methods[method].is_lined_up
            || !self.shards.owns_grains(&self.plan.program, method, key)
    }

    #[inline]
    fn exports_publishes(&self) -> bool {
        self.plan.in_shards || self.flags & cell::RECOVERED != 0
    }

    /// A node's turns see no subscription.
    #[inline]
    fn span(&self, topic: u32) -> Span {
        if self.plan.in_shards { Span::default() } else { self.routes.span(topic) }
    }

    /// How many of a topic's subscribers get the grain's publishes through its ring.
    #[inline]
    fn on_device(&self, span: Span) -> u16 {
        match Durability::of_flags(self.flags) {
            Durability::Durable => span.durables,
            _ => span.count - span.hosts,
        }
    }
}

/// Shows the method, key and argument of each turn that a message in a ring stands for.
pub(crate) fn for_each_turn(
    plan: &Plan,
    routes: &Routes,
    (header, words): (Header, &[u32]),
    mut show: impl FnMut(usize, &[u32], &[u32]),
) {
    let mut show = |method: usize, key: &[u32], argument: &[u32]| {
        let key = &key[..plan.program.grain_of(method).key_words];
        show(
            method,
            key,
            &argument[..words_for(plan.program.methods[method].handler.argument.size)],
        );
    };
    if header.kind == cell::CALL {
        let method = header.target as usize;
        return show(method, words, &words[plan.program.grain_of(method).key_words..]);
    }
    assert_eq!(header.kind, cell::PUBLISH);
    for route in routes.of(header.target) {
        if let Some(key) = routes.key(route, words)
            && !plan.outlasts_receiver(header.flags, route.method)
        {
            show(route.method, key, &words[route.key_words..]);
        }
    }
}
