//! The arguments and replies of host grains as they go between nodes.

use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use crate::durable::outbox::{HostType, MethodInfo, Passage, Place, Receivers};
use crate::router::Callee;
use crate::value::{Codec, Payload};

impl Receivers {
    /// The codec of the reply that a callee reads, if it reads one.
    pub(super) fn reply_codec(&self, callee: &Callee) -> Option<Codec> {
        let Place::Host { reply, .. } = self.at(&callee.address)?.place else {
            return None;
        };
        reply.filter(|_| callee.reply.is_some())
    }

    /// The callee of a message and the bytes of its argument, if it can go to another node.
    pub(crate) fn encode_call(
        &self,
        host: &HostType,
        method: MethodInfo,
        has_reply: bool,
        argument: &Payload,
    ) -> Result<(Callee, Vec<u8>), CallErrorKind> {
        let method = self.host_method(host.id, method).ok_or(CallErrorKind::Unregistered)?;
        let stuck = |name: &str| {
            CallErrorKind::CannotCross(format!(
                "the grain is not on this node, and `{name}` cannot go to another; derive serde's \
                 `Serialize` and `Deserialize` for it"
            ))
        };
        let Place::Host { codec, .. } = method.place else {
            unreachable!("a host type has host methods")
        };
        let codec = codec.map_err(stuck)?;
        let reply = has_reply.then(|| method.reply.map_err(stuck)).transpose()?;
        Ok((Callee { reply, ..Callee::of(method) }, codec.to_bytes(&**argument, "argument")?))
    }

    /// Refuses a queued message that would not arrive if it went with its shard.
    pub(crate) fn check_carriage(
        &self,
        host: &HostType,
        method: MethodInfo,
        passage: Passage,
        argument: &Payload,
    ) -> Result<(), CallErrorKind> {
        if passage.was_decoded {
            return Ok(());
        }
        let (callee, bytes) = self.encode_call(host, method, passage.has_reply, argument)?;
        let read = self.at(&callee.address).and_then(|method| method.decode(&bytes));
        let why = "the grain is moving to another node, which could not read the argument";
        read.map(drop).ok_or_else(|| CallErrorKind::CannotCross(why.to_owned()))
    }
}

impl Codec {
    pub(super) fn read_reply(self, bytes: &[u8], callee: &Callee) -> Result<Payload, CallError> {
        (self.decode)(bytes).ok_or_else(|| {
            let why = "the reply does not read as this node's type for it".to_owned();
            callee.error(CallErrorKind::Mismatch(why), Outcome::Ran)
        })
    }
}
