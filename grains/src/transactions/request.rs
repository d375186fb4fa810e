//! One transaction, from its caller to its outcome.

use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::oneshot;
use warpgrain_bridge::resident::{Batch, Cause};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};
use warpgrain_kernels::runtime::Program;

use super::Transactions;
use super::definition::{Body, Definition, Definitions};
use super::order::token;
use super::queue::Tokens;
use crate::durable::outbox::{Coordinator, Dead, Grain, Outbox, Receipt, order_of};
use crate::envelope::{Address, Envelope};
use crate::host::{CallingTurn, Site};
use crate::time::Deadline;
use crate::value::{Payload, portable};

pub type Key = SmallVec<[u8; 16]>;

/// A transaction's grains and argument.
pub(super) struct Order {
    pub definition: Arc<Definition>,
    pub keys: SmallVec<[Key; 2]>,
    /// That of a resident function starts with the keys after the first.
    pub argument: Vec<u8>,
}

pub(super) struct Request {
    pub order: Order,
    pub id: Option<Arc<str>>,
    pub cause: Cause,
    pub recovered: bool,
    pub caller: Caller,
}

pub(super) enum Caller {
    Waits {
        /// A resident function's reply is its bytes.
        reply: oneshot::Sender<Result<Payload, CallError>>,
        deadline: Deadline,
        turn: Option<CallingTurn>,
        /// Whether that turn is a durable grain's, whose stored messages come first.
        follows: bool,
    },
    /// With its record, if it is stored.
    Nobody(Option<Receipt>),
}

impl Order {
    /// One for each of its grains, by which it keeps its place among its sender's messages.
    pub fn tokens(&self, definitions: &Definitions, sender: (usize, usize)) -> Tokens {
        self.grains().map(|(place, key)| token(sender, definitions.types[place].id, key)).collect()
    }

    /// For a resident function's message.
    pub fn of_message(
        program: &Program,
        definition: &Arc<Definition>,
        first: &[u8],
        rest: Vec<u8>,
    ) -> Self {
        let Body::Resident(method) = definition.body else {
            unreachable!("only those have such messages")
        };
        let mut keys = SmallVec::from_iter([Key::from_slice(first)]);
        if let Some(entry) = program.transaction(method) {
            for other in &entry.participants[1..] {
                let at = 4 * (other.key_at - entry.participants[0].key_words);
                keys.push(Key::from_slice(
                    &rest[at..][..program.grains[other.grain].grain.key.size],
                ));
            }
        }
        Self { definition: definition.clone(), keys, argument: rest }
    }

    /// Each grain's place among the types, and its key.
    pub fn grains(&self) -> impl Iterator<Item = (usize, &Key)> {
        self.definition.grains.iter().map(|grain| grain.0).zip(&self.keys)
    }

    /// Each grain's type and key.
    pub fn named(&self, definitions: &Definitions) -> Vec<Grain> {
        self.grains().map(|(place, key)| (definitions.types[place].id, key.clone())).collect()
    }

    /// Whether it names a grain twice that it may change.
    pub fn repeats_grain(&self) -> bool {
        let grains = &self.definition.grains;
        let clash = |a: usize, b: usize| {
            grains[a].0 == grains[b].0
                && (grains[a].1 || grains[b].1)
                && self.keys[a] == self.keys[b]
        };
        (0..grains.len()).any(|a| (0..a).any(|b| clash(a, b)))
    }

    /// The transaction as a one-way message.
    pub fn envelope(&self) -> Envelope {
        let address = self.definition.address.clone();
        match self.definition.body {
            Body::Resident(_) => Envelope::one(address, Some(&self.keys[0]), &self.argument),
            Body::Host(_) => {
                let keys = Vec::from_iter(self.keys.iter().map(Key::as_slice));
                Envelope::one(address, Some(&[]), &portable::to_bytes(&(keys, &self.argument)))
            }
        }
    }

    fn of_envelope(
        outbox: &Outbox,
        definitions: &Definitions,
        envelope: &Envelope,
    ) -> Option<Self> {
        let definition = definitions.at(&envelope.address)?;
        let (first, rest) = envelope.bytes.split_at(envelope.key_size);
        if let Body::Resident(_) = definition.body {
            outbox.receivers.of(envelope)?;
            return Some(Self::of_message(
                &outbox.receivers.program,
                definition,
                first,
                rest.to_vec(),
            ));
        }
        let (keys, argument): (Vec<Vec<u8>>, _) = portable::from_bytes(rest)?;
        let order = Self {
            definition: definition.clone(),
            keys: keys.into_iter().map(Key::from_vec).collect(),
            argument,
        };
        (order.keys.len() == definition.grains.len()).then_some(order)
    }

    pub fn error(
        &self,
        definitions: &Definitions,
        (kind, outcome): (CallErrorKind, Outcome),
    ) -> CallError {
        let grains =
            Vec::from_iter(self.grains().map(|(place, key)| definitions.types[place].show(key)));
        let target = match self.definition.address.is_transaction() {
            true => format!("{}({})", self.definition.name, grains.join(", ")),
            false => format!("{}.{}", grains[0], self.definition.name),
        };
        CallError::new(kind, outcome, target)
    }
}

impl Request {
    pub fn deadline(&self) -> Option<Deadline> {
        if let Caller::Waits { deadline, .. } = self.caller { Some(deadline) } else { None }
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        if let Caller::Nobody(receipt) = &self.caller { receipt.as_ref() } else { None }
    }

    /// The error of a transaction over a grain whose turn waits for it.
    pub fn cycle(&self, definitions: &Definitions) -> Option<CallErrorKind> {
        let Caller::Waits { turn: Some(turn), .. } = &self.caller else { return None };
        let mut grains = self.order.grains().map(|(place, key)| (&definitions.types[place], key));
        grains.find_map(|(own, key)| {
            let path = turn.path_from(own.id, key)?;
            Some(CallErrorKind::Cycle(format!(
                "{path} -> {} -> {}",
                self.order.definition.name,
                own.show(key)
            )))
        })
    }

    /// Its record, if it has one, has been removed with its effect.
    pub fn succeed(self, reply: Payload) {
        match self.caller {
            Caller::Waits { reply: caller, .. } => drop(caller.send(Ok(reply))),
            Caller::Nobody(receipt) => receipt.into_iter().for_each(Receipt::stored),
        }
    }

    /// The store has a dead letter in the place of its record.
    pub fn buried(self, dead: Dead, error: &CallError) {
        let Caller::Nobody(Some(receipt)) = self.caller else { unreachable!("it had a record") };
        receipt.replaced(dead, error, &self.cause);
    }

    /// Tells its caller, or makes it a dead letter.
    pub fn fail(self, site: &Site, failure: (CallErrorKind, Outcome)) {
        let error = self.order.error(&site.transactions.definitions, failure);
        match self.caller {
            Caller::Waits { reply, .. } => {
                if let Err(Err(unheard)) = reply.send(Err(error)) {
                    site.report(unheard);
                }
            }
            Caller::Nobody(receipt) => {
                site.outbox.give_up_for(self.order.envelope(), error, receipt, &self.cause)
            }
        }
    }
}

impl Coordinator for Transactions {
    fn has_any(&self) -> bool {
        self.definitions.has_any()
    }

    fn has(&self, address: &Address) -> bool {
        self.definitions.has(address)
    }

    fn states_in(&self, envelope: &Envelope) -> Option<Batch> {
        self.definitions.states_in(envelope)
    }

    fn close(&self) {
        self.queue.close();
    }

    fn grains_of(&self, outbox: &Outbox, envelope: &Envelope) -> Vec<Grain> {
        Order::of_envelope(outbox, &self.definitions, envelope)
            .map(|order| order.named(&self.definitions))
            .unwrap_or_default()
    }

    fn accept(
        &self,
        outbox: &Outbox,
        (envelope, sender): (&Envelope, u64),
        receipt: Option<Receipt>,
        (cause, recovered): (Cause, bool),
    ) -> Result<(), (CallErrorKind, Box<Option<Receipt>>)> {
        let order = match Order::of_envelope(outbox, &self.definitions, envelope) {
            None => return Err((crate::durable::outbox::misfit(), receipt.into())),
            Some(order) if order.repeats_grain() => {
                return Err((CallErrorKind::SameGrain, receipt.into()));
            }
            Some(order) => order,
        };
        let sender = (0, order_of(sender) as usize);
        let tokens = order.tokens(&self.definitions, sender);
        let place = self.queue.reserve(tokens, None);
        place.fill(Request { order, id: None, cause, recovered, caller: Caller::Nobody(receipt) });
        Ok(())
    }
}
