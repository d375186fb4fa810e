//! Sending messages that another node has put into bytes.

use warpgrain_kernels::runtime::cell::{self, words_for};

use super::Sender;
use crate::resident::call::{CallMany, Sent, Target};
use crate::resident::lane::{Request, Until};

impl Sender {
    /// Calls the program's method numbered `method` with `count` keys and arguments, which must
    /// have its sizes. The replies are read with [`bytes`](crate::resident::Replies::bytes).
    ///
    /// A message that goes `one_way` is through once the device has read it, so that none can
    /// overtake it from another lane.
    #[doc(hidden)]
    pub fn call_with_bytes<'a>(
        &self,
        method: usize,
        one_way: bool,
        count: usize,
        message: impl Fn(usize) -> (&'a [u8], &'a [u8]),
    ) -> CallMany<()> {
        let (hub, program) = (&self.port.hub, &self.port.hub.program);
        let (handler, key) = (&program.methods[method].handler, program.grain_of(method).key_words);
        let (until, reply) = match one_way {
            true => (Until::Read, 0),
            false => (Until::Answered, words_for(handler.reply.size)),
        };
        let words = key + words_for(handler.argument.size);
        let request =
            self.own(Request { until, ..Request::new(cell::CALL, method as u32, words, reply) });
        let watched =
            hub.watch.sent_as_bytes(hub, method, count, |index| message(index).0, !one_way);
        let pending = self.port.submit(request, count, |index, room| {
            crate::resident::words::join(message(index), key, room);
        });
        // Only a reply waits for the store.
        let target = match one_way {
            true => Target::Unknown(program.grain_of(method).grain.name.into()),
            false => Target::Method(method as u32),
        };
        CallMany::new(Sent::new(pending, target, count).watched(watched))
    }
}
