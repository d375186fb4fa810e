//! A host grain type as the router and the outbox see it: by the bytes of its keys.

use std::any::{Any, TypeId, type_name};
use std::collections::BTreeSet;

use futures::future::BoxFuture;
use warpgrain_bridge::CallError;

use super::call::{HostCall, HostSend};
use super::grain::HostGrain;
use super::hosts::Hosts;
use super::mailbox::Mailbox;
use super::post::Sending;
use super::ticket::Wants;
use super::{HostMethod, MethodInfo, Origin};
use crate::durable::outbox::{HostMessage, Place};
use crate::envelope::Kind;
use crate::host::Crossing;
use crate::host::state::stored_keys;
use crate::key::Key;
use crate::store::StoreError;
use crate::time::Deadline;
use crate::value::{Codec, Payload};

pub(crate) struct HostType {
    pub id: TypeId,
    /// The name under which it is stored, or its path if a volatile type shares that.
    pub name: &'static str,
    pub path: &'static str,
    #[cfg(feature = "cluster")]
    pub short_name: &'static str,
    /// The fingerprint of its key's type.
    pub key: u64,
    pub is_durable: bool,
    /// The program's, and then the silo's own.
    pub methods: Vec<Crossing>,
    pub is_key: fn(&[u8]) -> bool,
    pub show_key: fn(&[u8]) -> String,
    pub encode_key: fn(&dyn Any) -> Vec<u8>,
    /// Posts a message, unless the bytes are no key of the type.
    pub post: Post,
    /// Puts an accepted message into its mailbox. Gives what ends once it has room, unless it has some
    /// now; or the refusal, and the message.
    pub accept: fn(&Hosts, HostMessage) -> Result<Option<HostSend>, Refused>,
    /// The keys of the grains that are in this silo's memory, or have a stored state or subscription.
    pub keys: fn(&Hosts) -> BoxFuture<'_, Result<Keys, StoreError>>,
    /// A stateless worker runs where it is called.
    #[cfg(feature = "cluster")]
    pub is_stateless: bool,
    /// How a volatile grain moves with its shard, if it can.
    #[cfg(feature = "cluster")]
    pub state: Option<Codec>,
    /// Whether nothing is lost, or the type says so, if a grain starts anew on its next node.
    #[cfg(feature = "cluster")]
    pub may_reset: bool,
    /// The mailbox of the grain with this key, if that is in memory.
    #[cfg(feature = "cluster")]
    pub mailbox: fn(&Hosts, &[u8]) -> Option<super::guest::MailboxOf>,
}

type Post = fn(&Hosts, MethodInfo, &[u8], Payload, Waits, Origin) -> Option<HostCall<()>>;
type Refused = (CallError, Box<HostMessage>);
type Keys = BTreeSet<Vec<u8>>;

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
            post: |hosts, method, key, argument, Waits { deadline, one_way }, mut origin| {
                let wants = if one_way { Wants::Room(deadline) } else { Wants::Reply(deadline) };
                let key = G::Key::decode(key)?;
                Some(HostCall::new(hosts.post::<G>(method, &key, argument, wants, &mut origin)))
            },
            accept: accept::<G>,
            keys: |hosts| Box::pin(known_keys::<G>(hosts)),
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
            #[cfg(feature = "cluster")]
            mailbox: |hosts, key| {
                let listed = hosts.directory::<G>()?.1.workers[0].get(&G::Key::decode(key)?)?;
                Some(super::guest::MailboxOf(listed.clone()))
            },
        }
    }

    pub(super) fn key_of(&self, mailbox: &Mailbox) -> Vec<u8> {
        (self.encode_key)(&*mailbox.owner.key)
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
