//! One version of all that turns can see of the host.

use std::any::Any;
use std::sync::Arc;

use warpgrain_kernels::grain::{Destination, Offers, Tables};
use warpgrain_kernels::runtime::launch::Span;
use warpgrain_kernels::runtime::{Program, cell};

use crate::resident::routing::rows::{Rows, Uploaded};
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
    /// Only the CPU executor has any.
    pub boards: &'a [Option<Arc<Offers>>],
}

impl Tables for SharedTables<'_> {
    fn get(&self, name: &str) -> Option<(&dyn Any, u64)> {
        let table = &self.tables[self.program.tables.iter().position(|(own, _)| *own == name)?];
        Some((&**table.rows.as_ref()?, table.version))
    }

    #[inline]
    fn offers(&self, of: &Destination) -> Option<&Offers> {
        self.boards.get(self.program.board_of(of)?)?.as_deref()
    }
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
    /// The words of that key.
    pub operand_words: u16,
    /// Whether it leads straight to durable grains.
    pub is_durable: bool,
}

/// A registry, and where each of its subscriptions leads.
#[derive(Default)]
pub(crate) struct Layer {
    pub registry: Option<BuiltRegistry>,
    /// These two are by the index of a subscription.
    pub routes: Vec<Route>,
    pub spans: Vec<Span>,
    pub keys: Vec<u32>,
}

/// All subscriptions as they once were, and the topics that have changed since. So a change costs
/// little, however many subscriptions there are.
#[derive(Default)]
pub(crate) struct Routes {
    pub base: Arc<Layer>,
    /// Its keys are numbered after those of the base.
    pub overlay: Layer,
}

impl Layer {
    pub(crate) fn subscriptions(&self) -> &[TopicSubscription] {
        self.registry.as_ref().map_or(&[], BuiltRegistry::subscriptions)
    }

    /// Adds a topic's routes from the base that this one is to replace.
    pub(crate) fn copy_topic(&mut self, base: &Self, topic: u32) {
        let (routes, span) = base.find(topic).expect("an unchanged topic is in the base");
        for mut route in routes.iter().copied() {
            if route.kind == cell::ROUTE_GRAIN {
                let key = &base.keys[route.operand as usize..][..route.operand_words.into()];
                route.operand = self.keys.len() as u32;
                self.keys.extend_from_slice(key);
            }
            self.routes.push(route);
            self.spans.push(span);
        }
    }

    #[inline]
    fn find(&self, topic: u32) -> Option<(&[Route], Span)> {
        let first = self.registry.as_ref()?.first_subscription(topic)?;
        let span = self.spans[first];
        Some((&self.routes[first..][..span.count.into()], span))
    }
}

impl Routes {
    /// Looks a topic up as a GPU does. Gives its subscriptions' routes, and their span.
    #[inline]
    fn find(&self, topic: u32) -> (&[Route], Span) {
        self.overlay.find(topic).or_else(|| self.base.find(topic)).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn span(&self, topic: u32) -> Span {
        self.find(topic).1
    }

    /// The key that a route's operand names, followed by other words.
    #[inline]
    pub(crate) fn key_at(&self, operand: u32) -> &[u32] {
        match (operand as usize).checked_sub(self.base.keys.len()) {
            Some(place) => &self.overlay.keys[place..],
            None => &self.base.keys[operand as usize..],
        }
    }

    /// The key of the grain that a route gives a message to, maybe followed by other words.
    #[inline]
    pub(crate) fn key<'a>(&'a self, route: &Route, message: &'a [u32]) -> Option<&'a [u32]> {
        match route.kind {
            cell::ROUTE_KEYED => Some(message),
            cell::ROUTE_GRAIN => Some(self.key_at(route.operand)),
            _ => None,
        }
    }

    /// The routes of a topic's subscriptions, in order.
    #[inline]
    pub(crate) fn of(&self, topic: u32) -> impl ExactSizeIterator<Item = &Route> {
        self.find(topic).0.iter()
    }
}

/// One version of the routing.
#[derive(Clone, Default)]
pub(crate) struct Version {
    pub version: u64,
    pub routes: Arc<Routes>,
    pub tables: Vec<TableRows>,
}
