//! Shards move although their host grains never stop calling each other.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use warpgrain::{CallError, Context, Device, grain};

use super::load::Load;
use super::nodes::*;
use super::with_postgres;

/// Enough that each of the 256 shards has one, and so each room's shard.
const PLAYERS: u64 = 1200;

#[derive(Default, Serialize, Deserialize)]
struct Room(u64);

#[grain]
impl Room {
    /// Gives the players that have missed a round.
    async fn play(&mut self, cx: &Context<Self>) -> Result<usize, CallError> {
        self.0 += 1;
        let first = cx.key() * PLAYERS;
        let calls =
            Vec::from_iter((first..first + PLAYERS).map(|it| cx.grain::<Player>(it).play()));
        Ok(try_join_all(calls).await?.into_iter().filter(|&rounds| rounds != self.0).count())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Player(u64);

#[grain]
impl Player {
    fn play(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Spinner {
    turns: u64,
    is_stopped: bool,
}

#[grain]
impl Spinner {
    async fn spin(&mut self, cx: &Context<Self>) {
        self.turns += 1;
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        if !self.is_stopped {
            drop(cx.grain::<Self>(*cx.key()).one_way().spin());
        }
    }

    fn turns(&mut self, stops: bool) -> u64 {
        self.is_stopped = stops;
        self.turns
    }
}

with_postgres! {
    async fn a_node_leaves_while_turns_wait_for_their_own_shard_or_never_end() {
        let site = Site::new();
        let start = async |cluster| {
            let silo = builder(Device::Cpu).grain::<Room>().grain::<Player>().grain::<Spinner>();
            silo.cluster(cluster).start().await.unwrap()
        };
        let (first, client) = (start(site.cluster().await).await, start(site.cluster().await.client()).await);
        let spinner = client.grain::<Spinner>(1);
        spinner.spin().await.unwrap();
        assert_eq!(client.grain::<Room>(0).play().await.unwrap().unwrap(), 0);
        let load = Load::start(&client, |silo, _| {
            let played = silo.grain::<Room>(0).play();
            async move { assert_eq!(played.await.unwrap().unwrap(), 0) }
        });
        let last = start(site.cluster().await).await;
        until(|| first.members().len() == 2).await;
        first.shutdown().await.unwrap();
        until(|| own(&last).host_shards == 256).await;
        load.stop().await;

        let turns = spinner.turns(false).await.unwrap();
        while spinner.turns(false).await.unwrap() == turns {}
        spinner.turns(true).await.unwrap();
        client.settle().await.unwrap();
    }
}
