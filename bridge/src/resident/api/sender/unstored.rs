//! Publishing to the subscribers that no outbox serves.

use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::oneshot;
use warpgrain_kernels::grain::{DeviceKey, Topic};
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell;

use super::Sender;
use crate::resident::api::call::{PublishMany, Sent, Target};
use crate::resident::lane::{Exception, Outcomes, Part, Pending};
use crate::resident::memory::words;
use crate::resident::snapshot::batch::Run;
use crate::topic::TopicError;
use crate::topic::types::types_of;
use crate::{CallError, CallErrorKind, Outcome, Overload};

impl Sender {
    /// Publishes only to streams without
    /// [`stored_from`](crate::resident::QueueOptions::stored_from), and to queues that may drop or
    /// refuse. The messages are in those queues at once, in order. The future waits until they are
    /// within each queue's capacity, with no deadline.
    #[doc(hidden)]
    pub fn publish_unstored<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
    ) -> PublishMany {
        let (hub, count) = (&self.port.hub, messages.len());
        let routed = || {
            let known = hub.routing.look_up(topic.name(), Arc::clone);
            let named = known.map_or_else(|| self.name(topic.name(), types_of::<M, K, R>()), Ok)?;
            named.types.admit(&named.name, &types_of::<M, K, R>())?;
            Ok::<_, TopicError>((named.id, hub.routing.current(hub.bridge())?.routes))
        };
        let (id, routes) = match hub
            .closed
            .get()
            .cloned()
            .map_or_else(|| routed().map_err(CallErrorKind::Topic), Err)
        {
            Ok(routed) => routed,
            Err(kind) => {
                let target = Target::Unknown(topic.name().into());
                return PublishMany::new(Sent::new(self.port.refuse(kind), target, count));
            }
        };

        let stride = words::count::<K, M>();
        let mut words = vec![0; stride * count];
        for ((key, message), room) in messages.iter().zip(words.chunks_exact_mut(stride.max(1))) {
            words::encode(key, message, bytemuck::cast_slice_mut(room));
        }
        let generation = self.generation.map_or_else(|| hub.generations.current(), usize::from);
        let flags = cell::ONE_WAY | cell::FROM_VOLATILE | self.flags;
        let hosts = routes.of(id).filter(|route| route.kind == cell::ROUTE_HOST);
        let queues = hosts.filter_map(|route| hub.hosts.get(route.operand));
        let (mut taken_by_all, mut rooms) = (count, Vec::new());
        for queue in queues.filter(|queue| queue.takes_unstored()) {
            let taken = queue.take_in(hub, id, Run { generation, flags, count, words: &words });
            taken_by_all = taken_by_all.min(taken);
            rooms.push(queue.until_room(false));
        }

        let mut outcomes = Outcomes { answered: count, ..Outcomes::default() };
        outcomes.cells.resize(count, [rooms.len() as u32; _]);
        for refused in taken_by_all..count {
            let kind = CallErrorKind::Overloaded(Overload::Receiver);
            let part = Part::failure(CallError::new(kind, Outcome::DidNotRun, topic.name()));
            outcomes.exceptions.insert(refused, Exception::Parts(vec![part], rooms.len() as u32));
        }
        let (done, has_room) = oneshot::channel();
        let mut all_room =
            Box::pin(futures::future::join_all(rooms).map(|_| drop(done.send(Ok(())))));
        if (&mut all_room).now_or_never().is_none() {
            hub.tasks.spawn(all_room);
        }
        let sent = Sent::new(Pending::written((**self.port).clone()), Target::Topic(id), count);
        PublishMany::new(sent.ending_with(has_room.shared(), outcomes))
    }
}
