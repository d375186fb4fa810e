//! What a node is to the parts beneath it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::{MappedRwLockReadGuard, RwLockReadGuard};
use warpgrain_bridge::resident::QueueOptions;
use warpgrain_bridge::{CallError, CallErrorKind};

use super::route::Op;
use super::{Node, Services, serve};
use crate::directory::Change;
use crate::durable::outbox::{HostType, MethodInfo, Origin, Passage};
use crate::host::{self, Places, Routed, Waits};
use crate::router::{Admission, Batch, Gathered, Nodes, Run, Served, Source, garbled};
use crate::topics::Peers;
use crate::value::Payload;

impl host::Cluster for Node {
    fn places(&self) -> MappedRwLockReadGuard<'_, dyn Places> {
        RwLockReadGuard::map(self.routes.read(), |routes| routes as &dyn Places)
    }

    fn call_host(
        self: Arc<Self>,
        (host, method, key): (&HostType, MethodInfo, Vec<u8>),
        argument: &Payload,
        waits: Waits,
        origin: Origin,
    ) -> Result<BoxFuture<'static, Result<Payload, CallError>>, CallErrorKind> {
        self.forward_call(host, method, key, argument, waits, origin)
    }

    fn check_carriage(
        &self,
        host: &HostType,
        method: MethodInfo,
        passage: Passage,
        argument: &Payload,
    ) -> Result<(), CallErrorKind> {
        self.catalog.check_carriage(host, method, passage, argument)
    }
}

impl Routed for Op {
    fn urge(self: Arc<Self>) {
        if let Some(node) = self.node.upgrade() {
            node.urge(self);
        }
    }
}

impl Nodes for Node {
    fn send(self: Arc<Self>, batch: Batch, source: Source) -> BoxFuture<'static, Gathered> {
        Node::send(&self, batch, source).boxed()
    }

    fn run_errand(&self, run: &Run<'_>, admission: &Admission<'_>) -> Result<Served, CallError> {
        let silo = self.silo.upgrade().ok_or_else(garbled)?;
        serve::run_errand(silo.services().ok_or_else(garbled)?, run, admission)
    }
}

impl Peers for Services {
    fn node(&self) -> Option<u64> {
        self.node.id()
    }

    fn announce(&self, changes: Vec<Change>) -> BoxFuture<'static, bool> {
        self.announcements.clone().until_known(self.announcements.announce(changes)).boxed()
    }

    fn open_stream(&self, stream: u64, options: QueueOptions) -> QueueOptions {
        if self.node.is_node() { options } else { self.own_streams.note(stream, options) }
    }

    fn close_stream(&self, stream: u64) {
        self.own_streams.close(stream);
    }
}
