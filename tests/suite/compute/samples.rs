//! The `vector-add` and `search` samples.

use warpgrain::{Bridge, Device};
use warpgrain_samples::{search, vector_add};
use warpgrain_tests::{on_emulator, sized};

super::load::alone_and_under_load! {
    async fn vector_add_prints_the_sum(device: Device) {
        let largest = if on_emulator() { 5000 } else { sized(100_003, 10_000_019) };
        for n in [0, 1, 1001, largest] {
            let mut out = Vec::new();
            vector_add::run(vector_add::Args { n }, Bridge::new(device).unwrap(), &mut out).await.unwrap();
            let expected: u64 = (0..n).map(|i| 3 * (i % 1000)).sum();
            assert_eq!(String::from_utf8(out).unwrap(), format!("{expected}\n"));
        }
    }

    async fn search_finds_what_a_plain_search_does(device: Device) {
        // The sample fails if any of the checked answers differs.
        for (embeddings, queries, shards) in [(2, 3, 5), sized((1000, 20, 3), (20_000, 300, 3))] {
            let args = search::Args { embeddings: Some(embeddings), queries, shards, check: usize::MAX };
            let mut out = Vec::new();
            search::run(args, Bridge::new(device).unwrap(), &mut out).await.unwrap();
            assert_eq!(String::from_utf8(out).unwrap().lines().count(), 1 + queries as usize);
        }
    }
}
