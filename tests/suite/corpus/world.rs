//! What a turn of the corpus sees outside a runtime: its key and one table. Sends are recorded.

use std::any::Any;
use std::sync::LazyLock;

use warpgrain_corpus::language::turns::{EDGES, Edge};
use warpgrain_kernels::grain::{Destination, Tables, TypeInfo, World};

/// The rows of [`EDGES`].
pub static ROWS: LazyLock<Vec<Edge>> =
    LazyLock::new(|| (0..5).map(|row| Edge { weight: row * 3, to: 1 << row }).collect());

/// A message that a turn sent.
#[derive(Clone, Debug)]
pub struct Sent {
    /// A topic's name, or `Grain::method`.
    pub to: String,
    pub key: Vec<u8>,
    pub message: Vec<u8>,
    pub message_type: TypeInfo,
}

impl Sent {
    /// A message of zeros.
    pub fn blank(to: &Destination) -> Self {
        let (to, key, message_type) = match to {
            Destination::Topic(topic) => (topic.name.to_string(), topic.key, topic.message),
            Destination::Method { grain, index } => {
                let handler = &(grain.handlers)()[*index as usize];
                (format!("{}::{}", grain.name, handler.name), grain.key, handler.argument)
            }
            Destination::Board(it) => unreachable!("the corpus offers nothing, such as on {it:?}"),
            Destination::Transaction(it) => unreachable!("the corpus starts none, such as {it:?}"),
        };
        Self { to, key: vec![0; key.size], message: vec![0; message_type.size], message_type }
    }
}

pub struct Recorder {
    key: [u8; 8],
    pub sent: Vec<Sent>,
}

impl Recorder {
    pub fn new(key: u64) -> Self {
        Self { key: key.to_le_bytes(), sent: Vec::new() }
    }
}

impl World for Recorder {
    fn key(&self) -> &[u8] {
        &self.key
    }

    fn now(&self) -> u64 {
        0
    }

    fn send(&mut self, to: &Destination, _: usize, _: usize) -> (&mut [u8], &mut [u8]) {
        let sent = self.sent.push_mut(Sent::blank(to));
        (&mut sent.key, &mut sent.message)
    }

    fn wish(&mut self, _: &Destination, _: &Destination, _: bool) {
        unreachable!("no handler of the corpus subscribes")
    }

    fn new_key(&mut self) -> [u8; 16] {
        unreachable!("no handler of the corpus makes a key")
    }

    fn delete(&mut self) {
        unreachable!("no handler of the corpus deletes its grain")
    }
}

/// Version 1 of [`EDGES`], as rows of type `T`.
pub struct OneTable<'a, T>(pub &'a Vec<T>);

impl<T: 'static> Tables for OneTable<'_, T> {
    fn get(&self, name: &str) -> Option<(&dyn Any, u64)> {
        (name == EDGES.name()).then_some((self.0, 1))
    }
}
