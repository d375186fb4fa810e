//! The grain of a named stream. It numbers the messages, and stores them as pages beside its state.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::resident::{Durability, Overflow};
use warpgrain_bridge::{DeviceData, Overload, TypeInfo};
use warpgrain_macros::grain;

use crate::directory::{Grains, Interest, Published, Reach, Subscriber};
use crate::envelope::Address;
use crate::format::fingerprint;
use crate::host::{Context, outgoing};
use crate::limits::{NAMED_STREAM_BYTES, NAMED_STREAM_SPILL};
use crate::router::{Bell, Callee, Level, Verb};
use crate::store::{Commit, Expect, Record, StoreError};
use crate::value::portable;

/// A page's key is the stream's name after its length, and the position of its last message.
const PAGES: &str = "warpgrain.pages";

/// How many pages are read at once, and the bytes after which a reader gets no more of them.
const PAGES_AT_ONCE: u64 = 256;
const BYTES_AT_ONCE: usize = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// None until it is opened.
    terms: Option<Terms>,
    /// The position of the last message, and of the last that is acknowledged or dropped.
    last: u64,
    passed: u64,
    /// Those of the pages in the store.
    pages: u64,
    bytes: u64,
    dropped: u64,
    /// Since when it has been full with no acknowledgement.
    full_since: Option<SystemTime>,
    /// How far its sink had come at the last acknowledgement.
    mark: Option<Vec<u8>>,
    /// The node that writes it to that sink.
    writer: Option<u64>,
    #[serde(skip)]
    bell: Option<Bell>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Terms {
    /// Tells it from earlier streams of its name.
    pub born: u64,
    /// The signature of its topics' types.
    pub types: u64,
    pub capacity: u64,
    pub overflow: Overflow,
}

/// What a publisher is told of a page.
#[derive(DeviceData)]
pub(crate) struct Verdict {
    /// The messages after these were refused.
    pub taken: u32,
    /// Whether the publisher is to wait.
    pub is_over: bool,
}

/// What a reader gets.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reading {
    /// The position of the first message that is still to be acknowledged.
    pub first: u64,
    pub dropped: u64,
    /// Each with the position of its last message.
    pub pages: Vec<(u64, Published)>,
}

/// How far a sink has the stream, and which node writes it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Written {
    pub through: u64,
    pub mark: Option<Vec<u8>>,
    pub writer: Option<u64>,
}

/// The way to [`Journal::offer`], for a publisher that has the address of `append`.
pub(crate) fn offer_at(append: &Address) -> Callee {
    let address = Address { method: "offer".to_owned(), ..append.clone() };
    Callee {
        reply: Some(fingerprint(TypeInfo::of::<Verdict>())),
        ..Callee::at(Verb::Call, address.into())
    }
}

#[grain(durable, key = String, name = "NamedStream")]
impl Journal {
    fn on_activate(&mut self, cx: &Context<Self>) {
        self.bell =
            Some(cx.silo().topics().router.bell(cx.key().clone().into_bytes(), self.level()));
    }

    /// Gives when it was born, or none if it has other types.
    pub(super) fn open(
        &mut self,
        pattern: String,
        terms: Terms,
        cx: &Context<Self>,
    ) -> Option<u64> {
        if self.terms.is_some_and(|own| own.types != terms.types) {
            return None;
        }
        let topics = cx.silo().topics();
        let born = self.terms.map_or_else(|| topics.directory.next_number(), |own| own.born);
        self.terms = Some(Terms { born, ..terms });
        let append =
            topics.router.receivers().method(std::any::TypeId::of::<Self>(), Self::APPEND.index());
        let address = append.expect("it is running").address.clone();
        let grains = Grains {
            address,
            durability: Durability::Durable,
            reach: Reach::Pages(cx.key().as_bytes().into()),
        };
        let own = topics.lasting_for::<Self>(cx.key()).into_iter().map(Arc::unwrap_or_clone);
        for interest in
            own.chain([topics.lasting_of(&pattern, terms.types, Subscriber::Grains(grains))])
        {
            outgoing::wish((
                Interest { queue: Some((terms.capacity as usize, terms.overflow)), ..interest },
                true,
            ));
        }
        self.note_level(cx);
        Some(born)
    }

    pub(super) fn unsubscribe(&self, pattern: String, cx: &Context<Self>) {
        let own = cx.silo().topics().lasting_for::<Self>(cx.key()).into_iter();
        own.filter(|it| *it.pattern == pattern)
            .for_each(|it| outgoing::wish((Arc::unwrap_or_clone(it), false)));
    }

    /// For a publisher that waits to hear whether its messages were taken.
    async fn offer(&mut self, page: Published, cx: &Context<Self>) -> Verdict {
        let waited = self.full_since.and_then(|since| cx.now().duration_since(since).ok());
        let is_stalled = waited.is_some_and(|waited| waited >= cx.silo().runtime().stall_timeout());
        let room = match self.terms.map(|terms| terms.overflow) {
            Some(Overflow::Refuse) => self.room(),
            Some(Overflow::Wait) if is_stalled || self.is_beyond_spill() => 0,
            _ => u64::MAX,
        };
        let taken = room.min(page.len() as u64) as usize;
        self.add(page, taken, cx).await;
        Verdict { taken: taken as u32, is_over: self.level().is_over }
    }

    /// For messages that have been accepted. Those that it cannot take become a dead letter.
    async fn append(&mut self, page: Published, cx: &Context<Self>) {
        let count = page.len();
        match self.terms.map(|terms| terms.overflow) {
            Some(Overflow::Refuse) if self.room() < count as u64 => {
                outgoing::refuse(Overload::Receiver)
            }
            Some(Overflow::Wait) if self.is_beyond_spill() => outgoing::refuse(Overload::Receiver),
            _ => self.add(page, count, cx).await,
        }
    }

    /// Gives none if the stream does not exist.
    pub(super) async fn read(
        &self,
        born: u64,
        from: u64,
        cx: &Context<Self>,
    ) -> Result<Option<Reading>, String> {
        let (first, mut bytes) = (self.passed + 1, 0);
        let mut reading = Reading { first, dropped: self.dropped, pages: Vec::new() };
        let most = (self.last + 1).saturating_sub(from.max(first));
        for (last, record) in
            self.scan(from.max(first), most, cx).await.map_err(|error| error.to_string())?
        {
            let page = portable::unpack(&record.value).filter(Published::is_sound);
            reading.pages.push((last, page.ok_or("a page of the stream is damaged")?));
            bytes += record.value.len();
            if bytes >= BYTES_AT_ONCE {
                break;
            }
        }
        Ok(self.is_born(born).then_some(reading))
    }

    /// Gives the position of the last message, which `through` must not pass. None if it does not exist.
    pub(super) async fn acknowledge(
        &mut self,
        born: u64,
        through: u64,
        cx: &Context<Self>,
    ) -> Option<u64> {
        if self.is_born(born) && (self.passed + 1..=self.last).contains(&through) {
            let count = through - self.passed;
            (self.passed, self.full_since) = (through, None);
            self.trim(count, cx).await;
            self.note_level(cx);
        }
        self.is_born(born).then_some(self.last)
    }

    /// Acknowledges for a sink, and keeps its mark. Returns false if it has been deleted, or has another writer.
    pub(super) async fn commit(
        &mut self,
        (born, writer): (u64, Option<u64>),
        through: u64,
        mark: Vec<u8>,
        cx: &Context<Self>,
    ) -> bool {
        if !self.is_born(born) || self.writer != writer {
            return false;
        }
        self.mark = Some(mark);
        self.acknowledge(born, through, cx).await.is_some()
    }

    pub(super) fn written(&self, born: u64) -> Option<Written> {
        self.is_born(born).then(|| Written {
            through: self.passed,
            mark: self.mark.clone(),
            writer: self.writer,
        })
    }

    pub(super) fn replace_writer(&mut self, old: Option<u64>, new: Option<u64>) {
        if self.writer == old && self.terms.is_some() {
            self.writer = new;
        }
    }

    /// Removes some pages, and with the last of them the grain. Gives how many are left.
    pub(super) async fn remove(&mut self, cx: &Context<Self>) -> u64 {
        (self.terms, self.passed, self.mark) = (None, self.last, None);
        self.trim(self.pages, cx).await;
        if self.pages == 0 {
            cx.delete();
        }
        self.pages
    }
}

impl Journal {
    fn is_born(&self, born: u64) -> bool {
        self.terms.is_some_and(|terms| terms.born == born)
    }

    fn room(&self) -> u64 {
        let capacity =
            self.terms.filter(|_| self.bytes < NAMED_STREAM_BYTES).map_or(0, |it| it.capacity);
        capacity.saturating_sub(self.last - self.passed)
    }

    fn is_beyond(&self, messages: u64, bytes: u64) -> bool {
        self.terms.is_some_and(|it| {
            self.last - self.passed > it.capacity + messages
                || self.bytes > NAMED_STREAM_BYTES + bytes
        })
    }

    fn is_beyond_spill(&self) -> bool {
        self.is_beyond(NAMED_STREAM_SPILL, NAMED_STREAM_BYTES)
    }

    fn level(&self) -> Level {
        let waits = self.terms.is_some_and(|terms| terms.overflow == Overflow::Wait);
        Level { last: self.last, is_over: waits && self.is_beyond(0, 0) }
    }

    /// A reader that this wakes takes its turn after the commit.
    fn note_level(&mut self, cx: &Context<Self>) {
        self.full_since = (self.room() == 0).then(|| self.full_since.unwrap_or_else(|| cx.now()));
        self.bell.iter().for_each(|bell| bell.ring(self.level()));
    }

    /// Takes the first `count` messages of a page, and drops what the policy says.
    async fn add(&mut self, page: Published, count: usize, cx: &Context<Self>) {
        let Some(terms) = self.terms.filter(|_| count > 0) else { return };
        let (kept, passed) = (
            if terms.overflow == Overflow::DropNewest {
                self.room().min(count as u64)
            } else {
                count as u64
            },
            self.passed,
        );
        self.last += kept;
        if terms.overflow == Overflow::DropOldest {
            self.passed = self.passed.max(self.last.saturating_sub(terms.capacity));
            self.trim(self.passed - passed + u64::from(self.is_beyond(0, 0)), cx).await;
        }
        if kept > 0 {
            let bytes =
                portable::pack(&page.part(0..kept as usize)).expect("a page is plain bytes");
            (self.pages, self.bytes) = (self.pages + 1, self.bytes + bytes.len() as u64);
            outgoing::write(Commit::new().put(
                PAGES,
                &key_of(cx.key(), self.last),
                bytes,
                Expect::Any,
            ));
        }
        let dropped = count as u64 - kept + self.passed - passed;
        if dropped > 0 {
            self.dropped += dropped;
            cx.silo().runtime().count_dropped(&page.topic, dropped);
        }
        self.note_level(cx);
    }

    /// Removes pages whose messages have all passed, of which there are about `expected`. A stream that
    /// drops its oldest messages also passes pages while it has too many bytes. What the store cannot
    /// show now is removed next time.
    async fn trim(&mut self, expected: u64, cx: &Context<Self>) {
        let drops = self.terms.is_some_and(|terms| terms.overflow == Overflow::DropOldest);
        let (mut from, mut most, mut removals) =
            (0, (2 * expected).min(expected + 1), Commit::new());
        'pages: while removals.writes.len() < 1 << 16
            && let Ok(pages) = self.scan(from, most, cx).await
            && !pages.is_empty()
        {
            for (last, record) in pages {
                if last > self.passed && !(drops && self.bytes > NAMED_STREAM_BYTES) {
                    break 'pages;
                }
                (from, self.passed) = (last + 1, self.passed.max(last));
                (self.pages, self.bytes) = (self.pages - 1, self.bytes - record.value.len() as u64);
                removals = removals.remove(PAGES, &record.key, Expect::Any);
            }
            most = most.saturating_mul(2);
        }
        outgoing::write(removals);
    }

    /// Up to `most` stored pages from the one that has this position on, each with its last position.
    async fn scan(
        &self,
        from: u64,
        most: u64,
        cx: &Context<Self>,
    ) -> Result<Vec<(u64, Record)>, StoreError> {
        // Fewer of large pages.
        let at_once =
            (4 * BYTES_AT_ONCE as u64 * self.pages / self.bytes.max(1)).clamp(1, PAGES_AT_ONCE);
        let (most, from) = (most.min(self.pages).min(at_once) as usize, key_of(cx.key(), from));
        let Some(store) = cx.silo().hosts().store().filter(|_| most > 0) else {
            return Ok(Vec::new());
        };
        let own = |record: Record| {
            let last = record.key.strip_prefix(&from[..from.len() - 8])?.try_into().ok()?;
            Some((u64::from_be_bytes(last), record))
        };
        Ok(store.scan(PAGES, &from, most).await?.into_iter().map_while(own).collect())
    }
}

fn key_of(name: &str, position: u64) -> Vec<u8> {
    [&(name.len() as u16).to_be_bytes()[..], name.as_bytes(), &position.to_be_bytes()].concat()
}
