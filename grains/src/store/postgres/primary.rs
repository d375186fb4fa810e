//! Finding the primary among a URL's hosts.
//!
//! All of a store's connections lead to one primary. Only a read from that one is sure to show
//! every acknowledged commit, so neither a standby nor a primary that a promotion has replaced is
//! ever used. Hosts are tried side by side, so a silent one holds up no other.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::connection::{Connection, Connector, Timeline};
use super::failure::Refusal;
use super::limits::{HEAD_START, RETRY_PAUSE, RIVAL_TIME};
use super::socket::{Address, Host};

pub struct Primary {
    hosts: Vec<Host>,
    connector: Connector,
    connect_timeout: Duration,
    known: watch::Sender<Option<Known>>,
}

/// The primary, as the latest search found it.
#[derive(Clone)]
struct Known {
    address: Address,
    timeline: Option<Timeline>,
}

/// How far a search looks.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// Until the known primary answers.
    Quick,
    /// At every host, for one that has replaced the known primary.
    Thorough,
}

/// The end of one attempt of a search, for the host at an index.
enum Step {
    Resolved(usize, Result<Vec<Address>, Refusal>),
    Tried { host: usize, address: Address, is_repeat: bool, outcome: Result<Connection, Refusal> },
}

impl Primary {
    pub fn new(hosts: Vec<Host>, connector: Connector, connect_timeout: Duration) -> Self {
        Self { hosts, connector, connect_timeout, known: watch::Sender::new(None) }
    }

    /// Whether a connection with this timeline leads to the present primary.
    pub fn is_on(&self, timeline: Option<Timeline>) -> bool {
        self.known.borrow().as_ref().is_some_and(|known| known.timeline == timeline)
    }

    /// Waits until it does not.
    pub async fn until_off(&self, timeline: Option<Timeline>) {
        let is_off =
            |known: &Option<Known>| known.as_ref().is_some_and(|it| it.timeline != timeline);
        _ = self.known.subscribe().wait_for(is_off).await;
    }

    /// Connects to the primary, which is the known one from then on.
    pub async fn connect(&self, search: Search) -> Result<Connection, Refusal> {
        let mut found = self.search(search).await?;
        // Unrelated servers have no order but the URL's, and there a store stays with its own.
        let system = |timeline: Option<Timeline>| timeline.map(|it| it.system);
        let own = self.known.borrow().as_ref().map(|known| system(known.timeline));
        found.sort_by_key(|(host, it)| (Some(system(it.timeline)) != own, *host));
        let newer = |best: Connection, next: Connection| match best.timeline.zip(next.timeline) {
            Some((old, new)) if old.is_replaced_by(new) => next,
            _ => best,
        };
        let best = found.into_iter().map(|(_, connection)| connection).reduce(newer);
        let best = best.expect("a search that succeeds has found a primary");

        // Another search may have found a later one meanwhile.
        let mut checked = Ok(());
        self.known.send_if_modified(|known| {
            checked = check_succession(known.as_ref(), &best);
            let is_other = known.as_ref().is_none_or(|it| it.timeline != best.timeline);
            if checked.is_ok() {
                *known = Some(Known { address: best.address.clone(), timeline: best.timeline });
            }
            checked.is_ok() && is_other
        });
        checked.map(|()| best)
    }

    /// Gives at least one connection, each with its host's index.
    async fn search(&self, search: Search) -> Result<Vec<(usize, Connection)>, Refusal> {
        let favourite = self.known.borrow().as_ref().map(|known| known.address.clone());
        let mut steps =
            FuturesUnordered::from_iter((0..self.hosts.len()).map(|it| self.resolve(it)));
        // The steps that the search waits for. Repeats only go on meanwhile.
        let mut awaited = self.hosts.len();
        let (mut found, mut refusals, mut deadline) = (Vec::new(), Vec::new(), None);
        while awaited > 0 {
            let step = match deadline {
                Some(deadline) => timeout_at(deadline, steps.next()).await.unwrap_or(None),
                None => steps.next().await,
            };
            match step {
                None => break,
                Some(Step::Resolved(host, Err(refusal))) => {
                    awaited -= 1;
                    refusals.push((host, refusal));
                }
                Some(Step::Resolved(host, Ok(addresses))) => {
                    awaited = awaited - 1 + addresses.len();
                    for address in addresses {
                        let is_second = favourite.as_ref().is_some_and(|it| *it != address);
                        let delay = if is_second { HEAD_START } else { Duration::ZERO };
                        steps.push(self.attempt(host, address, delay, false));
                    }
                }
                Some(Step::Tried { host, address, is_repeat, outcome }) => {
                    awaited -= usize::from(!is_repeat);
                    match outcome {
                        Ok(it) if search == Search::Quick && self.is_on(it.timeline) => {
                            return Ok(vec![(host, it)]);
                        }
                        Ok(connection) => {
                            found.push((host, connection));
                            deadline.get_or_insert(Instant::now() + RIVAL_TIME);
                        }
                        Err(refusal) => {
                            // It may be promoted while the search waits for a silent host.
                            if matches!(refusal, Refusal::Absent(_)) {
                                steps.push(self.attempt(host, address, RETRY_PAUSE, true));
                            }
                            if !is_repeat {
                                refusals.push((host, refusal));
                            }
                        }
                    }
                }
            }
        }
        if !found.is_empty() {
            return Ok(found);
        }
        refusals.sort_by_key(|(host, _)| *host);
        let named = refusals.into_iter().map(|(host, it)| (self.hosts[host].to_string(), it));
        Err(Refusal::of_all(&Vec::from_iter(named)))
    }

    fn resolve(&self, host: usize) -> BoxFuture<'_, Step> {
        let addresses = timeout(self.connect_timeout, self.hosts[host].addresses());
        let addresses = addresses.map(|found| match found {
            Ok(found) => found.map_err(|error| Refusal::Declined(error.to_string())),
            Err(_) => Err(Refusal::Declined("its name was not resolved in time".into())),
        });
        addresses.map(move |addresses| Step::Resolved(host, addresses)).boxed()
    }

    fn attempt(
        &self,
        host: usize,
        address: Address,
        delay: Duration,
        is_repeat: bool,
    ) -> BoxFuture<'_, Step> {
        Box::pin(async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            let time = self.connect_timeout;
            let outcome = timeout(time, self.connector.connect(&self.hosts[host], address.clone()));
            let late = |_| Err(Refusal::Absent(format!("no answer within {time:?}")));
            let outcome = outcome.await.unwrap_or_else(late).and_then(|connection| {
                check_succession(self.known.borrow().as_ref(), &connection).map(|()| connection)
            });
            Step::Tried { host, address, is_repeat, outcome }
        })
    }
}

fn check_succession(known: Option<&Known>, connection: &Connection) -> Result<(), Refusal> {
    match connection.timeline.zip(known.and_then(|known| known.timeline)) {
        Some((own, latest)) if own.is_replaced_by(latest) => Err(Refusal::Absent(format!(
            "it has been replaced as the primary: its timeline is {}, and another's was {}",
            own.number, latest.number
        ))),
        _ => Ok(()),
    }
}
