//! A program's transactions. Each is a method of its first grain's type, numbered after all others.

use std::any::type_name;

use super::cell::words_for;
use super::limits::{MAX_PARTICIPANTS, SMALL_STATE_BYTES};
use super::program::{Program, ProgramError};
use crate::grain::{Handler, TransactionType};

/// A transaction, and where its message has each grain's key.
#[derive(Debug)]
pub struct TransactionEntry {
    /// The transaction.
    pub transaction: TransactionType,
    /// Its grains, in the order of their parameters.
    pub participants: Vec<Participant>,
    /// The word of its message at which the function's own argument starts.
    pub argument_at: usize,
    /// Whether its reply is a `Result`.
    pub may_refuse: bool,
}

/// One grain of a transaction.
#[derive(Clone, Copy, Debug)]
pub struct Participant {
    /// The number of its type.
    pub grain: usize,
    /// Whether it is taken by `&mut`.
    pub writes: bool,
    /// The word of the message at which its key starts.
    pub key_at: usize,
    /// The words of that key.
    pub key_words: usize,
    /// Where its key lies in the tuple of keys.
    pub(super) tuple_at: usize,
    /// Where its state lies in the tuple of states.
    pub state_at: usize,
}

impl Participant {
    /// Its key in a message.
    #[inline]
    pub fn key<'a>(&self, message: &'a [u32]) -> &'a [u32] {
        &message[self.key_at..][..self.key_words]
    }
}

impl TransactionEntry {
    /// Whether a message names a grain twice that the transaction may change.
    #[inline]
    pub fn repeats_grain(&self, message: &[u32]) -> bool {
        self.participants.iter().enumerate().any(|(place, own)| {
            self.participants[..place].iter().any(|other| {
                other.grain == own.grain
                    && (own.writes || other.writes)
                    && own.key(message) == other.key(message)
            })
        })
    }

    /// Whether a reply is an `Err`, after which nothing is changed and nothing is sent.
    #[inline]
    pub fn refuses(&self, reply: &[u8]) -> bool {
        self.may_refuse && reply[0] != 0
    }
}

impl Program {
    /// The transaction that a method is, if it is one.
    #[inline]
    pub fn transaction(&self, method: usize) -> Option<&TransactionEntry> {
        self.transactions.get(method.wrapping_sub(self.first_transaction))
    }

    /// The method's number of a transaction.
    #[inline]
    pub fn transaction_number(&self, transaction: &TransactionType) -> Option<usize> {
        let place = self.transactions.iter().position(|it| it.transaction.id == transaction.id)?;
        Some(self.first_transaction + place)
    }

    /// The most grains that any transaction has, or 0.
    pub fn most_participants(&self) -> usize {
        self.transactions.iter().map(|it| it.participants.len()).max().unwrap_or(0)
    }

    /// The types of the grains that a method's turn is of.
    pub fn types_of(&self, method: usize) -> Vec<usize> {
        match self.transaction(method) {
            Some(entry) => entry.participants.iter().map(|it| it.grain).collect(),
            None => vec![self.methods[method].grain],
        }
    }

    /// The 16-byte units of backup that each GPU thread needs.
    pub fn backup_units(&self) -> usize {
        let units =
            |method| self.types_of(method).into_iter().map(|it| self.backup_units_of(it)).sum();
        (0..self.methods.len()).map(units).max().unwrap_or(0)
    }

    /// The 16-byte units that a GPU thread needs to undo a turn of a grain of this type.
    pub(super) fn backup_units_of(&self, grain: usize) -> usize {
        let size = self.grains[grain].grain.state.size;
        if size > SMALL_STATE_BYTES { size.div_ceil(16) } else { 0 }
    }

    /// Adds a transaction, and gives its first grain's type and its handler.
    pub(super) fn add_transaction(
        &mut self,
        transaction: TransactionType,
    ) -> Result<(usize, Handler), ProgramError> {
        let misuse = |problem| ProgramError::Misuse { what: transaction.name.to_owned(), problem };
        if self.transactions.iter().any(|it| it.transaction.name == transaction.name) {
            return Err(misuse("is the name of two transactions; rename one"));
        }
        assert!((1..=MAX_PARTICIPANTS).contains(&transaction.grains.len()));
        let (keys, states) = ((transaction.keys.layout)(), (transaction.states.layout)());
        let (mut participants, mut key_at) = (Vec::new(), 0);
        for (place, &(grain, writes)) in transaction.grains.iter().enumerate() {
            let grain = grain();
            let number = self.grain_number(grain.state.id);
            let key_words = words_for(grain.key.size);
            participants.push(Participant {
                grain: number.ok_or(ProgramError::Unregistered(grain.name))?,
                writes,
                key_at,
                key_words,
                tuple_at: keys.fields()[place].offset,
                state_at: states.fields()[place].offset,
            });
            key_at += key_words;
        }
        let (first, handler) = (participants[0].grain, (transaction.handler)());
        let result =
            type_name::<Result<(), ()>>().strip_suffix("(), ()>").expect("it has two parameters");
        let may_refuse = handler.reply.name.starts_with(result);
        self.transactions.push(TransactionEntry {
            transaction,
            participants,
            argument_at: key_at,
            may_refuse,
        });
        Ok((first, handler))
    }
}
