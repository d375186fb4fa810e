//! A host grain's turn in which a transaction has a copy of it.

use std::sync::Arc;

use tokio::sync::oneshot;
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::Cause;

use super::Waits;
use super::context::Context;
use super::grain::{HostGrain, unpack};
use super::hosts::Hosts;
use crate::durable::outbox::{Access, HostType, MethodInfo, Origin};
use crate::store::Expect;
use crate::time::Deadline;
use crate::value::{Payload, StateError};

/// The argument of such a turn.
pub(crate) struct Loan(oneshot::Sender<Lent>);

/// What the grain's record must be, the record of its state, and what ends the turn. That says whether the store may
/// have another state.
pub(crate) type Lent = (Expect, Vec<u8>, oneshot::Sender<bool>);

impl Loan {
    /// Asks at once for a durable grain. The future gives none if its turn has not started by the deadline.
    pub fn ask(
        hosts: &Arc<Hosts>,
        host: &HostType,
        key: &[u8],
        deadline: Deadline,
        cause: &Cause,
    ) -> impl Future<Output = Result<Option<Lent>, CallErrorKind>> + use<> {
        let (lend, lent) = oneshot::channel();
        let (method, waits) =
            (MethodInfo::own("transaction", Access::Lend), Waits { deadline, one_way: false });
        let origin = Origin { cause: Some(cause.clone()), ..Origin::default() };
        let call =
            (hosts.operations(host).post)(hosts, method, key, Box::new(Self(lend)), waits, origin);
        async move {
            let call = call.ok_or_else(|| {
                CallErrorKind::Mismatch("the grain's silo cannot read the key".to_owned())
            })?;
            let ended = tokio::select! {
                biased;
                Ok(lent) = lent => return Ok(Some(lent)),
                ended = call.payload() => ended,
            };
            match ended.map_err(|error| error.kind().clone()) {
                Ok(_) | Err(CallErrorKind::Timeout(_) | CallErrorKind::Overloaded(_)) => Ok(None),
                Err(kind) => Err(kind),
            }
        }
    }
}

impl<G: HostGrain> Context<G> {
    pub(super) async fn lend(&self, grain: &mut G, argument: Payload) -> Result<(), CallErrorKind> {
        let (Loan(lend), (back, returned)) = (unpack(argument), oneshot::channel());
        let saved = self.lifecycle.saved.as_ref().expect("only a durable grain is asked");
        let (expect, record) = saved.copy(grain).await.map_err(StateError::into_kind)?;
        if lend.send((expect, record, back)).is_err() {
            return Ok(());
        }
        // Without a word, nobody has used the copy, or the silo stops.
        if returned.await.unwrap_or(false) && !saved.refresh(grain).await {
            self.lifecycle.abandon();
        }
        Ok(())
    }
}
