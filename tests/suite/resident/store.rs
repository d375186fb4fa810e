//! What a silo does with a runtime's snapshots and outputs, for tests that have no silo.

use std::time::Duration;

use warpgrain_bridge::resident::{Batch, Durability, GrainOptions, Injection, Output, Runtime, To};
use warpgrain_bridge::{DeviceData, Method, Resident};

pub fn with(durability: Durability) -> GrainOptions {
    GrainOptions::new().durability(durability).capacity(1 << 12)
}

/// The program's number of a method.
pub fn number<G: Resident, A: DeviceData, R: DeviceData>(
    runtime: &Runtime,
    method: Method<G, A, R>,
) -> usize {
    let program = runtime.program();
    let grain = program.grain_number(std::any::TypeId::of::<G>()).unwrap();
    program.grains[grain].first_method + usize::from(method.index())
}

/// Messages of one number each, for grains with such keys.
pub fn batch(method: usize, messages: impl IntoIterator<Item = (u64, u64)>) -> Batch {
    let words = messages.into_iter().flat_map(|(key, argument)| [key, argument]);
    let bytes = Vec::from_iter(words.flat_map(u64::to_le_bytes));
    Batch { to: To::Method(method), count: bytes.len() / 16, key_size: 8, argument_size: 8, bytes }
}

pub fn injection(runtime: &Runtime, batches: Vec<Batch>, receipt: Option<u64>) -> Injection {
    Injection {
        batches,
        receipt,
        recovered: false,
        from: Durability::Durable,
        cause: runtime.cause(),
    }
}

/// The key, if there is one, and the first number of each message.
pub fn numbers<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Vec<(Option<u64>, u64)> {
    let messages = batches.into_iter().flat_map(Batch::iter);
    messages
        .map(|(key, argument)| ((key.len() == 8).then(|| u64::load(key)), u64::load(argument)))
        .collect()
}

/// Takes outputs until they have so many messages.
pub async fn outputs(runtime: &Runtime, messages: usize) -> Vec<Output> {
    let mut outputs = Vec::<Output>::new();
    while outputs.iter().map(|it| it.batch.count).sum::<usize>() < messages {
        runtime.has_outputs().await;
        outputs.extend(runtime.take_outputs());
    }
    outputs
}

/// Stores every snapshot that is wanted, until `work` ends.
pub async fn committing<T>(runtime: &Runtime, work: impl Future<Output = T>) -> T {
    let (mut work, mut done) = (std::pin::pin!(work), None);
    loop {
        tokio::select! {
            result = &mut work => return result,
            () = runtime.snapshot_wanted() => {}
        }
        let mut snapshot = std::pin::pin!(runtime.snapshot());
        tokio::select! {
            result = &mut work => done = Some(result),
            snapshot = &mut snapshot => snapshot.unwrap().stored(),
        }
        if let Some(result) = done {
            snapshot.await.unwrap().stored();
            return result;
        }
    }
}

pub async fn waits(future: impl Future) -> bool {
    tokio::time::timeout(Duration::from_millis(150), future).await.is_err()
}

pub async fn until(mut holds: impl FnMut() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
