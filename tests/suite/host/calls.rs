//! Activation, keys, and calls from every kind of caller.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use actix::{Actor, Addr, Handler, Message, ResponseFuture};
use futures::future::join_all;
use warpgrain::{CallErrorKind, Context, GrainRef, Key, Outcome, Silo, StartError, Uuid, grain};

use super::check;
use super::journal::{self, Journal};

/// A generic grain that is not `Send`, and yields in the middle of a change.
#[derive(Default)]
struct Tally<K>(Rc<Cell<u32>>, Option<K>);

#[grain(key = K)]
impl<K: Key> Tally<K> {
    async fn add(&mut self, cx: &Context<Self>) -> (K, u32) {
        let before = self.0.get();
        tokio::task::yield_now().await;
        self.0.set(before + 1);
        (self.1.insert(cx.key().clone()).clone(), before + 1)
    }

    fn mix(&self, a: u8, cx: &Context<Self>, (b, c): (u8, u8)) -> (GrainRef<Self>, [u8; 3]) {
        (cx.this(), [a, b, c])
    }
}

/// Keys that all have one hash.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Colliding(String);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Key for Colliding {
    fn encode(&self) -> Vec<u8> {
        self.0.encode()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        String::decode(bytes).map(Self)
    }
}

/// A plain actix actor that answers with a grain's help.
struct Clerk(Option<Silo>);

struct Note(u32);

impl Message for Note {
    type Result = usize;
}

impl Actor for Clerk {
    type Context = actix::Context<Self>;
}

impl Handler<Note> for Clerk {
    type Result = ResponseFuture<usize>;

    fn handle(&mut self, Note(entry): Note, _: &mut Self::Context) -> Self::Result {
        let call = self.0.as_ref().map(|silo| silo.grain::<Journal>(1).note(entry));
        Box::pin(async move {
            match call {
                Some(call) => call.await.unwrap(),
                None => entry as usize,
            }
        })
    }
}

struct Client(Addr<Clerk>);

#[grain(key = ())]
impl Client {
    async fn ask(&self, entry: u32) -> (usize, usize) {
        let own = Clerk(None).start();
        (self.0.send(Note(entry)).await.unwrap(), own.send(Note(entry)).await.unwrap())
    }
}

#[test]
fn grains_and_plain_actors_call_each_other_inside_an_actix_system() {
    actix::System::new().block_on(async {
        let journals = journal::builder().start().await.unwrap();
        let clerk = Clerk(Some(journals.clone())).start();
        let clients = Silo::builder().grain_with::<Client>(move |()| Client(clerk.clone()));
        let clients = clients.start().await.unwrap();
        assert_eq!(clients.grain::<Client>(()).ask(7).await.unwrap(), (1, 7));
        clients.shutdown().await.unwrap();
        assert_eq!(journals.grain::<Journal>(1).read().await.unwrap(), [7]);
    });
}

#[test]
fn deadlines_need_no_timer_of_the_callers() {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let silo = journal::builder().start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        let _held = journal::hold(&journal).await;
        let late = journal.with_timeout(journal::SOON).note(1).await.unwrap_err();
        assert_eq!(late.kind(), &CallErrorKind::Timeout(journal::SOON));
    });
}

#[test]
fn many_first_calls_make_one_activation_whose_turns_do_not_interleave() {
    check(async || {
        let made = Arc::new(AtomicU32::new(0));
        let count = made.clone();
        let silo = Silo::builder().grain_with::<Tally<u64>>(move |_| {
            count.fetch_add(1, Ordering::Relaxed);
            Tally::default()
        });
        let silo = silo.start().await.unwrap();
        let tasks = (0..8).map(|_| {
            let silo = silo.clone();
            tokio::spawn(async move {
                join_all((0..200).map(|key| silo.grain::<Tally<u64>>(key).add())).await
            })
        });
        let mut replies: Vec<_> = join_all(tasks)
            .await
            .into_iter()
            .flat_map(Result::unwrap)
            .map(Result::unwrap)
            .collect();
        replies.sort();
        let expected: Vec<_> = (0..200).flat_map(|key| (1..=8).map(move |n| (key, n))).collect();
        assert_eq!(replies, expected);
        assert_eq!(made.load(Ordering::Relaxed), 200);
    });
}

#[test]
fn every_kind_of_key_keeps_its_grains_apart() {
    check(async || {
        async fn apart<K: Key + Default>(a: K, b: K) {
            assert_eq!(
                [K::decode(&a.encode()), K::decode(&b.encode())],
                [Some(a.clone()), Some(b.clone())]
            );
            let silo = Silo::builder().threads(1).grain::<Tally<K>>().start().await.unwrap();
            for (key, count) in [(&a, 1), (&a, 2), (&b, 1), (&a, 3)] {
                let reply = silo.grain::<Tally<K>>(key.clone()).add().await.unwrap();
                assert_eq!(reply, (key.clone(), count));
            }
        }
        apart(-1i64, i64::MAX).await;
        apart(String::new(), "température".to_owned()).await;
        apart(Uuid::from_u128(1), Uuid::from_u128(1 << 64 | 1)).await;
        apart(Colliding("costarring".into()), Colliding("liquid".into())).await;
    });
}

#[test]
fn arguments_keep_their_places_and_references_travel() {
    check(async || {
        let silo = Silo::builder().grain::<Tally<String>>().start().await.unwrap();
        let (tally, values) = silo.grain::<Tally<String>>("a").mix(1, (2, 3)).await.unwrap();
        assert_eq!(values, [1, 2, 3]);
        assert_eq!(format!("{tally:?}"), r#"Tally("a")"#);
        assert_eq!(tally.add().await.unwrap(), ("a".to_owned(), 1));
    });
}

#[test]
fn an_unregistered_type_is_refused_by_name() {
    check(async || {
        let silo = Silo::builder().start().await.unwrap();
        let error = silo.grain::<Journal>(3).read().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.outcome()),
            (&CallErrorKind::Unregistered, Outcome::DidNotRun)
        );
        assert_eq!(error.target(), "Journal(3).read");
    });
}

#[test]
fn one_grain_too_many_is_refused_and_the_others_serve_on() {
    check(async || {
        let silo = journal::builder().max_activations(2).start().await.unwrap();
        for key in [1, 2] {
            silo.grain::<Journal>(key).note(0).await.unwrap();
        }
        let error = silo.grain::<Journal>(3).note(0).await.unwrap_err();
        assert_eq!(error.kind(), &CallErrorKind::TooManyActivations { limit: 2 });
        assert_eq!(silo.grain::<Journal>(2).note(0).await.unwrap(), 2);
    });
}

#[test]
fn bad_settings_are_named() {
    check(async || {
        let twice = journal::builder().grain::<Journal>().start().await.unwrap_err();
        assert!(matches!(twice, StartError::Duplicate("Journal")), "{twice}");
        let empty = journal::builder().mailbox(0).start().await.unwrap_err();
        assert!(empty.to_string().starts_with("`mailbox` is 0"), "{empty}");
        let crowd = journal::builder().threads(1 << 20).start().await.unwrap_err();
        assert!(crowd.to_string().starts_with("`threads` is 1048576"), "{crowd}");
    });
}
