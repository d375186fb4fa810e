//! The resident grains that a queue on the host feeds.

use std::ops::Range;

use crate::resident::To;
use crate::resident::batch::Run;
use crate::resident::outputs::Outputs;
use crate::resident::plan::Plan;

/// The grains that a queue's messages are for.
pub(crate) struct Feed {
    pub method: usize,
    pub to_all: bool,
    /// The receiver's key, if the subscriber is one grain.
    pub key: Vec<u32>,
    /// The words of a publish that follow that key.
    pub kept: Range<usize>,
}

impl Feed {
    pub(crate) fn target(&self) -> To {
        if self.to_all { To::All(self.method) } else { To::Method(self.method) }
    }

    /// Makes a message for the [target](Self::target) of a publish's key and message.
    pub(crate) fn message(&self, published: &[u32]) -> Vec<u32> {
        [&self.key, &published[self.kept.clone()]].concat()
    }

    pub(crate) fn messages(&self, published: Run<'_>, words: &mut Vec<u32>) {
        for message in published.iter() {
            words.extend(self.key.iter().chain(&message[self.kept.clone()]));
        }
    }

    /// Makes outputs of publishes whose senders are more durable than the grains. Returns whether
    /// these are such.
    pub(crate) fn exports(&self, plan: &Plan, outputs: &Outputs, published: Run<'_>) -> bool {
        let exports = plan.outlasts_receiver(published.flags, self.method);
        if exports {
            let mut words = Vec::new();
            self.messages(published, &mut words);
            outputs.send(self.target(), Run { words: &words, ..published });
        }
        exports
    }
}
