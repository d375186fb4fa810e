//! Hands a snapshot to a recorder of the `metrics` crate.

use std::sync::atomic::{AtomicUsize, Ordering};

use metrics::{Key, Label, Level, Metadata, Recorder};

use super::snapshot::{GrainRow, Snapshot};
use crate::topics::census::Kind;

const METADATA: Metadata<'static> = Metadata::new("warpgrain", Level::INFO, None);

/// A metric's name and help.
type Metric = (&'static str, &'static str);

const TURNS: Metric = ("warpgrain_turns_total", "Turns that grains have taken");
const LATENCY: Metric = ("warpgrain_call_seconds", "From send to reply, for a sample of calls");
const ACTIVE: Metric = ("warpgrain_active_grains", "Grains in memory, or on the device");
const ACTIVATIONS: Metric = ("warpgrain_activations_total", "Activations of host grains");
const ERRORS: Metric = ("warpgrain_errors_total", "Messages to host grains that failed");
const MAILBOXES: Metric = ("warpgrain_mailbox_messages", "Messages that wait or run on the host");
const COLD: Metric = ("warpgrain_cold_grains", "Resident grains in the host's memory");
const PAGED: Metric = ("warpgrain_paged_grains_total", "Moves to and from the device");
const LANES: Metric = ("warpgrain_lane_bytes", "Requests in the lanes, not yet answered");
const HELD: Metric = ("warpgrain_held_messages", "Messages that wait for a resident grain");
const SUBSCRIBED: Metric = ("warpgrain_subscriber_messages", "Messages in subscribers' queues");
const TOPICS: Metric = ("warpgrain_topics", "Topic names that are known");
const SUBSCRIPTIONS: Metric = ("warpgrain_subscriptions", "Subscriptions, once for each topic");
const PUBLISHED: Metric = ("warpgrain_published_total", "An estimate of the publishes");
const LOST: Metric = ("warpgrain_lost_messages_total", "Losses that no caller was told of");
const DEAD: Metric = ("warpgrain_dead_letters", "One-way messages whose turns failed");
const SAVES: Metric = ("warpgrain_checkpoints_total", "Writes of resident grains to the store");
const SAVE_TIME: Metric = ("warpgrain_checkpoint_seconds", "How long the last of those took");
const MEMORY: Metric = ("warpgrain_memory_bytes", "Memory of the GPU, buffers and the process");
const MEMBERS: Metric = ("warpgrain_cluster_members", "Live nodes that this one knows");
const HEALTHY: Metric = ("warpgrain_healthy", "1 if the device serves and the store takes writes");
const READY: Metric = ("warpgrain_ready", "1 if the silo should be given work");

type Labels<'a> = &'a [(&'static str, &'static str)];

/// Reports under a label that tells the silos of one process apart.
pub struct Reporter(Label);

struct Report<'a>(&'a Reporter, &'a dyn Recorder);

impl Reporter {
    pub fn new() -> Self {
        static SILOS: AtomicUsize = AtomicUsize::new(0);
        Self(Label::new("silo", SILOS.fetch_add(1, Ordering::Relaxed).to_string()))
    }

    pub fn report(&self, recorder: &dyn Recorder, snapshot: &Snapshot) {
        let report = Report(self, recorder);
        let Snapshot { topics, queues, checkpoints, device, .. } = snapshot;
        snapshot.grains.iter().for_each(|row| report.grain(row));
        report.gauge(LANES, &[], queues.lane_bytes as f64);
        report.gauge(HELD, &[], queues.held as f64);
        report.gauge(SUBSCRIBED, &[], queues.subscribers as f64);
        report.gauge(TOPICS, &[], topics.count as f64);
        report.gauge(SUBSCRIPTIONS, &[], topics.subscriptions as f64);
        report.counter(PUBLISHED, &[], topics.published);
        for (cause, count) in snapshot.lost {
            report.counter(LOST, &[("cause", cause)], count);
        }
        report.gauge(DEAD, &[], snapshot.dead_letters.count as f64);
        report.counter(SAVES, &[("outcome", "stored")], checkpoints.stored);
        report.counter(SAVES, &[("outcome", "failed")], checkpoints.failed);
        checkpoints.last_seconds.inspect(|seconds| report.gauge(SAVE_TIME, &[], *seconds));
        // A recorder would keep a lost GPU's last figures.
        let (used, total) = device.memory.or(device.lost.as_ref().map(|_| (0, 0))).unzip();
        for (of, bytes) in [
            ("gpu_used", used),
            ("gpu_total", total),
            ("buffers", Some(device.buffer_bytes)),
            ("process", device.process_bytes),
        ] {
            bytes.inspect(|bytes| report.gauge(MEMORY, &[("of", of)], *bytes as f64));
        }
        report.gauge(MEMBERS, &[], snapshot.members as f64);
        report.gauge(HEALTHY, &[], snapshot.status.health.cause.is_none().into());
        report.gauge(READY, &[], snapshot.status.not_ready.is_none().into());
    }
}

impl Report<'_> {
    fn grain(&self, row: &GrainRow) {
        let grain = ("grain", row.name);
        let labels = &[grain, ("kind", if row.kind == Kind::Host { "host" } else { "resident" })];
        self.counter(TURNS, labels, row.turns);
        self.gauge(ACTIVE, labels, row.active as f64);
        self.1.describe_histogram(LATENCY.0.into(), None, LATENCY.1.into());
        let histogram = self.1.register_histogram(&self.key(LATENCY, labels), &METADATA);
        row.latencies.iter().for_each(|latency| histogram.record(*latency));
        if row.kind == Kind::Host {
            self.counter(ACTIVATIONS, &[grain], row.activations);
            self.counter(ERRORS, &[grain], row.errors);
            self.gauge(MAILBOXES, &[grain], row.queued as f64);
        } else {
            self.gauge(COLD, &[grain], row.cold as f64);
            self.counter(PAGED, &[grain, ("direction", "in")], row.paged_in);
            self.counter(PAGED, &[grain, ("direction", "out")], row.paged_out);
        }
    }

    fn counter(&self, metric: Metric, labels: Labels<'_>, total: u64) {
        self.1.describe_counter(metric.0.into(), None, metric.1.into());
        self.1.register_counter(&self.key(metric, labels), &METADATA).absolute(total);
    }

    fn gauge(&self, metric: Metric, labels: Labels<'_>, value: f64) {
        self.1.describe_gauge(metric.0.into(), None, metric.1.into());
        self.1.register_gauge(&self.key(metric, labels), &METADATA).set(value);
    }

    fn key(&self, (name, _): Metric, labels: Labels<'_>) -> Key {
        let labels = labels.iter().map(|&(name, value)| Label::new(name, value));
        Key::from_parts(name, [self.0.0.clone()].into_iter().chain(labels).collect::<Vec<_>>())
    }
}
