//! A grain subscribes itself in a turn.

use std::time::Duration;

use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{Context, Device, Outcome, Silo, SiloBuilder, Topic, grain};

use super::builder;
use crate::host::check;

const NEWS: Topic<String> = Topic::new("town.news");

#[derive(Default)]
struct Reader(Vec<String>);

#[grain(durable = 0)]
impl Reader {
    fn follow(&mut self, pattern: String, cx: &Context<Self>) {
        cx.subscribe(Topic::<String>::named(&pattern), Self::HEAR).unwrap();
        self.0.push(pattern);
    }

    fn follow_unchanged(&self, cx: &Context<Self>) {
        cx.subscribe(NEWS, Self::HEAR).unwrap();
    }

    fn follow_and_panic(&self, cx: &Context<Self>) {
        cx.subscribe(NEWS, Self::HEAR).unwrap();
        panic!("changed its mind");
    }

    fn follow_and_delete(&self, cx: &Context<Self>) {
        cx.subscribe(Topic::<String>::new("*"), Self::HEAR).unwrap();
        cx.delete();
    }

    fn unfollow(&self, pattern: String, cx: &Context<Self>) {
        cx.unsubscribe(Topic::<String>::named(pattern), Self::HEAR).unwrap();
    }

    fn hear(&mut self, news: String) {
        self.0.push(news);
    }

    fn heard(&self) -> Vec<String> {
        self.0.clone()
    }
}

#[derive(Default)]
struct Visitor(usize);

#[grain]
impl Visitor {
    fn on_activate(&self, cx: &Context<Self>) {
        cx.subscribe(NEWS, Self::HEAR).unwrap();
    }

    fn hear(&mut self, news: String) -> usize {
        self.0 += news.len();
        self.0
    }
}

fn town(silo: SiloBuilder) -> SiloBuilder {
    silo.grain::<Reader>().grain::<Visitor>()
}

async fn publish(silo: &Silo, news: &str) -> usize {
    let count = silo.topic(NEWS).publish(news.to_owned()).await.unwrap();
    silo.settle().await.unwrap();
    count
}

#[test]
fn it_lasts_through_deactivation_and_restarts_until_it_is_ended() {
    check(async || {
        let mut silo = TestSilo::start(town).await.unwrap();
        for pattern in ["town.news", "town.*", "town.news"] {
            silo.grain::<Reader>(1).follow(pattern.into()).await.unwrap();
        }
        silo.advance(Duration::from_secs(3600)).await;
        assert_eq!(publish(&silo, "a").await, 1);
        silo.crash().await.unwrap();
        assert_eq!(publish(&silo, "b").await, 1);
        silo.grain::<Reader>(1).unfollow("town.news".into()).await.unwrap();
        silo.restart().await.unwrap();
        silo.restart().await.unwrap();
        assert_eq!(publish(&silo, "c").await, 1);
        silo.grain::<Reader>(1).unfollow("town.*".into()).await.unwrap();
        assert_eq!(publish(&silo, "d").await, 0);
        silo.crash().await.unwrap();
        assert_eq!(publish(&silo, "e").await, 0);
        assert_eq!(silo.grain::<Reader>(1).heard().await.unwrap()[3..], ["a", "b", "c"]);
    });
}

#[test]
fn deleting_the_grain_ends_it() {
    check(async || {
        let mut silo = TestSilo::start(town).await.unwrap();
        for key in 1..=3 {
            silo.grain::<Reader>(key).follow("town.news".into()).await.unwrap();
        }
        silo.grain::<Visitor>(1).hear(String::new()).await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(publish(&silo, "a").await, 4);
        silo.delete::<Reader>(1).await.unwrap();
        silo.grain::<Reader>(2).follow_and_delete().await.unwrap();
        silo.delete::<Visitor>(1).await.unwrap();
        assert_eq!(publish(&silo, "b").await, 1);
        silo.stored::<Reader>().clear().await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(publish(&silo, "c").await, 0);
    });
}

#[test]
fn it_exists_exactly_if_its_turns_change_does() {
    check(async || {
        let mut silo = TestSilo::start(town).await.unwrap();
        silo.grain::<Reader>(0).follow_and_panic().await.unwrap_err();
        let faults = [StoreFault::RefuseCommit, StoreFault::LoseCommit, StoreFault::LoseAnswer];
        for (key, fault) in (1..).zip(faults) {
            silo.store().fail_next(fault);
            let error = silo.grain::<Reader>(key).follow("town.news".into()).await.unwrap_err();
            assert_ne!(error.outcome(), Outcome::DidNotRun);
            let is_stored = !silo.grain::<Reader>(key).heard().await.unwrap().is_empty();
            assert_eq!(is_stored, key == 3);
            assert_eq!(publish(&silo, "a").await, usize::from(is_stored), "{fault:?}");
        }
        silo.crash().await.unwrap();
        assert_eq!(publish(&silo, "b").await, 1);
        assert_eq!(silo.grain::<Reader>(3).heard().await.unwrap(), ["town.news", "a", "b"]);
    });
}

#[test]
fn without_a_store_it_lasts_for_the_run() {
    check(async || {
        let silo = builder(Device::Cpu).grain::<Visitor>().start().await.unwrap();
        silo.grain::<Visitor>(1).hear(String::new()).await.unwrap();
        assert_eq!(publish(&silo, "abc").await, 1);
        assert_eq!(silo.grain::<Visitor>(1).hear(String::new()).await.unwrap(), 3);
        // Its method refuses what is published under that name with another type.
        let error = silo.topic(Topic::<u64>::new("town.news")).publish(1).await.unwrap_err();
        assert!(matches!(error.kind(), warpgrain::CallErrorKind::Mismatch(_)), "{error}");
    });
}

#[test]
fn clear_reaches_a_grain_that_has_nothing_else() {
    check(async || {
        let mut silo = TestSilo::start(town).await.unwrap();
        silo.grain::<Reader>(1).follow_unchanged().await.unwrap();
        silo.crash().await.unwrap();
        silo.stored::<Reader>().clear().await.unwrap();
        assert_eq!(publish(&silo, "a").await, 0);
    });
}

#[test]
fn a_volatile_grain_keeps_it_although_the_store_fails() {
    check(async || {
        let mut silo = TestSilo::start(town).await.unwrap();
        silo.settle().await.unwrap();
        silo.store().fail_next(StoreFault::RefuseCommit);
        assert_eq!(silo.grain::<Visitor>(1).hear("a".into()).await.unwrap(), 1);
        assert_eq!(publish(&silo, "bc").await, 1);
        assert_eq!(silo.grain::<Visitor>(1).hear(String::new()).await.unwrap(), 3);
        silo.restart().await.unwrap();
        assert_eq!(publish(&silo, "d").await, 1);
    });
}
