//! Messages to stored grains, which a cluster carries through its store.
//!
//! They leave with the [cut](crate::resident::Cut) that has their sender's turn, and come back
//! between two cuts.

use warpgrain_kernels::runtime::cell::{self, words_for};

use crate::CallErrorKind;
use crate::resident::Runtime;
use crate::resident::home::new_sender;
use crate::resident::lane::Request;

/// A method's number in the program, and the key and argument of each message for it.
pub type Posted<'a> = (usize, Vec<(&'a [u8], &'a [u8])>);

#[doc(hidden)]
impl Runtime {
    /// Says how many messages to stored grains a publish makes, by the program's number of its topic.
    pub fn count_post_with(&self, count: impl Fn(usize) -> usize + Send + Sync + 'static) {
        self.hub().relay.fan_out.get_or_init(|| Box::new(count));
    }

    /// The limit that the user has set for messages between grains.
    pub fn queue_bytes(&self) -> Option<usize> {
        self.hub().limits.queue_bytes
    }

    /// While this is on, every turn that sends fails as it does in a storm.
    pub fn refuse_sends(&self, refuses: bool) {
        self.hub().relay.refuse(refuses);
    }

    /// How much of the room is taken that turns have for their sends, from 0 to about 1.
    pub fn crowding(&self) -> f64 {
        self.hub().relay.crowding()
    }

    /// Runs messages in order, and waits for their turns but for no cut. Keys and arguments must have
    /// their methods' sizes. A turn that fails has no caller. An error is the end of the runtime.
    pub async fn run_post(&self, runs: Vec<Posted<'_>>) -> Result<(), CallErrorKind> {
        let (hub, sender) = (self.hub(), new_sender());
        let port = hub.port(0);
        let submit = |(method, messages): Posted<'_>| {
            let key = hub.program.grain_of(method).key_words;
            let words = key + words_for(hub.program.methods[method].handler.argument.size);
            let request = Request { sender, ..Request::new(cell::CALL, method as u32, words, 0) };
            port.submit(request, messages.len(), |index, room| {
                crate::resident::words::join(messages[index], key, room);
            })
        };
        let sent: Vec<_> = runs.into_iter().filter(|it| !it.1.is_empty()).map(submit).collect();
        for pending in sent {
            let outcomes = pending.await;
            if let Some(end) = &outcomes.end {
                return Err(end.kind.clone());
            }
            outcomes.into_failures().for_each(|error| hub.failures.record(error));
        }
        Ok(())
    }
}
