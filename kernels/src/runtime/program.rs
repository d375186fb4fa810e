//! The grain types of one runtime, numbered, and linked to all that their handlers name.

use std::any::TypeId;
use std::collections::BTreeSet;

use super::cell::{TO_TOPIC, words_for};
use super::limits::*;
use crate::grain::{
    Destination, Fault, GrainType, Handler, TopicInfo, TypeInfo, WISHES, Wish, World,
};
use crate::layout::DeviceData;
use crate::print::{CudaHandler, CudaUnit, Linker, Untranslatable};

/// The grain types of one runtime.
#[derive(Debug, Default)]
pub struct Program {
    /// The types, by number.
    pub grains: Vec<GrainEntry>,
    /// The methods of all types, by number.
    pub methods: Vec<MethodEntry>,
    /// The topics that handlers publish or subscribe to.
    pub topics: Vec<TopicInfo>,
    /// How their subscriptions leave the device, if any handler makes or ends one.
    pub wishes: Option<Wishes>,
    /// The names and row types of the tables that handlers read.
    pub tables: Vec<(&'static str, TypeInfo)>,
    /// The faults that handlers can return on a GPU.
    pub faults: Vec<Fault>,
    /// Whether any handler sends or publishes.
    pub sends: bool,
    pub(super) handlers_source: String,
    /// The names of the large constants in that source.
    pub(super) constants: Vec<String>,
}

/// What a program's handlers do to their grains' subscriptions.
#[derive(Debug)]
pub struct Wishes {
    /// The number of the topic [`WISHES`].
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
    /// Whether any of its methods or hooks subscribes or unsubscribes.
    pub wishes: bool,
    /// Whether its `on_activate` does.
    pub wishes_on_activate: bool,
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
    /// Whether it subscribes or unsubscribes.
    pub wishes: bool,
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
    /// There are too many types, methods or tables.
    #[error("more than {limit} {what}; merge some, or spread them over several runtimes")]
    #[non_exhaustive]
    TooMany {
        /// Which of them.
        what: &'static str,
        /// The most that is allowed.
        limit: usize,
    },
    /// A handler sends to a grain type that is not registered.
    #[error("a handler sends to `{0}`, which is not registered; add it to the builder too")]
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
    pub fn link(types: &[GrainType]) -> Result<Self, ProgramError> {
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
            program.grains.push(GrainEntry {
                wishes: false,
                wishes_on_activate: false,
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
        within("resident methods", handlers.len(), MAX_METHODS)?;

        let mut links = Links::new(&mut program);
        let mut unit = CudaUnit::new(&mut links).noting_from(SMALL_STATE_BYTES + 1);
        let methods = handlers.into_iter().map(|(grain, handler)| {
            Ok(MethodEntry { grain, cuda: (handler.cuda)(&mut unit)?, handler, wishes: false })
        });
        let methods = methods.collect::<Result<_, ProgramError>>()?;
        let constants = unit.large_constants();
        let (handlers_source, faults) = unit.finish();
        let Links { error, wishes, .. } = links;
        if let Some(error) = error {
            return Err(error);
        }
        within("shared tables", program.tables.len(), MAX_TABLES)?;
        let mut program = Self { methods, faults, handlers_source, constants, ..program };
        if let Some(topic) = wishes {
            program.find_wishes(topic)?;
        }
        Ok(program)
    }

    /// Translates each handler by itself, since they may share the function that subscribes.
    fn find_wishes(&mut self, topic: usize) -> Result<(), ProgramError> {
        let mut topics = BTreeSet::new();
        for number in 0..self.methods.len() {
            let (translate, grain) =
                (self.methods[number].handler.cuda, self.methods[number].grain);
            let mut links = Links::new(self);
            translate(&mut CudaUnit::new(&mut links))?;
            let Links { wishes, topics: named, methods, subscribed, .. } = links;
            let mut subscribed = subscribed
                .iter()
                .flat_map(|it| if it.is_some() { it.as_slice() } else { &methods });
            if let Some(&other) = subscribed.find(|&&it| self.methods[it].grain != grain) {
                let [handler, method] = [number, other].map(|it| {
                    format!("{}::{}", self.grain_of(it).grain.name, self.methods[it].handler.name)
                });
                return Err(ProgramError::ForeignSubscriber { handler, method });
            }
            if wishes.is_some() {
                topics.extend(named);
                (self.methods[number].wishes, self.grains[grain].wishes) = (true, true);
                self.grains[grain].wishes_on_activate |=
                    self.methods[number].handler.name == "on_activate";
            }
        }
        self.wishes = Some(Wishes { topic, topics });
        Ok(())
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

    /// A method as errors name it, with the grain's key if that is given.
    pub fn describe(&self, method: usize, key: Option<&[u32]>) -> String {
        let (grain, name) = (self.grain_of(method).grain, self.methods[method].handler.name);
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

fn fits(what: impl Fn() -> String, ty: TypeInfo, limit: usize) -> Result<(), ProgramError> {
    if ty.size > limit {
        return Err(ProgramError::TooLarge { what: what(), size: ty.size, limit });
    }
    Ok(())
}

fn within(what: &'static str, count: usize, limit: usize) -> Result<(), ProgramError> {
    if count > limit { Err(ProgramError::TooMany { what, limit }) } else { Ok(()) }
}

struct Links<'a> {
    program: &'a mut Program,
    error: Option<ProgramError>,
    /// The numbers of the topics that it was asked for, and that of [`WISHES`] if it is one.
    topics: BTreeSet<usize>,
    wishes: Option<usize>,
    /// The numbers of the methods that it was asked for, and the method of each wish that names a constant.
    methods: Vec<usize>,
    subscribed: Vec<Option<usize>>,
}

impl<'a> Links<'a> {
    fn new(program: &'a mut Program) -> Self {
        Self {
            program,
            error: None,
            topics: BTreeSet::new(),
            wishes: None,
            methods: Vec::new(),
            subscribed: Vec::new(),
        }
    }
}

impl Linker for Links<'_> {
    fn destination(&mut self, to: &Destination) -> u32 {
        self.program.sends = true;
        match to {
            Destination::Topic(topic) => {
                _ = self.topics.insert(intern(&mut self.program.topics, topic.clone()) as usize)
            }
            Destination::Method { grain, .. } if self.program.number_of(to).is_none() => {
                self.error = Some(ProgramError::Unregistered(grain.name));
            }
            Destination::Method { .. } => {}
        }
        let number = self.program.number_of(to).unwrap_or(0);
        self.methods.extend(matches!(to, Destination::Method { .. }).then_some(number as usize));
        number
    }

    fn wishes(&mut self, method: Option<u32>) -> Option<(u32, usize)> {
        self.subscribed.push(method.map(|it| it as usize));
        let key = self.program.grains.iter().map(|it| it.grain.key).max_by_key(|key| key.size)?;
        let (message, reply) = (TypeInfo::of::<Wish>(), TypeInfo::of::<()>());
        let to = self.destination(&Destination::Topic(TopicInfo {
            name: WISHES.into(),
            key,
            message,
            reply,
        }));
        self.wishes = Some((to ^ TO_TOPIC) as usize);
        Some((to, words_for(key.size)))
    }

    fn table(&mut self, name: &'static str, row: TypeInfo) -> u32 {
        let tables = &mut self.program.tables;
        if let Some((_, other)) = tables.iter().find(|(own, other)| *own == name && *other != row) {
            self.error =
                Some(ProgramError::TableTypes { name, first: other.name, second: row.name });
        }
        intern(tables, (name, row))
    }
}

fn intern<T: PartialEq>(known: &mut Vec<T>, item: T) -> u32 {
    known.iter().position(|own| *own == item).unwrap_or_else(|| {
        known.push(item);
        known.len() - 1
    }) as u32
}
