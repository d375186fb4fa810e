//! Running a handler on the host, on states that the device does not have.

use std::sync::Arc;

use warpgrain_kernels::grain::{Destination, Fault, World};
use warpgrain_kernels::runtime::cell::words_for;

use super::batch::Run;
use super::executor::cpu::random_seed;
use super::hub::Hub;
use super::routing::version::SharedTables;
use super::{Batch, Runtime, To};
use crate::resident::plan::Target;

/// What a turn on the host has given and sent. Each message is a key and then an argument.
pub(crate) struct Ran {
    pub reply: Vec<u8>,
    pub sent: Vec<(Target, Vec<u32>)>,
}

/// A turn that fails leaves `state` as it was.
pub(crate) fn run(
    hub: &Arc<Hub>,
    method: usize,
    (key, argument): (&[u8], &[u8]),
    state: &mut [u8],
) -> Result<Ran, Fault> {
    let handler = &hub.program.methods[method].handler;
    let mut world = HostWorld { hub, key, sent: Vec::new() };
    let (tables, mut reply) = (hub.routing.tables(), vec![0; handler.reply.size]);
    let tables = SharedTables { program: &hub.program, tables: &tables, boards: &[] };
    (handler.run)(state, argument, &mut reply, &mut world, &tables)?;
    let sent = world.sent.into_iter().filter_map(|(to, words)| Some((to?, words))).collect();
    Ok(Ran { reply, sent })
}

impl Runtime {
    /// Runs a method or a transaction that neither deletes nor subscribes, on the copies that a
    /// [`Hold`](super::Hold) has given. Gives its reply and its messages.
    #[doc(hidden)]
    pub fn run_on_copies(
        &self,
        method: usize,
        message: (&[u8], &[u8]),
        states: &mut [u8],
    ) -> Result<(Vec<u8>, Vec<Batch>), Fault> {
        let hub = self.hub();
        let Ran { reply, sent } = run(hub, method, message, states)?;
        let mut batches = Vec::<Batch>::new();
        for (to, words) in sent {
            let to = match to {
                Target::Method(method) => To::Method(method),
                Target::Topic(id) => To::Topic(hub.plan.topic_number(id)),
            };
            if batches.last().is_none_or(|last| last.to != to) {
                batches.push(Batch::new(&hub.program, to));
            }
            batches.last_mut().expect("there is one now").extend(Run::one(0, 0, &words));
        }
        Ok((reply, batches))
    }
}

struct HostWorld<'a> {
    hub: &'a Hub,
    key: &'a [u8],
    sent: Vec<(Option<Target>, Vec<u32>)>,
}

impl World for HostWorld<'_> {
    fn key(&self) -> &[u8] {
        self.key
    }

    fn now(&self) -> u64 {
        self.hub.now()
    }

    fn wish(&mut self, topic: &Destination, method: &Destination, is_wanted: bool) {
        let hub = self.hub;
        hub.program.wish(self, topic, method, is_wanted);
    }

    fn new_key(&mut self) -> [u8; 16] {
        random_seed().key(0)
    }

    fn delete(&mut self) {
        unreachable!("a handler that deletes is not run on the host")
    }

    fn send(&mut self, to: &Destination, key: usize, message: usize) -> (&mut [u8], &mut [u8]) {
        let (key, last) = (words_for(key), self.sent.len());
        self.sent.push((self.hub.plan.target_of(to), vec![0; key + words_for(message)]));
        bytemuck::cast_slice_mut(&mut self.sent[last].1).split_at_mut(4 * key)
    }
}
