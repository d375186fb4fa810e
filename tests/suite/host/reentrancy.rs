//! Turns that interleave because the grain asked for it.

use std::cell::RefCell;

use futures::FutureExt;
use futures::future::try_join_all;
use tokio::sync::oneshot;
use warpgrain::{CallErrorKind, Context, Silo, SiloBuilder, grain};

use super::check;
use super::journal::SOON;

/// Callers wait in it until it opens, and learn their place and how many waited.
#[derive(Default)]
struct Lobby {
    waiting: RefCell<Vec<oneshot::Sender<usize>>>,
}

#[grain(reentrant)]
impl Lobby {
    async fn enter(&self, timed: bool, cx: &Context<Self>) -> (usize, usize) {
        let (open, opened) = oneshot::channel();
        let place = self.waiting.borrow().len();
        self.waiting.borrow_mut().push(open);
        if timed && place == 0 {
            cx.after(SOON, Self::OPEN, ());
        }
        (place, opened.await.unwrap())
    }

    fn open(&self) {
        let waiting = self.waiting.take();
        let count = waiting.len();
        waiting.into_iter().for_each(|open| _ = open.send(count));
    }

    fn count(&self) -> usize {
        self.waiting.borrow().len()
    }

    fn fail(&self) {
        panic!("fire");
    }

    fn sweep(&mut self) -> usize {
        self.waiting.get_mut().len()
    }
}

fn builder() -> SiloBuilder {
    Silo::builder().threads(1).grain::<Lobby>()
}

#[test]
fn reentrant_turns_start_in_order_and_wait_together() {
    check(async || {
        let lobby = builder().mailbox(8).start().await.unwrap().grain::<Lobby>(1);
        let calls: Vec<_> = (0..2000).map(|_| lobby.enter(false)).collect();
        lobby.open().await.unwrap();
        assert_eq!(
            try_join_all(calls).await.unwrap(),
            Vec::from_iter((0..2000).map(|place| (place, 2000)))
        );
    });
}

#[test]
fn an_ordinary_turn_runs_alone_and_holds_up_no_reentrant_timer() {
    check(async || {
        let lobby = builder().start().await.unwrap().grain::<Lobby>(1);
        let (first, sweep, second) = (lobby.enter(true), lobby.sweep(), lobby.enter(true));
        assert_eq!(sweep.await.unwrap(), 0);
        assert_eq!([first.await.unwrap(), second.await.unwrap()], [(0, 1); 2]);
    });
}

#[test]
fn only_so_many_turns_interleave() {
    check(async || {
        let lobby = builder().max_interleaved(3).start().await.unwrap().grain::<Lobby>(1);
        let replies = try_join_all((0..9).map(|_| lobby.enter(true))).await.unwrap();
        assert!(replies.iter().all(|(_, waited)| *waited <= 3), "{replies:?}");
    });
}

#[test]
fn a_panic_lets_the_other_turns_finish() {
    check(async || {
        let lobby = builder().start().await.unwrap().grain::<Lobby>(1);
        let (waits, fails) = (lobby.enter(true), lobby.fail());
        assert_eq!(fails.await.unwrap_err().kind(), &CallErrorKind::Panicked("fire".into()));
        assert_eq!(waits.await.unwrap(), (0, 1));
    });
}

#[test]
fn turns_that_a_panic_left_waiting_are_abandoned() {
    check(async || {
        let silo = builder().timeout(SOON).start().await.unwrap();
        let lobby = silo.grain::<Lobby>(1).with_timeout(std::time::Duration::MAX);
        let mut stranded = lobby.enter(false);
        assert_eq!(lobby.count().await.unwrap(), 1);
        assert!((&mut stranded).now_or_never().is_none());
        lobby.fail().await.unwrap_err();
        assert_eq!(stranded.await.unwrap_err().kind(), &CallErrorKind::Abandoned(SOON));
        assert_eq!(lobby.count().await.unwrap(), 0);
    });
}
