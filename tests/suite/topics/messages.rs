//! Any message and any key between host grains.

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warpgrain::testing::TestSilo;
use warpgrain::{
    CallErrorKind, Context, DeviceData, Outcome, SiloBuilder, Subscriber, Topic, TopicError, grain,
};

use crate::host::check;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Post {
    tags: Vec<String>,
    extra: Value,
}

/// It has neither serde's traits nor `Clone`.
#[derive(Debug, PartialEq, DeviceData)]
struct Score(u32);

const LINES: Topic<String, String, u64> = Topic::new("lines");
const POSTS: Topic<Post> = Topic::new("posts");
const SCORES: Topic<Score, String> = Topic::new("scores");

#[derive(Default)]
struct Wall(Vec<String>);

#[grain(durable = 0, key = String)]
impl Wall {
    fn line(&mut self, line: String) -> u64 {
        self.0.push(line);
        self.0.len() as u64
    }

    fn post(&mut self, post: Post) {
        self.0.push(post.extra.to_string());
    }

    fn score(&mut self, score: Score) {
        self.0.push(score.0.to_string());
    }

    async fn repost(&mut self, post: Post, cx: &Context<Self>) {
        self.0.push("reposted".into());
        cx.topic(POSTS).publish(post).await.unwrap();
    }

    fn opaque(&self, _: std::time::Instant) {}

    fn all(&self) -> Vec<String> {
        self.0.clone()
    }
}

fn walls(silo: SiloBuilder) -> SiloBuilder {
    silo.grain::<Wall>().subscribe(&POSTS, Subscriber::grain(Wall::POST, "feed"))
}

#[test]
fn texts_serde_types_and_device_data_reach_grains_and_streams() {
    check(async || {
        let mut silo = TestSilo::start(walls).await.unwrap();
        silo.subscribe(&LINES, Subscriber::keyed(Wall::LINE)).await.unwrap();
        silo.subscribe(&SCORES, Subscriber::keyed(Wall::SCORE)).await.unwrap();
        let mut lines = silo.topic(LINES).stream().await.unwrap();
        let mut scores = silo.topic(SCORES).stream().await.unwrap();

        let long = "é".repeat(50_000);
        assert_eq!(silo.topic(LINES).publish("ada".into(), long.clone()).await.unwrap(), 2);
        let asked = silo.topic(LINES).ask("ada".into(), String::new());
        assert_eq!(silo.topic(SCORES).publish("ada".into(), Score(7)).await.unwrap(), 2);
        let first = lines.next().await.unwrap();
        assert_eq!((&*first.topic, &*first.key, &first.message), ("lines", "ada", &long));
        lines.next().await.unwrap().responder.reply(9);
        assert_eq!(Vec::from_iter(asked.await.unwrap().into_iter().map(Result::unwrap)), [2, 9]);
        let mut rows = Vec::new();
        assert_eq!(scores.recv_many(&mut rows, 10).await, 1);
        assert_eq!(rows, [("ada".to_owned(), Score(7))]);
        assert_eq!(
            silo.grain::<Wall>("ada").all().await.unwrap(),
            [long, String::new(), "7".into()]
        );

        // What a durable turn publishes is stored, though bincode cannot read a `Value`.
        let post = Post { tags: vec!["a".into()], extra: json!({ "n": [1, null] }) };
        silo.grain::<Wall>("bo").repost(post).await.unwrap();
        silo.crash().await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!(silo.grain::<Wall>("feed").all().await.unwrap(), [r#"{"n":[1,null]}"#]);
    });
}

#[test]
fn what_cannot_be_carried_is_refused_with_its_cause() {
    check(async || {
        let silo = TestSilo::start(walls).await.unwrap();
        silo.subscribe(&LINES, Subscriber::keyed(Wall::LINE)).await.unwrap();
        let error = silo.topic(LINES).publish("ada".into(), "x".repeat(8 << 20)).await.unwrap_err();
        assert!(
            matches!(
                error.kind(),
                CallErrorKind::Topic(TopicError::TooLarge { limit: 8_388_608, .. })
            ),
            "{error}"
        );
        assert_eq!(error.outcome(), Outcome::DidNotRun);
        silo.topic(LINES).publish("ada".into(), "x".repeat((8 << 20) - 64)).await.unwrap();

        let error = silo
            .topic(Topic::<Vec<u8>, String, u64>::new("lines"))
            .publish("ada".into(), vec![])
            .await
            .unwrap_err();
        assert!(
            matches!(
                error.kind(),
                CallErrorKind::Topic(TopicError::TypeMismatch { part: "message", .. })
            ),
            "{error}"
        );
        let instants = Topic::<std::time::Instant>::new("instants");
        let error =
            silo.subscribe(&instants, Subscriber::grain(Wall::OPAQUE, "ada")).await.unwrap_err();
        assert!(error.to_string().contains("Instant"), "{error}");
        assert_eq!(silo.grain::<Wall>("ada").all().await.unwrap().len(), 1);
    });
}

#[test]
fn a_stream_of_large_messages_is_bounded_by_their_bytes() {
    check(async || {
        let silo = TestSilo::start(|silo| silo.spill_bytes(16 << 20)).await.unwrap();
        let (topic, options) =
            (silo.topic(Topic::<String>::new("large")), warpgrain::QueueOptions::new());
        let mut stream =
            topic.stream_with(options.overflow(warpgrain::Overflow::Refuse)).await.unwrap();
        let outcomes = topic.publish_many(&vec![((), "x".repeat(1 << 20)); 6]).await;
        assert_eq!(
            Vec::from_iter(outcomes.iter().map(|it| it.is_ok())),
            [true, true, true, true, false, false]
        );
        stream.recv().await.unwrap();
        topic.publish(String::new()).await.unwrap();
    });
}

/// Nodes tell these two types apart by neither name nor layout.
mod theirs {
    #[derive(warpgrain::DeviceData)]
    pub struct Score(pub u32);
}

#[test]
fn types_of_one_name_stay_apart_whichever_is_used_first() {
    check(async || {
        let silo = TestSilo::start(walls).await.unwrap();
        let other = Topic::<theirs::Score, String>::new("others");
        assert_eq!(silo.topic(&other).publish("ada".into(), theirs::Score(1)).await.unwrap(), 0);
        silo.subscribe(&SCORES, Subscriber::keyed(Wall::SCORE)).await.unwrap();
        let mut stream = silo.topic(&other).stream().await.unwrap();
        assert_eq!(silo.topic(SCORES).publish("ada".into(), Score(2)).await.unwrap(), 1);
        assert_eq!(silo.topic(&other).publish("ada".into(), theirs::Score(3)).await.unwrap(), 1);
        assert_eq!(stream.recv().await.unwrap().message.0, 3);
        let wrong = silo.topic(Topic::<theirs::Score, String>::new("scores"));
        let error = wrong.publish("ada".into(), theirs::Score(4)).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Topic(TopicError::TypeMismatch { .. })));
        assert_eq!(silo.grain::<Wall>("ada").all().await.unwrap(), ["2"]);
    });
}
