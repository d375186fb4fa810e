//! One version of all that turns can see of the host.

use std::any::Any;
use std::sync::Arc;

use warpgrain_kernels::grain::Tables;
use warpgrain_kernels::runtime::launch::Span;
use warpgrain_kernels::runtime::{Program, cell};

use crate::resident::executor::{Rows, Uploaded};
use crate::topic::{BuiltRegistry, TopicSubscription};

/// One version of a shared table.
#[derive(Clone, Default)]
pub(crate) struct TableRows {
    pub rows: Option<Arc<dyn Rows>>,
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub uploaded: Option<Uploaded>,
    pub version: u64,
}

/// The tables as a handler on the host reads them.
pub(crate) struct SharedTables<'a> {
    pub program: &'a Program,
    pub tables: &'a [TableRows],
}

impl Tables for SharedTables<'_> {
    fn get(&self, name: &str) -> Option<(&dyn Any, u64)> {
        let table = &self.tables[self.program.tables.iter().position(|(own, _)| *own == name)?];
        Some((&**table.rows.as_ref()?, table.version))
    }
}

/// Where a grain sends a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// To the grain whose key comes first.
    Method(usize),
    Topic(u32),
}

/// Where a subscription leads.
#[derive(Clone, Copy, Default)]
pub(crate) struct Route {
    pub kind: u32,
    pub method: usize,
    /// The words of the topic's key, and of key and message together.
    pub key_words: usize,
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub words: usize,
    /// Where the grain's key is among the routes' keys, or the host subscriber.
    pub operand: u32,
    /// Whether it leads straight to durable grains.
    pub is_durable: bool,
}

/// A registry and the routing table that it indexes.
#[derive(Default)]
pub(crate) struct Routes {
    pub registry: Option<BuiltRegistry>,
    /// By the index of a topic's first subscription.
    pub spans: Vec<Span>,
    pub routes: Vec<Route>,
    pub keys: Vec<u32>,
}

impl Routes {
    /// Looks a topic up as a GPU does. Gives its subscriptions, and their span.
    #[inline]
    fn find(&self, topic: u32) -> Option<(&[TopicSubscription], Span)> {
        let registry = self.registry.as_ref()?;
        let first = registry.first_subscription(topic)?;
        let span = self.spans[first];
        Some((&registry.subscriptions()[first..][..span.count.into()], span))
    }

    #[inline]
    pub(crate) fn span(&self, topic: u32) -> Span {
        self.find(topic).map_or_else(Span::default, |(_, span)| span)
    }

    /// The key of the grain that a route gives a message to, maybe followed by other words.
    #[inline]
    pub(crate) fn key<'a>(&'a self, route: &Route, message: &'a [u32]) -> Option<&'a [u32]> {
        match route.kind {
            cell::ROUTE_KEYED => Some(message),
            cell::ROUTE_GRAIN => Some(&self.keys[route.operand as usize..]),
            _ => None,
        }
    }

    /// The routes of a topic's subscriptions, in order.
    #[inline]
    pub(crate) fn of(&self, topic: u32) -> impl ExactSizeIterator<Item = &Route> {
        let subscriptions = self.find(topic).map_or(&[][..], |(subscriptions, _)| subscriptions);
        subscriptions.iter().map(|it| &self.routes[usize::from(it.queue_index)])
    }
}

/// One version of the routing.
#[derive(Clone, Default)]
pub(crate) struct Version {
    pub version: u64,
    pub routes: Arc<Routes>,
    pub tables: Vec<TableRows>,
}
