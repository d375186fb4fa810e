//! Which stashed messages the next round of the replay takes. A grain that refuses one rests, for
//! longer each time.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use smallvec::{SmallVec, smallvec};
use warpgrain_kernels::runtime::Program;

use super::line::{FIRST_PAUSE, Stage, Waiting};
use super::{Grain, Grains, Message, Stash, grains_of};
use crate::resident::hub::Hub;

/// About the most messages of one round, for all of which a snapshot may have to wait.
const ROUND: usize = 16 * 1024;
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// A grain's part in a round.
pub(super) struct Portion {
    pub grain: Grain,
    /// How many of the round's messages are for it.
    messages: usize,
    /// If the device must be told anything before those: how many messages it is to forget.
    pub release: Option<u32>,
    /// Whether a sweep or a step waits for the grain.
    pub holds_up_walk: bool,
    /// How many of its messages in the round they wait for.
    of_walks: usize,
    pub progressed: Instant,
    /// Whether the device has refused any of them, and how many of those are given up.
    pub was_refused: bool,
    pub expired: u32,
}

/// A message of a round, and the places of its grains' portions.
pub(super) struct Taken(pub Message, pub SmallVec<[usize; 2]>);

/// Its messages are in order for each grain.
#[derive(Default)]
pub(super) struct Round {
    pub portions: Vec<Portion>,
    pub messages: Vec<Taken>,
}

/// What the replay is to do next.
pub(super) enum Next {
    Replay(Round),
    RestUntil(Instant),
    End,
}

impl Stash {
    /// Takes the next messages of the grains that are due. A round must be [put back](Self::put_back).
    pub(super) fn next_round(&self, hub: &Hub, now: Instant) -> Next {
        let grains = &mut *self.grains.lock();
        while grains.resting.peek().is_some_and(|Reverse((until, _))| *until <= now) {
            let Reverse((_, grain)) = grains.resting.pop().expect("it is there");
            if let Some(line) = grains.lines.get_mut(&grain).filter(|it| it.stage == Stage::Resting)
            {
                line.stage = Stage::Idle;
                grains.wake(grain);
            }
        }
        let mut round = Round::default();
        while round.messages.len().max(round.portions.len()) < ROUND
            && let Some(grain) = grains.due.pop_front()
        {
            if grains.lines.get(&grain).is_some_and(|line| line.stage == Stage::Due) {
                grains.begin(&hub.program, grain, &mut round);
            }
        }
        if !grains.transactions.is_empty() {
            // A grain that only waits for a transaction may leave the device.
            hub.state.loosened.notify_one();
        }
        self.total.fetch_sub(round.messages.len(), Relaxed);
        if !round.portions.is_empty() {
            return Next::Replay(round);
        }
        grains.has_task = !grains.resting.is_empty();
        grains.resting.peek().map_or(Next::End, |Reverse((until, _))| Next::RestUntil(*until))
    }

    /// Ends a round, with the messages that were refused and are to be tried again.
    pub(super) fn put_back(&self, program: &Program, portions: Vec<Portion>, refused: Vec<Taken>) {
        let grains = &mut *self.grains.lock();
        // The stash has been cleared if the device is lost.
        let is_in_round = |place: usize| {
            grains
                .lines
                .get(&portions[place].grain)
                .is_some_and(|it| it.stage == Stage::InRound(place))
        };
        if !(0..portions.len()).all(is_in_round) {
            return;
        }
        self.total.fetch_add(refused.len(), Relaxed);
        for Taken(message, own) in refused.into_iter().rev() {
            let (number, queue) = (message.number, message.queue());
            let (is_transaction, mut message) =
                (program.transaction(message.method).is_some(), Some(message));
            for place in own {
                let line =
                    grains.lines.get_mut(&portions[place].grain).expect("it is in the round");
                let turn = message.take_if(|_| !is_transaction);
                line.of_walks += usize::from(turn.as_ref().is_some_and(Message::is_of_walk));
                line.queues[queue]
                    .push_front(turn.map_or(Waiting::Transaction(number), Waiting::Turn));
            }
            grains.transactions.extend(message.map(|message| (number, message)));
        }
        for Portion { grain, of_walks, progressed, was_refused, expired, .. } in portions {
            let line = grains.lines.get_mut(&grain).expect("it is in the round");
            line.of_walks -= of_walks;
            line.forgotten += expired;
            (line.progressed, line.is_stuck) = (progressed, was_refused);
            if was_refused && line.len() > 0 {
                grains.resting.push(Reverse((Instant::now() + line.pause, grain)));
                (line.stage, line.batch, line.pause) =
                    (Stage::Resting, 1, LONGEST_PAUSE.min(2 * line.pause));
            } else {
                (line.stage, line.batch, line.pause) =
                    (Stage::Idle, ROUND.min(8 * line.batch), FIRST_PAUSE);
                grains.wake(grain);
            }
        }
    }
}

impl Grains {
    /// Adds what can run of a line that is due, and of the lines that its transactions lead to.
    fn begin(&mut self, program: &Program, grain: Grain, round: &mut Round) {
        let line = self.lines.get_mut(&grain).expect("it is due");
        let must_release = line.arrival.is_none() && (line.forgotten > 0 || line.is_stuck);
        if let Some(Waiting::Hold(..)) = line.first()
            && let Waiting::Hold(number, claims, place) = line.take_first()
        {
            line.holder = Some(number);
            claims.decide(place, Ok(()));
        }
        let own = self.enter(&grain, round);
        let mut open: SmallVec<[usize; 8]> = smallvec![own];
        while let Some(place) = open.pop() {
            while round.messages.len() < 2 * ROUND && self.take_next(program, place, round) {
                open.extend(
                    round.messages[round.messages.len() - 1]
                        .1
                        .iter()
                        .copied()
                        .filter(|&it| it != place),
                );
            }
        }
        if round.portions[own].messages == 0 && !must_release {
            round.portions.pop();
            let line = self.lines.get_mut(&grain).expect("it is in the round");
            line.stage = Stage::Idle;
            if line.is_spent() {
                self.wake(grain);
            }
        }
    }

    /// The place of a line's portion, which it gets now if it has none.
    fn enter(&mut self, grain: &Grain, round: &mut Round) -> usize {
        let line = self.lines.get_mut(grain).expect("a message waits in it");
        if let Stage::InRound(place) = line.stage {
            return place;
        }
        line.stage = Stage::InRound(round.portions.len());
        let forgotten = std::mem::take(&mut line.forgotten);
        round.portions.push(Portion {
            grain: grain.clone(),
            messages: 0,
            release: (std::mem::take(&mut line.is_stuck) || forgotten > 0).then_some(forgotten),
            holds_up_walk: line.of_walks > 0,
            of_walks: 0,
            progressed: line.progressed,
            was_refused: false,
            expired: 0,
        });
        round.portions.len() - 1
    }

    /// Takes the first message of a portion's line, if it can run in this round.
    fn take_next(&mut self, program: &Program, place: usize, round: &mut Round) -> bool {
        let portion = &mut round.portions[place];
        let line = self.lines.get_mut(&portion.grain).expect("it is in the round");
        let number = match line.first().filter(|_| portion.messages < line.batch) {
            None | Some(Waiting::Hold(..)) => return false,
            Some(&Waiting::Transaction(number)) => number,
            Some(Waiting::Turn(_)) => {
                let Waiting::Turn(message) = line.take_first() else {
                    unreachable!("it was the first")
                };
                portion.messages += 1;
                portion.of_walks += usize::from(message.is_of_walk());
                round.messages.push(Taken(message, smallvec![place]));
                return true;
            }
        };
        let message = &self.transactions[&number];
        let grains = grains_of(program, message.method, &message.words);
        let is_first = |(_, grain): &(usize, Grain)| {
            let line = &self.lines[grain];
            line.stage != Stage::Resting
                && line.first().is_some_and(|first| first.number() == number)
        };
        if !grains.iter().all(is_first) {
            return false;
        }
        let mut own = SmallVec::new();
        for (_, grain) in &grains {
            let place = self.enter(grain, round);
            round.portions[place].messages += 1;
            self.lines.get_mut(grain).expect("it is in the round").take_first();
            own.push(place);
        }
        round.messages.push(Taken(self.transactions.remove(&number).expect("it was found"), own));
        true
    }
}
