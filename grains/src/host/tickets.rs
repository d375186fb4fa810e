//! A list of tickets that sheds the ones that no longer matter before it grows.

use std::sync::Arc;

use super::ticket::Ticket;

#[derive(Default)]
pub(super) struct Tickets(Vec<Arc<Ticket>>);

impl Tickets {
    pub fn push(&mut self, ticket: Arc<Ticket>, matters: impl Fn(&Ticket) -> bool) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|ticket| matters(ticket));
            self.0.reserve(self.0.len());
        }
        self.0.push(ticket);
    }

    pub fn newest(&self, limit: usize, matters: impl Fn(&Ticket) -> bool) -> Vec<Arc<Ticket>> {
        self.0.iter().rev().filter(|ticket| matters(ticket)).take(limit).cloned().collect()
    }
}
