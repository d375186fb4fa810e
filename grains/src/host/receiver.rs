//! A host grain type as the router and the outbox see it: by the bytes of its keys.

use std::any::{TypeId, type_name};
#[cfg(feature = "cluster")]
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use warpgrain_bridge::CallError;

use super::HostMethod;
use super::call::{HostCall, HostSend};
use super::grain::HostGrain;
use super::hosts::Hosts;
use super::mailbox::{Mailbox, Message};
use super::post::Sending;
use super::ticket::Wants;
use crate::durable::outbox::{
    HostMessage, HostType, Keys, Mailboxes, Method, MethodInfo, Origin, Place, Refused,
};
use crate::envelope::Kind;
use crate::host::state::stored_keys;
use crate::key::Key;
use crate::store::StoreError;
use crate::time::Deadline;
use crate::value::{Codec, Payload};

/// What is done with a type's grains by the bytes of their keys.
#[derive(Clone, Copy)]
pub(crate) struct Operations {
    /// Posts a message, unless the bytes are no key of the type.
    pub post: Post,
    accept: fn(&Hosts, HostMessage) -> Result<Option<HostSend>, Refused>,
    keys: fn(&Hosts) -> BoxFuture<'_, Result<Keys, StoreError>>,
    /// The mailbox of the grain with this key, if that is in memory.
    #[cfg(feature = "cluster")]
    pub(super) mailbox: fn(&Hosts, &[u8]) -> Option<Arc<Mailbox>>,
}

type Post = fn(&Hosts, MethodInfo, &[u8], Payload, Waits, Origin) -> Option<HostCall<()>>;

/// Until when a sender waits, and whether only for room in the mailbox.
#[derive(Clone, Copy)]
pub(crate) struct Waits {
    pub deadline: Deadline,
    pub one_way: bool,
}

impl HostType {
    pub fn of<G: HostGrain>() -> Self {
        let (durable, mut crossings) = (G::durable(), G::crossings());
        let nothing = Ok(Codec::of_data::<()>());
        crossings.add(HostMethod::<G, _, _>::DELETE, nothing, nothing);
        crossings.add(HostMethod::<G, _, _>::LOAD, Ok(Codec::of_serde::<Vec<u8>>()), nothing);
        let key = crate::value::layout::Layout::of_key::<G::Key>().describe();
        #[cfg(feature = "cluster")]
        let options = G::options();
        Self {
            id: TypeId::of::<G>(),
            name: durable.as_ref().map_or(G::NAME, |durable| durable.name),
            path: type_name::<G>(),
            #[cfg(feature = "cluster")]
            short_name: G::NAME,
            key: crc32fast::hash(key.as_bytes()).into(),
            is_durable: durable.is_some(),
            methods: crossings.methods,
            is_key: |key| G::Key::decode(key).is_some(),
            show_key: |key| G::Key::decode(key).map(|key| format!("{key:?}")).unwrap_or_default(),
            encode_key: |key| key.downcast_ref::<G::Key>().expect("it is this type's key").encode(),
            #[cfg(feature = "cluster")]
            is_stateless: options.stateless,
            #[cfg(feature = "cluster")]
            state: crossings.state.ok().filter(|_| durable.is_none()),
            #[cfg(feature = "cluster")]
            may_reset: options.resettable
                || options.idle.is_some()
                || options.stateless
                || durable.is_some()
                || size_of::<G>() == 0,
        }
    }

    pub(in crate::host) fn key_of(&self, mailbox: &Mailbox) -> Vec<u8> {
        (self.encode_key)(&*mailbox.owner.key)
    }
}

impl Operations {
    pub(super) fn of<G: HostGrain>() -> Self {
        Self {
            post: |hosts, method, key, argument, Waits { deadline, one_way }, mut origin| {
                let wants = if one_way { Wants::Room(deadline) } else { Wants::Reply(deadline) };
                let key = G::Key::decode(key)?;
                Some(HostCall::new(hosts.post::<G>(method, &key, argument, wants, &mut origin)))
            },
            accept: accept::<G>,
            keys: |hosts| Box::pin(known_keys::<G>(hosts)),
            #[cfg(feature = "cluster")]
            mailbox: |hosts, key| {
                let listed = hosts.directory::<G>()?.1.workers[0].get(&G::Key::decode(key)?)?;
                Some(listed.clone())
            },
        }
    }
}

impl Hosts {
    pub fn operations(&self, host: &HostType) -> Operations {
        let found = self.directories.iter().find(|(id, _)| *id == host.id);
        found.expect("each host type has a directory").1.operations()
    }
}

impl Mailboxes for Hosts {
    fn accept(&self, message: HostMessage) -> Result<Option<BoxFuture<'static, ()>>, Refused> {
        let Place::Host { grain, .. } = &message.method.place else { return Ok(None) };
        Ok((self.operations(grain).accept)(self, message)?.map(|room| room.map(drop).boxed()))
    }

    fn take_back(&self, can_wait: &dyn Fn(&Method, &Payload, &Origin) -> bool) -> Vec<HostMessage> {
        let (receivers, mut taken) = (&self.site.outbox.receivers, Vec::new());
        let mut take = |mailbox: &Mailbox| {
            let method_of =
                |message: &Message| receivers.method(mailbox.grain, message.ticket.method.index);
            let Some(Place::Host { grain, .. }) =
                receivers.method(mailbox.grain, 0).map(|it| &it.place)
            else {
                return;
            };
            let key = grain.key_of(mailbox);
            let waits = |message: &Message| {
                let Some((method, argument)) = method_of(message).zip(message.argument()) else {
                    return false;
                };
                message.ticket.is_one_way()
                    && message.ticket.with_origin(|it| can_wait(method, argument, it))
            };
            for message in mailbox.take_last(waits) {
                let method = method_of(&message).expect("it can wait").clone();
                let Some((argument, origin)) = message.hand_back() else { continue };
                taken.push(HostMessage { method, key: key.clone(), argument, origin });
            }
        };
        self.directories.iter().for_each(|(_, directory)| directory.visit(&mut take));
        taken
    }

    fn keys(&self, host: &HostType) -> BoxFuture<'_, Result<Keys, StoreError>> {
        (self.operations(host).keys)(self)
    }

    fn report(&self, error: CallError) {
        self.site.report(error);
    }
}

fn accept<G: HostGrain>(hosts: &Hosts, message: HostMessage) -> Result<Option<HostSend>, Refused> {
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

pub(crate) async fn known_keys<G: HostGrain>(hosts: &Hosts) -> Result<Keys, StoreError> {
    // Those in memory come first: one that leaves meanwhile has stored its state by then.
    let mut keys: Keys = hosts.active_keys::<G>().iter().map(Key::encode).collect();
    let outbox = &hosts.site.outbox;
    keys.extend(
        outbox
            .receivers
            .host(TypeId::of::<G>())
            .into_iter()
            .flat_map(|host| outbox.directory.keys_of(Kind::Host, host.name)),
    );
    let mut from = Vec::new();
    while let Some(stored) = stored_keys::<G>(hosts, &mut from).await? {
        keys.extend(stored.iter().map(Key::encode));
    }
    Ok(keys)
}
