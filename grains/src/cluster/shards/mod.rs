//! Takes shards with their grains, and gives them up, as the leases say.
//!
//! All state moves through the store: a node stops a shard, writes what it has under its epoch, and
//! only then lets the lease go. So it does not matter who takes the shard, or whether anybody does.
//! Host and resident shards each have a task of their own for this.

mod handoffs;

mod hosts;
mod insist;
mod losses;
pub(super) mod plan;
mod queued;
mod residents;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

pub(crate) use losses::Losses;
use parking_lot::Mutex;
use tokio::time::sleep;

use self::insist::insist;
use self::plan::{Move, Planner, Standing};
use super::Node;
use super::event_time::EventTime;
use super::limits::{DRAIN_TIMES, REST_SHARE, RETRY_PAUSES, UNFIT_PAUSE};
use super::membership::SHARDS;
use super::steps::Steps;
use super::tables::Tables;
use crate::envelope::Kind;
use crate::host::Term;
use crate::store::Epoch;

type Terms = Vec<Arc<Term>>;

pub struct Shards {
    node: Arc<Node>,
    tables: Arc<Tables>,
    steps: Arc<Steps>,
    event_time: Arc<EventTime>,
    pub losses: Mutex<Losses>,
    /// Whether the node has only just begun to leave.
    pub is_giving_paused: AtomicBool,
    /// How many host shards it has handed over.
    hosts_given: AtomicU64,
    /// Whether it leaves all resident grains to the other nodes.
    has_renounced: AtomicBool,
}

/// What is to be done with the shards of one kind.
#[derive(Default)]
struct Moves {
    /// Their epochs are over, and their grains are still in memory.
    lost: Terms,
    take: Vec<Epoch>,
    give: Terms,
    /// They are to be given up before they were taken.
    pass: Vec<Epoch>,
}

impl Shards {
    pub fn new(
        node: &Arc<Node>,
        tables: &Arc<Tables>,
        steps: &Arc<Steps>,
        event_time: &Arc<EventTime>,
    ) -> Arc<Self> {
        Arc::new(Self {
            node: node.clone(),
            tables: tables.clone(),
            steps: steps.clone(),
            event_time: event_time.clone(),
            losses: Default::default(),
            is_giving_paused: Default::default(),
            hosts_given: Default::default(),
            has_renounced: Default::default(),
        })
    }

    pub async fn keep_shards(self: Arc<Self>, kind: Kind) {
        let (mut followed, mut released) = (self.node.followed.subscribe(), vec![0; SHARDS]);
        let (mut pause, mut patience) = (*RETRY_PAUSES.start(), *DRAIN_TIMES.start());
        let mut not_before = vec![Instant::now(); SHARDS];
        loop {
            followed.mark_unchanged();
            let Moves { lost, mut take, give, mut pass } = self.moves(kind, &released);
            take.retain(|epoch| not_before[epoch.shard as usize] <= Instant::now());
            let mut rest = None;
            if give.is_empty() {
                patience = *DRAIN_TIMES.start();
            }
            if !lost.is_empty() {
                warpgrain_bridge::throttled!(
                    warn,
                    "{} shards of {kind:?} grains are lost, with what was not stored",
                    lost.len()
                );
                pass.extend(match kind {
                    Kind::Host => self.lose_hosts(lost).await,
                    Kind::Resident => self.lose_residents().await,
                });
            } else if !take.is_empty() {
                let taken = match kind {
                    Kind::Host => self.take_hosts(&take).await.map(|()| Vec::new()),
                    Kind::Resident => self.take_residents(&take).await,
                };
                match taken {
                    Ok(unfit) => {
                        unfit
                            .into_iter()
                            .for_each(|it| not_before[it] = Instant::now() + UNFIT_PAUSE);
                        pause = *RETRY_PAUSES.start();
                    }
                    Err(error) => {
                        warpgrain_bridge::throttled!(warn, "shards cannot be taken yet: {error}");
                        sleep(pause).await;
                        pause = (2 * pause).min(*RETRY_PAUSES.end());
                    }
                }
            } else if !give.is_empty() && kind == Kind::Host {
                self.give_hosts(give);
            } else if !give.is_empty() {
                let given = self.give_residents(&give, patience).await;
                if given.is_empty() {
                    rest = Some(patience / REST_SHARE);
                    patience = (2 * patience).min(*DRAIN_TIMES.end());
                }
                pass.extend(given);
            } else if pass.is_empty() {
                _ = followed.changed().await;
                continue;
            }
            if !pass.is_empty() {
                pass.iter().for_each(|epoch| released[epoch.shard as usize] = epoch.number);
                self.node.membership.release(&pass);
            }
            if let Some(rest) = rest {
                sleep(rest).await;
            }
        }
    }

    fn moves(&self, kind: Kind, released: &[u64]) -> Moves {
        let (routes, mut moves) = (self.node.routes.read(), Moves::default());
        let planner = Planner {
            view: &routes.view,
            may_give: routes.view.has_heir(kind) && !self.is_giving_paused.load(SeqCst),
            is_able: kind == Kind::Host || self.can_host_residents(),
        };
        for shard in kind.shards() {
            let standing = match &routes.terms[shard] {
                Some(term) if term.giving.is_held() => Standing::Giving,
                Some(term) if term.is_over() => Standing::Over,
                Some(_) => Standing::Serving,
                None => Standing::Absent {
                    released: released[shard],
                    is_rescued: routes.is_rescued(shard),
                },
            };
            match planner.next(shard, standing) {
                Some(Move::Lose) => moves.lost.extend(routes.terms[shard].clone()),
                Some(Move::Give) => moves.give.extend(routes.terms[shard].clone()),
                Some(Move::Take(epoch)) => moves.take.push(epoch),
                Some(Move::Pass(epoch)) => moves.pass.push(epoch),
                None => {}
            }
        }
        moves
    }

    /// Begins this node's terms for these epochs, with their shards still closed.
    fn begin(&self, epochs: &[Epoch]) -> Terms {
        let mut routes = self.node.routes.write();
        let store = (&self.node.store, self.node.hosts.settings.timeout);
        let begin = |&epoch: &Epoch| {
            let views = self.node.membership.view();
            let is_leased = move || {
                let view = views.borrow();
                view.owns(epoch) && view.has_lease(std::time::Instant::now())
            };
            let term = Term::new(store, is_leased, epoch, routes.is_rescued(epoch.shard as usize));
            if !routes.view.owns(epoch) {
                term.end();
            }
            routes.terms[term.shard()].insert(term).clone()
        };
        epochs.iter().map(begin).collect()
    }

    /// Opens or closes shards. One that is lost stays closed.
    fn set_open(&self, terms: &[Arc<Term>], open: bool) {
        self.node.reroute(|routes| {
            for term in terms {
                routes.open[term.shard()] = open && !term.is_over();
            }
            routes.ask_owners();
        });
    }

    /// Forgets terms whose grains have left memory, and gives their epochs.
    fn conclude(&self, terms: &[Arc<Term>]) -> Vec<Epoch> {
        let mut routes = self.node.routes.write();
        for term in terms {
            term.end();
            (routes.terms[term.shard()], routes.open[term.shard()]) = (None, false);
        }
        terms.iter().map(|term| term.epoch).collect()
    }

    /// Comes before shards get their stored messages and their reminders.
    async fn recall(&self) -> Result<(), String> {
        // The grains that come may have stored messages for other nodes, which their calls must not pass.
        self.node.written.fetch_add(1, SeqCst);
        // A node that was cut off may have missed a change.
        self.tables.read_tables().await.map_err(|error| error.to_string())?;
        self.node.outbox().recall_subscriptions().await.map_err(|error| error.to_string())
    }

    /// Starts the reminders of shards that are about to open.
    async fn start_reminders(&self, terms: &[Arc<Term>]) {
        let Some(silo) = self.node.silo.upgrade() else { return };
        // Those that were set while the shards last left may have been cancelled since.
        self.stop_reminders(terms);
        let runs: Vec<_> = terms.chunk_by(|a, b| a.shard() + 1 == b.shard()).collect();
        for run in runs {
            let shards = run[0].shard()..run[0].shard() + run.len();
            insist(run, || silo.reminders().load_shards(&silo, shards.clone())).await;
        }
    }

    fn stop_reminders(&self, terms: &[Arc<Term>]) {
        let chosen = mask(terms);
        self.node.silo.upgrade().inspect(|silo| silo.reminders().release(|shard| chosen[shard]));
    }
}

/// Whether each shard is one of these terms'.
fn mask(terms: &[Arc<Term>]) -> Vec<bool> {
    let mut mask = vec![false; SHARDS];
    terms.iter().for_each(|term| mask[term.shard()] = true);
    mask
}
