//! A durable grain's answered change is stored, also if a `&self` turn made it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde::{Deserialize, Serialize};
use warpgrain::grain;
use warpgrain::testing::TestSilo;
use warpgrain_tests::within;

#[derive(Default, Serialize, Deserialize)]
struct Tally(AtomicU64);

#[grain(durable, reentrant)]
impl Tally {
    async fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, SeqCst) + amount
    }
}

#[test]
fn an_answered_change_of_an_atomic_outlives_a_crash_or_is_refused() {
    within(90, || async {
        let mut silo = match TestSilo::start(|silo| silo.grain::<Tally>()).await {
            Ok(silo) => silo,
            Err(refusal) => return assert!(refusal.to_string().contains("Tally"), "{refusal}"),
        };
        let answered = silo.grain::<Tally>(1).add(5).await.unwrap_or(0);
        silo.crash().await.unwrap();
        assert_eq!(silo.grain::<Tally>(1).add(0).await.unwrap(), answered);
    });
}
