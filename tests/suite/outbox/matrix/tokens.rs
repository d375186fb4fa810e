//! The tokens, and what a receiver notes of them.

use serde::{Deserialize, Serialize};
use warpgrain::{DeviceData, device};

/// Each kind has so many senders. Sender `key` sends to the receivers with the key `KEYS + key`.
pub const KEYS: u64 = 6;
pub const DIRECT: usize = 0;
pub const BY_TOPIC: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    DurableHost,
    VolatileHost,
    DurableResident,
    CheckpointedResident,
    VolatileResident,
}

impl Kind {
    /// A kind's place here is its number in a [`Token`].
    pub const ALL: [Self; 5] = [
        Self::DurableHost,
        Self::VolatileHost,
        Self::DurableResident,
        Self::CheckpointedResident,
        Self::VolatileResident,
    ];

    pub fn is_durable(self) -> bool {
        matches!(self, Self::DurableHost | Self::DurableResident)
    }

    pub fn is_volatile(self) -> bool {
        matches!(self, Self::VolatileHost | Self::VolatileResident)
    }
}

#[derive(Clone, Copy, Debug, DeviceData, Serialize, Deserialize)]
pub struct Token {
    pub kind: usize,
    pub key: u64,
    pub route: usize,
    pub number: u64,
}

/// The tokens from one sender by one route.
#[derive(Clone, Copy, Debug, Default, DeviceData, Serialize, Deserialize)]
pub struct Track {
    /// Tokens with a higher number than any before.
    pub new: u64,
    /// The other tokens: repeated, or passed by a later one.
    pub late: u64,
    /// Jumps in the numbers, after the first token.
    pub gaps: u64,
    /// Tokens for another receiver.
    pub strays: u64,
    pub highest: u64,
    pub last: u64,
}

/// The state of a grain, as a sender and as a receiver.
#[derive(Clone, Copy, Debug, Default, DeviceData, Serialize, Deserialize)]
pub struct Books {
    pub sent: u64,
    /// By the sender's kind, and by route.
    pub tracks: [[Track; 2]; 5],
}

#[device]
impl Books {
    /// A new grain counts on from `floor`, so that one whose state is lost repeats no number.
    pub fn next_number(&mut self, floor: u64) -> u64 {
        if self.sent == 0 {
            self.sent = floor;
        }
        self.sent += 1;
        self.sent
    }

    pub fn note(&mut self, receiver: u64, token: Token) {
        let track = &mut self.tracks[token.kind][token.route];
        track.strays += u64::from(receiver != KEYS + token.key);
        track.last = token.number;
        if token.number <= track.highest {
            track.late += 1;
            return;
        }
        track.gaps += u64::from(track.new > 0 && token.number > track.highest + 1);
        track.new += 1;
        track.highest = token.number;
    }
}
