//! Messages to host grains that are not at hand.

use std::any::Any;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use crate::cluster::Node;
use crate::cluster::crossing::Codec;
use crate::cluster::limits::LARGEST_VALUE;
use crate::cluster::route::Source;
use crate::cluster::wire::{Batch, Blobs, Callee};
use crate::host::{HostType, MethodInfo, Origin, Payload, Waits};

impl Node {
    pub fn call_host(
        self: &Arc<Self>,
        host: &HostType,
        method: MethodInfo,
        key: Vec<u8>,
        argument: &Payload,
        Waits { deadline, one_way }: Waits,
        origin: Origin,
    ) -> Result<BoxFuture<'static, Result<Payload, CallError>>, CallErrorKind> {
        origin.request.check()?;
        let method = host.crossing(method).ok_or(CallErrorKind::Unregistered)?;
        let stuck = |name: &str| {
            CallErrorKind::CannotCross(format!(
                "the grain is not on this node, and `{name}` cannot go to another; derive serde's \
                 `Serialize` and `Deserialize` for it"
            ))
        };
        let callee = host.callee(method).map_err(stuck)?;
        let reply = if one_way { None } else { Some(method.reply.map_err(stuck)?) };
        let callee = Callee { one_way, reply: reply.map(|it| it.fingerprint), ..callee };
        let argument = method.argument.map_err(stuck)?.to_bytes(&**argument, "argument")?;

        let mut batch = Batch::of(callee.clone(), Blobs::one(key), Blobs::one(argument));
        batch.terms.request = origin.request.iter().map(|(a, b)| (a.into(), b.into())).collect();
        batch.terms.filtered = origin.filtered;
        let from_turn = origin.cause.is_some();
        let cause = origin.cause.or_else(|| Some(self.hosts.site.runtime.cause()));
        let sent = self.send(batch, Source { deadline, cause, from_turn });
        Ok(Box::pin(sent.map(move |gathered| {
            let bytes = gathered.only()?;
            let Some(reply) = reply else { return Ok(Box::new(()) as Payload) };
            (reply.decode)(bytes).ok_or_else(|| {
                let why = "the reply does not read as this node's type for it".to_owned();
                callee.error(CallErrorKind::Mismatch(why), Outcome::Ran)
            })
        })))
    }
}

impl Codec {
    /// The bytes of a call's `part`.
    pub(crate) fn to_bytes(self, value: &dyn Any, part: &str) -> Result<Vec<u8>, CallErrorKind> {
        let why = match (self.encode)(value) {
            Ok(bytes) if bytes.len() <= LARGEST_VALUE => return Ok(bytes),
            Ok(bytes) => format!("it has {} bytes, and the limit is {LARGEST_VALUE}", bytes.len()),
            Err(why) => why,
        };
        Err(CallErrorKind::CannotCross(format!("the {part} cannot go to another node: {why}")))
    }
}
