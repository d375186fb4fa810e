//! Panics and turns that never end.

use warpgrain::{CallErrorKind, Outcome};

use super::check;
use super::journal::{self, Journal, SOON, hold};

#[test]
fn a_panic_costs_one_call_and_the_state() {
    check(async || {
        let silo = journal::builder().threads(1).start().await.unwrap();
        let (journal, neighbour) = (silo.grain::<Journal>(1), silo.grain::<Journal>(2));
        neighbour.note(9).await.unwrap();
        let (before, failed, after) =
            (journal.note(1), journal.fail("no ink".into()), journal.note(2));
        assert_eq!(before.await.unwrap(), 1);
        let error = failed.await.unwrap_err();
        assert_eq!(error.kind(), &CallErrorKind::Panicked("no ink".into()));
        assert_eq!((error.outcome(), error.target()), (Outcome::Ran, "Journal(1).fail"));
        assert_eq!(after.await.unwrap(), 1);
        assert_eq!(journal.read().await.unwrap(), [2]);
        assert_eq!(neighbour.read().await.unwrap(), [9]);
    });
}

#[test]
fn a_panicking_factory_fails_only_its_own_key() {
    check(async || {
        let silo = warpgrain::Silo::builder().threads(1).grain_with::<Journal>(|key| {
            assert!(*key != 13, "unlucky");
            Journal::default()
        });
        let silo = silo.start().await.unwrap();
        let error = silo.grain::<Journal>(13).note(1).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Activation(why) if why.contains("unlucky")));
        assert_eq!(error.outcome(), Outcome::DidNotRun);
        assert_eq!(silo.grain::<Journal>(14).note(1).await.unwrap(), 1);
    });
}

#[test]
fn a_turn_that_waits_for_ever_is_abandoned_but_not_under_its_caller() {
    check(async || {
        let silo = journal::builder().turn_limit(SOON).start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        journal.note(1).await.unwrap();
        let (release, held) = hold(&journal).await;
        tokio::time::sleep(3 * SOON).await;
        drop(release);
        held.await.unwrap();
        assert_eq!(journal.read().await.unwrap(), [1]);

        let (_never, release) = tokio::sync::oneshot::channel();
        journal.one_way().hold(tokio::sync::oneshot::channel().0, release).await.unwrap();
        assert_eq!(journal.read().await.unwrap(), [0; 0]);
    });
}

#[derive(Default)]
struct Spinner;

#[warpgrain::grain]
impl Spinner {
    async fn spin(&mut self) {
        loop {
            tokio::task::coop::consume_budget().await;
        }
    }

    fn ping(&self) {}
}

#[test]
fn a_turn_that_yields_only_for_its_budget_is_abandoned_too() {
    check(async || {
        let silo = warpgrain::Silo::builder().grain::<Spinner>().turn_limit(SOON);
        let silo = silo.start().await.unwrap();
        silo.grain::<Spinner>(1).one_way().spin().await.unwrap();
        silo.grain::<Spinner>(1).ping().await.unwrap();
    });
}
