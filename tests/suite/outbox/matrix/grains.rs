//! One grain type of each [`Kind`].

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use warpgrain::{CallError, Context, DeviceData, Silo, SiloBuilder, Subscriber, Topic, Turn};
use warpgrain::{grain, resident};

use super::tokens::*;
use crate::outbox::rig::{PATIENCE, checkpointed, durable, volatile};

const TOKENS: Topic<Token, u64> = Topic::new("tokens");
const JOURNAL: &str = "journal";

/// A send that fails shows as a lost token.
async fn emit(silo: &Silo, kind: Kind, key: u64, number: u64) -> u64 {
    let (to, token) = (KEYS + key, Token { kind: kind as usize, key, route: DIRECT, number });
    _ = silo.grain::<DurableHost>(to).one_way().take(token).await;
    _ = silo.grain::<VolatileHost>(to).one_way().take(token).await;
    _ = silo.grain::<DurableResident>(to).one_way().take(token).await;
    _ = silo.grain::<CheckpointedResident>(to).one_way().take(token).await;
    _ = silo.grain::<VolatileResident>(to).one_way().take(token).await;
    _ = silo.topic(TOKENS).publish(to, Token { route: BY_TOPIC, ..token }).await;
    number
}

#[derive(Default, Serialize, Deserialize)]
struct DurableHost(Books);

#[grain(durable)]
impl DurableHost {
    async fn emit(&mut self, floor: u64, cx: &Context<Self>) -> u64 {
        emit(cx.silo(), Kind::DurableHost, *cx.key(), self.0.next_number(floor)).await
    }

    fn take(&mut self, token: Token, cx: &Context<Self>) {
        self.0.note(*cx.key(), token);
    }

    fn books(&self) -> Books {
        self.0
    }
}

/// As a receiver it acts on the world, as a mailer does: it appends each token to a file, which
/// outlives every process.
#[derive(Serialize, Deserialize)]
struct VolatileHost {
    books: Books,
    journal: PathBuf,
}

#[grain]
impl VolatileHost {
    async fn emit(&mut self, floor: u64, cx: &Context<Self>) -> u64 {
        emit(cx.silo(), Kind::VolatileHost, *cx.key(), self.books.next_number(floor)).await
    }

    fn take(&mut self, token: Token, cx: &Context<Self>) {
        // It starts with a line break too, in case a kill has cut the line before it short.
        let line = format!("\n{}\n", serde_json::to_string(&(cx.key(), token)).unwrap());
        let journal = File::options().create(true).append(true).open(&self.journal);
        journal.unwrap().write_all(line.as_bytes()).unwrap();
    }
}

macro_rules! resident_kind {
    ($name:ident, $kind:ident) => {
        const $kind: usize = Kind::$name as usize;

        #[derive(Default, DeviceData)]
        struct $name(Books);

        #[resident]
        impl $name {
            fn emit(&mut self, floor: u64, turn: &mut Turn) -> u64 {
                let (key, number) = (turn.key(), self.0.next_number(floor));
                let (to, token) = (KEYS + key, Token { kind: $kind, key, route: DIRECT, number });
                turn.send(DurableHost::TAKE, to, token);
                turn.send(VolatileHost::TAKE, to, token);
                turn.send(DurableResident::TAKE, to, token);
                turn.send(CheckpointedResident::TAKE, to, token);
                turn.send(VolatileResident::TAKE, to, token);
                turn.send(TOKENS, to, Token { kind: $kind, key, route: BY_TOPIC, number });
                number
            }

            fn take(&mut self, token: Token, turn: &mut Turn) {
                self.0.note(turn.key(), token);
            }

            fn books(&self) -> Books {
                self.0
            }
        }
    };
}

resident_kind!(DurableResident, DURABLE_RESIDENT);
resident_kind!(CheckpointedResident, CHECKPOINTED_RESIDENT);
resident_kind!(VolatileResident, VOLATILE_RESIDENT);

/// Starts a silo as a plain program does, which subscribes once it runs. All silos of a test share
/// `directory`.
pub async fn start(silo: SiloBuilder, directory: &Path) -> Silo {
    let journal = directory.join(JOURNAL);
    let silo = silo
        .timeout(PATIENCE)
        .checkpoint_every(Duration::from_millis(100))
        .queue_bytes(8 << 20)
        .grain::<DurableHost>()
        .grain_with(move |_: &u64| VolatileHost {
            books: Books::default(),
            journal: journal.clone(),
        })
        .resident_with::<DurableResident>(durable().capacity(256))
        .resident_with::<CheckpointedResident>(checkpointed().capacity(256))
        .resident_with::<VolatileResident>(volatile().capacity(256));
    let silo = silo.start().await.unwrap();
    for subscriber in [
        Subscriber::keyed(DurableHost::TAKE),
        Subscriber::keyed(VolatileHost::TAKE),
        Subscriber::keyed(DurableResident::TAKE),
        Subscriber::keyed(CheckpointedResident::TAKE),
        Subscriber::keyed(VolatileResident::TAKE),
    ] {
        silo.subscribe(&TOKENS, subscriber).await.unwrap();
    }
    silo
}

/// Has a sender send its next token, and gives the token's number.
pub fn send(
    silo: &Silo,
    kind: Kind,
    key: u64,
    floor: u64,
) -> BoxFuture<'static, Result<u64, CallError>> {
    match kind {
        Kind::DurableHost => silo.grain::<DurableHost>(key).emit(0).boxed(),
        Kind::VolatileHost => silo.grain::<VolatileHost>(key).emit(floor).boxed(),
        Kind::DurableResident => silo.grain::<DurableResident>(key).emit(0).boxed(),
        Kind::CheckpointedResident => silo.grain::<CheckpointedResident>(key).emit(0).boxed(),
        Kind::VolatileResident => silo.grain::<VolatileResident>(key).emit(floor).boxed(),
    }
}

/// Waits behind the mailbox of a sender's slowest receiver.
pub async fn pace(silo: &Silo, key: u64) {
    _ = silo.grain::<DurableHost>(KEYS + key).books().await;
}

/// A grain's books. Those of a volatile host grain come from the journal, and lack `sent`.
pub async fn books(silo: &Silo, directory: &Path, kind: Kind, key: u64) -> Books {
    let books = match kind {
        Kind::DurableHost => silo.grain::<DurableHost>(key).books().await,
        Kind::VolatileHost => return journal(directory, key),
        Kind::DurableResident => silo.grain::<DurableResident>(key).books().await,
        Kind::CheckpointedResident => silo.grain::<CheckpointedResident>(key).books().await,
        Kind::VolatileResident => silo.grain::<VolatileResident>(key).books().await,
    };
    books.unwrap()
}

fn journal(directory: &Path, key: u64) -> Books {
    let (text, mut books) =
        (fs::read_to_string(directory.join(JOURNAL)).unwrap(), Books::default());
    let own_lines = text.lines().filter(|line| line.starts_with(&format!("[{key},")));
    for (receiver, token) in own_lines.flat_map(serde_json::from_str::<(u64, Token)>) {
        books.note(receiver, token);
    }
    books
}
