//! Messages to resident grains.

use std::any::TypeId;

use futures::FutureExt;
use futures::future::ready;
use warpgrain_bridge::resident::{Call, CallMany, Replies, Sending};
use warpgrain_bridge::{DeviceData, Method, Resident};

use super::Via;
use crate::envelope::{Blobs, bytes_of};
use crate::grain::Flight;
use crate::router::{Batch, Callee, Gathered, load, unregistered};

/// What is done with a message's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reply {
    Read,
    NotAwaited,
}

impl Via {
    pub fn call<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        key: &G::Key,
        argument: &A,
    ) -> Flight<Call<R>> {
        let (keys, arguments) = (Blobs::one(bytes_of(key)), Blobs::one(bytes_of(argument)));
        let sent = self.to_grains(name_of(method), Reply::Read, keys, arguments);
        Flight::round(sent.map(|gathered| gathered.only().and_then(load)))
    }

    pub fn call_many<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        messages: &[(G::Key, A)],
    ) -> Flight<CallMany<R>> {
        let keys =
            Blobs::filled(messages.len(), G::Key::SIZE, |at, room| messages[at].0.store(room));
        let arguments =
            Blobs::filled(messages.len(), A::SIZE, |at, room| messages[at].1.store(room));
        let sent = self.to_grains(name_of(method), Reply::Read, keys, arguments);
        Flight::round(sent.map(|gathered| replies(&gathered)))
    }

    pub fn one_way<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        key: &G::Key,
        argument: &A,
    ) -> Flight<Sending> {
        let (keys, arguments) = (Blobs::one(bytes_of(key)), Blobs::one(bytes_of(argument)));
        let sent = self.to_grains(name_of(method), Reply::NotAwaited, keys, arguments);
        Flight::round(sent.map(|gathered| gathered.check()))
    }

    fn to_grains(
        &self,
        (grain, name, method): (TypeId, &'static str, u16),
        reply: Reply,
        keys: Blobs,
        arguments: Blobs,
    ) -> impl Future<Output = Gathered> + Send + use<> {
        let Some(method) = self.node.catalog.method(grain, method) else {
            return ready(Gathered::failed(keys.len(), unregistered(name))).left_future();
        };
        let callee = Callee::of(method);
        let (one_way, reply) =
            (reply == Reply::NotAwaited, callee.reply.filter(|_| reply == Reply::Read));
        self.send(Batch::of(Callee { one_way, reply, ..callee }, keys, arguments)).right_future()
    }
}

fn name_of<G: Resident, A: DeviceData, R: DeviceData>(
    method: Method<G, A, R>,
) -> (TypeId, &'static str, u16) {
    (TypeId::of::<G>(), G::NAME, method.index())
}

fn replies<R: DeviceData>(gathered: &Gathered) -> Replies<R> {
    let each = gathered.in_order().into_iter();
    Replies::from_outcomes(each.map(|outcome| outcome.map_err(Clone::clone).and_then(load)))
}
