//! Call cycles fail at once, and nothing else is taken for one.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::sync::Barrier;
use warpgrain::{CallError, CallErrorKind, Context, Outcome, Silo, grain};

use super::check;

#[derive(Default)]
struct Node {
    visits: u32,
}

#[grain(mailbox = 2)]
impl Node {
    /// Calls along `path`, last key first.
    async fn walk(&mut self, mut path: Vec<u64>, cx: &Context<Self>) -> Result<(), CallError> {
        self.visits += 1;
        let Some(next) = path.pop() else { return Ok(()) };
        cx.grain::<Node>(next).walk(path).await?
    }

    #[reentrant]
    async fn wander(&self, mut path: Vec<u64>, cx: &Context<Self>) -> Result<(), CallError> {
        let Some(next) = path.pop() else { return Ok(()) };
        cx.grain::<Node>(next).wander(path).await?
    }

    #[reentrant]
    async fn wander_then_walk(&self, cx: &Context<Self>) -> Result<(), CallError> {
        cx.this().walk(vec![]).await?
    }

    async fn meet(
        &mut self,
        both: Arc<Barrier>,
        other: u64,
        cx: &Context<Self>,
    ) -> Result<u32, CallError> {
        both.wait().await;
        cx.grain::<Node>(other).visits().await
    }

    async fn fan_out(&mut self, leaves: u64, cx: &Context<Self>) -> Vec<Result<(), CallError>> {
        let calls = (1..=leaves).map(|leaf| cx.grain::<Node>(leaf).walk(vec![*cx.key()]));
        try_join_all(calls).await.unwrap()
    }

    async fn remind(&mut self, times: u32, cx: &Context<Self>) -> Result<(), CallError> {
        for _ in 0..times {
            cx.this().one_way().walk(vec![]).await?;
        }
        Ok(())
    }

    fn visits(&self) -> u32 {
        self.visits
    }
}

/// A silo in which a missed cycle hangs the test.
async fn start() -> Silo {
    Silo::builder().threads(3).timeout(Duration::MAX).grain::<Node>().start().await.unwrap()
}

fn path(error: CallError) -> String {
    assert_eq!(error.outcome(), Outcome::DidNotRun);
    let CallErrorKind::Cycle(path) = error.kind() else { panic!("{error}") };
    path.clone()
}

#[test]
fn a_cycle_fails_with_its_path() {
    check(async || {
        let silo = start().await;
        let node = silo.grain::<Node>(1);
        for _ in 0..50 {
            let own = node.walk(vec![1]).await.unwrap().unwrap_err();
            assert_eq!(path(own), "Node(1).walk -> Node(1).walk");
            let long = node.walk(vec![2, 4, 3, 2]).await.unwrap().unwrap_err();
            assert_eq!(path(long), "Node(2).walk -> Node(3).walk -> Node(4).walk -> Node(2).walk");
        }
        assert_eq!(silo.grain::<Node>(2).visits().await.unwrap(), 50);
    });
}

#[test]
fn two_grains_that_call_each_other_for_different_callers_are_a_cycle() {
    check(async || {
        let silo = start().await;
        for _ in 0..100 {
            let both = Arc::new(Barrier::new(2));
            let calls = [(1, 2), (2, 1)]
                .map(|(own, other)| silo.grain::<Node>(own).meet(both.clone(), other));
            let replies = try_join_all(calls).await.unwrap();
            let paths: Vec<_> = replies.into_iter().filter_map(Result::err).map(path).collect();
            assert!(!paths.is_empty());
            assert!(
                paths
                    .iter()
                    .all(|path| path.contains("Node(1).meet") && path.contains("Node(2).meet"))
            );
        }
    });
}

#[test]
fn a_wide_fan_out_hides_no_cycle() {
    check(async || {
        let replies = start().await.grain::<Node>(0).fan_out(1500).await.unwrap();
        for (leaf, reply) in (1..).zip(replies) {
            assert_eq!(
                path(reply.unwrap_err()),
                format!("Node(0).fan_out -> Node({leaf}).walk -> Node(0).walk")
            );
        }
    });
}

#[test]
fn reentrant_methods_may_go_round() {
    check(async || {
        let node = start().await.grain::<Node>(1);
        node.wander(vec![1, 2, 1, 1]).await.unwrap().unwrap();
        let error = node.wander_then_walk().await.unwrap().unwrap_err();
        assert_eq!(path(error), "Node(1).wander_then_walk -> Node(1).walk");
    });
}

#[test]
fn a_one_way_message_to_ones_own_full_mailbox_is_no_cycle() {
    check(async || {
        let node = start().await.grain::<Node>(1);
        node.remind(2).await.unwrap().unwrap();
        assert_eq!(node.visits().await.unwrap(), 2);
        node.remind(30).await.unwrap().unwrap();
        assert_eq!(node.visits().await.unwrap(), 32);
    });
}

#[test]
fn random_walks_end_and_only_those_that_turn_back_can_fail() {
    check(async || {
        let silo = start().await;
        let mut random = fastrand::Rng::with_seed(2);
        for downhill in [true, false] {
            let walks = (0..1000).map(|_| {
                let mut path: Vec<_> = (0..4).map(|_| random.u64(..12)).collect();
                if downhill {
                    path.sort();
                    path.dedup();
                }
                silo.grain::<Node>(path.pop().unwrap()).walk(path)
            });
            let failed = join_all(walks).await.into_iter().filter_map(|walk| walk.unwrap().err());
            assert_eq!(failed.map(path).collect::<Vec<_>>().is_empty(), downhill);
        }
    });
}
