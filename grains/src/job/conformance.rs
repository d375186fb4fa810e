//! What every source and every sink must do.

use std::fmt::Debug;

use super::limits::LONGEST_POSITION;
use super::{Sink, Source};
use crate::topics::Entry;

/// Checks that a source, which must come to an end, keeps the promises of [`Source`]. Gives the records of each
/// partition, for the test to compare with its own.
///
/// # Panics
///
/// At the first promise that the source breaks.
pub async fn check_source<R: PartialEq + Debug + 'static>(source: &dyn Source<R>) -> Vec<Vec<R>> {
    let names = source.partitions().await.expect("the partitions");
    assert_eq!(
        source.partitions().await.expect("the partitions"),
        names,
        "the partitions have changed"
    );
    let mut all = Vec::new();
    for (place, name) in names.iter().enumerate() {
        assert!(!names[..place].contains(name), "two partitions are named {name:?}");
        let (records, positions) = read(source, name, None).await;
        for (before, position) in
            positions.iter().step_by(positions.len() / 8 + 1).chain(positions.last())
        {
            assert!(position.len() <= LONGEST_POSITION, "a position has {} bytes", position.len());
            let rest = read(source, name, Some(position)).await.0;
            assert!(
                rest == records[*before..],
                "{name:?} has other records when it is opened after {before} of them"
            );
        }
        all.push(records);
    }
    all
}

/// The records, and each position with the number of records before it.
async fn read<R: 'static>(
    source: &dyn Source<R>,
    name: &str,
    from: Option<&[u8]>,
) -> (Vec<R>, Vec<(usize, Vec<u8>)>) {
    let mut partition = source.open(name, from).await.expect("a partition that opens");
    let (mut records, mut positions) = (Vec::new(), Vec::new());
    while let Some(chunk) = partition.read().await.expect("a read") {
        records.extend(chunk.records);
        positions.push((records.len(), chunk.position));
    }
    (records, positions)
}

/// Writes `messages`, of which there must be three or more, through the crashes that a [`Sink`] must bear. Each
/// `sink()` is a new sink for the same place. The test then checks that the place has each message once, in order.
///
/// # Panics
///
/// If the sink fails, or does not go back to a mark.
pub async fn check_sink<M: Clone + Send + 'static, S: Sink<M>>(
    mut sink: impl FnMut() -> S,
    messages: &[M],
) {
    assert!(messages.len() >= 3, "give three messages or more");
    let entry = |(message, position): (&M, u64)| Entry {
        position,
        topic: "check".into(),
        key: (),
        message: message.clone(),
    };
    let entries = Vec::from_iter(messages.iter().zip(1..).map(entry));
    let mut mark = sink().open(None).await.expect("a sink that opens");
    for part in entries.chunks(entries.len() / 3) {
        // The first mark is never stored, as if the process had died just then.
        for is_stored in [false, true] {
            let mut sink = sink();
            assert_eq!(
                sink.open(Some(&mark)).await.expect("a sink that opens"),
                mark,
                "it has not gone back to its mark"
            );
            let new = sink.write(part.to_vec()).await.expect("a write");
            assert!(new.len() <= LONGEST_POSITION, "a mark has {} bytes", new.len());
            if is_stored {
                mark = new;
            }
        }
    }
}
