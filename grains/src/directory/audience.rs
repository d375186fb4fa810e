//! Works out who gets a topic's messages now.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::topic::{TopicError, prefixes, wildcard_prefix};

use super::{
    Directory, Grains, Interest, Owner, Pattern, Signature, State, Subscriber, Types, differ,
};

/// The subscribers of a topic, each once.
#[derive(Default)]
pub struct Audience {
    /// Those of high priority first, and then the older first.
    pub members: Vec<Arc<Interest>>,
    /// Those of the last run that have not subscribed again.
    pub remembered: Vec<Grains>,
    /// How many members are resident grains that a lone silo's device serves.
    pub residents: usize,
    /// If only wildcards bring those: a name that they all match. A device knows the topic by that, so
    /// that it need not learn every name.
    pub stand_in: Option<String>,
}

const STAND_IN: &str = "(any topic of the types ";

impl Audience {
    pub fn is_stand_in(name: &str) -> bool {
        name.contains(STAND_IN)
    }
}

impl Directory {
    /// The subscribers that a publish would have now, or why it is refused.
    #[inline]
    pub fn audience(&self, topic: &str, types: &Types) -> Result<Arc<Audience>, CallErrorKind> {
        let state = self.state.read();
        let Some(&signature) = state.signatures.get(&types.ids) else {
            drop(state);
            self.signature(types);
            return self.audience(topic, types);
        };
        // Names without a subscription of their own share the audience of their longest wildcard.
        let pattern = match state.names.get(topic) {
            Some(pattern) => pattern,
            None if wildcard_prefix(topic).map_err(CallErrorKind::Topic)?.is_some() => {
                return Err(CallErrorKind::Topic(TopicError::PublishToWildcard(topic.to_owned())));
            }
            None => match prefixes(topic).filter_map(|it| state.wildcards.get(it)).last() {
                Some(pattern) => pattern,
                None => return Ok(Arc::default()),
            },
        };
        let mut known = pattern.audiences.lock();
        known.retain(|(_, version, _)| *version == state.wildcard_version);
        if let Some((.., audience)) = known.iter().find(|it| it.0 == signature) {
            return Ok(audience.clone());
        }
        let audience = Arc::new(state.audience(topic, types, signature)?);
        known.reserve_exact(1);
        known.push((signature, state.wildcard_version, audience.clone()));
        Ok(audience)
    }
}

impl State {
    #[cold]
    fn audience(
        &self,
        topic: &str,
        types: &Types,
        signature: Signature,
    ) -> Result<Audience, CallErrorKind> {
        let exact = self.names.get(topic);
        let claims =
            exact.iter().flat_map(|it| &it.holds).filter(|(hold, it)| Pattern::pins(hold.0, it));
        let pinned = exact.filter(|it| it.pinned.1 > 0).map(|it| it.pinned.0);
        if let Some(other) = pinned
            .into_iter()
            .chain(claims.map(|it| (it.1.types, it.1.own_types)))
            .find(|&it| differ(it, signature))
        {
            return Err(match self.mismatch(topic, other, types) {
                unknown @ TopicError::Unfit(_) => CallErrorKind::Mismatch(unknown.to_string()),
                known => CallErrorKind::Topic(known),
            });
        }
        let patterns = prefixes(topic).filter_map(|it| self.wildcards.get(it)).chain(exact);
        let (mut live, mut remembered) = (Vec::new(), Vec::new());
        for ((owner, _), interest) in patterns.flat_map(|pattern| &pattern.holds) {
            match owner {
                _ if !interest.takes(signature) => self.pass_over(interest, topic, types),
                Owner::LastRun => remembered.push(interest),
                _ => live.push(interest),
            }
        }
        let residents = || live.iter().filter(|it| it.is_on_device()).map(|it| &*it.pattern);
        let is_spelled_out = residents().any(|pattern| pattern == topic);
        let prefix = residents().filter_map(|it| it.strip_suffix('*')).max_by_key(|it| it.len());
        let stand_in =
            prefix.filter(|_| !is_spelled_out).map(|it| format!("{it}{STAND_IN}{})", signature.1));

        // A subscriber is in the place of its first subscription, and has the highest priority of all.
        let urgent: HashSet<_> =
            live.iter().filter(|it| it.high_priority).map(|it| identity(it)).collect();
        live.sort_by_key(|it| (urgent.is_empty() || !urgent.contains(&identity(it)), it.since));
        let mut seen = HashSet::with_capacity(live.len());
        // The device has a route to a subscriber's queue, so all of its messages must go by that. And the
        // host must leave a grain that has subscribed itself to the device, if that serves it too.
        let has_own = live.iter().any(|it| it.is_lasting && it.is_resident());
        let is_routed =
            |it: &&&Arc<Interest>| it.queued().is_some() || (has_own && it.is_on_device());
        let routed: HashMap<_, _> =
            live.iter().filter(is_routed).map(|&it| (identity(it), it)).collect();
        live.retain(|interest| seen.insert(identity(interest)));
        for interest in live.iter_mut().filter(|_| !routed.is_empty()) {
            *interest = routed.get(&identity(interest)).unwrap_or(interest);
        }
        remembered.retain(|interest| seen.insert(identity(interest)));
        Ok(Audience {
            residents: live.iter().filter(|it| it.is_on_device()).count(),
            members: live.into_iter().cloned().collect(),
            remembered: remembered.into_iter().filter_map(|it| it.grains().cloned()).collect(),
            stand_in: stand_in.filter(|name| wildcard_prefix(name).is_ok()),
        })
    }

    /// Passing over another message type is what wildcards are for. Passing over only the key or the
    /// reply type is likely a slip, so it is logged.
    fn pass_over(&self, wildcard: &Interest, topic: &str, types: &Types) {
        if let Some(own) = self
            .types_of((wildcard.types, wildcard.own_types))
            .filter(|own| own.ids[0] == types.ids[0])
        {
            let error = types.mismatch(topic, own);
            warpgrain_bridge::throttled!(
                warn,
                "`{}` passes over a topic: {error}",
                wildcard.pattern
            );
        }
    }
}

/// Tells subscribers apart. Grains may have subscribed when their method had another argument.
fn identity(interest: &Interest) -> impl Eq + std::hash::Hash + use<'_> {
    match &interest.subscriber {
        Subscriber::Grains(Grains { address, reach, .. }) => {
            Ok((address.kind, &address.grain, &address.method, reach))
        }
        Subscriber::Stream { node, number } => Err((node, number)),
    }
}
