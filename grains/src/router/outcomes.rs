//! A reply or an error for each of some messages.

use serde::{Deserialize, Serialize};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Outcome};

use crate::envelope::Blobs;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcomes {
    /// Of the messages that did not fail.
    replies: Blobs,
    /// Stretches of messages with one error: how many replies come before, and how long it is.
    failures: Vec<(usize, usize, CallError)>,
    /// For a batch of one call that has moved with its shard, the number that claims its outcome.
    pub claim: Option<u64>,
}

impl Outcomes {
    pub fn failed(count: usize, error: CallError) -> Self {
        Self { failures: vec![(0, count, error)], ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, outcome: Result<&[u8], CallError>) {
        match outcome {
            Ok(reply) => self.replies.push(reply),
            Err(error) => self.fail(error),
        }
    }

    fn fail(&mut self, error: CallError) {
        fn parts(error: &CallError) -> impl PartialEq {
            (error.kind(), error.outcome(), error.target())
        }
        match self.failures.last_mut() {
            Some((at, count, last))
                if *at == self.replies.len() && parts(last) == parts(&error) =>
            {
                *count += 1;
            }
            _ => self.failures.push((self.replies.len(), 1, error)),
        }
    }

    pub fn append(&mut self, other: Self) {
        if self.replies.len() == 0 && self.failures.is_empty() {
            *self = other;
        } else {
            other.iter().for_each(|outcome| self.push(outcome.map_err(Clone::clone)));
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Result<&[u8], &CallError>> {
        let (mut reply, mut failures, mut failed) = (0, &self.failures[..], 0);
        std::iter::from_fn(move || {
            if let Some((at, count, error)) = failures.first()
                && *at == reply
            {
                failed += 1;
                if failed == *count {
                    (failures, failed) = (&failures[1..], 0);
                }
                return Some(Err(error));
            }
            reply += 1;
            (reply <= self.replies.len()).then(|| Ok(self.replies.get(reply - 1)))
        })
    }

    pub fn errors(&self) -> impl Iterator<Item = &CallError> {
        self.failures.iter().flat_map(|(_, count, error)| std::iter::repeat_n(error, *count))
    }

    /// How many there are, if its parts agree, as they need not in what was received.
    pub fn count(&self) -> Option<usize> {
        let fits = |&(at, count, _): &(usize, usize, _)| at <= self.replies.len() && count > 0;
        let is_sound = self.replies.is_sound()
            && self.failures.iter().all(fits)
            && self.failures.is_sorted_by_key(|failure| failure.0);
        let mut counts = self.failures.iter().map(|failure| failure.1);
        counts.try_fold(self.replies.len(), usize::checked_add).filter(|_| is_sound)
    }
}

impl<B: AsRef<[u8]>> FromIterator<Result<B, CallError>> for Outcomes {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Result<B, CallError>>>(each: I) -> Self {
        let mut outcomes = Self::default();
        for outcome in each {
            match outcome {
                Ok(reply) => outcomes.replies.push(reply.as_ref()),
                Err(error) => outcomes.fail(error),
            }
        }
        outcomes
    }
}

/// The outcomes of all messages of a batch.
pub struct Gathered {
    /// Each with the numbers of its messages.
    pub pieces: Vec<(Vec<u32>, Outcomes)>,
    pub total: usize,
}

impl Gathered {
    pub fn whole(total: usize, outcomes: Outcomes) -> Self {
        Self {
            pieces: Vec::from_iter((total > 0).then(|| ((0..total as u32).collect(), outcomes))),
            total,
        }
    }

    #[cfg(feature = "cluster")]
    pub fn failed(total: usize, error: CallError) -> Self {
        Self::whole(total, Outcomes::failed(total, error))
    }

    /// The outcome of a batch of one message.
    pub fn only(&self) -> Result<&[u8], CallError> {
        let first = self.pieces.first().and_then(|(_, outcomes)| outcomes.iter().next());
        first.expect("the batch has a message").map_err(Clone::clone)
    }

    pub fn in_order(&self) -> Vec<Result<&[u8], &CallError>> {
        let mut ordered = vec![Ok(&[][..]); self.total];
        for (messages, outcomes) in &self.pieces {
            let each = messages.iter().zip(outcomes.iter());
            each.for_each(|(&message, outcome)| ordered[message as usize] = outcome);
        }
        ordered
    }

    pub fn errors(&self) -> impl Iterator<Item = &CallError> {
        self.pieces.iter().flat_map(|(_, outcomes)| outcomes.errors())
    }

    /// The first error, if there is one.
    #[cfg(feature = "cluster")]
    pub fn check(&self) -> Result<(), CallError> {
        self.errors().next().cloned().map_or(Ok(()), Err)
    }
}

/// A reply, which a queue pads to whole words.
#[inline]
pub fn load<T: DeviceData>(bytes: &[u8]) -> Result<T, CallError> {
    let fits = (T::SIZE..=T::SIZE.next_multiple_of(4)).contains(&bytes.len());
    if fits { Ok(T::load(bytes)) } else { Err(garbled()) }
}

#[cold]
pub fn garbled() -> CallError {
    let kind = CallErrorKind::Mismatch("a reply has another form than was agreed".to_owned());
    CallError::new(kind, Outcome::MayHaveRun, "a call")
}
