//! A simulated node. Each step advances one of its tasks by one request or one answer.

use std::collections::VecDeque;
use std::time::Instant;

use super::database::{Message, Write};
use super::grains::{Reading, Turn};
use super::leases::Round;
use super::shards::Term;
use super::transactions::Transaction;
use super::{GRAINS, LEASE, SHARDS, World};
use crate::cluster::membership::limits::Timing;
use crate::cluster::membership::tenure::Tenure;
use crate::cluster::membership::{self, NodeId, Profile, View};
use crate::durable::outbox::inbox::Inbox;
use crate::envelope::RecordKey;

pub struct Node {
    pub id: NodeId,
    pub frozen_until: Instant,
    pub tenure: Tenure,
    pub round: Round,
    pub view: Option<View>,
    pub terms: [Option<Term>; SHARDS],
    /// The last epoch of each shard that it has let go.
    pub released: [u64; SHARDS],
    pub inbox: Inbox<Message>,
    /// Of its last record. Its clock, from which that starts, may be far from the others'.
    pub sequence: u64,
    pub mailboxes: [VecDeque<(RecordKey, Message)>; GRAINS],
    pub turns: [Option<Turn>; GRAINS],
    pub transaction: Option<Transaction>,
    pub reading: Option<Reading>,
    pub next_read: Instant,
    pub reads_begun: u64,
    pub reads_ended: u64,
}

impl Node {
    pub fn start(world: &mut World) -> Self {
        world.started += 1;
        let (name, address, device, terms, mailboxes, turns) = Default::default();
        let [host_weight, resident_weight] = [(); 2].map(|()| world.random.u32(1..4));
        let profile = Profile {
            name,
            address,
            device,
            host_weight,
            resident_weight,
            resident_reserve: false,
        };
        let member = membership::Node { id: world.started, profile, leaving: false };
        Self {
            id: member.id,
            frozen_until: world.now,
            tenure: Tenure::new(Some(member), Timing { lease: LEASE }),
            round: Round::Resting(world.now),
            view: None,
            terms,
            released: [0; SHARDS],
            inbox: Inbox::default(),
            sequence: world.random.u64(..10_000),
            mailboxes,
            turns,
            transaction: None,
            reading: None,
            next_read: world.now,
            reads_begun: 0,
            reads_ended: 0,
        }
    }

    pub fn step(&mut self, world: &mut World) {
        let (shard, grain) = (world.random.usize(..SHARDS), world.random.usize(..GRAINS));
        match world.random.u8(..100) {
            0..12 => self.keep_lease(world),
            12..35 => self.keep_shard(world, shard),
            35..42 => self.visit(world, shard),
            42..60 => self.read(world),
            60..66 => self.coordinate(world),
            _ => self.advance(world, grain),
        }
    }

    /// The commits that it has sent may still arrive.
    pub fn crash(self, world: &mut World) {
        for turn in self.turns.into_iter().flatten() {
            if let Turn::Sent(commit) = turn {
                world.late.push(Write::Turn(commit));
            }
        }
    }
}
