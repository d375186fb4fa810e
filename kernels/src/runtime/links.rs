//! Numbers what handlers name, and finds out what each does beside changing its state.

use std::collections::BTreeSet;

use super::cell::{TO_BOARD, TO_DELETE, TO_TOPIC, words_for};
use super::program::{Program, ProgramError, Wishes};
use super::steps::Effects;
use super::{WISHES, Wish};
use crate::grain::{Destination, TopicInfo, TypeInfo};
use crate::print::{Ability, CudaUnit, Linker};

impl Program {
    /// Translates each handler by itself, since they may share the function that subscribes, deletes or
    /// sends.
    pub(super) fn find_effects(&mut self) -> Result<(), ProgramError> {
        for number in 0..self.methods.len() {
            let (handler, grain) =
                (self.methods[number].handler.clone(), self.methods[number].grain);
            let mut links = Links::new(self);
            (handler.cuda)(&mut CudaUnit::new(&mut links))?;
            let Links {
                wishes,
                deletes,
                topics,
                methods,
                subscribed,
                offers,
                totals,
                reads_boards,
                ..
            } = links;
            let is_hook = ["on_activate", "on_deactivate"].contains(&handler.name);
            if (reads_boards || !offers.is_empty())
                && (is_hook || self.transaction(number).is_some())
            {
                return Err(self.misuse(
                    number,
                    "is a hook or a transaction, which cannot offer, or read offers or totals; do that in a grain's method",
                ));
            }
            if let Some(&other) = totals.iter().find(|&&it| self.methods[it].total.is_none()) {
                return Err(
                    self.misuse(other, "has no total for a turn to read; mark it `#[reduce(…)]`")
                );
            }
            self.methods[number].reads_boards = reads_boards;
            self.methods[number].effects =
                Effects { offers, sends: methods.clone(), topics: topics.clone() };
            if (deletes || wishes.is_some()) && self.transaction(number).is_some() {
                return Err(self.misuse(
                    number,
                    "is a transaction, which cannot delete or subscribe a grain; send the grain a message that does",
                ));
            }
            let mut subscribed = subscribed
                .iter()
                .flat_map(|it| if it.is_some() { it.as_slice() } else { &methods });
            if let Some(&other) = subscribed.find(|&&it| self.methods[it].grain != grain) {
                let [handler, method] = [number, other].map(|it| self.describe(it, None));
                return Err(ProgramError::ForeignSubscriber { handler, method });
            }
            if deletes && is_hook {
                return Err(self.misuse(
                    number,
                    "is a hook, which cannot delete its grain; do that in a turn, or from a timer",
                ));
            }
            let entry = &mut self.grains[grain];
            if let Some(topic) = wishes {
                self.wishes
                    .get_or_insert(Wishes { topic, topics: BTreeSet::new() })
                    .topics
                    .extend(&topics);
                entry.subscribes = true;
                entry.wishes_on_activate |= handler.name == "on_activate";
            }
            entry.deletes |= deletes;
            let receivers = Vec::from_iter(methods.iter().flat_map(|&it| self.types_of(it)));
            for sender in self.types_of(number) {
                self.grains[sender].topics.extend(&topics);
                self.grains[sender].receivers.extend(&receivers);
            }
            self.methods[number].wishes = deletes || wishes.is_some();
        }
        self.find_lined_up();
        for (number, entry) in self.grains.iter_mut().enumerate() {
            let has_hook = self
                .methods
                .iter()
                .any(|it| it.grain == number && it.handler.name == "on_activate");
            entry.restarts_in_place = entry.deletes && !entry.subscribes && !has_hook;
        }
        Ok(())
    }

    fn find_lined_up(&mut self) {
        for sender in 0..self.grains.len() {
            let own =
                (0..self.methods.len()).filter(|&method| self.types_of(method).contains(&sender));
            let sent =
                Vec::from_iter(own.flat_map(|method| &self.methods[method].effects.sends).copied());
            let started = sent.iter().filter(|&&it| self.transaction(it).is_some());
            let types = BTreeSet::from_iter(started.flat_map(|&it| self.types_of(it)));
            for method in sent {
                self.methods[method].is_lined_up |= types.contains(&self.methods[method].grain);
            }
        }
    }
}

pub(super) struct Links<'a> {
    program: &'a mut Program,
    pub error: Option<ProgramError>,
    /// The numbers of the topics that it was asked for, and that of [`WISHES`] if it is one.
    topics: BTreeSet<usize>,
    pub wishes: Option<usize>,
    pub deletes: bool,
    /// The numbers of the methods that it was asked for, and the method of each wish that names a constant.
    methods: Vec<usize>,
    subscribed: Vec<Option<usize>>,
    /// The boards that are offered on, and the methods whose totals are read.
    offers: Vec<usize>,
    totals: Vec<usize>,
    pub reads_boards: bool,
}

impl<'a> Links<'a> {
    pub fn new(program: &'a mut Program) -> Self {
        Self {
            program,
            error: None,
            topics: BTreeSet::new(),
            wishes: None,
            deletes: false,
            methods: Vec::new(),
            subscribed: Vec::new(),
            offers: Vec::new(),
            totals: Vec::new(),
            reads_boards: false,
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
            Destination::Board(board) => _ = intern(&mut self.program.boards, *board),
            Destination::Method { grain, .. } if self.program.number_of(to).is_none() => {
                self.error = Some(ProgramError::Unregistered(grain.name));
            }
            Destination::Transaction(it) if self.program.number_of(to).is_none() => {
                self.error = Some(ProgramError::Unregistered(it.name));
            }
            Destination::Method { .. } | Destination::Transaction(_) => {}
        }
        let number = self.program.number_of(to).unwrap_or(0);
        self.methods.extend((number < TO_BOARD).then_some(number as usize));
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

    fn deletion(&mut self) -> Option<u32> {
        self.deletes = true;
        Some(TO_DELETE)
    }

    fn allows(&mut self, what: Ability) -> bool {
        match what {
            Ability::Offer(to) => self.offers.push((to ^ TO_BOARD) as usize),
            Ability::Read => self.reads_boards = true,
            Ability::Total(method) => {
                // It was named, and is not sent to.
                let named = self.methods.iter().rposition(|&it| it == method as usize);
                self.totals.extend(named.map(|place| self.methods.remove(place)));
                self.reads_boards = true;
            }
            Ability::NewKey => self.program.makes_keys = true,
        }
        true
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
