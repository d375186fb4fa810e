//! A host grain type as the outbox sees it: by the bytes of its keys.

use std::any::{Any, TypeId, type_name};
use std::collections::BTreeSet;

use futures::future::BoxFuture;
use warpgrain_bridge::CallError;

use super::call::{HostCall, HostSend};
use super::clock::Deadline;
use super::grain::HostGrain;
use super::hosts::Hosts;
use super::mailbox::Mailbox;
use super::post::Sending;
use super::ticket::Wants;
use crate::envelope::Crossing;
use crate::grain::Key;
use crate::outbox::{HostMessage, Place};
use crate::state::stored_keys;
use crate::store::StoreError;

pub(crate) struct HostReceiver {
    pub id: TypeId,
    /// The name under which it is stored.
    pub name: &'static str,
    pub path: &'static str,
    pub is_durable: bool,
    pub methods: Vec<Crossing>,
    pub is_key: fn(&[u8]) -> bool,
    pub show_key: fn(&[u8]) -> String,
    pub(super) encode_key: fn(&dyn Any) -> Vec<u8>,
    /// Puts an accepted message into its mailbox. Gives what ends once it has room, unless it has some
    /// now; or the refusal, and the message.
    pub post: fn(&Hosts, HostMessage) -> Result<Option<HostSend>, Refused>,
    /// The keys of the grains that are in this silo's memory or in the store.
    pub keys: fn(&Hosts) -> BoxFuture<'_, Result<Keys, StoreError>>,
}

type Refused = (CallError, Box<HostMessage>);
type Keys = BTreeSet<Vec<u8>>;

impl HostReceiver {
    pub fn of<G: HostGrain>() -> Self {
        let durable = G::durable();
        Self {
            id: TypeId::of::<G>(),
            name: durable.as_ref().map_or(G::NAME, |durable| durable.name),
            path: type_name::<G>(),
            is_durable: durable.is_some(),
            methods: G::crossings().methods,
            is_key: |key| G::Key::decode(key).is_some(),
            show_key: |key| G::Key::decode(key).map(|key| format!("{key:?}")).unwrap_or_default(),
            encode_key: |key| key.downcast_ref::<G::Key>().expect("it is this type's key").encode(),
            post: post::<G>,
            keys: |hosts| Box::pin(keys::<G>(hosts)),
        }
    }

    pub(super) fn key_of(&self, mailbox: &Mailbox) -> Vec<u8> {
        (self.encode_key)(&*mailbox.owner.key)
    }
}

fn post<G: HostGrain>(hosts: &Hosts, message: HostMessage) -> Result<Option<HostSend>, Refused> {
    let HostMessage { method, key, argument, mut origin } = message;
    let (Place::Host { info, .. }, Some(own)) = (&method.place, G::Key::decode(&key)) else {
        unreachable!("the outbox has checked the method and the key")
    };
    let mut argument = Some(argument);
    let wants = Wants::Room(Deadline::after(std::time::Duration::MAX));
    let sending = Sending { method: *info, wants, argument: &mut argument, origin: &mut origin };
    match hosts.enqueue::<G>(&own, sending, true) {
        Ok(posted) => Ok(posted.filter(|it| it.is_in_line()).map(|it| HostCall::new(Ok(it)))),
        Err(error) => {
            let argument = argument.expect("a refusal leaves the argument");
            Err((error, Box::new(HostMessage { method, key, argument, origin })))
        }
    }
}

pub(super) async fn keys<G: HostGrain>(hosts: &Hosts) -> Result<Keys, StoreError> {
    // Those in memory come first: one that leaves meanwhile has stored its state by then.
    let mut keys: Keys = hosts.active_keys::<G>().iter().map(Key::encode).collect();
    let mut from = Vec::new();
    while let Some(stored) = stored_keys::<G>(hosts, &mut from).await? {
        keys.extend(stored.iter().map(Key::encode));
    }
    Ok(keys)
}
