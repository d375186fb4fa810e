//! Messages to host grains that are not at hand.

use std::any::TypeId;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, CallErrorKind};

use super::Via;
use super::states::every_shard;
use crate::cluster::Node;
use crate::durable::outbox::{HostType, MethodInfo, Origin};
use crate::envelope::Blobs;
use crate::host::{HostGrain, HostMethod, Terms, Waits};
use crate::router::{Batch, Callee, Each, Source, Verb, unregistered};
use crate::value::Payload;

impl Node {
    pub(in crate::cluster) fn forward_call(
        self: &Arc<Self>,
        host: &HostType,
        method: MethodInfo,
        key: Vec<u8>,
        argument: &Payload,
        Waits { deadline, one_way }: Waits,
        origin: Origin,
    ) -> Result<BoxFuture<'static, Result<Payload, CallError>>, CallErrorKind> {
        origin.request.check()?;
        let (callee, argument) = self.catalog.encode_call(host, method, !one_way, argument)?;
        let callee = Callee { one_way, ..callee };
        let reply = self.catalog.reply_codec(&callee);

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
        let delete = self.node.catalog.encode_call(
            host,
            HostMethod::<G, _, _>::DELETE.info,
            false,
            &nothing,
        );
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
