//! Calls that go on while nodes join and leave.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use tokio::task::JoinHandle;
use warpgrain::{Device, Silo};

use super::nodes::*;

/// Begins rounds 1, 2, 3 and so on, three at a time, until it is stopped.
pub struct Load(Arc<AtomicBool>, JoinHandle<u64>);

impl Load {
    pub fn start<F: Future<Output = ()> + Send + 'static>(
        silo: &Silo,
        round: impl Fn(&Silo, u64) -> F + Send + 'static,
    ) -> Self {
        let (silo, stop) = (silo.clone(), Arc::new(AtomicBool::new(false)));
        Self(
            stop.clone(),
            tokio::spawn(async move {
                let (mut rounds, mut running) = (0, VecDeque::new());
                while !stop.load(SeqCst) {
                    rounds += 1;
                    running.push_back(round(&silo, rounds));
                    if let Some(oldest) = (running.len() > 2).then(|| running.pop_front()).flatten()
                    {
                        oldest.await;
                    }
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
                join_all(running).await;
                rounds
            }),
        )
    }

    /// Gives the number of rounds.
    pub async fn stop(self) -> u64 {
        self.0.store(true, SeqCst);
        self.1.await.unwrap()
    }
}

/// Two nodes join the first, and then one of them and the first leave. Gives the one that is left.
pub async fn churn(site: &Site, first: Silo) -> Silo {
    let mut nodes = vec![first];
    for _ in 0..2 {
        nodes.push(site.node(Device::Cpu).await);
        balanced(&nodes).await;
    }
    for leaving in [1, 0] {
        nodes.remove(leaving).shutdown().await.unwrap();
        balanced(&nodes).await;
    }
    nodes.remove(0)
}
