//! Opening and closing ways, as links, answers and owners come and go.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use tokio::time::sleep;
use warpgrain_bridge::{CallErrorKind, Outcome};

use super::{Link, Routes, Slice, Way};
use crate::cluster::Node;
use crate::cluster::frame::Request;
use crate::cluster::limits::{REFRESH_PERIOD, TICK};
use crate::cluster::membership::{NodeId, SHARDS};
use crate::envelope::Kind;

/// How a link ended, or why none came about.
pub enum Parting {
    /// What has no answer did not run.
    Goodbye,
    Broken(String),
}

impl Node {
    /// Takes each view of the membership. A shard that is lost closes with the same step that
    /// renews the lease.
    pub async fn follow_leases(self: Arc<Self>) {
        let mut views = self.membership.view();
        loop {
            let view = views.borrow_and_update().clone();
            // A node that has gone may have stored subscriptions and not told of them. They are read
            // before its shards open here.
            if self.view().nodes.iter().any(|old| view.nodes.iter().all(|node| node.id != old.id)) {
                self.outbox().doubt_subscriptions();
            }
            let is_same = {
                let mut routes = self.routes.write();
                let is_same = routes.has_lease() && routes.view.slots == view.slots;
                is_same.then(|| routes.view = view.clone()).is_some()
            };
            if !is_same {
                self.reroute(|routes| {
                    for term in routes.terms.iter().flatten().filter(|term| !view.owns(term.epoch))
                    {
                        term.end();
                        routes.open[term.shard()] = false;
                    }
                    routes.view = view;
                    routes.ask_owners();
                });
            }

            self.followed.send_replace(());
            if views.changed().await.is_err() {
                return;
            }
        }
    }

    /// Changes the routes, and sends what is held before any new message can go.
    pub fn reroute<T>(&self, change: impl FnOnce(&mut Routes) -> T) -> T {
        let mut routes = self.routes.write();
        let changed = change(&mut routes);
        let (held, now) = (std::mem::take(&mut *self.held.lock()), Instant::now());
        let mut rests = Vec::new();
        for slice in held.into_values() {
            match slice.op.deadline.at <= now {
                true => routes.give_up(slice),
                false => rests.extend(self.dispatch(&routes, slice)),
            }
        }
        drop(routes);
        rests.into_iter().for_each(|rest| self.finish(rest));
        changed
    }

    pub fn link_up(&self, link: &Arc<Link>) {
        let mut routes = self.routes.write();
        routes.troubles.remove(&link.peer);
        routes.links.insert(link.peer, link.clone());
        routes.ask_owners();
    }

    pub fn link_down(&self, peer: NodeId, link: Option<&Arc<Link>>, parting: &Parting) {
        if let Parting::Broken(why) = parting
            && self.routes.write().troubles.insert(peer, why.clone()).is_none()
        {
            warpgrain_bridge::throttled!(warn, "{why}");
        }
        let Some(link) = link else { return };
        self.reroute(|routes| {
            routes.links.remove(&peer);
            for way in &mut routes.ways {
                if matches!(way, Way::To(it) | Way::Asking(it) if Arc::ptr_eq(it, link)) {
                    *way = Way::Here;
                }
            }
            for slice in link.take_all() {
                match parting {
                    Parting::Goodbye => self.hold(slice),
                    Parting::Broken(why) => {
                        slice.fail(CallErrorKind::Unreachable(why.clone()), Outcome::MayHaveRun);
                    }
                }
            }
            routes.ask_owners();
        });
    }

    pub fn forget_peer(&self, peer: NodeId) {
        self.routes.write().troubles.remove(&peer);
    }

    /// Takes a refusal. Returns whether it makes sense.
    pub fn refused(&self, link: &Arc<Link>, id: u64, places: &[u32], shards: &[u16]) -> bool {
        let mut routes = self.routes.write();
        // Nothing is sent on a way that has been asked about, so the others are closed already.
        let open = shards.iter().map(|&shard| usize::from(shard));
        let open = open.filter(
            |&it| matches!(routes.ways.get(it), Some(Way::To(it)) if Arc::ptr_eq(it, link)),
        );
        let open: Vec<_> = open.collect();
        routes.ask(link, &open);
        link.take_back(id, places).into_iter().for_each(|slice| self.hold(slice));
        self.membership.refresh();
        shards.iter().all(|&shard| usize::from(shard) < SHARDS)
    }

    /// Takes a peer's word on which shards it serves. Returns whether it was asked.
    pub fn answered(&self, link: &Arc<Link>, shards: &[(u16, bool)]) -> bool {
        let take = |routes: &mut Routes| {
            shards.iter().all(|&(shard, serves)| match routes.ways.get_mut(usize::from(shard)) {
                Some(way) if matches!(&*way, Way::Asking(it) if Arc::ptr_eq(it, link)) => {
                    *way = if serves { Way::To(link.clone()) } else { Way::Here };
                    true
                }
                _ => false,
            })
        };
        // Going through all that is held takes a while, and mostly the answer is still no.
        let mut routes = self.routes.write();
        let opens = |&(shard, serves): &(u16, bool)| {
            serves || routes.open.get(usize::from(shard)) == Some(&true)
        };
        if !shards.iter().any(opens) {
            return take(&mut routes);
        }
        drop(routes);
        self.reroute(take)
    }

    /// Keeps deadlines, and looks for the ways of held messages. It sleeps while nothing is sent.
    pub async fn keep_time(self: Arc<Self>) {
        let (mut last_op, mut last_refresh) = (0, Instant::now());
        loop {
            sleep(TICK).await;
            let now = Instant::now();
            let links: Vec<_> = self.routes.read().links.values().cloned().collect();
            links.iter().for_each(|link| link.expire(now));
            if !self.held.lock().is_empty() {
                if now - last_refresh >= REFRESH_PERIOD {
                    last_refresh = now;
                    self.membership.refresh();
                }
                let mut routes = self.routes.write();
                routes.ask_owners();
                self.give_up_held(&mut routes, now);
            }
            if std::mem::replace(&mut last_op, self.next_op.load(SeqCst)) == last_op {
                self.is_dozing.store(true, SeqCst);
                if self.in_flight.load(SeqCst) == 0 {
                    self.wake.notified().await;
                }
                self.is_dozing.store(false, SeqCst);
            }
        }
    }

    /// Fails what is held past its deadline. A leaving node takes the shards that nobody else will, or
    /// else fails their messages.
    fn give_up_held(&self, routes: &mut Routes, now: Instant) {
        let mut held = self.held.lock();
        held.extract_if(.., |_, it| it.op.deadline.at <= now)
            .for_each(|(_, it)| routes.give_up(it));
        if !routes.leaving {
            return;
        }
        let (mut is_lost, mut is_wanted, mut rescue) =
            ([false; SHARDS], [false; SHARDS + 1], Vec::new());
        for slice in held.values() {
            slice
                .messages
                .iter()
                .for_each(|&it| is_wanted[usize::from(slice.op.shards[it as usize])] = true);
        }
        for kind in [Kind::Host, Kind::Resident] {
            let view = routes.view.clone();
            let is_able =
                view.nodes.iter().any(|node| Some(node.id) == view.me && node.hosts(kind));
            let is_orphan = |shard: &usize| is_wanted[*shard] && view.slots[*shard].owner.is_none();
            for shard in kind
                .shards()
                .filter(is_orphan)
                .filter(|_| !routes.view.has_heir(kind))
                .collect::<Vec<_>>()
            {
                match routes.rescued.as_mut().filter(|_| is_able) {
                    Some(rescued) => {
                        rescued[shard] = true;
                        rescue.push(shard);
                    }
                    None => is_lost[shard] = true,
                }
            }
        }
        if !rescue.is_empty() {
            self.membership.rescue(rescue);
        }
        held.retain(|_, slice| {
            let op = slice.op.clone();
            let lost = slice
                .split_off(|_, it| is_lost.get(usize::from(op.shards[it as usize])) == Some(&true));
            lost.into_iter().for_each(|it| it.fail(CallErrorKind::ShutDown, Outcome::DidNotRun));
            !slice.messages.is_empty()
        });
    }
}

impl Routes {
    /// Asks each owner about its shards that have no way yet, and about those that lead elsewhere.
    pub fn ask_owners(&mut self) {
        for link in self.links.values().cloned().collect::<Vec<_>>() {
            let wanted = |&shard: &usize| {
                let is_owner = self.view.slots[shard].owner == Some(link.peer);
                match &self.ways[shard] {
                    Way::Here => is_owner && !self.open[shard],
                    Way::To(way) => Arc::ptr_eq(way, &link) && self.open[shard],
                    Way::Asking(_) => false,
                }
            };
            let shards: Vec<_> = (0..SHARDS).filter(wanted).collect();
            self.ask(&link, &shards);
        }
    }

    fn ask(&mut self, link: &Arc<Link>, shards: &[usize]) {
        if !shards.is_empty() {
            shards.iter().for_each(|&shard| self.ways[shard] = Way::Asking(link.clone()));
            link.say(&Request::Ask(shards.iter().map(|&shard| shard as u16).collect()));
        }
    }

    /// Fails held messages whose time is up, and says what the first one has waited for.
    fn give_up(&self, slice: Slice) {
        let (shard, allowed) =
            (slice.op.shards[slice.messages[0] as usize], slice.op.deadline.allowed);
        let owner = self.view.slots.get(usize::from(shard)).and_then(|slot| slot.owner);
        let why = match owner {
            None => "no node has the grain; start one that hosts its kind",
            Some(owner) if Some(owner) == self.view.me && !self.has_lease() => {
                "this node has lost the database"
            }
            Some(owner) => {
                self.troubles.get(&owner).map_or("its node has not loaded its shard", |it| it)
            }
        };
        let kind = CallErrorKind::Unreachable(format!("not sent within {allowed:?}: {why}"));
        slice.fail(kind, Outcome::DidNotRun);
    }

    /// Closes all links, and gives what was in flight on them.
    pub fn hang_up(&mut self) -> Vec<Slice> {
        self.stopped = true;
        self.ways.fill(Way::Here);
        self.links.drain().flat_map(|(_, link)| link.take_all()).collect()
    }
}
