//! Messages in a queue on the host, and the ways in which they can end.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use crate::resident::answer::Reply;
use crate::resident::batch::Run;
use crate::resident::failures::{Failures, Loss};
use crate::resident::generations::Cause;
use crate::resident::part::Part;
use crate::resident::topic_names::TopicNames;
use crate::{CallError, CallErrorKind, Outcome};

/// A batch of so many words takes no more messages.
const FULL_BATCH: usize = 1 << 14;

/// Messages of one topic on their way to a subscriber that has a queue.
pub(crate) struct TopicBatch {
    /// The topic's id, if a device has brought them; and its name.
    pub topic: (u32, Arc<str>),
    pub generation: usize,
    /// The `SENDER_FLAGS` of its messages.
    pub flags: u32,
    pub count: usize,
    /// From `first` on, each message's key and then the message.
    pub words: SmallVec<[u32; 8]>,
    pub first: usize,
    /// The snapshot that must be stored before anybody sees it.
    pub snapshot: u64,
    /// The publisher on the host of its only message, until that need wait no longer.
    pub publisher: Option<Publisher>,
    pub asked: bool,
    pub cause: Option<Cause>,
}

/// Waits to hear what became of a message. A drop says that it went well.
pub(crate) enum Publisher {
    InLane(Reply),
    /// It waits no longer than this, if it has asked.
    Outside(oneshot::Sender<Vec<Part>>, Option<std::time::Instant>),
}

impl Publisher {
    pub(crate) fn give(self, parts: Vec<Part>) {
        match self {
            Self::InLane(reply) => reply.give(parts),
            Self::Outside(sender, _) => drop(sender.send(parts)),
        }
    }
}

impl TopicBatch {
    pub(crate) fn new(topic: (u32, Arc<str>), run: Run<'_>, cause: Option<Cause>) -> Self {
        let Run { generation, flags, count, words } = run;
        let (words, publisher) = (SmallVec::from_slice(words), None);
        Self {
            topic,
            generation,
            flags,
            count,
            words,
            first: 0,
            snapshot: 0,
            publisher,
            asked: false,
            cause,
        }
    }

    #[inline]
    pub(crate) fn run(&self) -> Run<'_> {
        let Self { generation, flags, count, .. } = *self;
        Run { generation, flags, count, words: &self.words[self.first..] }
    }

    /// Takes out some of its messages, from the front or from the back.
    fn split_off(&mut self, count: usize, from_front: bool) -> Self {
        let all = self.run();
        let length = all.words.len() / all.count * count;
        let at = if from_front { 0 } else { all.words.len() - length };
        let part = Run { count, words: &all.words[at..][..length], ..all };
        let part = Self::new(self.topic.clone(), part, self.cause.clone());
        self.count -= count;
        if from_front {
            self.first += length;
        } else {
            self.words.truncate(self.first + at);
        }
        part
    }

    /// Tells its publisher what became of it, or else `settle` of the failures.
    pub(crate) fn finish(self, failures: &Failures, parts: Vec<Part>) {
        match self.publisher {
            Some(publisher) => publisher.give(parts),
            None => failures.record_all(parts),
        }
    }

    /// Tells its publisher, if one waits.
    pub(crate) fn fail(self, kind: CallErrorKind) {
        if let Some(publisher) = self.publisher {
            let error = CallError::new(kind, Outcome::DidNotRun, &*self.topic.1);
            publisher.give(vec![Part::failure(error)]);
        }
    }

    /// Counts its messages as lost. One who asked is told too.
    pub(crate) fn lose(self, failures: &Failures, loss: fn(Arc<str>) -> Loss, kind: CallErrorKind) {
        failures.lose(loss(self.topic.1.clone()), self.count as u64);
        if self.asked {
            self.fail(kind);
        }
    }
}

/// Batches in order.
#[derive(Default)]
pub(crate) struct TopicBatches {
    all: VecDeque<TopicBatch>,
    messages: usize,
    words: usize,
}

impl TopicBatches {
    /// How many messages they have.
    pub(crate) fn len(&self) -> usize {
        self.messages
    }

    pub(crate) fn bytes(&self) -> usize {
        4 * self.words
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &TopicBatch> {
        self.all.iter()
    }

    pub(crate) fn push(&mut self, batch: TopicBatch) {
        self.messages += batch.count;
        self.words += batch.run().words.len();
        self.all.push_back(batch);
    }

    /// Adds what grains have published, to the last batch if that is alike.
    pub(crate) fn append(
        &mut self,
        names: &TopicNames,
        (topic, snapshot): (u32, u64),
        run: Run<'_>,
        cause: impl FnOnce() -> Option<Cause>,
    ) {
        let is_alike = |last: &&mut TopicBatch| {
            (last.topic.0, last.snapshot, last.generation, last.flags)
                == (topic, snapshot, run.generation, run.flags)
                && last.words.len() + run.words.len() <= FULL_BATCH
        };
        match self.all.back_mut().filter(is_alike) {
            Some(last) => {
                last.words.extend_from_slice(run.words);
                last.count += run.count;
                self.messages += run.count;
                self.words += run.words.len();
            }
            None => {
                let topic = (topic, names.of(topic));
                self.push(TopicBatch { snapshot, ..TopicBatch::new(topic, run, cause()) });
            }
        }
    }

    /// Takes the first batch, or so many of its messages.
    #[inline]
    pub(crate) fn pop_front(&mut self, most: usize) -> Option<TopicBatch> {
        let first = self.all.front_mut().filter(|_| most > 0)?;
        let batch =
            if first.count > most { first.split_off(most, true) } else { self.all.pop_front()? };
        self.note_gone(&batch);
        Some(batch)
    }

    /// Takes the last batch, or so many of its messages.
    pub(crate) fn pop_back(&mut self, most: usize) -> Option<TopicBatch> {
        let last = self.all.back_mut().filter(|_| most > 0)?;
        let batch =
            if last.count > most { last.split_off(most, false) } else { self.all.pop_back()? };
        self.note_gone(&batch);
        Some(batch)
    }

    /// Takes the batches that wait for this snapshot or an earlier one.
    pub(crate) fn take_through(&mut self, snapshot: u64) -> VecDeque<TopicBatch> {
        let all = std::mem::take(&mut self.all).into_iter();
        let (taken, kept): (VecDeque<_>, _) = all.partition(|batch| batch.snapshot <= snapshot);
        self.all = kept;
        taken.iter().for_each(|batch| self.note_gone(batch));
        taken
    }

    #[inline]
    fn note_gone(&mut self, batch: &TopicBatch) {
        self.messages -= batch.count;
        self.words -= batch.run().words.len();
    }
}
