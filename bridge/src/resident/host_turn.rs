//! Running a handler on the host, on states that the device does not have.

use warpgrain_kernels::grain::{Destination, Fault, World};
use warpgrain_kernels::runtime::cell::words_for;

use super::plan::Plan;
use super::routing::Routing;
use super::routing::version::SharedTables;
use crate::resident::plan::Target;
use crate::resident::seed::random_seed;

/// What a turn on the host has given and sent. Each message is a key and then an argument.
pub(crate) struct Ran {
    pub reply: Vec<u8>,
    pub sent: Vec<(Target, Vec<u32>)>,
}

/// A turn that fails leaves `state` as it was.
pub(crate) fn run(
    (plan, routing): (&Plan, &Routing),
    method: usize,
    (key, argument): (&[u8], &[u8]),
    state: &mut [u8],
) -> Result<Ran, Fault> {
    let handler = &plan.program.methods[method].handler;
    let mut world = HostWorld { plan, key, sent: Vec::new() };
    let (tables, mut reply) = (routing.tables(), vec![0; handler.reply.size]);
    let tables = SharedTables { program: &plan.program, tables: &tables, boards: &[] };
    (handler.run)(state, argument, &mut reply, &mut world, &tables)?;
    let sent = world.sent.into_iter().filter_map(|(to, words)| Some((to?, words))).collect();
    Ok(Ran { reply, sent })
}

struct HostWorld<'a> {
    plan: &'a Plan,
    key: &'a [u8],
    sent: Vec<(Option<Target>, Vec<u32>)>,
}

impl World for HostWorld<'_> {
    fn key(&self) -> &[u8] {
        self.key
    }

    fn now(&self) -> u64 {
        self.plan.now()
    }

    fn wish(&mut self, topic: &Destination, method: &Destination, is_wanted: bool) {
        let plan = self.plan;
        plan.program.wish(self, topic, method, is_wanted);
    }

    fn new_key(&mut self) -> [u8; 16] {
        random_seed().key(0)
    }

    fn delete(&mut self) {
        unreachable!("a handler that deletes is not run on the host")
    }

    fn send(&mut self, to: &Destination, key: usize, message: usize) -> (&mut [u8], &mut [u8]) {
        let (key, last) = (words_for(key), self.sent.len());
        self.sent.push((self.plan.target_of(to), vec![0; key + words_for(message)]));
        bytemuck::cast_slice_mut(&mut self.sent[last].1).split_at_mut(4 * key)
    }
}
