//! The benchmarks. Each is a [`Run`] in [`ALL`].

mod awaited;
mod batch;
mod beside_silo;
mod broadcast;
mod bulk;
mod call;
mod circles;
mod device_to_device;
mod durable;
mod fan_in;
mod grains;
mod heavy;
mod host_awaited;
mod host_call;
mod host_hot;
mod host_memory;
mod launch;
mod maps;
mod nexmark;
#[cfg(unix)]
mod nodes;
mod observed;
mod outbox_host;
mod output;
mod paged;
mod pagerank;
#[cfg(unix)]
mod remote;
#[cfg(unix)]
mod site;
mod soak;
mod stall;
mod step;
mod step_active;
mod stored;
mod string_keys;
mod subscribe;
mod timers;
mod topic_lookup;
mod transact;
mod transfer;
mod translated;
mod zipf;

use futures::future::LocalBoxFuture;
use warpgrain_samples::nexmark::{q4, q5, q8, q11, q17};

use crate::baselines::nexmark as loops;
use crate::harness::{Row, Setup};
use crate::sweeps::{idle, latency, scale, start_up};

/// Measures one thing, and its baseline.
pub type Run = fn(&Setup) -> LocalBoxFuture<'_, anyhow::Result<Vec<Row>>>;

/// These take minutes, so they run only by name, or in a smoke run.
pub const SOAK: &str = "soak";
pub const TOPICS: &str = "topics";

/// These vary one thing, and run only for plots, by name, or in a smoke run.
pub const PLOTTED: [&str; 8] = [
    "offered-load",
    "after-idle",
    "threads",
    "grain-counts",
    "state-sizes",
    "message-sizes",
    "grain-types",
    "maps-by-work",
];

/// Every benchmark by name, in the order of the table.
pub const ALL: &[(&str, Run)] = &[
    ("call", |setup| Box::pin(call::run(setup))),
    ("bulk", |setup| Box::pin(bulk::run(setup))),
    ("awaited", |setup| Box::pin(awaited::run(setup))),
    ("zipf", |setup| Box::pin(zipf::run(setup))),
    ("paged", |setup| Box::pin(paged::uniform(setup))),
    ("paged-zipf", |setup| Box::pin(paged::zipf(setup))),
    ("maps", |setup| Box::pin(maps::small(setup))),
    ("maps-large", |setup| Box::pin(maps::large(setup))),
    ("heavy", |setup| Box::pin(heavy::run(setup))),
    ("broadcast", |setup| Box::pin(broadcast::run(setup))),
    ("topic-lookup", |setup| Box::pin(topic_lookup::run(setup))),
    ("subscribe", |setup| Box::pin(subscribe::among_many(setup))),
    (TOPICS, |setup| Box::pin(subscribe::topics(setup))),
    ("device-to-device", |setup| Box::pin(device_to_device::run(setup))),
    ("step", |setup| Box::pin(step::run(setup))),
    ("step-active", |setup| Box::pin(step_active::run(setup))),
    ("circles", |setup| Box::pin(circles::run(setup))),
    ("pagerank", |setup| Box::pin(pagerank::run(setup))),
    ("fan-in", |setup| Box::pin(fan_in::run(setup))),
    ("timers", |setup| Box::pin(timers::run(setup))),
    ("nexmark-q4", |setup| Box::pin(nexmark::run(setup, "nexmark-q4", q4::QUERY, loops::q4))),
    ("nexmark-q5", |setup| Box::pin(nexmark::run(setup, "nexmark-q5", q5::QUERY, loops::q5))),
    ("nexmark-q8", |setup| Box::pin(nexmark::run(setup, "nexmark-q8", q8::QUERY, loops::q8))),
    ("nexmark-q11", |setup| Box::pin(nexmark::run(setup, "nexmark-q11", q11::QUERY, loops::q11))),
    ("nexmark-q17", |setup| Box::pin(nexmark::run(setup, "nexmark-q17", q17::QUERY, loops::q17))),
    ("output", |setup| Box::pin(output::run(setup))),
    ("string-keys", |setup| Box::pin(string_keys::run(setup))),
    ("grains", |setup| Box::pin(grains::run(setup))),
    ("checkpointed", |setup| Box::pin(stored::checkpointed(setup))),
    ("observed", |setup| Box::pin(observed::run(setup))),
    ("durable", |setup| Box::pin(stored::durable(setup))),
    ("durable-bulk", |setup| Box::pin(durable::bulk(setup))),
    ("durable-sends", |setup| Box::pin(durable::sends(setup))),
    ("durable-call", |setup| Box::pin(durable::call(setup))),
    ("transact", |setup| Box::pin(transact::uniform(setup))),
    ("transact-zipf", |setup| Box::pin(transact::zipf(setup))),
    ("transact-durable", |setup| Box::pin(transact::durable(setup))),
    ("outbox-host", |setup| Box::pin(outbox_host::run(setup))),
    ("host-call", |setup| Box::pin(host_call::run(setup))),
    ("host-awaited", |setup| Box::pin(host_awaited::run(setup))),
    ("host-hot", |setup| Box::pin(host_hot::run(setup))),
    ("host-grains", |setup| Box::pin(host_memory::grains(setup))),
    ("reminders", |setup| Box::pin(host_memory::reminders(setup))),
    #[cfg(unix)]
    ("remote-call", |setup| Box::pin(remote::call(setup))),
    #[cfg(unix)]
    ("remote-bulk", |setup| Box::pin(remote::bulk(setup))),
    #[cfg(unix)]
    ("node-bulk", |setup| Box::pin(nodes::bulk(setup))),
    #[cfg(unix)]
    ("node-sends", |setup| Box::pin(nodes::sends(setup))),
    #[cfg(unix)]
    ("outbox-nodes", |setup| Box::pin(nodes::outbox(setup))),
    #[cfg(unix)]
    ("transact-nodes", |setup| Box::pin(nodes::transact(setup))),
    ("cpu-bulk", |setup| Box::pin(bulk::on_cpu(setup))),
    ("cpu-awaited", |setup| Box::pin(awaited::on_cpu(setup))),
    ("cpu-checkpoint-stall", |setup| Box::pin(stall::run(setup))),
    ("launch", |setup| Box::pin(launch::run(setup))),
    ("transfer", |setup| Box::pin(transfer::run(setup))),
    ("batch", |setup| Box::pin(batch::run(setup))),
    ("translated", |setup| Box::pin(translated::run(setup))),
    ("offered-load", |setup| Box::pin(latency::offered_load(setup))),
    ("beside-bulk", |setup| Box::pin(latency::beside_bulk(setup))),
    ("beside-silo", |setup| Box::pin(beside_silo::run(setup))),
    ("after-idle", |setup| Box::pin(latency::after_idle(setup))),
    ("threads", |setup| Box::pin(scale::threads(setup))),
    ("grain-counts", |setup| Box::pin(scale::grain_counts(setup))),
    ("state-sizes", |setup| Box::pin(scale::state_sizes(setup))),
    ("message-sizes", |setup| Box::pin(scale::message_sizes(setup))),
    ("grain-types", |setup| Box::pin(scale::grain_types(setup))),
    ("maps-by-work", |setup| Box::pin(maps::by_grains_and_work(setup))),
    ("start-up", |setup| Box::pin(start_up::run(setup))),
    ("idle", |setup| Box::pin(idle::run(setup))),
    (SOAK, |setup| Box::pin(soak::run(setup))),
];
