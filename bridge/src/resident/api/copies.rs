//! Turns on copies of states, which the silo has taken out of the runtime.

use warpgrain_kernels::grain::Fault;

use crate::resident::batch::Run;
use crate::resident::host_turn::{Ran, run};
use crate::resident::plan::Target;
use crate::resident::{Batch, Runtime, To};

impl Runtime {
    /// Runs a method or a transaction that neither deletes nor subscribes, on the copies that a
    /// [`Hold`](crate::resident::Hold) has given. Gives its reply and its messages.
    #[doc(hidden)]
    pub fn run_on_copies(
        &self,
        method: usize,
        message: (&[u8], &[u8]),
        states: &mut [u8],
    ) -> Result<(Vec<u8>, Vec<Batch>), Fault> {
        let hub = self.hub();
        let Ran { reply, sent } = run((&hub.plan, &hub.routing), method, message, states)?;
        let mut batches = Vec::<Batch>::new();
        for (to, words) in sent {
            let to = match to {
                Target::Method(method) => To::Method(method),
                Target::Topic(id) => To::Topic(hub.plan.topic_number(id)),
            };
            if batches.last().is_none_or(|last| last.to != to) {
                batches.push(Batch::new(&hub.program, to));
            }
            batches.last_mut().expect("there is one now").extend(Run::one(0, 0, &words));
        }
        Ok((reply, batches))
    }
}
