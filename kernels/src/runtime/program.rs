//! The grain types of one runtime, numbered, and linked to all that their handlers name.

use std::any::TypeId;
use std::collections::BTreeSet;

use super::Wish;
use super::cell::{TO_BOARD, TO_TOPIC, words_for};
use super::limits::*;
use super::links::Links;
use super::timers::TimerEntry;
use super::transactions::TransactionEntry;
use crate::grain::{
    BoardInfo, Destination, Fault, GrainType, Handler, TopicInfo, TransactionType, TypeInfo, World,
};
use crate::layout::DeviceData;
use crate::print::{CudaHandler, CudaUnit, Export, Untranslatable};

/// The grain types of one runtime.
#[derive(Debug, Default)]
pub struct Program {
    /// The types, by number.
    pub grains: Vec<GrainEntry>,
    /// The methods of all types, by number.
    pub methods: Vec<MethodEntry>,
    /// The transactions, which are the last of those.
    pub transactions: Vec<TransactionEntry>,
    pub(super) first_transaction: usize,
    /// The topics that handlers publish or subscribe to.
    pub topics: Vec<TopicInfo>,
    /// How their subscriptions leave the device, if any handler makes or ends one.
    pub wishes: Option<Wishes>,
    /// The names and row types of the tables that handlers read.
    pub tables: Vec<(&'static str, TypeInfo)>,
    /// The spaces and boards that handlers name, and the totals of reduced methods.
    pub boards: Vec<BoardInfo>,
    /// Whether any handler makes new keys.
    pub makes_keys: bool,
    /// The faults that handlers can return on a GPU.
    pub faults: Vec<Fault>,
    /// Whether turns leave work behind their replies: messages, offers, deletions or timers.
    pub sends: bool,
    /// Whether any handler deletes its grain.
    pub deletes: bool,
    pub(super) handlers_source: String,
    /// The names of the large constants in that source.
    pub(super) constants: Vec<String>,
}

/// What a program's handlers do to their grains' subscriptions.
#[derive(Debug)]
pub struct Wishes {
    /// The number of the topic [`WISHES`](crate::runtime::WISHES).
    pub topic: usize,
    /// That number, and those of all topics that such handlers name.
    pub topics: BTreeSet<usize>,
}

/// A grain type, and the layout of its records.
#[derive(Debug)]
pub struct GrainEntry {
    /// The type.
    pub grain: GrainType,
    /// The number of its first method.
    pub first_method: usize,
    /// The words of its key.
    pub key_words: usize,
    /// Where a record's state starts. Its key starts at 8.
    pub state_at: usize,
    /// The size of a record.
    pub stride: usize,
    /// The state of a new grain.
    pub default_state: Box<[u8]>,
    /// Where its state has the `bool` without which steps pass a grain by, if it has one.
    pub active_at: Option<usize>,
    /// Whether any of its methods or hooks subscribes or unsubscribes.
    pub subscribes: bool,
    /// Whether its `on_activate` does.
    pub wishes_on_activate: bool,
    /// Whether any of its methods deletes its grain.
    pub deletes: bool,
    /// Whether a message for such a deleted grain can start it anew without the host.
    pub restarts_in_place: bool,
    /// Its timers, in the order of their fields.
    pub timers: Vec<TimerEntry>,
    /// Whether any of its methods takes an `Event`.
    pub takes_events: bool,
    /// The types that it sends to. Known only if the program [keeps time](Program::keeps_time).
    pub receivers: BTreeSet<usize>,
    /// The topics that it names, which are also known only then.
    pub topics: BTreeSet<usize>,
}

impl GrainEntry {
    /// Whether the host has to follow up any of its turns before their replies.
    #[inline]
    pub fn has_wishes(&self) -> bool {
        self.subscribes || self.deletes
    }

    /// Whether it has timers, takes events or deletes its grains.
    pub fn needs_silo(&self) -> bool {
        self.deletes || self.takes_events || !self.timers.is_empty()
    }
}

/// A method.
#[derive(Debug)]
pub struct MethodEntry {
    /// The number of its grain type.
    pub grain: usize,
    /// The method.
    pub handler: Handler,
    /// Its function in the kernel.
    pub cuda: CudaHandler,
    /// Whether it subscribes, unsubscribes or deletes its grain.
    pub wishes: bool,
    /// Whether it takes an `Event`.
    pub takes_event: bool,
    /// The function that merges its messages or its replies, in the kernel.
    pub(super) merge: Option<Export>,
    /// The board of its replies, if they are reduced.
    pub total: Option<usize>,
    /// Known only if the program needs its handlers' effects, as one with boards does.
    pub(super) effects: super::steps::Effects,
    /// Whether it reads a board, which only its own device has.
    pub reads_boards: bool,
    /// Whether handlers start it as a transaction, or send to it and start one over its type. In a cluster its
    /// messages then go through the store, which keeps their order.
    pub is_lined_up: bool,
}

/// Why grain types cannot run together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProgramError {
    /// A key, state, argument or reply is too large.
    #[error("{what} is {size} bytes, and the limit is {limit}; make it smaller, or split it")]
    #[non_exhaustive]
    TooLarge {
        /// Which one.
        what: String,
        /// Its size in bytes.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// There are too many types, methods, tables or boards.
    #[error("more than {limit} {what}; merge some, or spread them over several runtimes")]
    #[non_exhaustive]
    TooMany {
        /// Which of them.
        what: &'static str,
        /// The most that is allowed.
        limit: usize,
    },
    /// A handler or a transaction names a grain type or a transaction that is not registered.
    #[error(
        "a handler or transaction uses `{0}`, which is not registered; add it to the builder too"
    )]
    Unregistered(&'static str),
    /// A handler may subscribe a method of another type.
    #[error(
        "`{handler}` can subscribe only its own grain, and `{method}` is another type's; name a method of its own, as a constant"
    )]
    #[non_exhaustive]
    ForeignSubscriber {
        /// The handler.
        handler: String,
        /// The method.
        method: String,
    },
    /// A type or a transaction uses a feature, such as timers or boards, in a way that cannot work.
    #[error("`{what}` {problem}")]
    #[non_exhaustive]
    Misuse {
        /// The type or the method.
        what: String,
        /// What is wrong with it, and what to write.
        problem: &'static str,
    },
    /// Two tables have one name.
    #[error("table `{name}` has rows of both `{first}` and `{second}`; give each its own name")]
    #[non_exhaustive]
    TableTypes {
        /// The name.
        name: &'static str,
        /// One row type.
        first: &'static str,
        /// The other.
        second: &'static str,
    },
    /// A handler cannot be translated.
    #[error(transparent)]
    Translate(#[from] Untranslatable),
}

impl Program {
    /// Checks the types against the limits, and translates their handlers.
    pub fn link(
        types: &[GrainType],
        transactions: &[TransactionType],
    ) -> Result<Self, ProgramError> {
        within("resident grain types", types.len(), MAX_GRAIN_TYPES)?;
        let mut program = Self::default();
        let mut handlers = Vec::new();
        for (number, &grain) in types.iter().enumerate() {
            let name = grain.name;
            fits(|| format!("the key of `{name}`"), grain.key, MAX_KEY_BYTES)?;
            fits(|| format!("the state of `{name}`"), grain.state, MAX_STATE_BYTES)?;
            let piece = state_piece(grain.state.size);
            let state_at = (8 + grain.key.size).next_multiple_of(piece);
            let mut default_state = vec![0; grain.state.size].into_boxed_slice();
            (grain.store_default)(&mut default_state);
            let offset = |name| {
                let state = (grain.state.layout)();
                state
                    .fields()
                    .iter()
                    .find(|field| field.name == name)
                    .expect("the macro has checked the field")
                    .offset
            };
            program.grains.push(GrainEntry {
                active_at: grain.active.map(offset),
                subscribes: false,
                wishes_on_activate: false,
                deletes: false,
                restarts_in_place: false,
                timers: Vec::new(),
                takes_events: false,
                receivers: BTreeSet::new(),
                topics: BTreeSet::new(),
                default_state,
                grain,
                first_method: handlers.len(),
                key_words: words_for(grain.key.size),
                state_at,
                stride: state_at + grain.state.size.next_multiple_of(piece),
            });
            for handler in (grain.handlers)() {
                for (part, ty) in [("argument", handler.argument), ("reply", handler.reply)] {
                    let what = || format!("the {part} of `{name}::{}`", handler.name);
                    fits(what, ty, MAX_MESSAGE_BYTES)?;
                }
                handlers.push((number, handler));
            }
        }
        program.first_transaction = handlers.len();
        for &transaction in transactions {
            let ((grain, handler), name) =
                (program.add_transaction(transaction)?, transaction.name);
            let what = || format!("the argument of `{name}`, with the keys after the first,");
            fits(what, handler.argument, MAX_MESSAGE_BYTES)?;
            fits(|| format!("the reply of `{name}`"), handler.reply, MAX_MESSAGE_BYTES)?;
            handlers.push((grain, handler));
        }
        within("resident methods", handlers.len(), MAX_METHODS)?;

        let totals = Vec::from_iter(
            handlers.iter().enumerate().map(|(number, (_, it))| program.add_total(number, it)),
        );
        let mut links = Links::new(&mut program);
        let mut unit = CudaUnit::new(&mut links).noting_from(SMALL_STATE_BYTES + 1);
        let methods = handlers.into_iter().zip(totals).map(|((grain, handler), total)| {
            Ok(MethodEntry {
                grain,
                cuda: (handler.cuda)(&mut unit)?,
                merge: handler.merge.map(|merge| (merge.cuda)(&mut unit)).transpose()?,
                total,
                effects: Default::default(),
                reads_boards: false,
                is_lined_up: false,
                handler,
                wishes: false,
                takes_event: false,
            })
        });
        let methods = methods.collect::<Result<_, ProgramError>>()?;
        let constants = unit.large_constants();
        let (handlers_source, faults) = unit.finish();
        let Links { error, wishes, deletes, reads_boards, .. } = links;
        if let Some(error) = error {
            return Err(error);
        }
        within("shared tables", program.tables.len(), MAX_TABLES)?;
        let mut program = Self { methods, faults, handlers_source, constants, deletes, ..program };
        program.find_timers()?;
        program.check_boards()?;
        if deletes
            || wishes.is_some()
            || program.keeps_time()
            || reads_boards
            || !program.boards.is_empty()
            || program.sends && !program.transactions.is_empty()
        {
            program.sends = true;
            program.find_effects()?;
        }
        Ok(program)
    }

    pub(super) fn misuse(&self, method: usize, problem: &'static str) -> ProgramError {
        ProgramError::Misuse { what: self.describe(method, None), problem }
    }

    /// The linker's number for a destination. It has found every one, unless the CPU twin of some CUDA C
    /// names one that the CUDA C does not.
    #[inline]
    pub fn number_of(&self, to: &Destination) -> Option<u32> {
        Some(match to {
            Destination::Method { grain, index } => {
                (self.grains[self.grain_number(grain.state.id)?].first_method + usize::from(*index))
                    as u32
            }
            Destination::Transaction(transaction) => self.transaction_number(transaction)? as u32,
            Destination::Board(_) => TO_BOARD | self.board_of(to)? as u32,
            Destination::Topic(topic) => {
                TO_TOPIC | self.topics.iter().position(|it| it == topic)? as u32
            }
        })
    }

    /// Does [`World::wish`] by sending, as a GPU does.
    pub fn wish(
        &self,
        world: &mut dyn World,
        topic: &Destination,
        method: &Destination,
        is_wanted: bool,
    ) {
        let wishes = self.wishes.as_ref().expect("only a translated handler can subscribe");
        let [topic, method] = [topic, method].map(|to| self.number_of(to).unwrap_or(u32::MAX));
        let (to, key) = (&self.topics[wishes.topic], world.key().to_vec());
        let room = world.send(&Destination::Topic(to.clone()), to.key.size, to.message.size);
        room.0.iter_mut().zip(key).for_each(|(room, byte)| *room = byte);
        Wish { topic, method, is_wanted: is_wanted.into() }.store(room.1);
    }

    /// The number of the grain type whose state is this type.
    #[inline]
    pub fn grain_number(&self, state: TypeId) -> Option<usize> {
        self.grains.iter().position(|entry| entry.grain.state.id == state)
    }

    /// The grain type of a method.
    #[inline]
    pub fn grain_of(&self, method: usize) -> &GrainEntry {
        &self.grains[self.methods[method].grain]
    }

    /// A method as errors name it, with the keys if a message that starts with those is given.
    pub fn describe(&self, method: usize, key: Option<&[u32]>) -> String {
        let (grain, name) = (self.grain_of(method).grain, self.methods[method].handler.name);
        if let Some(entry) = self.transaction(method) {
            let Some(message) = key else { return name.to_owned() };
            let show = |it: &super::Participant| {
                let grain = self.grains[it.grain].grain;
                format!(
                    "{}({})",
                    grain.name,
                    (grain.show_key)(bytemuck::cast_slice(it.key(message)))
                )
            };
            return format!(
                "{name}({})",
                Vec::from_iter(entry.participants.iter().map(show)).join(", ")
            );
        }
        match key {
            Some(key) => {
                format!("{}({}).{name}", grain.name, (grain.show_key)(bytemuck::cast_slice(key)))
            }
            None => format!("{}::{name}", grain.name),
        }
    }
}

/// The bytes in which a state is aligned and copied: 16, unless that would pad a small one.
fn state_piece(size: usize) -> usize {
    if size > SMALL_STATE_BYTES || size.div_ceil(8).is_multiple_of(2) { 16 } else { 8 }
}

pub(super) fn fits(
    what: impl Fn() -> String,
    ty: TypeInfo,
    limit: usize,
) -> Result<(), ProgramError> {
    if ty.size > limit {
        return Err(ProgramError::TooLarge { what: what(), size: ty.size, limit });
    }
    Ok(())
}

pub(super) fn within(what: &'static str, count: usize, limit: usize) -> Result<(), ProgramError> {
    if count > limit { Err(ProgramError::TooMany { what, limit }) } else { Ok(()) }
}
