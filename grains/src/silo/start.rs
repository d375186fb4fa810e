//! Checks what a builder was told, and brings the silo's parts up in order.

use std::panic::resume_unwind;
use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_bridge::resident::Runtime;
use warpgrain_bridge::{Bridge, Device};

use super::shutdown::Parts;
use super::{Silo, SiloBuilder};
use crate::durable::outbox::{self, Outbox, Receivers};
use crate::durable::resident_state::Checkpoints;
use crate::durable::resident_state::steps::CurrentName;
use crate::envelope::{Address, Kind};
use crate::error::{CheckpointError, StartError};
use crate::host::state::start_sweeping;
use crate::host::{Arbiters, Hosts, Meter, Site};
use crate::limits::{LARGEST_COUNT, MOST_THREADS};
use crate::store::Timed;
use crate::time::{Time, to_nanos};
use crate::timers::{Reminders, collect_by_virtual_time, expire_volatile};
use crate::topics::{Inlet, Open, open_declared, open_inlets};
use crate::transactions::{Definitions, ID_LIFETIME, Transactions, coordinate};

impl SiloBuilder {
    /// Opens the device, compiles the resident grains for it if there are any, and starts the silo.
    pub fn start(mut self) -> BoxFuture<'static, Result<Silo, StartError>> {
        Box::pin(async move {
            self = self.configured().await?;
            #[cfg(feature = "cluster")]
            self.adopt_cluster()?;
            self.check()?;
            let catalog = self.take_catalog()?;
            let observation = self.observation.prepare()?;
            let arbiters = Arbiters::start(self.settings.threads, self.settings.turn_limit);
            let arbiters = arbiters.await.map_err(StartError::Threads)?;
            // Opening a GPU takes a good part of a second, which the caller's executor should not.
            let open = move || self.bridge.map_or_else(|| Bridge::new(self.device), Ok);
            let bridge = arbiters.clock.runtime().spawn_blocking(open).await;
            let bridge = bridge.unwrap_or_else(|error| resume_unwind(error.into_panic()))?;

            self.limits.call_timeout = self.settings.timeout;
            let mut runtime =
                self.residents.unwrap_or_else(Runtime::builder).limits(self.limits).with_outputs();
            if let Time::Virtual(clock) = self.time.clone() {
                runtime = runtime.clock(Arc::new(move || to_nanos(clock.now())));
            }
            // Topics between host grains need no kernel.
            let device = if self.has_resident_types { &bridge } else { &Bridge::new(Device::Cpu)? };
            let runtime = runtime.start(device).await?;

            let types = || self.directories.iter().map(|(_, directory)| directory);
            let expiring: Vec<_> =
                types().filter_map(|it| it.collection().zip(it.expire())).collect();
            let is_observed = self.observation.period.is_some();
            let observed = types().filter(|_| is_observed);
            let meters = Meter::for_each(observed.map(|it| it.name()));
            let clock = arbiters.clock.clone();
            let store = self.store.map(|store| Timed::new(store, self.settings.timeout));
            let hosts = types().map(|it| it.host_type()).collect();
            let receivers =
                Receivers::new(runtime.program(), |grain| self.policy.options_of(grain), hosts);

            #[cfg(feature = "cluster")]
            let in_cluster = self.cluster.is_some();
            #[cfg(not(feature = "cluster"))]
            let in_cluster = false;
            let definitions =
                Definitions::new(&receivers, &self.policy, self.transactions, in_cluster)
                    .map_err(StartError::Options)?;
            let transactions =
                Arc::new(Transactions::new(definitions, self.id_lifetime.unwrap_or(ID_LIFETIME)));
            let outbox = Outbox::new(outbox::Parts {
                receivers,
                transactions: transactions.clone(),
                runtime: runtime.clone(),
                clock: clock.clone(),
                time: self.time.clone(),
                store: store.clone(),
                is_tagged: self.policy.period.is_none(),
                outbox_bytes: self.outbox_bytes.unwrap_or(outbox::OUTBOX_BYTES),
                dead_letter_bytes: self.dead_letter_bytes.unwrap_or(outbox::DEAD_LETTER_BYTES),
            });
            let checkpoints = Checkpoints::new(self.policy, runtime.clone());
            let (filters, log) = (self.filters.build(), Default::default());
            let site = Site {
                clock,
                runtime,
                outbox,
                transactions,
                time: self.time,
                filters,
                meters,
                log,
            };
            let reminders = Reminders::new(self.targets);
            if store.is_some() {
                reminders.expect_stored(!in_cluster);
            }
            let hosts = Hosts::new(arbiters, site, self.settings, self.directories, store);
            let silo =
                Silo::new(Parts::new(hosts, bridge, reminders, checkpoints, catalog, is_observed));

            silo.follow_deletions();
            coordinate(&silo);

            let opened = async {
                silo.observer().start(&silo, observation)?;
                silo.open_catalog(None).await?;
                #[cfg(feature = "cluster")]
                if let Some(cluster) = self.cluster {
                    return silo.join(cluster, self.inlets, self.subscriptions).await;
                }
                silo.open_alone(self.inlets, self.subscriptions).await
            };
            if let Err(error) = opened.await {
                // So that the store and the ports are free for another try.
                drop(silo.shutdown().await);
                return Err(error);
            }
            expiring.into_iter().for_each(|(name, expire)| start_sweeping(&silo, name, expire));
            silo.device_timers().start(&silo);
            silo.observer().note_started();
            Ok(silo)
        })
    }

    #[cfg(feature = "cluster")]
    fn adopt_cluster(&mut self) -> Result<(), StartError> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        cluster.check()?;
        if self.store.replace(cluster.store()).is_some() {
            let why = "its store is the cluster's; leave out `store`";
            return Err(StartError::Cluster(why.to_owned()));
        }
        self.policy.in_cluster = true;
        self.residents = self.residents.take().map(|runtime| runtime.in_shards());
        Ok(())
    }

    fn check(&self) -> Result<(), StartError> {
        within("`threads`", self.settings.threads, MOST_THREADS)?;
        within("`mailbox`", self.settings.mailbox, LARGEST_COUNT)?;
        within("`max_interleaved`", self.settings.interleaved, LARGEST_COUNT)?;
        within("`max_activations`", self.settings.activations, LARGEST_COUNT)?;
        within("`max_timers`", self.settings.timers, LARGEST_COUNT)?;
        for (name, bytes) in
            [("`outbox_bytes`", self.outbox_bytes), ("`dead_letter_bytes`", self.dead_letter_bytes)]
        {
            within(name, bytes.unwrap_or(1), usize::MAX / 4)?;
        }
        self.policy.check(self.store.is_some())?;
        for (place, (id, directory)) in self.directories.iter().enumerate() {
            let (earlier, grain) = (&self.directories[..place], directory.name());
            if earlier.iter().any(|(other, _)| other == id) {
                return Err(StartError::Duplicate(grain));
            }
            if let Some(name) = directory.collection() {
                if name.starts_with('$') || name.starts_with("warpgrain.") {
                    return Err(StartError::ReservedName(name));
                }
                if self.store.is_none() {
                    return Err(StartError::NoStore(grain));
                }
                if self.has_tagged_checkpoints() {
                    return Err(StartError::Options(format!(
                        "{grain} is durable, so its state would outrun the tags of `tagged_checkpoints`; \
         make it a checkpointed resident grain, or give it a silo of its own"
                    )));
                }
                if earlier.iter().any(|(_, other)| other.collection() == Some(name)) {
                    return Err(StartError::StoredName(name));
                }
            }
            if let Some(workers) = directory.options().workers {
                within(&format!("the `workers` of {grain}"), workers, MOST_THREADS)?;
            }
            if let Some(mailbox) = directory.options().mailbox {
                within(&format!("the `mailbox` of {grain}"), mailbox, LARGEST_COUNT)?;
            }
        }
        Ok(())
    }
}

impl Silo {
    /// Brings the stored resident grains back, and starts the tasks that look after all of them.
    pub(super) async fn start_residents(&self) -> Result<(), StartError> {
        collect_by_virtual_time(self.hosts());
        expire_volatile(self.hosts(), &self.checkpoints().policy);
        self.checkpoints().start(self.outbox(), self.current_name()).await
    }

    fn current_name(&self) -> CurrentName {
        let catalog = self.catalog().clone();
        Arc::new(move |name| catalog.current_name(Kind::Resident, name))
    }

    async fn open_alone(&self, inlets: Vec<Inlet>, declared: Vec<Open>) -> Result<(), StartError> {
        let (clock, outbox) = (&self.hosts().site.clock, self.outbox().clone());
        let current_name = self.current_name();
        clock
            .run(async move {
                let misfit = match outbox.upgrade(&*current_name).await? {
                    None => outbox.find_misfit().await?.map(|address| (*address).clone()),
                    found => found,
                };
                refuse_misfit(misfit)?;
                outbox.recall_tables(&mut Vec::new()).await?;
                outbox.recall_subscriptions().await?;
                Ok::<_, StartError>(outbox.recount_dead().await?)
            })
            .await?;
        open_inlets(self, inlets)?;
        self.topics().open_exits().map_err(StartError::Subscription)?;
        open_declared(self, declared).await?;

        self.start_residents().await?;
        let own = self.own();
        let load = async move {
            own.outbox().open_all(Kind::Host).await?;
            // Last, because a reminder that is due calls its grain at once.
            own.reminders().load(&own).await
        };
        Ok(clock.run(load).await?)
    }
}

fn within(name: &str, value: usize, most: usize) -> Result<(), StartError> {
    match 1..=most {
        allowed if allowed.contains(&value) => Ok(()),
        allowed => Err(StartError::Setting { name: name.to_owned(), value, allowed }),
    }
}

/// Refuses a program that lacks a resident method which stored messages are for.
pub(super) fn refuse_misfit(misfit: Option<Address>) -> Result<(), StartError> {
    let refusal = |Address { grain, method, .. }| CheckpointError::Message { grain, method }.into();
    misfit.map(refusal).map_or(Ok(()), Err)
}
