//! Grain types that do the same small turn, and differ in the sizes of their states and messages.

use std::ops::Range;

use anyhow::{Result, ensure};
use futures::future::BoxFuture;
use warpgrain::{DeviceData, Method, Replies, Resident, Silo, SiloBuilder, Turn, device, resident};

/// A grain type with its Rust type erased, so that the code which drives it is compiled once.
#[derive(Clone, Copy)]
pub struct Shape {
    pub state_bytes: usize,
    pub message_bytes: usize,
    pub register: fn(SiloBuilder) -> SiloBuilder,
    /// Sends a bulk call. The future checks its replies.
    pub send: fn(&Silo, Burst) -> BoxFuture<'static, Result<()>>,
}

/// The messages of one bulk call.
#[derive(Clone)]
pub struct Burst {
    pub tags: Range<u64>,
    /// How many grains the tags are scattered over. With `None`, each tag is its own key.
    pub among: Option<u32>,
}

impl Burst {
    /// Each message's key and tag.
    #[inline]
    pub fn messages(self) -> impl Iterator<Item = (u64, u64)> {
        self.tags.map(move |tag| (self.among.map_or(tag, |grains| scatter(tag, grains)), tag))
    }

    fn check(self, words: u64, replies: &Replies<Reply>) -> Result<()> {
        ensure!(replies.len() as u64 == self.tags.end - self.tags.start, "a call lost replies");
        self.messages()
            .zip(replies.iter())
            .try_for_each(|((key, tag), reply)| check(key, tag.wrapping_mul(words), reply?))
    }
}

/// A random one of `grains` keys. A list of drawn keys would be too long for 100M grains.
#[inline]
pub fn scatter(tag: u64, grains: u32) -> u64 {
    let mixed = tag.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    ((mixed >> 32) * u64::from(grains)) >> 32
}

/// The grain's turns so far, and the sum of its key and the message's words.
pub type Reply = [u64; 2];

/// Checks the reply to a message whose words add up to `words`.
#[inline]
pub fn check(key: u64, words: u64, [turns, sum]: Reply) -> Result<()> {
    ensure!(turns > 0 && sum == key.wrapping_add(words), "grain {key} gave a wrong reply");
    Ok(())
}

/// Reads all of the message, and writes both ends of the state.
#[device]
fn absorb(state: &mut [u64], message: &[u64], key: u64) -> Reply {
    let sum = message.iter().fold(key, |sum, word| sum.wrapping_add(*word));
    state[state.len() - 1] ^= sum;
    state[0] += 1;
    [state[0], sum]
}

fn filled<const WORDS: usize>(burst: Burst) -> Vec<(u64, [u64; WORDS])> {
    burst.messages().map(|(key, tag)| (key, [tag; WORDS])).collect()
}

fn send<G: Resident<Key = u64>, const WORDS: usize>(
    method: Method<G, [u64; WORDS], Reply>,
    silo: &Silo,
    burst: Burst,
) -> BoxFuture<'static, Result<()>> {
    checked(silo.call_many(method, &filled::<WORDS>(burst.clone())), burst, WORDS as u64)
}

fn checked(
    replies: impl Future<Output = Replies<Reply>> + Send + 'static,
    burst: Burst,
    words: u64,
) -> BoxFuture<'static, Result<()>> {
    Box::pin(async move { burst.check(words, &replies.await) })
}

macro_rules! shapes {
    ($list:ident = $($name:ident)*) => { shapes!($list: $($name 16 16),*); };
    ($list:ident: $($name:ident $state:literal $message:literal),*) => {
        $(
            #[derive(DeviceData)]
            pub struct $name([u64; $state / 8]);

            impl Default for $name {
                fn default() -> Self {
                    Self([0; $state / 8])
                }
            }

            #[resident]
            impl $name {
                pub fn absorb(&mut self, message: &[u64; $message / 8], turn: &mut Turn) -> Reply {
                    absorb(&mut self.0, message, turn.key())
                }
            }
        )*

        pub const $list: &[Shape] = &[$(Shape {
            state_bytes: $state,
            message_bytes: $message,
            register: |silo| silo.resident::<$name>(),
            send: |silo, burst| send($name::ABSORB, silo, burst),
        }),*];
    };
}

shapes!(LARGER_STATES: S64 64 16, S256 256 16, S512 512 16, S1024 1024 16, S4096 4096 16);
shapes!(MESSAGES: M8 16 8, M32 16 32, M128 16 128, M1024 16 1024);
shapes!(TYPES = Plain T1 T2 T3 T4 T5 T6 T7 T8 T9 T10 T11 T12 T13 T14 T15 T16 T17 T18 T19 T20 T21 T22
    T23 T24 T25 T26 T27 T28 T29 T30 T31 T32 T33 T34 T35 T36 T37 T38 T39 T40 T41 T42 T43 T44 T45 T46
    T47 T48 T49);

/// [`Plain`] alone: a state and a message of 16 bytes.
pub const PLAIN: &[Shape] = TYPES.split_at(1).0;
