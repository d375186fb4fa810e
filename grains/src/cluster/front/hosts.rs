//! Messages to host grains that are not at hand.

use std::any::TypeId;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::Via;

use super::states::every_shard;
use crate::cluster::Node;
use crate::router::unregistered;

use crate::durable::outbox::Place;
use crate::envelope::Blobs;
use crate::envelope::Codec;
use crate::host::{
    HostGrain, HostMethod, HostType, MethodInfo, Origin, Passage, Payload, Terms, Waits,
};
use crate::router::Batch;
use crate::router::Callee;
use crate::router::Each;
use crate::router::Source;
use crate::router::Verb;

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
        let (callee, argument) = self.encode(host, method, !one_way, argument)?;
        let callee = Callee { one_way, ..callee };
        let reply = self.reply_codec(&callee);

        let mut batch = Batch::of(callee.clone(), Blobs::one(key), Blobs::one(argument));
        batch.terms.request = origin.request.iter().map(|(a, b)| (a.into(), b.into())).collect();
        (batch.terms.filtered, batch.terms.recovered) = (origin.filtered, origin.recovered);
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
        let delete = self.node.encode(host, HostMethod::<G, _, _>::DELETE.info, false, &nothing);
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
            if let Some(error) = Each::read(shard.map_err(Clone::clone)?)?.outcomes.errors().next()
            {
                return Err(error.clone());
            }
        }
        Ok(())
    }
}

impl Node {
    /// The codec of the reply that a callee reads, if it reads one.
    pub(in crate::cluster) fn reply_codec(&self, callee: &Callee) -> Option<Codec> {
        let Place::Host { reply, .. } = self.catalog.at(&callee.address)?.place else {
            return None;
        };
        reply.filter(|_| callee.reply.is_some())
    }

    /// The callee of a message and the bytes of its argument, if it can go to another node.
    pub(crate) fn encode(
        &self,
        host: &HostType,
        method: MethodInfo,
        has_reply: bool,
        argument: &Payload,
    ) -> Result<(Callee, Vec<u8>), CallErrorKind> {
        let method =
            self.catalog.host_method(host.id, method).ok_or(CallErrorKind::Unregistered)?;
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
        let (callee, bytes) = self.encode(host, method, passage.has_reply, argument)?;
        let read = self.catalog.at(&callee.address).and_then(|method| method.decode(&bytes));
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
}
