//! The queues in front of grains, in a cluster and behind their mailboxes.

use std::sync::{Arc, LazyLock};

use tokio::sync::Semaphore;
use warpgrain::{CallErrorKind, Device, Overflow, Overload, SiloBuilder, Subscriber, Topic, grain};

use super::{builder, pair_and_client};
use crate::host::check;

const NOTES: Topic<u64> = Topic::new("notes");

/// One for each key, so that tests do not share any.
static GATES: LazyLock<[Arc<Semaphore>; 8]> =
    LazyLock::new(|| [(); 8].map(|()| Arc::new(Semaphore::new(0))));

#[derive(Default)]
struct Desk(Vec<u64>);

#[grain(resettable)]
impl Desk {
    async fn note(&mut self, note: u64, cx: &warpgrain::Context<Self>) {
        drop(GATES[*cx.key() as usize].acquire().await);
        self.0.push(note);
    }

    fn notes(&self) -> Vec<u64> {
        self.0.clone()
    }
}

fn desks(silo: SiloBuilder) -> SiloBuilder {
    silo.grain::<Desk>().mailbox(2)
}

#[test]
fn a_publisher_waits_only_behind_65536_messages() {
    check(async || {
        let silo = desks(builder(Device::Cpu)).start().await.unwrap();
        silo.subscribe(&NOTES, Subscriber::grain(Desk::NOTE, 0)).await.unwrap();
        let notes = Vec::from_iter((0..65_536).map(|note| ((), note)));
        silo.topic(NOTES).publish_many(&notes).await.into_result().unwrap();
        let impatient = silo.with_timeout(std::time::Duration::from_millis(50));
        let outcomes = impatient.topic(NOTES).publish_many(&[((), 0); 8]).await;
        let taken = outcomes.iter().take_while(Result::is_ok).count();
        assert!(taken <= 3 && outcomes.iter().skip(taken).all(|it| it.is_err()), "{outcomes:?}");
        GATES[0].add_permits(1);
        silo.settle().await.unwrap();
        assert_eq!(silo.grain::<Desk>(0).notes().await.unwrap().len(), 65_536 + taken);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn grains_refuse_or_drop_as_they_chose_on_any_node_postgres() {
    warpgrain_tests::within(180, async || {
        let [a, b, client] = pair_and_client(desks).await;
        let policies = [Overflow::Refuse, Overflow::DropNewest, Overflow::DropOldest];
        for (key, (publisher, overflow)) in
            (1..).zip([&b, &client].into_iter().flat_map(|by| policies.map(|it| (by, it))))
        {
            let subscriber = Subscriber::grain(Desk::NOTE, key).capacity(4).overflow(overflow);
            let (subscription, mut accepted) =
                (a.subscribe(&NOTES, subscriber).await.unwrap(), Vec::new());
            let before = publisher.stats().await.unwrap().dropped;
            for note in 0..40 {
                match publisher.topic(NOTES).publish(note).await {
                    Ok(_) => accepted.push(note),
                    Err(error) => {
                        assert_eq!(error.kind(), &CallErrorKind::Overloaded(Overload::Receiver))
                    }
                }
            }
            subscription.unsubscribe().await;
            GATES[key as usize].add_permits(1);
            publisher.settle().await.unwrap();
            // The queue, the mailbox, the turn, and one message on its way.
            let got = a.grain::<Desk>(key).notes().await.unwrap();
            assert!(got.is_sorted() && (4..=8).contains(&got.len()), "{overflow:?}: {got:?}");
            match overflow {
                Overflow::Refuse => assert_eq!(got, accepted),
                Overflow::DropNewest => assert!(got.starts_with(&[0, 1, 2, 3]), "{got:?}"),
                _ => assert!(got.ends_with(&[36, 37, 38, 39]), "{got:?}"),
            }
            assert_eq!(
                publisher.stats().await.unwrap().dropped - before,
                (accepted.len() - got.len()) as u64
            );
        }
    });
}
