//! Messages to host grains that are not at hand.

use std::any::{Any, TypeId};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::Via;
use super::residents::garbled;
use super::states::every_shard;
use crate::cluster::Node;
use crate::cluster::catalog::unregistered;
use crate::cluster::limits::LARGEST_VALUE;
use crate::cluster::route::Source;
use crate::cluster::wire::{Batch, Blobs, Callee, Outcomes, Verb};
use crate::envelope::Codec;
use crate::host::{
    HostGrain, HostMethod, HostType, MethodInfo, Origin, Passage, Payload, Terms, Waits,
};
use crate::state::portable;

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
        let (callee, argument) = host.encode(method, !one_way, argument)?;
        let callee = Callee { one_way, ..callee };
        let reply = host.crossing(method).and_then(|it| it.reply.ok()).filter(|_| !one_way);

        let mut batch = Batch::of(callee.clone(), Blobs::one(key), Blobs::one(argument));
        batch.terms.request = origin.request.iter().map(|(a, b)| (a.into(), b.into())).collect();
        batch.terms.filtered = origin.filtered;
        let from_turn = origin.cause.is_some();
        let cause = origin.cause.or_else(|| Some(self.hosts.site.runtime.cause()));
        let sent = self.send(batch, Source { deadline, cause, from_turn, sender: None });
        Ok(Box::pin(sent.map(move |gathered| {
            let bytes = gathered.only()?;
            let Some(reply) = reply else { return Ok(Box::new(()) as Payload) };
            reply.read_reply(bytes, &callee)
        })))
    }
}

impl Via {
    /// Deletes every grain of a host type that some node has in memory or in the store.
    pub async fn clear_hosts<G: HostGrain>(&self, terms: &Terms) -> Result<(), CallError> {
        let host =
            self.node.catalog.host(TypeId::of::<G>()).ok_or_else(|| unregistered(G::NAME))?;
        let nothing: Payload = Box::new(());
        let delete = host.encode(HostMethod::<G, _, _>::DELETE.info, false, &nothing);
        let (callee, _) = delete.expect("a deletion has no argument");
        let shards = every_shard();
        let mut batch = Batch::default();
        batch.callees.push(Callee { verb: Verb::CallAll, ..callee });
        let nothing = batch.add_argument(&[]);
        shards.iter().for_each(|shard| batch.add(0, shard, nothing));
        batch.terms.request =
            terms.whole_request().iter().map(|(a, b)| (a.into(), b.into())).collect();
        batch.terms.filtered = terms.filtered;
        for shard in self.send(batch).await.in_order() {
            let grains = portable::from_bytes::<Outcomes>(shard.map_err(Clone::clone)?);
            let grains = grains.filter(|it| it.count().is_some()).ok_or_else(garbled)?;
            if let Some(error) = grains.errors().next() {
                return Err(error.clone());
            }
        }
        Ok(())
    }
}

impl HostType {
    /// The callee of a message and the bytes of its argument, if it can go to another node.
    pub(crate) fn encode(
        &self,
        method: MethodInfo,
        has_reply: bool,
        argument: &Payload,
    ) -> Result<(Callee, Vec<u8>), CallErrorKind> {
        let method = self.crossing(method).ok_or(CallErrorKind::Unregistered)?;
        let stuck = |name: &str| {
            CallErrorKind::CannotCross(format!(
                "the grain is not on this node, and `{name}` cannot go to another; derive serde's \
                 `Serialize` and `Deserialize` for it"
            ))
        };
        let callee = self.callee(method).map_err(stuck)?;
        let reply = if has_reply { Some(method.reply.map_err(stuck)?.fingerprint) } else { None };
        let argument = method.argument.map_err(stuck)?.to_bytes(&**argument, "argument")?;
        Ok((Callee { reply, ..callee }, argument))
    }

    /// Refuses a queued message that would not arrive if it went with its shard.
    pub(crate) fn check_carriage(
        &self,
        method: MethodInfo,
        passage: Passage,
        argument: &Payload,
    ) -> Result<(), CallErrorKind> {
        if passage.was_decoded {
            return Ok(());
        }
        let (_, bytes) = self.encode(method, passage.has_reply, argument)?;
        let read = self.crossing(method).and_then(|it| (it.argument.ok()?.decode)(&bytes));
        let why = "the grain is moving to another node, which could not read the argument";
        read.map(drop).ok_or_else(|| CallErrorKind::CannotCross(why.to_owned()))
    }
}

impl Codec {
    pub(in crate::cluster) fn read_reply(
        self,
        bytes: &[u8],
        callee: &Callee,
    ) -> Result<Payload, CallError> {
        (self.decode)(bytes).ok_or_else(|| {
            let why = "the reply does not read as this node's type for it".to_owned();
            callee.error(CallErrorKind::Mismatch(why), Outcome::Ran)
        })
    }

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
