//! A host grain's turn for a call with an id.

use warpgrain_bridge::{CallErrorKind, Outcome};

use super::context::Context;
use super::grain::HostGrain;
use super::{current, outgoing};
use crate::durable::outbox::{MethodInfo, Place};
use crate::key::Key;
use crate::store::{Commit, Expect};
use crate::transactions::ids::{self, Call};
use crate::value::{Payload, StateError};

impl<G: HostGrain> Context<G> {
    /// Takes the running turn's id out of its request context, so that it goes no further.
    #[inline]
    pub(super) fn call_id(&self) -> Option<String> {
        self.lifecycle.saved.as_ref()?;
        current::turn()?.take_from_request(ids::IN_REQUEST)
    }

    /// Takes the turn and `commits` it with its reply, unless the id has had one.
    pub(super) async fn once<S>(
        &self,
        id: String,
        (method, argument): (MethodInfo, Payload),
        mut grain: S,
        turn: impl AsyncFnOnce(&mut S, Payload) -> Payload,
        commits: impl AsyncFnOnce(S) -> Result<(), CallErrorKind>,
    ) -> Result<Payload, CallErrorKind> {
        let (silo, ticket) = (self.silo(), current::turn().expect("it has given the id"));
        let (outbox, now) = (silo.outbox(), self.now());
        let own = outbox.receivers.method(ticket.mailbox.grain, method.index);

        let prepared = async {
            let refused = |kind| (kind, Outcome::DidNotRun);
            let own = own.ok_or(refused(CallErrorKind::Unregistered))?;
            let Place::Host { reply: Some(codec), .. } = own.place else {
                let why = "the reply to a call with an id is stored; derive serde's `Serialize` and `Deserialize` for it";
                return Err(refused(CallErrorKind::Unstorable(why.to_owned())));
            };
            let unstorable = |why| {
                refused(CallErrorKind::Unstorable(format!(
                    "the argument of a call with an id is compared by its bytes, and {why}"
                )))
            };
            let bytes = own.encode_unchecked(&*argument).map_err(unstorable)?;
            let signature =
                ids::signature(&own.address, [&*self.key().encode()].into_iter(), &bytes);
            let alone = silo.transactions().ids.take(&id, signature).await;
            let alone = alone.ok_or(refused(CallErrorKind::IdTaken))?;
            let found = silo.transactions().ids.find(silo, &id).await;
            let found =
                found.map_err(|error| refused(CallErrorKind::NotStored(error.to_string())))?;
            let first = found.call.map(|call| {
                (codec.decode)(call.reply_to(&signature)?).ok_or_else(ids::unreadable_reply)
            });
            Ok((first.transpose()?, codec, signature, found.expect, alone))
        };
        let (codec, signature, expect, _alone) = match prepared.await {
            Ok((None, codec, signature, expect, alone)) => (codec, signature, expect, alone),
            Ok((Some(first), ..)) => return commits(grain).await.map(|()| first),
            Err((kind, outcome)) => {
                ticket.reject(kind, outcome);
                return commits(grain).await.map(|()| Box::new(()) as Payload);
            }
        };

        // This much goes with a save in mid-turn.
        outgoing::write(Call { signature, reply: None }.add_to(Commit::new(), &id, expect, now));
        // The commit of another turn may store a part of this one's change.
        if let Some(saved) = self.lifecycle.saved.as_ref().filter(|_| method.is_reentrant()) {
            self.save_as(saved, None).await.map_err(StateError::into_kind)?;
        }
        let reply = turn(&mut grain, argument).await;
        let unstorable = |why| {
            CallErrorKind::NotStored(format!(
                "the reply to a call with an id cannot be stored: {why}"
            ))
        };
        let call = Call { signature, reply: Some((codec.encode)(&*reply).map_err(unstorable)?) };
        outgoing::write(call.add_to(Commit::new(), &id, Expect::Any, self.now()));
        commits(grain).await.map(|()| reply)
    }
}
