//! What each combination is promised, and which ones broke it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use warpgrain::{SettleError, Silo};

use super::grains::{books, send};
use super::load::AllCalls;
use super::tokens::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Crash,
    Shutdown,

    Move,
}

#[derive(Clone, Copy, Debug)]
enum Promise {
    /// Every token, once and in order.
    ExactlyOnce,
    /// Every token in order, though some may come again.
    AtLeastOnce,
    /// Some tokens may be lost. The others come once and in order, up to the last.
    AtMostOnce,
    /// The receiver has forgotten its first tokens. It has all later ones, once and in order.
    TheRestOnce,
    /// The same, though some may come again.
    TheRest,

    /// Nothing of the tokens that the crash met; the one sent afterwards arrives.
    GoesOn,
}

impl Promise {
    fn of(event: Event, sender: Kind, receiver: Kind) -> Self {
        match (event, receiver) {
            (Event::Shutdown, Kind::VolatileResident) => Self::TheRestOnce,
            (Event::Shutdown | Event::Move, _) => Self::ExactlyOnce,
            (_, Kind::VolatileHost) if sender.is_durable() => Self::AtLeastOnce,
            (_, Kind::VolatileResident) if sender.is_durable() => Self::TheRest,
            (_, Kind::VolatileHost | Kind::VolatileResident) => Self::GoesOn,
            _ if sender.is_volatile() => Self::AtMostOnce,
            _ => Self::ExactlyOnce,
        }
    }

    /// `sent` is the number of the sender's last token: a range, if calls are in doubt.
    fn holds(self, track: Track, sent: &RangeInclusive<u64>) -> bool {
        let (has_last, is_once) = (sent.contains(&track.highest), track.late == 0);
        let has_all = has_last && track.new == track.highest;
        let holds = match self {
            Self::ExactlyOnce => has_all && is_once,
            Self::AtLeastOnce => has_all,
            Self::AtMostOnce => has_last && is_once,
            Self::TheRestOnce => (has_last || track.new == 0) && track.gaps == 0 && is_once,
            Self::TheRest => has_last && track.gaps == 0,

            Self::GoesOn => sent.contains(&track.last),
        };
        holds && track.strays == 0
    }
}

/// What broke, each thing with its first example.
#[derive(Default)]
pub struct Verdict(BTreeMap<String, String>);

impl Verdict {
    fn note(&mut self, what: String, example: String) {
        self.0.entry(what).or_insert(example);
    }

    /// Notes an error and goes on, so that the combinations are judged all the same.
    pub fn expect_ok(&mut self, what: &str, result: Result<(), impl ToString>) {
        if let Err(error) = result {
            self.note(what.into(), error.to_string());
        }
    }

    /// Lets the silo settle, judges every combination, and panics if anything broke.
    pub async fn give(mut self, event: Event, silo: &Silo, directory: &Path, calls: &AllCalls) {
        match silo.settle().await {
            // A crash may lose volatile grains' messages, and `settle` may say so.
            Err(SettleError::Failed { .. }) if event == Event::Crash => {}
            settled => self.expect_ok("settle", settled),
        }
        for key in 0..KEYS {
            let mut sent = Vec::new();
            for sender in Kind::ALL {
                sent.push(self.last_number(event, silo, directory, calls, sender, key).await);
            }
            self.expect_ok("settle", silo.settle().await);
            for receiver in Kind::ALL {
                let books = books(silo, directory, receiver, KEYS + key).await;
                for ((sender, sent), tracks) in Kind::ALL.into_iter().zip(&sent).zip(books.tracks) {
                    let promise = Promise::of(event, sender, receiver);
                    for (route, track) in ["directly", "by topic"].into_iter().zip(tracks) {
                        if !promise.holds(track, sent) {
                            let what = format!("{sender:?} -> {receiver:?}, {route}");
                            self.note(what, format!("not {promise:?}: sent {sent:?}, {track:?}"));
                        }
                    }
                }
            }
        }
        let lines =
            Vec::from_iter(self.0.iter().map(|(what, example)| format!("{what}: {example}")));
        assert!(lines.is_empty(), "{} broke in a {event:?}:\n{}", lines.len(), lines.join("\n"));
    }

    /// Checks a sender against its caller, and gives the number of its last token. After a crash it
    /// sends one more, which must arrive everywhere.
    async fn last_number(
        &mut self,
        event: Event,
        silo: &Silo,
        directory: &Path,
        calls: &AllCalls,
        sender: Kind,
        key: u64,
    ) -> RangeInclusive<u64> {
        let calls = &calls[sender as usize][key as usize];
        if let (Event::Move, Some(error)) = (event, &calls.first_error) {
            self.note(format!("calls to {sender:?}"), error.clone());
        }
        let by_the_caller = calls.answered..=calls.answered + calls.in_doubt;
        let (sent, is_kept) = match event {
            Event::Crash => {
                let number = send(silo, sender, key, u64::MAX / 2).await.unwrap();
                (number, !sender.is_durable() || number > calls.highest)
            }
            _ if sender.is_volatile() => return by_the_caller,
            _ => {
                let sent = books(silo, directory, sender, key).await.sent;
                (sent, by_the_caller.contains(&sent))
            }
        };
        if !is_kept {
            self.note(format!("the state of {sender:?}"), format!("sent {sent}, {calls:?}"));
        }
        sent..=sent
    }
}
