//! Sending messages that another node has put into bytes.

use warpgrain_kernels::runtime::cell::words_for;

use super::Sender;
use crate::resident::api::call::{CallMany, Sent};
use crate::resident::lane::Until;
use crate::resident::watch::Target;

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
        let until = if one_way { Until::Read } else { Until::Answered };
        let words = key + words_for(handler.argument.size);
        let target = Target::Method(method as u32);
        let request = match self.to_method(method, words, words_for(handler.reply.size), until) {
            Ok(request) => self.own(request),
            Err(kind) => return CallMany::new(Sent::new(self.port.refuse(kind), target, count)),
        };
        let watched = hub.watch.sent_as_bytes(
            &hub.program,
            method,
            count,
            |index| message(index).0,
            !one_way,
        );
        let pending = self.port.submit(request, count, |index, room| {
            crate::resident::memory::words::join(message(index), key, room);
        });
        CallMany::new(Sent::new(pending, target, count).watched(watched))
    }
}
