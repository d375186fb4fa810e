//! The outcomes of bulk calls. Replies stay in the words that they came in until they are read.

use std::fmt;
use std::marker::PhantomData;

use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell::words_for;

use crate::resident::lane::{Exception, Outcomes};
use crate::resident::memory::words;
use crate::resident::part::Part;
use crate::{CallError, CallErrorKind, Outcome};

/// An outcome for each of `total` messages.
#[derive(Clone)]
pub(crate) struct Received {
    pub outcomes: Outcomes,
    pub total: usize,
    /// If the operation ended early: how many messages had been written, the error of those, and
    /// that of the others.
    pub end: Option<(usize, [CallError; 2])>,
}

impl Received {
    /// What the message's receivers said, if that is not just a reply in its cells.
    #[inline]
    fn exception(&self, index: usize) -> Option<Result<&[Part], CallError>> {
        match (self.outcomes.exceptions.get(&index), &self.end) {
            (Some(Exception::Parts(parts, _)), _) => Some(Ok(parts)),
            (None, _) if index < self.outcomes.answered => None,
            (_, end) => end
                .as_ref()
                .map(|(written, errors)| Err(errors[usize::from(index >= *written)].clone())),
        }
    }

    #[inline]
    fn is_plain(&self) -> bool {
        self.end.is_none() && self.outcomes.exceptions.is_empty()
    }

    #[inline]
    fn plain<R: DeviceData>(replies: &[u32], index: usize) -> R {
        words::load(&replies[index * words_for(R::SIZE)..][..words_for(R::SIZE)])
    }

    /// The message's reply; of several, the first.
    #[inline]
    pub(crate) fn reply<R: DeviceData>(&self, index: usize) -> Result<R, CallError> {
        match if self.is_plain() { None } else { self.exception(index) } {
            None => Ok(Self::plain(&self.outcomes.words, index)),
            Some(parts) => parts?.first().map_or_else(
                || Err(CallError::new(CallErrorKind::Unanswered, Outcome::MayHaveRun, "a topic")),
                decode,
            ),
        }
    }

    /// Out of line, so that an iterator over replies stays small enough to join its caller's loop.
    #[cold]
    #[inline(never)]
    fn rare_reply<R: DeviceData>(&self, index: usize) -> Result<R, CallError> {
        self.reply(index)
    }

    pub(crate) fn answers<R: DeviceData>(
        &self,
        index: usize,
    ) -> Result<Vec<Result<R, CallError>>, CallError> {
        match self.exception(index) {
            None => Ok(vec![Ok(Self::plain(&self.outcomes.words, index))]),
            Some(parts) => Ok(parts?.iter().map(decode).collect()),
        }
    }
}

fn decode<R: DeviceData>(part: &Part) -> Result<R, CallError> {
    part.reply.as_ref().map(|words| words::load(words)).map_err(Clone::clone)
}

/// A reply or an error for each message of a bulk call, in the order of the messages.
#[derive(Clone)]
#[must_use = "some of the messages may have failed"]
pub struct Replies<R>(Received, PhantomData<fn() -> R>);

impl<R: DeviceData> Replies<R> {
    pub(crate) fn new(received: Received) -> Self {
        Self(received, PhantomData)
    }

    /// The replies of messages that were answered one by one.
    #[doc(hidden)]
    pub fn from_outcomes(each: impl IntoIterator<Item = Result<R, CallError>>) -> Self {
        let mut outcomes = Outcomes { stride: words_for(R::SIZE), ..Outcomes::default() };
        for outcome in each {
            let index = outcomes.answered;
            outcomes.answered += 1;
            outcomes.words.resize(outcomes.answered * outcomes.stride, 0);
            match outcome {
                Ok(reply) => {
                    reply.store(bytemuck::cast_slice_mut(outcomes.reply_mut(index)));
                }
                Err(error) => {
                    let failure = Exception::Parts(vec![Part::failure(error)], 1);
                    outcomes.exceptions.insert(index, failure);
                }
            }
        }
        Self::new(Received { total: outcomes.answered, outcomes, end: None })
    }

    /// How many messages there were.
    pub fn len(&self) -> usize {
        self.0.total
    }

    /// Whether there were none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The outcome of one message.
    pub fn get(&self, index: usize) -> Option<Result<R, CallError>> {
        (index < self.len()).then(|| self.0.reply(index))
    }

    /// The outcome of each message.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<R, CallError>> + '_ {
        let (plain, words) = (self.0.is_plain(), &self.0.outcomes.words[..]);
        let outcome = move |index| match plain {
            true => Ok(Received::plain(words, index)),
            false => self.0.rare_reply(index),
        };
        (0..self.len()).map(outcome)
    }

    /// All replies, or the first error.
    pub fn into_result(self) -> Result<Vec<R>, CallError> {
        if self.0.is_plain() {
            let words = &self.0.outcomes.words[..];
            return Ok((0..self.len()).map(|index| Received::plain(words, index)).collect());
        }
        self.iter().collect()
    }
}

impl<R: DeviceData> IntoIterator for Replies<R> {
    type Item = Result<R, CallError>;
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.iter()).into_iter()
    }
}

impl<R: DeviceData + fmt::Debug> fmt::Debug for Replies<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// What the subscribers answered to each of many asks, in the order of the asks.
#[derive(Clone)]
#[must_use = "some of the messages may have failed"]
pub struct Answers<R>(Replies<R>);

impl<R: DeviceData> Answers<R> {
    pub(crate) fn new(received: Received) -> Self {
        Self(Replies::new(received))
    }

    /// Asks that were all refused with one error.
    #[doc(hidden)]
    pub fn refused(total: usize, error: CallError) -> Self {
        let end = Some((0, [error.clone(), error]));
        Self::new(Received { outcomes: Outcomes::default(), total, end })
    }

    /// How many asks there were.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there were none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The outcome of each ask, as [`Sender::ask`](crate::resident::Sender::ask) gives it.
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = Result<Vec<Result<R, CallError>>, CallError>> + '_ {
        (0..self.len()).map(|index| self.0.0.answers(index))
    }

    /// The first answer to each ask, for a topic with one subscriber that answers.
    pub fn into_replies(self) -> Replies<R> {
        self.0
    }
}

impl<R: DeviceData + fmt::Debug> fmt::Debug for Answers<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[doc(hidden)]
impl Replies<()> {
    /// The outcome of one message whose reply has `size` bytes, of any type.
    #[inline]
    pub fn bytes(&self, index: usize, size: usize) -> Result<&[u8], CallError> {
        let words = match if self.0.is_plain() { None } else { self.0.exception(index) } {
            None => self.0.outcomes.reply(index),
            Some(parts) => parts?[0].reply.as_ref().map_err(Clone::clone)?,
        };
        Ok(&bytemuck::cast_slice(words)[..size])
    }
}

type Placed<R> = (u32, Result<R, CallError>);

#[doc(hidden)]
impl<R: DeviceData> Answers<R> {
    /// The answers to one ask, each after its subscriber's place among those of the topic.
    pub fn placed(&self, index: usize) -> Result<Vec<Placed<R>>, CallError> {
        match self.0.0.exception(index) {
            None => Ok(vec![(0, self.0.0.reply(index))]),
            Some(parts) => Ok(parts?.iter().map(|part| (part.item, decode(part))).collect()),
        }
    }

    /// What the subscribers on all nodes answered to each ask.
    pub fn gathered(asks: impl IntoIterator<Item = Vec<Result<R, CallError>>>) -> Self {
        let parts =
            |answers: Vec<_>| Exception::Parts(answers.into_iter().map(Part::of).collect(), 0);
        let mut outcomes = Outcomes::default();
        outcomes.exceptions.extend(asks.into_iter().map(parts).enumerate());
        let total = outcomes.exceptions.len();
        Self::new(Received { outcomes, total, end: None })
    }
}
