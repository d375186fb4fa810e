//! Which stashed messages the next round of the replay takes. A grain that refuses one rests, for
//! longer each time.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::replay::replay;
use super::{Grain, Line, Message, Stash};
use crate::resident::hub::Hub;

const FIRST_BATCH: usize = 16;
/// About the most messages of one round, for all of which a snapshot may have to wait.
const ROUND: usize = 16 * 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// Any of the grain's methods.
    method: usize,
    batch: usize,
    pause: Duration,
    progressed: Instant,
}

/// A grain's part in a round.
pub(super) struct Portion {
    pub grain: Grain,
    /// Any of the grain's methods.
    pub method: usize,
    /// How many of the round's messages are its own.
    pub messages: usize,
    pub forgotten: u32,
    /// Whether a sweep or a step waits for the grain.
    pub holds_up_walk: bool,
    /// How many of its messages in the round they wait for.
    of_walks: usize,
    /// When a replay of it last ran. Its messages are given up only while none does.
    pub progressed: Instant,
}

/// What the replay is to do next.
pub(super) enum Round {
    /// The messages of these portions, one after the other.
    Replay(Vec<Portion>, Vec<Message>),
    RestUntil(Instant),
    End,
}

impl Stash {
    pub(super) fn start_replay(&self, hub: &Arc<Hub>, has_task: &mut bool) {
        if std::mem::replace(has_task, true) {
            self.is_due.notify_one();
        } else {
            hub.tasks.spawn(replay(hub.clone(), hub.is_on_spare()));
        }
    }

    /// Takes the next messages of the grains that are due. Each must be [put back](Self::put_back).
    pub(super) fn next_round(&self, now: Instant) -> Round {
        let grains = &mut *self.grains.lock();
        while grains.resting.peek().is_some_and(|Reverse((until, _))| *until <= now) {
            grains.due.extend(grains.resting.pop().map(|Reverse((_, grain))| grain));
        }
        let (mut portions, mut messages) = (Vec::new(), Vec::<Message>::new());
        while messages.len().max(portions.len()) < ROUND
            && let Some(grain) = grains.due.pop_front()
        {
            let Some(line) = grains.lines.get_mut(&grain) else { continue };
            line.pace.take_if(|_| line.arrival.is_some());
            let Some(Pace { method, batch, progressed, .. }) = line.pace else { continue };
            let first = messages.len();
            for queue in &mut line.messages {
                let count = queue.len().min(batch - (messages.len() - first));
                messages.extend(queue.drain(..count));
            }
            portions.push(Portion {
                grain,
                method,
                messages: messages.len() - first,
                forgotten: std::mem::take(&mut line.forgotten),
                holds_up_walk: line.of_walks > 0,
                of_walks: messages[first..].iter().filter(|it| it.is_of_walk()).count(),
                progressed,
            });
        }
        self.total.fetch_sub(messages.len(), Relaxed);
        if !portions.is_empty() {
            return Round::Replay(portions, messages);
        }
        grains.has_task = !grains.resting.is_empty();
        grains.resting.peek().map_or(Round::End, |Reverse((until, _))| Round::RestUntil(*until))
    }

    /// Ends a grain's part in a round, with the messages that it refused, and how many of them were
    /// given up instead.
    pub(super) fn put_back(&self, portion: Portion, refused: Vec<Message>, forgotten: u32) {
        let Portion { grain, progressed, of_walks, .. } = portion;
        let grains = &mut *self.grains.lock();
        let Some(line) = grains.lines.get_mut(&grain) else { return };
        let Some(mut pace) = line.pace else { return };
        line.of_walks -= of_walks - refused.iter().filter(|it| it.is_of_walk()).count();
        line.forgotten += forgotten;
        pace.progressed = progressed;
        if !refused.is_empty() {
            self.total.fetch_add(refused.len(), Relaxed);
            refused
                .into_iter()
                .rev()
                .for_each(|message| line.queue_for(&message).push_front(message));
            grains.resting.push(Reverse((Instant::now() + pace.pause, grain)));
            (pace.batch, pace.pause) = (1, LONGEST_PAUSE.min(2 * pace.pause));
        } else if line.len() == 0 && line.forgotten == 0 && line.arrival.is_none() {
            grains.lines.remove(&grain);
            return;
        } else {
            (pace.batch, pace.pause) = (ROUND.min(8 * pace.batch), FIRST_PAUSE);
            grains.due.push_back(grain);
        }
        line.pace = Some(pace);
    }
}

impl Line {
    /// Whether the replay is new to it, and must be told. `method` is any of the grain's.
    pub(super) fn starts(&mut self, method: usize) -> bool {
        let is_new = self.pace.is_none();
        self.pace.get_or_insert_with(|| Pace {
            method,
            batch: FIRST_BATCH,
            pause: FIRST_PAUSE,
            progressed: Instant::now(),
        });
        is_new
    }
}
